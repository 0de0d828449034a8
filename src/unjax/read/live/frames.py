"""Tells whose code a file holds: the user's, a library's, or that of JAX, unjax or Python."""

import os
import sysconfig
import traceback
from functools import cache

import jax

from unjax import errors

_MACHINERY = tuple(os.path.dirname(module.__file__ or "") + os.sep for module in (jax, errors))
# The kernels that JAX ships are programs like the user's, with names and lines worth showing.
_KERNELS = os.path.join(_MACHINERY[0], "experimental", "pallas", "ops", "")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
HIDDEN, LIBRARY, USER = range(3)


@cache
def file_kind(path: str) -> int:
    if path.startswith(_KERNELS):
        return USER
    if path.startswith((*_MACHINERY, "<frozen")):
        return HIDDEN
    if "site-packages" in path or "dist-packages" in path:
        return LIBRARY
    return HIDDEN if path.startswith(_STANDARD_LIBRARY) else USER


def place_of(error: BaseException) -> str:
    """Such as ", at model.py:12", for the user's innermost line that the error came through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if file_kind(frame.filename) == USER]
    return f", at {own[-1].filename}:{own[-1].lineno}" if own else ""
