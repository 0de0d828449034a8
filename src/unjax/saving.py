"""Decides which files `Program.save` writes, and writes them."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from unjax.errors import UnjaxError
from unjax.files import (
    is_stream,
    require_our_weights,
    require_replaceable,
    weights_bytes,
    write_files,
)
from unjax.ir import Function, Weights
from unjax.read.weights import MOST_EMBEDDED_BYTES, constants_in
from unjax.targets.record import Options, Output, Target

PathLike = str | os.PathLike[str]


class Destination:
    def __init__(self, path: PathLike, target: Target, weights: PathLike | None) -> None:
        self._named = file = Path(path)
        if not file.name:
            raise UnjaxError(f"cannot write {str(path)!r}: give the path of a file.")
        # A pipe takes one text, with all in it.
        self._stem = None if is_stream(file) else file.stem
        if self._stem and target.suffixes and file.suffix in ("", *target.suffixes):
            file = file.with_suffix(target.suffixes[0])
        # A module may be imported by either name, and must never find an older archive.
        self._through_link = target.language == "python" and os.path.islink(file)
        self._file = file
        self._beside = Path(os.path.realpath(file)) if self._through_link else file
        self._weights = None if weights is None else self._weights_path(weights)

    def _weights_path(self, given: PathLike) -> Path:
        if self._stem is None:
            raise UnjaxError(f"{self._file} is no file, so it cannot find its weights. Name one.")
        return weights_path(given, self._beside.parent)

    def keep_weights_apart(self) -> None:
        """Unless they have a file already, or the source goes to a pipe."""
        if self._weights is None and self._stem is not None:
            self._weights = self._weights_path(self._beside.with_suffix(".safetensors").name)

    def options(self, options: Options) -> Options:
        weights = None if self._weights is None else path_from(self._beside.parent, self._weights)
        return dataclasses.replace(
            options, stem=self._stem, through_link=self._through_link, weights=weights
        )

    def write(self, function: Function, output: Output, sources: Iterable[str]) -> None:
        """`sources` are the files that were traced."""
        file, beside = self._file, self._beside
        files = {beside.with_suffix(suffix): data for suffix, data in output.companions.items()}
        if beside in files or (self._weights and self._weights.resolve() == file.resolve()):
            raise UnjaxError(f"cannot write {file}: its data needs that name. Use another suffix.")
        files[file] = output.text
        require_replaceable(files, self._named, sources)
        if self._weights is not None and function.weights is not None:
            files[self._weights] = weights_file(function.weights)
        write_files(files)


def weights_path(given: PathLike, folder: Path) -> Path:
    """A bare name is that of a file in the folder of the source."""
    if not isinstance(given, str | os.PathLike) or Path(given).suffix != ".safetensors":
        raise UnjaxError(f"`weights` takes the path of a .safetensors file, not {given!r}.")
    path = Path(given) if os.path.dirname(given) else folder / Path(given).name
    require_our_weights(path)
    return path


def path_from(folder: Path, file: Path) -> str:
    """How source in the folder refers to the file."""
    return Path(os.path.relpath(file.parent.resolve() / file.name, folder.resolve())).as_posix()


def weights_file(weights: Weights) -> bytes:
    return weights_bytes({x.name or "": x.value for x in weights.arrays})


def embedding_warnings(
    function: Function, target: Target, call: str = "save(path"
) -> Iterator[str]:
    """It comes before the work, which would take minutes for a large model."""
    blocks = function.body.nested() if target.embeds_constants else ()
    arrays = {id(x.value): x.type.nbytes for block in blocks for x in constants_in(block)}
    if (size := sum(arrays.values())) > MOST_EMBEDDED_BYTES:
        remedy = (
            f'To keep them in a file of their own, use `{call}, weights="model.safetensors")`, '
            "or --weights on the command line."
            if function.weights is None
            else "They are no weights that `weights=` could find: pass them in a `partial`."
        )
        yield (
            f"{function.name} has {size / 1e6:.0f} MB of constants, which {target.title} source "
            f"writes out at some four times that size. {remedy}"
        )
