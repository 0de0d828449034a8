"""The tensors at the top of a module. Each use moves one to the device at hand."""

from typing import Any

import ml_dtypes
import numpy as np

from unjax.files import weights_bytes
from unjax.ir import Const, DType
from unjax.read.weights import STORED_AS
from unjax.source.expr import Expr
from unjax.source.link import Import
from unjax.targets.python.constants import MOST_NUMBERS, Constants


class TorchConstants(Constants):
    suffix = ".constants.safetensors"

    def number(self, constant: Const) -> Expr | None:
        """In its fewest digits the largest float is a little more, which PyTorch refuses."""
        value, dtype = constant.value, constant.type.dtype
        if dtype.kind == "f" and not value.ndim and abs(value) == ml_dtypes.finfo(dtype.numpy).max:
            limits = self._module.lib("torch.finfo")(self._storage(dtype))
            return limits.attr("max" if value > 0 else "min")
        return super().number(constant)

    def _spelled(self, constant: Const) -> Expr | None:
        module, dtype = self._module, self._storage(constant.type.dtype)
        if not constant.value.any() and not any(constant.value.tobytes()):
            return module.lib("torch.zeros")(module.literal(constant.value.shape), dtype=dtype)
        lists = self.numbers(constant, MOST_NUMBERS)
        return lists and module.lib("torch.tensor")(lists, dtype=dtype)

    def _embedded(self, constant: Const) -> Expr:
        module, dtype = self._module, self._storage(constant.type.dtype)
        flat = module.lib("torch.frombuffer")(
            module.lib("bytearray")(self._bytes(constant)), dtype=dtype
        )
        return flat.attr("reshape")(module.literal(constant.value.shape))

    def _storage(self, dtype: DType) -> Expr:
        return self._module.dtype(dtype)

    def _file_bytes(self, constants: dict[str, Const]) -> bytes:
        return weights_bytes({name: _storable(x) for name, x in constants.items()})

    def _opened(self, path: Expr) -> Expr:
        return self._module.imported(Import("safetensors.torch", "load_file"))(path)

    def _restored(self, raw: Expr, constant: Const) -> Expr:
        if constant.type.dtype in STORED_AS:
            return raw
        typed = raw.attr("view")(self._storage(constant.type.dtype))
        return typed.attr("reshape")(self._module.literal(constant.value.shape))

    def _live(self, constant: Const) -> Any:
        from unjax.targets.torch.tensors import as_tensor

        return as_tensor(np.array(constant.value))


def _storable(constant: Const) -> Any:
    """The bytes, for a type that the format has no name for."""
    value = constant.value
    return value if constant.type.dtype in STORED_AS else np.frombuffer(value.tobytes(), np.uint8)
