"""Every primitive of the installed JAX is either supported or refused for a stated reason."""

import importlib
from collections import Counter

import jax
import numpy as np
import pytest

import unjax
from tests.harness import cases
from tests.harness.primitives import jax_primitives
from tests.harness.runner import judge
from tests.support import TARGETS, assert_matches, assert_same
from unjax.read.live.kernels import TABLES, dialect_of_primitive
from unjax.read.live.rules import LIVE_RULES
from unjax.read.refusals import REFUSED
from unjax.read.translate import is_known


def is_accounted_for(primitive):
    name, dialect = primitive.name, dialect_of_primitive(primitive)
    if dialect in ("jax", "pl") and (is_known(name) or name in LIVE_RULES or name in REFUSED):
        return True
    return name in TABLES[dialect] or name in REFUSED


def test_no_primitive_is_unaccounted_for():
    primitives = jax_primitives()
    dialects = Counter(map(dialect_of_primitive, primitives))
    assert dialects["jax"] > 260 and dialects["pltpu"] + dialects["plsc"] > 30 < dialects["plgpu"]
    assert sorted(x.name for x in primitives if not is_accounted_for(x)) == []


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
