"""Takes a program out of JAX, as readable JAX, NumPy or C."""

from unjax.api import from_jaxpr, parse, register, trace
from unjax.compat import fn_to_python_code, jaxpr_to_python_code, register_prim_handler
from unjax.errors import UnjaxError, UnjaxWarning, UnsupportedPrimitiveError
from unjax.program import Program

__version__ = "0.1.0"

__all__ = [
    "Program",
    "UnjaxError",
    "UnjaxWarning",
    "UnsupportedPrimitiveError",
    "fn_to_python_code",
    "from_jaxpr",
    "jaxpr_to_python_code",
    "parse",
    "register",
    "register_prim_handler",
    "trace",
]
