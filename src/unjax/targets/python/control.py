"""Loops, branches and calls as plain Python, for the targets that run eagerly."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

from unjax.analysis.counters import loop_counters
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


class Stacking(ABC):
    """How a target counts the steps of a scan, and gathers a value from each into an array."""

    needs_position = False

    @abstractmethod
    def counts(self, writer: Writer, bounds: Sequence[int], counter: Var) -> Expr: ...

    @abstractmethod
    def start(self, writer: Writer, output: Var) -> Expr: ...

    @abstractmethod
    def add(self, writer: Writer, stack: Expr, position: Expr | None, value: Expr) -> None: ...

    @abstractmethod
    def finish(self, writer: Writer, scan: Eqn, stack: Expr, output: Var) -> Expr: ...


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


def _scan(stacking: Stacking, writer: Writer, eqn: Eqn) -> list[Expr]:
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
            stacking, writer, steps, carried[counter], eqn.inputs[first + counter], length
        )
    hints = [item_hint(x.text) if isinstance(x, Name) else "item" for x in xs]
    args += [steps.over(param.name or hint, x) for param, hint, x in zip(sliced, hints, xs)]
    stacked = [_started(stacking, writer, output) for output in eqn.outputs[count:]]
    position = writer.fresh("step") if stacked and stacking.needs_position else None
    with writer.indented() as statements:
        carry, ys = split_at(write_block(writer, body, args, "scan_body"), count)
        for stack, y in zip(stacked, ys):
            stacking.add(writer, stack, position, y)
        finish_iteration(writer, eqn, names, carry)
    writer.add(Compound("for", steps.heads(position), statements))
    return [*names, *map(partial(stacking.finish, writer, eqn), stacked, eqn.outputs[count:])]


def _count(
    stacking: Stacking, writer: Writer, steps: _Steps, param: Var, start: Atom, length: int
) -> Expr:
    assert isinstance(start, Const)
    first = int(start.value)
    bounds = [first, first + length] if first else [length]
    values = stacking.counts(writer, bounds, param)
    return steps.over(param.name or "i", values, in_order=True)


def _started(stacking: Stacking, writer: Writer, output: Var) -> Expr:
    name = writer.fresh(hint_for(output, writer.frame.eqn))
    writer.add(assign(name, stacking.start(writer, output)))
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


def rules(stacking: Stacking) -> dict[str, Rule]:
    return {
        "scan": partial(_scan, stacking),
        "while": _while,
        "cond": _cond,
        "platform_dependent": _platform_dependent,
        **structure.RULES,
    }
