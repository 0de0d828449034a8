"""Products and convolutions in any layout, on small integers, so that every sum is exact."""

import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.harness.standalone import BUILDS, assert_sound, build_named
from unjax.decompose import convolution

COUNT = int(os.environ.get("UNJAX_RANDOM_PROGRAMS", 6))

pytestmark = pytest.mark.usefixtures("x64", "small_products")


def whole_numbers(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def random_einsum(rng):
    sizes = {x: rng.choice([1, 2, 3, 5]) for x in "abik"}
    sizes |= {x: rng.choice([2, 7, 16, 19, 33, 70]) for x in "mnt"}
    sides = ["".join(rng.sample(x, len(x))) for x in ("abmtk", "bintk", "abimn")]
    views = [lambda x: x, lambda x: x + 1, jnp.flip, lambda x: jnp.broadcast_to(x[:1], x.shape)]
    left, right = rng.choices(views, [4, 2, 1, 1], k=2)
    shapes = [[sizes[x] for x in side] for side in sides[:2]]
    return lambda x, y: jnp.einsum("{},{}->{}".format(*sides), left(x), right(y)), shapes


def random_convolution(rng):
    rank, groups = rng.choice([1, 2, 2, 3]), rng.choice([1, 1, 2])
    places = "XYZ"[:rank]
    layouts = ["".join(rng.sample(x + places, rank + 2)) for x in ("NC", "OI", "NC")]
    image = {"N": rng.choice([1, 3]), "C": 5 * groups, **{x: rng.randint(5, 8) for x in places}}
    kernel = {
        "O": rng.choice([3, 9, 20]) * groups,
        "I": 5,
        **{x: rng.randint(2, 3) for x in places},
    }
    steps = [[rng.choice([1, 1, 2]) for _ in places] for _ in range(3)]
    padding = [(rng.randint(0, 2), rng.randint(0, 2)) for _ in places]

    def convolve(x, k):
        return lax.conv_general_dilated(x, k, steps[0], padding, *steps[1:], layouts, groups)

    return convolve, [[image[x] for x in layouts[0]], [kernel[x] for x in layouts[1]]]


@pytest.mark.parametrize("seed", range(COUNT))
@pytest.mark.parametrize("make", [random_einsum, random_convolution])
def test_any_layout_with_its_gradients(make, seed):
    rng = random.Random(seed)
    product, shapes = make(rng)

    def fn(x, y):
        result, pull_back = jax.vjp(product, x, y)
        return result, pull_back(result % 3)

    dtype = rng.choice([np.float32, np.float64])
    args = [whole_numbers(shape, dtype, at) for at, shape in enumerate(shapes)]
    assert_sound(fn, *args, **build_named(list(BUILDS)[seed % len(BUILDS)]))


@pytest.mark.parametrize("build", BUILDS)
def test_every_edge_of_the_tiles(build):
    def fn(a, b):
        rows, columns = (2, 5, 6, 7, 8, 13, 300), (9, 16, 17, 48, 50, 64, 130)
        pairs = [(a[:m], b[:, :n]) for m, n in zip(rows * 2, columns + columns[::-1])]
        return [x @ y for x, y in pairs], a @ a[:70].T, b.T @ b

    args = whole_numbers((300, 131)), whole_numbers((131, 130), seed=1)
    assert_sound(fn, *args, **build_named(build))


@pytest.mark.parametrize("build", BUILDS)
def test_a_loop_packs_its_weights_once(build):
    def fn(h, w, stack):
        def step(h, _):
            mixed = h @ w + h @ w.T + jnp.einsum("bi,sij->bj", h, stack)
            return (mixed + jnp.einsum("bi,sij->sbj", h, stack).sum(0)) % 5, None

        return lax.scan(step, h, length=3)[0]

    args = whole_numbers((4, 150)), whole_numbers((150, 150), seed=1), whole_numbers((2, 150, 150))
    before, _, inside = unjax.trace(fn, *args).source("c").rpartition("for (int step")
    assert "uj_pack_f32(uj_as" in before and "uj_pack_f32(uj_as" not in inside
    assert_sound(fn, *args, **build_named(build))


def test_a_convolution_stores_no_patches():
    layouts = "NHWC", "HWIO", "NHWC"

    def convolve(image, kernel):
        return lax.conv_general_dilated(image, kernel, (1, 1), "VALID", None, None, layouts)

    program = unjax.trace(convolve, whole_numbers((1, 64, 64, 16)), whole_numbers((3, 3, 16, 32)))
    assert "WORKSPACE_SIZE 0\n" in program.source("c")


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_transposed_convolution_by_phases(seed, monkeypatch):
    monkeypatch.setattr(convolution, "_FEWEST_PRODUCTS", 0)
    rng = random.Random(seed)
    steps = [rng.randint(2, 3), rng.randint(1, 3)]
    padding = [(rng.randint(-1, 4), rng.randint(0, 4)) for _ in steps]
    layouts = rng.choice([("NHWC", "HWIO", "NHWC"), ("CHWN", "HWIO", "NCWH")])

    def fn(x, k):
        return lax.conv_general_dilated(x, k, (1, 1), padding, steps, None, layouts)

    args = whole_numbers((6, 7, 8, 6)), whole_numbers((rng.randint(3, 5), 3, 6, 9), seed=1)
    assert "padded between" not in unjax.trace(fn, *args).source("c", explain_buffers=True)
    assert_sound(fn, *args)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_multiplies_its_inputs_beforehand(reverse):
    def fn(xs, w):
        def step(h, x):
            return (h + x @ w + lax.dot_general(w, x, ((1, 1), ((), ()))).T) % 7, h

        return lax.scan(step, xs[0], xs, reverse=reverse)

    args = whole_numbers((20, 3, 70)), whole_numbers((70, 70), seed=1)
    assert "uj_product" not in unjax.trace(fn, *args).source("c").rpartition("for (int step")[2]
    assert_sound(fn, *args)
