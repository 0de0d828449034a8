"""Makes a `LiveProgram` from a function or a jaxpr: the jaxpr, with its Python signature."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend import core

from unjax.errors import CannotExpress, UnjaxError
from unjax.ir import Function, Original, Parameter, Shape, Sparsity, Tree
from unjax.read.live import internals
from unjax.read.live.docstrings import docstring_of
from unjax.read.live.error_check import error_variables, errors_set_aside, stand_in
from unjax.read.live.frames import place_of
from unjax.read.live.held import Holdings, changed_outside, tracers_held_by
from unjax.read.live.meshes import as_typed, mesh_around
from unjax.read.live.names import identity_of, name_constants
from unjax.read.live.original import bind, bind_unnamed
from unjax.read.live.reader import Reader, argument_names
from unjax.read.live.references import Reference, is_concrete, references_of
from unjax.read.live.rules import LIVE_RULES, read_unknown
from unjax.read.live.sharding import ambient_mesh
from unjax.read.live.sizes import require_one_scope
from unjax.read.live.slots import reference_paths
from unjax.read.live.statics import trace_with_statics
from unjax.read.live.traced import with_jit_settings
from unjax.read.live.trees import Dissection
from unjax.read.live.values import read_const
from unjax.read.reading import Reading
from unjax.read.skeleton import Containers
from unjax.source.names import Namer, identifier

_LARGEST_EXAMPLE = 4096  # Elements. A program should not keep a model's memory alive.


@dataclass(frozen=True)
class LiveProgram:
    name: str
    jaxpr: Any  # An open jaxpr, in a release that tells the two apart.
    consts: Sequence[Any]
    parameters: tuple[Parameter, ...]
    result: Tree
    containers: Containers | None = None
    x64: bool = dataclasses.field(default_factory=lambda: bool(jax.enable_x64.value))
    mesh: Any = dataclasses.field(default_factory=ambient_mesh)
    jit: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Of a `Traced`.
    original: Original = dataclasses.field(default_factory=Original)
    state: tuple[Parameter, ...] = ()
    flat: Callable[..., list[Any]] | None = None  # The function that gave the jaxpr.
    holdings: Holdings | None = None
    originals: Mapping[int, Any] = dataclasses.field(default_factory=dict)  # Of copied constants.
    doc: str = ""
    examples: Sequence[Any] = ()  # Each traced argument, or None if it was large or only a type.
    sparsity: Sparsity | None = None
    references: tuple[Reference, ...] = ()  # Those that it closes over.

    @contextmanager
    def as_traced(self) -> Iterator[None]:
        """Under the 64-bit mode and the mesh that the program was traced with."""
        with (
            jax.enable_x64(self.x64),
            mesh_around(self.jaxpr, self.mesh),
            internals.symbolic_padding(),
        ):
            yield

    def function(self, reading: Reading) -> Function:
        try:
            # Rules and expansions are traced now, and must see the mode of the first trace.
            with self.as_traced():
                require_one_scope([getattr(x.aval, "shape", ()) for x in self.jaxpr.invars])
                reader = Reader(reading, LIVE_RULES, read_unknown)
                parameters = (*self.parameters, *(Parameter(x.name) for x in self.references))
                reader.naming.describe(self.jaxpr, parameters, self._outputs())
                body = reader.block(self.jaxpr, self.consts, [x.ref for x in self.references])
                contents = tuple(x.as_constant() for x in self.references)
                held = list(self.holdings.arrays.values()) if self.holdings else []
                name_constants(reading.sources.values(), held, self.originals)
                body = with_jit_settings(body, self.jit, reading)
        except CannotExpress as reason:
            raise UnjaxError(f"cannot read {self.name}: {reason}") from None
        notes = tuple(reading.warnings)
        signature = parameters, self.result, notes, self.original, self.state
        return Function(self.name, body, *signature, sparsity=self.sparsity, references=contents)

    @property
    def sets_errors(self) -> bool:
        return bool(error_variables(self.jaxpr, self.consts))

    def apart_from_errors(self) -> AbstractContextManager[None]:
        """For running it, or its JAX output, without a change to the user's error."""
        return errors_set_aside() if self.sets_errors else nullcontext()

    def example_values(self) -> list[Any]:
        """The `examples` as NumPy arrays. One that has been donated since is None too."""
        values: list[Any] = []
        for value, variable in zip(self.examples, self.jaxpr.invars):
            try:
                values.append(None if value is None else read_const(value, variable.aval).value)
            except (RuntimeError, CannotExpress):
                values.append(None)
        return [*values, *(x.as_constant().value for x in self.references)]

    def _outputs(self) -> Tree:
        return Tree("tuple", (self.result, *(x.tree for x in self.state)))

    def traced_again(self, shapes: Sequence[Shape]) -> "LiveProgram":
        """For other shapes. The function may take another path, as `batch == 1` now is known."""
        assert self.flat is not None
        avals = [x.aval for x in self.jaxpr.invars]
        resized = (
            x if x.shape == shape else jax.ShapeDtypeStruct(shape, x.dtype, weak_type=x.weak_type)
            for x, shape in zip(avals, shapes, strict=True)
        )
        flat = self.flat
        try:
            with self.as_traced():
                closed = jax.make_jaxpr(lambda *arrays: flat(*arrays))(*resized)
        except Exception as error:
            raise _trace_failure(self.name, error) from error
        return dataclasses.replace(self, jaxpr=closed.jaxpr, consts=closed.consts, originals={})

    def run(self, *leaves: Any, sets_errors: bool = False) -> list[Any]:
        """Evaluates the original equations with JAX, from flat arguments to flat results.

        The last arguments stand in for its `references`. Unless it `sets_errors`, those are lost.
        """
        missing = len(self.jaxpr.constvars) - len(self.consts)
        count, errors = missing + len(self.jaxpr.invars), error_variables(self.jaxpr, self.consts)
        given = {id(x.ref): y for x, y in zip(self.references, leaves[count:], strict=True)}
        with self.as_traced():
            args = as_typed(leaves[missing:count], self.jaxpr.invars, self.mesh)
            consts = [
                stand_in(x, sets_errors) if var in errors else given.get(id(x), x)
                for var, x in zip(self.jaxpr.constvars, self.consts)
            ]
            return list(jax.core.eval_jaxpr(self.jaxpr, [*consts, *leaves[:missing]], *args))


def trace(fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> LiveProgram:
    if not callable(fn):
        raise UnjaxError(
            f"trace takes a function, not a {type(fn).__name__}. "
            "Use `unjax.from_jaxpr` for a jaxpr and `unjax.parse` for a printed one."
        )
    before = tracers_held_by(fn)
    try:
        with internals.symbolic_padding():
            traced = trace_with_statics(fn, args, kwargs)
    except UnjaxError:
        raise
    except Exception as error:
        try:  # A `jit` with compiler options can only be the outermost one.
            live = from_jaxpr(fn.trace(*args, **kwargs))  # type: ignore[attr-defined]
        except Exception:
            raise _trace_failure(name_of(fn), error) from error
        static = internals.static_arguments(fn, len(args), kwargs)
        return dataclasses.replace(live, original=bind(fn, args, kwargs, static).original)
    holdings = Holdings(fn)
    holdings.require_no_leak(before)
    consts = _snapshot(traced.closed.consts)
    paths = reference_paths(fn) if any(map(is_concrete, consts)) else {}
    return LiveProgram(
        name_of(fn),
        traced.closed.jaxpr,
        consts,
        traced.parameters,
        traced.outcome.result,
        traced.outcome.containers,
        original=traced.original,
        state=traced.outcome.state,
        flat=traced.flat,
        holdings=holdings,
        originals={id(x): identity_of(y) for x, y in zip(consts, traced.closed.consts)},
        doc=docstring_of(fn),
        examples=_snapshot([x if _is_small_array(x) else None for x in traced.arrays]),
        references=references_of(traced.closed.jaxpr, consts, traced.parameters, paths),
    )


def trace_function(
    fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any] | None = None
) -> Function:
    """The IR of a call, without derivative rules."""
    return trace(fn, args, kwargs or {}).function(Reading())


def _trace_failure(name: str, error: Exception) -> UnjaxError:
    if type(error).__name__ == "TraceContextError":
        return changed_outside(
            "a module that it holds (Dropout and BatchNorm do in training, and `nnx.jit` may)"
        )
    lines = str(error).strip().splitlines()
    return UnjaxError(
        f"JAX cannot trace {name} with these arguments{place_of(error)}: {type(error).__name__}: "
        f"{lines[0] if lines else ''}\nCheck the arguments' number, shapes and dtypes; "
        "`jax.make_jaxpr` must be able to run the function."
    )


def name_of(fn: Callable[..., Any]) -> str:
    while isinstance(fn, functools.partial):
        fn = fn.func
    return _function_name(getattr(fn, "__name__", None) or type(fn).__name__.lower())


def _function_name(name: str | None) -> str:
    return identifier(name if name and name[0] != "<" else "", "function")


def _snapshot(consts: Sequence[Any]) -> list[Any]:
    """The jaxpr is read later, and by then the user may have written to a NumPy array."""
    return [np.array(const) if _is_writable(const) else const for const in consts]


def _is_small_array(value: Any) -> bool:
    is_data = isinstance(value, jax.Array | np.ndarray | np.generic | int | float | complex)
    is_concrete = is_data and not isinstance(value, jax.core.Tracer)
    return is_concrete and getattr(value, "size", 1) <= _LARGEST_EXAMPLE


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
        inputs, outputs = Dissection(), Dissection(is_argument=False)
        parameters = tuple(x._replace(tree=inputs.tree(value)) for x, value in given)
        results = source.out_info
        result, arguments = outputs.tree(results), inputs.skeleton([x for _, x in given])
        trees = parameters, result, Containers(arguments, outputs.skeleton(results))
        jit, held = internals.jit_parameters(source), references_of(jaxpr, consts, parameters, {})
        return LiveProgram(name, jaxpr, consts, *trees, x64, jit=jit, references=held)
    namer = Namer()
    hints = [f"const{index}" for index in range(len(jaxpr.constvars) - len(consts))]
    hints += [label or f"arg{index}" for index, label in enumerate(labels)]
    parameters = tuple(Parameter(namer.fresh(hint)) for hint in hints)
    result, held = Tree.flat(len(jaxpr.outvars)), references_of(jaxpr, consts, parameters, {})
    return LiveProgram(name, jaxpr, consts, parameters, result, x64=x64, references=held)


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
