"""Writes the calls of the routines in `runtime/c/product.h`."""

import math
from collections.abc import Sequence

from unjax.ir.sizes import is_fixed, likely
from unjax.loops.ir.product import Lattice, Product, count_of
from unjax.loops.ir.statements import Routine
from unjax.targets.c.routines import WriteSize

BLAS_FROM = 10**9  # Multiplications in a product. Below, waking a BLAS does not pay.
_THREADED = 10**7  # Multiplications times the size of a number, as in product.h.


def product_call(product: Product) -> Routine:
    """It takes the left factor and the right one."""
    type, function = product.dtype.short, "large_product" if _suits_blas(product) else "product"
    lattices = product.left_sets, product.left_rows, product.left_terms

    def render(inputs: Sequence[str], outputs: Sequence[str], _: str, size: WriteSize) -> list[str]:
        left = ", ".join([inputs[0], *(_axes(x, size) for x in lattices)])
        result = f"{outputs[0]}, {_axes(product.result_sets, size)}, {size(product.result_down)}"
        return [
            f"uj_{function}_{type}({size(product.columns)},",
            f"    uj_as_left_{type}({left}),",
            f"    {_right(product, inputs[1], size)},",
            f"    uj_as_result_{type}({result}), false);",
        ]

    work = likely(math.prod(map(count_of, lattices)) * product.columns)
    return Routine(0, render, work * product.dtype.numpy.itemsize > _THREADED)


def packing_call(product: Product) -> Routine:
    """It takes the right factor."""
    depth = count_of(product.left_terms)

    def render(inputs: Sequence[str], outputs: Sequence[str], _: str, size: WriteSize) -> list[str]:
        sizes = ", ".join(map(size, (depth, product.columns, depth * product.packed_columns)))
        right = _right(product, inputs[0], size)
        return [f"uj_pack_{product.dtype.short}({right}, {sizes}, {outputs[0]});"]

    return Routine(0, render)


def _right(product: Product, pointer: str, size: WriteSize) -> str:
    steps = f"{size(product.right_down)}, {size(product.right_across)}"
    return (
        f"uj_as_right_{product.dtype.short}({pointer}, {_axes(product.right_sets, size)}, {steps})"
    )


def _axes(lattice: Lattice, size: WriteSize) -> str:
    return f"UJ_AXES({', '.join(size(x) for axis in lattice for x in axis)})"


def _suits_blas(product: Product) -> bool:
    if len(product.left_rows) > 1 or len(product.left_terms) > 1:
        return False
    (rows,), (terms,) = product.left_rows, product.left_terms
    down, across = (terms[0], product.right_down), (product.columns, product.right_across)
    numbers = (*rows, *terms, *down, *across, product.result_down)
    return (
        is_fixed(*numbers)
        and max(numbers) < 2**31
        and rows[0] * terms[0] * product.columns >= BLAS_FROM
        and _is_matrix(rows, terms)
        and _is_matrix(down, across)
    )


def _is_matrix(down: tuple[int, int], across: tuple[int, int]) -> bool:
    """Whether it is stored by rows or by columns, and those do not overlap."""
    inner, outer = (across, down) if across[1] == 1 else (down, across)
    return inner[1] == 1 and outer[1] >= inner[0]
