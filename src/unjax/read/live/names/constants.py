"""Names a program's constant arrays by their paths in what the function holds."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from unjax.ir import Const, dotted
from unjax.read.live.held import Held, naming
from unjax.read.live.values import to_numpy
from unjax.read.reading import Source

_MOST_ALIKE = 256  # Arrays of one shape that a constant is compared with.


def identity_of(array: Any) -> Any:
    """JAX wraps a NumPy array anew, so that is known by its memory."""
    if isinstance(array, np.ndarray) or type(array).__name__ == "TypedNdArray":
        plain = np.asarray(array)
        return plain.ctypes.data, plain.shape, plain.strides
    return id(array)


def name_constants(
    sources: Iterable[Source], held: Sequence[Held], originals: Mapping[int, Any]
) -> None:
    """`originals` has the `identity_of` the array that a constant was copied from."""
    by_identity = {identity_of(x.value): x for x in reversed(held)}
    by_shape: dict[Any, list[Held]] = {}
    for x in held:
        by_shape.setdefault(x.value.shape, []).append(x)
    found: list[tuple[Const, Held]] = []
    for jaxpr, consts, values in sources if held else ():
        for var, value in zip(jaxpr.constvars, consts):
            constant = values[var]
            if isinstance(constant, Const) and constant.type.shape:
                alike = by_shape.get(constant.type.shape, [])[:_MOST_ALIKE]
                same = by_identity.get(originals.get(id(value)) or identity_of(value))
                same = same or next((x for x in alike if _is_held_by(constant, x.value)), None)
                found += [(constant, same)] if same else []
    path_of = naming([x for _, x in found])
    for constant, x in found:
        constant.path = path_of(x)
        constant.name = "_".join(re.findall(r"\w+", dotted(constant.path))) or None


def _is_held_by(constant: Const, array: Any) -> bool:
    """JAX copies what it narrows, so such a constant is known by its contents."""
    try:
        given = to_numpy(array)
    except Exception:  # It is deleted, or on another host.
        return False
    wanted = constant.value
    if given.dtype.kind != wanted.dtype.kind or given.shape != wanted.shape:
        return False
    with np.errstate(all="ignore"):
        parts = ((x.flat[:16] for x in (given, wanted)), (given, wanted))
        return all(x.astype(y.dtype).tobytes() == y.tobytes() for x, y in parts)
