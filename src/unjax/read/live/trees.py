"""Takes JAX's pytrees apart: into the IR's `Tree`, their arrays, and a `Skeleton`."""

import functools
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, NamedTuple

import jax
from jax.extend import core

from unjax.ir import Baked, NodeClass, Path, Tree
from unjax.read.skeleton import Skeleton
from unjax.read.static import baked, local_fingerprint
from unjax.runtime.static import fingerprint


class Opened(NamedTuple):
    """One container, without what is further inside."""

    tree: Tree  # It has no children yet.
    keys: tuple[Any, ...]
    children: list[Any]
    structure: Any


class Place(NamedTuple):
    path: Path = ()
    owner: type | None = None  # The class of the innermost custom node around it.

    def inside(self, node: Any, opened: Opened) -> Iterator[tuple["Place", Any]]:
        owner = type(node) if opened.tree.kind == "object" else self.owner
        for key, child in zip(opened.keys, opened.children):
            yield Place((*self.path, key), owner), child


def open_node(node: Any) -> Opened | None:
    """None for a leaf."""
    if jax.tree_util.all_leaves([node]):
        return None
    entries, structure = jax.tree.flatten_with_path(node, lambda child: child is not node)
    entries = [] if node is None else entries
    children = [child for _, child in entries]
    keys = tuple(_key(path[0]) for path, _ in entries)
    positions = tuple(range(len(keys)))
    if node is None or type(node) in (tuple, list):
        tree = Tree("none" if node is None else "tuple" if type(node) is tuple else "list")
        return Opened(tree, positions, children, structure)
    if type(node) is dict and all(type(key) in (str, int, bool) for key in keys):
        return Opened(Tree("dict", (), keys), keys, children, structure)
    names = tuple(key if type(key) in (str, int) else index for index, key in enumerate(keys))
    if len(set(names)) < len(names):
        names = positions
    has_fields = names == keys and all(type(x[0]) is jax.tree_util.GetAttrKey for x, _ in entries)
    is_named_tuple = isinstance(node, tuple) and getattr(node, "_fields", None) == keys
    is_plain = is_named_tuple and structure.node_data()[1] is None  # type: ignore[attr-defined]
    kind = NodeClass(type(node).__qualname__)
    tree = Tree("tuple" if is_plain else "object", (), names, has_fields, kind)
    return Opened(tree, names, children, structure)


def _key(entry: Any) -> Any:
    names = filter(functools.partial(hasattr, entry), ("key", "name", "idx"))
    return next((getattr(entry, name) for name in names), None)


def parts_in(node: Any, place: Place) -> Iterator[tuple[Place, Any, Opened | None]]:
    """The node and everything in it, in JAX's order."""
    opened = open_node(node)
    yield place, node, opened
    for inner, child in place.inside(node, opened) if opened else ():
        yield from parts_in(child, inner)


def shared_nodes(parts: Iterable[tuple[Place, Any, Opened | None]]) -> dict[int, Any]:
    """The nodes that hold arrays, can be changed, and appear more than once, by their `id`."""
    nodes = [node for _, node, opened in parts if opened and _can_change(node, opened.tree)]
    counts = Counter(map(id, nodes))
    return {id(node): node for node in nodes if counts[id(node)] > 1 and jax.tree.leaves(node)}


def _can_change(node: Any, tree: Tree) -> bool:
    is_frozen = getattr(getattr(type(node), "__dataclass_params__", None), "frozen", False)
    return tree.kind == "object" and not (is_frozen or isinstance(node, tuple))


def is_number(leaf: Any) -> bool:
    """Whether it is one of Python's own, which may be meant as an array or as a setting."""
    return isinstance(leaf, int | float | complex) and not hasattr(leaf, "dtype")


def is_array(leaf: Any) -> bool:
    if is_number(leaf) or isinstance(leaf, jax.core.Tracer):
        return True
    if hasattr(leaf, "shape") and hasattr(leaf, "dtype"):
        return not isinstance(leaf, type)
    return core.valid_jaxtype(leaf)


class Dissection:
    """Reads pytrees one after another, and collects their arrays.

    Only for an argument is the static data of a node kept, to be checked on each call. The nodes
    whose `id` is in `shared` are read once, however often they appear.
    """

    def __init__(
        self,
        is_static: Callable[[Place, Any], bool] = lambda _, leaf: False,
        is_argument: bool = True,
        shared: Container[int] = (),
    ) -> None:
        self.arrays: list[Any] = []
        self._is_static, self._is_argument, self._shared = is_static, is_argument, shared
        self._parts: list[int | Baked | Skeleton] = []
        self._firsts: dict[int, tuple[Path, Skeleton]] = {}

    def tree(self, node: Any, place: Place = Place()) -> Tree:  # noqa: B008
        if id(node) in self._firsts:
            path, skeleton = self._firsts[id(node)]
            self._parts.append(skeleton)
            return Tree("same", keys=path)
        if id(node) not in self._shared:
            return self._read(node, place)
        outer, self._parts = self._parts, []
        tree = self._read(node, place)
        self._firsts[id(node)] = place.path, (skeleton := self.skeleton(node))
        self._parts = [*outer, skeleton]
        return tree

    def skeleton(self, whole: Any) -> Skeleton:
        """`whole` holds the trees that were read, in that order."""
        shared = self._shared
        is_leaf = (lambda node: node is not whole and id(node) in shared) if shared else None
        return Skeleton(jax.tree.structure(whole, is_leaf), tuple(self._parts))

    def _read(self, node: Any, place: Place) -> Tree:
        opened = open_node(node)
        if opened is None and self._is_static(place, node):
            self._parts.append(value := baked(node) if self._is_argument else Baked(node))
            return Tree("static", baked=value)
        if opened is None:
            self._parts.append(len(self.arrays))
            self.arrays.append(node)
            return Tree()
        children = tuple(self.tree(child, inner) for inner, child in place.inside(node, opened))
        tree = opened.tree._replace(children=children)
        if tree.kind != "object" or not self._is_argument:
            return tree
        identity = type(node), opened.structure.node_data()[1], len(children)
        marks = fingerprint(identity), local_fingerprint(identity)
        return tree._replace(node=NodeClass(type(node).__qualname__, *marks))
