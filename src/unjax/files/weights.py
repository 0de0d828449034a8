"""The .safetensors file of a program's weights."""

import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

# The library writes several entries in a random order, so this one also has the seal.
_VERSION_KEY = "unjax_format_version"
_VERSION = 1


def weights_bytes(arrays: Mapping[str, Any]) -> bytes:
    """A file with a seal in its metadata, which no longer fits once the user changes an array."""
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    mark = _mark((name, dense[name]) for name in sorted(dense))
    return safetensors.numpy.save(dense, {_VERSION_KEY: mark})


def _mark(arrays: Iterable[tuple[str, Any]]) -> str:
    seal = 0
    for name, array in arrays:
        seal = zlib.crc32(array.reshape(-1).view(np.uint8), zlib.crc32(name.encode(), seal))
    return f"{_VERSION}+{seal:08x}"


def is_sealed(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            mark, names = (file.metadata() or {}).get(_VERSION_KEY), sorted(file.keys())
            return mark is not None and mark == _mark((x, file.get_tensor(x)) for x in names)
    except (OSError, safetensors.SafetensorError, AttributeError, TypeError):
        return False  # The last two are how it refuses a dtype.
