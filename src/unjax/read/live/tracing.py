"""Has JAX trace one call, between flat arrays, and notes the containers on both sides."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend import core

from unjax.errors import UnjaxError
from unjax.ir import Original, Parameter, Path, Tree, dotted
from unjax.read.live.changes import Assignment, Watch
from unjax.read.live.original import Binding
from unjax.read.live.trees import Dissection, Place, is_array, is_number, parts_in
from unjax.read.skeleton import Change, Containers, Skeleton
from unjax.read.static import attributes_of
from unjax.runtime.static import fingerprint, parts_of

_CALLS = ("jit", "remat2")
IsStatic = Callable[[Place, Any], bool]


class Outcome(NamedTuple):
    result: Tree
    state: tuple[Parameter, ...]
    containers: Containers


class Traced(NamedTuple):
    closed: Any  # The jaxpr with its constants.
    original: Original
    parameters: tuple[Parameter, ...]
    outcome: Outcome
    flat: Callable[..., list[Any]]  # What was traced.
    arrays: Sequence[Any]  # What it was traced with.


def trace_call(binding: Binding, numbers: Container[Path], shared: Container[int]) -> Traced:
    """`numbers` are the Python numbers to bake in, and `shared` the nodes to keep as one object."""
    inputs = Dissection(lambda place, x: place.path in numbers or not is_array(x), shared=shared)
    parameters = tuple(
        parameter._replace(tree=inputs.tree(value, Place((parameter.name,))))
        for parameter, value in binding.given
    )
    arguments = inputs.skeleton([value for _, value in binding.given])
    call = _FlatCall(binding.call, parameters, arguments, bakes_numbers=bool(numbers))
    closed = jax.make_jaxpr(call.flat)(*inputs.arrays)
    if call.note_passed_through(closed.jaxpr):
        closed = jax.make_jaxpr(lambda *arrays: call.flat(*arrays))(*inputs.arrays)
    return Traced(closed, binding.original, parameters, call.outcome, call.flat, inputs.arrays)


class _FlatCall:
    outcome: Outcome  # Of the last trace.

    def __init__(
        self,
        call: Callable[[Sequence[Any]], Any],
        parameters: Sequence[Parameter],
        arguments: Skeleton,
        bakes_numbers: bool,
    ) -> None:
        self._call, self._parameters, self._arguments = call, parameters, arguments
        self._bakes_numbers = bakes_numbers
        # For each array that the function assigns: which result it is, and which argument.
        self._results: list[int] = []
        self._passed_through: list[int | None] = []

    def _is_static(self, place: Place, leaf: Any) -> bool:
        """A module whose numbers are baked in must come back with numbers, to go in again."""
        return not is_array(leaf) or (self._bakes_numbers and is_number(leaf) and bool(place.owner))

    def flat(self, *arrays: Any) -> list[Any]:
        values = self._arguments.build(arrays)
        arguments = {x.name: value for x, value in zip(self._parameters, values)}
        watch = Watch(arguments)
        returned = self._call(values)
        assignments = watch.assignments()
        assigned = jax.tree.leaves([x.value for x in assignments])
        pairs = zip(assigned, self._passed_through)
        watch.aliases = {id(x): arrays[at] for x, at in pairs if at is not None}
        if watch.aliases:
            assignments = watch.assignments()

        outputs = Dissection(self._is_static, is_argument=False)
        result, results = outputs.tree(returned), outputs.arrays
        changed = dict.fromkeys(x.place.path[0] for x in assignments)
        state, new = watch.state(changed, self._is_static)
        returned_state: tuple[tuple[Path, int], ...] = ()
        if set(map(id, new)) <= set(map(id, results)):  # The function returns its state itself.
            returned_state = tuple(_among_results(state, new, arguments, returned, results))
            state, new = (), []
        _require_no_hidden_arrays([Parameter("result", result), *state])

        positions = {id(x): at for at, x in enumerate([*arrays, *results, *new])}
        positions |= {alias: positions[id(x)] for alias, x in watch.aliases.items()}
        self._results = [positions.get(id(x), -1) - len(arrays) for x in assigned]
        changes = tuple(_change(x, self._is_static, positions) for x in assignments)
        containers = Containers(
            self._arguments, outputs.skeleton(returned), changes, returned_state
        )
        self.outcome = Outcome(result, state, containers)
        return [*results, *new]

    def note_passed_through(self, jaxpr: Any) -> bool:
        """Whether an assigned array is just an argument. `nnx.jit` assigns to every variable."""
        sources = _sources(jaxpr) if self._results else []
        self._passed_through = [sources[at] if at >= 0 else None for at in self._results]
        return any(at is not None for at in self._passed_through)


def _among_results(
    state: Sequence[Parameter],
    new: Sequence[Any],
    arguments: Mapping[str, Any],
    returned: Any,
    results: Sequence[Any],
) -> Iterator[tuple[Path, int]]:
    positions = {id(x): at for at, x in enumerate(results)}
    parts = {id(part) for _, part, _ in parts_in(returned, Place())} if state else ()
    paths = ((x.name, *path) for x in state for path in x.tree.paths())
    for path, array in zip(paths, new, strict=True):
        if id(arguments[path[0]]) not in parts:
            yield path, positions[id(array)]


def _sources(jaxpr: Any) -> list[int | None]:
    """For each result, the parameter that it is, if it only passes through calls."""
    known: dict[Any, int | None] = {var: at for at, var in enumerate(jaxpr.invars)}

    def source(atom: Any) -> int | None:
        return None if hasattr(atom, "val") else known.get(atom)

    for eqn in jaxpr.eqns:
        if eqn.primitive.name in _CALLS and any(source(x) is not None for x in eqn.invars):
            (body,) = core.jaxprs_in_params(eqn.params)
            for var, at in zip(eqn.outvars, _sources(body)):
                known[var] = None if at is None else source(eqn.invars[at])
    return list(map(source, jaxpr.outvars))


def _change(assignment: Assignment, is_static: IsStatic, positions: Mapping[int, int]) -> Change:
    if assignment.change.how == "delete":
        return assignment.change
    inside = Dissection(is_static, is_argument=False)
    inside.tree(assignment.value, assignment.place)
    skeleton = inside.skeleton(assignment.value)
    parts = (positions[id(inside.arrays[x])] if type(x) is int else x for x in skeleton.parts)
    return assignment.change._replace(value=skeleton._replace(parts=tuple(parts)))


def _require_no_hidden_arrays(results: Sequence[Parameter]) -> None:
    for path, part in (pair for x in results for pair in x.tree.walk((x.name,))):
        if part.baked and _holds_tracer(part.baked.value):
            raise UnjaxError(
                f"{dotted(path)} is a {type(part.baked.value).__name__} that holds "
                "computed arrays, where JAX cannot see them. Return the arrays themselves, or "
                "register its class as a pytree, as `jax.tree_util.register_dataclass` does."
            )


def _holds_tracer(value: Any) -> bool:
    found = []

    def split(part: Any) -> list[Any]:
        if isinstance(part, jax.core.Tracer):
            found.append(part)
            return []
        return [*parts_of(part), *([] if callable(part) else attributes_of(part).values())]

    fingerprint(value, split)
    return bool(found)
