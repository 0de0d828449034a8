"""Making tensors and moving their elements."""

from collections.abc import Callable, Sequence

from unjax.decompose.tensors.shape import is_plain_fill
from unjax.evaluate.rules.shape import brief_shape, is_plain_padding
from unjax.evaluate.terms import unless
from unjax.ir import Const, Eqn, Shape, Var, dtypes
from unjax.ir.sizes import at_most
from unjax.ops.idioms import Span
from unjax.source.expr import WHOLE, Constant, Expr
from unjax.targets.python.spelling import new_axes, span_slice, subscript
from unjax.targets.python.writer import Rule, Writer
from unjax.targets.torch.making import filled, made


def permuted(writer: Writer, x: Expr, order: Sequence[int]) -> Expr:
    moved, rank = [axis for axis, source in enumerate(order) if axis != source], len(order)
    if not moved:
        return x
    if moved == [rank - 2, rank - 1]:
        return x.attr("T" if rank == 2 else "mT")
    if len(moved) == 2:
        return writer.call(x.attr("transpose"), *moved)
    return writer.call(x.attr("permute"), *order)


def _stretched(writer: Writer, x: Expr, sizes: Shape, axes: Shape, shape: Shape) -> Expr:
    """Broadcasts a tensor of the given sizes, whose axes become these, in increasing order."""
    placed = dict(zip(axes, sizes))
    if tuple(placed.get(axis, 1) for axis in range(len(shape))) == shape:
        return new_axes(x, len(shape), axes) if len(axes) < len(shape) else x
    first = min(axes, default=len(shape))
    if len(axes) < len(shape) - first:
        x = new_axes(x, len(shape) - first, tuple(axis - first for axis in axes))
    return writer.call(x.attr("expand"), *shape)


def _broadcast(writer: Writer, eqn: Eqn) -> Expr:
    (x,), shape, axes = eqn.inputs, eqn.output.type.shape, eqn.attrs["broadcast_dimensions"]
    if isinstance(x, Const) and not x.type.shape and (full := filled(writer, shape, x)):
        return full
    order = sorted(range(len(axes)), key=axes.__getitem__)
    sizes, value = tuple(x.type.shape[at] for at in order), permuted(writer, writer.value(x), order)
    return _stretched(writer, value, sizes, tuple(sorted(axes)), shape)


def _iota(writer: Writer, eqn: Eqn) -> Expr:
    (dtype, shape, *_), axis = eqn.output.type, eqn.attrs["dimension"]
    if dtype.kind != "c" and dtype.bits >= 32:
        line = made(writer, "arange", shape[axis], dtype=dtype)
    else:
        counts = made(writer, "arange", shape[axis], dtype=dtypes.I64)
        line = writer.call(counts.attr("to"), dtype)
    return _stretched(writer, line, (shape[axis],), (axis,), shape)


def _size(writer: Writer, eqn: Eqn) -> Expr:
    writer.module.once("sizes as values", dict[Var, int])[eqn.output] = eqn.attrs["dim"]
    return made(writer, "full", (), eqn.attrs["dim"], dtype=eqn.attrs["dtype"])


def _reshape(writer: Writer, eqn: Eqn) -> Expr:
    shape = brief_shape(eqn.output.type.shape)
    return writer.call(writer.value(eqn.inputs[0]).attr("reshape"), *shape or [()])


def _squeeze(writer: Writer, eqn: Eqn) -> Expr:
    (x,), dropped = eqn.inputs, eqn.attrs["dimensions"]
    items = [Constant(0) if axis in dropped else WHOLE for axis in range(x.type.ndim)]
    return subscript(writer.value(x), items) if dropped else writer.value(x)


def _slice(writer: Writer, eqn: Eqn) -> Expr:
    (x,), attrs = eqn.inputs, eqn.attrs
    spans = map(Span, attrs["start_indices"], attrs["limit_indices"], attrs["strides"])
    items = [span_slice(writer, *pair) for pair in zip(spans, x.type.shape)]
    return subscript(writer.value(x), items) if items else writer.value(x)


def _rev(writer: Writer, eqn: Eqn) -> Expr:
    x, axes = writer.value(eqn.inputs[0]), eqn.attrs["dimensions"]
    return writer.call(x.attr("flip"), *axes) if axes else x


def _pad(writer: Writer, eqn: Eqn) -> Expr:
    (x, fill), pairs = eqn.inputs, [row[:2] for row in eqn.attrs["padding_config"]]
    assert isinstance(fill, Const)
    while pairs and pairs[0] == (0, 0):
        del pairs[0]
    if not pairs:
        return writer.value(x)
    value = fill.value.item() if any(fill.value.tobytes()) else None
    spelled = None if value is None else writer.module.constants.number(fill) or float(value)
    return writer.call("F.pad", x, tuple(n for pair in pairs[::-1] for n in pair), value=spelled)


def _joined(function: str, key: str) -> Rule:
    return lambda writer, eqn: writer.call(
        function, list(eqn.inputs), dim=unless(eqn.attrs[key], 0)
    )


def _split(writer: Writer, eqn: Eqn) -> Expr:
    x, sizes, dim = writer.value(eqn.inputs[0]), eqn.attrs["sizes"], unless(eqn.attrs["axis"], 0)
    if len(sizes) == 1:
        return x
    if len(set(sizes)) == 1 and at_most(1, sizes[0]):
        return writer.call(x.attr("chunk"), len(sizes), dim=dim)
    return writer.call(x.attr("split"), list(sizes), dim=dim)


def _unstack(writer: Writer, eqn: Eqn) -> Expr:
    x, axis = writer.value(eqn.inputs[0]), eqn.attrs["axis"]
    if len(eqn.outputs) == 1:
        return writer.call(x.attr("squeeze"), axis)
    return writer.call(x.attr("unbind"), dim=unless(axis, 0))


def _tile(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call(writer.value(eqn.inputs[0]).attr("tile"), eqn.attrs["reps"])


def _eye(writer: Writer, eqn: Eqn) -> Expr:
    return made(writer, "eye", *dict.fromkeys(eqn.output.type.shape), dtype=eqn.output.type.dtype)


def _triangle(writer: Writer, eqn: Eqn) -> Expr:
    function = "torch.tril" if eqn.attrs["lower"] else "torch.triu"
    return writer.call(function, *eqn.inputs, diagonal=unless(eqn.attrs["offset"], 0))


RULES: dict[str, Rule] = {
    "broadcast_in_dim": _broadcast,
    "iota": _iota,
    "dim_as_value": _size,
    "reshape": _reshape,
    "squeeze": _squeeze,
    "transpose": lambda writer, eqn: permuted(
        writer, writer.value(eqn.inputs[0]), eqn.attrs["permutation"]
    ),
    "slice": _slice,
    "rev": _rev,
    "pad": _pad,
    "concatenate": _joined("torch.cat", "dimension"),
    "stack": _joined("torch.stack", "axis"),
    "split": _split,
    "unstack": _unstack,
    "tile": _tile,
    "eye": _eye,
    "triangle": _triangle,
}
FORMS: dict[str, Callable[[Eqn], bool]] = {
    "pad": lambda eqn: (
        is_plain_fill(eqn.inputs[1]) and is_plain_padding(eqn.attrs["padding_config"])
    ),
    "tile": lambda eqn: eqn.output.type.dtype.kind != "k",
}
