"""Writes, for a header, what the references that a function closes over start with."""

from collections.abc import Iterator, Sequence

import numpy as np

from unjax.ir import Const, dtypes
from unjax.targets.c.conversions import literal
from unjax.targets.c.sparsity import initializer

_NOTE = """\
/* The original closes over state. Keep each part in an array of your own, and pass it to every
 * call. These are their elements when the function was traced, a complex one as two numbers.
 */"""


def first_contents(function: str, names: Sequence[str], contents: Sequence[Const]) -> Iterator[str]:
    """`names` end with those of the references. Macros cost nothing where they are not used."""
    if not contents:
        return
    lines = []
    for name, const in zip(names[-len(contents) :], contents):
        values, dtype = np.ascontiguousarray(const.value).reshape(-1), const.type.dtype
        if dtype.kind == "c":
            dtype = dtypes.real_part(dtype)
            values = values.view(dtype.numpy)
        items = [literal(x, dtype) for x in values] if any(values.tobytes()) else ["0"]
        listed = f"{{{items[0]}}}" if len(items) == 1 else initializer(items)
        lines.append(f"#define {function.rstrip('_').upper()}_{name.upper()}_FIRST {listed}")
    is_finite = all(np.isfinite(x.value).all() for x in contents if x.type.dtype.is_inexact)
    yield "\n".join([_NOTE, *["#include <math.h>"] * (not is_finite), *lines, ""])
