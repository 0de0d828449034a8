"""Which containers a block will have to build, so that calls and loops can return their parts."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from unjax.ir import Atom, Block, Tree, Var
from unjax.passes.structure.trees import Position, Trees


class Goal(NamedTuple):
    """Arrays to be put in one container. With no form, it is any tuple that holds them all."""

    form: Tree | None
    atoms: Sequence[Atom]
    name: str | None = None


class Part(NamedTuple):
    """A subtree of a goal, all of whose leaves are among some results."""

    goal: int
    path: Position
    form: Tree
    members: tuple[int, ...]  # Those results, in the order of the leaves.


class Demand:
    def __init__(self, trees: Trees, block: Block, goals: Sequence[Goal]) -> None:
        self._trees = trees
        self._forms: list[Tree] = []
        self._wanted: dict[Atom, tuple[int, Position]] = {}
        self._needed_now: set[Atom] = set()
        for goal in goals:
            if goal.form is not None:
                self.want(goal.form, goal.atoms)
                self._needed_now.update(x for x in goal.atoms if type(x) is Var)
        forward = (eqn for eqn in block.eqns if not eqn.origin.backward)
        self._needed_now.update([x for eqn in forward for x in eqn.inputs if type(x) is Var])
        self._has_residuals = any(goal.form is None for goal in goals) or any(
            eqn.origin.backward for eqn in block.eqns
        )

    def want(self, form: Tree, atoms: Sequence[Atom]) -> None:
        if form.kind != "leaf":
            for path, atom in zip(self._trees.positions(form), atoms):
                if type(atom) is Var:
                    self._wanted.setdefault(atom, (len(self._forms), path))
            self._forms.append(form)

    def is_residual(self, atom: Atom) -> bool:
        """Whether only the backward pass reads it."""
        return self._has_residuals and atom not in self._needed_now

    def parent(self, part: Part) -> Tree:
        return self._trees.at(self._forms[part.goal], part.path[:-1])

    def parts(self, results: Sequence[Atom], leaves_too: bool = False) -> list[Part]:
        """The largest subtrees that these results fill."""
        places = {self._wanted[x]: at for at, x in enumerate(results) if x in self._wanted}
        counts = Counter(
            (goal, path[:end]) for goal, path in places for end in range(len(path) + 1)
        )
        found: dict[tuple[int, Position], None] = {}
        for goal, path in places:
            prefixes = (path[:end] for end in range(len(path) + 1))
            top = next(x for x in prefixes if self._is_filled(goal, x, counts[goal, x]))
            # Of several containers around the same arrays, the innermost is the layer's own.
            while (
                len(top) + 1 < len(path) and counts[goal, path[: len(top) + 1]] == counts[goal, top]
            ):
                top = path[: len(top) + 1]
            if leaves_too or top != path:
                found[goal, top] = None
        parts = []
        for goal, path in found:
            form = self._trees.at(self._forms[goal], path)
            members = (places[goal, (*path, *rest)] for rest in self._trees.positions(form))
            parts.append(Part(goal, path, form, tuple(members)))
        return parts

    def _is_filled(self, goal: int, path: Position, count: int) -> bool:
        form = self._trees.at(self._forms[goal], path)
        return count == self._trees.size(form) and not form.has("same")
