"""Comparing generated code with JAX itself."""

import importlib.util
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import ml_dtypes
import numpy as np
import pytest
from ruff.__main__ import find_ruff_bin

import unjax
from unjax.targets import record
from unjax.targets.arguments import for_numpy

TARGETS = tuple(name for name, target in record.TARGETS.items() if target.can_run)
ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")
NO_TORCH = "these need PyTorch; install its CPU build into .venv-*, as README.md says"
needs_torch = pytest.mark.skipif("torch" not in TARGETS, reason=NO_TORCH)


def on_targets(*names):
    """Runs a test on each of these. Without PyTorch, that case is skipped."""
    marked = [pytest.param(x, marks=needs_torch) if x == "torch" else x for x in names]
    return pytest.mark.parametrize("target", marked)


def runnable(*names):
    return [name for name in names if name in TARGETS]


every_target = on_targets(*record.TARGETS)
python_targets = on_targets("jax", "numpy", "torch")
eager_targets = on_targets("numpy", "torch")

_modules = itertools.count()


def as_numpy(value):
    """An array of any target as a NumPy array; a PRNG key as its data."""
    if type(value).__module__.startswith("torch"):
        return for_numpy(value)
    dtype = getattr(value, "dtype", None)
    if dtype is not None and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        return np.asarray(jax.random.key_data(value))
    array = np.asarray(value)
    return np.zeros(array.shape, bool) if array.dtype == jax.dtypes.float0 else array


def is_inexact(dtype):
    return jax.dtypes.issubdtype(dtype, np.inexact)


def default_tolerance(dtype):
    """Allows for another order of summation and another library's `exp`."""
    epsilon = float(ml_dtypes.finfo(dtype).eps)
    return 1e-11 if epsilon < 1e-10 else 2e-5 if epsilon < 1e-5 else 4 * epsilon


def assert_same(got, expected, tolerance=None):
    """Leaf by leaf: exact shapes and dtypes, exact integers, and floats within `tolerance`.

    It is relative to each element plus the largest finite one, up to 1. With 0, the sign of a zero
    must match too.
    """
    got, expected = jax.tree.leaves(got), jax.tree.leaves(expected)
    assert len(got) == len(expected)
    for position, (x, y) in enumerate(zip(map(as_numpy, got), map(as_numpy, expected))):
        label = f"result {position}"
        assert (x.dtype, x.shape) == (y.dtype, y.shape), f"{label}: {x.dtype}{x.shape}"
        if not is_inexact(y.dtype):
            np.testing.assert_array_equal(x, y, err_msg=label)
            continue
        rtol = default_tolerance(y.dtype) if tolerance is None else tolerance
        with np.errstate(invalid="ignore"):
            x, y = (z.astype(complex if y.dtype.kind == "c" else float) for z in (x, y))
        scale = min(np.abs(y[np.isfinite(y)]).max(initial=0), 1) if tolerance is None else 1
        np.testing.assert_allclose(x, y, rtol, rtol * scale, err_msg=label)
        if tolerance == 0:
            zeros = y == 0
            np.testing.assert_array_equal(np.signbit(x.real[zeros]), np.signbit(y.real[zeros]))


def lowers(jitted, *args):
    """Whether JAX allows a program. Which transformations it does differs among releases."""
    try:
        jitted.lower(*args)
    except Exception:
        return False
    return True


def run_shell(commands, folder):
    """What they print, with this Python's programs first on the path."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"cwd": folder, "env": {**os.environ, "PATH": path}, "errors": "replace"}
    return subprocess.check_output(["sh", "-ec", commands], **options)


def import_file(path):
    spec = importlib.util.spec_from_file_location(f"generated{next(_modules)}", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def saved_function(program, target="jax", **options):
    """The function of a module that was saved and imported afresh. C has only `compile`."""
    if target == "c":
        return program.compile("c", **options)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "generated.py")
        program.save(path, target, **options)
        return getattr(import_file(path), program.name)


def for_target(args, target):
    return args if target == "jax" else jax.tree.map(_plain_leaf, args)


def _plain_leaf(leaf):
    return leaf if isinstance(leaf, int | float | complex) else as_numpy(leaf)


def assert_matches(fn, *args, target="jax", tolerance=None, **options):
    """The saved output of `fn` gives what `jax.jit(fn)` gives. Returns the program."""
    program = unjax.trace(fn, *args)
    got = saved_function(program, target, **options)(*for_target(args, target))
    assert_same(got, jax.jit(fn)(*args), tolerance)
    return program


def assert_lint_free(*sources):
    """Python output passes ruff's default rules, and keeps to 100 columns."""
    for source in sources:
        assert max(map(len, source.splitlines())) <= 100, source
        command = [find_ruff_bin(), "check", "--isolated", "--no-cache", "--quiet", "-"]
        lint = subprocess.run(command, input=source, capture_output=True, text=True)
        assert lint.returncode == 0, lint.stdout + lint.stderr
