"""Calls, loops and branches, and the stand-in for a primitive that no reader knows."""

from collections.abc import Sequence
from typing import Any, TypeVar

from unjax.errors import CannotExpress
from unjax.ir import Block, Eqn, Type, dtypes
from unjax.ops import spec
from unjax.ops.spec import Default, Op, require, require_types

T = TypeVar("T")

# Their values are those of their `body`, given their operands.
CALLS = (
    *("call", "jit", "remat2", "xla_metadata_call", "compute_on", "linear_call"),
    *("custom_jvp_call", "custom_vjp_call", "custom_vmap_call", "custom_partitioning"),
)


def split_at(items: Sequence[T], *counts: int) -> list[Sequence[T]]:
    """Runs of the given lengths, and then the rest."""
    parts, start = [], 0
    for count in counts:
        parts.append(items[start : start + count])
        start += count
    return [*parts, items[start:]]


def call_types(operands: Sequence[Type], body: Block) -> list[Type]:
    require_types(operands, body.param_types, "the operands")
    return [Type(result.dtype, result.shape, result.ref) for result in body.result_types]


def body_types(*operands: Type, body: Block, **_: Any) -> list[Type]:
    """The type rule of an operation that calls its `body`."""
    return call_types(operands, body)


def _scan(
    *operands: Type, body: Block, length: int, num_consts: int, num_carry: int, **_: Any
) -> list[Type]:
    require(num_consts + num_carry <= len(operands), "there are too few operands")
    consts, carry, xs = split_at(operands, num_consts, num_carry)
    require(all(x.shape[:1] == (length,) for x in xs), f"a scanned array is not {length} long")
    slices = [Type(x.dtype, x.shape[1:], x.ref) for x in xs]
    new_carry, ys = split_at(call_types([*consts, *carry, *slices], body), num_carry)
    require_types(new_carry, carry, "the new carry")
    return [*new_carry, *(Type(y.dtype, (length, *y.shape)) for y in ys)]


def _while(
    *operands: Type, cond: Block, body: Block, cond_nconsts: int, body_nconsts: int
) -> list[Type]:
    require(cond_nconsts + body_nconsts <= len(operands), "there are too few operands")
    cond_consts, body_consts, carry = split_at(operands, cond_nconsts, body_nconsts)
    tests = call_types([*cond_consts, *carry], cond)
    require_types(tests, [Type(dtypes.BOOL)], "the condition")
    new_carry = call_types([*body_consts, *carry], body)
    require_types(new_carry, carry, "the new carry")
    return new_carry


def _cond(index: Type, *operands: Type, branches: tuple[Block, ...]) -> list[Type]:
    require(index.ndim == 0 and index.dtype.kind in "biu", "the index must be an integer scalar")
    require(branches and (index.dtype.is_integer or len(branches) == 2), "branches are missing")
    return _branch_types(operands, branches)


def _branch_types(operands: Sequence[Type], branches: tuple[Block, ...]) -> list[Type]:
    first, *others = (call_types(operands, branch) for branch in branches)
    for results in others:
        require_types(results, first, "a branch's results")
    return first


def _platform_dependent(
    *operands: Type, branches: tuple[Block, ...], platforms: tuple[Any, ...]
) -> list[Type]:
    require(0 < len(branches) == len(platforms), "each branch needs its platforms")
    return _branch_types(operands, branches)


def cpu_choice(platforms: Sequence[tuple[str, ...] | None]) -> int | None:
    """The position of the entry that a CPU takes."""
    named = [index for index, names in enumerate(platforms) if names and "cpu" in names]
    default = [index for index, names in enumerate(platforms) if names is None]
    return next(iter(named + default), None)


def branch_on_cpu(eqn: Eqn) -> int:
    choice = cpu_choice(eqn.attrs["platforms"])
    if choice is None:
        raise CannotExpress("it has no branch for a CPU", "Give it `cpu=` or `default=`.")
    return choice


def taken_branch(cond: Eqn, index: Any) -> int:
    return min(max(int(index), 0), len(cond.attrs["branches"]) - 1)


def _foreign(*_: Type, types: tuple[Type, ...], **__: Any) -> tuple[Type, ...]:
    return types


_BRANCHES = {"branches": spec.tuple_of(spec.block)}
# For each choice, the platforms that take it; None is the default.
_PLATFORMS = {"platforms": spec.tuple_of(spec.optional(spec.tuple_of(spec.text)).kind)}
_COUNT = Default(spec.natural, 0)

OPS = [
    # A plain call, which passes may inline. If `jitted`, JAX lowers it to a call of its own.
    # `role` says what kind of Python function it was recovered from, if any.
    Op(
        "call",
        body_types,
        {
            "body": spec.block,
            "name": Default(spec.text, ""),
            "jitted": spec.off,
            "role": spec.optional(spec.choice("module", "user", "library", "jax")),
        },
    ),
    # Operands: constants, carry, scanned arrays. Results: carry, stacked outputs.
    Op(
        "scan",
        _scan,
        {
            "body": spec.block,
            "length": spec.natural,
            "num_consts": _COUNT,
            "num_carry": _COUNT,
            "reverse": spec.off,
            "unroll": Default(spec.natural, 1),
            "function": Default(spec.text, ""),  # If it was rolled up from calls of one: its name.
        },
    ),
    # Operands: the condition's constants, the body's, carry. The condition is a scalar: the
    # readers rewrite a batched one.
    Op(
        "while",
        _while,
        {"cond": spec.block, "body": spec.block, "cond_nconsts": _COUNT, "body_nconsts": _COUNT},
    ),
    # The index is a boolean (False is branch 0) or an integer, which is clamped.
    Op("cond", _cond, _BRANCHES),
    Op("platform_dependent", _platform_dependent, {**_BRANCHES, **_PLATFORMS}),
    Op("platform_index", lambda platforms: Type(dtypes.I32), _PLATFORMS),
    Op(
        "foreign",
        _foreign,
        {
            "primitive": spec.text,
            "types": spec.tuple_of(spec.value_type),
            "cause": spec.text,
            "remedy": spec.text,
            "handler": spec.optional(spec.opaque),  # From `register_prim_handler`.
        },
        effectful=True,
    ),
]
