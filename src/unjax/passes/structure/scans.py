"""Rolls repeated layers into a `scan`, for a target that compiles its loops.

    a = f(x, w0); b = f(a, w1); y = f(b, w2)   ->   y = scan(f, x, rows(w0, w1, w2))

Unrolled steps can be fused with one another, so it leaves those that would gain from that.
"""

from collections.abc import Sequence, Set
from functools import partial
from typing import Any

import numpy as np

from unjax.analysis.likeness import Likeness
from unjax.ir import Atom, Block, Const, Eqn, Type, Var, dtypes, shared_length
from unjax.ir.compare import Fingerprints
from unjax.ir.sizes import likely
from unjax.ops.builder import Builder
from unjax.ops.handover import credit_twin
from unjax.ops.rewrite import rewrite
from unjax.ops.structure import operands_of, results_of
from unjax.passes.idioms import apply_idioms
from unjax.passes.structure.loops import Column, Loop
from unjax.passes.structure.roll import roll_loops

# Nothing is fused across these anyway.
_BARRIERS = ("dot_general", "conv_general_dilated", "fft", "sort", "scan", "while")
_FEWEST_STEPS = 24  # In all the iterations after the first. Fewer are no shorter as a loop.
_LARGEST_IN_CACHE = 1024  # Elements. Storing such arrays between steps costs next to nothing.
_SMALLEST_POINTED_AT = 5  # Elements. Smaller operands are copied into one array.


def roll_into_scans(block: Block) -> Block:
    has_lists = any(eqn.op == "concatenate" and len(eqn.inputs) > 2 for eqn in block.walk())
    stacked = apply_idioms(block, ["stack"]) if has_lists else block
    stacks = {eqn.inputs for eqn in stacked.walk() if eqn.op == "stack" and not eqn.attrs["axis"]}
    wanted = partial(_is_wanted, set(block.params), stacks)
    rolled = roll_loops(stacked, wanted, exact=True)
    return block if rolled is stacked else rewrite(rolled, _as_scan)


def _is_wanted(
    arguments: Set[Atom],
    stacks: Set[Column],
    loop: Loop,
    likeness: Likeness,
) -> bool:
    run = loop.run
    steps, count = run.iterations[0], len(run.iterations)
    if not run.initial or (count - 1) * sum(map(likeness.weight, steps)) < _FEWEST_STEPS:
        return False
    largest = max(likely(x.type.size) for eqn in steps for x in eqn.outputs)
    if largest > _LARGEST_IN_CACHE and not any(eqn.op in _BARRIERS for eqn in steps):
        return False
    # Anything else would have to be copied into an array of rows, or out of one.
    if not all(type(x) is Const or x in arguments for column in loop.columns for x in column):
        return False
    if any(loop.series(link) not in stacks for link in loop.escaping):
        return False
    return _is_one_body([loop.body(at, loop.escaping) for at in range(count)])


def _is_one_body(bodies: Sequence[Block]) -> bool:
    """Whether they differ only in numbers, and in where they slice, by even steps."""

    def types(body: Block) -> list[Any]:
        atoms = (*body.params, *(x for eqn in body.eqns for x in (*eqn.inputs, *eqn.outputs)))
        return [(type(x), x.type.plain()) for x in atoms]

    if any(types(body) != types(bodies[0]) for body in bodies[1:]):
        return False
    describe = Fingerprints().of_attr
    for versions in zip(*(body.eqns for body in bodies)):
        is_same = len({describe(tuple(eqn.attrs.values())) for eqn in versions}) == 1
        if (not is_same or versions[0].op == "index") and _starts(versions) is None:
            return False
    return True


def _starts(versions: Sequence[Eqn]) -> list[tuple[int, int]] | None:
    """For slices: on each axis, where the first one starts, and how far each next one moves."""
    if versions[0].op == "index":
        starts = [[getattr(x, "start", x) for x in eqn.attrs["key"]] for eqn in versions]
    elif versions[0].op == "slice" and all(set(x.attrs["strides"]) == {1} for x in versions):
        starts = [eqn.attrs["start_indices"] for eqn in versions]
    else:
        return None
    moves = np.diff(starts, axis=0)
    is_even = (moves == moves[0]).all() and np.max(starts) < 1 << 30
    return list(zip(starts[0], moves[0].tolist())) if is_even else None


def _as_scan(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    if eqn.op == "stack":
        source = builder.producer(eqn.inputs[0], "unstack")
        is_undone = source and source.outputs == eqn.inputs and source.attrs == eqn.attrs
        return source.inputs if source and is_undone else None
    if eqn.op != "repeat":
        return None
    (consts, carry, rows), bodies = operands_of(eqn), eqn.attrs["bodies"]
    body, tables = _merged(bodies, len(consts))
    xs = [*(_as_rows(builder, column) for column in zip(*rows)), *tables]
    attrs = {
        "body": body,
        "length": len(bodies),
        "num_consts": len(consts),
        "num_carry": 1 + len(carry),
        "function": _name_of(bodies),
    }
    _, *results = builder.emit_all("scan", [*consts, Const.of(0, dtypes.I32), *carry, *xs], attrs)
    columns = [builder.emit_all("unstack", [x], {"axis": 0}) for x in results[len(carry) :]]
    assert len(columns) == len(results_of(eqn).rows[0])
    return [*results[: len(carry)], *(x for row in zip(*columns) for x in row)]


def _as_rows(builder: Builder, column: Sequence[Atom]) -> Atom:
    constants, first = [x for x in column if isinstance(x, Const)], column[0].type
    stacked = Type(first.dtype, (len(column), *first.shape))
    if len(constants) == len(column):
        name = constants[0].name and constants[0].name.rpartition("_")[2]
        return Const(np.stack([x.value for x in constants]), stacked, name)
    if constants or likely(first.size) < _SMALLEST_POINTED_AT or first.dtype.kind not in "biufc":
        return builder.emit("stack", *column, axis=0)
    return builder.emit("rows", *column, types=[stacked])


def _merged(bodies: Sequence[Block], const_count: int) -> tuple[Block, list[Atom]]:
    """One body, which also carries a counter and takes the numbers that differ; their tables."""
    builder, counter = Builder(), Var(Type(dtypes.I32))
    numbers: dict[tuple[Atom, ...], Var] = {}
    values: dict[Atom, Atom] = {}
    for versions in zip(*(body.eqns for body in bodies)):
        eqn, inputs = versions[0], []
        for twin in versions[1:]:
            credit_twin(eqn, twin)
        builder.origin = eqn.origin
        for column in zip(*(x.inputs for x in versions)):
            if isinstance(column[0], Var) or len(set(column)) == 1:
                inputs.append(values.get(column[0], column[0]))
            else:
                inputs.append(numbers.setdefault(column, Var(column[0].type.plain())))
        starts = _starts(versions)
        if starts and (eqn.op == "index" or any(move for _, move in starts)):
            values[eqn.output] = _moving_slice(builder, eqn, inputs[0], starts, counter)
        else:
            builder.append(Eqn(eqn.op, tuple(inputs), eqn.outputs, eqn.attrs, eqn.origin))
    first = bodies[0]
    params = (*first.params[:const_count], counter, *first.params[const_count:], *numbers.values())
    following = builder.emit("add", counter, Const.of(1, dtypes.I32))
    body = builder.finish(params, [following, *(values.get(x, x) for x in first.results)])
    return body, [_as_rows(builder, column) for column in numbers]


def _moving_slice(
    builder: Builder, eqn: Eqn, array: Atom, starts: Sequence[tuple[int, int]], counter: Var
) -> Atom:
    positions: list[Atom] = []
    for start, move in starts:
        first, step = Const.of(start, dtypes.I32), Const.of(move, dtypes.I32)
        positions.append(
            builder.emit("add", builder.emit("mul", counter, step), first) if move else first
        )
    shape, key = eqn.output.type.shape, eqn.attrs.get("key")
    sizes = shape if key is None else [1 if type(x) is int else x.stop for x in key]
    part = builder.emit("dynamic_slice", array, *positions, slice_sizes=sizes)
    return builder.emit("reshape", part, new_sizes=shape)


def _name_of(bodies: Sequence[Block]) -> str:
    """That of the function which each iteration is one call of."""
    calls = [[id(frame.call) for frame in eqn.origin.frames] for eqn in bodies[1].eqns]
    depth = shared_length(calls)
    others = {frame.call for eqn in bodies[0].eqns for frame in eqn.origin.frames}
    own = (frame.call for frame in bodies[1].eqns[0].origin.frames[:depth][::-1])
    return next((call.name for call in own if call.name and call not in others), "step")
