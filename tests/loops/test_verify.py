"""The verifier refuses faulty loop code. Every other test of C shows that it accepts sound code."""

import re
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from unjax.errors import InternalError
from unjax.ir import dtypes
from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import INDEX, Buffer, Pool, strides_of
from unjax.loops.ir.statements import Call, Copy, Let, Loop, Pointer, Repeat, Routine, Store
from unjax.loops.memory.plan import Arena, Memory, padded_bytes
from unjax.loops.transform import rows
from unjax.loops.verify import verify_accesses, verify_memory


def array(*shape, role="temporary", dtype=dtypes.F32):
    return Buffer(dtype, shape, strides_of(shape), role)


def refused(complaint):
    return pytest.raises(InternalError, match=re.escape(complaint))


@pytest.fixture
def pool():
    return Pool()


def element(pool, buffer, *at):
    return scalar.load(pool, buffer, [pool.index(i) for i in at])


def reading(pool, value, over):
    return [Loop(over, [Store(element(pool, array(over.extent), over), value)])]


def test_a_pass_that_changes_a_shared_buffer_gives_an_error_and_no_file(monkeypatch, tmp_path):
    with_lanes = rows._with_lanes

    def in_place(buffer, axis, innermost):
        changed = with_lanes(buffer, axis, innermost)
        buffer.shape, buffer.strides = changed.shape, changed.strides
        return buffer

    monkeypatch.setattr(rows, "_with_lanes", in_place)
    program = unjax.trace(lambda x: jnp.pad(x, 1, mode="edge"), np.ones((17, 9), np.float32))
    with pytest.raises(unjax.UnjaxError, match=r"is indexed from .* a bug in unjax.* report"):
        program.save(tmp_path / "pad.c", "c")
    assert not list(tmp_path.iterdir())
    with refused("is indexed from"):
        program.compile("c")


@pytest.mark.parametrize(
    ("place", "low", "high"),
    [
        (lambda i: i + 1, 1, 17),
        (lambda i: 15 - i, -1, 15),
        (lambda i: index.quotient(i * 3, 2), 0, 24),
        (lambda i: index.remainder(i * 7, 18), 0, 17),
        (lambda i: index.greatest(i * 2 - 1, 0), 0, 31),
        (lambda i: index.least(i - 1, 9), -1, 9),
    ],
)
def test_an_index_out_of_range(pool, place, low, high):
    i = pool.axis(0, 17)
    with refused(f"is indexed from {low} to {high} along axis 0"):
        verify_accesses(reading(pool, element(pool, array(17), place(i)), i))
    verify_accesses(reading(pool, element(pool, array(17), index.clamp(place(i), 0, 16)), i))


def test_a_store_past_the_end_of_a_row(pool):
    store = Store(element(pool, array(4, 9), 0, 9), pool.const(0, dtypes.F32))
    with refused("is indexed from 9 to 9 along axis 1"):
        verify_accesses([store])


def test_an_index_from_data_needs_a_clamp_whatever_bounds_it_claims(pool):
    i = pool.axis(0, 17)
    datum = element(pool, array(17, role="input", dtype=dtypes.I32), i)
    verify_accesses(reading(pool, element(pool, array(9), scalar.clamped(datum, 8)), i))
    claimed = pool.node("to_index", INDEX, [datum], 8, (0, 8))
    with refused("is indexed from -2147483648 to 2147483647"):
        verify_accesses(reading(pool, element(pool, array(9), claimed), i))


def test_a_named_index_has_the_range_of_its_value(pool):
    i, start = pool.axis(0, 17), pool.symbol(INDEX, "start", (0, 0))
    loop = reading(pool, element(pool, array(17), i + start), i)
    with refused("is indexed from 2 to 18"):
        verify_accesses([Let(start, pool.index(2)), *loop])


def test_a_table_that_is_too_short(pool):
    i, entries = pool.axis(0, 17), [pool.const(n, dtypes.F32) for n in range(6)]
    verify_accesses(reading(pool, scalar.pick(i, entries), i))
    unclamped = pool.node("pick", dtypes.F32, [i, pool.node("table", dtypes.F32, entries)])
    with refused("a table of 6 is indexed from 0 to 16"):
        verify_accesses(reading(pool, unclamped, i))


def test_a_tile_that_overruns_its_loop(pool):
    i, tile = pool.axis(0, 17), pool.symbol(INDEX, "tile", (0, 1))
    with refused("the index i runs outside its range"):
        verify_accesses([Loop(tile, [Loop(i, [], span=(tile * 16, tile * 16 + 16))])])


def test_what_belongs_to_a_loop_stays_inside_it(pool):
    i, own, zero = pool.axis(0, 17), array(17), pool.const(0, dtypes.F32)
    with refused("the index i is used outside its loop"):
        verify_accesses([Loop(i, []), Store(element(pool, own, i), zero)])
    with refused("of shape [17] is used outside its loop"):
        verify_accesses([Loop(i, [], locals=(own,)), Store(element(pool, own, 0), zero)])
    with refused("the index i hides that of an outer loop"):
        verify_accesses([Loop(i, [Loop(pool.axis(0, 40), [])])])


def test_copies():
    with refused("is no place for a copy"):
        verify_accesses([Copy(array(17), array(9))])
    with refused("the input array of shape [9] is written"):
        verify_accesses([Copy(array(9, role="input"), array(9))])


def test_calls_of_routines(pool):
    def call(start=8, results=9, room=64):
        inputs, scratch = (Pointer(array(17), pool.index(start)),), array(room, dtype=dtypes.U8)
        return [Call(SimpleNamespace(scratch_bytes=64), inputs, (array(results),), scratch, (9, 9))]

    verify_accesses(call())
    with refused("uses elements 9 to 17"):
        verify_accesses(call(start=9))
    with refused("uses elements 0 to 8"):
        verify_accesses(call(results=8))
    with refused("has 63 of 64 bytes"):
        verify_accesses(call(room=63))


def test_memory_plans(pool):
    own, small = array(100), array(99)
    threaded = [Loop(pool.symbol(INDEX, "chunk", (0, 3)), [], locals=(own,), threads=True)]

    def plan(copies, room):
        return Memory({own: own}, {own: 0}, set(), {own: copies}, room * padded_bytes(own))

    verify_memory(threaded, plan(copies=4, room=4))
    with refused("leaves the workspace"):
        verify_memory(threaded, plan(copies=4, room=3))
    with refused("has fewer copies than there are chunks"):
        verify_memory(threaded, plan(copies=3, room=4))
    with refused("which cannot hold it"):
        verify_memory([], Memory({own: small}))
    with refused("cannot trade places"):
        verify_memory([Copy(own, small, swap=True)], Memory({own: own, small: small}))
    sparse = Buffer(dtypes.F32, (4, 9), (16, 1))
    with refused("has strides (16, 1) that lead out of it"):
        verify_memory([], Memory({sparse: sparse}))


def test_threads_over_tiles_share_no_scratch(pool):
    scratch, result = array(100), array(100)
    place, out = (pool.node("read", dtypes.F32, [pool.index(0)], x) for x in (scratch, result))
    body = [Store(place, pool.const(1, dtypes.F32)), Store(out, place)]
    loop = Repeat(pool.symbol(INDEX, "tile", (0, 3)), body, threads=True)
    homes = {scratch: scratch, result: result}

    def plan(bytes_each, room):
        arenas = {loop: Arena(0, bytes_each, 4)}
        return Memory(
            homes, {scratch: 0}, workspace_bytes=room, arenas=arenas, owners={scratch: loop}
        )

    with refused("is shared by threads that change it"):
        verify_memory([loop], Memory(homes))
    loop.locals = (scratch,)
    verify_memory([loop], plan(448, 4 * 448))
    with refused("leaves its thread's memory"):
        verify_memory([loop], plan(384, 4 * 448))
    with refused("leaves the workspace"):
        verify_memory([loop], plan(448, 3 * 448))


def test_a_product_reads_inside_its_operands(pool):
    x, (i, k) = array(17), pool.axes((15, 3))

    def call(at):
        element = scalar.load(pool, x, [at])
        return [Call(Routine(0, list), (Pointer(x, pool.index(0)),), (), None, (0,), (element,))]

    verify_accesses(call(i + k))
    with refused("is indexed from 0 to 18"):
        verify_accesses(call(i + k * 2))
