"""Finds the axes along which a loop or a branch never mixes elements, as one under `vmap`.

The axes that its equations tie together form classes. A class is such an axis if each equation
that has it can be split along it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from unjax.ir import Atom, Block, Const, Eqn, Var
from unjax.loops.tiling.masked import masked_test
from unjax.loops.tiling.splits import Axes, Split, extents_of, places_of
from unjax.ops.control import split_at

CONTROL = ("scan", "while", "cond")
Splits = Callable[[Eqn], Sequence[Split]]


class _Classes:
    """Axes, each an array and a number, in sets that only grow."""

    def __init__(self) -> None:
        self._parent: dict[Hashable, Hashable] = {}

    def of(self, owner: Hashable, axis: int) -> Hashable:
        key: Hashable = (owner, axis)
        while (parent := self._parent.setdefault(key, key)) != key:
            self._parent[key] = key = self._parent[parent]
        return key

    def tie(self, *places: tuple[Hashable, int]) -> None:
        first, *others = (self.of(*place) for place in places)
        self._parent.update(dict.fromkeys(others, first))


def control_splits(eqn: Eqn, splits: Splits, producer: Callable[[Atom], Eqn | None]) -> list[Split]:
    classes, eqns = _Classes(), [inner for block in eqn.blocks() for inner in block.eqns]
    test = masked_test(eqn, producer) if eqn.op == "while" else None
    usable = {x: [y for y in splits(x) if not y.combine or x is test] for x in eqns}
    for inner, found in usable.items():
        for split in found:
            classes.tie(*places_of(inner, split))
    constant = []
    for outer, atom, skipped in _passed(eqn):
        for axis in range(atom.type.ndim):
            if isinstance(atom, Const):
                constant.append((outer, axis + skipped))
            else:
                classes.tie((outer, axis + skipped), (atom, axis))
    members, spoilt = defaultdict[Hashable, list[tuple[Eqn, Split]]](list), set[Hashable]()
    spoilt.update(classes.of(*place) for place in constant)
    for inner, found in usable.items():
        for axis_class, own in _by_class(inner, found, classes).items():
            if own is None:
                spoilt.add(axis_class)
            else:
                members[axis_class].append((inner, own))
    sides = [(side, at, x) for side in ("in", "out") for at, x in enumerate(_side(eqn, side))]
    places = defaultdict[Hashable, dict[tuple[str, int], int]](dict)
    for side, at, atom in sides:
        for axis in range(atom.type.ndim):
            axis_class = classes.of((side, at), axis)
            if places[axis_class].setdefault((side, at), axis) != axis:
                spoilt.add(axis_class)

    def axes(axis_class: Hashable, side: str) -> Axes:
        return tuple(places[axis_class].get((side, at)) for at in range(len(_side(eqn, side))))

    whole = (Split(axes(x, "in"), axes(x, "out"), "", tuple(members[x])) for x in places)
    return [x for x, y in zip(whole, places) if y not in spoilt and _is_sound(eqn, x, test)]


def _side(eqn: Eqn, side: str) -> Sequence[Atom]:
    return eqn.inputs if side == "in" else eqn.outputs


def _by_class(eqn: Eqn, splits: Sequence[Split], classes: _Classes) -> dict[Hashable, Split | None]:
    """For each class of its axes, the one split that has all of them and no constant's, or None."""
    touched = defaultdict[Hashable, list[tuple[Atom, int]]](list)
    for atom in (*eqn.inputs, *eqn.outputs):
        for axis in range(atom.type.ndim):
            touched[classes.of(atom, axis)].append((atom, axis))
    found: dict[Hashable, Split | None] = dict.fromkeys(touched)
    for split in splits:
        places = places_of(eqn, split)
        is_whole = (
            touched[classes.of(*places[0])] == places and len(set(extents_of(eqn, split))) == 1
        )
        if is_whole and all(isinstance(atom, Var) for atom, _ in places):
            found[classes.of(*places[0])] = split
    return found


def _passed(eqn: Eqn) -> Iterator[tuple[tuple[str, int], Atom, int]]:
    """Each operand or result with what stands for it inside, and how many axes that lacks."""
    for block, positions in zip(eqn.blocks(), operand_positions(eqn)):
        for at, param in zip(positions, block.params):
            yield ("in", at), param, eqn.inputs[at].type.ndim - param.type.ndim
    for block in [eqn.attrs["body"]] if eqn.op == "while" else eqn.blocks():
        for at, result in enumerate(block.results):
            yield ("out", at), result, eqn.outputs[at].type.ndim - result.type.ndim
    if eqn.op != "cond":
        body = eqn.attrs["body"]
        first = eqn.attrs["num_consts" if eqn.op == "scan" else "body_nconsts"]
        for at in range(eqn.attrs.get("num_carry", len(eqn.outputs))):
            yield ("out", at), body.params[first + at], 0


def operand_positions(eqn: Eqn) -> list[Sequence[int]]:
    """For each of its blocks, the operands that become the parameters."""
    positions = range(len(eqn.inputs))
    if eqn.op != "while":
        return [positions[eqn.op == "cond" :] for _ in eqn.blocks()]
    counts = eqn.attrs["cond_nconsts"], eqn.attrs["body_nconsts"]
    for_cond, for_body, carry = split_at(positions, *counts)
    taken = {"cond": [*for_cond, *carry], "body": [*for_body, *carry]}
    return [taken[key] for key, value in eqn.attrs.items() if isinstance(value, Block)]


def _is_sound(eqn: Eqn, split: Split, test: Eqn | None) -> bool:
    """Each tile gives its own part of every result that a tile's early end could change."""
    if not split.inner or all(axis is None for axis in split.outputs):
        return False
    ends_early = any(inner is test for inner, _ in split.inner)
    return not ends_early or None not in split.outputs
