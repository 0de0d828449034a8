"""Saved modules run where there is neither JAX nor unjax, only what their header asks for."""

import importlib
import pickle
import subprocess
import sysconfig
import venv
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest

import unjax
from tests.numpy_target.checks import normal
from tests.programs import PROGRAMS
from tests.support import SHARED, as_numpy, assert_same, needs_shared
from tests.text.test_releases import plain_texts, stored
from unjax.program import loaded_of

OPTIONAL = {"SciPy": "scipy", "ml_dtypes": "ml_dtypes"}


def environment_with(packages, folder):
    """The Python of a new virtual environment, into which these installed packages are linked."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for package in packages:
        home = Path(importlib.import_module(package).__file__).parent
        for part in (home, home.with_suffix(".libs")):
            if part.exists():
                (site / part.name).symlink_to(part)
    return folder / "bin" / "python"


def plain_arguments(program, leaves):
    """In tuples, lists and dictionaries, which unpickle anywhere."""
    remaining, args = map(as_numpy, leaves), []
    for parameter in loaded_of(program).function("numpy").parameters:
        value = parameter.tree.build(remaining)
        args += value if parameter.kind == "*" else [value]
    return args


def assert_run_alone(cases, root):
    """Each case is a program, flat arguments and the expected results."""
    expected = {}
    for label, (program, leaves, results) in cases.items():
        header = program.source("numpy").split('"""')[1]
        packages = ["numpy", *(package for name, package in OPTIONAL.items() if name in header)]
        path = root / "-".join(packages) / f"saved_{label}.py"
        path.parent.mkdir(exist_ok=True)
        program.save(path, "numpy")
        args = plain_arguments(program, leaves)
        path.with_suffix(".args").write_bytes(pickle.dumps((program.name, args)))
        expected[path.with_suffix(".results")] = results
    for folder in {path.parent for path in expected}:
        python = environment_with(folder.name.split("-"), folder / "environment")
        script = Path(__file__).with_name("run_saved.py")
        subprocess.run([python, "-I", "-B", "-W", "error", script, folder], check=True, timeout=300)
    for path, results in expected.items():
        print(path.stem)
        assert_same(pickle.loads(path.read_bytes()), results)
    return {path.stem.removeprefix("saved_"): path.parent.name for path in expected}


def traced(fn, args):
    return unjax.trace(fn, *args), jax.tree.leaves(args), jax.jit(fn)(*args)


@pytest.mark.filterwarnings("ignore::unjax.errors.UnjaxWarning")
def test_whole_programs_need_numpy_alone(tmp_path):
    cases = {name: traced(*build()) for name, build in PROGRAMS.items()}
    assert set(assert_run_alone(cases, tmp_path).values()) == {"numpy"}


def test_other_packages_are_named_when_used(tmp_path):
    weights, x = normal(40, 40), normal(40)
    cases = {
        "weights": traced(lambda x: jax.nn.gelu(weights @ x, approximate=False), [x]),
        "special": traced(jax.scipy.special.gammaln, [x]),
        "narrow": traced(lambda x: x * weights.astype(x.dtype), [x.astype(jax.numpy.bfloat16)]),
        "passed_on": traced(lambda x: x, [x.astype(jax.numpy.bfloat16)]),
    }
    assert assert_run_alone(cases, tmp_path) == {
        "weights": "numpy",
        "special": "numpy-scipy",
        "narrow": "numpy-ml_dtypes",
        "passed_on": "numpy-ml_dtypes",
    }


@needs_shared
def test_texts_of_every_release(tmp_path):
    cases = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", unjax.errors.UnjaxWarning)
        for path in plain_texts(SHARED / "printed" / "versions"):
            if path.stem != "inner_consts":
                program = unjax.parse(path.read_bytes(), jax_version=path.parent.name)
                label = f"{path.stem}_{path.parent.name.replace('.', '_')}"
                cases[label] = program, stored(path, "const", "arg"), stored(path, "out")
        assert len(assert_run_alone(cases, tmp_path)) > 200


def test_arguments_are_converted_or_refused():
    def fn(params, x, n):
        return params["scale"] * x + n

    compiled = unjax.trace(fn, {"scale": np.float32(2)}, normal(3), np.uint8(1)).compile("numpy")
    assert_same(compiled({"scale": 2}, np.arange(3.0), 1), np.float32([1, 3, 5]))
    with pytest.raises(TypeError, match=r"expected float32\[3\], got float64\[4\]"):
        compiled({"scale": 2}, np.arange(4.0), 1)
    with pytest.raises(TypeError, match=r"expected uint8\[\], got float64"):
        compiled({"scale": 2}, np.arange(3.0), 1.5)
    with pytest.raises(OverflowError):
        compiled({"scale": 2}, np.arange(3.0), 300)
