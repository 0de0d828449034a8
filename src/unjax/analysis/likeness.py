"""Which equations and blocks are alike but for sizes and constants, and how much work they are."""

from typing import Any

from unjax.ir import Block, Const, Eqn, Opaque, Type, Var
from unjax.ir.sizes import Size
from unjax.ops.elementwise import POINTWISE
from unjax.ops.spec import Trait
from unjax.ops.table import having

# A person would not count these as steps.
_WEIGHTLESS = having(Trait.REARRANGES) | {
    *("convert_element_type", "stop_gradient", "pcast", "slice", "unstack", "iota", "name"),
    *("item", "unpack", "pack", "random_wrap", "random_unwrap"),
}
# A call of many lines, or a layer that stands for several steps.
_WORDY = ("conv", "reduce_window", "select_and_", "linear", "normalize", "attention", "pool")
_SIZES = frozenset(
    (
        *("shape", "new_sizes", "sizes", "slice_sizes", "start_indices", "limit_indices"),
        *("padding", "padding_config", "window_strides", "window_dimensions", "rhs_dilation"),
        *("key", "length", "type", "types", "y", "window"),
    )
)


def is_weightless(eqn: Eqn) -> bool:
    return eqn.op in _WEIGHTLESS or (eqn.op == "index" and len(eqn.inputs) == 1)


class Likeness:
    """Gives equal numbers to what one piece of Python could have made from different arguments."""

    def __init__(self) -> None:
        self._numbers: dict[Any, int] = {}
        self._blocks: dict[Block, int] = {}
        self._weights: dict[Block, int] = {}

    def of(self, eqn: Eqn) -> int:
        """It says nothing of where the operands come from."""
        # What works element by element is written in the same words for any rank.
        is_pointwise = eqn.op in POINTWISE
        forms = [(x.type.dtype, is_pointwise or x.type.ndim) for x in eqn.outputs]
        attrs = [self._attr(x, key in _SIZES) for key, x in eqn.attrs.items()]
        return self._number((eqn.op, len(eqn.inputs), *forms, *attrs))

    def of_block(self, block: Block) -> int:
        if block not in self._blocks:
            values: dict[Var, Any] = {param: at for at, param in enumerate(block.params)}
            steps: list[Any] = []
            for eqn in block.eqns:
                operands = [values[x] if type(x) is Var else None for x in eqn.inputs]
                values.update((x, (len(steps), at)) for at, x in enumerate(eqn.outputs))
                steps.append((self.of(eqn), *operands))
            results = [values[x] if type(x) is Var else None for x in block.results]
            self._blocks[block] = self._number((len(block.params), *steps, *results))
        return self._blocks[block]

    def weight(self, eqn: Eqn) -> int:
        """The number of steps that a person would see in it, at any depth."""
        if eqn.op in ("call", "remat2"):
            return self.block_weight(eqn.attrs["body"])
        if eqn.op in ("scan", "while", "cond", "repeat"):
            return 1 + sum(map(self.block_weight, eqn.blocks()))
        return 0 if is_weightless(eqn) else 1 + eqn.op.startswith(_WORDY)

    def block_weight(self, block: Block) -> int:
        if block not in self._weights:
            self._weights[block] = sum(map(self.weight, block.eqns))
        return self._weights[block]

    def _attr(self, value: Any, is_size: bool) -> Any:
        if isinstance(value, Block):
            return Block, self.of_block(value)
        if isinstance(value, Type):
            return value.dtype
        if isinstance(value, Const | Opaque):
            return type(value)
        if isinstance(value, tuple):
            # The arguments of a call of JAX's function are its sizes and constants.
            is_size |= hasattr(value, "function")
            return tuple([self._attr(x, is_size) for x in value])
        return int if is_size and type(value) in (int, Size) else value

    def _number(self, structure: Any) -> int:
        return self._numbers.setdefault(structure, len(self._numbers))
