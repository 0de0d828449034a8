"""Handles effects for a target that cannot call Python: prints go, and callbacks become errors.

check(failed, message)   ->   if failed: raise_error(message)
"""

from collections.abc import Sequence

from unjax.decompose.rule import Decomposition
from unjax.errors import CannotExpress
from unjax.ir import Atom, Block, Const, Eqn, dtypes
from unjax.ops.builder import Builder, build_block


def _callback(builder: Builder, eqn: Eqn) -> Sequence[Atom]:
    message = f"the callback {eqn.attrs['callback'].name} was reached, and only Python can run it"
    attrs = {"messages": (message,), "result_avals": eqn.attrs["result_avals"]}
    return builder.emit_all("raise_error", (), attrs)


def _check(builder: Builder, eqn: Eqn) -> Sequence[Atom]:
    if eqn.attrs["debug"]:  # It does nothing outside `checkify`.
        return ()
    attrs = {"messages": (f"{eqn.attrs['fmt']} (`check` failed)",)}
    fail = build_block((), lambda inner: inner.emit_all("raise_error", (), attrs), eqn.origin)
    return builder.emit_all("cond", eqn.inputs[:1], {"branches": (Block((), (), ()), fail)})


def _set_error(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    """With a scalar for its condition."""
    if not (axes := tuple(range(eqn.inputs[0].type.ndim))):
        return None
    failed = builder.emit("reduce_or", *eqn.inputs, axes=axes)
    return builder.emit_all("set_error", [failed], eqn.attrs)


def _ffi_call(builder: Builder, eqn: Eqn) -> None:
    raise CannotExpress(
        f"only XLA can call the foreign function {eqn.attrs['target_name']!r}",
        "Use the jax target, or write this step with JAX operations.",
    )


def _call_exported(builder: Builder, eqn: Eqn) -> None:
    raise CannotExpress(
        f"only XLA can run the exported function {eqn.attrs['exported'].label!r}",
        "Trace the original function in its place, or use the jax target.",
    )


def _token(builder: Builder, eqn: Eqn) -> Sequence[Atom]:
    return [Const.of(False, dtypes.TOKEN)]


def _nothing(builder: Builder, eqn: Eqn) -> Sequence[Atom]:
    return ()


def losses(block: Block) -> list[str]:
    """The warnings for a target that decomposes the effects of this program."""
    found = []
    for eqn in block.walk():
        place = f" at {eqn.origin.place}" if eqn.origin.place else ""
        if eqn.op in ("debug_print", "debug_callback"):
            found.append(f"the {eqn.op.replace('_', '.')}{place} is left out")
        elif eqn.op in ("pure_callback", "io_callback"):
            name = eqn.attrs["callback"].name
            found.append(f"the callback {name}{place} needs Python; reaching it is an error")
    return list(dict.fromkeys(found))


DECOMPOSITIONS: dict[str, Decomposition] = {
    "debug_print": _nothing,
    "debug_callback": _nothing,
    "pure_callback": _callback,
    "io_callback": _callback,
    "check": _check,
    "set_error": _set_error,
    "ffi_call": _ffi_call,
    "call_exported": _call_exported,
    "create_token": _token,
    "after_all": _token,
}
