"""Updates in place and freed temporaries: they save memory, and never change a value."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.support import assert_same
from tests.targets.numpy.checks import assert_like_jax, assert_own_memory, frozen, normal
from unjax.evaluate import evaluate_block
from unjax.read.live import trace_function

SIDE = 6


def peak_in_arrays(fn, x, *others):
    """The most memory that a call takes, as a multiple of its first argument's."""
    compiled = unjax.trace(fn, x, *others).compile("numpy")
    tracemalloc.start()
    result = compiled(x, *others)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same(result, jax.jit(fn)(x, *others))
    return peak / x.nbytes


def test_a_chain_holds_few_temporaries():
    def fn(x):
        for _ in range(10):
            x = jnp.sin(x)
            x = x * x + x.sum(0) / 1000
        return x

    assert peak_in_arrays(fn, normal(600, 600)) < 3.5


def test_small_results_do_not_keep_large_arrays_alive():
    def fn(x):
        totals = []
        for _ in range(8):
            x = jnp.cos(x)
            totals.append(x.max(0))
        return totals

    assert peak_in_arrays(fn, normal(600, 600)) < 3.5


def test_loops_update_one_copy():
    def swap_rows(i, x):
        upper, lower = x[i], x[i + 1]
        return lax.cond(i % 2 == 0, lambda: x.at[i].set(lower).at[i + 1].set(upper), lambda: x)

    def fn(x):
        def sweep(state):
            return lax.fori_loop(0, 5, swap_rows, state[0]).at[0, 0].add(1), state[1] + 1

        return lax.while_loop(lambda state: state[1] < 3, sweep, (x, 0))

    assert peak_in_arrays(fn, normal(600, 600)) < 1.2


def test_a_convolution_does_not_copy_all_its_windows_at_once():
    def fn(x, kernel):
        return lax.conv(x, kernel, (1, 1), "SAME")

    assert peak_in_arrays(fn, normal(100, 8, 32, 32), normal(2, 8, 5, 5) / 20) < 5


def test_a_waiting_reader_sees_the_old_values():
    def fn(x):
        y = jnp.sin(x)
        before = y.sum()
        return y.at[0].set(9.0), before

    assert_like_jax(fn, normal(4))


def test_carries_that_trade_places():
    def fn(x, y):
        def step(state, value):
            a, b, c = state
            return (b.at[0].add(value), a, a), c

        return lax.scan(step, (x, y, x), jnp.arange(4.0), reverse=True)

    assert_like_jax(fn, normal(3), normal(3, seed=1))


def random_steps(rng, values, depth):
    """Adds to some square arrays views, updates, loops and branches of them."""

    def pick():
        return values[-1 - min(rng.geometric(0.5) - 1, len(values) - 1)]

    def nested(count):
        seed, outer = rng.integers(1 << 30), [pick()]
        return lambda *xs: tuple(
            random_steps(np.random.default_rng(seed), [*outer, *xs], depth - 1)[-count:][::-1]
        )

    def loop():
        body = nested(3)
        carry, ys = lax.scan(
            lambda c, _: (lambda a, b, y: ((a, b), y))(*body(*c)), (pick(), pick()), length=2
        )
        return [ys[0], *carry]

    def repeat():
        body, count = nested(2), int(rng.integers(3))
        state = 0, (pick(), pick())
        return lax.while_loop(lambda s: s[0] < count, lambda s: (s[0] + 1, body(*s[1])), state)[1]

    def call_twice():
        function = jax.jit(nested(2))
        return function(*function(pick(), pick()))

    moves = [
        lambda: [pick()],
        lambda: [pick().T],
        lambda: [pick()[::-1]],
        lambda: [pick() + pick()],
        lambda: [jnp.broadcast_to(pick()[1], (SIDE, SIDE))],
        lambda: [pick().at[rng.integers(SIDE)].set(pick()[2])],
        lambda: [pick().at[np.array([0, 3, 0])].add(pick()[:3])],
        lambda: [lax.dynamic_update_slice(pick(), pick()[:2, 1:], (pick()[0, 0] % 3, 0))],
    ]
    if depth:
        moves += [loop, repeat, call_twice]
        moves.append(lambda: lax.cond(pick()[1, 1] % 2 == 0, nested(2), nested(2), pick(), pick()))
    values = list(values)
    for _ in range(rng.integers(1, 6)):
        values += moves[rng.integers(len(moves))]()
    return values


def assert_random_program_is_safe(seed):
    def fn(x, y):
        rng = np.random.default_rng(seed)
        return random_steps(rng, random_steps(rng, [x, y, x * y], 2), 1)[-3:]

    args = [frozen(x) for x in np.random.default_rng(seed).integers(0, 99, (2, SIDE, SIDE), "i4")]
    got = unjax.trace(fn, *args).compile("numpy")(*args)
    assert_same(got, evaluate_block(trace_function(fn, args).body, args))
    assert_own_memory(got, args)


@pytest.mark.parametrize("seed", range(25))
def test_random_programs_of_views_and_updates(seed):
    assert_random_program_is_safe(seed)
