"""What is particular to a NumPy module: its dtypes, constants, results and docstring."""

from collections.abc import Container, Sequence

from unjax.evaluate.rules import idioms
from unjax.ir import Block, Const, DType, Eqn, dtypes
from unjax.passes.pipelines import for_numpy
from unjax.source.expr import Constant, Expr
from unjax.source.statements import Comment, FunctionDef, assign
from unjax.targets.arguments import Special, numpy_leaf
from unjax.targets.numpy import control, effect
from unjax.targets.numpy.freeing import EarlyResults, free_dead_arrays
from unjax.targets.numpy.spelling import array_rule
from unjax.targets.python import shards
from unjax.targets.python.effect import error_decorators
from unjax.targets.python.writer import Decorators, Module, Rule, Writer

RULES: dict[str, Rule] = {
    **dict.fromkeys(idioms.RULES, array_rule),
    **control.RULES,
    **shards.RULES,
    **effect.RULES,
}

_MOST_INLINE_NUMBERS = 6
_PACKAGES = {"numpy": "NumPy 2", "scipy": "SciPy"}


def _can_write(eqn: Eqn) -> bool:
    if any(atom.type.ref for atom in eqn.inputs):
        # A reference that is an argument of the program is read once and written once.
        return eqn.op in ("get", "swap") and not eqn.attrs["views"]
    return idioms.term_for(eqn) is not None if eqn.op in idioms.RULES else eqn.op in RULES


class NumpyModule(Module):
    target, arrays, rules = "numpy", "np", RULES

    def prepare(self) -> Block:
        self._early = EarlyResults()
        block, self._copied = for_numpy(self.function, _can_write, RULES, self.options.optimize)
        self.problems += shards.axis_problems(block)
        return block

    def dtype(self, dtype: DType) -> Expr:
        stored = dtypes.from_numpy(dtype.numpy)
        if stored is dtypes.BOOL:
            return self.lib("bool")
        return self.lib(f"{'np' if stored.is_native else 'ml_dtypes'}.{stored.name}")

    def constant(self, constant: Const) -> Expr:
        constants, dtype = self.constants, constant.type.dtype
        if constant.value.shape:
            numbers = constants.numbers(constant, 0 if constant.name else _MOST_INLINE_NUMBERS)
            if numbers is not None:
                return self.lib("np.array")(numbers, self.dtype(dtype))
        elif dtype.numpy.kind == "b":
            return self.lib("np.True_" if constant.value else "np.False_")
        elif (number := constants.number(constant)) is not None:
            return self.dtype(dtype)(number)
        return constants.stored(constant)

    def leaf_layouts(self, block: Block) -> list[str | Special]:
        return list(map(numpy_leaf, block.param_types))

    def require_dtypes(self, block: Block) -> None:
        narrow = dict.fromkeys(x.dtype for x in block.param_types if not x.dtype.is_native)
        if narrow:
            self.epilogue += [
                Comment("NumPy knows these by name once they are imported."),
                assign(self.global_name("NARROW_DTYPES"), self.literal(list(narrow))),
            ]

    def decorators(self, block: Block) -> Decorators:
        quietly = self.lib("np.errstate")(all=Constant("ignore"))
        return Decorators([*error_decorators(self, block), quietly])

    def checks_with(self, features: Container[str]) -> str:
        return "checked" if "containers" in features or "dictionaries" in features else "converted"

    def unfinished(self, block: Block) -> Container[int]:
        return self._copied

    def tree_map(self) -> Expr:
        return self.helper("tree_map")

    def tidy(self) -> None:
        for definition in self.definitions:
            if isinstance(definition, FunctionDef):
                free_dead_arrays(definition)

    def after(self, writer: Writer, eqn: Eqn) -> None:
        self._early.visit(writer, eqn)

    def header(self, title: str, imported: Sequence[str]) -> list[str]:
        others = [_PACKAGES.get(name, name) for name in imported if name not in ("numpy", "mpi4py")]
        needs = ", ".join([_PACKAGES["numpy"], *others[:-1]])
        line = f"Needs {needs} and {others[-1]}." if others else f"Needs only {needs}."
        return [
            title,
            "",
            line,
            *shards.header(self.function.body, "with mpi4py and under `mpiexec -n"),
        ]
