"""Large products go to the BLAS of whichever package has one."""

import ctypes
import importlib.util
import sys

import numpy as np
import pytest

from tests.harness.standalone import require, run
from tests.support import assert_matches
from tests.targets.numpy.checks import normal
from unjax.ir import dtypes
from unjax.targets.c import blas
from unjax.targets.c import products as product_calls

pytestmark = pytest.mark.usefixtures("x64")


@pytest.fixture(autouse=True)
def every_product_is_large(monkeypatch):
    require("cc")
    monkeypatch.setattr(product_calls, "BLAS_FROM", 0)


def products(a, b):
    return a @ b, a.mT @ a, b @ b.mT, b.mT @ a.mT


def operands(dtype):
    return normal(2, 40, 30, dtype=dtype), normal(2, 30, 50, dtype=dtype)


@pytest.mark.parametrize(("dtype", "type"), [(np.float32, dtypes.F32), (np.float64, dtypes.F64)])
def test_products_call_the_blas_of_scipy(dtype, type, monkeypatch):
    found, calls = blas.find_blas(), []
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 13)
    spy = signature(lambda *pointers: calls.append(signature(found[type])(*pointers)))
    spied = found | {type: ctypes.cast(spy, ctypes.c_void_p).value}
    monkeypatch.setattr(blas, "find_blas", lambda: spied)
    assert_matches(products, *operands(dtype), target="c")
    assert len(calls) == 8


def test_products_need_no_blas(monkeypatch):
    monkeypatch.setattr(blas, "find_blas", dict)
    assert_matches(products, *operands(np.float32), target="c")


WITHOUT_SCIPY = """
import sys
sys.modules["scipy"] = sys.modules["jax"] = None
import numpy as np, unjax
from unjax.targets.c import blas
program = unjax.parse('''{ lambda ; a:f32[1000,1000]. let
    b:f32[1000,1000] = dot_general[dimension_numbers=(([1], [0]), ([], []))] a a
  in (b,) }''')
a = np.random.default_rng(0).integers(-9, 9, (1000, 1000)).astype("f")
print(len(blas.find_blas()), np.array_equal(program.compile("c")(a), a @ a))
"""


def test_the_blas_extra_serves_without_scipy():
    if not importlib.util.find_spec("scipy_openblas32"):
        pytest.skip("the blas extra is not installed")
    assert run(sys.executable, "-c", WITHOUT_SCIPY).split() == [b"2", b"True"]
