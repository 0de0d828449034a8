"""Builds operations on scalar values, simplifying as it goes, and substitutes in expressions.

An integer whose range is known is kept as an index for as long as it cannot overflow. So tests for
a negative index, clamps and the edges of a padded array often vanish:

    with i in 0..9:  select(i < 0, i + 10, i)   ->   i
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from unjax.ir import DType, dtypes
from unjax.ir.links import Removal, note_removal
from unjax.ir.sizes import at_most, is_fixed, likely, minimum
from unjax.loops import tuning
from unjax.loops.ir import index
from unjax.loops.ir.expr import INDEX, Buffer, Expr, Leaf, Pool, walk

Attrs = tuple[tuple[str, Any], ...]
_PRODUCTS = ("mul", "square")
_FUSED = (dtypes.F32, dtypes.F64)
SMALL_INDEX = 1 << 30  # Larger integers are left as values, so that indices fit in 32 bits.


def load(pool: Pool, buffer: Buffer, at: index.Index) -> Expr:
    if buffer.data is not None and all(i.known is not None for i in at):
        return pool.const(buffer.data[tuple(i.attr for i in at)], buffer.dtype)
    return pool.node("load", buffer.dtype, at, buffer)


def select(condition: Expr, yes: Expr, no: Expr) -> Expr:
    if condition.op == "const" or yes is no:
        return yes if condition.known else no
    if yes.dtype is dtypes.BOOL:  # Compilers vectorise logic, but no choice between booleans.
        return apply("or", apply("and", condition, yes), apply("and", apply("not", condition), no))
    return condition.pool.node("select", yes.dtype, [condition, yes, no])


def pick(position: Expr, entries: Sequence[Expr]) -> Expr:
    """`entries[position]`. The position is in range; where its bounds do not show that, a clamp."""
    position = index.clamp(position, 0, len(entries) - 1)
    if is_fixed(position.low, position.high):
        entries, position = entries[position.low : position.high + 1], position - position.low
    if len(set(entries)) == 1:
        return entries[0]
    pool, dtype = position.pool, entries[0].dtype
    if len(entries) > tuning.LONGEST_SELECT_CHAIN:
        return pool.node("pick", dtype, [position, pool.node("table", dtype, entries)])
    chosen = entries[-1]
    for place in reversed(range(len(entries) - 1)):
        chosen = select(index.zero(position - place), entries[place], chosen)
    return chosen


def all_of(pool: Pool, conditions: Iterable[Expr]) -> Expr:
    return reduce(lambda a, b: apply("and", a, b), conditions, pool.const(True, dtypes.BOOL))


def from_index(x: Expr, dtype: DType) -> Expr:
    """An index as a value of any type."""
    if not _fits(x, dtype):
        wide = from_index(x, dtypes.I32 if _fits(x, dtypes.I32) else dtypes.I64)
        return x.pool.node("convert_element_type", dtype, [wide], (("new_dtype", dtype),))
    return known_to_fit(x, dtype)


def as_index(x: Expr) -> Expr | None:
    if x.op == "from_index":
        return x.args[0]
    small = x.known is not None and x.dtype.is_integer and abs(x.known) < SMALL_INDEX
    return x.pool.index(x.attr) if small else None


def clamped(x: Expr, high: int) -> Expr:
    """Any integer value as an index, clamped to `0..high`."""
    if high == 0 or (x.known is not None and (is_fixed(high) or x.known < SMALL_INDEX)):
        return x.pool.index(minimum(max(x.known or 0, 0), high))
    if x.op == "from_index":
        return index.clamp(x.args[0], 0, high)
    x = _widened(x)
    floor, ceiling = x.pool.const(0, x.dtype), known_to_fit(x.pool.index(_held(high, x)), x.dtype)
    inside = apply("min", apply("max", x, floor) if x.dtype.kind == "i" else x, ceiling)
    return x.pool.node("to_index", INDEX, [inside], high, (0, high))


def within(x: Expr, high: int) -> Expr:
    """Whether an integer value lies in `0..high`."""
    if x.known is not None and is_fixed(high):
        return x.pool.const(0 <= x.known <= high, dtypes.BOOL)
    if (position := as_index(x)) is not None:
        return between(position, 0, high)
    x = _widened(x)
    return compare("eq", from_index(clamped(x, _held(high, x)), x.dtype), x)


def _held(high: int, x: Expr) -> int:
    """An index, but no more than the type of `x` holds."""
    return high if x.dtype.bits == 64 else minimum(high, x.dtype.limits[1])


def between(x: Expr, low: int, high: int) -> Expr:
    if low == high:
        return index.zero(x - low)
    return apply("and", index.negative(low - 1 - x), index.negative(x - high - 1))


def _widened(x: Expr) -> Expr:
    return x if x.dtype.bits >= 32 else convert(x, dtypes.I32)


def _fits(x: Expr, dtype: DType) -> bool:
    if not (dtype.is_integer and dtype.is_native):
        return False
    # Sizes for which an index would not fit in 64 bits are refused on entry.
    is_wide = dtype.bits == 64 and not is_fixed(x.low, x.high)
    least, greatest = dtype.limits
    fits_below = (is_wide and least < 0) or at_most(least, x.low)
    return fits_below and (is_wide or at_most(x.high, greatest))


def convert(x: Expr, dtype: DType) -> Expr:
    return operation("convert_element_type", dtype, [x], (("new_dtype", dtype),))


def compare(op: str, x: Expr, y: Expr) -> Expr:
    return operation(op, dtypes.BOOL, [x, y])


def apply(op: str, *args: Expr) -> Expr:
    """An operation whose result has the type of its operands."""
    return operation(op, args[0].dtype, args)


def operation(op: str, dtype: DType, args: Sequence[Expr], attrs: Attrs = ()) -> Expr:
    """One of the IR's elementwise operations."""
    return _folded(op, dtype, args) or args[0].pool.node(op, dtype, args, attrs)


def _folded(op: str, dtype: DType, args: Sequence[Expr]) -> Expr | None:
    first = args[0]
    if op == "select_n":
        if first.dtype is dtypes.BOOL or len(args) == 2:
            return select(first, args[-1], args[1])
        known = first.op in ("const", "from_index")
        return pick(clamped(first, len(args) - 2), args[1:]) if known else None
    if op in ("convert_element_type", "bitcast_convert_type") and first.dtype is dtype:
        return first
    if first.dtype is dtypes.BOOL:
        return _folded_logic(op, dtype, args)
    if first.dtype.is_integer:
        indices = [i for i in map(as_index, args) if i is not None]
        return _folded_indices(op, dtype, indices) if len(indices) == len(args) else None
    return None


def _folded_logic(op: str, dtype: DType, args: Sequence[Expr]) -> Expr | None:
    first, pool = args[0], args[0].pool
    if op in ("and", "or"):
        for known, other in (args, args[::-1]):
            if known.op == "const" or known is other:
                return known if known.known == (op == "or") else other
    elif op == "not" and first.op == "negative":
        return index.negative(-1 - first.args[0])
    elif op == "not" and first.op == "const":
        return pool.const(not first.known, dtype)
    elif op == "convert_element_type" and (dtype.kind == "f" or first.op == "const"):
        return select(first, pool.const(1, dtype), pool.const(0, dtype))
    return None


def _product(x: Expr, y: Expr) -> Expr | None:
    return x * y.attr if y.op == "const" else y * x.attr if x.op == "const" else None


def _division(rule: Callable[[Expr, int], Expr]) -> Callable[[Expr, Expr], Expr | None]:
    return lambda x, y: rule(x, y.attr) if y.op == "const" and _may_divide(x, y) else None


def _may_divide(x: Expr, y: Expr) -> bool:
    return at_most(1, y.low) and at_most(0, x.low)


def _shifted(x: Expr, y: Expr) -> Expr | None:
    usable = y.known is not None and 0 <= y.known < 64 and at_most(0, x.low)
    return index.quotient(x, 1 << y.attr) if usable else None


_ARITHMETIC: dict[str, Callable[..., Expr | None]] = {
    "convert_element_type": lambda x: x,
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "neg": lambda x: x * -1,
    "mul": _product,
    "div": _division(index.quotient),
    "rem": _division(index.remainder),
    "shift_right_logical": _shifted,
    "min": index.least,
    "max": index.greatest,
    "clamp": lambda low, x, high: index.least(index.greatest(x, low), high),
}
_TESTS: dict[str, Callable[[Expr], Expr]] = {
    "lt": index.negative,
    "le": lambda gap: index.negative(gap - 1),
    "gt": lambda gap: index.negative(gap * -1),
    "ge": lambda gap: index.negative(-1 - gap),
    "eq": index.zero,
    "ne": lambda gap: apply("not", index.zero(gap)),
}


def _folded_indices(op: str, dtype: DType, args: Sequence[Expr]) -> Expr | None:
    if op in _TESTS:
        return _TESTS[op](args[0] - args[1])
    result = _ARITHMETIC[op](*args) if op in _ARITHMETIC else None
    if result is None or not _fits(result, dtype):
        return None
    reach = max(-likely(result.low), likely(result.high))
    grown = reach > max(SMALL_INDEX, *(likely(arg.high) for arg in args))
    return None if grown else from_index(result, dtype)


_REBUILD: dict[str, Callable[..., Expr]] = {
    "load": lambda node, *at: load(node.pool, node.attr, at),
    "affine": lambda node, *args: node.pool.linear([*zip(node.attr[0], args), (1, node.attr[1])]),
    "quotient": lambda node, x: index.quotient(x, node.attr),
    "remainder": lambda node, x: index.remainder(x, node.attr),
    "least": lambda _, x, y: index.least(x, y),
    "greatest": lambda _, x, y: index.greatest(x, y),
    "negative": lambda _, x: index.negative(x),
    "zero": lambda _, x: index.zero(x),
    "select": lambda _, *args: select(*args),
    "pick": lambda _, position, table: pick(position, table.args),
    "table": lambda node, *entries: node.pool.node("table", node.dtype, entries),
    "from_index": lambda node, x: known_to_fit(x, node.dtype),
    "to_index": lambda node, x: _known_in_range(x, node.attr),
}


def known_to_fit(x: Expr, dtype: DType) -> Expr:
    return x.pool.node("from_index", dtype, [x]) if x.known is None else x.pool.const(x.attr, dtype)


def _known_in_range(x: Expr, high: int) -> Expr:
    return as_index(x) or x.pool.node("to_index", INDEX, [x], high, (0, high))


def _rebuilt(node: Expr, args: Sequence[Expr]) -> Expr:
    rule = _REBUILD.get(node.op)
    new = rule(node, *args) if rule else operation(node.op, node.dtype, args, node.attr)
    if not node.links or new not in args:
        return new.in_place_of(node)
    for dropped in walk(x for x in args if x is not new):  # A choice that has been decided.
        note_removal(dropped.links, Removal.UNUSED)
    return new


class Substitution:
    """Replaces symbols all at once, and simplifies what they were part of."""

    def __init__(self, values: Mapping[Expr, Expr]) -> None:
        self._done = {old: new for old, new in values.items() if old.needs and old is not new}
        self._symbols = frozenset[Leaf](self._done)

    def replace(self, load: Expr, new: Expr) -> None:
        """Replaces a load as well. Do so before substituting in anything that holds it."""
        self._done[load] = new
        self._symbols |= {load.buffer}

    def __call__(self, root: Expr) -> Expr:
        done = self._done
        if root in done or self._symbols.isdisjoint(root.needs):
            return done.get(root, root)
        for node in walk([root], self._symbols, done):
            done[node] = _rebuilt(node, [done.get(arg, arg) for arg in node.args])
        return done[root]


def with_explicit_fusing(root: Expr, variables: Sequence[Expr]) -> Expr:
    """Each sum of a product as an `fma`, which leaves a compiler no choice of rounding."""
    done: dict[Expr, Expr] = {}
    for node in walk([root], variables):
        args = [done.get(arg, arg) for arg in node.args]
        products = [i for i, arg in enumerate(args) if arg.op in _PRODUCTS]
        if node.op in ("add", "sub") and node.dtype in _FUSED and products:
            factors, other = args[products[-1]].args, args[1 - products[-1]]
            parts = [factors[0], factors[-1], other]
            if node.op == "sub":
                negated = 0 if products[-1] else 2
                parts[negated] = apply("neg", parts[negated])
            done[node] = apply("fma", *parts).in_place_of(node).in_place_of(args[products[-1]])
        elif args:
            done[node] = _rebuilt(node, args)
    result = done.get(root, root)
    if result.op in _PRODUCTS and result.dtype in _FUSED:  # Or a user's sum might absorb it.
        zero = root.pool.const(-0.0, root.dtype)
        return apply("fma", result.args[0], result.args[-1], zero).in_place_of(result)
    return result
