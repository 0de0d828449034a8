"""Saved modules run where there is neither JAX nor unjax, only what their header asks for."""

import importlib
import pickle
import subprocess
import sysconfig
import venv
from pathlib import Path

import jax
import numpy as np
import pytest

import unjax
from tests.programs import PROGRAMS
from tests.read.text.test_releases import plain_texts, stored
from tests.support import SHARED, as_numpy, assert_same, needs_shared, saved_function
from tests.targets.numpy.checks import normal
from tests.test_programs import expected, traced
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
    for parameter in loaded_of(program).function().parameters:
        value = parameter.tree.build(remaining)
        args += value if parameter.kind == "*" else [value]
    return args


def run_alone(cases, root):
    """For each program and its flat arguments, the packages that it asks for and its results."""
    needs = {}
    for label, (program, leaves) in cases.items():
        path = root / f"saved_{label}.py"
        program.save(path, "numpy")
        path.with_suffix(".args").write_bytes(
            pickle.dumps((program.name, plain_arguments(program, leaves)))
        )
        header = path.read_text().split('"""')[1]
        needs[label] = ("numpy", *(package for name, package in OPTIONAL.items() if name in header))
    for packages in set(needs.values()):
        python = environment_with(packages, root / "-".join(packages))
        modules = [f"saved_{label}" for label in cases if needs[label] == packages]
        script = Path(__file__).with_name("run_saved.py")
        command = [python, "-I", "-B", "-W", "error", script, root, *modules]
        subprocess.run(command, check=True, timeout=300)
    return needs, {x: pickle.loads((root / f"saved_{x}.results").read_bytes()) for x in cases}


@pytest.mark.filterwarnings("ignore::unjax.errors.UnjaxWarning")
def test_whole_programs_need_numpy_alone(tmp_path):
    cases = {name: (traced(name)[2], jax.tree.leaves(traced(name)[1])) for name in PROGRAMS}
    needs, results = run_alone(cases, tmp_path)
    assert set(needs.values()) == {("numpy",)}
    for name in PROGRAMS:
        assert_same(results[name], expected(name))


def test_other_packages_are_named_when_used(tmp_path):
    weights, x = normal(40, 40), normal(40)
    narrow = x.astype(jax.numpy.bfloat16)
    cases = {
        "weights": (lambda x: jax.nn.gelu(weights @ x, approximate=False), x, ()),
        "special": (jax.scipy.special.gammaln, x, ("scipy",)),
        "narrow": (lambda x: x * weights.astype(x.dtype), narrow, ("ml_dtypes",)),
        "passed_on": (lambda x: x, narrow, ("ml_dtypes",)),
    }
    programs = {label: (unjax.trace(fn, x), [x]) for label, (fn, x, _) in cases.items()}
    needs, results = run_alone(programs, tmp_path)
    for label, (fn, x, packages) in cases.items():
        assert needs[label] == ("numpy", *packages)
        assert_same(results[label], jax.jit(fn)(x))


@needs_shared
@pytest.mark.filterwarnings("ignore::unjax.errors.UnjaxWarning")
def test_texts_of_every_release(tmp_path):
    paths = {
        f"{path.stem}_{path.parent.name.replace('.', '_')}": path
        for path in plain_texts(SHARED / "printed" / "versions")
        if path.stem != "inner_consts"
    }
    cases = {
        label: (
            unjax.parse(path.read_bytes(), jax_version=path.parent.name),
            stored(path, "const", "arg"),
        )
        for label, path in paths.items()
    }
    _, results = run_alone(cases, tmp_path)
    assert len(results) > 200
    for label, path in paths.items():
        # The releases disagree among themselves on where a bfloat16 product is rounded.
        tolerance = 2**-8 if path.stem == "literals" else None
        assert_same(results[label], stored(path, "out"), tolerance)


def test_arguments_are_converted_or_refused():
    def fn(params, x, n):
        return params["scale"] * x + n

    program = unjax.trace(fn, {"scale": np.float32(2)}, normal(3), np.uint8(1))
    saved = saved_function(program, "numpy")
    assert_same(saved({"scale": 2}, np.arange(3.0), 1), np.float32([1, 3, 5]))
    with pytest.raises(TypeError, match=r"expected float32\[3\], got float64\[4\]"):
        saved({"scale": 2}, np.arange(4.0), 1)
    with pytest.raises(TypeError, match=r"expected uint8\[\], got float64"):
        saved({"scale": 2}, np.arange(3.0), 1.5)
    with pytest.raises(OverflowError):
        saved({"scale": 2}, np.arange(3.0), 300)
