"""How threads share work, on a clock and with thread numbers that the test sets."""

import jax.numpy as jnp
import pytest
from jax import lax

import unjax
from tests.harness.standalone import BUILDS, STRICT, assert_sound, build_named, require, run
from tests.targets.numpy.checks import normal
from unjax.targets.c.runtime import link

_FAKE_OPENMP = """
#include <stdio.h>
static double now;
static int thread;
double omp_get_wtime(void) { return now; }
int omp_get_thread_num(void) { return thread; }
"""


def output_of(main, folder):
    source = link(main) + _FAKE_OPENMP + main
    options = [*STRICT, "-D_OPENMP=1", "-Wno-unused", "-o", folder / "main", "-xc", "-"]
    run(require("gcc"), *options, input=source.encode())
    return run(folder / "main").decode().split()


@pytest.mark.parametrize(("with_threads", "most"), [(0.5, 0.51), (1.5, 1.07), (100, 1.07)])
def test_a_paced_loop_loses_little_where_threads_do_not_pay(with_threads, most, tmp_path):
    main = f"""int main(void) {{
        for (int step = 0; step < 100000; step++) {{
            UJ_START_RUN(pace);
            now += pace.uses_threads ? {with_threads} : 1;
            UJ_END_RUN(pace);
        }}
        printf("%f", now / 100000);
    }}"""
    assert float(output_of(main, tmp_path)[0]) < most


@pytest.mark.parametrize("tasks", [2, 7, 1000])
def test_each_task_is_claimed_once(tasks, tmp_path):
    """Of three threads, the last never comes."""
    main = f"""int main(void) {{
        uj_shares shares = {{{tasks}, {{0}}}};
        uj_claim claims[2] = {{{{0, 0, 0}}, {{0, 0, 0}}}};
        for (int turn = 0; turn < 2 * {tasks}; turn++) {{
            thread = turn % 2;
            if (uj_claim_task(&shares, 3, &claims[thread])) printf("%zu ", claims[thread].task);
        }}
    }}"""
    assert sorted(map(int, output_of(main, tmp_path))) == list(range(tasks))


@pytest.mark.parametrize("build", BUILDS)
def test_short_steps_of_a_long_loop_are_paced(build):
    def fn(x):
        return lax.fori_loop(0, 70, lambda _, x: jnp.sin(jnp.roll(x, 1)) + x.mean(), x)

    assert "UJ_START_RUN(pace);" in unjax.trace(fn, normal(20_000)).source("c")
    assert_sound(fn, normal(20_000), **build_named(build))
