"""The five ways to call a program from Python: compiled for each target, or saved and imported."""

import pytest

import unjax
from tests.support import TARGETS, saved_function

WAYS = [*TARGETS, *(f"saved {target}" for target in TARGETS if target != "c")]
every_way = pytest.mark.parametrize("way", WAYS)
when_saved = pytest.mark.parametrize("way", WAYS[3:])


def runner(program, way):
    kind, _, target = way.rpartition(" ")
    return saved_function(program, target) if kind else program.compile(target)


def assert_refused(function, way, message, *args, error=TypeError, **kwargs):
    with pytest.raises(error, match=message) as caught:
        function(*args, **kwargs)
    assert isinstance(caught.value, unjax.UnjaxError) == (not way.startswith("saved"))


def import_nnx():
    """Flax NNX lags behind JAX, and may not import with its newest release."""
    return pytest.importorskip("flax.nnx", exc_type=ImportError)
