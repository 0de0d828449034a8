"""Programs and compiled functions reach other processes."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests import programs
from tests.calling.test_modules import KEY, X, net
from tests.calling.test_state import accumulate, counter
from tests.support import TARGETS, as_numpy, assert_same, every_target, import_file

W = np.random.default_rng(0).normal(size=(4, 5000)).astype(np.float32)


def again(value):
    return pickle.loads(pickle.dumps(value))


def layer(x, how="max"):
    return {"y": getattr(jnp, how)(jax.nn.relu(x @ W))}


def test_a_program_writes_the_same_files(tmp_path):
    program = unjax.trace(layer, X, "sum")
    data = pickle.dumps(program)
    assert len(data) < 1.5 * W.nbytes
    other = again(pickle.loads(data))
    assert [other.source(x) for x in TARGETS] == [program.source(x) for x in TARGETS]
    other.save(tmp_path / "layer.py", "numpy", weights="layer.safetensors")
    assert_same(import_file(tmp_path / "layer.py").layer(X), layer(X, "sum"))
    assert "agrees" in str(other.check(target="c"))
    assert copy.deepcopy(program).check().reference == "JAX"


def test_a_parsed_text_is_pickled():
    program = unjax.parse(str(jax.make_jaxpr(jnp.cumsum)(X)))
    assert_same(again(program).compile("numpy")(X), np.cumsum(X))


@pytest.mark.filterwarnings("ignore::unjax.UnjaxWarning")
@pytest.mark.parametrize("name", programs.PROGRAMS)
def test_whole_programs_are_pickled(name):
    fn, args = programs.PROGRAMS[name]()
    program = unjax.trace(fn, *args)
    assert again(program).source() == program.source()


@every_target
def test_a_compiled_function_keeps_modules_and_state(target):
    model = again(unjax.trace(lambda m, x, k: (m, m(x, k)), net(), X, KEY).compile(target))
    returned, y = model(net(1), X, KEY)

    def arrays(leaf):
        return as_numpy(leaf) if hasattr(leaf, "shape") else leaf

    assert_same([y, jax.tree.map(arrays, returned)(X, KEY)], [net(1)(X, KEY)] * 2)
    with pytest.raises(unjax.UnjaxError, match="inference is baked in"):
        model(eqx.nn.inference_mode(net()), X, KEY)
    ours, theirs = counter(), counter()
    step = again(unjax.trace(accumulate, ours, X[None]).compile(target))
    assert_same([step(ours, X[None]), ours], [accumulate(theirs, X[None]), theirs])


def test_workers_run_each_target():
    program = unjax.trace(lambda model, x, key: model(x, key), net(), X, KEY)
    layers = [{"weight": x.weight, "bias": x.bias} for x in net().mlp.layers]
    arguments = {"mlp": {"layers": layers}}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for target in TARGETS:
            got = pool.submit(program.compile(target), arguments, X, jax.random.key_data(KEY))
            assert_same(got.result(), net()(X, KEY))


def test_a_worker_for_c_imports_no_jax():
    data = pickle.dumps(unjax.trace(layer, X, "sum").compile("c"))
    script = (
        "import pickle, sys; f = pickle.loads(sys.stdin.buffer.read()); "
        f"print(f({X.tolist()})['y'], 'jax' in sys.modules)"
    )
    y, has_jax = subprocess.check_output([sys.executable, "-c", script], input=data).split()
    assert (float(y), has_jax) == (pytest.approx(float(layer(X, "sum")["y"]), 1e-4), b"False")


def test_a_callback_is_pickled_by_its_name_or_refused_by_it():
    def calling(callback):
        return unjax.trace(lambda x: jax.pure_callback(callback, x, x), X)

    def local_double(x):
        return x * 2

    assert_same(again(calling(np.negative).compile("numpy"))(X), -X)
    for value in (calling(local_double), calling(local_double).compile("numpy")):
        with pytest.raises(pickle.PicklingError, match=r"test_pickling.py:\d+ .*local_double"):
            pickle.dumps(value)
