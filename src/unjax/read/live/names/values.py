"""Picks, among the values computed during `a, b = f(x)`, the ones that `a` and `b` receive."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from unjax.read.live.names.flow import Flow, Run, form

# Their public functions return the results in the order of the equation.
_IN_ORDER = frozenset(
    (
        *("jit", "scan", "while", "cond", "remat2", "shard_map", "custom_jvp_call"),
        *("custom_vjp_call", "split", "unstack", "top_k", "sort", "qr", "eigh", "lu"),
    )
)


class Named(NamedTuple):
    var: Any
    name: str
    chosen: bool  # It is the whole of a variable of the user's.


def assigned(flow: Flow, run: Run) -> list[Named]:
    assignment, role = run.assignment, flow.roles[run.start]
    outputs = flow.outputs(run.start, run.stop)
    # Residuals are wanted only by the backward pass, which may lie outside this jaxpr.
    used = {x for x in outputs if flow.last_forward_use.get(x, -1) >= run.stop}
    returned = () if used and role.differentiated else flow.results
    wanted = [x for x in outputs if x in used or x in returned]
    if assignment.is_tuple:
        pairs = _items(flow, run, outputs, wanted)
        return [Named(x, name, assignment.by_user) for x, name in pairs if name != "_"]
    (name,) = assignment.names
    if not role.differentiated:
        return [Named(x, name, assignment.by_user and len(wanted) == 1) for x in wanted]
    if len(wanted) == 2 and used and _is_value_and_tangent(flow, run, *wanted):
        return [Named(wanted[0], name, assignment.by_user), Named(wanted[1], f"{name}_dot", False)]
    if len(wanted) != 1:
        return []
    # Where only a tangent is wanted, the value itself is left over.
    rivals = (x for x in outputs if flow.is_dead(x) and _may_be_tangent(wanted[0], x))
    is_tangent = assignment.differentiated and next(rivals, None) is not None
    return [] if is_tangent else [Named(wanted[0], name, assignment.by_user)]


def _is_value_and_tangent(flow: Flow, run: Run, first: Any, second: Any) -> bool:
    """Forward mode gives these two, in this order, for one call of a function of JAX's."""
    source = flow.producers[first]
    is_direct = run.assignment.differentiated and flow.stacks[source].place == run.assignment.place
    separate = source != flow.producers[second]
    return is_direct and separate and flow.only_forward and _may_be_tangent(second, first)


def _may_be_tangent(tangent: Any, value: Any) -> bool:
    """`jacfwd` gives a tangent one more axis than its value has."""
    (shape, dtype), (value_shape, value_dtype) = form(tangent), form(value)
    return bool(dtype == value_dtype and len(shape) - len(value_shape) in (0, 1))


def _items(
    flow: Flow, run: Run, outputs: list[Any], wanted: list[Any]
) -> Iterator[tuple[Any, str]]:
    names, differentiated = run.assignment.names, flow.roles[run.start].differentiated
    if run.assignment.iterates:
        items = [x for x in outputs if flow.last_use.get(x, run.stop) >= run.stop]
        items = [x for x in items if not differentiated or x in wanted or flow.is_dead(x)]
    else:
        sources = {flow.producers[x] for x in wanted}
        source = max(sources, default=run.start)
        eqn = flow.eqns[source]
        # Python code in between, or `jax.vjp` itself, may return them in any order.
        is_direct = flow.stacks[source].place == run.assignment.place
        is_direct &= run.assignment.differentiated or not eqn.source_info.name_stack.stack
        if len(sources) != 1 or not is_direct or eqn.primitive.name not in _IN_ORDER:
            return
        items = eqn.outvars
        if len(items) != len(names) and (differentiated or "_" in names):
            items, names = wanted, tuple(name for name in names if name != "_")
    if len(items) == len(names):
        yield from zip(items, names)
