"""Loops, branches and calls as plain Python."""

from collections.abc import Container, Sequence

from unjax.analysis.counters import loop_counters
from unjax.evaluate.rules.shape import shape_term
from unjax.ir import Atom, Block, Const, Eqn, Var, dtypes
from unjax.ops.control import branch_on_cpu, split_at
from unjax.passes.inplace import COPY_CARRY, COPY_OPERANDS, OVERWRITES
from unjax.source.expr import TRUE, UNUSED, Binary, Constant, Expr, Name, packed, tuple_of, unary
from unjax.source.statements import Compound, Statement, assign, leave_loop
from unjax.targets.numpy.freeing import names_in
from unjax.targets.numpy.spelling import settle_readers
from unjax.targets.python.functions import shared_function, write_block
from unjax.targets.python.hints import hint_for, item_hint
from unjax.targets.python.writer import Rule, Writer


def copied(values: Sequence[Expr], positions: Container[int]) -> list[Expr]:
    return [x.attr("copy")() if at in positions else x for at, x in enumerate(values)]


def _operands(writer: Writer, eqn: Eqn, once: Container[int]) -> list[Expr]:
    """The operands, ready for blocks to overwrite. All but those at `once` may be repeated."""
    copies = eqn.attrs.get(COPY_OPERANDS, ())
    values = []
    for position, atom in enumerate(eqn.inputs):
        inline = position in once or position in copies
        value = writer.value(atom) if inline else writer.variable(atom)
        if position in copies:
            value = value.attr("copy")()
        # A constant that is spelled out would be made anew at each mention.
        if position not in once and (position in copies or _is_spelled_out(atom, value)):
            name = writer.fresh(atom.name or "array")
            writer.add(assign(name, value))
            value = name
        values.append(value)
    if eqn.attrs.get(OVERWRITES):
        settle_readers(writer)
    return values


def _is_spelled_out(atom: Atom, value: Expr) -> bool:
    return isinstance(atom, Const) and bool(atom.type.shape) and not value.text.isidentifier()


def _assign_together(writer: Writer, names: Sequence[Expr], values: Sequence[Expr]) -> None:
    """Assigns as if all at once: one by one, until a value needs a name's old meaning."""
    changes = [(x, y) for x, y in zip(names, values) if x.text != y.text and x is not UNUSED]
    last_read = {read: at for at, (_, value) in enumerate(changes) for read in names_in(value)}
    start = end = 0
    for position, (name, _) in enumerate(changes):
        end = max(end, position, last_read.get(name.text, 0))
        if end == position:
            targets, sources = zip(*changes[start : end + 1])
            writer.add(assign(packed(targets), packed(sources)))
            start = end + 1


def _carry_name(writer: Writer, param: Var, output: Var) -> Expr:
    chosen = output.name if output.chosen else None
    return writer.fresh(chosen or param.name or output.name or "carry")


def _finish_iteration(
    writer: Writer, eqn: Eqn, names: Sequence[Expr], results: Sequence[Expr]
) -> None:
    _assign_together(writer, names, copied(results, eqn.attrs.get(COPY_CARRY, ())))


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
            and int(start.value) + eqn.attrs["length"] <= dtype.limits[1]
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
    operands = _operands(writer, eqn, once=range(first, len(eqn.inputs)))
    consts, initial, xs = split_at(operands, first, count)
    _, carried, sliced = split_at(body.params, first, count)
    counter, steps = _counter(writer, eqn), _Steps(writer, length, attrs["reverse"])
    names = [
        UNUSED if position == counter else _carry_name(writer, param, output)
        for position, (param, output) in enumerate(zip(carried, eqn.outputs))
    ]
    _assign_together(writer, names, initial)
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
        _finish_iteration(writer, eqn, names, carry)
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
    operands = _operands(writer, eqn, once=range(sum(counts), len(eqn.inputs)))
    cond_consts, consts, initial = split_at(operands, *counts)
    names = [_carry_name(writer, *pair) for pair in zip(body.params[counts[1] :], eqn.outputs)]
    _assign_together(writer, names, initial)
    with writer.indented() as statements:
        (test,) = write_block(writer, attrs["cond"], [*cond_consts, *names], "keep_going")
        if statements:
            writer.add(Compound("if", [unary("not", test)], [leave_loop()]))
            test = TRUE
        results = write_block(writer, body, [*consts, *names], "loop_body")
        _finish_iteration(writer, eqn, names, results)
    writer.add(Compound("while", [test], statements))
    return names


def _cond(writer: Writer, eqn: Eqn) -> list[Expr]:
    branches: Sequence[Block] = eqn.attrs["branches"]
    index, *operands = _operands(writer, eqn, once=[0] if len(branches) == 2 else [])
    if len(branches) == 1:
        return write_block(writer, branches[0], operands, "branch")
    if eqn.inputs[0].type.dtype is dtypes.BOOL:
        tests, branches = [index], branches[::-1]
    else:
        tests = [Binary(index, "==" if n else "<=", Constant(n)) for n in range(len(branches) - 1)]
    names = [writer.target(output) for output in eqn.outputs]
    clauses: list[Statement] = []
    for position, branch in enumerate(branches):
        with writer.indented() as statements:
            _assign_together(writer, names, write_block(writer, branch, operands, "branch"))
        if position < len(tests):
            clauses.append(Compound("elif" if position else "if", [tests[position]], statements))
        elif statements:
            clauses.append(Compound("else", [], statements))
    writer.add(clauses[0])
    writer.statements += clauses[1:]
    return names


def _call(writer: Writer, eqn: Eqn) -> Expr:
    function = shared_function(writer.module, eqn.attrs["body"], eqn.attrs["name"])
    return function(*_operands(writer, eqn, once=range(len(eqn.inputs))))


def _platform_dependent(writer: Writer, eqn: Eqn) -> list[Expr]:
    branch = eqn.attrs["branches"][branch_on_cpu(eqn)]
    return write_block(writer, branch, _operands(writer, eqn, once=()), "branch")


RULES: dict[str, Rule] = {
    "scan": _scan,
    "while": _while,
    "cond": _cond,
    "call": _call,
    "platform_dependent": _platform_dependent,
    "platform_index": lambda writer, eqn: writer.call("np.int32", branch_on_cpu(eqn)),
}
