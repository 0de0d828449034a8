"""Every primitive of the installed JAX is either supported or refused for a stated reason."""

import importlib
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.extend.core import Primitive

import unjax
from tests.harness import cases
from tests.harness.runner import judge
from tests.support import TARGETS, assert_matches, assert_same
from unjax.read.live.rules import LIVE_RULES
from unjax.read.refusals import REFUSED
from unjax.read.translate import is_known


def jax_primitives():
    """Those of every module that defines one, apart from the dialects of device kernels."""
    root = Path(jax.__file__).parent
    paths = [
        x.relative_to(root) for x in root.glob("_src/**/*.py") if "Primitive(" in x.read_text()
    ]
    names = [".".join(["jax", *x.with_suffix("").parts]).removesuffix(".__init__") for x in paths]
    modules = [importlib.import_module(x) for x in names if not re.search("mosaic|triton", x)]
    return {x.name for module in modules for x in vars(module).values() if isinstance(x, Primitive)}


def test_no_primitive_is_unaccounted_for():
    names = jax_primitives()
    assert len(names) > 280
    assert sorted(x for x in names if not (is_known(x) or x in LIVE_RULES or x in REFUSED)) == []


@pytest.mark.parametrize("part", range(2))
def test_a_sample_of_jaxs_own_cases_round_trips(part):
    """One case of each group. `python -m tests.harness` runs them all."""
    groups = {harness.group_name: (name, harness) for name, harness in cases.interleaved(0)}
    built = [cases.build(*pair) for pair in list(groups.values())[part::2]]
    verdicts = {case.name: judge(case, "jax") for case in built if case}
    assert len(verdicts) > 40
    assert {name: x for name, x in verdicts.items() if x.status != "match"} == {}


@pytest.mark.parametrize("part, target", list(enumerate(TARGETS)))
def test_a_sample_of_them_is_mapped_over_a_symbolic_batch(part, target):
    groups = {harness.group_name: (name, harness) for name, harness in cases.interleaved(0)}
    built = [(cases.build(*pair), pair[1]) for pair in list(groups.values())[part::4]]
    verdicts = [judge(case, target, rows=cases.batch_of(case, x, 3)) for case, x in built if case]
    assert [x for x in verdicts if x.status == "wrong"] == []
    assert sum(x.status == "match" for x in verdicts) > 20


def test_a_hint_with_no_public_spelling_is_dropped_with_a_warning():
    def fn(x):
        if importlib.util.find_spec("jax.experimental.shard_alike"):
            return importlib.import_module("jax.experimental.shard_alike").shard_alike(x, x * 2)
        overlap = importlib.import_module("jax.experimental.overlap")
        return overlap.program_order(lambda x: (x, x * 2), enforce=True)(x)

    with pytest.warns(unjax.UnjaxWarning, match="the values do not change"):
        assert_matches(fn, np.float32([1, 2]))


@pytest.mark.skipif(jax.__version_info__ < (0, 12, 2), reason="this JAX takes no orders")
def test_an_order_of_work_is_read_only_if_it_is_free():
    orders = importlib.import_module("jax._src.reduction_order").ReductionOrder

    def fn(x, order=orders.unordered):
        product = jax.lax.dot(x, x, reduction_order=order)
        bits = jax.random.bits(jax.random.key(1), (2,), order="unordered")
        return jax.lax.reduce_sum(product, (0,), reduction_order=order), bits

    x = np.float32([[1, 2], [3, 4]])
    assert_matches(fn, x)
    printed = unjax.parse(str(jax.make_jaxpr(fn)(x)), jax_version=jax.__version__)
    assert_same(printed.compile("numpy")(x), fn(x))
    with pytest.raises(unjax.UnsupportedPrimitiveError, match="Leave out `reduction_order`"):
        unjax.trace(lambda x: fn(x, orders.linear), x).source()
