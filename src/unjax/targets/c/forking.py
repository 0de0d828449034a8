"""Keeps parallel loops from hanging in a forked process.

A fork copies one thread. If GNU OpenMP had started others, the child would wait for them for ever.
"""

import ctypes
import multiprocessing
import os
from functools import cache, partial
from pathlib import Path

_IMPORTING_PROCESS = os.getpid()
_FORKED_WITHOUT_EXEC = 0x40  # Among Linux's flags for a process.
_FLAGS_FIELD = 6  # In /proc/self/stat, after the command's name.


def stay_single_after_fork(library: ctypes.CDLL) -> None:
    """Makes a shared library that is already loaded use one thread in any later child."""
    for scope in (library, ctypes.CDLL(None)):  # Another package's OpenMP may stand in for its own.
        if limit_threads := getattr(scope, "omp_set_num_threads", None):
            _limit_in_child(ctypes.cast(limit_threads, ctypes.c_void_p).value)


@cache
def _limit_in_child(set_num_threads: int) -> None:
    function = ctypes.CFUNCTYPE(None, ctypes.c_int)(set_num_threads)
    os.register_at_fork(after_in_child=partial(function, 1))


def may_have_lost_threads() -> bool:
    """Whether this process is a fork of one in which any library may have used GNU OpenMP."""
    return _inherited_openmp(os.getpid())


@cache
def _inherited_openmp(process: int) -> bool:
    """Kept for each process, as its first build may well load OpenMP afresh."""
    return _has_gnu_openmp() and (process != _IMPORTING_PROCESS or _is_fork())


def _has_gnu_openmp() -> bool:
    for name in ("libgomp.so.1", "libgomp.1.dylib"):
        try:
            ctypes.CDLL(name, os.RTLD_NOLOAD)
        except OSError:
            continue
        return True
    return hasattr(ctypes.CDLL(None), "GOMP_parallel")


def _is_fork() -> bool:
    """Asks the system, for a process that imported unjax only after the fork."""
    try:
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        parent = multiprocessing.parent_process()
        return parent is not None and multiprocessing.get_start_method() != "spawn"
    return bool(int(fields[_FLAGS_FIELD]) & _FORKED_WITHOUT_EXEC)
