"""Hands a large sum of products to the target's routine, which reads operands where they lie.

A matrix product, an `einsum` and a convolution differ only in how their indices are formed:

    y[b, i, f] = sum of x[b, i + k, c] * w[k, c, f]   ->   rows (b, i), terms (k, c), columns (f)
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from unjax.ir import Atom, DType, dtypes
from unjax.ir.sizes import likely
from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import Buffer, Expr, strides_of
from unjax.loops.ir.product import Lattice, Product, count_of, joined
from unjax.loops.ir.statements import Call, Pointer, Store
from unjax.loops.lower.context import ROUTINE_READS, Context
from unjax.loops.lower.layout import in_memory_order, steps_of

Variables = Sequence[Expr]


class Factor(NamedTuple):
    atom: Atom
    element: Expr
    free: Variables  # Those that the other factor lacks.


class Contraction(NamedTuple):
    """For all values of `sets` and of the free variables, a sum over `terms`."""

    sets: Variables
    terms: Variables
    left: Factor
    right: Factor  # Its free variables run along the vectors.

    def swapped(self) -> "Contraction":
        return self._replace(left=self.right, right=self.left)


def suits_routine(types: Sequence[DType], rows: int, columns: int, depth: int, sets: int) -> bool:
    """Whether the routine is faster than plain loops, which fuse with what is around them."""
    rows, columns, depth, sets = map(likely, (rows, columns, depth, sets))
    few, many = sorted((rows, columns))
    return (
        set(types) in ({dtypes.F32}, {dtypes.F64})
        and (few > tuning.TINY_AXIS or (few > 1 and columns >= tuning.WIDE_PRODUCT))
        and depth > tuning.MOST_UNROLLED_TERMS
        and few * many * depth >= tuning.SMALLEST_ROUTINE_PRODUCT
        and sets > 0
    )


def best_way_round(context: Context, whole: Contraction) -> Contraction:
    """Puts on the right the factor that fills the vectors, and that is stored along them."""

    def time(way: Contraction, is_swapped: bool) -> float:
        rows, columns, depth = (
            likely(_count(x)) for x in (way.left.free, way.right.free, way.terms)
        )
        lanes = tuning.CACHE_LINE_BYTES // way.right.element.dtype.numpy.itemsize
        vectors = -(-columns // lanes)
        variables = _live([*way.terms, *way.right.free])
        is_along = in_memory_order(way.right.element, variables)[-1] in way.right.free
        is_ready = is_along or context.loops_around(way.right.element, [*way.sets, *variables])
        moved = depth * columns * (not is_ready) + 2 * rows * columns * is_swapped
        return max(rows, tuning.TINY_AXIS) * vectors * depth + tuning.TRANSPOSE_COST * moved

    return whole if time(whole, False) <= time(whole.swapped(), True) else whole.swapped()


def contract(context: Context, whole: Contraction, result: Expr) -> None:
    """Adds the call. `result` is a load whose rows, and whose columns, are evenly spaced."""
    sets, rows, columns = (_live(x) for x in (whole.sets, whole.left.free, whole.right.free))
    terms = in_memory_order(whole.right.element, _live(whole.terms))
    left = _stored_left(context, whole.left, [*sets, *rows, *terms])
    right = _stored_right(context, whole.right, sets, terms, columns)
    product = Product(
        dtype=result.dtype,
        columns=_count(columns),
        left_sets=_lattice(left, sets),
        left_rows=_lattice(left, rows),
        left_terms=_lattice(left, terms),
        right_sets=_lattice(right, sets),
        right_down=_only_step(right, terms),
        right_across=_only_step(right, columns),
        result_sets=_lattice(result, sets),
        result_down=_only_step(result, rows),
    )
    of_right, elements = [*sets, *terms, *columns], [left, result]
    first, second = _first(left, [*sets, *rows, *terms]), _first(right, of_right)
    if _is_worth_packing(context, product, right, of_right):
        product, second = _packed(context, product, right, of_right, whole.right)
    else:
        elements.append(right)
    routine, sizes = context.backend.product(product), (0, second.buffer.size, 0)
    call = Call(routine, (first, second), (result.buffer,), None, sizes, tuple(elements))
    context.body.append(call)


def _live(variables: Variables) -> list[Expr]:
    return [v for v in variables if v.op == "symbol"]


def _count(variables: Variables) -> int:
    return math.prod(v.extent for v in variables)


def _lattice(load: Expr, variables: Variables) -> Lattice:
    steps = steps_of(load, variables)
    assert steps is not None
    return joined(tuple(zip((v.extent for v in variables), steps)))


def _only_step(load: Expr, variables: Variables) -> int:
    ((_, step),) = _lattice(load, variables)
    return step if variables else 1


def _first(load: Expr, variables: Variables) -> Pointer:
    at_start = scalar.Substitution({v: v.pool.index(0) for v in variables})
    return Pointer(load.buffer, at_start(index.offset_of(load)))


def _stored_left(context: Context, factor: Factor, variables: Variables) -> Expr:
    if steps_of(factor.element, variables) is not None:
        return factor.element
    used = [v for v in variables if v in factor.element.needs]
    return _stored(context, factor, in_memory_order(factor.element, used))


def _stored_right(
    context: Context, factor: Factor, sets: Variables, terms: Variables, columns: Variables
) -> Expr:
    """As matrices that are stored by rows or by columns."""
    element = factor.element
    if steps_of(element, [*sets, *terms, *columns]) is not None:
        lattices = [_lattice(element, x) for x in (terms, columns)]
        steps = [step for lattice in lattices for _, step in lattice]
        if len(steps) == 2 and 1 in steps and 0 not in steps:
            return element
    by_columns = terms and in_memory_order(element, [*terms, *columns])[-1] is terms[-1]
    sides = [*columns, *terms] if by_columns else [*terms, *columns]
    return _stored(context, factor, [*(v for v in sets if v in element.needs), *sides])


def _stored(context: Context, factor: Factor, order: Variables) -> Expr:
    """A load of the same elements, which are dense in this order."""
    shape, pool = tuple(v.extent for v in order), context.pool
    axes = pool.axes(shape)
    element = scalar.Substitution(dict(zip(order, axes)))(factor.element)

    def make() -> Buffer:
        buffer = context.buffer(element.dtype, shape, ROUTINE_READS, factor.atom, strides_of(shape))
        context.loop(axes, [Store(scalar.load(pool, buffer, axes), element)], factor.atom)
        return buffer

    return scalar.load(pool, context.made_once(element, axes, shape, make), order)


def _is_worth_packing(
    context: Context, product: Product, right: Expr, variables: Variables
) -> bool:
    """Tiles would each transpose the factor, and the steps of a loop would each pack it."""
    loops = context.loops_around(right, variables)
    in_time = any(loop.in_time for loop in loops)
    size = count_of(product.left_rows) * count_of(product.left_terms) * product.columns
    is_dwarfed = likely(size) >= tuning.LARGEST_PREPACKED_PRODUCT
    return bool(loops) and not is_dwarfed and (in_time or product.right_across != 1)


def _packed(
    context: Context, product: Product, right: Expr, variables: Variables, factor: Factor
) -> tuple[Product, Pointer]:
    room = count_of(product.left_terms) * product.packed_columns
    sets = count_of(product.right_sets)
    start = _first(right, variables)

    def make() -> Buffer:
        reason = "it is packed once for the products of a loop"
        buffer = context.buffer(right.dtype, (sets * room,), reason, factor.atom)
        buffer.name = f"{right.buffer.name or buffer.name}_packed"
        routine = context.backend.packing(product)
        context.body.append(Call(routine, (start,), (buffer,), None, (0, buffer.size), (right,)))
        return buffer

    how = product.right_sets, product.right_down, product.right_across, product.columns, room
    buffer = context.made_once(right, variables, how, make)
    packed = product._replace(right_sets=((sets, room),), right_down=0, right_across=0)
    return packed, Pointer(buffer, context.pool.index(0))
