import jax
import pytest

import unjax
from tests.harness.processes import example
from tests.support import assert_matches, assert_same


@pytest.mark.parametrize("name", ["classifier", "data_parallel", "vae", "advi", "private_sgd"])
def test_example_learns_with_its_decompiled_step(name, monkeypatch, capsys):
    module = example(name, monkeypatch)
    params, losses = module.main()  # It checks the JAX output against the original.
    assert losses[-1] < 0.75 * losses[0]
    assert "def train_step(params, " in capsys.readouterr().out

    args = (params, *module.batch(0))
    assert_matches(module.train_step, *args, target="numpy", tolerance=1e-4)


def test_data_parallel_step_is_the_plain_step(monkeypatch):
    plain, parallel = example("classifier", monkeypatch), example("data_parallel", monkeypatch)
    args = (plain.initial_params(), *plain.batch(0))
    decompiled = unjax.trace(parallel.train_step, *args).compile()
    assert_same(decompiled(*args), jax.jit(plain.train_step)(*args))
