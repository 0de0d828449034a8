"""Operations that leave values alone and change how JAX differentiates or batches a program.

A custom rule is held as blocks, which passes see like any other: one for each pattern of operands
that have a tangent (or are batched). No pass may change the parameters or results of these blocks.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from unjax.ir import Block, Type, dtypes
from unjax.ops import spec
from unjax.ops.control import body_types, call_types, split_at
from unjax.ops.effect import Callback
from unjax.ops.spec import Default, Op, require, require_types

Mask = tuple[bool, ...]
_Item = TypeVar("_Item")


def chosen(items: Sequence[_Item], mask: Mask) -> list[_Item]:
    return [item for item, wanted in zip(items, mask, strict=True) if wanted]


class LinearRule(NamedTuple):
    """A map from the tangents that are `given` to those that are `produced`; the rest are zero.

    As a JVP rule, `body` takes all operands first, and gives all results first. As a backward
    rule, it takes the residuals first.
    """

    given: Mask
    produced: Mask
    body: Block


class ReverseRule(NamedTuple):
    """A forward pass, from all operands to results and then residuals, and its backward rules."""

    given: Mask
    forward: Block
    backward: tuple[LinearRule, ...]


class BatchRule(NamedTuple):
    """A batching rule, traced at each of `SAMPLE_BATCH_SIZES`. It does not branch on the size."""

    given: Mask
    produced: Mask
    bodies: tuple[Block, ...]


# Primes that are unlikely to be the size of anything else.
SAMPLE_BATCH_SIZES = (1009, 1013)


class Policy(NamedTuple):
    """A member of `jax.checkpoint_policies`, or a call of one. Arguments may be policies."""

    name: str
    args: tuple[object, ...] | None = None
    keywords: tuple[tuple[str, object], ...] = ()


SAVE_PRIMITIVES = "save_only_these_primitives"  # Not JAX's: the output has a helper for it.
PLAIN_POLICIES = (
    "everything_saveable",
    "nothing_saveable",
    "dots_saveable",
    "dots_with_no_batch_dims_saveable",
)


def _remat(*operands: Type, body: Block, prevent_cse: bool | Mask, **_: object) -> Sequence[Type]:
    fits = isinstance(prevent_cse, bool) or len(prevent_cse) == len(operands)
    require(fits, "prevent_cse needs one flag for each operand")
    return call_types(operands, body)


def _linear_solve(
    *operands: Type,
    const_lengths: tuple[int, ...],
    matvec: Block,
    solve: Block,
    transpose_solve: Block | None,
    **_: object,
) -> Sequence[Type]:
    require(sum(const_lengths) <= len(operands), "const_lengths counts too many operands")
    for_matvec, _unused, for_solve, for_transpose, rhs = split_at(operands, *const_lengths)
    require_types([*for_matvec, *rhs], matvec.param_types, "the operands of matvec")
    if transpose_solve is not None:
        expected = transpose_solve.param_types
        require_types([*for_transpose, *rhs], expected, "the operands of transpose_solve")
    return call_types([*for_solve, *rhs], solve)


def _same(x: Type, **_: object) -> Type:
    require(not x.ref, "the operand is a reference")
    return x


def _unvmap(x: Type, *, reduction: str) -> Type:
    require(reduction == "max" or x.dtype is dtypes.BOOL, "the operand should be boolean")
    return Type(x.dtype)


def _true_unless_batched(flag: Type) -> Type:
    require_types([flag], [Type(dtypes.BOOL)], "the operand")
    return flag.plain()


def _flags(value: object) -> bool | Mask:
    return spec.tuple_of(spec.flag)(value) if isinstance(value, tuple) else spec.flag(value)


def _rules(cls: type) -> Default:
    return Default(spec.tuple_of(spec.instance(cls)), ())


_CALL: dict[str, Any] = {"body": spec.block, "name": Default(spec.text, "")}
# Equations with one `label` call one function. Inside its own rules, it is called with no rules.
# With no label the rules were not read. `failure` says why there are none although they were.
_DEFINITION: dict[str, Any] = {
    **_CALL,
    "num_consts": Default(spec.natural, 0),  # The leading operands, whose tangents are ignored.
    "label": spec.optional(spec.natural),
    "failure": spec.optional(spec.text),
}

OPS = [
    Op("custom_jvp_call", body_types, {**_DEFINITION, "rules": _rules(LinearRule)}),
    Op("custom_vjp_call", body_types, {**_DEFINITION, "rules": _rules(ReverseRule)}),
    Op(
        "custom_vmap_call",
        body_types,
        # `rule` is the live, flat rule, for when the others cannot be written for every size.
        {**_DEFINITION, "rules": _rules(BatchRule), "rule": spec.optional(spec.instance(Callback))},
    ),
    # In a transpose, `given` are the operands that are not linear, and it takes them and then
    # all cotangents. `produced` are the linear ones. A call that was not `jax`'s own is `foreign`.
    Op("linear_call", body_types, {**_CALL, "transposes": _rules(LinearRule), "foreign": spec.off}),
    Op(
        "custom_linear_solve",
        _linear_solve,
        {
            "const_lengths": spec.tuple_of(spec.natural, 4),
            "matvec": spec.block,
            "solve": spec.block,
            "transpose_solve": spec.optional(spec.block),
            "symmetric": spec.off,
        },
    ),
    Op(
        "remat2",
        _remat,
        {
            "body": spec.block,
            "prevent_cse": Default(_flags, True),
            "differentiated": spec.off,
            "policy": spec.optional(spec.instance(Policy)),
        },
    ),
    Op("name", _same, {"name": spec.text}),
    Op("stop_gradient", _same),
    Op("optimization_barrier", lambda *operands: [_same(x) for x in operands]),
    # Reduces over every axis, and under `jax.vmap` over the batch as well.
    Op("unvmap", _unvmap, {"reduction": spec.choice("all", "any", "max")}),
    Op("true_unless_batched", _true_unless_batched),
]
