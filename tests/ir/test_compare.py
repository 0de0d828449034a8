import jax
import jax.numpy as jnp

from unjax.ir.compare import Fingerprints
from unjax.read.live import trace_function


def same(first, second, **options):
    fingerprints = Fingerprints(**options)
    blocks = (trace_function(fn, [jnp.ones(3)]).body for fn in (first, second))
    return len(set(map(fingerprints.of, blocks))) == 1


def sine_first(x):
    return jnp.sin(x) - jnp.cos(x)


def cosine_first(x):
    cosine = jnp.cos(x)
    return jnp.sin(x) - cosine


def test_names_never_count_and_order_counts_by_default():
    assert same(sine_first, lambda other: jnp.sin(other) - jnp.cos(other))
    assert not same(sine_first, cosine_first)
    assert same(sine_first, cosine_first, by_data_flow=True)
    assert not same(sine_first, lambda x: jnp.cos(x) - jnp.sin(x), by_data_flow=True)


def test_like_equations_with_effects_stay_apart():
    def reading(position):
        def fn(x):
            references = jax.new_ref(x), jax.new_ref(x)
            references[0][...] += 1
            return references[position][...]

        return fn

    assert not same(reading(0), reading(1))
