"""Takes a program out of JAX, as readable JAX, NumPy or C."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unjax.api import from_jaxpr, jit, parse, register, sparse_hessian, sparse_jacobian, trace
from unjax.compat import fn_to_python_code, jaxpr_to_python_code, register_prim_handler
from unjax.errors import UnjaxError, UnjaxWarning, UnsupportedPrimitiveError
from unjax.program import Program

if TYPE_CHECKING:
    from unjax.library import save_library
    from unjax.tools.explain import explain
    from unjax.tools.minimize import minimize
    from unjax.tools.nan import find_nan

__version__ = "0.1.0"

__all__ = [
    "Program",
    "UnjaxError",
    "UnjaxWarning",
    "UnsupportedPrimitiveError",
    "explain",
    "find_nan",
    "fn_to_python_code",
    "from_jaxpr",
    "jaxpr_to_python_code",
    "jit",
    "minimize",
    "parse",
    "register",
    "register_prim_handler",
    "save_library",
    "sparse_hessian",
    "sparse_jacobian",
    "trace",
]

# These load on first use, which keeps `import unjax` quick.
_TOOLS = {
    "explain": "tools.explain",
    "find_nan": "tools.nan",
    "minimize": "tools.minimize",
    "save_library": "library",
}


def __getattr__(name: str) -> Any:
    if name not in _TOOLS:
        raise AttributeError(f"module 'unjax' has no attribute {name!r}")
    return getattr(import_module(f"unjax.{_TOOLS[name]}"), name)
