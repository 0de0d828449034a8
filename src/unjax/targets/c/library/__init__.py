"""Several functions as one C library, whose arguments are structs and whose weights are shared.

Each function is a `Member`: a static function of flat arrays, as `save` would write it. A `Wrapper`
makes it public, with the parameters of its `Signature`.
"""

from unjax.targets.c.library.casadi import exports, require_free_names
from unjax.targets.c.library.cmake import cmake_lists
from unjax.targets.c.library.names import function_symbols, library_name
from unjax.targets.c.library.self_test import SelfTest
from unjax.targets.c.library.whole import Entry, Library

__all__ = [
    "Entry",
    "Library",
    "SelfTest",
    "cmake_lists",
    "exports",
    "function_symbols",
    "library_name",
    "require_free_names",
]
