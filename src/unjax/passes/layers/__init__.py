"""Recognises layers among a program's idioms. Each means what it replaces, but for rounding.

x @ w + b   ->   linear(x, w.T, b)        softmax(q @ k.T / 8) @ v   ->   attention(q, k, v)
"""

from functools import partial

from unjax.ir import Block
from unjax.passes.idioms import apply_table
from unjax.passes.idioms.matcher import Idiom
from unjax.passes.layers import attention, linear, normalization
from unjax.passes.layers.causal import Masks


def recognize_layers(block: Block) -> Block:
    attended: Idiom = partial(attention.attention, Masks(block))
    table: dict[str, list[Idiom]] = {
        "add": [linear.with_bias, normalization.with_bias],
        "mul": [normalization.normalized],
        "div": [normalization.normalized, linear.average_pool],
        "einsum": [attended],
        "dot_general": [attended],
    }
    return apply_table(block, table)
