"""Shards, the copies of a mapped function, and how they run and meet as threads of one process."""

import collections
import contextvars
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class ShardStoppedError(RuntimeError):
    """A shard waited for another, which had stopped."""


class Shard(NamedTuple):
    """One copy of a mapped function."""

    axes: tuple[tuple[str, int], ...]  # Names and sizes, outermost first.
    address: tuple[int, ...]  # An index along each.
    link: Any  # A ThreadLink, or a link between processes.
    mesh: Any  # None along the axis of a vmap.

    def position(self, name: str) -> int:
        return max(at for at, (axis, _) in enumerate(self.axes) if axis == name)

    def along(
        self, names: Sequence[str], start: tuple[int, ...] | None = None
    ) -> list[tuple[int, ...]]:
        """The addresses that differ from `start`, or from this one, only along the named axes."""
        address, found = list(self.address if start is None else start), []
        positions = [self.position(name) for name in names]
        for indices in itertools.product(*(range(self.axes[at][1]) for at in positions)):
            for at, index in zip(positions, indices):
                address[at] = index
            found.append(tuple(address))
        return found

    def exchange(
        self, parcels: dict[tuple[int, ...], Any], sources: Sequence[tuple[int, ...]]
    ) -> list[Any]:
        """Sends each parcel to its address, and receives one from each source."""
        return list(self.link.exchange(self.address, parcels, sources))


current_shard: contextvars.ContextVar[Shard] = contextvars.ContextVar("current_shard")


class ThreadLink:
    """Carries arrays between shards that are threads."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.boxes: Any = collections.defaultdict(collections.deque)
        self.failed = False

    def exchange(self, own: Any, parcels: dict[Any, Any], sources: Sequence[Any]) -> list[Any]:
        with self.changed:
            for address, parcel in parcels.items():
                self.boxes[own, address].append(parcel)
            self.changed.notify_all()
            boxes = [self.boxes[source, own] for source in sources]
            self.changed.wait_for(lambda: self.failed or all(boxes))
            if not all(boxes):
                raise ShardStoppedError("another shard has failed")
            return [box.popleft() for box in boxes]

    def fail(self) -> None:
        with self.changed:
            self.failed = True
            self.changed.notify_all()


def run_threads(task: Callable[[], Any], shards: Sequence[Shard]) -> list[Any]:
    """The result of the task for each shard. If one fails, all stop and its error is raised."""
    results: list[Any] = [None] * len(shards)
    errors: list[BaseException] = []
    link = shards[0].link

    def run(index: int) -> None:
        current_shard.set(shards[index])
        try:
            results[index] = task()
        except BaseException as error:  # noqa: BLE001 (the caller's thread raises it)
            errors.append(error)
            link.fail()

    # A copy of the context brings NumPy's error state along.
    threads = [
        threading.Thread(target=contextvars.copy_context().run, args=(run, index), daemon=True)
        for index in range(len(shards))
    ]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    except BaseException:
        link.fail()
        raise
    if errors:
        raise min(errors, key=lambda error: isinstance(error, ShardStoppedError))
    return results


def axis_tuple(names: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names or ()


def inner_shards(axes: tuple[tuple[str, int], ...], mesh: Any) -> list[Shard]:
    """Shards for threads along new axes, inside the current shard if there is one."""
    outer = current_shard.get(Shard((), (), ThreadLink(), None))
    return [
        Shard(outer.axes + axes, outer.address + address, outer.link, mesh)
        for address in itertools.product(*(range(size) for _, size in axes))
    ]


def group_of(axis_name: Any, axis_index_groups: Any = None) -> tuple[Shard, list[tuple[int, ...]]]:
    """The current shard, and the addresses of all that take part in a collective with it."""
    shard = current_shard.get()
    members = shard.along(axis_tuple(axis_name))
    if axis_index_groups is None:
        return shard, members
    own = members.index(shard.address)
    group = next(group for group in axis_index_groups if own in group)
    return shard, [members[index] for index in group]
