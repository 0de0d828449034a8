"""Tells the weights that training should leave alone from those that it should change."""

from collections.abc import Container, Mapping

from unjax.ir import Block, Const, Path, dotted

_COLLECTIONS = ("cache", "state", "buffers")
_STATISTICS = ("running_mean", "running_var", "moving_mean", "moving_var", "moving_variance")


def buffer_names(
    body: Block, arrays: Mapping[Path, Const], tables: Container[Path] = ()
) -> frozenset[str]:
    """The arrays are the first parameters of `body`."""
    stopped = {eqn.inputs[0] for eqn in body.eqns if eqn.op == "stop_gradient"}
    read = {x for eqn in body.eqns if eqn.op != "stop_gradient" for x in eqn.inputs if x in stopped}
    only_stopped = stopped - read
    return frozenset(
        dotted(path)
        for (path, array), param in zip(arrays.items(), body.params)
        if not array.type.dtype.is_inexact
        or path in tables
        or param in only_stopped
        or _is_statistic(path, arrays)
    )


def _is_statistic(path: Path, others: Container[Path]) -> bool:
    *steps, last = path
    if "batch_stats" in steps or last in _STATISTICS:
        return True
    if "params" in steps:
        return False
    is_moment = last in ("mean", "var") and all((*steps, x) in others for x in ("mean", "var"))
    return is_moment or (bool(steps) and steps[0] in _COLLECTIONS)
