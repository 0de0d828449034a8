"""Padding of any kind as plain padding, and arrays with no elements as zeros.

pad(x, 0, interior=1)   ->   reshape(pad(x[:, None], 0, after=1))[:-1]
"""

from collections.abc import Sequence

import numpy as np

from unjax.decompose import arrays as xp
from unjax.decompose.value import Value, building, constant, formulas
from unjax.ir import Atom, Const, Eqn, Shape, Type
from unjax.ir.sizes import at_most, maximum, minimum
from unjax.ops.builder import Builder
from unjax.ops.shape import resized
from unjax.ops.table import ARRAY_OPS

_EXACT_IN_A_DOUBLE = 2**53


def is_plain_fill(fill: Atom) -> bool:
    """Whether it is a number that a library can take as a Python float."""
    if not isinstance(fill, Const) or fill.type.dtype.kind not in "biuf":
        return False
    return fill.type.dtype.kind == "f" or abs(int(fill.value)) <= _EXACT_IN_A_DOUBLE


def _extended(x: Value, fill: Value, axis: int, low: int, high: int) -> Value:
    sides = [fill.broadcast_to(resized(x.shape, axis, n)) if n != 0 else None for n in (low, high)]
    return xp.concatenate([y for y in (sides[0], x, sides[1]) if y is not None], axis)


def _pad(x: Value, fill: Value, *, padding_config: Sequence[Shape]) -> Value:
    for axis, (_, _, gap) in enumerate(padding_config):
        if gap != 0 and (size := x.shape[axis]) != 0:
            shape = (*x.shape[: axis + 1], 1, *x.shape[axis + 1 :])
            spaced = _extended(x.reshape(shape), fill, axis + 1, 0, gap)
            length = size * (gap + 1)
            x = spaced.reshape(resized(x.shape, axis, length)).along(axis, slice(length - gap))
    added = [(maximum(low, 0), maximum(high, 0), 0) for low, high, _ in padding_config]
    if is_plain_fill(fill.atom):
        x = xp.pad(x, fill, added)
    for axis, (low, high, _) in enumerate(padding_config):
        if not is_plain_fill(fill.atom):
            x = _extended(x, fill, axis, *added[axis][:2])
        if not (at_most(0, low) and at_most(0, high)):
            x = x.along(axis, slice(maximum(-low, 0), x.shape[axis] + minimum(high, 0)))
    return x


def computes_nothing(eqn: Eqn) -> bool:
    """Libraries refuse many operations on empty arrays, and so do the rules that use them."""
    if eqn.op == "scan":
        return bool(eqn.attrs["length"] == 0)
    if eqn.op not in ARRAY_OPS or (eqn.op == "broadcast_in_dim" and not eqn.inputs[0].type.shape):
        return False
    if eqn.op in ("dot_general", "conv_general_dilated") and any(map(_is_empty, eqn.inputs)):
        return True
    return all(_is_empty(x) and x.type.dtype.kind != "k" for x in eqn.outputs)


def _is_empty(atom: Atom) -> bool:
    return 0 in atom.type.shape


def as_zeros(builder: Builder, eqn: Eqn) -> Sequence[Atom]:
    first = eqn.attrs.get("num_consts", 0)
    carry = eqn.inputs[first : first + eqn.attrs.get("num_carry", 0)]
    with building(builder):
        return [*carry, *(_zeros(x.type).atom for x in eqn.outputs[len(carry) :])]


def _zeros(type: Type) -> Value:
    return constant(np.zeros(type.dtype.key_shape), type.dtype).broadcast_to(type.shape)


DECOMPOSITIONS = formulas({"pad": _pad})
