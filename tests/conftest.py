import os

import jax
import pytest

jax.config.update("jax_num_cpu_devices", 4)
# The tests compile thousands of tiny programs, and XLA's optimiser would take most of their time.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
pytest.register_assert_rewrite("tests.support")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield
