"""Layers that `torch.nn.functional` lacks."""

from typing import Any

import torch
from torch import Tensor


def lstm(xs: Tensor, h: Tensor, c: Tensor, w_x: Tensor, w_h: Tensor, bias: Tensor) -> Any:
    """What nn.LSTM runs. Gives every h, and the last h and c."""
    if torch.compiler.is_dynamo_compiling():  # It cannot differentiate the fused layer.
        every = []
        for inputs in xs @ w_x + bias:
            i, f, g, o = (inputs + h @ w_h).chunk(4, dim=1)
            c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
            h = torch.sigmoid(o) * torch.tanh(c)
            every.append(h)
        return torch.stack(every), h, c
    weights = [w_x.T.contiguous(), w_h.T.contiguous(), bias.contiguous(), torch.zeros_like(bias)]
    state, trains = (h[None].contiguous(), c[None].contiguous()), torch.is_grad_enabled()
    stacked, h, c = torch.lstm(xs, state, weights, True, 1, 0.0, trains, False, False)
    return stacked, h[0], c[0]
