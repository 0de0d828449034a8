"""Updates the old forms of loops, branches and calls.

scan[forward=True ...]   ->   scan[reverse=False ...]
"""

from collections.abc import Sequence
from functools import partial

from unjax.errors import CannotExpress
from unjax.ir import Atom, Block, Type, dtypes
from unjax.ops import spec
from unjax.ops.builder import Builder, build_block
from unjax.ops.spec import require
from unjax.read.drift.rules import Replacement, Update
from unjax.read.raw import Body, RawEqn, Struct
from unjax.read.reading import Reading, take, take_body


def _platform_index(raw: RawEqn) -> None:
    if raw.params.pop("has_default", False):
        raw.params["platforms"] = (*spec.instance(tuple)(take(raw, "platforms")), None)


def _create_token(raw: RawEqn) -> None:
    raw.inputs = ()  # Its operand only tied it to a value.


def _jnp_function(raw: RawEqn) -> None:
    """`call_hi_primitive[_prim=Name[{...}]]` later prints as `Name[...]`."""
    primitive = raw.params.get("_prim")
    if not isinstance(primitive, Struct):
        return
    params = dict(primitive.fields)
    for mapping in primitive.args:
        pairs = spec.instance(Struct)(mapping).args
        params |= dict(spec.tuple_of(spec.tuple_of(lambda item: item, 2))(pairs))
    raw.primitive, raw.params = primitive.name, params


def _scan(raw: RawEqn) -> None:
    params = raw.params
    if "forward" in params:
        params["reverse"] = not spec.flag(params.pop("forward"))
    if isinstance(params.get("unroll"), bool):
        params["unroll"] = params.get("length") if params["unroll"] else 1
    if "ft_in" not in params:
        return
    # Ranks tell the split: a scanned array loses an axis in the body, and an output gains one.
    del params["ft_in"]
    params.pop("ft_out", None)
    body = spec.instance(Body)(params.get("jaxpr"))
    if None in raw.declared or None in body.param_types:
        raise CannotExpress("its carry can only be told from printed types", "Print it with them.")
    whole = _count_same_rank([atom.type for atom in raw.inputs], body.param_types)
    carry = _count_same_rank(raw.declared, body.result_types)
    params |= {"num_consts": whole - carry, "num_carry": carry}


def _count_same_rank(outer: Sequence[Type | None], inner: Sequence[Type | None]) -> int:
    # An inner type of None is that of a literal.
    return sum(a.ndim == (b.ndim if b else 0) for a, b in zip(outer, inner) if a)


def _scan_over_units(builder: Builder, raw: RawEqn, _: Reading) -> None:
    """A unit, read as False, stood for any array that was left out, so it could be scanned."""
    fixed = sum(spec.natural(raw.params.get(key, 0)) for key in ("num_consts", "num_carry"))
    raw.inputs = [
        builder.emit("broadcast_in_dim", x, shape=(raw.params.get("length"),))
        if position >= fixed and x.type.matches(Type(dtypes.BOOL))
        else x
        for position, x in enumerate(raw.inputs)
    ]


def _cond(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom] | None:
    """Two named branches; at first each had operands of its own, the true one's leading."""
    if "true_jaxpr" not in raw.params:
        return None
    on_true, on_false = take_body(raw, "true_jaxpr"), take_body(raw, "false_jaxpr")
    require(raw.inputs and raw.inputs[0].type.dtype is dtypes.BOOL, "cond needs a boolean first")
    types = [atom.type for atom in raw.inputs[1:]]
    split = len(on_true.param_types)
    separate = split + len(on_false.param_types) == len(types)
    parts = (slice(split, None), slice(split)) if separate else (slice(None), slice(None))
    branches = tuple(map(partial(_taking, types), (on_false, on_true), parts))
    return builder.emit_all("cond", raw.inputs, {"branches": branches}, raw.declared)


def _taking(types: list[Type], body: Body, part: slice) -> Block:
    """A block of all the operands that hands a part of them to `body`."""
    inner = body.build(types[part])
    return build_block(types, lambda builder, *params: builder.inline(inner, params[part]))


UPDATES: dict[str, Update] = {
    "platform_index": _platform_index,
    "create_token": _create_token,
    "call_hi_primitive": _jnp_function,
    "scan": _scan,
}
REPLACEMENTS: dict[str, Replacement] = {"cond": _cond, "scan": _scan_over_units}
