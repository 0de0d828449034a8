import pytest

from unjax.loops import tuning


@pytest.fixture(autouse=True)
def warnings_are_errors(monkeypatch):
    monkeypatch.setenv("UNJAX_CFLAGS", "-Wall -Wextra -Werror")


@pytest.fixture
def eager(monkeypatch):
    """Treats small programs as large ones: threads them, and recomputes their pairwise values."""
    monkeypatch.setattr(tuning, "THREADED_WORK", 200)
    monkeypatch.setattr(tuning, "THREADED_WORK_IF_REPEATED", 200)
    monkeypatch.setattr(tuning, "WORK_PER_PARTIAL", 1)
    monkeypatch.setattr(tuning, "EXPANDED_SIZE", 64)
