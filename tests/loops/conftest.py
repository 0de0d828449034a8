import pytest

from unjax.loops.lower import context
from unjax.loops.transform import threads


@pytest.fixture(autouse=True)
def warnings_are_errors(monkeypatch):
    monkeypatch.setenv("UNJAX_CFLAGS", "-Wall -Wextra -Werror")


@pytest.fixture
def eager(monkeypatch):
    """Treats small programs as large ones: threads them, and recomputes their pairwise values."""
    monkeypatch.setattr(threads, "_ENOUGH_WORK", 200)
    monkeypatch.setattr(threads, "_ENOUGH_IF_REPEATED", 200)
    monkeypatch.setattr(threads, "_WORK_PER_PARTIAL", 1)
    monkeypatch.setattr(context, "_EXPANDED_SIZE", 64)
