"""Edits that take equations out of the calls, branches, loops and maps around them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from unjax.errors import CannotExpress, UnjaxError
from unjax.ir import Atom, Block, Eqn, Var
from unjax.ops.builder import Builder, build_block
from unjax.ops.control import CALLS, split_at, taken_branch
from unjax.ops.rewrite import rewrite
from unjax.tools.minimize.case import Case, substituted, without_calls
from unjax.tools.minimize.recording import Recording
from unjax.tools.minimize.search import Search
from unjax.tools.nan import shards
from unjax.tools.nan.marks import Marked
from unjax.tools.nan.tracer import COLLECTIVE_OPS, steppable

# Emits what replaces an equation, and may add arguments for that.
Edit = Callable[[Builder, Eqn, dict[Var, Any]], Sequence[Atom]]

_MOST_UNROLLED = 4


def flatten(search: Search) -> None:
    """Inlines all calls at once, and does away with references, kernels and annotations."""
    case = search.case
    for prepare in (steppable, lambda block: block):
        if search.attempt(partial(_flattened, case, prepare), may_grow=True):
            return


def _flattened(case: Case, prepare: Callable[[Block], Block]) -> Case | None:
    flat = case.with_block(without_calls(prepare(case.block)))
    same = [eqn.op for eqn in flat.block.walk()] == [eqn.op for eqn in case.block.walk()]
    return None if same else flat


def unwrap(search: Search) -> None:
    """Each of these edits removes a wrapper or shortens a loop, so they come to an end."""
    while any(
        search.attempt(partial(_edited, search.case, eqn, edit), may_grow=True)
        for eqn in reversed(search.case.block.eqns)
        for edit in _edits(search, eqn)
    ):
        pass


def _edits(search: Search, eqn: Eqn) -> Iterator[Edit]:
    if eqn.op in CALLS:
        yield _inlined
    elif eqn.op == "cond":
        taken = eqn.attrs["branches"][taken_branch(eqn, search.values[eqn.inputs[0]])]
        yield lambda builder, eqn, _: builder.inline(taken, eqn.inputs[1:])
    elif eqn.op == "while":
        yield partial(_counted, search)
        yield lambda builder, eqn, _: builder.inline(eqn.attrs["body"], _of_body(eqn))
    elif eqn.op == "scan":
        length = eqn.attrs["length"]
        if length > 1:
            yield partial(_part_of_loop, search, 0, length // 2)
            yield partial(_part_of_loop, search, length // 2, length)
        if length > _MOST_UNROLLED:
            yield partial(_part_of_loop, search, 0, length - length // 4)
            yield partial(_part_of_loop, search, length // 4, length)
        elif length:
            yield _unrolled
    elif eqn.op in shards.MAPS:
        yield from (partial(_one_shard, search, at) for at in range(shards.shard_count(eqn)))


def _edited(case: Case, target: Eqn, edit: Edit) -> Case:
    """An edit may change the types of the equation's results, if they are the program's."""
    eqns, more = case.block.eqns, dict[Var, Any]()
    position = eqns.index(target)
    builder = Builder(target.origin)
    results = edit(builder, target, more)
    new: dict[Atom, Atom] = dict(zip(target.outputs, results))
    eqns = (*eqns[:position], *builder.eqns, *substituted(eqns[position + 1 :], new))
    return Case.of(case.inputs | more, eqns, [new.get(x, x) for x in case.block.results])


def _inlined(builder: Builder, eqn: Eqn, _: dict[Var, Any]) -> Sequence[Atom]:
    return builder.inline(eqn.attrs["body"], eqn.inputs)


def _argument(search: Search, like: Atom, value: Any, more: dict[Var, Any]) -> Var:
    if like.type.ref or not search.failure.admits(value):
        raise CannotExpress("the value cannot be passed in")
    param = Var(like.type.plain(), like.name)
    more[param] = value
    return param


def _counted(search: Search, builder: Builder, eqn: Eqn, _: dict[Var, Any]) -> Sequence[Atom]:
    """A `while` as a `scan` of as many iterations."""
    try:
        length = search.recorder.iterations(eqn, [search.values[x] for x in eqn.inputs])
    except UnjaxError as error:
        raise CannotExpress(str(error)) from None
    body, count = eqn.attrs["body"], eqn.attrs["body_nconsts"]
    attrs = {"body": body, "length": length, "num_consts": count, "num_carry": len(eqn.outputs)}
    return builder.emit_all("scan", _of_body(eqn), attrs)


def _of_body(loop: Eqn) -> Sequence[Atom]:
    return loop.inputs[loop.attrs["cond_nconsts"] :]


def _part_of_loop(
    search: Search, start: int, stop: int, builder: Builder, eqn: Eqn, more: dict[Var, Any]
) -> Sequence[Atom]:
    """Some iterations of a `scan`, counted in the order in which they run."""
    consts, carry, xs = split_at(eqn.inputs, eqn.attrs["num_consts"], eqn.attrs["num_carry"])
    if start:
        before = _iterations(scratch := Builder(), eqn, [*consts, *carry], xs, 0, start)
        params = [x for x in dict.fromkeys(eqn.inputs) if isinstance(x, Var)]
        args = [search.values[x] for x in params]
        reached = Recording(search.recorder, scratch.finish(params, ()), args)
        carry = [_argument(search, x, reached[x], more) for x in before[: len(carry)]]
    return _iterations(builder, eqn, [*consts, *carry], xs, start, stop)


def _iterations(
    builder: Builder, eqn: Eqn, leading: Sequence[Atom], xs: Sequence[Atom], start: int, stop: int
) -> Sequence[Atom]:
    if eqn.attrs["reverse"]:
        start, stop = eqn.attrs["length"] - stop, eqn.attrs["length"] - start
    rows = [_rows(builder, x, start, stop) for x in xs]
    return builder.emit_all("scan", [*leading, *rows], {**eqn.attrs, "length": stop - start})


def _rows(builder: Builder, x: Atom, start: int, stop: int) -> Atom:
    rest = x.type.shape[1:]
    return builder.emit(
        "slice",
        x,
        start_indices=(start, *[0] * len(rest)),
        limit_indices=(stop, *rest),
        strides=(1,) * x.type.ndim,
    )


def _unrolled(builder: Builder, eqn: Eqn, _: dict[Var, Any]) -> Sequence[Atom]:
    attrs = eqn.attrs
    consts, carry, xs = split_at(eqn.inputs, attrs["num_consts"], attrs["num_carry"])
    order, rows = -1 if attrs["reverse"] else 1, []
    for turn in range(attrs["length"])[::order]:
        items = [
            builder.emit("squeeze", _rows(builder, x, turn, turn + 1), dimensions=(0,)) for x in xs
        ]
        carry, ys = split_at(builder.inline(attrs["body"], [*consts, *carry, *items]), len(carry))
        rows.append(ys)
    return [*carry, *(builder.emit("stack", *ys, axis=0) for ys in zip(*rows[::order]))]


def _one_shard(
    search: Search, shard: int, builder: Builder, eqn: Eqn, more: dict[Var, Any]
) -> Sequence[Atom]:
    """The body of a map alone, with what one shard got from outside and from the others."""
    body = _without_notes(eqn.attrs["body"])

    def record(_: int, parts: list[Marked]) -> Recording:
        return Recording(search.recorder, body, [part.value for part in parts])

    values = shards.each_shard(eqn, [Marked(search.values[x]) for x in eqn.inputs], record)[shard]

    def received(_: Builder, inner: Eqn) -> Sequence[Atom] | None:
        if not any(x.op in COLLECTIVE_OPS for x in Block((), (inner,), ()).walk()):
            return None
        return [_argument(search, var, values[var], more) for var in inner.outputs]

    alone = rewrite(body, received, nested=False)
    exchanged = tuple(more)
    parts = [_argument(search, x, values[x], more) for x in alone.params]
    closed = Block((*alone.params, *exchanged), alone.eqns, alone.results)
    return builder.inline(closed, [*parts, *exchanged])


def _without_notes(block: Block) -> Block:
    """Outside its map, no value varies along an axis."""

    def copy(builder: Builder, *params: Atom) -> Sequence[Atom]:
        def add(eqn: Eqn) -> Sequence[Atom]:
            builder.origin = eqn.origin
            return builder.emit_all(eqn.op, eqn.inputs, eqn.attrs)

        return builder.inline(steppable(block), params, add)

    return build_block([type.plain() for type in block.param_types], copy)
