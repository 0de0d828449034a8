"""Bounds the stack that a call takes: local arrays, routines, and an allowance for the rest.

What a compiler spills cannot be known here. The allowance gives a place to each named value, load
and constant, of the straight-line code and of the largest nest, as if none shared one.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from enum import IntEnum

from unjax.loops.ir.expr import Buffer, Expr, walk
from unjax.loops.ir.statements import Assign, Call, Let, Loop, Statement
from unjax.loops.ir.uses import operands
from unjax.loops.ir.walks import blocks, everything, local_buffers
from unjax.loops.memory.stack import nests_of
from unjax.loops.schedule import Schedule
from unjax.targets.c.expressions import is_long_math
from unjax.targets.c.outlining import has_nests_apart
from unjax.targets.c.runtime import headers_called
from unjax.targets.c.scalars import cost


class _Form(IntEnum):
    """Of the routines; see UJ_LEAN."""

    FULL, LEAN, SCALAR = range(3)


# The deepest that the routines of a header go, in each form.
_ROUTINE_BYTES = {
    "product.h": (49152, 1536, 768),
    "blocked.h": (57344, 6144, 3072),
    "sort.h": (17920, 2048, 1280),
    "select.h": (512, 512, 256),
    "fft.h": (20480, 6144, 1536),
    "linalg.h": (5120, 1536, 768),
    "spectral.h": (6144, 2048, 1024),
    "lapack.h": (6144, 2048, 1024),
}
_FRAME_BYTES = {True: 2048, False: 768}  # With vectors or not: saved registers, and libm's frames.
_VECTOR_BYTES = 64
_LONGEST_UNROLLED = 16  # A compiler may unroll a loop this short, and hoist all its loads.
_MOST_COPIES = 64


def stack_bytes(schedule: Schedule, arguments: int, vectors: bool) -> tuple[int, int]:
    """Without UNJAX_SMALL_STACK, and with it. Without `vectors`, for a chip that has none."""
    word = 8 if vectors else 4
    straight = [s for body, _ in blocks(schedule.body) for s in body if not isinstance(s, Loop)]
    calls = list(_calls(schedule.body))
    allowance = (
        _FRAME_BYTES[vectors]
        + 2 * word * (arguments + sum(call.count(",") for call in calls))
        + sum(_slot(x, word) for x in _held(straight))
        + max((_spills(nest, word, vectors) for nest in nests_of(schedule.body)), default=0)
    )
    routines = [_ROUTINE_BYTES[x] for x in headers_called("".join(calls))]

    def total(form: _Form, moved: Container[Buffer]) -> int:
        deepest = max((sizes[form if vectors else _Form.SCALAR] for sizes in routines), default=0)
        arrays = _array_bytes(schedule, moved, word, _VECTOR_BYTES if vectors else 8)
        return _rounded(allowance + arrays + deepest, _VECTOR_BYTES)

    return total(_Form.FULL, ()), total(_Form.LEAN, schedule.memory.spare)


def _array_bytes(schedule: Schedule, moved: Container[Buffer], word: int, alignment: int) -> int:
    """A buffer that is elsewhere still has a pointer."""
    memory, nests = schedule.memory, nests_of(schedule.body)

    def total(buffers: Iterable[Buffer]) -> int:
        return sum(
            word
            if x in memory.offsets or x in moved
            else _rounded(x.nbytes, alignment if x.size > 1 else word)
            for x in buffers
            if x.role == "temporary" and x in memory.home
        )

    in_nests = [total(local_buffers([nest])) for nest in nests]
    outside = set(memory.home.values()).difference(local_buffers(nests))
    return total(outside) + (max(in_nests) if has_nests_apart(schedule) else sum(in_nests))


def _rounded(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def _slot(value: Expr, word: int) -> int:
    return max(value.dtype.numpy.itemsize, word) if value.dtype.name != "index" else word


def _held(statements: Sequence[Statement]) -> Iterator[Expr]:
    """The values that these statements, but not those inside them, may keep for later."""
    for s in statements:
        if isinstance(s, Let):
            yield from s.value.args if s.value.op == "table" else [s.symbol]
        elif isinstance(s, Assign) and s.declares:
            yield from s.values
    for x in walk([x for s in statements for x in operands(s)]):
        if x.op == "read" or (x.op == "const" and x.dtype.name != "index"):
            yield x


def _spills(loop: Loop, word: int, vectors: bool, copies: int = 1) -> int:
    own = [s for s in loop.body if not isinstance(s, Loop)]
    held = list(_held(own))
    math = {(x.op, x.dtype) for x in walk([x for s in own for x in operands(s)]) if is_long_math(x)}
    size = sum(_slot(x, 4) for x in held) + sum(cost(*x) * x[1].numpy.itemsize // 2 for x in math)
    if vectors:  # The narrowest type fills a vector.
        narrowest = min((x.dtype.numpy.itemsize for x in held if x.op == "read"), default=4)
        size *= _VECTOR_BYTES // min(narrowest, 4)
    inner = 0
    for s in loop.body:
        if isinstance(s, Loop):
            extent = s.variable.likely_extent
            is_unrolled = extent <= _LONGEST_UNROLLED and not (vectors and s.simd)
            inner += _spills(s, word, vectors, min(copies * extent**is_unrolled, _MOST_COPIES))
    return size * copies + inner + word


def _calls(body: list[Statement]) -> Iterator[str]:
    for s in everything(body):
        if isinstance(s, Call):
            yield "".join(s.routine.render(["x"] * len(s.inputs), ["y"] * len(s.outputs), "s", str))
