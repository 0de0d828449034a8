"""Recovers the user's variable names, so that `h = jnp.tanh(x)` is still called `h` in the output.

Each equation has a traceback, and the bytecode of its frames shows which variable is being
assigned. A wrong name is worse than none, so whatever is unclear stays unnamed.
"""

from unjax.read.live.names.constants import identity_of, name_constants
from unjax.read.live.names.naming import Naming

__all__ = ["Naming", "identity_of", "name_constants"]
