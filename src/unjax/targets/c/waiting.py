"""Makes OpenMP's idle threads sleep soon, rather than spin and keep other threads from a core."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_SETTING = "GOMP_SPINCOUNT"
_SPINS = "1000"  # Some tens of microseconds.


@contextmanager
def brief_spinning() -> Iterator[None]:
    """Shortens the spinning of GNU OpenMP, if it is first loaded here and the user has not chosen.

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
