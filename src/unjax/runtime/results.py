"""The classes of a generated function's results."""

from collections import namedtuple
from typing import Any


def result_class(name: str, *fields: str) -> Any:
    """A named tuple. It is pickled as a plain one, which needs no import where it is read."""
    members = {"__slots__": (), "__reduce__": lambda self: (tuple, (tuple(self),))}
    return type(name, (namedtuple(name, fields, rename=True),), members)
