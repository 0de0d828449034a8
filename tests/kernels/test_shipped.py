"""The kernels that the installed JAX ships: written again as JAX, and run without a device."""

import importlib
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.kernels.sameness import assert_round_trips, kernels_of, traced
from tests.kernels.shipped import OPS, SHIPPED
from tests.support import assert_same, on_targets

without_a_device = on_targets("numpy", "c", "torch")


@pytest.mark.parametrize("name", SHIPPED)
def test_the_output_is_the_same_kernel_and_lowers(name):
    case = SHIPPED[name]
    fn, *args = case.build()
    with case.setting():
        assert_round_trips(fn, *args, platform=case.platform)


def test_every_module_with_a_kernel_has_a_case():
    root = Path(importlib.import_module(OPS).__file__).parent
    calls = re.compile(r"pallas_call\(|\b(pl|plgpu)\.kernel\(")
    files = [x.relative_to(root) for x in root.rglob("*.py") if calls.search(x.read_text())]
    modules = [".".join(x.with_suffix("").parts) for x in files]
    covered = tuple(case.module for case in SHIPPED.values())
    assert len(modules) > 15
    assert [x for x in modules if not x.startswith(covered)] == []


def test_flash_attention_keeps_its_custom_vjp():
    module = importlib.import_module(f"{OPS}.tpu.flash_attention")
    args = [jax.ShapeDtypeStruct((1, 1, 128, 128), jnp.float32)] * 3
    generated = assert_round_trips(module.flash_attention, *args)

    def gradient(fn):
        return traced(jax.grad(lambda *xs: fn(*xs).sum(), argnums=(0, 1, 2)), *args)

    kernels = kernels_of(gradient(module.flash_attention).jaxpr)
    assert len(kernels) == 3 and kernels_of(gradient(generated).jaxpr) == kernels
    gradient(generated).lower(lowering_platforms=("tpu",))


def attention(q, k, v, mask=True, scale=1.0):
    return jax.nn.softmax(jnp.where(mask, q @ k.mT * scale, -jnp.inf)) @ v


def with_gradient(fn):
    def both(*args):
        out, back = jax.vjp(fn, *args)
        return out, back(out)

    return both


def matmul(x, y):
    return (x.astype(jnp.float32) @ y.astype(jnp.float32)).astype(x.dtype)


def causal(scale):
    return with_gradient(lambda q, k, v: attention(q, k, v, np.tri(256, dtype=bool), scale))


def grouped_product(x, w, sizes):
    groups = jnp.repeat(jnp.arange(3), sizes, total_repeat_length=len(x))
    return with_gradient(lambda x, w: jnp.einsum("mk,mkn->mn", x, w[groups]))(x, w)


def paged_attention(q, k, v, lengths, pages):
    # The kernel rounds keys and values to bfloat16.
    k, v = (x.astype(jnp.bfloat16).astype(x.dtype)[:, pages] for x in (k, v))
    k, v = (x.reshape(2, 2, 64, 128).swapaxes(0, 1) for x in (k, v))
    mask = jnp.arange(64) < lengths[:, None, None, None]
    return attention(q.reshape(2, 2, 2, 128), k, v, mask).reshape(q.shape)


def ragged_paged_attention(*args):
    module = importlib.import_module(f"{OPS}.tpu.ragged_paged_attention")
    return module.ref_ragged_paged_attention(*map(jnp.asarray, args)).astype(jnp.bfloat16)


def ragged_dot(x, w, sizes):
    groups = jnp.repeat(jnp.arange(2), sizes, total_repeat_length=len(x))
    return jnp.einsum("mk,mnk->mn", x, w[groups], preferred_element_type=jnp.float32).astype(
        x.dtype
    )


def layer_norm(x, weight, bias):
    return jax.nn.standardize(x, epsilon=1e-5) * weight + bias


PAGES = [[5, 0, 3, 7], [2, 6, 1, 4]]
# For each, a plain reference, the values of its last arguments, and a tolerance.
REFERENCES = {
    "tpu_matmul": (matmul, [], None),
    "tpu_flash_attention": (causal(0.25), [], 1e-4),
    "tpu_splash_attention": (causal(1.0), [], 1e-4),
    "tpu_grouped_product": (grouped_product, [[100, 0, 156]], 1e-4),
    "tpu_paged_attention": (paged_attention, [[50, 17], PAGES], 1e-4),
    "tpu_ragged_paged_attention": (
        ragged_paged_attention,
        [[50, 17], PAGES, [0, 9, 16], [2]],
        None,
    ),
    "triton_softmax": (jax.nn.softmax, [], None),
    "triton_layer_norm": (with_gradient(layer_norm), [], 1e-4),
    "mosaic_ragged_dot": (ragged_dot, [[100, 156]], None),
}


def arguments(shapes, last):
    floats = shapes[: len(shapes) - len(last)]
    random = np.random.default_rng(0)
    values = [(random.normal(size=x.shape) / 3).astype(x.dtype) for x in floats]
    return [*values, *map(np.int32, last)]


@without_a_device
@pytest.mark.parametrize("name", [name for name in REFERENCES if name in SHIPPED])
def test_it_matches_a_plain_reference(name, target):
    reference, last, tolerance = REFERENCES[name]
    fn, *shapes = SHIPPED[name].build()
    args = arguments(shapes, last)
    assert_same(unjax.trace(fn, *args).compile(target)(*args), reference(*args), tolerance)


@without_a_device
def test_a_counter_based_generator_gives_jaxs_bits(target):
    fn, _ = SHIPPED["tpu_threefry"].build()
    got = unjax.trace(fn, np.int32(7)).compile(target)(np.int32(7))
    assert_same(got, jax.random.bits(jax.random.key(7), (9, 130)))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tpu_all_gather", r"dma_start, at .*all_gather.py:\d+: `pltpu.make_async_remote_copy`"),
        ("mosaic_hopper_matmul", "mpmd_map, at .* its threads run at the same time"),
    ],
)
def test_what_needs_several_cores_is_refused_by_name(name, message):
    with pytest.raises(unjax.UnsupportedPrimitiveError, match=message):
        unjax.trace(*SHIPPED[name].build()).source("numpy")


def test_a_nan_is_found_at_its_line_in_the_kernel():
    fn, *shapes = SHIPPED["tpu_paged_attention"].build()
    args = arguments(shapes, [[50, 17], PAGES])
    program = unjax.trace(fn, *args)
    assert unjax.find_nan(program, *args) is None
    args[1][0, 3, 2, 5] = np.inf
    found = unjax.find_nan(program, *args)
    assert found.file.endswith("paged_attention_kernel.py") and "k_pages" in found.cause
    assert len(set(found.stack)) == len(found.stack)


def test_the_page_lists_and_counts_a_kernel_on_a_mesh():
    summary = str(unjax.explain(unjax.trace(*SHIPPED["mosaic_all_gather"].build())))
    assert "multimem_store" in summary and "pallas_effect" not in summary
