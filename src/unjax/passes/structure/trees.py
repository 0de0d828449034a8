"""Parts of trees by position, and the containers that generated code really holds."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from unjax.ir import Tree

T = TypeVar("T")
Position = tuple[int, ...]  # Which child, at each level.


def key_of(form: Tree, position: int) -> Any:
    return form.keys[position] if form.kind == "dict" else position


def as_checked(tree: Tree) -> Tree:
    """An argument as the check on entry leaves it. A module is a dictionary of its arrays."""
    if tree.is_box or tree.kind == "leaf":
        return Tree()
    if tree.kind in ("none", "same"):
        return tree
    if tree.kind == "static":
        return Tree("dict")
    if tree.kind == "object":
        kept = {key: as_checked(child) for key, child in tree.items() if child.has("leaf")}
        return Tree("dict", tuple(kept.values()), tuple(kept))
    return Tree(tree.kind, tuple(map(as_checked, tree.children)), tree.keys)


class Trees:
    """Remembers how many leaves each tree has."""

    def __init__(self) -> None:
        self._sizes: dict[int, tuple[Tree, int]] = {}

    def size(self, tree: Tree) -> int:
        if tree.kind == "leaf":
            return 1
        if id(tree) not in self._sizes:
            self._sizes[id(tree)] = tree, sum(map(self.size, tree.children))
        return self._sizes[id(tree)][1]

    def at(self, tree: Tree, path: Position) -> Tree:
        for position in path:
            tree = tree.children[position]
        return tree

    def positions(self, tree: Tree) -> Iterator[Position]:
        """Those of its leaves."""
        if tree.kind == "leaf":
            yield ()
        for at, child in enumerate(tree.children):
            yield from ((at, *path) for path in self.positions(child))

    def split(self, tree: Tree, leaves: Sequence[T]) -> Iterator[tuple[Tree, Sequence[T]]]:
        """Each child with its own leaves."""
        start = 0
        for child in tree.children:
            yield child, leaves[start : (start := start + self.size(child))]
