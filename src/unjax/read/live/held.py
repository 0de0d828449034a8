"""The arrays that a function holds, which are its weights, and the path of each."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import jax

from unjax.errors import UnjaxError
from unjax.ir import Path, Tree, dotted
from unjax.read.live.slots import ARRAYS, INTO_FUNCTION, find_slots, left_as_found
from unjax.read.live.trees import Dissection, Place, parts_in, shared_nodes


class Held(NamedTuple):
    root: Path  # The variables and attributes that lead to the pytree.
    path: Path  # Within it.
    value: Any


class Holdings:
    """What a function holds at one moment."""

    def __init__(self, fn: Any) -> None:
        self._fn, self._slots = fn, find_slots(fn)
        values = self._values = [slot.get() for slot in self._slots]
        parts = list(parts_in(values, Place()))
        # JAX sorts a dictionary, but the function may go through it in its own order.
        self._orders = [list(part) for _, part, _ in parts if type(part) is dict]
        shared = shared_nodes(parts)
        inside = Dissection(lambda _, leaf: not isinstance(leaf, ARRAYS), False, shared)
        places = [
            (slot.root, path)
            for slot, value in zip(self._slots, values)
            for path in _paths(inside.tree(value), slot.path)
        ]
        self._skeleton = inside.skeleton(values)
        self._leaves = [Held(*place, x) for place, x in zip(places, inside.arrays, strict=True)]
        # An array that several pytrees hold is one weight, of the pytree that has the most.
        sizes, firsts = Counter(x.root for x in self._leaves), dict[int, int]()
        self._owners = list(range(len(self._leaves)))
        for at, held in sorted(enumerate(self._leaves), key=lambda pair: -sizes[pair[1].root]):
            first = firsts.setdefault(id(held.value), at)
            self._owners[at] = at if self._leaves[first].root == held.root else first
        self.arrays = {
            at: x
            for at, x in enumerate(self._leaves)
            if self._owners[at] == at and not isinstance(x.value, jax.core.Tracer)
        }

    @contextmanager
    def restored(self, replacements: Mapping[int, Any]) -> Iterator[None]:
        """Meanwhile the function holds what it held then, but for these of the `arrays`."""
        leaves = [replacements.get(at, x.value) for at, x in zip(self._owners, self._leaves)]
        values = self._skeleton.build(leaves)
        dictionaries = [part for _, part, _ in parts_in(values, Place()) if type(part) is dict]
        for dictionary, order in zip(dictionaries, self._orders):
            dictionary.update([(key, dictionary.pop(key)) for key in order])
        stand_ins = {id(old): new for old, new in zip(self._values, values)}
        with left_as_found(self._fn) as slots, ExitStack() as undo:
            # One of those pytrees may have got into another slot since.
            moved = [(x, stand_ins[id(x.get())]) for x in slots if id(x.get()) in stand_ins]
            for slot, value in (*moved, *zip(self._slots, values)):
                undo.callback(slot.set, slot.get())
                slot.set(value)
            yield

    def require_no_leak(self, before: Sequence[Any]) -> None:
        """Refuses a function that has stored a computed value outside of its arguments."""
        old = set(map(id, before))
        for root, path, value in self._leaves:
            if isinstance(value, jax.core.Tracer) and id(value) not in old:
                raise changed_outside(dotted((*_last_steps(root), *path)))


def tracers_held_by(fn: Any) -> list[Any]:
    leaves = jax.tree.leaves([slot.get() for slot in find_slots(fn)])
    return [leaf for leaf in leaves if isinstance(leaf, jax.core.Tracer)]


def _paths(tree: Tree, path: Path) -> Iterator[Path]:
    if tree.kind == "leaf" or tree.is_box:
        yield path
        return
    for key, child in tree.items():
        yield from _paths(child, path if key == "__self__" else (*path, key))


def naming(used: Sequence[Held]) -> Callable[[Held], Path]:
    """Gives an array its path. If there is only one pytree, its variable is left out of that."""
    last = {x.root: _last_steps(x.root) for x in used}
    counts = Counter(last.values())
    roots = {root: x if counts[x] == 1 else _all_steps(root) for root, x in last.items()}
    trees = {x.root for x in used if x.path}
    others = {step for x in used if not x.path for step in roots[x.root][:1]}
    firsts = {x.path[0] for x in used if x.path}
    is_alone = len(trees) == 1 and others.isdisjoint(firsts) and int not in map(type, firsts)

    def path_of(x: Held) -> Path:
        if is_alone and x.root in trees:
            return x.path
        return (*roots.get(x.root, _last_steps(x.root)), *x.path)

    return path_of


def _last_steps(root: Path) -> Path:
    return tuple(itertools.takewhile(lambda step: step is not INTO_FUNCTION, root[::-1]))[::-1]


def _all_steps(root: Path) -> Path:
    return tuple(step for step in root if step is not INTO_FUNCTION)


def changed_outside(what: str) -> UnjaxError:
    return UnjaxError(
        f"the function changes {what}, which is not among its arguments, so the output would lose "
        "that state. Pass it as an argument, as in `unjax.trace(lambda model, x: model(x), model, "
        "x)`, or return the new value. For inference, call `model.eval()` first."
    )
