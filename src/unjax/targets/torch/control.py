"""What is PyTorch's own in loops, effects and named axes."""

from collections.abc import Sequence

from unjax.ir import Block, Eqn, Var
from unjax.ir.sizes import may_be_empty
from unjax.source.expr import Conditional, Constant, Expr, Slice, list_of
from unjax.source.statements import assign, evaluate
from unjax.targets.python import control, effect, shards
from unjax.targets.python.collective import collective_call
from unjax.targets.python.references import variable_for
from unjax.targets.python.writer import Rule, Writer
from unjax.targets.torch.indexing import is_plain_index
from unjax.targets.torch.making import device, made, plain_counters


class _Listed(control.Stacking):
    """Autograd would copy a whole array for each row that is assigned to it."""

    def counts(self, writer: Writer, bounds: Sequence[int], counter: Var) -> Expr:
        assert writer.frame.eqn is not None
        dtype = counter.type.dtype
        if _only_indexes(counter, writer.frame.eqn.attrs["body"]):
            plain_counters(writer).add(counter)
            return writer.call("range", *bounds)
        if dtype.kind == "i":
            return made(writer, "arange", *bounds, dtype=dtype)
        return writer.call(
            writer.call("torch.arange", *bounds, device=device(writer)).attr("to"), dtype
        )

    def start(self, writer: Writer, output: Var) -> Expr:
        return list_of([])

    def add(self, writer: Writer, stack: Expr, position: Expr | None, value: Expr) -> None:
        writer.add(evaluate(stack.attr("append")(value)))

    def finish(self, writer: Writer, scan: Eqn, stack: Expr, output: Var) -> Expr:
        rows = stack.index(Slice(step=Constant(-1))) if scan.attrs["reverse"] else stack
        stacked = writer.call("torch.stack", rows)
        if not may_be_empty([scan.attrs["length"]]):
            return stacked
        return Conditional(
            stack, stacked, made(writer, "zeros", *output.type.shape, dtype=output.type.dtype)
        )


def _only_indexes(counter: Var, body: Block) -> bool:
    """Whether a Python integer will do for it. Its one other use is to count."""
    users = [eqn for eqn in body.eqns if counter in eqn.inputs]
    indexing = [x for x in users if is_plain_index(x, counter)]
    return len(users) == len(indexing) + 1 and counter not in body.results


def _callback(writer: Writer, eqn: Eqn) -> Expr:
    return effect.callback(writer, eqn, writer.module.helper("to_numpy"), device=device(writer))


def _cloned(writer: Writer, eqn: Eqn) -> Expr:
    return writer.value(eqn.inputs[0]).attr("clone")()


def _swap(writer: Writer, eqn: Eqn) -> list[Expr]:
    ref, value = writer.values(eqn.inputs)
    old = writer.target(eqn.output)
    if eqn.output in writer.frame.uses:
        writer.add(assign(old, ref.attr("clone")()))
    writer.add(evaluate(ref.attr("copy_")(value)))
    return [old]


def _held_reference(writer: Writer, eqn: Eqn) -> Expr:
    """Detached, so that autograd's graph does not reach from one call into the next."""
    name = variable_for(writer.module, eqn, lambda x, is_held: x.attr("clone")() if is_held else x)
    return name.attr("detach")()


def _axis_index(writer: Writer, eqn: Eqn) -> Expr:
    return collective_call(writer, eqn, writer.module.helper(eqn.op), device=device(writer))


RULES: dict[str, Rule] = {
    **control.rules(_Listed()),
    **effect.RULES,
    **shards.RULES,
    **dict.fromkeys(effect.CALLBACKS, _callback),
    **dict.fromkeys(("get", "finish"), _cloned),
    "swap": _swap,
    "held_reference": _held_reference,
    "axis_index": _axis_index,
}
del RULES["platform_dependent"]
