"""Turns a product with a boolean mask into a selection, as XLA does, so that results match.

    x * f32(mask)   ->   where(mask, x, 0)

The product is then 0 where `x` is NaN or infinite, and programs rely on that:
`one_hot * log_probabilities`, for one. XLA does it only if the mask has the full shape, is no
constant, and has a type that the CPU computes in, which bfloat16 is not.
"""

from collections.abc import Sequence

import numpy as np

from unjax.ir import Atom, Block, Const, Eqn, dtypes
from unjax.ops.builder import Builder
from unjax.ops.control import CALLS
from unjax.ops.rewrite import map_blocks, rewrite
from unjax.ops.spec import Trait
from unjax.ops.table import having

# XLA sees a mask through these, as long as they keep its size.
_REARRANGING = having(Trait.REARRANGES) | {"stop_gradient"}

Flags = tuple[bool, ...]  # Which of the parameters, or of the results, are masks.


def select_by_masks(block: Block) -> Block:
    """The same block if it has no such product. Run it first: simplifying makes and hides masks."""
    return _Selector().run(block, ())[0] if any(map(_converts_booleans, block.walk())) else block


class _Selector:
    def __init__(self) -> None:
        self._done: dict[tuple[Block, Flags], tuple[Block, Flags]] = {}

    def run(self, block: Block, given: Flags) -> tuple[Block, Flags]:
        key = block, given if any(given) else ()
        if key not in self._done:
            self._done[key] = self._sweep(*key)
        return self._done[key]

    def _sweep(self, block: Block, given: Flags) -> tuple[Block, Flags]:
        masks: set[Atom] = {param for param, is_mask in zip(block.params, given) if is_mask}

        def rule(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
            if eqn.op in _PRODUCTS:
                return _selection(builder, eqn, masks)
            if _gives_mask(builder, eqn, masks):
                masks.add(eqn.output)
            if eqn.op in CALLS:
                body, flags = self.run(eqn.attrs["body"], tuple(x in masks for x in eqn.inputs))
                masks.update(output for output, is_mask in zip(eqn.outputs, flags) if is_mask)
                attrs = eqn.attrs if body is eqn.attrs["body"] else {**eqn.attrs, "body": body}
            else:
                attrs = map_blocks(eqn.attrs, lambda inner: self.run(inner, ())[0])
            if attrs is eqn.attrs:
                return None
            builder.append(Eqn(eqn.op, eqn.inputs, eqn.outputs, attrs, eqn.origin))
            return eqn.outputs

        new = rewrite(block, rule, nested=False)
        return block if new.eqns == block.eqns else new, tuple(x in masks for x in new.results)


def _converts_booleans(eqn: Eqn) -> bool:
    if eqn.op != "convert_element_type" or eqn.inputs[0].type.dtype is not dtypes.BOOL:
        return False
    return eqn.output.type.dtype.is_inexact and eqn.output.type.dtype.is_native


def _gives_mask(builder: Builder, eqn: Eqn, masks: set[Atom]) -> bool:
    if _converts_booleans(eqn):
        spread = builder.producer(eqn.inputs[0], "broadcast_in_dim")
        return not isinstance(eqn.inputs[0], Const) and (spread is None or _keeps_size(spread))
    return eqn.op in _REARRANGING and eqn.inputs[0] in masks and _keeps_size(eqn)


def _keeps_size(eqn: Eqn) -> bool:
    return eqn.inputs[0].type.size == eqn.output.type.size


def _selection(builder: Builder, eqn: Eqn, masks: set[Atom]) -> Sequence[Atom] | None:
    if any(x.type.dtype is not eqn.output.type.dtype for x in eqn.inputs):
        return None
    for side, (mask, other) in enumerate((eqn.inputs, eqn.inputs[::-1])):
        if mask not in masks or _is_harmless(other):
            continue
        if (result := _PRODUCTS[eqn.op](builder, eqn, side)) is not None:
            return [result]
    return None


def _is_harmless(factor: Atom) -> bool:
    """Whether its product with 0 is 0 anyway."""
    if not isinstance(factor, Const) or factor.type.dtype.kind != "f":
        return False
    return bool(np.all(np.isfinite(factor.value) & ~np.signbit(factor.value)))


def _selected(builder: Builder, mask: Atom, x: Atom) -> Atom:
    zero = Const.of(0, mask.type.dtype)
    return builder.emit("select_n", builder.emit("ne", mask, zero), zero, x)


def _mul(builder: Builder, eqn: Eqn, side: int) -> Atom | None:
    mask, x = eqn.inputs[side], eqn.inputs[1 - side]
    return _selected(builder, mask, x) if mask.type.shape == eqn.output.type.shape else None


def _dot_general(builder: Builder, eqn: Eqn, side: int) -> Atom | None:
    """XLA computes inner products, and batches of them, as a product and a sum."""
    orders = [eqn.attrs[f"{at}_batch"] + eqn.attrs[f"{at}_contracting"] for at in ("lhs", "rhs")]
    if any(len(order) != x.type.ndim for x, order in zip(eqn.inputs, orders)):
        return None
    aligned = [builder.emit("transpose", x, permutation=to) for x, to in zip(eqn.inputs, orders)]
    terms = _selected(builder, aligned[side], aligned[1 - side])
    summed = tuple(range(eqn.output.type.ndim, terms.type.ndim))
    return builder.emit("reduce_sum", terms, axes=summed)


_PRODUCTS = {"mul": _mul, "dot_general": _dot_general}
