"""The table of all operations by name, with lookups of their result types, traits and effects."""

from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from unjax.errors import IllTypedError
from unjax.ir import Attrs, Block, Eqn, Type
from unjax.ops import (
    collective,
    control,
    derivative,
    effect,
    elementwise,
    idioms,
    indexing,
    jax_call,
    jnp_functions,
    layers,
    linalg,
    pallas,
    random,
    reduce,
    shape,
    state,
    structure,
)
from unjax.ops.spec import Op, Trait

_ARRAY_FAMILIES = (elementwise, shape, indexing, reduce, linalg, random)
_OTHER_FAMILIES = (
    control,
    derivative,
    collective,
    state,
    pallas,
    effect,
    jnp_functions,
    idioms,
    jax_call,
    layers,
    structure,
)
FAMILIES = (*_ARRAY_FAMILIES, *_OTHER_FAMILIES)

OPS: dict[str, Op] = {op.name: op for family in FAMILIES for op in family.OPS}
# Functions from arrays to arrays, with no meaning beyond their values.
ARRAY_OPS = frozenset(op.name for family in _ARRAY_FAMILIES for op in family.OPS)


def having(traits: Trait) -> frozenset[str]:
    """The names of the operations with any of these traits."""
    return frozenset(name for name, op in OPS.items() if op.trait & traits)


def result_types(op: Op, operands: tuple[Type, ...], attrs: Attrs) -> tuple[Type, ...]:
    if op.name in elementwise.POINTWISE:
        return _remembered(op.name, operands, tuple(attrs.items()))
    return _infer(op, operands, attrs)


@lru_cache(maxsize=4096)
def _remembered(
    name: str, operands: tuple[Type, ...], attrs: tuple[tuple[str, Any], ...]
) -> tuple[Type, ...]:
    return _infer(OPS[name], operands, dict(attrs))


def _infer(op: Op, operands: tuple[Type, ...], attrs: Attrs) -> tuple[Type, ...]:
    try:
        if op.name in ARRAY_OPS and any(operand.ref for operand in operands):
            raise IllTypedError("it takes arrays, not references")
        results = op.infer(*operands, **attrs)
    # A rule's signature states how many operands it takes, so a wrong count is a TypeError.
    except (IllTypedError, TypeError, IndexError) as error:
        cause = error if isinstance(error, IllTypedError) else "the operands do not fit it"
        given = ", ".join(map(str, operands[:8])) + ", ..." * (len(operands) > 8)
        raise IllTypedError(f"{op.name} cannot take ({given}): {cause}") from error
    return (results,) if isinstance(results, Type) else tuple(results)


_BLOCK_EFFECTS: WeakKeyDictionary[Block, bool] = WeakKeyDictionary()


def has_effects(eqn: Eqn) -> bool:
    """Whether the equation must stay, and in its order among others of which this is true."""
    if OPS[eqn.op].effectful:
        return True
    if eqn.op in ARRAY_OPS:
        return False
    return any(atom.type.ref for atom in eqn.inputs) or any(map(_block_has_effects, eqn.blocks()))


def _block_has_effects(block: Block) -> bool:
    if block not in _BLOCK_EFFECTS:
        _BLOCK_EFFECTS[block] = any(map(has_effects, block.eqns))
    return _BLOCK_EFFECTS[block]
