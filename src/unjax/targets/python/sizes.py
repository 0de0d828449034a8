"""Spells sizes in a function, which reads them from its arrays: `batch, length = tokens.shape`."""

from collections.abc import Sequence
from typing import NamedTuple

from unjax.ir import Type
from unjax.ir.sizes import Size, Undecided, likely, maximum, minimum, variable
from unjax.ir.sizes.forms import Form, Operation, computed
from unjax.ir.sizes.named import Solution, solve
from unjax.source.expr import UNUSED, Binary, Constant, Expr, Name, tuple_of
from unjax.source.names import Namer
from unjax.source.statements import Statement, assign
from unjax.targets.python.source_file import SourceFile

_LARGEST_STRIDE = 8


class Array(NamedTuple):
    type: Type
    expr: Expr


class SizeReader:
    """With `may_ask`, the sizes that no array gives become parameters: they are in `asked`."""

    def __init__(
        self, module: SourceFile, namer: Namer, arrays: Sequence[Array], may_ask: bool
    ) -> None:
        self._module, self._arrays, self._may_ask = module, arrays, may_ask
        self._solutions = solve([x.type.shape for x in arrays])
        self._values = {name: variable(name, module.sizes.scope) for name in module.sizes.names}
        self._places: dict[int, Solution] = {}
        for array, (type, _) in enumerate(arrays):
            for axis, size in enumerate(type.shape):
                if isinstance(size, Size):
                    self._places.setdefault(size, Solution(array, axis))
        self._is_complete = self._solutions.keys() >= self._values.keys()
        # Named now, since an inner scope would give a name back when it ends.
        self._names = {name: Name(namer.fresh(name)) for name in self._values}
        self._axes = {
            size: Name(namer.fresh("size"))
            for size in self._places
            if not self._is_complete and isinstance(size, Size) and not size.name
        }
        self._read: dict[Solution, Name] = {}
        self._derived: dict[str, Statement] = {}
        self.asked: dict[int, Name] = {}

    def spell(self, form: Form) -> Expr:
        if isinstance(form, str):
            return self._named(form)
        if not isinstance(form, Operation):
            return Constant(form)
        if self._axes and (found := self._from_axis(form)):
            return found
        left, right = self.spell(form.left), self.spell(form.right)
        if form.operator in ("max", "min"):
            return self._module.lib(self._module.extremes[form.operator])(left, right)
        return Binary(left, form.operator, right)

    def _from_axis(self, form: Form) -> Expr | None:
        """Such as `(size + 1) // 2`, after a convolution of an image that was already halved."""
        wanted = computed(form, self._values, max=maximum, min=minimum)
        for size, name in self._axes.items():
            stride = round(likely(size) / max(likely(wanted), 1))
            offsets = range(1 - 2 * stride, 2 * stride) if 1 < stride <= _LARGEST_STRIDE else ()
            trials = [(1, likely(wanted) - likely(size)), *((stride, x) for x in offsets)]
            for stride, offset in trials:
                if (size + offset) // stride == wanted:
                    self._read[self._places[size]] = name
                    shifted = plus(name, offset)
                    return shifted if stride == 1 else Binary(shifted, "//", Constant(stride))
        return None

    def _named(self, name: str) -> Expr:
        solution = self._solutions.get(name)
        if solution is None:
            if not self._may_ask or name not in self._values:
                raise Undecided(
                    f"it needs the size {name} in a function whose arrays do not give it"
                )
            return self.asked.setdefault(self._values[name], self._names[name])
        if solution.is_direct:
            self._read[solution] = self._names[name]
        elif name not in self._derived:
            array, axis, scale, offset = solution
            value = self._arrays[array].expr.attr("shape").index(Constant(axis))
            if isinstance(offset, Size):
                value = Binary(value, "-", self.spell(offset.form))
            else:
                value = plus(value, -offset)
            value = value if scale == 1 else Binary(value, "//", Constant(scale))
            self._derived[name] = assign(self._names[name], value)
        return self._names[name]

    def statements(self) -> list[Statement]:
        """They define what has been spelled, and must come before any array is assigned to."""
        statements: list[Statement] = []
        for array in sorted({x.array for x in self._read}):
            (type, expr), names = self._arrays[array], self._read.items()
            axes = {x.axis: name for x, name in names if x.array == array}
            shape = expr.attr("shape")
            if len(axes) > 1 and type.storage_shape == type.shape:
                targets = tuple_of(axes.get(axis, UNUSED) for axis in range(type.ndim))
                statements.append(assign(targets, shape))
            else:
                statements += [assign(x, shape.index(Constant(at))) for at, x in axes.items()]
        return [*statements, *self._derived.values()]


def plus(x: Expr, number: int) -> Expr:
    return Binary(x, "+" if number > 0 else "-", Constant(abs(number))) if number else x
