"""Has JAX trace one call, between flat arrays, and notes the containers on both sides."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

import jax

from unjax.errors import UnjaxError
from unjax.ir import Parameter, Path, Tree, dotted
from unjax.read.live.changes import Assignment, Watch
from unjax.read.live.original import Binding
from unjax.read.live.trees import Dissection, Place, is_array, is_number
from unjax.read.skeleton import Change, Containers
from unjax.read.static import attributes_of
from unjax.runtime.static import fingerprint, parts_of

IsStatic = Callable[[Place, Any], bool]


class Outcome(NamedTuple):
    result: Tree
    state: tuple[Parameter, ...]
    containers: Containers


class Traced(NamedTuple):
    closed: Any  # The jaxpr with its constants.
    binding: Binding
    parameters: tuple[Parameter, ...]
    outcome: Outcome
    flat: Callable[..., list[Any]]  # What was traced.


def trace_call(binding: Binding, numbers: Container[Path], shared: Container[int]) -> Traced:
    """`numbers` are the Python numbers to bake in, and `shared` the nodes to keep as one object."""
    inputs = Dissection(lambda place, x: place.path in numbers or not is_array(x), shared=shared)
    parameters = tuple(
        parameter._replace(tree=inputs.tree(value, Place((parameter.name,))))
        for parameter, value in binding.given
    )
    arguments = inputs.skeleton([value for _, value in binding.given])
    call, outcomes = binding.call, []  # `flat` is kept, and must not keep the example arguments.

    def is_static(place: Place, leaf: Any) -> bool:
        """A module whose numbers are baked in must come back with numbers, to go in again."""
        return not is_array(leaf) or (bool(numbers) and is_number(leaf) and bool(place.owner))

    def flat(*arrays: Any) -> list[Any]:
        values = arguments.build(arrays)
        watch = Watch({x.name: value for x, value in zip(parameters, values)})
        returned = call(values)
        outputs = Dissection(is_static, is_argument=False)
        result, assignments = outputs.tree(returned), watch.assignments()
        state, new = watch.state(dict.fromkeys(x.place.path[0] for x in assignments), is_static)
        results = outputs.arrays
        if set(map(id, new)) <= set(map(id, results)):  # The function returns its state itself.
            state, new = (), []
        positions = {id(x): at for at, x in enumerate([*arrays, *results, *new])}
        changes = tuple(_change(x, is_static, positions) for x in assignments)
        containers = Containers(arguments, outputs.skeleton(returned), changes)
        outcomes.append(Outcome(result, state, containers))
        _require_no_hidden_arrays([Parameter("result", result), *state])
        return [*results, *new]

    closed = jax.make_jaxpr(flat)(*inputs.arrays)
    return Traced(closed, binding, parameters, outcomes[0], flat)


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
