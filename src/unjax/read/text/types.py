"""Parses types such as `f32[8,5]`, `key<fry>[]`, `f32[8@x]{V:y}` or `Ref<vmem>{f32[4]}`."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

from unjax.errors import IllTypedError
from unjax.ir import DType, Type, dtypes
from unjax.ir.sizes import Scope, is_fixed, scope_of
from unjax.ops.sharding import Spec
from unjax.read.text import dimensions
from unjax.read.text.limits import MAX_ELEMENTS, MAX_RANK
from unjax.read.text.places import TextError, quoted
from unjax.read.text.syntax import ForeignType, PrintedType, SplitType, SymbolicType, UnitType

_WITHOUT_SHAPE: dict[str, PrintedType] = {
    **dict.fromkeys(("Tok", "Token", "AbstractToken", "token"), Type(dtypes.TOKEN)),
    **dict.fromkeys(("*", "AbstractUnit"), UnitType()),
}
_SPACE_BY_MARK = re.compile(r"(?<=[\[({<,:@]) | (?=[\[\](){}<>,:@])")
_REFERENCE = re.compile(r"(?:Mem)?Ref(?:<[^{]*+)?\{(.*)\}")
_ARRAY = re.compile(r"(key<\w+>|\w++)(?:<\w+>)?\[([^\]]*+)\](.*)")
_AXIS_NOTE = re.compile(r"\b([VUR]):(\([^()]*+\)|[^,}]++)")  # Varying, unreduced or reduced.
_DIMENSION = re.compile(r"(?:[^,()]|\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\))++")
_SIZE = re.compile(r"\d{1,30}", re.ASCII)


def parse_type(text: str, scope: Scope | None = None) -> Type:
    """The type that a text such as `f32[8,5]` or `float32[batch, 5]` spells. `i32` is a scalar."""
    text = text.strip()
    found = printed_type(text)
    if isinstance(found, SplitType):
        return found.array
    if isinstance(found, SymbolicType):
        sizes = [dimensions.in_scope(x, scope or scope_of(())) for x in found.dimensions]
        if None not in sizes:
            return sized(found.dtype, [x for x in sizes if x is not None])._replace(ref=found.ref)
    if not isinstance(found, Type):
        raise TextError(f"{quoted(text)} is not a type. Write one as `f32[8,5]`, or `i32[]`.")
    return found


@lru_cache(maxsize=4096)
def printed_type(text: str) -> PrintedType:
    if text in _WITHOUT_SHAPE:
        return _WITHOUT_SHAPE[text]
    text = _SPACE_BY_MARK.sub("", " ".join(text.split()))
    if scalar := dtypes.find(text):
        return Type(scalar)
    reference = _REFERENCE.fullmatch(text)
    array = _ARRAY.fullmatch(reference[1] if reference else text)
    dtype = dtypes.find(array[1]) if array else None
    if array is None or dtype is None or array[3][:1] not in "{L(":
        return ForeignType(text)
    listed = array[2].partition(";")[0].strip().removesuffix(",")  # Named axes follow the `;`.
    entries = _DIMENSION.findall(listed)
    if listed != ",".join(entries):
        return ForeignType(text)
    # The mesh axes that split a dimension follow its size, after an `@`.
    sizes = tuple(entry.partition("@")[0].strip() for entry in entries)
    if not all(map(_SIZE.fullmatch, sizes)):
        return SymbolicType(dtype, sizes, bool(reference))
    notes = {kind: _axes(names) for kind, names in _AXIS_NOTE.findall(array[3])}
    type = sized(dtype, [int(size) for size in sizes])
    type = type._replace(ref=bool(reference), varying=notes.get("V", ()))
    splits = tuple(_axes(entry.partition("@")[2]) for entry in entries)
    spec = Spec(splits, notes.get("U", ()), notes.get("R", ()))
    return SplitType(type, spec) if spec.axes else type


def _axes(names: str) -> tuple[str, ...]:
    return tuple(filter(None, names.strip("() ").split(",")))


def sized(dtype: DType, shape: Sequence[int]) -> Type:
    """An array type, if it is within the limits."""
    if len(shape) > MAX_RANK:
        raise IllTypedError(f"an array has {len(shape)} axes, and the limit is {MAX_RANK}")
    if not all(size >= 0 for size in shape):
        raise IllTypedError("an array has a negative size")
    if math.prod(size or 1 for size in shape if is_fixed(size)) > MAX_ELEMENTS:
        raise IllTypedError(f"an array has more elements than the limit of {MAX_ELEMENTS:.1e}")
    return Type(dtype, tuple(shape))
