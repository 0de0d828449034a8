"""GPT-2 in plain JAX, one token at a time, with a key-value cache."""

import jax
import jax.numpy as jnp


def layer_norm(params, x):
    normal = (x - x.mean()) * jax.lax.rsqrt(x.var() + 1e-5)
    return normal * params["weight"] + params["bias"]


def dense(params, x):
    return x @ params["weight"] + params["bias"]


def attention(params, x, cache, position):
    heads, length, width = cache["keys"].shape
    query, key, value = dense(params["c_attn"], x).reshape(3, heads, width)
    keys = cache["keys"].at[:, position].set(key)
    values = cache["values"].at[:, position].set(value)
    scores = jnp.einsum("hd,htd->ht", query, keys) / width**0.5
    weights = jax.nn.softmax(jnp.where(jnp.arange(length) <= position, scores, -jnp.inf))
    mixed = jnp.einsum("ht,htd->hd", weights, values)
    return dense(params["c_proj"], mixed.reshape(-1)), {"keys": keys, "values": values}


def block(params, x, cache, position):
    attended, cache = attention(params["attn"], layer_norm(params["ln_1"], x), cache, position)
    x = x + attended
    hidden = jax.nn.gelu(dense(params["mlp"]["c_fc"], layer_norm(params["ln_2"], x)))
    return x + dense(params["mlp"]["c_proj"], hidden), cache


def step(params, cache, token, position):
    """The logits of the token that follows, and the cache with this token in it."""
    params = params["transformer"]
    x = params["wte"]["weight"][token] + params["wpe"]["weight"][position]
    layers = []
    for index, layer_params in enumerate(params["h"]):
        layer = {"keys": cache[index, 0], "values": cache[index, 1]}
        x, layer = block(layer_params, x, layer, position)
        layers.append(jnp.stack([layer["keys"], layer["values"]]))
    logits = params["wte"]["weight"] @ layer_norm(params["ln_f"], x)
    return logits, jnp.stack(layers)
