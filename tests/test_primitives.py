"""Every primitive of the installed JAX is either supported or refused for a stated reason."""

import importlib
import sys

import pytest
from jax.extend.core import Primitive

from tests.harness import cases
from tests.harness.runner import judge
from unjax.read.live.rules import LIVE_RULES
from unjax.read.refusals import REFUSED
from unjax.read.translate import is_known

MODULES = [
    "jax.scipy.linalg",
    "jax.scipy.special",
    "jax.experimental.checkify",
    "jax.experimental.pallas",
    "jax.experimental.pallas.fuser",
    "jax.experimental.xla_metadata",
    "jax.experimental.custom_partitioning",
    "jax.export",
]


def jax_primitives():
    for name in MODULES:
        importlib.import_module(name)
    modules = [x for name, x in list(sys.modules.items()) if name.startswith("jax._src.")]
    own = [x for x in modules if not any(part in x.__name__ for part in ("mosaic", "triton"))]
    return {x.name for module in own for x in vars(module).values() if isinstance(x, Primitive)}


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
