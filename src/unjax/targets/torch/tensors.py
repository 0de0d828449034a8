"""Turns other arrays into tensors, for generated code that runs in this process."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from unjax.errors import ArgumentError
from unjax.ir import Function, Type, dtypes
from unjax.runtime.torch.arguments import checked
from unjax.targets.arguments import as_array, for_numpy, long_form, refusing

_checked = refusing(checked)


def as_tensor(array: NDArray[Any]) -> Any:
    """It shares the memory of an array that PyTorch can use as it is."""
    if not (array.flags.writeable and array.flags.c_contiguous):
        array = np.array(array, order="C")
    dtype = dtypes.from_numpy(array.dtype)
    if dtype.is_native:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, dtype.name))


def taking_any_arrays(function: Function, flat: Callable[..., Any]) -> Callable[..., Sequence[Any]]:
    """Other arrays go to the device of the first tensor."""
    types = function.body.param_types
    expected = list(zip(types, map(long_form, types), function.leaf_labels()))

    def call(*values: Any) -> Sequence[Any]:
        devices = [x.device for x in values if torch.is_tensor(x)] or [None]
        return flat(*[_argument(x, *about, devices[0]) for x, about in zip(values, expected)])  # type: ignore[no-any-return]

    return call


def gradients_of(
    flat: Callable[..., Any], args: Sequence[Any], positions: Sequence[int], directions: Any
) -> list[Any]:
    """What `jax.vjp` would pull these directions back to. That of an integer result is None."""
    tensors = {at: as_tensor(np.array(args[at])).requires_grad_() for at in positions}
    results = flat(*(tensors.get(at, x) for at, x in enumerate(args)))
    pairs = [(x, y) for x, y in zip(results, directions) if y is not None and x.requires_grad]
    torch.autograd.backward([x for x, _ in pairs], [as_tensor(y.conj()) for _, y in pairs])
    found = (torch.zeros_like(x) if x.grad is None else x.grad for x in tensors.values())
    return [for_numpy(x.conj()) for x in found]


def _argument(value: Any, type: Type, expected: str, path: str, device: Any) -> Any:
    if torch.is_tensor(value):
        tensor = _checked(value, expected, path)
        if type.ref and tensor is not value:
            raise ArgumentError(f"{path} is changed in place, so it must be exactly {expected}.")
        return tensor
    array = as_array(value, type, path)
    if type.ref:
        return torch.from_numpy(array) if type.dtype.is_native else as_tensor(array)
    return as_tensor(np.array(array)).to(device)  # A result may be a view of it.
