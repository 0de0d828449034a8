"""Reads a primitive that unjax does not know, by tracing the JAX function that implements it.

That trace, the "expansion", has the right values. Its derivative can differ from the primitive's,
or not exist, so the primitive's own JVP and transpose rules are traced and kept too.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax.interpreters import ad

from unjax.errors import CannotExpress
from unjax.ir import Atom, Block
from unjax.ops.builder import Builder, build_block
from unjax.ops.derivative import LinearRule, Mask, ReverseRule, chosen
from unjax.ops.spec import require_types
from unjax.read.live import internals
from unjax.read.live.definitions import (
    Traced,
    charge,
    each_pattern,
    emit_definition,
    equations_of,
    first_line,
    for_a_rule,
    fresh,
    in_place_of,
    is_affordable,
    is_small,
    may_be_perturbed,
    read_rule,
    rearranged,
    scope_of,
)
from unjax.read.live.derivative import is_inexact, named
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.live.values import read_type
from unjax.read.pallas import device_specific
from unjax.read.raw import RawEqn
from unjax.read.refusals import REFUSED, refusal
from unjax.read.registry import REGISTERED

# Their rules are those of their expansions, so keeping both would only double the output.
_PLAIN_MODULES = ("jax.experimental.sparse.", "equinox.internal._loop.")


def read_unknown(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    name = raw.primitive
    if name in REFUSED and name not in REGISTERED:
        raise refusal(name)
    reasons = []
    for function in _implementations(eqn.primitive):
        try:
            jaxpr = expansion(reader, eqn, raw, functools.partial(function, **eqn.params))
        except Exception as error:
            reasons.append(first_line(error))
            continue
        if _is_plain(function, eqn) and name not in REGISTERED:
            return emit_call(reader, builder, raw, name, jaxpr)
        return Expanded(reader, builder, eqn, raw, name, jaxpr).emit()
    if name in REGISTERED:
        raise registration_failure(name, reasons[0])
    if internals.kernel_modules(eqn.primitive):
        raise device_specific()
    cause = refusal(name).cause + f", and cannot trace its implementation ({reasons[-1]})"
    raise CannotExpress(cause, refusal(name).remedy)


def registration_failure(name: str, reason: str) -> CannotExpress:
    return CannotExpress(
        f"the function that is registered for it fails ({reason})",
        "It gets the operands, then the parameters as keywords, and gives the same types.",
    )


def _implementations(primitive: Any) -> Iterator[Callable[..., Any]]:
    """What `jit` compiles on a CPU or elsewhere, if a JAX function, then what eager mode runs."""
    if primitive.name in REGISTERED:
        yield REGISTERED[primitive.name].function
        return
    yield from internals.lowering_functions(primitive)
    yield primitive.impl


def _is_plain(function: Any, eqn: Any) -> bool:
    inner = eqn.params.get("prim")  # Equinox batches a primitive by wrapping it in another.
    function = getattr(inner, "impl", function)
    return str(getattr(function, "__module__", "")).startswith(_PLAIN_MODULES)


def expansion(reader: Reader, eqn: Any, raw: RawEqn, function: Callable[..., Any]) -> Any:
    """The jaxpr of a function that stands for the equation."""
    avals = [var.aval for var in eqn.invars]
    jaxpr = in_place_of(reader, eqn, lambda: jax.make_jaxpr(function)(*avals))
    if _is_itself(jaxpr, eqn):
        raise CannotExpress("it is compiled, not written in JAX")
    declared = [type for type in raw.declared if type is not None]
    require_types([read_type(aval) for aval in jaxpr.out_avals], declared, "its results")
    return jaxpr


def _is_itself(jaxpr: Any, eqn: Any) -> bool:
    avals = [x.aval for x in eqn.invars]
    return any(
        inner.primitive is eqn.primitive
        and [x.aval for x in inner.invars] == avals
        and inner.params == eqn.params
        for inner in equations_of(jaxpr)
    )


def emit_call(
    reader: Reader, builder: Builder, raw: RawEqn, name: str, jaxpr: Any
) -> Sequence[Atom]:
    attrs = {"body": reader.block(jaxpr), "name": name}
    builder.origin = raw.origin
    return builder.emit_all("call", raw.inputs, attrs, raw.declared)


def _with(mask: Mask, values: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """`others`, with `values` at the positions of the mask."""
    waiting = iter(values)
    return [next(waiting) if taken else other for taken, other in zip(mask, others, strict=True)]


class Expanded:
    """An equation whose values come from `jaxpr`, and whose rules come from its primitive."""

    def __init__(
        self, reader: Reader, builder: Builder, eqn: Any, raw: RawEqn, name: str, jaxpr: Any
    ) -> None:
        self.reader, self.builder, self.eqn, self.raw = reader, builder, eqn, raw
        self.name, self.jaxpr = name, jaxpr
        self.avals = [var.aval for var in eqn.invars]
        self.inputs = tuple(is_inexact(x) and may_be_perturbed(builder, x) for x in raw.inputs)
        self.outputs = tuple(x is not None and x.dtype.is_inexact for x in raw.declared)

    def emit(self, reverse_only: bool = False) -> Sequence[Atom]:
        reader, builder, raw = self.reader, self.builder, self.raw
        if reader.reading.keep_rules and not scope_of(reader).order:
            in_place_of(reader, self.eqn, self._warn_if_it_sees_the_batch)
        charge(reader, self.jaxpr)
        differentiable = self.eqn.primitive in ad.primitive_jvps and any(self.outputs)
        if not (reader.reading.keep_rules and differentiable and any(self.inputs)):
            return emit_call(reader, builder, raw, self.name, self.jaxpr)
        op, trace = ("vjp", self._vjp) if reverse_only else ("jvp", self._jvp)

        def rules() -> Sequence[Traced[Any]]:
            small = is_small(self.jaxpr) and not scope_of(reader).order
            return in_place_of(
                reader, self.eqn, lambda: each_pattern(self.inputs, trace, True, small)
            )[0]

        attrs = {"name": self.name}
        return emit_definition(reader, builder, raw, f"custom_{op}_call", attrs, self._body, rules)

    def _bind(self, *args: Any) -> list[Any]:
        primitive = self.eqn.primitive
        found = primitive.bind(*args, **primitive.get_bind_params(self.eqn.params))
        return list(found) if primitive.multiple_results else [found]

    def _of(self, given: Mask, operands: Sequence[Any]) -> Callable[..., list[Any]]:
        return lambda *values: self._bind(*_with(given, values, operands))

    def _body(self, reader: Reader) -> Block:
        block = reader.block(self.jaxpr)
        # The first reverse pass transposes what the first rule holds, however much that is.
        wanted = scope_of(reader).order <= 1 or is_affordable(reader)
        # The call's scope decides: a loop that JAX cannot transpose is what most needs the rules.
        wanted &= reader.reading.keep_rules and scope_of(self.reader).differentiated
        if not (wanted and self._transposes):
            return block
        rules = []
        for rule in self._transposes:
            try:
                rules.append(rule(for_a_rule(reader)))
            except CannotExpress:
                continue
        attrs = {"body": block, "name": self.name, "transposes": tuple(rules), "foreign": True}
        return build_block(
            block.param_types,
            lambda builder, *params: builder.emit_all("linear_call", params, attrs),
            self.raw.origin,
        )

    @functools.cached_property
    def _transposes(self) -> list[Traced[LinearRule]]:
        """One for each operand in which the primitive is linear."""
        rules = []
        for position in (at for at, perturbed in enumerate(self.inputs) if perturbed):
            linear = tuple(at == position for at in range(len(self.inputs)))
            try:
                rules.append(
                    in_place_of(self.reader, self.eqn, functools.partial(self._transpose, linear))
                )
            except Exception:
                continue
        return rules

    def _transpose(self, linear: Mask) -> Traced[LinearRule]:
        others = tuple(not flag for flag in linear)

        def run(fixed: Sequence[Any], cotangents: Sequence[Any]) -> Any:
            function = self._of(linear, _with(others, fixed, self.avals))
            inexact = lambda *values: chosen(function(*values), self.outputs)  # noqa: E731
            return jax.linear_transpose(inexact, *chosen(self.avals, linear))(list(cotangents))

        results = chosen([var.aval for var in self.eqn.outvars], self.outputs)
        jaxpr = jax.make_jaxpr(run)(chosen(self.avals, others), results)
        return lambda inner: LinearRule(others, linear, read_rule(inner, jaxpr))

    def _jvp(self, given: Mask) -> Traced[LinearRule]:
        def run(operands: Sequence[Any], tangents: Sequence[Any]) -> Any:
            results, dots = jax.jvp(self._of(given, operands), chosen(operands, given), tangents)
            return results, chosen(dots, self.outputs)

        jaxpr = jax.make_jaxpr(run)(self.avals, chosen(self.avals, given))

        def read(inner: Reader) -> LinearRule:
            block = read_rule(inner, jaxpr)
            params = fresh(block.params)
            for at, param in enumerate(params):
                param.name = "x" if at < len(given) else "x_dot"
            return LinearRule(given, self.outputs, rearranged(block, params, params, list))

        return read

    def _vjp(self, given: Mask) -> Traced[ReverseRule]:
        layouts: list[Any] = []

        def forward(*operands: Any) -> Any:
            function = self._of(given, operands)

            def split(*values: Any) -> Any:
                results = function(*values)
                return chosen(results, self.outputs), results

            inexact, pullback, results = jax.vjp(split, *chosen(operands, given), has_aux=True)
            residuals, layout = jax.tree.flatten(pullback)
            layouts.append(layout)
            return _with(self.outputs, inexact, results), residuals

        there = jax.make_jaxpr(forward)(*self.avals)
        count = len(self.outputs)
        back = jax.make_jaxpr(
            lambda saved, cotangents: jax.tree.unflatten(layouts[0], saved)(cotangents)
        )(there.out_avals[count:], chosen(there.out_avals[:count], self.outputs))

        def read(inner: Reader) -> ReverseRule:
            block = read_rule(inner, there)
            backward = LinearRule(self.outputs, given, read_rule(inner, back))
            return ReverseRule(given, block, (named(backward, block.results[count:]),))

        return read

    def _warn_if_it_sees_the_batch(self) -> None:
        """Batching the expansion is right unless the primitive's rule mixes the batch's members."""
        batch = [jax.ShapeDtypeStruct((2, *aval.shape), aval.dtype) for aval in self.avals]
        try:
            jax.eval_shape(jax.vmap(self._bind, out_axes=None), *batch)
        except Exception:
            return
        if self.outputs:
            self.reader.reading.warn(
                f"{self.raw.origin.place}: the batching rule of {self.name} is lost. "
                "Under `jax.vmap` the output treats each member of the batch on its own."
            )


LIVE_RULES: dict[str, LiveRule] = {"maybe_set": read_unknown}
