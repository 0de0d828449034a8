"""The user's own containers without their arrays, to put them together again around others."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from unjax.ir import Baked, Path


class Skeleton(NamedTuple):
    treedef: Any
    # For each of its leaves: the position of an array, a static value, or a node that is shared.
    parts: tuple["int | Baked | Skeleton", ...]

    @property
    def is_plain(self) -> bool:
        """Whether all its leaves are arrays."""
        return all(type(part) is int for part in self.parts)

    def build(self, arrays: Sequence[Any], shared: dict[int, Any] | None = None) -> Any:
        built = {} if shared is None else shared

        def leaf(part: "int | Baked | Skeleton") -> Any:
            if not isinstance(part, Skeleton):
                return part.value if isinstance(part, Baked) else arrays[part]
            if id(part) not in built:
                built[id(part)] = part.build(arrays, built)
            return built[id(part)]

        return self.treedef.unflatten(list(map(leaf, self.parts)))


class Change(NamedTuple):
    """One assignment that the original makes inside its arguments, or one `del`."""

    path: Path  # To the container, from the name of its parameter.
    container: str  # The name of its class.
    how: Literal["item", "attribute", "contents", "delete"]
    key: Any = None
    value: Skeleton | None = None  # Its arrays are the arguments', and then the results'.


class Containers(NamedTuple):
    """What it takes to call a live program as the original is called."""

    arguments: Skeleton  # Of the list of the parameters' values.
    result: Skeleton
    changes: tuple[Change, ...] = ()
    # Changed arrays of the arguments that are results anyway, and so not in `Function.state`: the
    # path of each, and which result it is. None is listed of an argument that is returned whole.
    returned_state: tuple[tuple[Path, int], ...] = ()
