"""Lowers `scan`, `while` and `cond` to plain loops and branches; also errors and references.

c, ys = scan(f, c0, xs)   ->   c = c0; for step: c, ys[step] = f(c, xs[step])
"""

from collections.abc import Sequence
from dataclasses import replace

from unjax.analysis.counters import Counter, loop_counters
from unjax.ir import Atom, Eqn, Type, Var, dtypes
from unjax.ir.sizes import likely
from unjax.loops.ir import scalar
from unjax.loops.ir.expr import INDEX, Buffer, Expr
from unjax.loops.ir.statements import Assign, Copy, Fail, Leave, Repeat, Switch
from unjax.loops.lower.context import Context, Rule
from unjax.loops.lower.view import View, points
from unjax.ops.control import split_at

_STEPWISE = "a loop reads it step by step"


class State:
    """Values that control flow sets: variables for tiny arrays, and buffers for the others."""

    def __init__(self, context: Context, results: Sequence[Var], reason: str) -> None:
        self._context = context
        self._reason = reason
        self._results = results
        self._homes = [self._home(var) for var in results]

    def _home(self, var: Var) -> Buffer | tuple[Expr, ...]:
        dtype, shape = var.type.dtype, var.type.shape
        if not self._context.is_tiny(shape):
            return self._context.buffer(dtype, shape, self._reason, var)
        name = var.name if var.chosen and var.name else "state"
        return tuple(self._context.pool.symbol(dtype, name) for _ in range(var.type.size))

    def views(self) -> list[View]:
        return [self._view(var.type, home) for var, home in zip(self._results, self._homes)]

    def _view(self, type: Type, home: Buffer | tuple[Expr, ...]) -> View:
        if isinstance(home, Buffer):
            return View.of_buffer(self._context.pool, home)
        return View.of_items(type.shape, home) if home else self._context.zeros(type)

    def declare(self) -> None:
        symbols = [s for home in self._homes if isinstance(home, tuple) for s in home]
        zeros = {symbol: self._context.pool.const(0, symbol.dtype) for symbol in symbols}
        self._context.body.append(Assign(zeros, declares=True))

    def set(self, views: Sequence[View], declares: bool = False) -> None:
        """The new values may read the old ones, so all are computed before any is replaced."""
        context = self._context
        copies, values = [], dict[Expr, Expr]()
        for var, home, view in zip(self._results, self._homes, views, strict=True):
            if isinstance(home, Buffer):
                new = context.buffer(home.dtype, home.shape, self._reason, var)
                context.fill(new, view, var)
                copies.append(Copy(home, new))
            else:
                values.update(zip(home, map(view.at, points(context.pool, view.shape))))
        context.body += [Assign(values, declares), *copies]


def _scan(context: Context, eqn: Eqn) -> list[View]:
    body, length, count = eqn.attrs["body"], eqn.attrs["length"], eqn.attrs["num_carry"]
    consts, carry, xs = split_at(eqn.inputs, eqn.attrs["num_consts"], count)
    initial = [context.view(x) for x in carry]
    if length == 0:
        return initial + [context.zeros(var.type) for var in eqn.outputs[count:]]
    fixed = [context.reread(x, length) for x in consts]
    choices: dict[Buffer, tuple[Buffer, ...]] = {}
    scanned = [_chosen(context, x, choices) or context.precomputed(x, _STEPWISE) for x in xs]
    state = State(context, eqn.outputs[:count], "a loop carries it")
    state.set(initial, declares=True)
    stacks = [context.dense_buffer(var, "a loop stacks it") for var in eqn.outputs[count:]]
    counter = context.pool.symbol(INDEX, "step", (0, length - 1))
    position = length - 1 - counter if eqn.attrs["reverse"] else counter

    def counted(found: Counter | None, start: View, carried: View) -> View:
        # A counter's range is known, so what it indexes needs no wrap and no clamp.
        first = found and scalar.as_index(start.element)
        if found is None or first is None or abs(found.step) * likely(length) >= scalar.SMALL_INDEX:
            return carried
        return View((), scalar.from_index(first + counter * found.step, carried.dtype))

    def row(x: View | Buffer) -> View:
        if isinstance(x, Buffer):
            return View.of_buffer(context.pool, x)
        if x.size == 0:
            return View(x.shape[1:], x.element)
        return context.tabulate(x.shape[1:], lambda at: x.at([position, *at]))

    with context.repeated(fixed) as statements:
        carried = map(counted, map(loop_counters(eqn).get, range(count)), initial, state.views())
        results = context.run(body, [*fixed, *carried, *map(row, scanned)])
        for var, stack, y in zip(eqn.outputs[count:], stacks, results[count:]):
            context.write(stack, [position, *y.axes], y, var)
        state.set(results[:count])
    context.body.append(Repeat(counter, statements, choices, eqn.attrs["function"]))
    return state.views() + [View.of_buffer(context.pool, stack) for stack in stacks]


def _chosen(context: Context, x: Atom, choices: dict[Buffer, tuple[Buffer, ...]]) -> Buffer | None:
    """For the "rows" of several arguments, a buffer that stands for each of them in turn."""
    source = context.producers.get(x) if isinstance(x, Var) else None
    if source is None or source.op != "rows":
        return None
    options = tuple(context.view(row).element.buffer for row in source.inputs)
    buffer = replace(options[0])
    choices[buffer] = options
    return buffer


def _while(context: Context, eqn: Eqn) -> list[View]:
    attrs = eqn.attrs
    *consts, carry = split_at(eqn.inputs, attrs["cond_nconsts"], attrs["body_nconsts"])
    cond_consts, body_consts = ([context.reread(x, 2) for x in group] for group in consts)
    state = State(context, eqn.outputs, "a loop carries it")
    state.set([context.view(x) for x in carry], declares=True)
    with context.repeated(cond_consts + body_consts) as statements:
        (proceed,) = context.run(attrs["cond"], cond_consts + state.views())
        statements.append(Leave(proceed.element))
        state.set(context.run(attrs["body"], body_consts + state.views()))
    context.body.append(Repeat(None, statements))
    return state.views()


def _cond(context: Context, eqn: Eqn) -> list[View]:
    which, *operands = (context.read(x) for x in eqn.inputs)
    branches, choice = eqn.attrs["branches"], which.element
    if choice.dtype is not dtypes.BOOL:
        choice = scalar.clamped(choice, len(branches) - 1)
    if choice.known is not None:
        return context.run(branches[choice.known], operands)
    switch = Switch(choice)
    state = State(context, eqn.outputs, "a branch gives it")
    state.declare()
    for branch in branches:
        with context.nested() as statements:
            state.set(context.run(branch, operands))
        switch.branches.append(statements)
    context.body.append(switch)
    return state.views()


def _raise_error(context: Context, eqn: Eqn) -> list[View]:
    messages = eqn.attrs["messages"]
    which = context.view(eqn.inputs[0]).element if eqn.inputs else context.pool.const(0, dtypes.I32)
    context.body.append(Fail(scalar.clamped(which, len(messages) - 1) + len(context.messages) + 1))
    context.messages += messages
    return [context.zeros(var.type) for var in eqn.outputs]


def _set_error(context: Context, eqn: Eqn) -> list[View]:
    message, failed = eqn.attrs["message"], context.view(eqn.inputs[0]).element
    context.messages += [message] * (message not in context.messages)
    fail = Fail(context.pool.const(context.messages.index(message) + 1, dtypes.I32), True)
    if failed.known != 0:
        context.body.append(fail if failed.known else Switch(failed, [[], [fail]]))
    return []


def _get(context: Context, eqn: Eqn) -> list[View]:
    """What a reference that the caller passed holds now."""
    x = context.view(eqn.inputs[0])
    return [context.store(x, "it is the content of a reference") if x.size != 0 else x]


def _swap(context: Context, eqn: Eqn) -> list[View]:
    old, reference = _get(context, eqn), context.view(eqn.inputs[0])
    if reference.size != 0:
        context.fill(reference.element.buffer, context.view(eqn.inputs[1]))
    return old


RULES: dict[str, Rule] = {
    "scan": _scan,
    "rows": lambda context, eqn: [context.zeros(eqn.output.type)],  # Only `_chosen` reads it.
    "while": _while,
    "cond": _cond,
    "raise_error": _raise_error,
    "set_error": _set_error,
    "get": _get,
    "swap": _swap,
}
