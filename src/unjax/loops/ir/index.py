"""Builds arithmetic on indices, and leaves out whatever their known ranges decide.

with j in 0..3:  (4 * i + j) // 4   ->   i          min(j, 7)   ->   j
"""

from collections.abc import Sequence

from unjax.ir import Shape, dtypes
from unjax.ir.sizes import Undecided, at_most, exact_quotient, is_fixed, likely, maximum, minimum
from unjax.loops.ir.expr import INDEX, Expr, Operand, Pool, strides_of, walk

Index = Sequence[Expr]


def _multiples(x: Expr, divisor: int) -> tuple[Expr, Expr]:
    """`x` as `whole * divisor + rest`, where `rest` is not negative."""
    parts = ((exact_quotient(n, divisor), term) for n, term in x.terms()[0])
    whole = x.pool.linear((n, term) for n, term in parts if n is not None)
    rest = x - whole * divisor
    carried = exact_quotient(rest.low, divisor)
    if carried is None:
        is_needless = not is_fixed(rest.low, divisor) and at_most(0, rest.low)
        carried = 0 if is_needless else rest.low // divisor
    return whole + carried, rest - carried * divisor


def _is_below(x: Expr, divisor: int) -> bool:
    if at_most(x.high + 1, divisor):
        return True
    if not at_most(1, divisor):  # It could move out of the empty loop that makes it safe.
        raise Undecided(f"an index is divided by the size {divisor}, which may be 0")
    return False


def quotient(x: Expr, divisor: int) -> Expr:
    """`x // divisor`, for a positive divisor."""
    whole, rest = _multiples(x, divisor)
    if _is_below(rest, divisor):
        return whole
    if rest.op == "quotient":
        return whole + quotient(rest.args[0], rest.attr * divisor)
    return whole + x.pool.node("quotient", INDEX, [rest], divisor, (0, rest.high // divisor))


def remainder(x: Expr, divisor: int) -> Expr:
    """`x % divisor`, for a positive divisor."""
    rest = _multiples(x, divisor)[1]
    if _is_below(rest, divisor):
        return rest
    return x.pool.node("remainder", INDEX, [rest], divisor, (0, divisor - 1))


def least(x: Expr, other: Operand) -> Expr:
    return _extreme("least", x, x.pool.index(other))


def greatest(x: Expr, other: Operand) -> Expr:
    return _extreme("greatest", x, x.pool.index(other))


def _extreme(op: str, x: Expr, y: Expr) -> Expr:
    gap, choose = x - y, minimum if op == "least" else maximum
    if (is_less := at_most(gap.high, 0)) or at_most(0, gap.low):
        return x if is_less == (op == "least") else y
    if x.op == y.op == "const":
        return x.pool.index(choose(x.attr, y.attr))
    return x.pool.node(op, INDEX, [x, y], (), (choose(x.low, y.low), choose(x.high, y.high)))


def clamp(x: Expr, low: int, high: int) -> Expr:
    return x.pool.index(low) if low == high else least(greatest(x, low), high)


def negative(x: Expr) -> Expr:
    if (holds := at_most(x.high, -1)) or at_most(0, x.low):
        return x.pool.const(holds, dtypes.BOOL)
    return x.pool.node("negative", dtypes.BOOL, [x])


def zero(x: Expr) -> Expr:
    if at_most(1, x.low) or at_most(x.high, -1) or x.low == 0 == x.high:
        return x.pool.const(x.low == 0 == x.high, dtypes.BOOL)
    first = min(x.terms()[0], key=lambda pair: pair[1].number, default=(1, x))
    return x.pool.node("zero", dtypes.BOOL, [x if likely(first[0]) > 0 else x * -1])


def replaced(index: Index, axis: int, i: Expr) -> list[Expr]:
    """The same index, but with `i` along one axis."""
    return [*index[:axis], i, *index[axis + 1 :]]


def flatten(pool: Pool, index: Index, strides: Shape) -> Expr:
    """The offset of an element. `n * (i // n) + i % n`, as `unflatten` leaves it, becomes `i`."""
    plain = pool.linear(zip(strides, index))
    terms, offset = plain.terms()
    if not any(term.op == "remainder" for _, term in terms):
        return plain
    joined = pool.linear([(1, offset), *((n, _without_remainder(term)) for n, term in terms)])
    return joined if _divisions(joined) < _divisions(plain) else plain


def _without_remainder(x: Expr) -> Expr:
    return x.args[0] - quotient(x.args[0], x.attr) * x.attr if x.op == "remainder" else x


def _divisions(x: Expr) -> int:
    return sum(node.op in ("quotient", "remainder") for node in walk([x]))


def unflatten(position: Expr, shape: Shape) -> tuple[Expr, ...]:
    steps = zip(strides_of(shape), shape)
    return tuple(remainder(quotient(position, step), extent) for step, extent in steps)


def offset_of(load: Expr) -> Expr:
    return flatten(load.pool, load.args, load.buffer.strides)


def slope(x: Expr, variable: Expr) -> int | None:
    """By how much `x` grows with each step of a variable, if that is always the same."""
    along = [(n, term) for n, term in x.terms()[0] if variable in term.needs]
    return sum(n for n, _ in along) if all(term is variable for _, term in along) else None


def likely_slope(x: Expr, variable: Expr) -> int | None:
    return None if (exact := slope(x, variable)) is None else likely(exact)


def divides(root: Expr, variables: Sequence[Expr]) -> bool:
    """Whether computing `root` takes a division of an index that depends on these variables."""
    wanted, seen, pending = frozenset(variables), {root}, [root]
    while pending:
        node = pending.pop()
        if node.op in ("quotient", "remainder"):
            return True
        args = [offset_of(node)] if node.op == "load" else node.args
        fresh = [arg for arg in args if arg not in seen and not wanted.isdisjoint(arg.needs)]
        seen.update(fresh)
        pending += fresh
    return False
