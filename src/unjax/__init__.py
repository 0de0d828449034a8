"""Takes a program out of JAX, as readable JAX, NumPy or C."""

from unjax.api import from_jaxpr, parse, register, trace
from unjax.errors import UnjaxError, UnjaxWarning, UnsupportedPrimitiveError
from unjax.program import Program

__version__ = "0.1.0"

__all__ = [
    "Program",
    "UnjaxError",
    "UnjaxWarning",
    "UnsupportedPrimitiveError",
    "from_jaxpr",
    "parse",
    "register",
    "trace",
]
