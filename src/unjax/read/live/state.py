"""Reads `get`, `swap` and `addupdate` on a reference, and decodes the pytree of their indices."""

from collections.abc import Sequence
from typing import Any

from unjax.ir import Atom, Const
from unjax.ops.builder import Builder
from unjax.ops.state import Index, View
from unjax.read.live.pallas import read_for_device
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.live.sizes import is_size, read_size
from unjax.read.live.values import read_dtype
from unjax.read.raw import RawEqn


def _access(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    tree = eqn.params["tree"]
    fixed = len(raw.inputs) - tree.num_leaves
    operands = list(raw.inputs[:fixed])
    transforms = tree.unflatten(raw.inputs[fixed:])
    if not all(map(_is_portable, transforms)):
        return read_for_device(reader, builder, eqn, raw)
    found = [_view(transform, operands) for transform in transforms]
    attrs = {"views": tuple(view for view in found if view is not None)}
    results = builder.emit_all(raw.primitive, operands, attrs, raw.declared)
    source = operands[0].name or ""
    for result in results:
        result.name = source.removesuffix("_ref") if source.endswith("_ref") else "value"
    return results


def _is_portable(transform: Any) -> bool:
    kind = type(transform).__name__
    if kind != "NDIndexer":
        return kind in ("ReshapeTransform", "TransposeTransform", "BitcastTransform")
    return all(
        not x.type.ref if isinstance(x, Atom) else is_size(getattr(x, "size", None))
        for x in transform.indices
    )


def _view(transform: Any, operands: list[Atom]) -> View | None:
    """None for a step that changes nothing. The open indices are added to `operands`."""
    kind = type(transform).__name__
    if kind == "NDIndexer":
        indices = tuple(_index(index, operands) for index in transform.indices)
        whole = indices == tuple(Index(0, read_size(size)) for size in transform.shape)
        return None if whole else View("index", indices)
    if kind == "ReshapeTransform":
        return View("reshape", tuple(map(read_size, transform.shape)))
    if kind == "TransposeTransform":
        return View("transpose", tuple(transform.permutation))
    return View("bitcast", read_dtype(transform.dtype))


def _index(index: Any, operands: list[Atom]) -> Index:
    start, size, stride = index, None, 1
    if hasattr(index, "stride"):
        start, size, stride = index.start, index.size, index.stride
        size = read_size(size)
        if is_size(start):
            return Index(read_size(start), size, stride)
    elif isinstance(start, Const) and not start.type.shape:
        return Index(int(start.value))
    operands.append(start)
    return Index(None, size, stride)


LIVE_RULES: dict[str, LiveRule] = dict.fromkeys(("get", "swap", "addupdate"), _access)
