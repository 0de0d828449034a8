import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import Primitive
from jax.interpreters import mlir

import unjax
from benchmarks import c_target, chart
from unjax.tools.bench import bench, duration

SMALL = (
    *("oscillator_rk4", "kalman_filter", "arm_jacobian", "viterbi_scores", "option_greeks"),
    *("softmax_cross_entropy", "kmeans", "cartpole_rollout_gradient", "policy_network"),
)


@pytest.mark.parametrize("name", SMALL)
def test_a_workload_matches(name, x64):
    fn, args = c_target.ALL[name]()
    assert "agrees with JAX" in str(unjax.trace(fn, *args).check(*args, target="c"))


def test_the_benchmark_notices_a_wrong_value(monkeypatch):
    negate = Primitive("miscopied_negation")
    negate.def_abstract_eval(lambda x: x)
    mlir.register_lowering(negate, mlir.lower_fun(jnp.negative, multiple_results=False))
    unjax.register(negate.name, lambda x: -1.001 * x)
    monkeypatch.setitem(c_target.ALL, "wrong", lambda: (negate.bind, (np.ones(2, np.float32),)))
    # The benchmark expects a process of its own, and changes these.
    monkeypatch.setenv("UNJAX_CACHE_DIR", "")
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    with pytest.raises(unjax.UnjaxError, match="differs from JAX"):
        c_target.prepare("wrong")


def test_a_live_program_is_timed_beside_the_original():
    x = np.arange(5, dtype=np.float32)
    report = bench(unjax.trace(jnp.cumsum, x), (x,), ("numpy", "c", "jax"), seconds=0)
    assert [line.split()[0] for line in str(report).splitlines()[1:]] == [
        *("numpy", "c", "jax", "jax.jit")
    ]
    for measurement in report.measurements:
        assert measurement.seconds > 0 and list(measurement.results[0]) == [0, 1, 3, 6, 10]


def test_a_text_is_timed_on_random_arguments():
    program = unjax.parse("{ lambda ; a:f32[3]. let b:f32[3] = sin a in (b,) }")
    assert "against numpy" in str(bench(program, targets=("c", "numpy"), seconds=0))


def test_a_64_bit_program_is_timed_outside_64_bit_mode():
    x = np.array([1 + 2.0**-40])
    with jax.enable_x64(True):
        live = unjax.trace(jnp.negative, x)
    text = unjax.parse("{ lambda ; a:f64[1]. let b:f64[1] = neg a in (b,) }")
    for program in (live, text):
        for measurement in bench(program, (x,), ("c", "jax"), seconds=0).measurements:
            assert np.asarray(measurement.results[0]) == -x


def test_a_target_that_refuses_is_named_and_the_others_are_timed():
    program = unjax.trace(jnp.linalg.eigvals, np.eye(2, dtype=np.float32))
    report = bench(program, targets=("c", "numpy"), seconds=0)
    assert [x.target for x in report.measurements] == ["numpy", "jax.jit"]
    assert "cannot be written for the c target" in str(report)
    with pytest.raises(unjax.UnsupportedPrimitiveError, match="eig"):
        bench(program, targets=("c",), seconds=0)


def test_the_command_works_without_jax():
    def command(*flags):
        script = "import sys; sys.modules['jax'] = None; from unjax.cli import main; main()"
        text = "{ lambda ; a:key<fry>[]. let b:u32[2] = random_unwrap a in (b,) }"
        arguments = [sys.executable, "-c", script, "bench", "-", *flags]
        return subprocess.run(arguments, input=text, capture_output=True, text=True)

    heading, *rows, note = command().stdout.splitlines()
    assert heading.split() == ["target", "time", "against", "c", "memory", "compile"]
    assert [row.split()[0] for row in rows] == ["numpy", "c"]
    assert {len(row) for row in rows} == {len(heading)}
    assert note.startswith("note: running the jax target needs JAX")
    alone = command("-t", "jax")
    assert (alone.returncode, "needs JAX" in alone.stderr) == (2, True)


def test_durations_read_well():
    assert list(map(duration, (2.5e-6, 9.9999e-4, 0.0123, 4))) == [
        "2.5 us",
        "1 ms",
        "12.3 ms",
        "4 s",
    ]


def test_the_chart_labels_each_bar():
    svg = chart.bars({"fast": 20.0, "slow": 0.8})
    assert all(f">{label}<" in svg for label in ("fast", "20.0x", "slow", "0.8x"))


def test_a_reference_is_timed_on_a_copy():
    total = jax.new_ref(jnp.zeros(3))

    def accumulate(x):
        total[...] += x
        return total[...]

    report = bench(
        unjax.trace(accumulate, np.ones(3, np.float32)), targets=("numpy", "jax", "c"), seconds=0.01
    )
    assert "numpy" in str(report) and not total[...].any()
