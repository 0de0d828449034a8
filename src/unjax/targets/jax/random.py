"""PRNG keys and bits. The public functions take one key, so arrays of keys go through `vmap`."""

from collections.abc import Callable, Sequence
from typing import Any

from unjax.ir import Atom, Eqn, dtypes
from unjax.source.expr import Expr, lambda_of
from unjax.source.link import Import
from unjax.source.statements import Compound
from unjax.targets.jax import modes
from unjax.targets.jax.values import at_shape, key_impl, unless
from unjax.targets.python.spelling import bare_number
from unjax.targets.python.writer import Rule, Writer, pattern_of


def _mapped(writer: Writer, rank: int, args: Sequence[Any], one: Callable[..., Expr]) -> Expr:
    """`one(*args)`, for each element of the first `rank` axes of the arguments."""
    if rank == 0:
        return one(*args)
    params = [writer.fresh(hint) for hint, _ in zip(("key", "value"), args)]
    function = lambda_of(params, one(*params))
    for _ in range(rank):
        function = writer.call("jax.vmap", function)
    return writer.call(function, *args)


def _primitive(writer: Writer, name: str) -> Expr:
    return writer.module.imported(Import("jax.extend.core.primitives", name)).attr("bind")


def _in_its_mode(rule: Callable[[Writer, Eqn], Expr]) -> Rule:
    """A program that draws in both threefry modes states the mode at each draw."""

    def spell(writer: Writer, eqn: Eqn) -> Expr | Sequence[Expr]:
        draw = rule(writer, eqn)
        if len(modes.modes_of_draws(writer.module)) == 1:
            return draw
        with writer.indented() as body:
            results = writer.unpack(pattern_of(eqn.outputs), draw)
        setting = modes.threefry_setting(writer.module, eqn.attrs["partitionable"])
        writer.add(Compound("with", [setting], body))
        return results

    return spell


def _seed(writer: Writer, eqn: Eqn) -> Expr:
    (seeds,), impl = eqn.inputs, key_impl(eqn.attrs["impl"])
    number = bare_number(writer, seeds)
    # A negative Python integer has other high bits in 64-bit mode.
    args: list[Any] = [number if number and number.text.isdigit() else seeds]
    # The offset that was set while tracing is among the equations already.
    seeded_key = writer.module.helper("seeded_key")
    return _mapped(writer, seeds.type.ndim, args, lambda x: writer.call(seeded_key, x, impl))


def _wrap(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call("jax.random.wrap_key_data", *eqn.inputs, impl=key_impl(eqn.attrs["impl"]))


def _unwrap(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call("jax.random.key_data", *eqn.inputs)


def _split(writer: Writer, eqn: Eqn) -> Expr:
    shape = eqn.attrs["shape"]
    count = [] if shape == (2,) else [shape[0] if len(shape) == 1 else shape]
    rank = eqn.inputs[0].type.ndim
    return _mapped(
        writer, rank, eqn.inputs, lambda key: writer.call("jax.random.split", key, *count)
    )


def _fold_in(writer: Writer, eqn: Eqn) -> Expr:
    (keys, data), shape = eqn.inputs, eqn.output.type.shape
    message = (not shape and bare_number(writer, data)) or at_shape(writer, data, shape)
    args = [at_shape(writer, keys, shape), message]
    return _mapped(writer, len(shape), args, lambda *x: writer.call("jax.random.fold_in", *x))


def _bits(writer: Writer, eqn: Eqn) -> Expr:
    attrs = eqn.attrs
    dtype, streams = dtypes.unsigned(attrs["bit_width"]), unless(attrs["num_streams"], 1)

    def one(key: Atom | Expr) -> Expr:
        return writer.call("jax.random.bits", key, attrs["shape"], dtype, num_streams=streams)

    return _mapped(writer, eqn.inputs[0].type.ndim, eqn.inputs, one)


def _gamma(writer: Writer, eqn: Eqn) -> Expr:
    function = "jax.random.loggamma" if eqn.attrs["log_space"] else "jax.random.gamma"
    return _sampler(writer, eqn, function)


def _sampler(writer: Writer, eqn: Eqn, function: str = "jax.random.poisson") -> Expr:
    dtype, rank = eqn.output.type.dtype, eqn.inputs[0].type.ndim
    return _mapped(writer, rank, eqn.inputs, lambda *x: writer.call(function, *x, dtype=dtype))


def _threefry(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call(_primitive(writer, "threefry2x32_p"), *eqn.inputs)


def _bit_generator(writer: Writer, eqn: Eqn) -> Expr:
    attrs = eqn.attrs
    algorithm = writer.module.lib(f"lax.RandomAlgorithm.{attrs['algorithm'].upper()}")
    return writer.call(
        "lax.rng_bit_generator", *eqn.inputs, attrs["shape"], attrs["dtype"], algorithm
    )


def _uniform(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call("lax.rng_uniform", *eqn.inputs, eqn.attrs["shape"])


RULES: dict[str, Rule] = {
    "random_seed": _seed,
    "random_wrap": _wrap,
    "random_unwrap": _unwrap,
    "random_split": _in_its_mode(_split),
    "random_fold_in": _fold_in,
    "random_bits": _in_its_mode(_bits),
    "random_gamma": _in_its_mode(_gamma),
    "random_poisson": _in_its_mode(_sampler),
    "threefry2x32": _threefry,
    "rng_bit_generator": _bit_generator,
    "rng_uniform": _uniform,
}
