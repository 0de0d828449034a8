"""`unjax.jit`: a `jax.jit` whose equations run as C.

The function becomes an ordinary `jit` equation, with a name of the class `Mark`. JAX transforms it
by its own rules, which keep the name. Only when JAX lowers the result do marked equations become
calls of C, so what is compiled is always the function as it was finally transformed.
"""

from unjax.calling.jit.decorator import Jitted

__all__ = ["Jitted"]
