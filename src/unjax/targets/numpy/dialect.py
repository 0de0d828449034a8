"""What sets NumPy output apart from JAX output."""

from collections.abc import Sequence

from unjax.decompose import lower
from unjax.ir import Block, Const, DType, Eqn, dtypes
from unjax.passes import eliminate_dead_code, simplify
from unjax.passes.idioms import apply_idioms
from unjax.passes.masks import select_by_masks
from unjax.passes.rounding import keep_excess_precision
from unjax.source.expr import Constant, Expr
from unjax.source.statements import Comment, assign
from unjax.targets.arguments import Special, numpy_leaf
from unjax.targets.numpy import collective, control, effect, surface
from unjax.targets.numpy.freeing import EarlyResults, free_dead_arrays
from unjax.targets.numpy.inplace import plan_updates
from unjax.targets.numpy.spelling import array_rule
from unjax.targets.python.calls import worth_a_function
from unjax.targets.python.collective import recognize_means
from unjax.targets.python.dialect import Dialect, Rule
from unjax.targets.python.module import Module
from unjax.targets.python.writer import Writer

RULES: dict[str, Rule] = {
    **dict.fromkeys(surface.RULES, array_rule),
    **control.RULES,
    **collective.RULES,
    **effect.RULES,
}

_MOST_INLINE_NUMBERS = 6
_PACKAGES = {"numpy": "NumPy 2", "scipy": "SciPy"}


def _has_rule(eqn: Eqn) -> bool:
    if any(atom.type.ref for atom in eqn.inputs):
        # A reference that is an argument of the program is read once and written once.
        return eqn.op in ("get", "swap") and not eqn.attrs["views"]
    return surface.term_for(eqn) is not None if eqn.op in surface.RULES else eqn.op in RULES


class NumpyDialect(Dialect):
    name, arrays, rules = "numpy", "np", RULES

    def __init__(self) -> None:
        self._shared_results: frozenset[int] = frozenset()
        self._early = EarlyResults()

    def prepare(self, module: Module) -> Block:
        block = lower(select_by_masks(module.function.body), _has_rule)
        if module.options.optimize:
            block = simplify(block, worth_a_function(block), cpu=True)
            block = apply_idioms(recognize_means(keep_excess_precision(block)), RULES)
        else:
            block = eliminate_dead_code(block)
        module.problems += collective.axis_problems(block)
        block, self._shared_results = plan_updates(block)
        return block

    def dtype(self, module: Module, dtype: DType) -> Expr:
        stored = dtypes.from_numpy(dtype.numpy)
        if stored is dtypes.BOOL:
            return module.lib("bool")
        return module.lib(f"{'np' if stored.is_native else 'ml_dtypes'}.{stored.name}")

    def constant(self, module: Module, constant: Const) -> Expr:
        constants, dtype = module.constants, constant.type.dtype
        if constant.value.shape:
            numbers = constants.numbers(constant, 0 if constant.name else _MOST_INLINE_NUMBERS)
            if numbers is not None:
                return module.lib("np.array")(numbers, self.dtype(module, dtype))
        elif dtype.numpy.kind == "b":
            return module.lib("np.True_" if constant.value else "np.False_")
        elif (number := constants.number(constant)) is not None:
            return self.dtype(module, dtype)(number)
        return constants.stored(constant)

    def leaf_layouts(self, module: Module, block: Block) -> list[str | Special]:
        return list(map(numpy_leaf, block.param_types))

    def require_dtypes(self, module: Module, block: Block) -> None:
        narrow = dict.fromkeys(x.dtype for x in block.param_types if not x.dtype.is_native)
        if narrow:
            module.epilogue += [
                Comment("NumPy knows these by name once they are imported."),
                assign(module.global_name("NARROW_DTYPES"), module.literal(list(narrow))),
            ]

    def decorators(self, module: Module, block: Block) -> list[Expr]:
        return [module.lib("np.errstate")(all=Constant("ignore"))]

    def results(self, writer: Writer, block: Block) -> list[Expr]:
        results = control.copied(writer.values(block.results), self._shared_results)
        free_dead_arrays(writer, results)
        return results

    def after(self, writer: Writer, eqn: Eqn) -> None:
        self._early.visit(writer, eqn)

    def header(self, module: Module, imported: Sequence[str]) -> list[str]:
        others = [_PACKAGES.get(name, name) for name in imported if name not in ("numpy", "mpi4py")]
        needs = ", ".join([_PACKAGES["numpy"], *others[:-1]])
        line = f"Needs {needs} and {others[-1]}." if others else f"Needs only {needs}."
        return ["", line, *collective.header(module.function.body)]
