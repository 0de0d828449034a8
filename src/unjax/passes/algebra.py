"""The identities that `simplify` applies. Each is exact, for NaN and signed zeros too.

x * 1   ->   x        x + (-y)   ->   x - y        x.T.T   ->   x
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from unjax.analysis.ranges import Ranges
from unjax.ir import Atom, Const, Eqn, Shape, Type, dtypes
from unjax.ir.sizes import Undecided, maximum, minimum
from unjax.ops.builder import Builder
from unjax.ops.elementwise import POINTWISE, broadcast_shape
from unjax.ops.shape import SIZE_TYPES, pads_nothing


class Site(Protocol):
    """Where an identity is applied."""

    builder: Builder
    ranges: Ranges


Identity = Callable[[Site, Eqn], Atom | None]


def is_plain(eqn: Eqn) -> bool:
    """Whether an equation tells the compiler nothing, so that it may be looked through."""
    return not eqn.origin.tagged and eqn.attrs.get("out_sharding") is None


def made_by(builder: Builder, atom: Atom, op: str) -> Eqn | None:
    eqn = builder.producer(atom, op)
    return eqn if eqn is not None and is_plain(eqn) else None


def splat(builder: Builder, atom: Atom) -> Atom | None:
    """The scalar that fills the whole of a value, if there is one."""
    if not atom.type.shape:
        return atom
    source = made_by(builder, atom, "broadcast_in_dim")
    return source.inputs[0] if source and not source.inputs[0].type.shape else None


def is_number(atom: Atom | None, number: float) -> bool:
    if type(atom) is not Const or atom.type.shape or atom.type.dtype.kind not in "biuf":
        return False
    return bool(atom.value.item() == number)


def is_size(builder: Builder, atom: Atom, size: int) -> bool:
    source = builder.producer(atom, "dim_as_value")
    return source.attrs["dim"] == size if source else is_number(atom, size)


def stretched(builder: Builder, x: Atom, shape: Shape) -> Atom:
    """A scalar, or an array of the same rank, at the full shape."""
    if x.type.shape == shape:
        return x
    axes = tuple(range(x.type.ndim))
    return builder.emit("broadcast_in_dim", x, shape=shape, broadcast_dimensions=axes)


def _as_result(site: Site, eqn: Eqn, x: Atom) -> Atom:
    return stretched(site.builder, x, eqn.output.type.shape)


def scalar_operands(site: Site, eqn: Eqn) -> Atom | None:
    """A pointwise operation takes a filled array as its scalar, and is stretched afterwards."""
    builder = site.builder
    inputs = tuple([splat(builder, x) or x for x in eqn.inputs])
    if inputs == eqn.inputs:
        return None
    if broadcast_shape([x.type for x in inputs]) not in ((), eqn.output.type.shape):
        return None
    return _as_result(site, eqn, builder.emit(eqn.op, *inputs, **eqn.attrs))


def _add(site: Site, eqn: Eqn) -> Atom | None:
    x, y = eqn.inputs
    for kept, other in ((x, y), (y, x))[: 2 if eqn.op == "add" else 1]:
        if isinstance(other, Const):
            lacks_minus_zero = other.type.dtype.is_integer or made_by(site.builder, kept, "iota")
            if lacks_minus_zero and is_number(other, 0):
                return kept
        elif not other.chosen and (negated := made_by(site.builder, other, "neg")):
            return site.builder.emit("sub" if eqn.op == "add" else "add", kept, *negated.inputs)
    return None


def _mul(site: Site, eqn: Eqn) -> Atom | None:
    x, y = eqn.inputs
    if is_number(y, 1):
        return x
    return y if eqn.op == "mul" and is_number(x, 1) else None


def _dot_general(site: Site, eqn: Eqn) -> Atom | None:
    """The gradient of an inner product starts from a product with the number 1."""
    if eqn.attrs["precision"] is not None:
        return None
    for kept, other in (eqn.inputs, eqn.inputs[::-1]):
        if is_number(other, 1) and kept.type.dtype is eqn.output.type.dtype:
            return kept
    return None


def _involution(site: Site, eqn: Eqn) -> Atom | None:
    source = made_by(site.builder, eqn.inputs[0], eqn.op)
    return source.inputs[0] if source else None


def _logical(site: Site, eqn: Eqn) -> Atom | None:
    if eqn.output.type.dtype is not dtypes.BOOL:
        return None
    neutral = eqn.op == "and"
    for kept, other in (eqn.inputs, eqn.inputs[::-1]):
        if other is kept or is_number(other, neutral):
            return kept
        if is_number(other, not neutral):
            return _as_result(site, eqn, other)
    return None


def _flag_behind(builder: Builder, number: Atom) -> Atom | None:
    """The boolean of which a number was made, as `vmap` does with the predicate of a `cond`."""
    source = number.type.dtype.is_native and made_by(builder, number, "convert_element_type")
    return source.inputs[0] if source and source.inputs[0].type.dtype is dtypes.BOOL else None


def _compare(site: Site, eqn: Eqn) -> Atom | None:
    x, y = eqn.inputs
    if eqn.op == "ne" and is_number(y, 0) and (flag := _flag_behind(site.builder, x)):
        return flag
    flag = _flag_behind(site.builder, x) if eqn.op == "eq" else None
    if flag and (is_number(y, 0) or is_number(y, 1)):
        return flag if is_number(y, 1) else site.builder.emit("not", flag)
    if x.type.dtype is dtypes.BOOL and eqn.op in ("eq", "ne") and is_number(y, eqn.op == "eq"):
        return x
    outcome = site.ranges.decide(eqn.op, x, y) if x.type.dtype.is_integer else None
    return None if outcome is None else _as_result(site, eqn, Const(np.asarray(outcome)))


def _clamp(site: Site, eqn: Eqn) -> Atom | None:
    low, x, high = eqn.inputs
    decide = site.ranges.decide
    inside = x.type.dtype.is_integer and decide("le", low, x) and decide("le", x, high)
    return _as_result(site, eqn, x) if inside else None


def _select(site: Site, eqn: Eqn) -> Atom | None:
    which, *cases = eqn.inputs
    if all(case == cases[0] for case in cases):
        return _as_result(site, eqn, cases[0])
    if isinstance(which, Const) and not which.type.shape:
        return _as_result(site, eqn, cases[min(max(int(which.value), 0), len(cases) - 1)])
    if len(cases) == 2 and (flag := _flag_behind(site.builder, which)):
        return site.builder.emit("select_n", flag, *cases)
    if which.type.dtype is dtypes.BOOL and (negated := made_by(site.builder, which, "not")):
        return site.builder.emit("select_n", *negated.inputs, *reversed(cases))
    return None


def _convert(site: Site, eqn: Eqn) -> Atom | None:
    (x,), dtype = eqn.inputs, eqn.output.type.dtype
    if x.type.dtype is dtype:
        return x
    size = made_by(site.builder, x, "dim_as_value") if x.type.dtype.is_integer else None
    if size and dtype in SIZE_TYPES and (dtype.kind == "f" or site.ranges.within(x, *dtype.limits)):
        return site.builder.number(size.attrs["dim"], dtype)
    source = made_by(site.builder, x, "convert_element_type")
    if source and x.type.dtype.is_integer and source.inputs[0].type.dtype.kind in "biu":
        lossless = site.ranges.within(source.inputs[0], *x.type.dtype.limits)
        # XLA multiplies by booleans in another way than by integers: see `masks`.
        makes_mask = source.inputs[0].type.dtype is dtypes.BOOL and dtype.is_inexact
        if lossless and not makes_mask and not source.output.chosen:
            return site.builder.emit(eqn.op, *source.inputs, new_dtype=dtype)
    return None


def _bitcast(site: Site, eqn: Eqn) -> Atom | None:
    """Two in a row are one, unless they lead from floats to floats, which stops a gradient."""
    source = made_by(site.builder, eqn.inputs[0], eqn.op)
    if source is None or source.output.chosen:
        return None
    (x,), new = source.inputs, eqn.output.type.dtype
    old = x.type.dtype
    if not old.bits == source.output.type.dtype.bits == new.bits or old.kind == new.kind == "f":
        return None
    return x if old is new else site.builder.emit(eqn.op, x, new_dtype=new)


def _integer_pow(site: Site, eqn: Eqn) -> Atom | None:
    return eqn.inputs[0] if eqn.attrs["y"] == 1 else None


def _broadcast(site: Site, eqn: Eqn) -> Atom | None:
    (x,), shape, axes = eqn.inputs, eqn.attrs["shape"], eqn.attrs["broadcast_dimensions"]
    if x.type.shape == shape and axes == tuple(range(len(shape))):
        return x
    if source := made_by(site.builder, x, "broadcast_in_dim"):
        axes = tuple(axes[axis] for axis in source.attrs["broadcast_dimensions"])
        return site.builder.emit(eqn.op, *source.inputs, shape=shape, broadcast_dimensions=axes)
    source = made_by(site.builder, x, "squeeze")
    if source and source.inputs[0].type.shape == shape and _keeps_order(eqn):
        return source.inputs[0]
    return None


def _rearranged(site: Site, eqn: Eqn) -> Atom | None:
    """What holds for every operation that only picks and places the elements of one array."""
    (x,), shape = eqn.inputs, eqn.output.type.shape
    if scalar := splat(site.builder, x):
        return stretched(site.builder, scalar, shape)
    moves = eqn.attrs["dimensions"] if eqn.op == "rev" else eqn.attrs.get("permutation", ())
    moved = [axis for axis in moves if x.type.shape[axis] != 1]
    in_place = not moved if eqn.op == "rev" else moved == sorted(moved)
    return x if in_place and x.type.shape == shape else None


def _reshape(site: Site, eqn: Eqn) -> Atom | None:
    """A run of reshapes, squeezes and new axes is one reshape."""
    source = site.builder.producer(eqn.inputs[0])
    if source and is_plain(source) and not source.outputs[0].chosen and _keeps_order(source):
        return site.builder.emit("reshape", *source.inputs, new_sizes=eqn.output.type.shape)
    return _rearranged(site, eqn)


def _keeps_order(eqn: Eqn) -> bool:
    if eqn.op != "broadcast_in_dim":
        return eqn.op in ("reshape", "squeeze")
    axes = eqn.attrs["broadcast_dimensions"]
    return eqn.inputs[0].type.size == eqn.output.type.size and list(axes) == sorted(axes)


def _transpose(site: Site, eqn: Eqn) -> Atom | None:
    if source := made_by(site.builder, eqn.inputs[0], "transpose"):
        order = tuple(source.attrs["permutation"][axis] for axis in eqn.attrs["permutation"])
        return site.builder.emit(eqn.op, *source.inputs, permutation=order)
    return _rearranged(site, eqn)


def _iota(site: Site, eqn: Eqn) -> Atom | None:
    """The Jacobian of a scalar starts from an identity matrix of one element, which is a 1."""
    result = eqn.output.type
    if result.size != 1 or result.sharding:
        return None
    return _as_result(site, eqn, Const.of(0, result.dtype))


def _pad(site: Site, eqn: Eqn) -> Atom | None:
    return eqn.inputs[0] if pads_nothing(eqn.attrs["padding_config"]) else None


def _concatenate(site: Site, eqn: Eqn) -> Atom | None:
    return eqn.inputs[0] if len(eqn.inputs) == 1 else None


def _reduction(site: Site, eqn: Eqn) -> Atom | None:
    (x,), axes = eqn.inputs, eqn.attrs["axes"]
    if axes and eqn.op == "reduce_sum" and all(x.type.shape[axis] == 1 for axis in axes):
        # As in XLA. The backward pass of `x[:, None]` has such sums.
        return site.builder.emit("squeeze", x, dimensions=sorted(axes))
    return None if axes else x


def _dynamic_slice(site: Site, eqn: Eqn) -> Atom | None:
    (x, *starts), sizes = eqn.inputs, eqn.attrs["slice_sizes"]
    begin = []
    for start, size, limit in zip(starts, sizes, x.type.shape):
        is_known = isinstance(start, Const) or made_by(site.builder, start, "dim_as_value")
        if size != limit and not is_known:
            return None
        begin.append(minimum(maximum(site.ranges.of(start)[0], 0), limit - size))
    end = [start + size for start, size in zip(begin, sizes)]
    strides = (1,) * len(sizes)
    return site.builder.emit("slice", x, start_indices=begin, limit_indices=end, strides=strides)


def _undoes(inverse: str) -> Identity:
    def identity(site: Site, eqn: Eqn) -> Atom | None:
        source = made_by(site.builder, eqn.inputs[0], inverse)
        same = source is not None and Type.matches(source.inputs[0].type, eqn.output.type)
        return source.inputs[0] if source and same else None

    return identity


_IDENTITIES: dict[str, Identity] = {
    **dict.fromkeys(("add", "sub"), _add),
    **dict.fromkeys(("mul", "div"), _mul),
    **dict.fromkeys(("neg", "not"), _involution),
    **dict.fromkeys(("and", "or"), _logical),
    **dict.fromkeys(("eq", "ne", "lt", "le", "gt", "ge"), _compare),
    **dict.fromkeys(("reshape", "squeeze"), _reshape),
    **dict.fromkeys(("slice", "rev"), _rearranged),
    **{f"reduce_{name}": _reduction for name in ("sum", "prod", "max", "min", "and", "or", "xor")},
    "dot_general": _dot_general,
    "clamp": _clamp,
    "select_n": _select,
    "convert_element_type": _convert,
    "bitcast_convert_type": _bitcast,
    "integer_pow": _integer_pow,
    "broadcast_in_dim": _broadcast,
    "transpose": _transpose,
    "iota": _iota,
    "pad": _pad,
    "concatenate": _concatenate,
    "dynamic_slice": _dynamic_slice,
    "random_wrap": _undoes("random_unwrap"),
    "random_unwrap": _undoes("random_wrap"),
}


def _as_size(site: Site, eqn: Eqn) -> Atom | None:
    """Integer arithmetic on sizes is a size, unless it could wrap."""
    result = eqn.outputs[0]
    if result.type.dtype not in (dtypes.I32, dtypes.I64) or len(eqn.outputs) > 1:
        return None
    site.ranges.visit(eqn)
    value = site.ranges.exactly(result)
    return None if value is None else site.builder.number(value, result.type.dtype)


def apply_identities(site: Site, eqn: Eqn) -> Sequence[Atom] | None:
    result = None
    try:
        if eqn.op in POINTWISE and eqn.outputs[0].type.shape:
            result = scalar_operands(site, eqn)
        elif eqn.op in POINTWISE and any(
            site.builder.producer(x, "dim_as_value") for x in eqn.inputs
        ):
            result = _as_size(site, eqn)
        if result is None and eqn.op in _IDENTITIES:
            result = _IDENTITIES[eqn.op](site, eqn)
    except Undecided:
        return None
    return None if result is None else (result,)
