"""Elementwise functions whose values or gradients differ from those of PyTorch's own."""

from typing import Any

import torch
from torch import Tensor


def absolute(x: Tensor) -> Tensor:
    """torch.abs, with JAX's gradient of 1 at zero."""
    return torch.where(x >= 0, x + 0.0, -x)


def float_sign(x: Tensor) -> Tensor:
    """torch.sign, which keeps NaN and the sign of a zero."""
    return torch.where(x.abs() > 0, x.sign(), x.detach())


def cbrt(x: Tensor) -> Tensor:
    sign = torch.ones_like(x).copysign(x.detach())
    return sign * (sign * x) ** (1 / 3)


def round_half_away(x: Tensor) -> Tensor:
    whole = x.trunc()
    return torch.where((x - whole).abs() >= 0.5, whole + x.sign(), whole)


def clamp(low: Tensor, x: Tensor, high: Tensor) -> Tensor:
    """torch.clamp, with JAX's gradient: none where x equals a bound."""
    result = torch.clamp(x, low, high).detach()
    result = torch.where((low > x) & (low < high), low, result)
    return torch.where(
        (low < x) & (x < high), x, torch.where((high < x) & (result == high), high, result)
    )


def int_div(x: Tensor, y: Tensor) -> Tensor:
    """Rounds toward zero. As in XLA, a division by zero gives all bits set."""
    ones = ~torch.zeros_like(y)
    is_minus_one = (y == ones) & (y < 0)  # The least integer would overflow.
    quotient = torch.div(x, torch.where((y == 0) | is_minus_one, 1, y), rounding_mode="trunc")
    return torch.where(y == 0, ones, torch.where(is_minus_one, -x, quotient))


def int_rem(x: Tensor, y: Tensor) -> Tensor:
    """It has the sign of x, and is x itself if y is zero."""
    return x - int_div(x, y) * y


def to_float8_e4m3fn(x: Tensor) -> Tensor:
    """What rounds to more than the largest number becomes NaN, where PyTorch would saturate."""
    x = x.float()
    return torch.where(x.abs() > 464, torch.nan, x).to(torch.float8_e4m3fn)


def to_integer(x: Tensor, dtype: Any) -> Tensor:
    """As in XLA, NaN becomes 0, and a number out of range the nearest integer."""
    limits, x = torch.iinfo(dtype), x if x.dtype == torch.float64 else x.float()
    is_large = x >= float(limits.max + 1)
    inside = torch.where(is_large | x.isnan(), 0, x).clamp(min=float(limits.min)).to(dtype)
    return torch.where(is_large, inside.new_tensor(limits.max), inside)
