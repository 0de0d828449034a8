"""Traces a proposed call with the installed JAX, and compares it with a site."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp

from unjax.ir import Atom, Block, Const, DType, Eqn, Var
from unjax.ir.compare import Fingerprints
from unjax.ir.sizes import Size
from unjax.ops.builder import Builder
from unjax.ops.jax_call import JaxCall, Operand
from unjax.ops.rewrite import rewrite
from unjax.passes import simplify
from unjax.passes.jax_calls.calls import is_scalar_constant, substituted
from unjax.passes.jax_calls.sites import Site
from unjax.read.live import from_jaxpr
from unjax.read.live.sizes import jax_dtype, jax_size, jax_struct
from unjax.read.live.values import read_type
from unjax.read.reading import Reading

_OPERATORS = {"//": operator.floordiv, "%": operator.mod, "*": operator.mul, "/": operator.truediv}
# Settings that change a sampler's bits. The output will not carry them, so they must be as usual.
_SAMPLER_SETTINGS = {
    "jax_high_dynamic_range_gumbel": False,
    "jax_legacy_random_uniform": True,
    "jax_random_normal_mode": "low",
}


class Proof:
    """Judges the calls that are proposed for one site."""

    def __init__(self, site: Site, threefry_modes: set[bool]) -> None:
        self._site = site
        self._threefry_modes = threefry_modes
        self._fingerprints = Fingerprints(by_data_flow=True)
        self._expected = self._fingerprints.of(_normalized(site.block))
        # A printed text has no rules, so there only the places where they stood can agree.
        self._with_rules = not any(
            eqn.op == "custom_jvp_call" and eqn.attrs["label"] is eqn.attrs["failure"] is None
            for eqn in site.inside
        )

    def accepted(self, call: JaxCall) -> JaxCall | None:
        """The call, converted if need be, if it is what the site does."""
        site = self._site
        if site.stated("partitionable") and not self._can_draw():
            return None
        block = self._traced(call, site.x64)
        if block is None or self._fingerprints.of(block) != self._expected:
            return None
        call = call._replace(promotes_ranks=self._promotes_ranks(call))
        if site.x64:
            return call
        # An output without 64-bit types runs in whichever mode its caller has set.
        converts = len(site.results) == 1 and site.results[0].dtype.is_integer
        for form in (call, call._replace(astype=site.results[0].dtype))[: 1 + converts]:
            wide = self._traced(form, x64=True)
            if wide is not None and _arithmetic(wide) == _arithmetic(block):
                return form
        return None

    def _promotes_ranks(self, call: JaxCall) -> bool:
        site = self._site
        if not any(x.type.shape for x in site.operands):
            return False
        with self._settings(site.x64), jax.numpy_rank_promotion("raise"):
            try:
                jax.eval_shape(_as_function(call), *[jax_struct(x.type) for x in site.operands])
            except ValueError:
                return True
        return False

    @contextmanager
    def _settings(self, x64: bool) -> Iterator[None]:
        with (
            jax.enable_x64(x64),
            jax.threefry_partitionable(all(self._threefry_modes)),
            jax.default_matmul_precision(None),
            jax.numpy_dtype_promotion("standard"),
            jax.numpy_rank_promotion("allow"),
        ):
            yield

    def _can_draw(self) -> bool:
        settings = jax.config.values
        usual = all(settings.get(key, value) == value for key, value in _SAMPLER_SETTINGS.items())
        return usual and len(self._threefry_modes) == 1

    def _traced(self, call: JaxCall, x64: bool) -> Block | None:
        """The call as a block with the site's parameters, if it gives results of its types."""
        site = self._site
        with self._settings(x64):
            try:
                operands = [jax_struct(x.type) for x in site.operands]
                jaxpr = jax.make_jaxpr(_as_function(call))(*operands)
                # A weak result would promote differently from every other value of the output.
                expected = [x.type.plain() for x in site.block.results]
                if list(map(read_type, jaxpr.out_avals)) != expected:
                    return None
                body = from_jaxpr(jaxpr).function(Reading(keep_rules=self._with_rules)).body
            except Exception:  # A wrong guess may raise anything.
                return None
        return _normalized(_with_constants(body, site.operands))


def _resolved(function: str) -> Any:
    if function in _OPERATORS:
        return _OPERATORS[function]
    root, *path = function.split(".")
    return reduce(getattr, path, {"jax": jax, "jnp": jnp}[root])


def _as_function(call: JaxCall) -> Callable[..., Any]:
    def run(*operands: Any) -> Any:
        def value(argument: Any) -> Any:
            if isinstance(argument, Operand):
                return operands[argument.position]
            if isinstance(argument, DType):
                return jax_dtype(argument)
            if isinstance(argument, Size):
                return jax_size(argument)
            return argument.value.item() if isinstance(argument, Const) else argument

        given = substituted(call, value)
        result = _resolved(call.function)(*given.args, **dict(given.keywords))
        return result if call.astype is None else result.astype(call.astype.numpy)

    def mapped(*operands: Any) -> Any:
        axes = tuple(0 if at in call.mapped else None for at in range(len(operands)))
        return jax.vmap(run, axes)(*operands)

    return mapped if call.mapped else run


def _with_constants(body: Block, operands: Sequence[Atom]) -> Block:
    builder = Builder()
    args = [x if is_scalar_constant(x) else Var(x.type.plain()) for x in operands]
    return builder.finish([x for x in args if isinstance(x, Var)], builder.inline(body, args))


def _normalized(block: Block) -> Block:
    """Without calls, weak types' conversions and the casts that a shard_map adds."""
    return simplify(rewrite(block, _without_cast))


def _without_cast(_: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    return eqn.inputs if eqn.op == "pcast" and eqn.attrs["to"] == "varying" else None


def _arithmetic(block: Block) -> set[Any]:
    """What a block computes, apart from its integers: 64-bit mode widens many indices."""
    found: set[Any] = set()
    for eqn in block.walk():
        if eqn.op == "random_bits":
            found.add(tuple(eqn.attrs.values()))
        elif any(x.type.dtype.is_inexact for x in eqn.outputs) and not eqn.blocks():
            inexact = [x for x in eqn.inputs if x.type.dtype.is_inexact]
            operands = tuple(x if is_scalar_constant(x) else x.type.plain() for x in inexact)
            found.add((eqn.op, operands, tuple(x.type.plain() for x in eqn.outputs)))
    return found
