"""Weights are held once, in the source or in a file."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

import unjax
from tests.targets.c.library.building import header_of, require_passing, saved, self_test

X = jnp.ones(8)


def layers(seed, count=4):
    rng = np.random.default_rng(seed)
    return {
        f"dense{n}": {"w": rng.normal(0, 0.4, (8, 8)).astype("f"), "b": np.zeros(8, "f")}
        for n in range(count)
    }


def network(params, x):
    for layer in params.values():
        x = jnp.tanh(jax.nn.silu(x @ layer["w"] + layer["b"]) * 2 + x)
    return x


def embedded_floats(folder):
    sizes = re.findall(r"^static const float \w+\[(\d+)\]", (folder / "lib.c").read_text(), re.M)
    return sum(map(int, sizes))


def test_embedded_weights_are_held_once(tmp_path):
    params = layers(0)
    first = params["dense0"]["w"]
    programs = {
        "rolled": unjax.trace(partial(network, params), X),
        "gradient": unjax.trace(jax.grad(lambda x: network(params, x).sum()), X),
        "jitted": unjax.trace(jax.jit(jax.vmap(partial(network, params))), jnp.ones((3, 8))),
        "transposed": unjax.trace(lambda x: x @ first.T, X),
        "looped": unjax.trace(lambda x: jax.lax.fori_loop(0, 3, lambda _, y: y @ first, x), X),
        "other": unjax.trace(partial(network, layers(1, 1)), X),
    }
    folder = saved(tmp_path, programs)
    assert embedded_floats(folder) == 5 * 64
    require_passing(folder, 6)


def test_a_file_holds_each_weight_once_and_keeps_models_apart(tmp_path):
    actor, critic = layers(0, 2), layers(1, 2)

    def both(models, x):
        return network(models["actor"], x) - network(models["critic"], x)

    programs = {
        "policy": unjax.trace(partial(network, actor), X),
        "value": unjax.trace(partial(network, critic), X),
        "slope": unjax.trace(jax.jacobian(partial(network, actor)), X),
        "both": unjax.trace(partial(both, {"actor": actor, "critic": critic}), X),
        "plain": unjax.trace(jnp.sin, X),
    }
    folder = saved(tmp_path, programs, weights="w.safetensors")
    arrays = safetensors.numpy.load_file(folder / "w.safetensors")
    keys = [f"{x}.dense{n}.{y}" for x in ("policy", "value") for n in range(2) for y in "bw"]
    assert sorted(arrays) == keys
    assert embedded_floats(folder) == 0
    assert "int lib_both(const lib_weights *weights, const float x[8]," in header_of(folder)
    assert "int lib_plain(const float" in header_of(folder)
    require_passing(folder, 5)

    # The two models' biases are equal, and yet changing one leaves the other alone.
    arrays["value.dense0.b"] += 0.01
    safetensors.numpy.save_file(arrays, folder / "w.safetensors")
    status, output = self_test(folder, flags=["-O0"])
    assert (status, re.findall(r"lib_(\w+):", output)) == (1, ["value", "both"])
    with pytest.raises(unjax.UnjaxError, match="unjax did not write that file"):
        saved(tmp_path, programs, weights="w.safetensors")


def test_one_model_keeps_the_keys_of_its_checkpoint(tmp_path):
    params = {**layers(0, 3), "scale": np.array(2, "f")}

    def scaled(params, x):
        return params["scale"] * network({"first": params["dense0"]}, x)

    programs = {
        "first": unjax.trace(partial(scaled, params), X),
        "rest": unjax.trace(lambda x: network({n: params[f"dense{n}"] for n in range(3)}, x), X),
    }
    folder = saved(tmp_path, programs, weights=tmp_path / "w.safetensors")
    keys = sorted(safetensors.numpy.load_file(tmp_path / "w.safetensors"))
    assert keys == [*(f"dense{n}.{x}" for n in range(3) for x in "bw"), "scale"]
    require_passing(folder, 2, "g++")


def test_a_file_needs_weights(tmp_path):
    with pytest.raises(unjax.UnjaxError, match="no function of lib holds weights"):
        saved(tmp_path, {"f": unjax.trace(jnp.sin, X)}, weights="w.safetensors")
