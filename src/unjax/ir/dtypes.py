"""Element types. Each exists once, so they compare by identity."""

from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

from unjax.errors import IllTypedError


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class DType:
    name: str
    short: str  # As a printed jaxpr spells it.
    kind: str  # b, i, u, f, c as in NumPy; k for a PRNG key; 0 for float0; t for a token.
    bits: int
    numpy: np.dtype[Any]  # How a value is stored. A key is its uint32 data.
    key_shape: tuple[int, ...] = ()  # The trailing axes of a key's data.
    key_impl: str = ""

    @property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    @property
    def is_inexact(self) -> bool:
        return self.kind in "fc"

    @property
    def is_native(self) -> bool:
        """Whether NumPy stores it without ml_dtypes."""
        return self.numpy.type.__module__ == "numpy"

    @property
    def needs_x64(self) -> bool:
        return self.kind in "iufc" and self.bits == (128 if self.kind == "c" else 64)

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer or boolean type."""
        if self.kind == "i":
            return -(1 << (self.bits - 1)), (1 << (self.bits - 1)) - 1
        return 0, 1 if self.kind == "b" else (1 << self.bits) - 1

    def __repr__(self) -> str:
        return self.short

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)


def _numeric(name: str) -> DType:
    storage = np.dtype(getattr(ml_dtypes, name, name))
    prefixes = {"uint": "u", "int": "i", "bfloat": "bf", "float": "f", "complex": "c"}
    prefix = next(prefix for prefix in prefixes if name.startswith(prefix))
    rest = name.removeprefix(prefix)
    return DType(
        name, prefixes[prefix] + rest, prefixes[prefix][-1], int(rest.split("_")[0]), storage
    )


def _key(tag: str, impl: str, words: int) -> DType:
    return DType(f"key<{tag}>", f"key<{tag}>", "k", 32 * words, np.dtype(np.uint32), (words,), impl)


_STANDARD = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_STANDARD += ["float16", "float32", "float64", "complex64", "complex128"]
_NARROW = [name for name in dir(ml_dtypes) if name.startswith(("int", "uint", "float", "bfloat"))]

ALL = (
    DType("bool", "bool", "b", 8, np.dtype(np.bool_)),
    *map(_numeric, _STANDARD + _NARROW),
    _key("fry", "threefry2x32", 2),
    _key("fry4", "threefry4x32", 4),
    _key("rbg", "rbg", 4),
    _key("urbg", "unsafe_rbg", 4),
    _key("phx2", "philox2x32", 1),
    _key("phx4", "philox4x32", 2),
    # These two stand for the generator in a TPU's hardware.
    replace(_key("pl", "pallas_tpu", 2), key_shape=(1, 2)),
    _key("_pl_stateful", "_pallas_internal_stateful", 1),
    # The tangent of an integer, and a token, carry no data; False stands in for them.
    DType("float0", "float0", "0", 0, np.dtype(np.bool_)),
    DType("token", "Tok", "t", 0, np.dtype(np.bool_)),
)
# That of a tuple, a list or a dictionary of arrays. Only the Python targets see one.
CONTAINER = DType("container", "container", "O", 0, np.dtype(object))
_BY_NAME = {name: dtype for dtype in ALL for name in (dtype.name, dtype.short, dtype.key_impl)}
del _BY_NAME[""]


def find(name: str) -> DType | None:
    """The type with this long or short name; for a key, the name of its generator will do."""
    return _BY_NAME.get(name)


def named(name: str) -> DType:
    if name not in _BY_NAME:
        raise IllTypedError(f"{name!r} is not a known element type (such as f32, i32 or bool)")
    return _BY_NAME[name]


def from_numpy(dtype: Any) -> DType:
    storage = np.dtype(dtype)
    return FLOAT0 if storage.names == ("float0",) else named(storage.name)


def real_part(dtype: DType) -> DType:
    return named(f"float{dtype.bits // 2}") if dtype.kind == "c" else dtype


def complex_of(dtype: DType) -> DType:
    return dtype if dtype.kind == "c" else named(f"complex{max(dtype.bits, 32) * 2}")


def unsigned(bits: int) -> DType:
    return named(f"uint{bits}")


def signed(bits: int) -> DType:
    return named(f"int{bits}")


TPU_KEY, STATEFUL_KEY = named("key<pl>"), named("key<_pl_stateful>")
BOOL, FLOAT0, TOKEN, THREEFRY_KEY = map(named, ("bool", "float0", "token", "key<fry>"))
I8, I16, I32, I64 = map(signed, (8, 16, 32, 64))
U8, U16, U32, U64 = map(unsigned, (8, 16, 32, 64))
F16, BF16, F32, F64, C64, C128 = map(named, ("f16", "bf16", "f32", "f64", "c64", "c128"))
