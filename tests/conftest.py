import os
import zlib

import jax
import pytest

jax.config.update("jax_num_cpu_devices", 4)
# The tests compile thousands of tiny programs, and XLA's optimiser would take most of their time.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
pytest.register_assert_rewrite("tests.support", "tests.calling.ways")

# Even one case of each of their tests takes long: most start other processes.
SLOW = (
    *("test_docs.py", "test_examples.py", "test_install.py", "read/test_primitives.py"),
    *("test_gpt2_example.py", "test_model_guide.py", "test_progress.py"),
    *("test_boards.py", "test_firmware_example.py", "targets/c/library/"),
    *(f"targets/c/test_{name}.py" for name in ("dialects", "no_double", "stack")),
    *("kernels/test_shipped.py", "sparse/test_casadi.py", "sparse/test_random_programs.py"),
    *("read/live/test_rules.py", "read/text/test_fuzz.py", "runtime/c/", "sizes/test_models.py"),
    *("targets/test_processes.py", "targets/c/test_cpp_example.py"),
    *(f"targets/torch/test_{name}.py" for name in ("distributed", "guide", "model")),
    *("targets/numpy/test_random.py", "targets/numpy/test_standalone.py"),
    *("tools/explain/", "tools/minimize/", "tools/test_task_pages.py"),
)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="one case of each test that is not slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--quick"):
        return
    cases = {}
    for item in items:
        if not item.nodeid.removeprefix("tests/").startswith(SLOW):
            cases.setdefault(item.nodeid.partition("[")[0], []).append(item)
    # Always taking the first case would always take the first target.
    items[:] = [each[zlib.crc32(name.encode()) % len(each)] for name, each in cases.items()]


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield
