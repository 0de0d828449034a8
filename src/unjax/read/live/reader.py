"""`Reader` walks the equations of a live jaxpr, and builds a block of IR from them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax

from unjax.errors import CannotExpress, IllTypedError, Problem, UnsupportedPrimitiveError
from unjax.ir import Atom, Block, Const, Eqn, Opaque, Type, Var
from unjax.ops.builder import Builder
from unjax.ops.elementwise import POINTWISE
from unjax.read.arrays import DRAWS
from unjax.read.live.error_check import error_variables, no_error, note_codes, read_access
from unjax.read.live.names import Naming
from unjax.read.live.origins import origin_of
from unjax.read.live.values import read_const, read_param, read_type
from unjax.read.raw import Body, RawEqn
from unjax.read.reading import REPORT, Reading, Source
from unjax.read.translate import emit_foreign, is_known, translate

# Reads an equation that holds live objects. It gets the JAX equation, and the raw one with its
# operands, declared types and origin but no parameters yet. It may raise CannotExpress.
LiveRule = Callable[["Reader", Builder, Any, RawEqn], Sequence[Atom]]


class Reader:
    def __init__(
        self, reading: Reading, rules: Mapping[str, LiveRule], unknown: LiveRule | None = None
    ) -> None:
        self.reading = reading
        self.naming = Naming()
        self.rules = rules
        self.unknown = unknown
        # JAX shares one jaxpr among calls. Holding it keeps its id from being used again.
        self._blocks: dict[tuple[int, ...], tuple[Any, Block]] = {}
        self._models: dict[tuple[Any, ...], tuple[Any, Eqn]] = {}
        self._literals: dict[tuple[int, int], tuple[Any, Const]] = {}

    def block(
        self, jaxpr: Any, consts: Sequence[Any] | None = None, references: Sequence[Any] = ()
    ) -> Block:
        """Reads an open or closed jaxpr. Constants without values become leading parameters.

        The `references` among its constants become the last ones.
        """
        if consts is None:
            consts = getattr(jaxpr, "consts", ())
        jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
        key = (id(jaxpr), *map(id, consts))
        if key not in self._blocks:
            self._blocks[key] = (jaxpr, consts), self._read(jaxpr, consts, references)
        return self._blocks[key][1]

    def body(self, jaxpr: Any) -> Body:
        return LiveBody(partial(self.block, jaxpr))

    def translate(self, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
        """Converts the parameters that `raw` does not have yet, and emits the equation."""
        for key, value in eqn.params.items():
            if key not in raw.params:
                raw.params[key] = None if value is None else read_param(value, self.body)
        if raw.primitive in DRAWS:
            with eqn.ctx.manager:
                raw.params["partitionable"] = jax.threefry_partitionable.value
        if raw.params.get("num_streams", 1) != 1:
            raw.params["splits_for_streams"] = jax.__version_info__ < (0, 12, 2)
        return translate(builder, raw, self.reading)

    def _read(self, jaxpr: Any, consts: Sequence[Any], references: Sequence[Any]) -> Block:
        errors = self.reading.errors.variables
        if found := error_variables(jaxpr, consts):
            errors.update(found)
            note_codes(jaxpr, self.reading.errors)
        held = {id(x): Var(read_type(jax.typeof(x))) for x in references}
        values: dict[Any, Atom] = {
            var: no_error(read_type(var.aval))
            if var in errors
            else held.get(id(const)) or read_const(const, var.aval)
            for var, const in zip(jaxpr.constvars, consts)
        }
        unbound = [*jaxpr.constvars[len(consts) :], *jaxpr.invars]
        names = [""] * (len(unbound) - len(jaxpr.invars)) + list(argument_names(jaxpr))
        types = (read_type(x.aval).plain() if x in errors else read_type(x.aval) for x in unbound)
        params = [*(Var(type, name or None) for type, name in zip(types, names)), *held.values()]
        values.update(zip(unbound, params))

        def atoms(variables: Sequence[Any]) -> list[Atom]:
            return [self._literal(x) if hasattr(x, "val") else values[x] for x in variables]

        builder = Builder()
        for eqn, frames in self.naming.equations(jaxpr, params, values):
            builder.origin = origin_of(eqn, *frames)
            values.update(zip(eqn.outvars, self._equation(builder, eqn, atoms(eqn.invars))))
        block = builder.finish(params, atoms(jaxpr.outvars))
        self.reading.sources[block] = Source(jaxpr, consts, values)
        return block

    def _literal(self, literal: Any) -> Const:
        if self.reading.errors.is_needless.get(id(literal)):
            return read_const(0, literal.aval)
        key = id(literal.val), id(literal.aval)
        if key not in self._literals:
            self._literals[key] = literal, read_const(literal.val, literal.aval)
        return self._literals[key][1]

    def _equation(self, builder: Builder, eqn: Any, inputs: list[Atom]) -> Sequence[Atom]:
        name = eqn.primitive.name
        if name not in POINTWISE or eqn.params.get("accuracy") is not None:
            return self._translated(builder, eqn, inputs)
        # Long programs are mostly these, on few types, so one that was read before is copied.
        key = name, id(eqn.outvars[0].aval), *[x.type for x in inputs], *eqn.params.items()
        if key in self._models:
            _, model = self._models[key]
            outputs = (Var(model.outputs[0].type),)
            builder.append(Eqn(model.op, tuple(inputs), outputs, model.attrs, builder.origin))
            return outputs
        count = len(builder.eqns)
        results = self._translated(builder, eqn, inputs)
        last = builder.eqns[-1] if len(builder.eqns) == count + 1 else None
        if last and last.op == name and last.inputs == tuple(inputs):
            self._models[key] = eqn, last
        return results

    def _translated(self, builder: Builder, eqn: Any, inputs: list[Atom]) -> Sequence[Atom]:
        name, origin = eqn.primitive.name, builder.origin
        try:
            declared = [read_type(var.aval) for var in eqn.outvars]
        except CannotExpress as reason:
            problem = Problem(name, origin.place, reason.cause, reason.remedy)
            raise UnsupportedPrimitiveError([problem]) from None
        handler = None
        try:
            if name in ("get", "swap") and eqn.invars[0] in self.reading.errors.variables:
                return read_access(builder, inputs, self.reading.errors.codes.get(eqn.outvars[0]))
            if name in self.reading.handlers:
                handler = Opaque((self.reading.handlers[name], eqn), name)
                raise CannotExpress("its handler writes JAX source only", "Use `unjax.register`.")
            rule = self.rules.get(name) or (None if is_known(name) else self.unknown)
            raw = RawEqn(name, inputs, {}, declared, origin)
            return (rule or Reader.translate)(self, builder, eqn, raw)
        except (CannotExpress, IllTypedError) as error:
            why = error if isinstance(error, CannotExpress) else CannotExpress(str(error), REPORT)
            return emit_foreign(builder, RawEqn(name, inputs, {}, declared, origin), why, handler)


def without_consts(jaxpr: Any) -> Any:
    """For a body whose constants are operands. It may still hold their stale tracers."""
    return jaxpr.replace(consts=None) if getattr(jaxpr, "consts", ()) else jaxpr


def argument_names(jaxpr: Any) -> Sequence[str]:
    """JAX's label for each parameter of a jaxpr, such as `params['w']`, or "" if it has none."""
    names = getattr(jaxpr.debug_info, "arg_names", None) or ()
    return names if len(names) == len(jaxpr.invars) else ("",) * len(jaxpr.invars)


class LiveBody(Body):
    """A jaxpr that states all its types, so that `read` needs none to give its block."""

    def __init__(self, read: Callable[[], Block]) -> None:
        self._read = read

    @property
    def param_types(self) -> Sequence[Type]:
        return self._read().param_types

    @property
    def result_types(self) -> Sequence[Type]:
        return self._read().result_types

    def build(self, types: Sequence[Type]) -> Block:
        return self._read()
