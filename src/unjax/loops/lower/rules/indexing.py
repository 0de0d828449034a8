"""Lowers gathers, scatters and dynamic slices, whose positions are known only at run time.

Every such index is clamped, so none leaves its array.

    y = gather(x, at)   ->   the view y[i] = x[clamp(at[i])]
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from unjax.ir import Atom, Eqn, Shape
from unjax.ir.sizes import is_fixed, likely, may_be_empty
from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import INDEX, Expr, walk
from unjax.loops.ir.nest import is_tiny_axis, preferred_strides
from unjax.loops.ir.statements import Accumulate, Order, Reducer
from unjax.loops.lower.context import Context, Rule
from unjax.loops.lower.view import View, points


def _starts(context: Context, x: View, window: Shape, starts: Sequence[Atom]) -> list[Expr]:
    rooms = (extent - size for extent, size in zip(x.shape, window))
    values = (context.view(start).element for start in starts)
    return [context.pin(scalar.clamped(value, room)) for value, room in zip(values, rooms)]


def _dynamic_slice(context: Context, eqn: Eqn) -> list[View]:
    x, shape = context.read(eqn.inputs[0]), eqn.output.type.shape
    starts = _starts(context, x, shape, eqn.inputs[1:])
    return [context.tabulate(shape, lambda at: x.at([i + start for i, start in zip(at, starts)]))]


class _Addressing(NamedTuple):
    """How a gather's result, or a scatter's updates, correspond to the indexed array."""

    window_axes: Shape  # Of the result or the updates.
    dropped: Shape  # The array's axes that the window lacks.
    indexed: Shape
    batch: Shape
    index_batch: Shape

    def locate(
        self, at: index.Index, indices: View, rooms: Sequence[int]
    ) -> tuple[list[Expr], Expr]:
        """The element of the array for `at`, and whether its window was in range unclamped."""
        pool = indices.element.pool
        outer = [i for axis, i in enumerate(at) if axis not in self.window_axes]
        window = iter([at[axis] for axis in self.window_axes])
        absent = self.dropped + self.batch
        place = [pool.index(0) if axis in absent else next(window) for axis in range(len(rooms))]
        for axis, source in zip(self.batch, self.index_batch):
            place[axis] = outer[source]
        fits = []
        for entry, axis in enumerate(self.indexed):
            start = indices.at([*outer, pool.index(entry)])
            place[axis] += scalar.clamped(start, rooms[axis])
            fits.append(scalar.within(start, rooms[axis]))
        return place, scalar.all_of(pool, fits)


def _gather(context: Context, eqn: Eqn) -> list[View]:
    attrs, result = eqn.attrs, eqn.output.type
    operand, starts = eqn.inputs
    few = likely(result.size) <= likely(operand.type.size)
    x = context.read(operand) if few else context.reread(operand, 2)
    windowed = likely(math.prod(attrs["slice_sizes"])) > 1
    indices = (
        context.precomputed(starts, "it indexes windows") if windowed else context.read(starts)
    )
    addressing = _Addressing(
        attrs["offset_dims"],
        attrs["collapsed_slice_dims"],
        attrs["start_index_map"],
        attrs["operand_batching_dims"],
        attrs["start_indices_batching_dims"],
    )
    rooms = [extent - size for extent, size in zip(x.shape, attrs["slice_sizes"])]

    def element(at: index.Index) -> Expr:
        place, fits = addressing.locate(at, indices, rooms)
        if attrs["mode"] != "fill":
            return x.at(place)
        return scalar.select(fits, x.at(place), context.view(attrs["fill_value"]).element)

    return [context.tabulate(result.shape, element)]


class _Update(NamedTuple):
    """For all values of the variables, in order: combine an update into an element, if `guard`."""

    variables: tuple[Expr, ...]  # One for each axis of the updates.
    place: Sequence[Expr]
    guard: Expr
    reducer: Reducer
    windows: Shape  # The axes of the updates that run inside one window.
    batch: Shape = ()  # Those along which no two updates meet.


def _variables(context: Context, shape: Shape) -> tuple[Expr, ...]:
    pool = context.pool
    return tuple(pool.symbol(INDEX, "u", (0, n - 1)) if n != 1 else pool.index(0) for n in shape)


def _combiner(context: Context, eqn: Eqn, how: str) -> Reducer:
    dtype = eqn.output.type.dtype
    old, new = context.pool.symbol(dtype), context.pool.symbol(dtype)
    if how == "apply":
        return Reducer((old,), (new,), context.inline(eqn.attrs["apply"], [old, new]))
    op = {"add": "or", "mul": "and", "sub": "xor"}.get(how, how) if dtype.kind == "b" else how
    return Reducer((old,), (new,), (new if how == "set" else scalar.apply(op, old, new),))


def _dynamic_update_slice(context: Context, eqn: Eqn) -> list[View]:
    operand, updates, *starts = eqn.inputs
    shape = updates.type.shape
    if updates.type.size == 0:
        return [context.view(operand)]
    variables = _variables(context, shape)
    corner = _starts(context, context.view(operand), shape, starts)
    place = [v + start for v, start in zip(variables, corner)]
    always, windows = scalar.all_of(context.pool, []), tuple(range(len(shape)))
    update = _Update(variables, place, always, _combiner(context, eqn, "set"), windows)
    return [_updated(context, operand, updates, update)]


def _scatter(context: Context, eqn: Eqn) -> list[View]:
    attrs, (operand, starts, updates) = eqn.attrs, eqn.inputs
    if updates.type.size == 0:
        return [context.view(operand)]
    addressing = _Addressing(
        attrs["update_window_dims"],
        attrs["inserted_window_dims"],
        attrs["scatter_dims_to_operand_dims"],
        attrs["operand_batching_dims"],
        attrs["scatter_indices_batching_dims"],
    )
    window = iter([updates.type.shape[axis] for axis in addressing.window_axes])
    absent = addressing.dropped + addressing.batch
    rooms = [n - (1 if a in absent else next(window)) for a, n in enumerate(operand.type.shape)]
    context.apart_from(starts, context.view(operand))
    indices = context.view(starts)
    if any(node.op == "load" for node in walk([indices.element])):
        indices = context.precomputed(starts, "it indexes a scatter, which runs in order")
    variables = _variables(context, updates.type.shape)
    place, fits = addressing.locate(variables, indices, rooms)
    guard = scalar.all_of(context.pool, [] if attrs["mode"] == "clip" else [fits])
    outer = [axis for axis in range(len(variables)) if axis not in addressing.window_axes]
    batch = tuple(outer[axis] for axis in addressing.index_batch)
    reducer = _combiner(context, eqn, attrs["combine"])
    update = _Update(variables, place, guard, reducer, addressing.window_axes, batch)
    return [_updated(context, operand, updates, update)]


def _updated(context: Context, operand: Atom, updates: Atom, update: _Update) -> View:
    x = context.read(operand)
    count = updates.type.size
    if context.is_tiny(x.shape) and is_fixed(count) and count <= tuning.MOST_TINY_UPDATES:
        return context.tabulate(x.shape, _one_by_one(x, context.view(updates), update))
    inverse = _invert(update, x.axes)
    large = likely(count) * tuning.LARGE_UPDATE_SHARE >= likely(x.size)
    suits = not may_be_empty(updates.type.shape) and (large or _is_cheap_to_extend(x))
    if inverse is None or not inverse.is_regular or not suits:
        return _in_place(context, x, updates, update, meets=inverse is None)
    values = context.read(updates) if large else context.reread(updates, 2)
    new = inverse.solution(values.at(update.variables))
    (combined,) = update.reducer.combine([x.element], [new])
    return View(x.shape, scalar.select(inverse.hit, combined, x.element))


def _is_cheap_to_extend(x: View) -> bool:
    tests = sum(node.op in ("zero", "negative") for node in walk([x.element]))
    return x.element.op != "load" and tests <= tuning.MOST_INDEX_TESTS


def _one_by_one(x: View, values: View, update: _Update) -> Callable[[index.Index], Expr]:
    pool = x.element.pool
    steps = []
    for point in points(pool, values.shape):
        fixed = scalar.Substitution(dict(zip(update.variables, point)))
        steps.append(([fixed(i) for i in update.place], fixed(update.guard), values.at(point)))

    def element(at: index.Index) -> Expr:
        current = x.at(at)
        for place, guard, value in steps:
            hit = scalar.all_of(pool, [guard, *(index.zero(i - j) for i, j in zip(at, place))])
            if hit.known != 0:
                current = scalar.select(hit, update.reducer.combine([current], [value])[0], current)
        return current

    return element


class _Inverse(NamedTuple):
    solution: scalar.Substitution  # Gives the one update that may reach an element.
    hit: Expr  # Whether it does.
    is_regular: bool  # Neighbouring elements have neighbouring updates, at a fixed distance.


def _invert(update: _Update, at: index.Index) -> _Inverse | None:
    """Proves that no two updates meet, by solving `place == at` for one variable after another."""
    unknown = {v for v in update.variables if v.op == "symbol"}
    solved: dict[Expr, Expr] = {}
    pending = list(zip(update.place, at))
    tests, regular = [], True
    while unknown:
        for position, (place, _) in enumerate(pending):
            found = [v for v in update.variables if v in unknown and v in place.needs]
            step = index.slope(place, found[0]) if len(found) == 1 else None
            if step is not None and is_fixed(step) and step:
                target = pending.pop(position)[1]
                break
        else:
            return None
        rest = scalar.Substitution(solved)(place - found[0] * step)
        distance, last = (target - rest) * (1 if step > 0 else -1), abs(step) * found[0].high
        inside = index.clamp(distance, 0, last)
        tests += [scalar.between(distance, 0, last), index.zero(index.remainder(inside, abs(step)))]
        solved[found[0]] = index.quotient(inside, abs(step))
        unknown.remove(found[0])
        regular = regular and abs(step) == 1 and rest.op == "const"
    solution = scalar.Substitution(solved)
    tests += [index.zero(target - solution(place)) for place, target in pending]
    hit = scalar.all_of(update.guard.pool, [*tests, solution(update.guard)])
    return _Inverse(solution, hit, regular)


def _in_place(context: Context, x: View, updates: Atom, update: _Update, meets: bool) -> View:
    values = context.apart_from(updates, x)
    if meets and is_tiny_axis(math.prod(values.shape[axis] for axis in update.windows)):
        values = context.precomputed(updates, "it is scattered, which runs in order")
    stored = x.element.op == "load" and x.element.buffer.shape == x.shape
    strides = x.element.buffer.strides if stored else preferred_strides(x.shape)
    buffer = context.buffer(x.dtype, x.shape, "it is updated in place", strides=strides)
    buffer.rewritten = True
    context.fill(buffer, x)
    free = update.batch + update.windows
    ordered = [v for axis, v in enumerate(update.variables) if axis not in free]
    batch = [update.variables[axis] for axis in update.batch]
    windows = [update.variables[axis] for axis in update.windows]
    orders: dict[Expr, Order] = dict.fromkeys(ordered if meets else (), "fixed")
    # A dropped update writes back what it finds, at its clamped place: vectors need no branches.
    reducer, allowed = update.reducer, context.pool.symbol(update.guard.dtype)
    guarded = scalar.select(allowed, *reducer.step, *reducer.old)
    step = Accumulate(
        (scalar.load(context.pool, buffer, update.place),),
        (values.at(update.variables), update.guard),
        Reducer(reducer.old, (*reducer.new, allowed), (guarded,)),
    )
    context.loop([*batch, *ordered, *windows], [step], orders=orders)
    return View.of_buffer(context.pool, buffer)


RULES: dict[str, Rule] = {
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "scatter": _scatter,
}
