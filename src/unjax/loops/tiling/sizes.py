"""Decides whether a region is worth tiling, and how large its tiles are."""

import math
from typing import NamedTuple

from unjax.loops import tuning
from unjax.loops.tiling.control import CONTROL
from unjax.loops.tiling.estimates import VIEWS, Estimates, is_seed, is_serial, shared_bytes
from unjax.loops.tiling.regions import Region
from unjax.loops.tiling.splits import extents_of, places_of


class Tiling(NamedTuple):
    units: int  # Every axis of the region is a multiple of this long.
    length: int  # Of a tile, in units. What is left over after the last tile is done by itself.
    chunks: int  # Each has its own partial results, and takes some tiles in turn.
    is_paced: bool

    @property
    def tiles(self) -> int:
        return self.units // self.length


def choose_tiling(region: Region, estimates: Estimates, steps: int) -> Tiling | None:
    members = region.members.items()
    work = sum(map(estimates.work, region.members))
    if work < tuning.threaded_work(steps) or not any(map(is_seed, region.members)):
        return None
    units = math.gcd(*(n for member in members for n in extents_of(*member)))
    most = min(estimates.most_tiles(*member, region.negligible) for member in members)
    most = min(most, units, max(work // tuning.LEAST_TILE_WORK, tuning.FEWEST_TILES))
    parts = [part for member in members for part in estimates.parts(*member)]
    largest = max(
        x.type.nbytes
        for eqn, split, _ in parts
        for x, axis in places_of(eqn, split)
        if (is_seed(eqn) or eqn not in region.members) and eqn.op not in VIEWS
    )
    has_loop = any(eqn.op in CONTROL for eqn in region.members)
    room = tuning.LOOP_TILE_BYTES if has_loop else tuning.TILE_BYTES
    length = _length(units, most, min(max(largest // room, tuning.PREFERRED_TILES), most))
    tiles = units // length
    if not _saves_traffic(region, estimates, tiles):
        return None
    partials = sum(eqn.output.type.size for eqn, split in members if split.combine)
    if not partials:
        return Tiling(units, length, tiles, tuning.is_paced(steps, work))
    affordable = work // (partials * tuning.WORK_PER_TILED_PARTIAL)
    chunks = min(max(affordable, tuning.FEWEST_TILES), tuning.MOST_CHUNKS, tiles)
    each = -(-tiles // (1 << chunks.bit_length() - 1))
    return Tiling(units, length, -(-tiles // each), tuning.is_paced(steps, work))


def _length(units: int, most: int, wanted: int) -> int:
    """Near to that of `wanted` tiles. One that leaves no rest and fills its vectors is better."""
    ideal, shortest, longest = units / wanted, units // most, units // tuning.FEWEST_TILES

    def penalty(length: int) -> float:
        tiles, rest = divmod(units, length)
        idle = -length % tuning.FEW_LANES / length if length > tuning.FEW_LANES else 0
        uneven = tiles % 2 / tiles + 2 * rest / units
        return abs(math.log2(length / ideal)) / 8 + idle + uneven + bool(rest) / 4

    low, high = max(int(ideal / 3), shortest), min(int(ideal * 3), longest)
    stride = max((high - low) // 4096, 1)
    return min(range(low, high + 1, stride), key=penalty, default=longest)


def _saves_traffic(region: Region, estimates: Estimates, tiles: int) -> bool:
    """A product has threads of its own, and reads its factors once. Tiles must make up for that."""
    members = region.members
    total = sum(map(estimates.work, members))
    serial = sum(estimates.work(x) for x, y in members.items() if is_serial(x) or y.combine)
    if serial * tuning.SEED_SHARE >= total:
        return True
    made = {x for eqn in members for x in eqn.outputs}
    used = {x for eqn in members if eqn.op not in VIEWS for x in eqn.inputs}
    kept = {x for eqn in members if is_seed(eqn) for x in (*eqn.inputs, *eqn.outputs)} & made & used
    reread = tiles * sum(shared_bytes(*member) for member in members.items())
    return reread < tuning.MINOR_SHARE * sum(x.type.nbytes for x in kept)
