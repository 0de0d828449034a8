"""How long OpenMP's threads spin before they sleep."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_SETTING = "GOMP_SPINCOUNT"
_SPINS = "1000"  # Some tens of microseconds.


@contextmanager
def brief_spinning() -> Iterator[None]:
    """Holds for GNU OpenMP if it is first loaded in this block, unless the user has chosen.

    By default it spins for milliseconds. On a busy machine a waiting thread then keeps the core
    from the one that it waits for, and a call of 0.6 ms takes 4.
    """
    if _SETTING in os.environ or "OMP_WAIT_POLICY" in os.environ:
        yield
        return
    os.environ[_SETTING] = _SPINS
    try:
        yield
    finally:
        os.environ.pop(_SETTING, None)
