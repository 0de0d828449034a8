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


@pytest.fixture
def small_products(monkeypatch):
    """Gives even small products and convolutions to the routine."""
    monkeypatch.setattr(tuning, "SMALLEST_ROUTINE_PRODUCT", 0)
    monkeypatch.setattr(tuning, "FEWEST_FEATURES", 2)
    monkeypatch.setattr(tuning, "WIDE_PRODUCT", 2)


@pytest.fixture
def small_tiles(eager, small_products, monkeypatch):
    """Tiles whatever can be tiled, and widens the masks of every loop."""
    least = "FEWEST_TILE_LANES FEWEST_TILE_TERMS LEAST_TILE_WORK WORK_PER_TILED_PARTIAL MINOR_SHARE"
    for name in least.split():
        monkeypatch.setattr(tuning, name, 1)
    settings = {"FEWEST_TILES": 2, "FEWEST_TILE_ROWS": 2, "PREFERRED_TILES": 3, "PASSING_COST": 0}
    settings |= {"SEED_SHARE": 10**9, "MOST_REPEATED_WORK": 0, "SCALAR_WORK": 0}
    settings |= {"SHORTEST_TILE_RUN_BYTES": 1}
    for name, value in settings.items():
        monkeypatch.setattr(tuning, name, value)
