"""Saving output without losing anything that the user has."""

from unjax.files.ownership import (
    archive_bytes,
    require_distinct,
    require_our_weights,
    require_replaceable,
    sealed_script,
)
from unjax.files.weights import weights_bytes
from unjax.files.writing import is_stream, write_files

__all__ = [
    "archive_bytes",
    "is_stream",
    "require_distinct",
    "require_our_weights",
    "require_replaceable",
    "sealed_script",
    "weights_bytes",
    "write_files",
]
