"""The parameters of a public function, and which of its results may be which of its arguments."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from unjax.errors import UnjaxError
from unjax.ir import Function, Path, Tree, Var, dotted
from unjax.source.names import Namer, snake_case
from unjax.targets.c.library.layouts import Array, Layout, Part, part_of
from unjax.targets.c.library.names import variable_name


class Value(NamedTuple):
    """An argument or a result."""

    name: str
    part: Part
    is_written: bool


def argument_parts(function: Function) -> dict[Path, Part]:
    """`*args` and `**options` give one argument for each of their items."""
    types = enumerate(function.body.param_types[function.weight_count :])
    trees: dict[Path, Tree] = {}
    for x in function.call_parameters:
        is_spread = x.kind in ("*", "**")
        trees |= {(x.name, k): y for k, y in x.tree.items()} if is_spread else {(x.name,): x.tree}
    parts = {path: part_of(tree, types) for path, tree in trees.items()}
    return {path: part for path, part in parts.items() if part is not None}


class Signature:
    """Positions count the arrays that a caller gives, so not the weights."""

    def __init__(
        self, function: Function, symbol: str, known: Container[Layout], outer: Container[str]
    ) -> None:
        """`known` has the layouts of all the library's arguments, and `outer` its own names."""
        self._function, self._symbol = function, symbol
        self._types = function.body.param_types[function.weight_count :]
        self.names = Namer(outer=outer)
        self.workspace = self.names.fresh("workspace")
        parts = argument_parts(function)
        # For each result that is the new value of an argument's array, that array.
        self.updates = dict(self._updates(parts))
        changed = {*self.updates.values(), *(at for at, x in enumerate(self._types) if x.ref)}
        self.arguments = [
            Value(self._fresh(*_hint(path)), x, not changed.isdisjoint(x.arrays().values()))
            for path, x in parts.items()
        ]
        results = self._result_parts(known)
        self.results = [
            Value(
                self._fresh(self._result_name(x) or f"out{f'{at}' * (len(results) > 1)}"), x, True
            )
            for at, x in results.items()
        ]
        self.sizes = {name: self._fresh(name) for name in function.named_sizes().names}
        self.weights = self.names.fresh("weights") if function.weights else ""

    def _fresh(self, *words: object) -> str:
        return self.names.fresh(variable_name("_".join(map(str, words))))

    def _result_parts(self, known: Container[Layout]) -> dict[int, Part]:
        """A plain tuple is several results, unless some function takes it whole."""
        tree = self._function.result
        whole = part_of(tree, enumerate(self._function.body.result_types))
        if whole is None or tree.kind != "tuple" or tree.node or whole.layout in known:
            return {0: whole} if whole else {}
        return dict(whole.children)

    def _result_name(self, part: Part) -> str:
        if isinstance(part.layout, Array):
            atom = self._function.body.results[part.position]
            name = variable_name(atom.name) if isinstance(atom, Var) and atom.chosen else ""
            return f"new_{name}" if name in self.names else name
        alike = [x.name for x in self.arguments if x.part.layout == part.layout]
        return f"new_{alike[0]}" if len(alike) == 1 else snake_case(part.class_name)

    def _updates(self, parts: dict[Path, Part]) -> Iterator[tuple[int, int]]:
        function = self._function
        places = {(*x, *path): at for x, y in parts.items() for path, at in y.arrays().items()}
        paths = ((x.name, *path) for x in function.state for path in x.tree.paths())
        for result, path in enumerate(paths, function.result.leaf_count):
            new, at = function.body.result_types[result].plain(), places.get(path)
            if at is not None and self._types[at].plain() == new:
                yield result, at
            elif new.size != 0:
                change = "is new" if at is None else f"turns from {self._types[at]} into {new}"
                raise UnjaxError(
                    f"{self._symbol} changes its argument so that {dotted(path)} {change}, and a "
                    "struct cannot. Trace it with the argument as it is afterwards, or return the "
                    "new value instead."
                )

    def may_be_same(self) -> list[tuple[Value, Value]]:
        """Pairs of a result and an argument of one type, which the function only reads."""
        given = [x for x in self.arguments if not x.is_written and not is_scalar(x.part)]
        return [(x, y) for x in self.results for y in given if x.part.layout == y.part.layout]

    def overlaps(self) -> dict[int, list[int]]:
        """For each array of a result, those of the arguments that may have its very place.

        One of the two is a whole argument or result, and the other may be a part of one.
        """
        found = {result: [argument] for result, argument in self.updates.items()}
        given = [x.part for x in self.arguments if not x.is_written]
        pairs = [*_alike([x.part for x in self.results], given)]
        pairs += ((y, x) for x, y in _alike(given, [x.part for x in self.results]))
        for result, argument in pairs:
            for x, y in zip(result.arrays().values(), argument.arrays().values(), strict=True):
                if y not in found.setdefault(x, []):
                    found[x].append(y)
        return found


def is_scalar(part: Part) -> bool:
    return isinstance(part.layout, Array) and not part.layout.shape


def _hint(path: Path) -> Path:
    """A keyword of `**options` is a name by itself."""
    return path[1:] if isinstance(path[-1], str) and len(path) > 1 else path


def _alike(wholes: Sequence[Part], others: Sequence[Part]) -> Iterator[tuple[Part, Part]]:
    inside = [part for other in others for _, part in other.walk()]
    return ((x, y) for x in wholes for y in inside if x.layout == y.layout)
