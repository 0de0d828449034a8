"""Printed types, such as `f32[8,5]`, `key<fry>[]`, `f32[8@x]{V:y}` or `Ref<vmem>{f32[4]}`."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

from unjax.errors import IllTypedError
from unjax.ir import DType, Type, dtypes
from unjax.read.text.limits import MAX_ELEMENTS, MAX_RANK
from unjax.read.text.places import TextError, quoted
from unjax.read.text.syntax import ForeignType, PrintedType, SymbolicType

UNIT_TYPE = Type(dtypes.BOOL)  # The unit holds no data; False stands in for it.

_WITHOUT_SHAPE = dict.fromkeys(("Tok", "Token", "AbstractToken", "token"), Type(dtypes.TOKEN))
_WITHOUT_SHAPE |= dict.fromkeys(("*", "AbstractUnit"), UNIT_TYPE)
_REFERENCE = re.compile(r"(?:Mem)?Ref(?:<[^{]*+)?\{(.*)\}")
_ARRAY = re.compile(r"(key<\w+>|\w++)(?:<\w+>)?\[([^\]]*+)\](.*)")
_VARYING = re.compile(r"\{V:(?:\(([^()]*+)\)|([^,}]++))")
# Named axes follow a semicolon, and the mesh axes that split a dimension follow an `@`.
_PLACEMENT = re.compile(r";.*|@(?:\([^()]*+\)|[^,]*+)")
_DIMENSION = re.compile(r"(?:[^,()]|\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\))++")
_SIZE = re.compile(r"\d{1,30}", re.ASCII)


def parse_type(text: str) -> Type:
    """The type that a text such as `f32[8,5]` or `float32[8, 5]` spells. `i32` is a scalar."""
    text = text.strip()
    found = printed_type(text + "[]" if dtypes.find(text) else text)
    if not isinstance(found, Type):
        raise TextError(f"{quoted(text)} is not a type. Write one as `f32[8,5]`, or `i32[]`.")
    return found


@lru_cache(maxsize=4096)
def printed_type(text: str) -> PrintedType:
    if text in _WITHOUT_SHAPE:
        return _WITHOUT_SHAPE[text]
    reference = _REFERENCE.fullmatch(text)
    array = _ARRAY.fullmatch(reference[1] if reference else text)
    dtype = dtypes.find(array[1]) if array else None
    if array is None or dtype is None or array[3][:1] not in "{L(":
        return ForeignType(text)
    listed = _PLACEMENT.sub("", array[2]).strip().removesuffix(",")
    dimensions = tuple(dimension.strip() for dimension in _DIMENSION.findall(listed))
    if listed.replace(" ", "") != ",".join(dimensions).replace(" ", ""):
        return ForeignType(text)
    if not all(map(_SIZE.fullmatch, dimensions)):
        return SymbolicType(dtype, dimensions, bool(reference))
    varying = _VARYING.match(array[3])
    axes = tuple((varying[1] or varying[2] or "").split(",")) if varying else ()
    shape = [int(size) for size in dimensions]
    return sized(dtype, shape)._replace(ref=bool(reference), varying=axes)


def sized(dtype: DType, shape: Sequence[int]) -> Type:
    """An array type, if it is within the limits."""
    if len(shape) > MAX_RANK:
        raise IllTypedError(f"an array has {len(shape)} axes, and the limit is {MAX_RANK}")
    if min(shape, default=0) < 0:
        raise IllTypedError("an array has a negative size")
    if math.prod(size or 1 for size in shape) > MAX_ELEMENTS:
        raise IllTypedError(f"an array has more elements than the limit of {MAX_ELEMENTS:.1e}")
    return Type(dtype, tuple(shape))
