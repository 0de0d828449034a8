"""Lets users call a program as they call the original. Targets only see flat lists of arrays."""

from unjax.calling.calls import Flattener, with_signature
from unjax.calling.leaves import as_arguments, build_arguments

__all__ = ["Flattener", "as_arguments", "build_arguments", "with_signature"]
