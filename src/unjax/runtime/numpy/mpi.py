"""How shards reach each other as the ranks of an MPI job."""

import atexit
import functools
import math
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unjax.runtime.shards import Shard, ShardStoppedError, current_shard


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
