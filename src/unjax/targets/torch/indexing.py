"""Reading and writing at computed positions. Only what may be out of range gets a guard."""

from collections.abc import Callable, Sequence
from functools import partial

from unjax.decompose.tensors.indexing import is_leading
from unjax.evaluate.terms import unless
from unjax.ir import Atom, Const, Eqn, Var, dtypes
from unjax.ops.idioms import Span
from unjax.source.expr import ELLIPSIS, NONE, Constant, Expr, Name, unary
from unjax.source.statements import assign, update
from unjax.targets.python.spelling import key_items, subscript
from unjax.targets.python.writer import Rule, Writer
from unjax.targets.torch.facts import has_gradient
from unjax.targets.torch.making import plain_counters, tensor_or_number
from unjax.targets.torch.reduce import combiner

_IN_PLACE = {"set": "", "add": "+", "sub": "-"}
_REDUCTIONS = {"mul": "prod", "min": "amin", "max": "amax"}


def _position(writer: Writer, index: Atom) -> Expr:
    """PyTorch takes uint8 for a mask, and refuses the other small types."""
    value = writer.value(index)
    is_usual = index.type.dtype in (dtypes.I32, dtypes.I64) or index in plain_counters(writer)
    return value if is_usual else value.attr("long")()


def is_plain_index(eqn: Eqn, scalar: Var) -> bool:
    """Whether the equation has it only as an index, in a plain subscript."""
    if eqn.op not in ("index", "index_update") or not eqn.attrs["in_bounds"]:
        return False
    is_subscript = eqn.op == "index" or _is_assignment(eqn)
    return (
        is_subscript
        and not _has_arrays(eqn)
        and eqn.inputs.count(scalar) == _indices(eqn).count(scalar)
    )


def _spare_axis(writer: Writer, eqn: Eqn) -> int | None:
    """Where `x[key]` has an axis too many, if scalars are all that index it.

    Each is given an axis. PyTorch would otherwise read its value, which cannot be compiled.
    """
    indices, plain = iter(_indices(eqn)), plain_counters(writer)
    key = [x if x is not None else 0 if next(indices) in plain else None for x in eqn.attrs["key"]]
    left = [entry for entry in key if entry is None or isinstance(entry, Span)]
    picks = [axis for axis, entry in enumerate(left) if entry is None]
    if not picks or _has_arrays(eqn):
        return None
    return picks[0] if picks[-1] - picks[0] == len(picks) - 1 else 0


def _indices(eqn: Eqn) -> Sequence[Atom]:
    return eqn.inputs[1 if eqn.op == "index" else 2 :]


def _has_arrays(eqn: Eqn) -> bool:
    return any(x.type.shape for x in _indices(eqn))


def _positions(writer: Writer, eqn: Eqn, clamp: bool) -> list[Expr]:
    attrs, positions = eqn.attrs, [_position(writer, x) for x in _indices(eqn)]
    positions = [
        x if index.type.shape or index in plain_counters(writer) else x.index(NONE)
        for x, index in zip(positions, _indices(eqn))
    ]
    if not clamp or attrs["in_bounds"]:
        return positions
    sizes = [size for entry, size in zip(attrs["key"], eqn.inputs[0].type.shape) if entry is None]
    return [
        writer.call(x.attr("clamp"), -size if attrs["wraps"] else 0, size - 1)
        for x, size in zip(positions, sizes)
    ]


def _item(writer: Writer, eqn: Eqn, x: Expr) -> Expr:
    shape = eqn.inputs[0].type.shape
    items = key_items(writer, eqn.attrs["key"], shape, _positions(writer, eqn, clamp=True))
    return subscript(x, items) if items else x.index(ELLIPSIS)


def _is_only_clamped(eqn: Eqn) -> bool:
    """A scalar stands for a dynamic slice, whose gradient is clamped too."""
    attrs = eqn.attrs
    if attrs["in_bounds"] or attrs["mode"] == "clip" or not _indices(eqn):
        return True
    is_read = eqn.op == "index" and attrs["mode"] != "fill"
    return is_read and not (_has_arrays(eqn) and eqn.output.type.dtype.is_inexact)


def _has_numpys_order(eqn: Eqn) -> bool:
    """PyTorch applies integers first, so they do not keep two arrays of indices apart."""
    picks = [axis for axis, entry in enumerate(eqn.attrs["key"]) if not isinstance(entry, Span)]
    return (
        not _has_arrays(eqn)
        or len(_indices(eqn)) == len(picks)
        or picks[-1] - picks[0] == len(picks) - 1
    )


def _index(writer: Writer, eqn: Eqn) -> Expr:
    picked, spare = _picked(writer, eqn), _spare_axis(writer, eqn)
    return picked if spare is None else writer.call(picked.attr("squeeze"), spare)


def _picked(writer: Writer, eqn: Eqn) -> Expr:
    attrs, x = eqn.attrs, writer.value(eqn.inputs[0])
    fills = attrs["mode"] == "fill"
    if _is_only_clamped(eqn) or not (fills or has_gradient(writer, eqn)):
        return _item(writer, eqn, x)
    positions = _positions(writer, eqn, clamp=False)
    fill = tensor_or_number(writer, attrs["fill_value"]) if fills else None
    if fill and len(positions) == 1 and attrs["wraps"]:
        return writer.call(writer.module.helper("take"), x, *positions, fill)
    wrap = unless(attrs["wraps"], True)
    return writer.call(writer.module.helper("pick"), x, *positions, fill=fill, wrap=wrap)


def _is_assignment(eqn: Eqn) -> bool:
    """Whether `x[key] = value` or `+=` does it: no index may repeat."""
    attrs = eqn.attrs
    if attrs["combine"] not in _IN_PLACE or not _is_only_clamped(eqn):
        return False
    is_unique = attrs["unique_indices"] and attrs["in_bounds"]
    return not _has_arrays(eqn) or (is_unique and _has_numpys_order(eqn))


def _own_copy(writer: Writer, eqn: Eqn) -> Expr:
    """A variable with the first operand, which nothing else can see."""
    x, assigned = eqn.inputs[0], writer.module.once("assigned to", set[Atom])
    is_alone = type(x) is Var and writer.frame.uses[x] == 1
    source = writer.frame.pending.get(x, [None])[-1] if isinstance(x, Var) else None
    is_new = source and source.op == "broadcast_in_dim" and type(source.inputs[0]) is Const
    value = writer.value(x)
    assigned.add(eqn.output)
    if is_alone and x in assigned and x not in writer.frame.block.params and type(value) is Name:
        return value
    name = writer.target(eqn.output)
    is_filled = is_new and ".expand(" not in value.text and ".to(" not in value.text
    writer.add(assign(name, value if is_filled else value.attr("clone")()))
    return name


def _index_update(writer: Writer, eqn: Eqn) -> Expr:
    attrs, combine = eqn.attrs, eqn.attrs["combine"]
    if _is_assignment(eqn):
        copy = _own_copy(writer, eqn)
        place, value = _item(writer, eqn, copy), tensor_or_number(writer, eqn.inputs[1])
        if eqn.inputs[1].type.shape and (spare := _spare_axis(writer, eqn)):
            value = writer.call(value.attr("unsqueeze"), spare)
        symbol = _IN_PLACE[combine]
        writer.add(update(place, symbol, value) if symbol else assign(place, value))
        return copy
    x, values = writer.values(eqn.inputs[:2])
    positions = tuple(_positions(writer, eqn, clamp=attrs["mode"] == "clip"))
    helper, wrap = writer.module.helper, unless(attrs["wraps"], True)
    if combine == "set":
        return writer.call(helper("set_at"), x, positions, values, wrap=wrap)
    if combine == "apply":
        function = combiner(writer, attrs["apply"])
        return writer.call(helper("apply_at"), x, positions, values, function, wrap=wrap)
    if combine in _REDUCTIONS:
        kind = _REDUCTIONS[combine]
        return writer.call(helper("reduce_at"), x, positions, values, kind, wrap=wrap)
    values = unary("-", values) if combine == "sub" else values
    if _is_only_clamped(eqn):
        return writer.call(x.attr("index_put"), positions, values, accumulate=True)
    return writer.call(helper("add_at"), x, positions, values, wrap=wrap)


def _starts(writer: Writer, starts: Sequence[Atom]) -> tuple[Expr, ...]:
    def start(x: Atom) -> Expr:
        if isinstance(x, Const):
            return Constant(min(int(x.value), dtypes.I64.limits[1]))
        if x.type.dtype is dtypes.U64:  # As an int64, a huge one would be negative.
            return writer.value(x).attr("double")().attr("clamp")(max=Constant(2**62))
        return tensor_or_number(writer, x)

    return tuple(map(start, starts))


def _read_window(wrap: bool | None, writer: Writer, eqn: Eqn) -> Expr:
    x, *starts = eqn.inputs
    helper, sizes = writer.module.helper("dynamic_slice"), eqn.attrs["slice_sizes"]
    return writer.call(helper, x, _starts(writer, starts), sizes, wrap=wrap)


def _write_window(wrap: bool | None, writer: Writer, eqn: Eqn) -> Expr:
    x, part, *starts = eqn.inputs
    helper = writer.module.helper("dynamic_update_slice")
    return writer.call(helper, x, part, _starts(writer, starts), wrap=wrap)


RULES: dict[str, Rule] = {
    "index": _index,
    "index_update": _index_update,
    "dynamic_slice": partial(_read_window, False),
    "wrapping_slice": partial(_read_window, None),
    "dynamic_update_slice": partial(_write_window, False),
    "wrapping_update_slice": partial(_write_window, None),
}
FORMS: dict[str, Callable[[Eqn], bool]] = {
    "index": lambda eqn: is_leading(eqn) or (_is_only_clamped(eqn) and _has_numpys_order(eqn)),
    "index_update": lambda eqn: _is_assignment(eqn) or (is_leading(eqn) and bool(_indices(eqn))),
}
