"""A whole program: a block, with the Python signature and containers around it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Literal, NamedTuple

from unjax.ir.nodes import Block, Const, Var
from unjax.ir.sizes import NamedSizes
from unjax.ir.sparsity import Sparsity

TreeKind = Literal["leaf", "none", "static", "same", "tuple", "list", "dict", "object"]
Path = tuple[Any, ...]  # Keys, field names or positions, from the outside in.


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def shared_length(paths: Collection[Sequence[Any]]) -> int:
    """How many steps they all begin with."""
    least, greatest = min(paths), max(paths)  # type: ignore[type-var]
    return next((at for at, (x, y) in enumerate(zip(least, greatest)) if x != y), len(least))


def is_literal(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(is_literal, value))
    return value is None or (type(value) in (bool, int, float, str) and value == value)


@dataclass(frozen=True, slots=True, eq=False)
class Baked:
    """A value that is no array, such as a string or a function, as it was when it was traced."""

    value: Any
    static: str = ""  # A fingerprint that is the same in every process.
    local: str = ""  # A finer one, for this process.


class NodeClass(NamedTuple):
    """The class of a named tuple or a custom node among the arguments, and its static data."""

    name: str
    static: str = ""  # A fingerprint that is the same in every process.
    local: str = ""  # A finer one, for this process.


class Tree(NamedTuple):
    """The containers around a flat list of arrays, in JAX's leaf order.

    A named tuple is a "tuple" with its fields as keys. An "object" is a custom pytree node. A
    "static" leaf is baked in. "same" stands for the part of the arguments that its keys lead to.
    """

    kind: TreeKind = "leaf"
    children: tuple["Tree", ...] = ()
    keys: tuple[Any, ...] = ()  # Dictionary keys, or field names where they are known.
    has_fields: bool = False  # The keys are names of attributes.
    node: NodeClass | None = None
    baked: Baked | None = None

    @staticmethod
    def flat(count: int) -> "Tree":
        """One array bare, any other number of them as a tuple."""
        return Tree() if count == 1 else Tree("tuple", (Tree(),) * count)

    @property
    def leaf_count(self) -> int:
        return 1 if self.kind == "leaf" else sum(child.leaf_count for child in self.children)

    @property
    def is_box(self) -> bool:
        """Whether it only wraps one array, as a variable of Flax does. Paths can skip it."""
        return self.kind == "object" and self.keys == ("value",) and self.children[0].kind == "leaf"

    def items(self) -> Iterator[tuple[Any, "Tree"]]:
        return zip(self.keys or range(len(self.children)), self.children)

    def walk(self, path: Path = ()) -> Iterator[tuple[Path, "Tree"]]:
        """Itself and every part of it."""
        yield path, self
        for key, child in self.items():
            yield from child.walk((*path, key))

    def has(self, *kinds: TreeKind) -> bool:
        return self.kind in kinds or any(child.has(*kinds) for child in self.children)

    def paths(self) -> Iterator[Path]:
        if self.kind == "leaf":
            yield ()
        for key, child in self.items():
            yield from ((key, *path) for path in child.paths())

    def labels(self) -> Iterator[str]:
        """For each leaf, its path as Python, such as `.layers[0]['w']`."""
        if self.kind == "leaf":
            yield ""
        for key, child in self.items():
            step = f".{key}" if self.has_fields else f"[{key!r}]"
            yield from (step + rest for rest in child.labels())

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
    baked: tuple[tuple[str, Baked], ...] = ()  # Static arguments, and defaults that were left out.
    differs: bool = False  # The traced call, or one like it, does not fit the program's parameters.


class Weights(NamedTuple):
    """The arrays that a function holds, once they have become its first parameter."""

    arrays: tuple[Const, ...]  # Each is named by its path, with dots.
    unused: tuple[str, ...] = ()  # The paths of the parts of a checkpoint that it never reads.
    buffers: frozenset[str] = frozenset()  # The names of those that training leaves alone.


@dataclass(frozen=True, slots=True)
class Function:
    name: str  # A valid identifier.
    body: Block  # Its parameters are the leaves of `parameters`, in order.
    parameters: tuple[Parameter, ...]
    result: Tree
    warnings: tuple[str, ...] = ()  # What the reader had to guess or could not keep.
    original: Original = Original()
    # The arguments that the original changes, as it leaves them. Their leaves follow the result's.
    state: tuple[Parameter, ...] = ()
    weights: Weights | None = None
    sparsity: Sparsity | None = None  # Of the matrix whose nonzeros are its one result.
    # What the references that it closes over held when it was traced. They are its last parameters.
    references: tuple[Const, ...] = ()

    @staticmethod
    def flat(name: str, body: Block) -> "Function":
        """A function of bare arrays, named as the block's parameters are."""
        parameters = tuple(
            Parameter(param.name or f"arg{index}") for index, param in enumerate(body.params)
        )
        return Function(name, body, parameters, Tree.flat(len(body.results)))

    @property
    def call_parameters(self) -> tuple[Parameter, ...]:
        """Those that a caller gives, which are all but the weights."""
        return self.parameters[self.weights is not None :]

    def without_references(self) -> "Function":
        """With the parameters of the original's call. Its body is for their types, not to run."""
        if not (count := len(self.references)):
            return self
        body = Block(self.body.params[:-count], self.body.eqns, self.body.results)
        return replace(self, body=body, parameters=self.parameters[:-count], references=())

    @property
    def weight_count(self) -> int:
        return 0 if self.weights is None else len(self.weights.arrays)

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

    def named_sizes(self) -> NamedSizes:
        shapes = [x.shape for x in self.body.param_types]
        is_needed = not all(x.is_fixed for x in self.body.param_types)
        return NamedSizes(shapes, self.leaf_labels()) if is_needed else NamedSizes((), ())

    def leaves_in_containers(self) -> set[Var]:
        inside = (x.tree.kind != "leaf" for x in self.parameters for _ in range(x.tree.leaf_count))
        return set(compress(self.body.params, inside))

    def leaf_labels(self) -> list[str]:
        """How a person would refer to each parameter of the body, such as `params['w']`."""
        return [x.name + label for x in self.parameters for label in x.tree.labels()]

    def result_labels(self, name: str = "result") -> list[str]:
        """The same for each result of the body, such as `result[0]` or `new model['w']`."""
        roots = [(name, self.result), *((f"new {x.name}", x.tree) for x in self.state)]
        return [
            root + "".join(f"[{key!r}]" for key in path)
            for root, tree in roots
            for path in tree.paths()
        ]

    def shared_parts(self) -> list[tuple[Path, Path]]:
        """Pairs of places in the arguments that hold one object, such as a tied weight."""
        parts = (part for x in self.parameters for part in x.tree.walk((x.name,)))
        return [(path, tree.keys) for path, tree in parts if tree.kind == "same"]
