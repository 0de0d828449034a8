"""The names that the user's code gave to values. A wrong name is worse than none."""

from unjax.read.live.names.closure import held_arrays, name_constants
from unjax.read.live.names.naming import Naming

__all__ = ["Naming", "held_arrays", "name_constants"]
