"""`Program`, the public object: it writes, saves, compiles and checks what a reader gave."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

from unjax import pickling
from unjax.calling import Flattener, build_arguments
from unjax.calling.leaves import sizes_of
from unjax.calling.references import contents_now
from unjax.calling.samples import sample_leaves
from unjax.compiled import compile_function
from unjax.errors import UnjaxError, warn
from unjax.ir import Function, Sparsity
from unjax.progress import working
from unjax.read.loaded import Loaded
from unjax.saving import Destination, embedding_warnings
from unjax.source.names import identifier
from unjax.targets.record import Options, Output, Target, find_target, target_for


class Program:
    """Made by `trace`, `from_jaxpr` and `parse`. A `target` is a name such as "numpy"."""

    def __init__(self, name: str, loaded: Loaded) -> None:
        self._name = name
        self._loaded = loaded

    @property
    def name(self) -> str:
        """The name of the generated function."""
        return self._name

    @property
    def sparsity(self) -> Sparsity | None:
        """For a sparse Jacobian or Hessian, where the nonzeros that it returns belong."""
        return self._loaded.function().sparsity

    def source(
        self,
        target: str = "jax",
        *,
        optimize: bool = True,
        locations: bool = False,
        explain_buffers: bool = False,
        name: str | None = None,
    ) -> str:
        """The generated source.

        Without `optimize` there is one statement for each equation. `locations` adds `file:line`
        comments. `explain_buffers` has C say why each stored array was not fused. `name` is
        that of the generated function.
        """
        options = Options(None, optimize, locations, explain_buffers)
        return self._generate(find_target(target), options, name)[1].text

    def save(
        self,
        path: str | os.PathLike[str],
        target: str | None = None,
        *,
        optimize: bool = True,
        locations: bool = False,
        explain_buffers: bool = False,
        name: str | None = None,
        weights: str | os.PathLike[str] | None = None,
    ) -> None:
        """Writes a module, with large constants in an .npz beside it; for C, a .c and a .h.

        With no target it writes C to a .c or a .h, and JAX to any other file. With `weights`, the
        arrays that the function holds go to that .safetensors file, each under its path. For
        PyTorch they always do, by default to a file of the module's name.

        It replaces neither the program's own source, nor data or a .h that unjax did not write.
        """
        chosen = target_for(path) if target is None else find_target(target)
        destination = Destination(path, chosen, weights)
        with working(f"saving {path}"):
            if chosen.holds_weights and self._loaded.with_any_weights(chosen.keeps_rules).weights:
                destination.keep_weights_apart()
            options = destination.options(Options(None, optimize, locations, explain_buffers))
            function, output = self._generate(chosen, options, name)
            destination.write(function, output, self._loaded.source_files(chosen.keeps_rules))

    def compile(self, target: str = "jax", *, optimize: bool = True) -> Callable[..., Any]:
        """Runs the generated source as a callable with the original's signature and result tree.

        For PyTorch that is an `nn.Module`, whose parameters are the function's weights.
        """
        chosen = find_target(target)
        with working(f"compiling {self._name}"):
            compiled = compile_function(self._loaded, chosen, optimize)
        read = self._loaded.with_any_weights if chosen.holds_weights else self._loaded.function
        _warn(self._loaded.notes(read(chosen.keeps_rules)))
        return compiled

    def example_args(self, seed: int = 0) -> tuple[Any, ...]:
        """Random arguments of the right types, in the original's containers."""
        function = self._loaded.function()
        leaves = sample_leaves(function.body.param_types, seed)
        return build_arguments(self._loaded, function, leaves)

    def check(
        self, /, *args: Any, target: str = "jax", gradients: bool = False, **kwargs: Any
    ) -> Any:
        """Runs the output beside the original, and raises at the first difference.

        With no arguments it takes `example_args()`, and for symbolic sizes several others. For a
        printed jaxpr the reference is another target. `gradients` compares derivatives too. The
        result prints as a short report.
        """
        from unjax.check import check

        chosen = find_target(target)
        leaves = leaves_of(self, args, kwargs, chosen.keeps_rules) if args or kwargs else None
        with working(f"checking {self._name}"):
            return check(self._loaded, leaves, chosen, gradients)

    def __repr__(self) -> str:
        return f"<unjax.Program {self._name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._name, self._pickled)

    def __copy__(self) -> "Program":
        return self

    def __deepcopy__(self, memo: Any) -> "Program":
        return self

    @functools.cached_property
    def _pickled(self) -> bytes:
        return pickling.dumps(self._loaded, (False, True), weights=True)

    def _generate(
        self, target: Target, options: Options, name: str | None
    ) -> tuple[Function, Output]:
        loaded = self._loaded
        read = loaded.with_any_weights if target.holds_weights else loaded.function
        read = read if options.weights is None else loaded.with_weights
        function = _renamed(read(target.keeps_rules), name)
        notes = self._loaded.notes(function)
        _warn((*notes, *embedding_warnings(function, target)))
        output = target.generate(function, options)
        _warn(x for x in output.warnings if x not in notes)
        return function, output


def _renamed(function: Function, name: str | None) -> Function:
    if name is None:
        return function
    if not isinstance(name, str) or name != identifier(name):
        suggestion = identifier(str(name), "function")
        raise UnjaxError(f"{name!r} cannot name a function. Use an identifier, as {suggestion!r}.")
    return dataclasses.replace(function, name=name)


def _unpickled(name: str, data: bytes) -> Program:
    return Program(name, pickling.loads(data))


def _warn(messages: Iterable[str]) -> None:
    for message in dict.fromkeys(messages):
        warn(message)


def loaded_of(program: Program) -> Loaded:
    if not isinstance(program, Program):
        raise UnjaxError(
            f"expected a program, not a {type(program).__name__}. "
            "Make one with `unjax.trace(fn, *args)` or `unjax.parse(text)`."
        )
    return program._loaded


def program_of(function: Function) -> Program:
    return Program(function.name, Loaded.of_function(function))


def leaves_of(
    program: Program, args: Any, kwargs: Any = None, keep_rules: bool = False
) -> list[Any]:
    """The flat arguments of a call; random ones if it gives none.

    Last come copies of the references that the function closes over.
    """
    loaded = loaded_of(program)
    function = loaded.function(keep_rules)
    if not args and not kwargs:
        given = sample_leaves(function.without_references().body.param_types, 0)
    else:
        given = Flattener(loaded, function)(args, kwargs or {})
    return [*given, *contents_now(loaded, function)]


def sized_call(program: Program, args: Any, kwargs: Any = None) -> tuple[Loaded, list[Any]]:
    """The flat arguments of a call, and the program with their sizes for its symbolic ones."""
    loaded, leaves = loaded_of(program), leaves_of(program, args, kwargs)
    return loaded.at_sizes(sizes_of(loaded.function(), leaves)), leaves
