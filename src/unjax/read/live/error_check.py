"""Reads the errors that `set_error_if` sets, which JAX keeps as a code in a global reference.

    old = ref[...]; ref[...] = where((old == NO_ERROR) & failed, 7, old)   ->   set_error(failed)

The codes differ from trace to trace. So that reference is read as the constant `NO_ERROR`, and a
code as 0, and what JAX computes from them is dead code.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.extend import core

from unjax.errors import CannotExpress
from unjax.ir import Atom, Const, Type, dtypes
from unjax.ops.builder import Builder
from unjax.read.live import internals
from unjax.read.reading import REPORT, Errors


def error_variables(jaxpr: Any, consts: Sequence[Any]) -> set[Any]:
    """The variables, at any depth, for those of the constants that hold JAX's error."""
    found: set[Any] = set()
    for var, const in zip(jaxpr.constvars, consts):
        if isinstance(const, jax.Ref) and const.dtype == np.uint32:
            uses = dict(_uses(jaxpr, var))
            # That of another thread, or of an `error_checking_context`, is known by its users.
            writes = (x for eqns in uses.values() for x in eqns if x.primitive.name == "swap")
            if const is internals.error_state() or any(map(internals.is_of_error_check, writes)):
                found.update(uses)
    return found


def _uses(jaxpr: Any, var: Any) -> Iterator[tuple[Any, list[Any]]]:
    """The variable and each parameter that it is passed to, with the equations that take them."""
    eqns = [eqn for eqn in jaxpr.eqns if any(x is var for x in eqn.invars)]
    yield var, eqns
    for eqn in eqns:
        for body, pairs in _bindings(eqn):
            for param, operand in pairs:
                yield from _uses(body, param) if operand is var else ()


def _bindings(eqn: Any) -> Iterator[tuple[Any, Any]]:
    if eqn.primitive.name != "while":
        for body in core.jaxprs_in_params(eqn.params):
            yield body, zip(body.invars[::-1], eqn.invars[::-1])
        return
    cond, body = eqn.params["cond_jaxpr"].jaxpr, eqn.params["body_jaxpr"].jaxpr
    yield cond, zip(cond.invars, eqn.invars[: eqn.params["cond_nconsts"]])
    yield body, zip(body.invars, eqn.invars[eqn.params["cond_nconsts"] :])


def no_error(type: Type) -> Const:
    return Const(np.full(type.shape, internals.NO_ERROR), type.plain())


def note_codes(jaxpr: Any, errors: Errors) -> None:
    """Finds the literals that each write of the error takes its code from.

    JAX may have moved one far from its use, as out of a loop.
    """
    found: dict[Any, dict[int, int]] = defaultdict(dict)

    def joined(parts: Iterable[dict[int, int]]) -> dict[int, int]:
        return {key: code for part in parts for key, code in part.items()}

    def follow(jaxpr: Any, known: dict[Any, dict[int, int]]) -> list[dict[int, int]]:
        def codes(x: Any) -> dict[int, int]:
            """By the `id` of their literals."""
            if getattr(x.aval, "dtype", None) != np.uint32:
                return {}
            if not hasattr(x, "val"):
                return known.get(x, {})
            return {} if np.ndim(x.val) or x.val == internals.NO_ERROR else {id(x): int(x.val)}

        for eqn in jaxpr.eqns:
            given = joined(map(codes, eqn.invars))
            inner = [follow(x, {y: codes(z) for y, z in pairs}) for x, pairs in _bindings(eqn)]
            inner = [x for x in inner if len(x) == len(eqn.outvars)]
            if eqn.primitive.name == "swap" and eqn.invars[0] in errors.variables:
                found[eqn.outvars[0]] |= given
                continue
            if not eqn.outvars and internals.is_of_error_check(eqn):  # Left over from such a move.
                errors.is_needless = dict.fromkeys(given, True) | errors.is_needless
            for at, var in enumerate(eqn.outvars):
                known[var] = joined(x[at] for x in inner) if inner else given
        return list(map(codes, jaxpr.outvars))

    follow(jaxpr, {})
    for var, literals in found.items():
        codes = {y for x in literals.values() for y in (x, *internals.imported_codes(x))}
        errors.codes[var] = sorted(codes)
        for key in literals:
            errors.is_needless[key] = errors.is_needless.get(key, True) and len(codes) == 1


def read_access(builder: Builder, inputs: Sequence[Atom], codes: list[int] | None) -> list[Atom]:
    """A `swap` of the error, or without `codes` a `get`."""
    if codes is not None:
        for failed, code in _conditions(builder, inputs[1], codes):
            attrs = {"message": internals.error_message(code), "module": internals.ERROR_MODULE}
            builder.emit_all("set_error", [failed], attrs)
    return [no_error(inputs[0].type)]


def _conditions(builder: Builder, value: Atom, codes: list[int]) -> list[tuple[Atom, int]]:
    """That of each code that the value can be."""
    if not codes:
        raise CannotExpress("it writes JAX's error in a way that is not known", REPORT)
    if len(codes) > 1:
        return [(builder.emit("eq", value, Const.of(x, dtypes.U32)), x) for x in codes]
    choice = builder.producer(value)
    if choice and choice.inputs[0].type.dtype is dtypes.BOOL:
        return [(_as_written(builder, choice.inputs[0]), codes[0])]
    return [(builder.emit("ne", value, no_error(value.type)), codes[0])]


def _as_written(builder: Builder, flag: Atom) -> Atom:
    """Without the test for an earlier error, and without `any`."""
    if (both := builder.producer(flag)) and both.op == "and":
        flag = both.inputs[1]
    reduction = builder.producer(flag)
    is_any = reduction is not None and reduction.op == "reduce_or" and not flag.type.shape
    return reduction.inputs[0] if reduction and is_any else flag


def stand_in(ref: Any, is_seen: bool) -> Any:
    """For the error's reference in a jaxpr: that of this thread, or one that nobody reads."""
    if not is_seen:
        return jax.new_ref(jax.numpy.full_like(ref[...], internals.NO_ERROR))
    return internals.error_state(create=True)


def take_error() -> str | None:
    """The message of this thread's error, which is then cleared."""
    ref = internals.error_state()
    if ref is None or (code := np.min(ref[...])) == internals.NO_ERROR:
        return None
    ref[...] = jax.numpy.full_like(ref[...], internals.NO_ERROR)
    return internals.error_message(int(code))


@contextmanager
def errors_set_aside() -> Iterator[None]:
    """The user's error waits meanwhile, and those that are set meanwhile are forgotten."""
    ref = internals.error_state()
    before = None if ref is None else ref[...]
    take_error()
    try:
        yield
    finally:
        take_error()
        if ref is not None:
            ref[...] = before
