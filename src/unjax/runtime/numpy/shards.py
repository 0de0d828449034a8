"""How shards run and reach each other: as threads of one process, or as the ranks of an MPI job."""

import atexit
import collections
import contextvars
import functools
import itertools
import math
import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


class ShardStoppedError(RuntimeError):
    """A shard waited for another, which had stopped."""


class Shard(NamedTuple):
    """One copy of a mapped function."""

    axes: tuple[tuple[str, int], ...]  # Names and sizes, outermost first.
    address: tuple[int, ...]  # An index along each.
    link: Any  # A ThreadLink or an MpiLink.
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
        # The sender goes on running, and may reuse its array.
        copies = {address: np.array(parcel) for address, parcel in parcels.items()}
        with self.changed:
            for address, parcel in copies.items():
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


class MpiLink:
    """Carries arrays between shards that are MPI ranks.

    A rank that fails or exits tells all others, so that none of them waits for it for ever.
    """

    def __init__(self, mpi: Any, transfers: Any) -> None:
        self.mpi = mpi
        self.comm = transfers.Intracomm(mpi.COMM_WORLD.Dup())
        self.others = [rank for rank in range(self.comm.size) if rank != self.comm.rank]
        self.stopped: set[int] = set()
        self.notices: list[Any] = []
        self.shape: tuple[int, ...] = ()
        atexit.register(self.close)

    def run(self, task: Callable[[], Any], axes: tuple[tuple[str, int], ...], mesh: Any) -> Any:
        self.shape = tuple(size for _, size in axes)
        count = math.prod(self.shape)
        if count != self.comm.size:
            raise RuntimeError(
                f"the mesh {dict(axes)} needs {count} MPI ranks, but there are {self.comm.size}. "
                f"Use `mpiexec -n {count}`, or run without mpiexec to use one process."
            )
        if self.notices:
            raise ShardStoppedError("an earlier call failed, so the ranks are out of step")
        address = tuple(map(int, np.unravel_index(self.comm.rank, self.shape)))
        token = current_shard.set(Shard(axes, address, self, mesh))
        try:
            return task()
        except BaseException as error:
            self.stop(f"failed with {error!r}")
            raise
        finally:
            current_shard.reset(token)

    def exchange(self, own: Any, parcels: dict[Any, Any], sources: Sequence[Any]) -> list[Any]:
        sending = [
            self.comm.isend(np.asarray(parcel), self.rank_of(address))
            for address, parcel in parcels.items()
            if address != own
        ]
        received = [
            np.array(parcels[own]) if source == own else self.receive(self.rank_of(source))
            for source in sources
        ]
        for request in sending:
            request.wait()
        return received

    def rank_of(self, address: tuple[int, ...]) -> int:
        return int(np.ravel_multi_index(address, self.shape))

    def receive(self, rank: int) -> Any:
        parcel = self.comm.recv(source=rank)
        if isinstance(parcel, str):
            self.stopped.add(rank)
            raise ShardStoppedError(f"rank {rank} {parcel}")
        return parcel if parcel.flags.writeable else parcel.copy()

    def stop(self, reason: str) -> None:
        self.notices = self.notices or [self.comm.isend(reason, rank) for rank in self.others]

    def close(self) -> None:
        if self.mpi.Is_finalized():
            return
        if hasattr(sys, "last_value"):  # Python is exiting on an error, which it has printed.
            sys.stdout.flush()
            self.comm.Abort(1)
        self.stop("has exited")
        for rank in set(self.others) - self.stopped:
            while not isinstance(self.comm.recv(source=rank), str):
                pass
        for request in self.notices:
            request.wait()


@functools.cache
def mpi_link() -> MpiLink | None:
    """The link to the other ranks, if a launcher such as mpiexec started several."""
    if not any(name in os.environ for name in ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")):
        return None
    try:
        from mpi4py import MPI
        from mpi4py.util import pkl5
    except ImportError as error:
        raise ImportError("to run under mpiexec, install mpi4py: pip install mpi4py") from error
    return MpiLink(MPI, pkl5) if MPI.COMM_WORLD.size > 1 else None
