import jax
import jax.numpy as jnp
from jax import lax, random

from tests.cases import Case


def random_walk(key):
    def step(state, _):
        key, x = state
        key, subkey = random.split(key)
        x = x + random.normal(subkey, (3,))
        return (key, x), x

    return lax.scan(step, (key, jnp.zeros(3)), length=5)


def arrays_of_keys(key):
    keys = random.split(key, (2, 3))
    folded = jax.vmap(random.fold_in, (None, 0))(key, jnp.arange(3))
    chosen = jnp.where(jnp.arange(3) > 0, folded, keys[1])
    bits = jax.vmap(jax.vmap(lambda key: random.bits(key, (2,), jnp.uint8)))(keys)
    return bits, chosen, keys.T[::-1], jax.vmap(random.key)(jnp.arange(-1, 2)), keys[0] == folded


def both_modes(key):
    with jax.threefry_partitionable(False):
        old = random.uniform(random.split(key)[1], (5,))
    return old, random.uniform(key, (5,))


def closed_over_key(x, key=random.key(5)):  # noqa: B008
    return x + random.randint(key, (3,), 0, 10), random.bernoulli(random.PRNGKey(1), 0.3, (4,))


CASES = {
    "random_walk": Case(random_walk, (random.key(0),)),
    "arrays_of_keys": Case(arrays_of_keys, (random.key(1),)),
    "both_modes": Case(both_modes, (random.key(2),)),
    "closed_over_key": Case(closed_over_key, (1,)),
    "rbg": Case(lambda key: random.bits(random.split(key)[0], (5,)), (random.key(3, impl="rbg"),)),
}
