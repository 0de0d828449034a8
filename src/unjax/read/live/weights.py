"""Traces a function again with the arrays that it holds as arguments, so that they can be swapped.

The first trace cannot tell which constants come from a weight: NumPy computes `w.T` at once, JAX
inlines a scalar, and an inner `jit` keeps its own. Here tracers stand in for the weights.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import partial_eval

from unjax.errors import UnjaxError
from unjax.ir import Function, Opaque, Path, dotted
from unjax.ir.compare import Fingerprints, Labels
from unjax.read.live.held import Held, Holdings, naming
from unjax.read.live.program import LiveProgram
from unjax.read.live.values import read_const, read_dtype
from unjax.read.reading import Reading
from unjax.read.weights import STORED_AS, Lifted, listed, weights_parameter

_PARAMETERS = frozenset(("params", "parameters", "weights", "variables"))


def lift_weights(live: LiveProgram, read: Callable[[], Function]) -> tuple[LiveProgram, Lifted]:
    """The program whose first parameter has the weights. `read` gives the IR of `live`."""
    if live.holdings is None or not live.holdings.arrays:
        return live, Lifted({}, is_searched=live.holdings is not None)
    tracer, held = _Tracer(live, live.holdings), live.holdings.arrays
    as_it_is = tracer.require_same(read())
    chosen, closed = tracer.most_of([at for at, x in held.items() if _can_store(x.value)])
    jaxpr, is_used = _without_unused(closed.jaxpr, len(chosen))
    used = [held[at] for at in itertools.compress(chosen, is_used)]
    path_of, roots = naming(used), {x.root for x in used}
    parameter, order = weights_parameter(list(map(path_of, used)), read().parameters)
    variables = [jaxpr.invars[at] for at in order]
    arrays = {path_of(used[at]): read_const(used[at].value, jaxpr.invars[at].aval) for at in order}

    stuck = {at: held[at] for at in sorted(held.keys() - set(chosen)) if _is_data(held[at].value)}
    # A path that held one of the used arrays may have been read by way of another variable.
    values = {id(x.value) for x in (*used, *stuck.values())}
    others = {path_of(x): id(x.value) not in values for x in held.values() if x.root in roots}
    notes = _stuck([path_of(x) for x in stuck.values() if x.root in roots or _is_float(x.value)])
    if len(closed.jaxpr.eqns) > len(as_it_is.eqns):
        notes += _narrowed(
            [path_of(x) for x in used if x.value.dtype != arrays[path_of(x)].value.dtype]
        )
    tables = frozenset(map(path_of, _tables(used)))
    lifted = dataclasses.replace(
        live,
        jaxpr=jaxpr.replace(invars=variables + jaxpr.invars[len(order) :]),
        consts=closed.consts,
        parameters=(parameter, *live.parameters),
    )
    return lifted, Lifted(arrays, _unused_prefixes(others), notes, tables=tables)


def _tables(used: Sequence[Held]) -> list[Held]:
    """Loose arrays beside a pytree that is called `params` or the like, and NumPy's among JAX's."""
    has_model = any(x.path and not _PARAMETERS.isdisjoint((*x.root, x.path[0])) for x in used)
    has_jax = any(isinstance(x.value, jax.Array) for x in used)
    loose = (x for x in used if not x.path)
    return [x for x in loose if has_model or (has_jax and isinstance(x.value, np.ndarray))]


@functools.cache
def _trace_number() -> Any:
    """Under a new value of this, `jit` takes nothing from its cache."""
    return jax.make_user_context()


class _Tracer:
    def __init__(self, live: LiveProgram, holdings: Holdings) -> None:
        self._live, self._holdings = live, holdings

    def trace(self, chosen: Sequence[int]) -> Any:
        live, holdings = self._live, self._holdings

        def flat(*arrays: Any) -> list[Any]:
            assert live.flat is not None
            with holdings.restored(dict(zip(chosen, arrays))):
                return live.flat(*arrays[len(chosen) :])

        with live.as_traced(), _trace_number()(object()):
            types = [jax.typeof(holdings.arrays[at].value) for at in chosen]
            return jax.make_jaxpr(flat)(*types, *(x.aval for x in live.jaxpr.invars))

    def require_same(self, traced: Function) -> Any:
        """The function must still be what it was. Gives its jaxpr."""
        remedy = (
            "`weights=` traces it again, so keep what it reads as it was, draw no random numbers "
            "with NumPy inside it, and call `unjax.trace` just before `save`."
        )
        try:
            closed = self.trace(())
        except Exception as error:
            raise UnjaxError(f"{traced.name} now fails with {error!r}. {remedy}") from error
        again = dataclasses.replace(
            self._live, jaxpr=closed.jaxpr, consts=closed.consts, holdings=None
        )
        numbers = _AcrossTraces()
        if numbers.of(again.function(Reading()).body) != numbers.of(traced.body):
            raise UnjaxError(f"{traced.name} no longer computes what was traced. {remedy}")
        return closed.jaxpr

    def most_of(self, candidates: list[int]) -> tuple[list[int], Any]:
        """All but those whose values the function needs while it is traced, and the jaxpr."""
        chosen, closed, groups = list[int](), None, [candidates]
        while groups:
            group = groups.pop()
            try:
                closed = self.trace(chosen + group)
                chosen += group
            except Exception:
                middle = len(group) // 2
                groups += [group[middle:], group[:middle]] if middle else []
        return chosen, closed or self.trace(())


class _AcrossTraces(Fingerprints):
    def of_attr(self, value: Any, labels: Labels = ()) -> Any:
        return value.label if isinstance(value, Opaque) else super().of_attr(value, labels)


def _is_data(array: Any) -> bool:
    return isinstance(array.dtype, np.dtype) and array.dtype.kind not in "OSUMm"


def _is_float(array: Any) -> bool:
    return bool(jax.dtypes.issubdtype(array.dtype, np.inexact))


def _can_store(array: Any) -> bool:
    is_number = _is_data(array) and core.valid_jaxtype(array)
    return is_number and read_dtype(jax.typeof(array).dtype) in STORED_AS


def _without_unused(jaxpr: Any, count: int) -> tuple[Any, Sequence[bool]]:
    """Less those of its first `count` parameters that no result needs, and which ones stay."""
    others = len(jaxpr.invars) - count
    wanted = [True] * len(jaxpr.outvars)
    pruned, is_used = partial_eval.dce_jaxpr(jaxpr, wanted, [False] * count + [True] * others)
    return jaxpr if all(is_used) else pruned, is_used[:count]


def _unused_prefixes(is_unused: Mapping[Path, bool]) -> tuple[str, ...]:
    """The shortest starts of these paths under which nothing is used."""
    starts = {path: [path[:length] for length in range(len(path) + 1)] for path in is_unused}
    taken = {start for path, flag in is_unused.items() if not flag for start in starts[path]}
    found = (next((x for x in each if x not in taken), None) for each in starts.values())
    return tuple(dict.fromkeys(dotted(x) for x in found if x))


def _stuck(paths: Sequence[Path]) -> list[str]:
    return [
        f"the weights file lacks {listed(list(map(dotted, paths)))}: the function needs the values "
        "while it is traced, as NumPy's functions do, or the format has no such dtype. What is "
        "used of them stays in the code."
    ] * bool(paths)


def _narrowed(paths: Sequence[Path]) -> list[str]:
    return [
        f"the weights file has {listed(list(map(dotted, paths)))} in 32 bits, as JAX takes them. "
        "What NumPy computed from weights in 64 bits while tracing, the output computes in 32."
    ] * bool(paths)
