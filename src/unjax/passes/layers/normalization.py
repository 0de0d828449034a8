"""Recognises layer norms and RMS norms, in whichever order their factors were multiplied.

(x - mean(x)) * (rsqrt(var(x) + eps) * scale) + bias   ->   normalize(x, scale, bias)
"""

from typing import NamedTuple

from unjax.ir import Atom, Const, Eqn, Shape, Type
from unjax.passes.algebra import is_number
from unjax.passes.idioms.matcher import Matcher
from unjax.passes.layers.matching import along, is_float, number_of, sole_source

_MOST_FACTORS = 3


class _Moment(NamedTuple):
    """The mean of the squares of `x`, or if `centred` of its deviations."""

    x: Atom
    axes: Shape
    centred: bool


def _unbroadcast(matcher: Matcher, atom: Atom, rank: int) -> Atom:
    """A reduction that has kept its axes, or a scalar, where `atom` only stretches it."""
    view = matcher.made_by(atom, "broadcast_in_dim")
    if view and view.attrs["broadcast_dimensions"] in ((), tuple(range(rank))):
        return view.inputs[0]
    return atom


def _mean_of(matcher: Matcher, atom: Atom) -> tuple[Atom, Shape] | None:
    mean = matcher.made_by(_unbroadcast(matcher, atom, atom.type.ndim), "reduction")
    if mean is None or mean.attrs["kind"] != "mean":
        return None
    is_aligned = mean.attrs["keepdims"] or not mean.output.type.shape
    return (mean.inputs[0], tuple(sorted(mean.attrs["axes"]))) if is_aligned else None


def _deviation_of(matcher: Matcher, atom: Atom) -> tuple[Atom, Shape] | None:
    difference = matcher.made_by(atom, "sub")
    mean = _mean_of(matcher, difference.inputs[1]) if difference else None
    return mean if difference and mean and mean[0] is difference.inputs[0] else None


def _root_of(matcher: Matcher, atom: Atom) -> Atom | None:
    """The x of a square."""
    eqn = matcher.builder.producer(atom)
    if eqn is None:
        return None
    is_power = eqn.op == "square" or (eqn.op == "integer_pow" and eqn.attrs["y"] == 2)
    is_product = eqn.op == "mul" and eqn.inputs[0] is eqn.inputs[1]
    return eqn.inputs[0] if is_power or is_product else None


def _moment_of(matcher: Matcher, atom: Atom) -> _Moment | None:
    atom = _unbroadcast(matcher, atom, atom.type.ndim)
    if floor := matcher.made_by(atom, "max"):
        others = [x for x in floor.inputs if not is_number(x, 0)]
        return _moment_of(matcher, others[0]) if len(others) == 1 else None
    if difference := matcher.made_by(atom, "sub"):
        squares, mean = _moment_of(matcher, difference.inputs[0]), difference.inputs[1]
        root = _root_of(matcher, mean)
        if squares and not squares.centred and root and _mean_of(matcher, root) == squares[:2]:
            return squares._replace(centred=True)
        return None
    if call := matcher.made_by(atom, "jax_call"):
        return _variance(call)
    found = _mean_of(matcher, atom)
    if found is None or (root := _root_of(matcher, found[0])) is None:
        return None
    deviation = _deviation_of(matcher, root)
    if deviation and deviation[1] == found[1]:
        return _Moment(*deviation, True)
    return _Moment(root, found[1], False)


def _variance(eqn: Eqn) -> _Moment | None:
    call, (x, *others) = eqn.attrs["call"], eqn.inputs
    options, rank = dict(call.keywords), x.type.ndim
    is_aligned = options.get("keepdims") or not eqn.output.type.shape
    if call.function != "jnp.var" or others or "ddof" in options or not is_aligned:
        return None
    axes = options.get("axis", tuple(range(rank)))
    listed = axes if isinstance(axes, tuple) else (axes,)
    return _Moment(x, tuple(sorted(axis % rank for axis in listed)), True)


def _spread_of(matcher: Matcher, atom: Atom, divides: bool) -> tuple[_Moment, Const] | None:
    """The moment and the epsilon of `rsqrt(moment + epsilon)`, or of a divisor's `sqrt`."""
    atom = _unbroadcast(matcher, atom, atom.type.ndim)
    root = matcher.made_by(atom, "sqrt" if divides else "rsqrt")
    total = matcher.made_by(root.inputs[0], "add") if root else None
    for moment, epsilon in (total.inputs, total.inputs[::-1]) if total else ():
        if isinstance(epsilon, Const) and (number_of(epsilon) or 0) > 0:
            found = _moment_of(matcher, moment)
            return (found, epsilon) if found else None
    return None


def _factors(matcher: Matcher, eqn: Eqn, depth: int = _MOST_FACTORS) -> list[tuple[Atom, bool]]:
    """Each with whether it divides."""
    found = []
    for x, divides in zip(eqn.inputs, (False, eqn.op == "div")):
        inner = sole_source(matcher, x, "mul", "div") if depth and not divides else None
        found += _factors(matcher, inner, depth - 1) if inner else [(x, divides)]
    return [(x, divides) for x, divides in found if not is_number(x, 1)]


def _last_axes(type: Type, rank: int) -> range:
    return range(type.ndim - rank, type.ndim)


def normalized(matcher: Matcher, eqn: Eqn) -> Atom | None:
    result = eqn.output.type.plain()
    if not is_float(result) or not result.ndim:
        return None
    if eqn.op == "mul" and (scaled := _with_operand(matcher, eqn, 1)):
        return scaled
    for factors in (_factors(matcher, eqn, depth) for depth in range(_MOST_FACTORS)):
        if len(factors) <= _MOST_FACTORS and (layer := _layer(matcher, factors, result)):
            return layer
    return None


def _layer(matcher: Matcher, factors: list[tuple[Atom, bool]], result: Type) -> Atom | None:
    spreads = ((at, _spread_of(matcher, *factor)) for at, factor in enumerate(factors))
    position, spread = next(((at, x) for at, x in spreads if x), (0, None))
    if spread is None or any(x[1] for at, x in enumerate(factors) if at != position):
        return None
    (x, axes, centred), epsilon = spread
    others = [y for at, (y, _) in enumerate(factors) if at != position]
    found = [(_deviation_of(matcher, y) == (x, axes) if centred else y is x) for y in others]
    if True not in found or axes != tuple(_last_axes(result, len(axes))):
        return None
    del others[found.index(True)]
    scales = [along(matcher, y, result, axes) for y in others]
    if x.type.shape != result.shape or not axes or None in scales:
        return None
    attrs = {"rank": len(axes), "centred": centred, "epsilon": epsilon, "scaled": bool(scales)}
    return matcher.builder.emit("normalize", x, *filter(None, scales), **attrs, type=result)


def with_bias(matcher: Matcher, eqn: Eqn) -> Atom | None:
    return _with_operand(matcher, eqn, 2)


def _with_operand(matcher: Matcher, eqn: Eqn, position: int) -> Atom | None:
    """A scale, at position 1, or a bias, at position 2, for a layer that has none yet."""
    for normal, other in (eqn.inputs, eqn.inputs[::-1]):
        layer = sole_source(matcher, normal, "normalize")
        if layer is None or (position == 2 and not layer.attrs["centred"]):
            continue
        scaled = layer.attrs["scaled"]
        if len(layer.inputs) > 1 + scaled or (position == 1 and scaled):
            continue
        if vector := along(
            matcher, other, normal.type, _last_axes(normal.type, layer.attrs["rank"])
        ):
            attrs = {**layer.attrs, "scaled": scaled or position == 1}
            return matcher.builder.emit(layer.op, *layer.inputs, vector, **attrs)
    return None
