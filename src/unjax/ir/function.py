"""A whole program: a block, with the Python signature and containers around it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from unjax.ir.nodes import Block

TreeKind = Literal["leaf", "none", "tuple", "list", "dict", "object"]


class NodeClass(NamedTuple):
    """The class of a named tuple or a custom node among the arguments, and its static data."""

    name: str
    static: str = ""  # A fingerprint that is the same in every process.
    local: str = ""  # A finer one, for this process.


class Tree(NamedTuple):
    """The containers around a flat list of arrays, in JAX's leaf order.

    A named tuple is a "tuple" with its fields as keys. An "object" is a custom pytree node, which
    generated source takes and returns as a tuple of its children.
    """

    kind: TreeKind = "leaf"
    children: tuple["Tree", ...] = ()
    keys: tuple[Any, ...] = ()  # Dictionary keys, or field names where they are known.
    has_fields: bool = False  # The keys are names of attributes.
    node: NodeClass | None = None

    @staticmethod
    def flat(count: int) -> "Tree":
        """One array bare, any other number of them as a tuple."""
        return Tree() if count == 1 else Tree("tuple", (Tree(),) * count)

    @property
    def leaf_count(self) -> int:
        return 1 if self.kind == "leaf" else sum(child.leaf_count for child in self.children)

    def paths(self) -> Iterator[tuple[Any, ...]]:
        """For each leaf, the keys, field names or positions that lead to it."""
        if self.kind == "leaf":
            yield ()
        for key, child in zip(self.keys or range(len(self.children)), self.children):
            yield from ((key, *path) for path in child.paths())

    def labels(self) -> Iterator[str]:
        """For each leaf, its path as Python, such as `.layers[0]['w']`."""
        if self.kind == "leaf":
            yield ""
        for key, child in zip(self.keys or range(len(self.children)), self.children):
            step = f".{key}" if self.has_fields else f"[{key!r}]"
            yield from (step + rest for rest in child.labels())

    @property
    def has_objects(self) -> bool:
        return self.kind == "object" or any(child.has_objects for child in self.children)

    def build(self, leaves: Iterator[Any]) -> Any:
        """Plain containers around the next leaves."""
        if self.kind in ("leaf", "none"):
            return next(leaves) if self.kind == "leaf" else None
        items = [child.build(leaves) for child in self.children]
        if self.kind == "dict":
            return dict(zip(self.keys, items))
        return items if self.kind == "list" else tuple(items)


class Parameter(NamedTuple):
    """A Python parameter. `*rest` has a tuple as its tree, and `**options` a dictionary."""

    name: str
    tree: Tree = Tree()
    kind: Literal["positional", "keyword", "*", "**"] = "positional"
    default: bool | int | float | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Original:
    """How the traced function is called. It may have parameters that the program lacks."""

    positions: tuple[str, ...] = ()  # Those that may be given by position, in order.
    required: tuple[str, ...] = ()
    baked: tuple[tuple[str, Any], ...] = ()  # Static arguments, and defaults that were left out.
    differs: bool = False  # The traced call, or one like it, does not fit the program's parameters.

    @staticmethod
    def is_literal(value: Any) -> bool:
        if type(value) is tuple:
            return all(map(Original.is_literal, value))
        return value is None or (type(value) in (bool, int, float, str) and value == value)


@dataclass(frozen=True, slots=True)
class Function:
    name: str  # A valid identifier.
    body: Block  # Its parameters are the leaves of `parameters`, in order.
    parameters: tuple[Parameter, ...]
    result: Tree
    warnings: tuple[str, ...] = ()  # What the reader had to guess or could not keep.
    original: Original = Original()

    @staticmethod
    def flat(name: str, body: Block) -> "Function":
        """A function of bare arrays, named as the block's parameters are."""
        parameters = tuple(
            Parameter(param.name or f"arg{index}") for index, param in enumerate(body.params)
        )
        return Function(name, body, parameters, Tree.flat(len(body.results)))

    @property
    def has_star(self) -> bool:
        return any(parameter.kind == "*" for parameter in self.parameters)

    def defaults(self, as_positional: bool = False) -> list[Any]:
        """Each parameter's default, or None. Python allows none before a required position."""
        defaults: list[Any] = []
        required = False
        for parameter in reversed(self.parameters):
            by_position = parameter.kind == "positional" or (
                as_positional and parameter.kind == "keyword" and not self.has_star
            )
            required |= by_position and parameter.default is None
            defaults.append(None if required and by_position else parameter.default)
        return defaults[::-1]

    def leaf_labels(self) -> list[str]:
        """How a person would refer to each parameter of the body, such as `params['w']`."""
        return [x.name + label for x in self.parameters for label in x.tree.labels()]
