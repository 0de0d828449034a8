"""GPT-2 in plain JAX, with a key-value cache. A step takes any number of tokens."""

import jax
import jax.numpy as jnp
from jax import lax


def layer_norm(params, x):
    normal = (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
    return normal * params["weight"] + params["bias"]


def dense(params, x):
    return x @ params["weight"] + params["bias"]


def attention(params, x, cache, position):
    heads, capacity, width = cache["keys"].shape
    query, key, value = (
        dense(params["c_attn"], x).reshape(-1, 3, heads, width).transpose(1, 2, 0, 3)
    )
    keys = lax.dynamic_update_slice_in_dim(cache["keys"], key, position, axis=1)
    values = lax.dynamic_update_slice_in_dim(cache["values"], value, position, axis=1)
    scores = jnp.einsum("hqd,hkd->hqk", query, keys) / width**0.5
    visible = jnp.arange(capacity) <= position + jnp.arange(x.shape[0])[:, None]
    weights = jax.nn.softmax(jnp.where(visible, scores, -jnp.inf))
    mixed = jnp.einsum("hqk,hkd->qhd", weights, values)
    return dense(params["c_proj"], mixed.reshape(x.shape)), {"keys": keys, "values": values}


def block(params, x, cache, position):
    attended, cache = attention(params["attn"], layer_norm(params["ln_1"], x), cache, position)
    x = x + attended
    hidden = jax.nn.gelu(dense(params["mlp"]["c_fc"], layer_norm(params["ln_2"], x)))
    return x + dense(params["mlp"]["c_proj"], hidden), cache


def step(params, cache, tokens, position):
    """The logits of the token that follows these, and the cache with them in it."""
    params = params["transformer"]
    positions = position + jnp.arange(tokens.shape[0])
    x = params["wte"]["weight"][tokens] + params["wpe"]["weight"][positions]
    layers = []
    for index, layer_params in enumerate(params["h"]):
        layer = {"keys": cache[index, 0], "values": cache[index, 1]}
        x, layer = block(layer_params, x, layer, position)
        layers.append(jnp.stack([layer["keys"], layer["values"]]))
    logits = params["wte"]["weight"] @ layer_norm(params["ln_f"], x[-1])
    return logits, jnp.stack(layers)
