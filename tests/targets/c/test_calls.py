"""Calling compiled C from Python."""

import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.harness.standalone import run
from tests.support import assert_same
from unjax.errors import ArgumentError
from unjax.ir import Type, dtypes
from unjax.program import loaded_of
from unjax.targets.c.build import build_library
from unjax.targets.c.load import load_kernel
from unjax.targets.record import find_target


def affine(x, scale, count):
    return x * scale + count


X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(scope="module")
def program():
    return unjax.trace(affine, X, np.float32(2), np.int32(1))


@pytest.fixture(scope="module")
def compiled(program):
    return program.compile("c")


def misaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "x",
    [
        X[::-1, ::-1],
        np.asfortranarray(X),
        np.broadcast_to(X[0], X.shape),
        np.repeat(X, 2, 1)[:, ::2],
        misaligned(X),
        X.astype(np.float64),
        X.astype(">f4"),
        X.tolist(),
    ],
    ids=["reversed", "fortran", "broadcast", "strided", "misaligned", "float64", "swapped", "list"],
)
def test_arrays_in_any_layout(compiled, x):
    assert_same(compiled(x, 2.0, 1), np.float32(x) * 2 + 1, 0)


@pytest.mark.parametrize("wrap", [int, np.int32, np.array, jnp.asarray])
def test_jax_arrays_and_numbers(compiled, wrap):
    assert_same(compiled(jnp.asarray(X), 3, wrap(5)), X * 3 + 5, 0)


def test_a_jax_array_on_several_devices(compiled):
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("i",))
    spread = jax.device_put(X, jax.NamedSharding(mesh, jax.P(None, "i")))
    assert_same(compiled(spread, 1.0, 0), X, 0)


def test_narrow_floats_and_keys():
    def fn(x, key):
        return x + x, jax.random.split(key)

    args = jnp.asarray(X, jnp.bfloat16), jax.random.key(1)
    compiled = unjax.trace(fn, *args).compile("c")
    assert_same(compiled(*args), fn(*args))
    assert_same(compiled(np.asarray(args[0]), np.uint32([0, 1])), fn(*args))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((X.T, 1.0, 1), r"x: expected float32\[3,4\], got float32\[4,3\]"),
        ((X.ravel(), 1.0, 1), r"x: expected float32\[3,4\], got float32\[12\]"),
        ((X * 1j, 1.0, 1), r"x: expected float32\[3,4\], got complex64\[3,4\]"),
        ((1.0, 1.0, 1), r"x: expected float32\[3,4\], got float64\[\]"),
        ((X, 1.0, 1.5), r"count: expected int32\[\], got float64"),
        ((X, 1.0, 2**40), "count: expected .* outside its range"),
        ((X, 1.0, np.int64(2**40)), "count: expected .* outside its range"),
        ((X, None, 1), "scale: expected .* got NoneType"),
        ((X, "1.0", 1), "scale: expected"),
        (([[1.0], [1.0, 2.0]], 1.0, 1), "x: expected .* got list"),
        ((X, 1.0), "count"),
    ],
)
def test_wrong_arguments_are_named(program, args, message):
    kernel = find_target("c").load(loaded_of(program).function())
    with pytest.raises(ArgumentError, match=message):
        kernel(*args)


def test_a_call_holds_on_to_nothing(compiled):
    x = X.copy()
    before = sys.getrefcount(x)
    result = weakref.ref(compiled(x, 1.0, 1))
    with pytest.raises(ArgumentError):
        compiled(x, None, 1)
    gc.collect()
    assert result() is None
    assert sys.getrefcount(x) == before


def test_large_results_are_reused_only_once_nothing_refers_to_them():
    x = np.ones(1 << 16, np.float32)
    compiled = unjax.trace(lambda x, y: x + y, x, 0.0).compile("c")
    views = [compiled(x, float(step))[::2] for step in range(6)]
    assert [view.max() for view in views] == [1, 2, 3, 4, 5, 6]
    addresses = {view.ctypes.data for view in views}
    del views
    assert compiled(x, 0.0).ctypes.data in addresses


def test_calls_from_several_threads_do_not_share_a_workspace():
    def fn(x):
        return jnp.sort(jnp.cumsum(x)[::-1] % 1009)[::997]

    inputs = [np.arange(40_000, dtype=np.int32) % (7 + i) for i in range(8)]
    compiled = unjax.trace(fn, inputs[0]).compile("c")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(compiled, inputs * 10))
    assert_same(results, list(map(jax.jit(fn), inputs)) * 10)


def test_other_threads_run_during_a_call():
    source = """
        int unjax_entry(void *const *p) {
            volatile int *flags = p[0];
            flags[0] = 1;
            for (long long spins = 0; spins < 20000000000; spins++)
                if (flags[1]) return 0;
            return 1;
        }
    """
    flags, finished = np.zeros(2, np.int32), threading.Event()
    wait = load_kernel(
        build_library(source), [Type(dtypes.I32, (2,), ref=True)], [], 0, failures={1: "no answer"}
    )

    def answer():
        while not (flags[0] or finished.wait(0.001)):
            pass
        flags[1] = 1

    threading.Thread(target=answer).start()
    try:
        assert wait(flags) == ()
    finally:
        finished.set()
    with pytest.raises(ArgumentError, match="changed in place"):
        wait([0, 1])


FORKING = """
import os, signal
from unjax.targets.c.build import build_library
count = build_library('''int count(void) { int n = 0;
#pragma omp parallel for reduction(+ : n)
for (int i = 0; i < 100; i++) n++;
return n; }''').count
count()
if os.fork() == 0:
    signal.alarm(20)
    os._exit(count())
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_parallel_loops_finish_in_a_forked_process():
    assert run(sys.executable, "-c", FORKING).strip() == b"100"


def test_a_status_raises_its_message():
    source = "int unjax_entry(void *const *p) { return *(int *)p[0]; }"
    kernel = load_kernel(
        build_library(source), [Type(dtypes.I32)], [], 0, failures={1: "first", 2: "second"}
    )
    with pytest.raises(RuntimeError, match="second"):
        kernel(2)
