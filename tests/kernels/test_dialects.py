"""Kernels with every primitive of every dialect are written as JAX, and trace to the same."""

import re
import subprocess
import sys

import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import unjax
from tests.harness.primitives import jax_primitives
from tests.kernels.sameness import assert_round_trips, traced
from tests.kernels.shipped import SHIPPED
from tests.kernels.written import WRITTEN, setting
from unjax.read.live.definitions import equations_of
from unjax.read.live.kernels import TABLES, dialect_of_primitive
from unjax.read.live.kernels.equation import Refusal


@pytest.mark.parametrize("name", WRITTEN)
def test_the_output_is_the_same_kernel(name):
    build, platform = WRITTEN[name]
    with setting(name):
        assert_round_trips(*build(), platform=platform)


def test_every_supported_primitive_is_in_a_kernel_that_is_tested():
    used = set()
    for name, (build, _) in WRITTEN.items():
        with setting(name):
            used |= {eqn.primitive for eqn in equations_of(traced(*build()).jaxpr)}
    for name in SHIPPED:
        if re.search("grouped|mosaic_(attention_with|blackwell_mat|all|red|coll|hopper)", name):
            used |= {eqn.primitive for eqn in equations_of(traced(*SHIPPED[name].build()).jaxpr)}
    unused = {x for x in jax_primitives() - used if dialect_of_primitive(x) != "jax"}
    unused = {x for x in unused if x.name != "einshape_lo"}  # It shows only once it is expanded.
    rules = {x: TABLES[dialect_of_primitive(x)].get(x.name) for x in unused}
    assert (
        sorted(x.name for x, rule in rules.items() if rule and not isinstance(rule, Refusal)) == []
    )


def test_the_tables_are_loaded_only_for_a_kernel():
    script = (
        "import sys, unjax, jax.numpy as jnp\n"
        "for target in ('jax', 'numpy', 'c'): unjax.trace(jnp.sin, 1.0).source(target)\n"
        "print([x for x in sys.modules if '.kernels.' in x or 'experimental.pallas' in x])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_kernel_reads_as_it_was_written():
    source = unjax.trace(*SHIPPED["tpu_matmul"].build()).source()
    assert "@pl.when(pl.program_id(2) == 0)\n" in source
    assert "o_tile_ref[...] = acc_ref[...].astype(jnp.bfloat16)\n" in source
    assert "scratch_shapes=[pltpu.VMEM((128, 128), jnp.float32)]" in source


def test_references_that_a_kernel_takes_together_are_named_by_their_roles():
    def fn(x):
        def kernel(*refs):
            pltpu.async_copy(refs[0], refs[1], refs[2]).wait()

        return pl.pallas_call(kernel, x, scratch_shapes=[pltpu.SemaphoreType.DMA])(x)

    assert "def kernel(x_ref, out_ref, sem):" in unjax.trace(fn, np.ones(4, np.float32)).source()
