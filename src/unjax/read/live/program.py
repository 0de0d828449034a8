"""Makes a `LiveProgram` from a function or a jaxpr: the jaxpr, with its Python signature."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend import core

from unjax.errors import CannotExpress, UnjaxError
from unjax.ir import Function, Original, Parameter, Tree
from unjax.read.live import internals
from unjax.read.live.meshes import as_typed, mesh_around
from unjax.read.live.names import held_arrays, name_constants
from unjax.read.live.original import jitted_call, plain_call
from unjax.read.live.reader import Reader, argument_names
from unjax.read.live.rules import LIVE_RULES, read_unknown
from unjax.read.live.sharding import ambient_mesh
from unjax.read.live.traced import with_jit_settings
from unjax.read.live.trees import as_call, bind, bind_unnamed, read_tree
from unjax.read.reading import Reading
from unjax.source.names import Namer, identifier


@dataclass(frozen=True)
class LiveProgram:
    name: str
    jaxpr: Any  # An open jaxpr, in a release that tells the two apart.
    consts: Sequence[Any]
    parameters: tuple[Parameter, ...]
    result: Tree
    argument_treedef: Any = None  # Of the list of the parameters' values.
    result_treedef: Any = None
    x64: bool = dataclasses.field(default_factory=lambda: bool(jax.enable_x64.value))
    mesh: Any = dataclasses.field(default_factory=ambient_mesh)
    jit: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Of a `Traced`.
    held: Sequence[tuple[str, Any]] = ()  # The function's variables that hold arrays.
    original: Original = dataclasses.field(default_factory=Original)

    @contextmanager
    def as_traced(self) -> Iterator[None]:
        """Under the 64-bit mode and the mesh that the program was traced with."""
        with jax.enable_x64(self.x64), mesh_around(self.jaxpr, self.mesh):
            yield

    def function(self, reading: Reading) -> Function:
        try:
            # Rules and expansions are traced now, and must see the mode of the first trace.
            with self.as_traced():
                reader = Reader(reading, LIVE_RULES, read_unknown)
                reader.naming.describe(self.jaxpr, self.parameters, self.result)
                body = reader.block(self.jaxpr, self.consts)
                name_constants(body, self.held)
                body = with_jit_settings(body, self.jit, reading)
        except CannotExpress as reason:
            raise UnjaxError(f"cannot read {self.name}: {reason}") from None
        notes = tuple(reading.warnings)
        return Function(self.name, body, self.parameters, self.result, notes, self.original)

    def run(self, *leaves: Any) -> list[Any]:
        """Evaluates the original equations with JAX, from flat arguments to flat results."""
        missing = len(self.jaxpr.constvars) - len(self.consts)
        with self.as_traced():
            args = as_typed(leaves[missing:], self.jaxpr.invars, self.mesh)
            consts = [*self.consts, *leaves[:missing]]
            return list(jax.core.eval_jaxpr(self.jaxpr, consts, *args))


def trace(fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> LiveProgram:
    if not callable(fn):
        raise UnjaxError(
            f"trace takes a function, not a {type(fn).__name__}. "
            "Use `unjax.from_jaxpr` for a jaxpr and `unjax.parse` for a printed one."
        )
    given = bind(fn, args, kwargs)
    parameters, values = tuple(pair[0] for pair in given), [pair[1] for pair in given]

    def call(*values: Any) -> Any:
        positional, keywords = as_call(parameters, values, list(kwargs))
        return fn(*positional, **keywords)

    try:
        _require_arrays(given)
        traced = jax.make_jaxpr(call, return_shape=True)(*values)
    except Exception as error:
        try:
            # A jitted function knows which of its arguments are static.
            live = from_jaxpr(fn.trace(*args, **kwargs))  # type: ignore[attr-defined]
        except Exception:
            raise _trace_failure(_name_of(fn), error) from error
        return dataclasses.replace(live, original=jitted_call(fn, args, kwargs, live.parameters))
    closed, shapes = traced
    return LiveProgram(
        _name_of(fn),
        closed.jaxpr,
        _snapshot(closed.consts),
        parameters,
        read_tree(shapes, is_argument=False),
        jax.tree.structure(values),
        jax.tree.structure(shapes),
        held=held_arrays(fn),
        original=plain_call(fn, parameters),
    )


def trace_function(
    fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any] | None = None
) -> Function:
    """The IR of a call, without derivative rules."""
    return trace(fn, args, kwargs or {}).function(Reading())


def _require_arrays(given: Sequence[tuple[Parameter, Any]]) -> None:
    for parameter, value in given:
        for path, leaf in jax.tree.leaves_with_path(value):
            if not (isinstance(leaf, int | float | complex) or hasattr(leaf, "shape")):
                raise UnjaxError(
                    f"the argument {parameter.name}{jax.tree_util.keystr(path)} is a "
                    f"{type(leaf).__name__}, not an array. "
                    "Fix it in place with `functools.partial` or a lambda, and trace that."
                )


def _trace_failure(name: str, error: Exception) -> UnjaxError:
    if isinstance(error, UnjaxError):
        return error
    lines = str(error).strip().splitlines()
    return UnjaxError(
        f"JAX cannot trace {name} with these arguments: {type(error).__name__}: "
        f"{lines[0] if lines else ''}\nCheck the arguments' number, shapes and dtypes; "
        "`jax.make_jaxpr` must be able to run the function."
    )


def _name_of(fn: Callable[..., Any]) -> str:
    while isinstance(fn, functools.partial):
        fn = fn.func
    return _function_name(getattr(fn, "__name__", None) or type(fn).__name__.lower())


def _function_name(name: str | None) -> str:
    return identifier(name if name and name[0] != "<" else "", "function")


def _snapshot(consts: Sequence[Any]) -> list[Any]:
    """The jaxpr is read later, and by then the user may have written to a NumPy array."""
    return [np.array(const) if _is_writable(const) else const for const in consts]


def _is_writable(const: Any) -> bool:
    return isinstance(const, np.ndarray) or type(const).__name__ == "TypedNdArray"


def from_jaxpr(source: Any, name: str | None = None) -> LiveProgram:
    closed = source.jaxpr if isinstance(source, jax.stages.Traced) else source
    if not isinstance(closed, core.Jaxpr | core.ClosedJaxpr):
        raise UnjaxError(
            f"from_jaxpr takes a Jaxpr, a ClosedJaxpr or a Traced, not a {type(source).__name__}. "
            "Use `unjax.trace` for a function and `unjax.parse` for a printed jaxpr."
        )
    jaxpr, consts = getattr(closed, "jaxpr", closed), _snapshot(getattr(closed, "consts", ()))
    name = _function_name(name or getattr(jaxpr.debug_info, "func_name", None))
    labels = argument_names(jaxpr)
    x64 = jax.enable_x64.value or _has_wide_values(jaxpr)
    if source is not closed and len(jax.tree.leaves(source.args_info)) == len(labels):
        args, kwargs = source.args_info
        given = bind_unnamed(_positional_names(args, kwargs, labels), args, kwargs)
        arguments = jax.tree.structure([value for _, value in given])
        parameters = tuple(pair[0] for pair in given)
        result = read_tree(source.out_info, is_argument=False)
        trees = parameters, result, arguments, source.out_tree
        return LiveProgram(name, jaxpr, consts, *trees, x64, jit=internals.jit_parameters(source))
    namer = Namer()
    hints = [f"const{index}" for index in range(len(jaxpr.constvars) - len(consts))]
    hints += [label or f"arg{index}" for index, label in enumerate(labels)]
    parameters = tuple(Parameter(namer.fresh(hint)) for hint in hints)
    return LiveProgram(name, jaxpr, consts, parameters, Tree.flat(len(jaxpr.outvars)), x64=x64)


def _has_wide_values(jaxpr: Any) -> bool:
    """A jaxpr may have been traced in 64-bit mode, though that is off by now."""
    variables = [*jaxpr.invars, *(var for eqn in jaxpr.eqns for var in eqn.outvars)]
    names = {str(dtype) for dtype in {getattr(var.aval, "dtype", None) for var in variables}}
    return not names.isdisjoint(("float64", "int64", "uint64", "complex128"))


def _positional_names(
    args: Sequence[Any], kwargs: Mapping[str, Any], labels: Sequence[str]
) -> list[str]:
    """Each argument is named by the label of its first leaf, such as `params['w']`."""
    namer, names, position = Namer(kwargs), [], 0
    for index, arg in enumerate(args):
        count = len(jax.tree.leaves(arg))
        label = labels[position] if count else ""
        names.append(namer.fresh(re.split(r"[\[.]", label)[0] or f"arg{index}"))
        position += count
    return names
