"""What is NumPy's own in a loop: its counter, and the arrays that it fills step by step."""

from collections.abc import Sequence

from unjax.evaluate.rules.shape import shape_term
from unjax.ir import Eqn, Var
from unjax.ops.control import branch_on_cpu
from unjax.source.expr import Expr
from unjax.source.statements import assign
from unjax.targets.python import control
from unjax.targets.python.writer import Rule, Writer


class _Preallocated(control.Stacking):
    needs_position = True

    def counts(self, writer: Writer, bounds: Sequence[int], counter: Var) -> Expr:
        return writer.call("np.arange", *bounds, dtype=counter.type.dtype)

    def start(self, writer: Writer, output: Var) -> Expr:
        return writer.call("np.empty", shape_term(output.type.storage_shape), output.type.dtype)

    def add(self, writer: Writer, stack: Expr, position: Expr | None, value: Expr) -> None:
        assert position is not None
        writer.add(assign(stack.index(position), value))

    def finish(self, writer: Writer, scan: Eqn, stack: Expr, output: Var) -> Expr:
        return stack


RULES: dict[str, Rule] = {
    **control.rules(_Preallocated()),
    "finish": lambda writer, eqn: writer.value(eqn.inputs[0]).attr("copy")(),
    "platform_index": lambda writer, eqn: writer.call("np.int32", branch_on_cpu(eqn)),
}
