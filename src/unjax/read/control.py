"""Translates calls, loops and branches."""

from collections.abc import Sequence

from unjax.ir import Atom, Block, Const, Type, dtypes
from unjax.ops import spec
from unjax.ops.builder import Builder, build_block
from unjax.ops.control import split_at
from unjax.ops.spec import require
from unjax.read.raw import RawEqn
from unjax.read.reading import Reading, Translation, as_body, as_is, emit_as, take, take_body


def types_of(atoms: Sequence[Atom]) -> list[Type]:
    return [atom.type for atom in atoms]


def _call(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    body = take_body(raw, "call_jaxpr" if "call_jaxpr" in raw.params else "jaxpr")
    name = raw.params.pop("name", "")
    raw.params |= {
        "body": body.build(types_of(raw.inputs)),
        "name": name if isinstance(name, str) else "",
    }
    return emit_as("call", builder, raw)


def _composite(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    reading.warn(f"{raw.origin.place}: a `lax.composite` is written as its decomposition.")
    for key in ("attributes", "version"):
        raw.params.pop(key, None)
    return _call(builder, raw, reading)


def _program_order(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    reading.warn(f"{raw.origin.place}: `program_order` is left out; the values do not change.")
    for key in ("enforce", "exclude_mask", "strict_in", "strict_out"):
        raw.params.pop(key, None)
    return _call(builder, raw, reading)


def _scan(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    fixed = sum(spec.natural(raw.params.get(key, 0)) for key in ("num_consts", "num_carry"))
    whole, scanned = split_at(types_of(raw.inputs), fixed)
    slices = [x._replace(shape=x.shape[1:], sharding=None) for x in scanned]
    raw.params["body"] = take_body(raw, "jaxpr").build([*whole, *slices])
    return emit_as("scan", builder, raw, ["linear", "_split_transpose"])


def _while(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    counts = [spec.natural(raw.params.get(key, 0)) for key in ("cond_nconsts", "body_nconsts")]
    cond_consts, body_consts, carry = split_at(raw.inputs, *counts)
    cond = take_body(raw, "cond_jaxpr").build(types_of([*cond_consts, *carry]))
    body = take_body(raw, "body_jaxpr").build(types_of([*body_consts, *carry]))
    if len(cond.results) == 1 and cond.results[0].type.ndim:
        raw.inputs = [*cond_consts, *cond_consts, *body_consts, *carry]
        raw.params["body_nconsts"] = sum(counts)
        cond, body = _while_any(cond), _masked_step(cond, body, counts, types_of(raw.inputs))
    raw.params |= {"cond": cond, "body": body}
    return emit_as("while", builder, raw)


def _while_any(cond: Block) -> Block:
    """`vmap` leaves a condition for each member of the batch; the loop runs while any holds."""

    def test(builder: Builder, *params: Atom) -> list[Atom]:
        (active,) = builder.inline(cond, params)
        return [builder.emit("reduce_or", active, axes=tuple(range(active.type.ndim)))]

    return build_block(cond.param_types, test)


def _masked_step(cond: Block, body: Block, counts: list[int], operands: list[Type]) -> Block:
    """A step that leaves alone the members whose condition no longer holds."""

    def step(builder: Builder, *params: Atom) -> list[Atom]:
        cond_consts, body_consts, carry = split_at(params, *counts)
        (active,) = builder.inline(cond, [*cond_consts, *carry])
        batch = tuple(range(active.type.ndim))
        results = []
        for old, new in zip(carry, builder.inline(body, [*body_consts, *carry])):
            mask = builder.emit(
                "broadcast_in_dim", active, shape=old.type.shape, broadcast_dimensions=batch
            )
            results.append(builder.emit("select_n", mask, old, new))
        return results

    _, params = split_at(operands, counts[0])
    _, _, carry = split_at(params, *counts)
    spec.require_types([*params[: counts[0]], *carry], cond.param_types, "the loop's operands")
    spec.require_types(params[counts[0] :], body.param_types, "the loop's operands")
    return build_block(params, step)


def _cond(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    require(raw.inputs, "cond has no index")
    index, *operands = raw.inputs
    bodies = spec.tuple_of(lambda value: as_body(value, "branches"))(take(raw, "branches"))
    raw.params["branches"] = tuple(body.build(types_of(operands)) for body in bodies)
    platforms = raw.params.pop("branches_platforms", None)
    if platforms is not None:
        raw.inputs, raw.params["platforms"] = operands, platforms
        return emit_as("platform_dependent", builder, raw, ["linear"])
    source = builder.producer(index, "convert_element_type")
    if source and source.inputs[0].type.dtype is dtypes.BOOL and len(bodies) == 2:
        raw.inputs = [source.inputs[0], *operands]
    clamp = builder.producer(index, "clamp")  # `lax.switch` makes it, and `cond` clamps anyway.
    if clamp and index.type.dtype is dtypes.I32:
        bounds = tuple(Const.of(bound, dtypes.I32) for bound in (0, len(bodies) - 1))
        if clamp.inputs[::2] == bounds and not clamp.origin.tagged:
            raw.inputs = [clamp.inputs[1], *operands]
    return emit_as("cond", builder, raw, ["linear"])


TRANSLATIONS: dict[str, Translation] = {
    **dict.fromkeys(("call", "closed_call", "core_call", "eval_jaxpr", "jaxpr_call"), _call),
    "composite": _composite,
    "program_order": _program_order,
    "scan": _scan,
    "while": _while,
    "cond": _cond,
    "platform_index": as_is,
}
