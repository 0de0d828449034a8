"""`save_library`: several programs as one C library."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from unjax.errors import UnjaxError, warn
from unjax.files import require_replaceable, sealed_script, write_files
from unjax.ir import Function
from unjax.program import Program, loaded_of
from unjax.progress import working
from unjax.read.installed import require_jax
from unjax.read.loaded import Loaded
from unjax.read.weights import NoWeightsError
from unjax.saving import PathLike, embedding_warnings, path_from, weights_file, weights_path
from unjax.targets.record import TARGETS

if TYPE_CHECKING:
    from unjax.targets.c.library.casadi import External
    from unjax.targets.c.library.self_test import Reference


def save_library(
    folder: str | os.PathLike[str],
    programs: Mapping[str, Program],
    casadi: bool = False,
    *,
    weights: str | os.PathLike[str] | None = None,
) -> None:
    """Writes the programs as one C library, with a header, a self-test and a CMakeLists.txt.

    The folder gives the library its name, so `save_library("robot", {"policy": p})` has the
    function `robot_policy`. With `weights`, the arrays that the functions hold go to that
    .safetensors file, and not into the source. With `casadi`, it also has what
    `casadi.external` loads. It replaces no file that unjax did not write.
    """
    # The C target loads on first use, which keeps `import unjax` quick.
    from unjax.targets.c import library as c

    path = _folder(folder)
    name = c.library_name(os.path.basename(os.path.abspath(path)))
    loaded = _loaded(programs)
    symbols = c.function_symbols(name, loaded)
    if casadi:
        _require_fit_for_casadi(name, loaded, weights)
    texts = [path / x for x in (f"{name}.h", f"{name}.c", f"{name}_self_test.c", "CMakeLists.txt")]
    require_replaceable(texts, path)
    stored = None if weights is None else weights_path(weights, path)
    with working(f"saving {folder}"):
        functions = {key: _function(x, stored is not None) for key, x in loaded.items()}
        if stored is not None and not any(x.weights for x in functions.values()):
            raise NoWeightsError(
                f"no function of {name} holds weights to write. If they are an argument, bind "
                "them first, as in `functools.partial(fn, params)`."
            )
        entries = {key: c.Entry(x, loaded[key].doc) for key, x in functions.items()}
        externals = _externals(loaded) if casadi else []
        library = c.Library(name, entries | {x.key: x.entry for x in externals})
        file = None if stored is None else path_from(path, stored)
        test = c.SelfTest(library, _references(loaded, symbols), file)
        source = library.source(c.exports(library, externals) if casadi else "")
        lists = sealed_script(c.cmake_lists(name, is_shared=casadi))
        contents = (library.header([test.declarations()]), source, test.source(), lists)
        files: dict[Path, str | bytes] = dict(zip(texts, contents))
        if stored is not None and library.weights is not None:
            files[stored] = weights_file(library.weights)
        _write(path, files)


def _folder(folder: PathLike) -> Path:
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
        raise UnjaxError(f'a library needs the path of a folder, such as "robot", not {folder!r}.')
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise UnjaxError(
            f"cannot save a library in {folder}: it is no folder. Choose another name."
        )
    return Path(folder)


def _loaded(programs: Mapping[str, Program]) -> dict[str, Loaded]:
    if not isinstance(programs, Mapping) or not programs:
        raise UnjaxError(
            "a library needs a dictionary of programs, with at least one, as in "
            '`{"policy": unjax.trace(policy, x)}`.'
        )
    loaded = {}
    for key, program in programs.items():
        try:
            loaded[key] = loaded_of(program)
        except UnjaxError as error:
            raise UnjaxError(f"for the key {key!r}: {error}") from None
    return loaded


def _function(loaded: Loaded, with_weights: bool) -> Function:
    from unjax.decompose.effect import losses

    try:
        function = loaded.with_weights(False) if with_weights else loaded.function()
    except NoWeightsError:
        function = loaded.function()
    sizes = embedding_warnings(function, TARGETS["c"], "save_library(folder, programs")
    for message in dict.fromkeys((*loaded.notes(function), *sizes, *losses(function.body))):
        warn(message)
    return loaded.with_whole_state(function)


def _require_fit_for_casadi(name: str, keys: Iterable[str], weights: PathLike | None) -> None:
    from unjax.targets.c.library import require_free_names

    require_jax("`casadi=True`, which writes derivatives,")
    require_free_names(name, keys)
    if weights is not None:
        raise UnjaxError(
            "CasADi cannot hand weights to a function. Leave out `weights`, or make them an "
            "argument."
        )


def _externals(loaded: Mapping[str, Loaded]) -> list["External"]:
    from unjax.sparse.casadi import externals_of

    with working("finding the derivatives for CasADi"):
        return [x for key, each in loaded.items() for x in externals_of(key, each.function(True))]


def _references(loaded: Mapping[str, Loaded], symbols: Mapping[str, str]) -> dict[str, "Reference"]:
    from unjax.check.references import NoReferenceError, reference_of

    references = {}
    for key, program in loaded.items():
        try:
            with working(f"running {symbols[key]} for the self-test"):
                references[key], is_weak = reference_of(program)
        except NoReferenceError as reason:
            warn(f"the self-test leaves out {symbols[key]}, since {reason}.")
            continue
        if is_weak:
            warn(
                f"the self-test proves little of {symbols[key]}: for each argument that was tried, "
                "most results are not finite, or rounding moves them far. It starts from the "
                "arguments that were traced, so trace the function with typical ones."
            )
    return references


def _write(folder: Path, files: Mapping[Path, str | bytes]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UnjaxError(
            f"cannot make the folder {folder}: {error.strerror}. Choose a place that is writable."
        ) from error
    write_files(files)
