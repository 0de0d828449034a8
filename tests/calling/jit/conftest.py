import warnings

import pytest

import unjax


@pytest.fixture(autouse=True)
def _no_silent_return_to_xla():
    with warnings.catch_warnings():
        warnings.simplefilter("error", unjax.UnjaxWarning)
        yield
