"""Loops for decompositions, written as in `jax.lax`. A body may use values from outside it."""

from collections.abc import Callable, Sequence

from unjax.decompose.value import Value, building, constant, current_scope, emit_all
from unjax.ir import Block, Type, Var, dtypes
from unjax.ops.builder import Builder

Body = Callable[..., Sequence[Value]]


def trace(body: Body, types: Sequence[Type]) -> tuple[Block, list[Value]]:
    """The block that `body` builds, and the outer values that its leading parameters stand for."""
    # The equation that holds the block has the calls that led to it.
    builder = Builder(current_scope().builder.origin._replace(stack=()))
    params = [Var(type.plain()) for type in types]
    with building(builder) as scope:
        results = [scope.atom(x) for x in body(*map(Value, params))]
    captured = scope.captured.values()
    block = builder.finish([var for _, var in captured] + params, results)
    return block, [value for value, _ in captured]


def while_loop(test: Callable[..., Value], body: Body, start: Sequence[Value]) -> list[Value]:
    """`test` and `body` take the state as separate arguments."""
    types = [x.type for x in start]
    test_block, test_extra = trace(lambda *state: [test(*state)], types)
    body_block, body_extra = trace(body, types)
    return emit_all(
        "while",
        *test_extra,
        *body_extra,
        *start,
        cond_nconsts=len(test_extra),
        cond=test_block,
        body_nconsts=len(body_extra),
        body=body_block,
    )


def scan(
    body: Body, start: Sequence[Value], xs: Sequence[Value], length: int, reverse: bool = False
) -> list[Value]:
    """`body(*state, *slices)` gives the next state and then the values to stack, as this does."""
    types = [x.type for x in start] + [Type(x.dtype, x.shape[1:]) for x in xs]
    block, extra = trace(body, types)
    return emit_all(
        "scan",
        *extra,
        *start,
        *xs,
        body=block,
        length=length,
        reverse=reverse,
        num_consts=len(extra),
        num_carry=len(start),
    )


def fori_loop(count: int, body: Body, start: Sequence[Value]) -> list[Value]:
    """`body(index, *state)` gives the next state."""

    def step(index: Value, *state: Value) -> list[Value]:
        return [index + 1, *body(index, *state)]

    return scan(step, [constant(0, dtypes.I32), *start], (), count)[1:]
