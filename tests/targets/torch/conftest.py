import pytest

from tests.support import NO_TORCH, TARGETS


class _Skipped(pytest.Module):
    def collect(self):
        pytest.skip(NO_TORCH, allow_module_level=True)


def pytest_pycollect_makemodule(module_path, parent):
    return None if "torch" in TARGETS else _Skipped.from_parent(parent, path=module_path)
