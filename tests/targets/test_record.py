"""A target is a package and one record."""

import sys
import types

import jax.numpy as jnp
import pytest

import unjax
from tests.cases import normal
from tests.support import assert_same
from unjax.evaluate import evaluate_block
from unjax.ir.printer import format_block
from unjax.targets.record import TARGETS, Output, Target
from unjax.tools.bench import bench


@pytest.fixture
def listing(monkeypatch):
    package = types.SimpleNamespace(
        generate=lambda function, _: Output(format_block(function.body)),
        load=lambda function, _: lambda *args: evaluate_block(function.body, args),
    )
    monkeypatch.setitem(sys.modules, "unjax.targets.listing", package)
    monkeypatch.setitem(TARGETS, "listing", Target("listing", "Listing", "text", (".ir",)))


def test_every_tool_takes_a_new_target(listing, tmp_path):
    state = {"x": normal(3)}
    program = unjax.trace(lambda state: {"y": jnp.sin(state["x"])}, state)
    assert "sin %0" in program.source("listing")
    program.save(tmp_path / "wave", "listing")
    assert (tmp_path / "wave.ir").read_text() == program.source("listing")
    assert_same(program.compile("listing")(state)["y"], jnp.sin(state["x"]))
    assert "the listing target agrees with JAX" in str(program.check(target="listing"))
    assert "listing" in str(bench(program, targets=["listing"], seconds=0))
    assert "Listing" in unjax.explain(program).html()
