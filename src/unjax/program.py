"""`Program`, the public object: it writes, saves, compiles and checks what a reader gave."""

import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from unjax.calling import Flattener, build_arguments, with_signature
from unjax.calling.samples import sample_leaves
from unjax.errors import UnjaxError, UnjaxWarning
from unjax.files import is_stream, require_replaceable, write_files
from unjax.ir import Function
from unjax.read.loaded import Loaded
from unjax.targets.record import Options, Output, Target, find_target


class Program:
    """Made by `trace`, `from_jaxpr` and `parse`. A `target` is a name such as "numpy"."""

    def __init__(self, name: str, loaded: Loaded) -> None:
        self._name = name
        self._loaded = loaded

    @property
    def name(self) -> str:
        """The name of the generated function."""
        return self._name

    def source(
        self,
        target: str = "jax",
        *,
        optimize: bool = True,
        locations: bool = False,
        explain_buffers: bool = False,
    ) -> str:
        """The generated source.

        Without `optimize` there is one statement for each equation. `locations` adds `file:line`
        comments. `explain_buffers` has C say why each stored array was not fused.
        """
        options = Options(None, optimize, locations, explain_buffers)
        return self._generate(find_target(target), options).text

    def save(
        self,
        path: str | os.PathLike[str],
        target: str = "jax",
        *,
        optimize: bool = True,
        locations: bool = False,
        explain_buffers: bool = False,
    ) -> None:
        """Writes a module, with large constants in an .npz beside it; for C, a .c and a .h.

        It replaces neither the program's own source, nor an .npz or a .h that unjax did not write.
        """
        chosen, named = find_target(target), Path(path)
        file = named
        if not file.name:
            raise UnjaxError(f"cannot write {str(path)!r}: give the path of a file.")
        stem = None if is_stream(file) else file.stem  # A pipe takes one text, with all in it.
        if stem and chosen.suffixes and file.suffix in ("", *chosen.suffixes):
            file = file.with_suffix(chosen.suffixes[0])
        # A module may be imported by either name, and must never find an older archive.
        through_link = chosen.language == "python" and os.path.islink(file)
        options = Options(stem, optimize, locations, explain_buffers, through_link)
        output = self._generate(chosen, options)
        beside = Path(os.path.realpath(file)) if through_link else file
        files = {beside.with_suffix(suffix): data for suffix, data in output.companions.items()}
        if beside in files:
            raise UnjaxError(f"cannot write {file}: its data needs that name. Use another suffix.")
        files[file] = output.text
        require_replaceable(files, named, self._loaded.source_files(chosen.uses_jax))
        write_files(files)

    def compile(self, target: str = "jax", *, optimize: bool = True) -> Callable[..., Any]:
        """Runs the generated source as a callable with the original's signature and result tree."""
        chosen = find_target(target)
        function = self._loaded.function(chosen.uses_jax)
        flat = chosen.load(function, optimize)
        _warn(function.warnings if self._loaded.live else (), depth=3)
        return with_signature(self._loaded, function, flat)

    def example_args(self, seed: int = 0) -> tuple[Any, ...]:
        """Random arguments of the right types, in the original's containers."""
        function = self._loaded.function()
        leaves = sample_leaves(function.body.param_types, seed)
        return build_arguments(self._loaded, function, leaves)

    def check(
        self, /, *args: Any, target: str = "jax", gradients: bool = False, **kwargs: Any
    ) -> Any:
        """Runs the output beside the original, and raises at the first difference.

        With no arguments it takes `example_args()`. For a printed jaxpr the reference is another
        target. `gradients` compares derivatives too. The result prints as a short report.
        """
        from unjax.check import check

        chosen = find_target(target)
        leaves = leaves_of(self, args, kwargs, chosen.uses_jax)
        return check(self._loaded, leaves, chosen, gradients)

    def __repr__(self) -> str:
        return f"<unjax.Program {self._name}>"

    def _generate(self, target: Target, options: Options) -> Output:
        function = self._loaded.function(target.uses_jax)
        output = target.generate(function, options)
        # What a text lacks was already said when it was parsed.
        _warn((*(function.warnings if self._loaded.live else ()), *output.warnings), depth=4)
        return output


def _warn(messages: Iterable[str], depth: int) -> None:
    for message in dict.fromkeys(messages):
        warnings.warn(message, UnjaxWarning, stacklevel=depth)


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
    """The flat arguments of a call; random ones if it gives none."""
    function = loaded_of(program).function(keep_rules)
    if not args and not kwargs:
        return sample_leaves(function.body.param_types, 0)
    return Flattener(loaded_of(program), function)(args, kwargs or {})
