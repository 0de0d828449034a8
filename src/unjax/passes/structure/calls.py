"""How a call takes and returns containers. All the calls of one function do so in the same way."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from unjax.analysis.likeness import Likeness
from unjax.ir import Atom, Attrs, Block, Eqn, Tree, Var
from unjax.ops.structure import CONTAINER
from unjax.passes.inplace import COPY_OPERANDS
from unjax.passes.structure.goals import Demand, Part
from unjax.passes.structure.scope import Home, Scope, common_home
from unjax.passes.structure.trees import Position
from unjax.source.names import snake_case

_MOST_APART = 3  # Parts of one container that a function takes one by one.
Group = tuple[Home, Mapping[int, Home]]  # A container, and the operands that lie in it.


class Taken(NamedTuple):
    """A parameter of a rewritten block: a container of some of the old ones, or else just one."""

    form: Tree | None
    members: tuple[tuple[Position, int], ...]
    name: str | None = None

    @staticmethod
    def array(position: int) -> "Taken":
        return Taken(None, (((), position),))

    @staticmethod
    def container(scope: Scope, group: Group, name: str | None) -> "Taken":
        home, operands = group
        members = tuple((x.path[len(home.path) :], at) for at, x in operands.items())
        return Taken(scope.form(home), members, name)


class Given(NamedTuple):
    """A result of a rewritten block, as a `Goal` for some of the old ones."""

    form: Tree | None
    members: tuple[int, ...]
    name: str | None = None


def as_arrays(positions: Iterable[int]) -> list[Given]:
    return [Given(Tree(), (at,)) for at in positions]


class Rewritten(NamedTuple):
    block: Block
    # For the result that has no form: the one that it got, and where each of its arrays is.
    bundle: tuple[Tree, Sequence[Position]] | None


class Rewriter(Protocol):
    conventions: "Conventions"

    def block(self, block: Block, params: Sequence[Taken], goals: Sequence[Given]) -> Rewritten: ...


class Conventions:
    """Notes the containers that each call could use. Those that some call cannot are ruled out."""

    def __init__(self, likeness: Likeness | None) -> None:
        self._likeness = likeness
        self._seen: dict[Any, list[set[Any]]] = {}
        self._ruled_out: set[Any] = set()

    def allowed(self, call: Eqn, side: str, shapes: Sequence[Any]) -> list[bool]:
        if self._likeness is None:
            return [False] * len(shapes)
        function = self._likeness.of(call), side
        verdicts = [(function, shape) not in self._ruled_out for shape in shapes]
        self._seen.setdefault(function, []).append({x for x, ok in zip(shapes, verdicts) if ok})
        return verdicts

    def reconciled(self) -> bool:
        """Whether the calls disagreed, so that the program must be rewritten once more."""
        count = len(self._ruled_out)
        for function, each in self._seen.items():
            disputed = set().union(*each) - set.intersection(*each)
            self._ruled_out.update((function, shape) for shape in disputed)
        self._seen = {}
        return len(self._ruled_out) > count


def takes_containers(eqn: Eqn) -> bool:
    if eqn.op == "remat2":
        return not eqn.attrs["differentiated"] and isinstance(eqn.attrs["prevent_cse"], bool)
    return eqn.op == "call"


def rewrite_call(rewriter: Rewriter, scope: Scope, demand: Demand, eqn: Eqn) -> None:
    groups = _groups(rewriter.conventions, scope, eqn)
    names = [scope.parameter_name(home, eqn.attrs.get("role") == "module") for home, _ in groups]
    grouped = {at for _, operands in groups for at in operands}
    loose = [at for at in range(len(eqn.inputs)) if at not in grouped]
    params = [Taken.container(scope, group, name) for group, name in zip(groups, names)]
    goals = _results(rewriter.conventions, demand, eqn)
    body, bundle = rewriter.block(eqn.attrs["body"], [*params, *map(Taken.array, loose)], goals)
    inputs = [scope.fetch(home) for home, _ in groups] + [scope.value(eqn.inputs[x]) for x in loose]
    outputs = []
    for form, members, name in goals:
        atoms = [eqn.outputs[at] for at in members]
        outputs.append(atoms[0] if form == Tree() else Var(CONTAINER, name))
        if form is None and bundle:
            scope.adopt(outputs[-1], bundle[0], zip(bundle[1], atoms))
        elif form and form != Tree():
            scope.adopt(outputs[-1], form, zip(scope.trees.positions(form), atoms))
    attrs = {**renumbered(eqn.attrs, [*[None] * len(groups), *loose]), "body": body}
    if bundle and not attrs["name"].endswith("_backward"):
        attrs["name"] += "_forward"
    scope.eqns.append(Eqn(eqn.op, tuple(inputs), tuple(outputs), attrs, eqn.origin))


def renumbered(attrs: Attrs, sources: Sequence[int | None]) -> Attrs:
    """The attributes for new operands, each of which is an old one or else None."""
    if not attrs.get(COPY_OPERANDS):
        return attrs
    copied = tuple(at for at, source in enumerate(sources) if source in attrs[COPY_OPERANDS])
    return {**attrs, COPY_OPERANDS: copied}


def groupable(eqn: Eqn, positions: Iterable[int]) -> Iterator[tuple[int, Atom]]:
    """An operand that is to be copied first must be passed by itself."""
    copied = eqn.attrs.get(COPY_OPERANDS, ())
    return ((at, eqn.inputs[at]) for at in positions if at not in copied)


def _groups(conventions: Conventions, scope: Scope, eqn: Eqn) -> list[Group]:
    # These have a subtree of their own, however little of it they read.
    is_layer = eqn.attrs.get("role") == "module" or eqn.origin.backward
    roots = scope.by_root(groupable(eqn, range(len(eqn.inputs))))
    groups = [x for operands in roots for x in _subtrees(scope, operands, is_layer) if x]
    shapes = [
        tuple((at, len(x.path) - len(home.path)) for at, x in y.items()) for home, y in groups
    ]
    allowed = conventions.allowed(eqn, "operands", shapes)
    return [group for group, is_allowed in zip(groups, allowed) if is_allowed]


def _subtrees(scope: Scope, operands: Mapping[int, Home], is_layer: bool) -> list[Group | None]:
    """The containers to pass for operands in one variable. None stands for a loose operand."""
    home, count = common_home(operands.values()), len(set(operands.values()))
    form = scope.form(home)
    is_layer &= not scope.is_saved(home) and home.root not in scope.filled
    if count == 1:
        is_own = is_layer and form.kind == "dict" and all(x.kind == "leaf" for x in form.children)
        return [(home, operands) if is_own and len(form.children) <= _MOST_APART else None]
    if 2 * count > scope.trees.size(form) or (is_layer and (home.path or not scope.is_outermost)):
        return [(home, operands)]
    children: dict[int, dict[int, Home]] = {}
    for at, operand in operands.items():
        children.setdefault(operand.path[len(home.path)], {})[at] = operand
    parts = [part for child in children.values() for part in _subtrees(scope, child, is_layer)]
    return parts if len(parts) <= _MOST_APART else [(home, operands)]


def _results(conventions: Conventions, demand: Demand, eqn: Eqn) -> list[Given]:
    everything = range(len(eqn.outputs))
    if eqn.op != "call":
        return as_arrays(everything)
    parts = demand.parts(eqn.outputs)
    goals = [Given(x.form, x.members, part_name(demand, x, eqn)) for x in parts]
    placed = {at for part in parts for at in part.members}
    saved = tuple(
        at for at in everything if at not in placed and demand.is_residual(eqn.outputs[at])
    )
    if saved and not eqn.origin.backward and len(eqn.outputs) > 2:
        goals.append(Given(None, saved, f"{_last_word(eqn.attrs['name'])}_saved"))
    allowed = conventions.allowed(eqn, "results", [(x.form is None, x.members) for x in goals])
    goals = [goal for goal, is_allowed in zip(goals, allowed) if is_allowed]
    placed = {at for goal in goals for at in goal.members}
    arrays = as_arrays(at for at in everything if at not in placed)
    return [*arrays, *goals]


def part_name(demand: Demand, part: Part, maker: Eqn) -> str:
    parent = demand.parent(part)
    key = parent.keys[part.path[-1]] if part.path and parent.keys else None
    word = _last_word(key if isinstance(key, str) else maker.attrs.get("name", "layer"))
    return f"{word}_grads" if maker.origin.backward else f"new_{word}"


def _last_word(name: str) -> str:
    """Short enough to make other names from: `attention` for MultiHeadAttention_0."""
    words = snake_case(name.rpartition("/")[2]).removesuffix("_backward").split("_")
    words = [word for word in words if not word.isdigit()]
    return "_".join(words if len(words) <= 2 else words[-1:])
