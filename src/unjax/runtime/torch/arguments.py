"""Checks and converts the arguments of a generated PyTorch function."""

from typing import Any

import torch
from torch import Tensor

from unjax.runtime.containers import AsArray, conformed


def checked(x: Any, expected: str, path: str) -> Tensor:
    """The argument as a tensor of the type that is baked into this code."""
    # Only for: scalars
    if isinstance(x, float | complex):
        x = torch.tensor(x, dtype=torch.float64 if isinstance(x, float) else torch.complex128)
    # Only for: narrow floats
    if hasattr(x, "astype") and "float" in x.dtype.name and x.dtype.itemsize < 4:
        x = x.astype("float32")
    if not torch.is_tensor(x):
        x = torch.tensor(x.__array__().copy() if hasattr(x, "dtype") else x)
    name, *sizes = expected[:-1].replace("[", ",").rstrip(",").split(",")
    dtype = getattr(torch, name)
    shape: list[Any] = [int(size) for size in sizes if size.isdigit()]
    # Only for: sizes
    shape = [int(size) if size.isdigit() else n for size, n in zip(sizes, [*x.shape, *sizes])]
    # Only for: sizes
    shape = [size if size.isidentifier() and n == 0 else n for size, n in zip(sizes, shape)]
    old, new = ([k in str(t) for k in ("bool", "int", "float", "complex")] for t in (x.dtype, name))
    if list(x.shape) != shape or old < new:
        raise TypeError(f"{path}: expected {expected}, got {x.dtype}{list(x.shape)}")
    # Only for: integers
    may_wrap = "int" in name and x.dtype != dtype and not torch.compiler.is_compiling()
    # Only for: integers
    if may_wrap and not x.is_meta and not torch.equal(x.to(dtype).double(), x.double()):
        raise OverflowError(f"{path}: expected {expected}, got a number outside its range")
    # Only for: narrow floats
    may_overflow = "float" in name and x.dtype != dtype and dtype.itemsize < 4 and not x.is_meta
    # Only for: narrow floats
    if may_overflow and (x.isfinite() & ~x.to(dtype).float().isfinite()).any():
        raise OverflowError(f"{path}: expected {expected}, got a number outside its range")
    return x.to(dtype)


def checked_tree(value: Any, layout: Any, path: str) -> Any:
    """The argument with the containers and the types that are baked into this code."""
    return conformed(value, layout, path, checked)


class Reference:
    """A tensor that is changed in place, and so cannot be converted."""

    def __init__(self, expected: str) -> None:
        self.expected = expected

    def conform(self, value: Any, path: str, as_array: AsArray) -> Any:
        if as_array(value, self.expected, path) is not value:
            raise TypeError(
                f"{path} is changed in place, so it must be a tensor of exactly {self.expected}"
            )
        return value


class Empty:
    """A token, or the gradient of an integer. It holds no data, so any value will do."""

    def __init__(self, *shape: int) -> None:
        self.shape = shape

    def conform(self, value: Any, path: str, as_array: AsArray) -> Any:
        return torch.zeros(value.shape if -1 in self.shape else self.shape, dtype=torch.bool)


def device_of(tree: Any) -> Any:
    """That of the first tensor in some containers."""
    if torch.is_tensor(tree) or not isinstance(tree, dict | tuple | list):
        return getattr(tree, "device", None)
    for part in tree.values() if isinstance(tree, dict) else tree:
        if (device := device_of(part)) is not None:
            return device
    return None
