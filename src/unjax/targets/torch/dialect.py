"""What is particular to a PyTorch module: its types, constants, results and docstring."""

from collections.abc import Callable, Container, Iterator, Sequence

from unjax.errors import Problem
from unjax.ir import Atom, Block, Const, DType, Eqn, Var, dtypes
from unjax.ops.spec import Trait
from unjax.ops.table import having
from unjax.passes.pipelines import Tensors, for_torch
from unjax.source.expr import Expr, Name
from unjax.source.link import Import
from unjax.targets.arguments import Special, long_form, numpy_leaf
from unjax.targets.python import shards
from unjax.targets.python.effect import error_decorators
from unjax.targets.python.writer import Decorators, Module, Rule, Writer
from unjax.targets.torch import (
    control,
    derivative,
    elementwise,
    indexing,
    jax_calls,
    layers,
    linalg,
    making,
    reduce,
    shape,
)
from unjax.targets.torch.capabilities import exists, lacked_type
from unjax.targets.torch.constants import TorchConstants

_FAMILIES = (elementwise, shape, indexing, reduce, linalg)
RULES: dict[str, Rule] = {
    op: rule
    for family in (*_FAMILIES, layers, jax_calls, control, derivative)
    for op, rule in family.RULES.items()
}
# Where a rule takes only some forms of its operation. The others are decomposed.
_FORMS: dict[str, Callable[[Eqn], bool]] = {
    op: test for family in _FAMILIES for op, test in family.FORMS.items()
}
_VIEWS = having(Trait.REARRANGES) | {"slice", "index", "stop_gradient", "real", "imag"}
MODEL = Name("Model")


def _can_write(eqn: Eqn) -> bool:
    if any(atom.type.ref for atom in eqn.inputs):
        # A reference that is an argument of the program is read once and written once.
        return eqn.op in ("get", "swap") and not eqn.attrs["views"]
    return eqn.op in RULES and (eqn.op not in _FORMS or _FORMS[eqn.op](eqn))


def _guarded(rule: Rule) -> Rule:
    """What lowering could not bring to a form that the rule takes is refused, with the reason."""
    return lambda writer, eqn: rule(writer, eqn) if _is_lowered(eqn) else None


def _is_lowered(eqn: Eqn) -> bool:
    return eqn.op == "finish" or (_can_write(eqn) and lacked_type(eqn) is None)


class TorchModule(Module):
    target, arrays, keeps_constants = "torch", "torch", TorchConstants
    rules = {op: _guarded(rule) for op, rule in RULES.items()}  # noqa: RUF012
    libraries = {  # noqa: RUF012
        "torch": Import("torch"),
        "F": Import("torch.nn.functional"),
        "nn": Import("torch", "nn"),
    }
    reads_devices = True

    def prepare(self) -> Block:
        self.checks_arguments = not self.in_memory
        self._globals.add(MODEL.text)
        self._main_name = self.global_name("forward") if self.function.weights else None
        target = Tensors(_can_write, lacked_type, RULES, jax_calls.WRITABLE)
        block = for_torch(self.function, target, self.options.optimize)
        self.problems += [*shards.axis_problems(block), *_missing_types(block)]
        if any(not x.shape for x in self.function.body.param_types):
            self.features.add("scalars")
        return block

    @property
    def main_name(self) -> Name:
        return self._main_name or super().main_name

    @property
    def embeds_weights(self) -> bool:
        return False

    def dtype(self, dtype: DType) -> Expr:
        return self.lib(f"torch.{dtypes.from_numpy(dtype.numpy).name}")

    def constant(self, constant: Const) -> Expr:
        return self.constants.stored(constant)

    def constant_in(self, writer: Writer, constant: Const) -> Expr:
        return making.constant(writer, constant)

    def leaf_layouts(self, block: Block) -> list[str | Special]:
        types = self.function.body.param_types
        return [long_form(x) if x.dtype.kind == "k" and not x.ref else numpy_leaf(x) for x in types]

    def checks_with(self, features: Container[str]) -> str:
        return (
            "checked_tree" if "containers" in features or "dictionaries" in features else "checked"
        )

    def decorators(self, block: Block) -> Decorators:
        return Decorators(error_decorators(self, block))

    def unfinished(self, block: Block) -> Container[int]:
        producers = block.producers()
        return {at for at, x in enumerate(block.results) if _needs_a_copy(x, producers)}

    def tree_map(self) -> Expr:
        return self.helper("tree_map")

    def header(self, title: str, imported: Sequence[str]) -> list[str]:
        others = [name for name in imported if name != "torch"]
        line = f"Needs only PyTorch{''.join(f' and {name}' for name in others)}."
        launcher = "in a process group, as under `torchrun --nproc_per_node"
        notes = shards.header(self.function.body, launcher)
        return [f"{title} {line}", *[""] * bool(notes), *notes]


def _needs_a_copy(result: Atom, producers: dict[Var, Eqn]) -> bool:
    """Whether a change of it would reach a constant of the module, or several of its elements."""
    while type(result) is Var and (eqn := producers.get(result)) and eqn.op in _VIEWS:
        (source, *_), size = eqn.inputs, result.type.size
        if isinstance(source, Const) and not source.type.shape:
            return False
        if eqn.op == "broadcast_in_dim" and source.type.size != size:
            return True
        result = source
    return isinstance(result, Const) and bool(result.type.shape)


def _missing_types(block: Block) -> Iterator[Problem]:
    seen: set[DType] = set()
    uses = [(x.op, x.origin.place, (*x.inputs, *x.outputs)) for x in block.walk()]
    for name, place, atoms in (
        *uses,
        ("an argument or a result", "", (*block.params, *block.results)),
    ):
        for dtype in {x.type.dtype for x in atoms if not exists(x.type.dtype)} - seen:
            seen.add(dtype)
            remedy = "Convert it to a wider type outside of the function, or use NumPy or C."
            yield Problem(name, place, f"PyTorch cannot compute with {dtype.name}", remedy)
