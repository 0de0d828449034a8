"""Implements `unjax.register`, by which a user gives a JAX function in place of a primitive."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax

from unjax.errors import UnjaxError
from unjax.ir import Atom, Const, DType, Opaque, Type
from unjax.ir.sizes import Size
from unjax.ops.builder import Builder
from unjax.read.live.definitions import first_line
from unjax.read.live.foreign import emit_call, registration_failure
from unjax.read.live.reader import Reader
from unjax.read.live.rules import LIVE_RULES, read_unknown
from unjax.read.live.sizes import jax_dtype, jax_size, jax_struct
from unjax.read.raw import RawEqn, Struct
from unjax.read.reading import Reading
from unjax.read.registry import REGISTERED, Registration


def register(primitive_name: str, jax_function: Callable[..., Any]) -> None:
    name = getattr(primitive_name, "name", primitive_name)
    if not isinstance(name, str) or not callable(jax_function):
        raise UnjaxError(
            "register takes the name of a primitive and a JAX function, "
            "as in `unjax.register('double', lambda x: 2 * x)`."
        )
    REGISTERED[name] = Registration(jax_function, functools.partial(_translate, jax_function))


def _translate(
    function: Callable[..., Any], builder: Builder, raw: RawEqn, reading: Reading
) -> Sequence[Atom]:
    types = [*(atom.type for atom in raw.inputs), *filter(None, raw.declared)]
    params = {key: _python_value(value) for key, value in raw.params.items()}
    with jax.enable_x64(jax.enable_x64.value or any(type.dtype.needs_x64 for type in types)):
        try:
            trace = jax.make_jaxpr(
                functools.partial(function, **params), axis_env=list(reading.axis_sizes.items())
            )
            jaxpr = trace(*(jax_struct(atom.type) for atom in raw.inputs))
            if any(eqn.primitive.name == raw.primitive for eqn in jaxpr.eqns):
                raise UnjaxError("it uses that primitive itself")
            reader = Reader(reading, LIVE_RULES, read_unknown)
            return emit_call(reader, builder, raw, raw.primitive, jaxpr)
        except Exception as error:
            raise registration_failure(raw.primitive, first_line(error)) from error


def _python_value(value: Any) -> Any:
    """A raw parameter, as near as can be to the object that was printed."""
    if isinstance(value, DType):
        return jax_dtype(value)
    if isinstance(value, Size):
        return jax_size(value)
    if isinstance(value, Type):
        return jax_struct(value)
    if isinstance(value, Const | Opaque):
        return value.value
    if isinstance(value, Struct) and value.name == "dict":
        return {key: _python_value(item) for key, item in (*value.args, *value.fields.items())}
    return tuple(map(_python_value, value)) if isinstance(value, tuple) else value
