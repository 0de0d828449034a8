"""Writes the pattern of a sparse result for a header."""

from collections.abc import Iterable

from unjax.ir import Sparsity
from unjax.targets.c.wrapping import wrapped_items

_DECLARATIONS = """\
/* The result of {name} is the nonzeros of a matrix, column by column. Those of column j are at
 * the positions from STARTS[j] up to STARTS[j + 1], and INDICES gives the row of each:
 *
 *   static const int starts[] = {prefix}_COLUMN_STARTS, indices[] = {prefix}_ROW_INDICES;
 */
#define {prefix}_ROWS {rows}
#define {prefix}_COLUMNS {columns}
#define {prefix}_NONZEROS {count}
#define {prefix}_COLUMN_STARTS {starts}
#define {prefix}_ROW_INDICES {indices}
"""


def pattern_declarations(name: str, sparsity: Sparsity) -> str:
    """The lists are macros, so that they cost nothing where they are not used."""
    return _DECLARATIONS.format(
        name=name,
        prefix=name.upper().rstrip("_"),
        rows=sparsity.shape[0],
        columns=sparsity.shape[1],
        count=len(sparsity.indices),
        starts=initializer(sparsity.indptr),
        indices=initializer(sparsity.indices.tolist() or [0]),  # C has no empty array.
    )


def initializer(numbers: Iterable[object]) -> str:
    return " \\\n".join(["{", *wrapped_items(map(str, numbers), "    "), "}"])
