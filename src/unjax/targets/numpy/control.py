"""Loops, branches and calls as plain Python."""

from collections.abc import Sequence

from unjax.analysis.counters import loop_counters
from unjax.evaluate.rules.shape import shape_term
from unjax.ir import Atom, Block, Const, Eqn, Var, dtypes
from unjax.ir.sizes import at_most
from unjax.ops.control import branch_on_cpu, split_at
from unjax.source.expr import TRUE, UNUSED, Binary, Constant, Expr, Name, packed, tuple_of, unary
from unjax.source.hints import hint_for, item_hint
from unjax.source.statements import Compound, Statement, assign, leave_loop
from unjax.targets.python import structure
from unjax.targets.python.functions import write_block
from unjax.targets.python.operands import assign_together, finish_iteration, operands
from unjax.targets.python.writer import Rule, Writer


def _carry_name(writer: Writer, param: Var, output: Var) -> Expr:
    chosen = output.name if output.chosen else None
    return writer.fresh(chosen or param.name or output.name or "carry")


def _counter(writer: Writer, eqn: Eqn) -> int | None:
    """The position of a carry that only counts iterations, as in `fori_loop`."""
    uses = eqn.attrs["body"].use_counts()
    for position, (param, step, update) in loop_counters(eqn).items():
        start, dtype = eqn.inputs[eqn.attrs["num_consts"] + position], param.type.dtype
        if (
            step == 1
            and dtype.is_native
            and isinstance(start, Const)
            and uses[update.output] == 1
            and eqn.outputs[position] not in writer.frame.uses
            and at_most(int(start.value) + eqn.attrs["length"], dtype.limits[1])
        ):
            return position
    return None


class _Steps:
    """What a `for` statement runs over."""

    def __init__(self, writer: Writer, length: int, reverse: bool) -> None:
        self._writer, self._length, self._reverse = writer, length, reverse
        self._pairs: list[tuple[Expr, Expr]] = []

    def over(self, hint: str, values: Expr, in_order: bool = False) -> Expr:
        if self._reverse and not in_order:
            values = self._writer.call("reversed", values)
        self._pairs.append((self._writer.fresh(hint), values))
        return self._pairs[-1][0]

    def heads(self, position: Expr | None) -> list[Expr]:
        call, pairs = self._writer.call, self._pairs
        if position is not None and (self._reverse or not pairs):
            steps = call("range", self._length)
            pairs = [(position, call("reversed", steps) if self._reverse else steps), *pairs]
            position = None
        if not pairs:
            return [UNUSED, call("range", self._length)]
        names, iterables = zip(*pairs)
        items = iterables[0] if len(pairs) == 1 else call("zip", *iterables, strict=True)
        if position is None:
            return [packed(names), items]
        return [tuple_of([position, packed(names)]), call("enumerate", items)]


def _scan(writer: Writer, eqn: Eqn) -> list[Expr]:
    attrs, body, length = eqn.attrs, eqn.attrs["body"], eqn.attrs["length"]
    first, count = attrs["num_consts"], attrs["num_carry"]
    values = operands(writer, eqn, once=range(first, len(eqn.inputs)))
    consts, initial, xs = split_at(values, first, count)
    _, carried, sliced = split_at(body.params, first, count)
    counter, steps = _counter(writer, eqn), _Steps(writer, length, attrs["reverse"])
    names = [
        UNUSED if position == counter else _carry_name(writer, param, output)
        for position, (param, output) in enumerate(zip(carried, eqn.outputs))
    ]
    assign_together(writer, names, initial)
    args = [*consts, *names]
    if counter is not None and body.use_counts()[carried[counter]] > 1:
        args[first + counter] = _count(
            writer, steps, carried[counter], eqn.inputs[first + counter], length
        )
    hints = [item_hint(x.text) if isinstance(x, Name) else "item" for x in xs]
    args += [steps.over(param.name or hint, x) for param, hint, x in zip(sliced, hints, xs)]
    stacked = [_allocate(writer, output) for output in eqn.outputs[count:]]
    position = writer.fresh("step") if stacked else None
    with writer.indented() as statements:
        carry, ys = split_at(write_block(writer, body, args, "scan_body"), count)
        for buffer, y in zip(stacked, ys):
            assert position is not None
            writer.add(assign(buffer.index(position), y))
        finish_iteration(writer, eqn, names, carry)
    writer.add(Compound("for", steps.heads(position), statements))
    return [*names, *stacked]


def _count(writer: Writer, steps: _Steps, param: Var, start: Atom, length: int) -> Expr:
    assert isinstance(start, Const)
    first = int(start.value)
    bounds = [first, first + length] if first else [length]
    values = writer.call("np.arange", *bounds, dtype=param.type.dtype)
    return steps.over(param.name or "i", values, in_order=True)


def _allocate(writer: Writer, output: Var) -> Expr:
    name, type = writer.fresh(hint_for(output, writer.frame.eqn)), output.type
    writer.add(assign(name, writer.call("np.empty", shape_term(type.storage_shape), type.dtype)))
    return name


def _while(writer: Writer, eqn: Eqn) -> list[Expr]:
    attrs, body = eqn.attrs, eqn.attrs["body"]
    counts = attrs["cond_nconsts"], attrs["body_nconsts"]
    values = operands(writer, eqn, once=range(sum(counts), len(eqn.inputs)))
    cond_consts, consts, initial = split_at(values, *counts)
    names = [_carry_name(writer, *pair) for pair in zip(body.params[counts[1] :], eqn.outputs)]
    assign_together(writer, names, initial)
    with writer.indented() as statements:
        (test,) = write_block(writer, attrs["cond"], [*cond_consts, *names], "keep_going")
        if statements:
            writer.add(Compound("if", [unary("not", test)], [leave_loop()]))
            test = TRUE
        results = write_block(writer, body, [*consts, *names], "loop_body")
        finish_iteration(writer, eqn, names, results)
    writer.add(Compound("while", [test], statements))
    return names


def _cond(writer: Writer, eqn: Eqn) -> list[Expr]:
    branches: Sequence[Block] = eqn.attrs["branches"]
    index, *values = operands(writer, eqn, once=[0] if len(branches) == 2 else [])
    if len(branches) == 1:
        return write_block(writer, branches[0], values, "branch")
    if eqn.inputs[0].type.dtype is dtypes.BOOL:
        tests, branches = [index], branches[::-1]
    else:
        tests = [Binary(index, "==" if n else "<=", Constant(n)) for n in range(len(branches) - 1)]
    names = [writer.target(output) for output in eqn.outputs]
    clauses: list[Statement] = []
    for position, branch in enumerate(branches):
        with writer.indented() as statements:
            assign_together(writer, names, write_block(writer, branch, values, "branch"))
        if position < len(tests):
            clauses.append(Compound("elif" if position else "if", [tests[position]], statements))
        elif statements:
            clauses.append(Compound("else", [], statements))
    writer.add(clauses[0])
    writer.statements += clauses[1:]
    return names


def _platform_dependent(writer: Writer, eqn: Eqn) -> list[Expr]:
    branch = eqn.attrs["branches"][branch_on_cpu(eqn)]
    return write_block(writer, branch, operands(writer, eqn, once=()), "branch")


RULES: dict[str, Rule] = {
    "scan": _scan,
    "while": _while,
    "cond": _cond,
    **structure.RULES,
    "finish": lambda writer, eqn: writer.value(eqn.inputs[0]).attr("copy")(),
    "platform_dependent": _platform_dependent,
    "platform_index": lambda writer, eqn: writer.call("np.int32", branch_on_cpu(eqn)),
}
