"""Random bits in NumPy. Threefry-2x32 has helpers; the other generators are decomposed."""

from functools import partial

from unjax.evaluate.terms import Rule, Term, call, dtype_of, unless
from unjax.ir import Eqn, dtypes
from unjax.runtime.numpy import random as helpers
from unjax.runtime.numpy import samplers, special

# By whether jax_threefry_partitionable was on.
_SPLIT = {True: helpers.random_split, False: helpers.classic_split}
_BITS = {True: helpers.random_bits, False: helpers.classic_bits}
_ERF_INV = {dtypes.F32: special.erf_inv_f32, dtypes.F64: special.erf_inv_f64}


def _on_threefry(rule: Rule, eqn: Eqn, *operands: Term) -> Term:
    key = eqn.attrs.get("impl") or dtype_of(operands[0])
    return rule(eqn, *operands) if key is dtypes.THREEFRY_KEY else None


def _split(eqn: Eqn, key: Term) -> Term:
    return call(_SPLIT[eqn.attrs["partitionable"]], key, eqn.attrs["shape"])


def _bits(eqn: Eqn, key: Term) -> Term:
    attrs = eqn.attrs
    if attrs["num_streams"] != 1:
        return None
    width = unless(attrs["bit_width"], 32)
    return call(_BITS[attrs["partitionable"]], key, attrs["shape"], width=width)


def _gamma(eqn: Eqn, key: Term, alpha: Term) -> Term:
    mode, erf_inv = eqn.attrs["partitionable"], _ERF_INV.get(dtype_of(alpha))
    if not alpha.type.size:
        return alpha
    options = {"log_space": eqn.attrs["log_space"] or None}
    primitives = _SPLIT[mode], _BITS[mode], erf_inv
    return erf_inv and call(samplers.random_gamma, key, alpha, *primitives, **options)


_THREEFRY: dict[str, Rule] = {
    "random_seed": lambda _, seed: call(helpers.random_key, seed),
    "random_split": _split,
    "random_fold_in": lambda _, key, data: call(helpers.random_fold_in, key, data),
    "random_bits": _bits,
    "random_gamma": _gamma,
}

RULES: dict[str, Rule] = {
    **{name: partial(_on_threefry, rule) for name, rule in _THREEFRY.items()},
    "random_wrap": lambda _, data: data,
    "random_unwrap": lambda _, key: key,
    "threefry2x32": lambda _, *words: call(helpers.threefry2x32, *words),
    "iota_2x32_shape": lambda eqn: call(helpers.counter_words, eqn.attrs["shape"]),
}
