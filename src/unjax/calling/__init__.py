"""Calls with the original's signature and containers, on top of a flat function."""

from unjax.calling.calls import Flattener, with_signature
from unjax.calling.leaves import as_arguments, build_arguments

__all__ = ["Flattener", "as_arguments", "build_arguments", "with_signature"]
