"""Pauses the garbage collector during work on a whole program, and explains a RecursionError."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from unjax.errors import UnjaxError


@contextmanager
def bulk_work() -> Iterator[None]:
    """Pauses the cycle collector, whose full scans make building a large IR quadratic."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    except RecursionError:
        raise UnjaxError(
            "the program's calls, loops and branches nest too deeply for Python's stack. "
            "Raise the limit with `sys.setrecursionlimit`."
        ) from None
    finally:
        if was_enabled:
            gc.enable()
