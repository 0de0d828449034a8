"""Whether the JAX that is installed, if any, is one that unjax can use."""

import functools
import importlib.metadata
import importlib.util
import re
import sys

from unjax.errors import UnjaxError

_OLDEST = (0, 10)
_INSTALL = "`pip install 'jax>={}.{}'`".format(*_OLDEST)


def _is_too_old(release: str) -> bool:
    return tuple(map(int, re.findall(r"\d+", release)[:2])) < _OLDEST


def has_jax() -> bool:
    """Looks without importing JAX, which would read its settings before the command line does."""
    if sys.modules.get("jax"):
        return not _is_too_old(sys.modules["jax"].__version__)
    if importlib.util.find_spec("jax") is None:
        return False
    installed = next(iter(importlib.metadata.distributions(name="jax")), None)
    return installed is None or not _is_too_old(installed.version)  # A checkout has no record.


@functools.cache
def cholesky_varies_one_triangle() -> bool:
    """Whether its derivative ignores the upper triangle, as its value does. In 0.10 it did not."""
    if not has_jax():
        return True
    import jax

    with jax.ensure_compile_time_eval():
        identity, upper = jax.numpy.eye(2), jax.numpy.eye(2, k=1)
        gradient = jax.grad(lambda a: jax.lax.linalg.cholesky(a, symmetrize_input=False)[1, 1])
        return not (gradient(identity + (upper + upper.T) / 2) * upper).any()


def require_jax(task: str, alternative: str = "") -> None:
    remedy = f"Install it with {_INSTALL}{f', or {alternative}' if alternative else ''}."
    try:
        import jax
    except ImportError:
        raise UnjaxError(f"{task} needs JAX. {remedy}") from None
    if _is_too_old(jax.__version__):
        raise UnjaxError(f"{task} needs a newer JAX than {jax.__version__}. {remedy}")
