"""Files that are costly to make, kept on disk under a digest of what they were made from.

An entry is made in a folder of its own and then renamed, so a killed build leaves nothing that
counts. A checksum is verified before each use, since loading a damaged library kills the process.
"""

import atexit
import contextlib
import hashlib
import os
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import filelock
import platformdirs

from unjax.errors import UnjaxError, UnjaxWarning

_MOST_BYTES = 1 << 30
_ABANDONED_SECONDS = 24 * 3600


def cached(ingredients: Sequence[str], suffix: str, make: Callable[[Path], None]) -> Path:
    """The file that `make(path)` writes; it may use the rest of that path's folder."""
    key = hashlib.sha256(repr(list(ingredients)).encode()).hexdigest()[:40]
    entry = cache_folder() / f"{key}{suffix}"
    if not _is_sound(entry):
        try:
            # Whoever waits here finds the work done. Keys share locks, so those stay few.
            with filelock.FileLock(entry.with_name(f"{key[:2]}.lock")):
                if not _is_sound(entry):
                    _store(entry, make)
        except OSError as error:
            raise UnjaxError(
                f"cannot build in {entry.parent}: {error}. Set UNJAX_CACHE_DIR to another folder."
            ) from error
        if key.startswith("0"):
            prune(entry.parent, _MOST_BYTES)
    return entry


def cache_folder() -> Path:
    named = os.environ.get("UNJAX_CACHE_DIR")
    folder = (Path(named) if named else platformdirs.user_cache_path("unjax")).absolute()
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder if folder.is_dir() and os.access(folder, os.W_OK) else _stand_in(folder)


@cache
def _stand_in(unusable: Path) -> Path:
    warnings.warn(
        f"cannot write to {unusable}, so builds are not kept. Set UNJAX_CACHE_DIR to a folder.",
        UnjaxWarning,
        stacklevel=2,
    )
    folder = tempfile.mkdtemp(prefix="unjax-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _checksum(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).hexdigest().encode()


def _is_sound(entry: Path) -> bool:
    try:
        sound = entry.with_suffix(".sum").read_bytes() == _checksum(entry)
    except OSError:
        return False
    with contextlib.suppress(OSError):
        os.utime(entry)  # `prune` goes by this.
    return sound


def _store(entry: Path, make: Callable[[Path], None]) -> None:
    with tempfile.TemporaryDirectory(prefix="build-", dir=entry.parent) as folder:
        made = Path(folder) / entry.name
        make(made)
        made.with_suffix(".sum").write_bytes(_checksum(made))
        os.replace(made, entry)
        os.replace(made.with_suffix(".sum"), entry.with_suffix(".sum"))


def prune(folder: Path, most_bytes: int) -> None:
    """Removes what killed builds left, and the entries that were used longest ago."""
    with contextlib.suppress(OSError):  # Another process may be doing the same.
        for leftover in folder.glob("build-" + "?" * 8):
            if time.time() - leftover.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(leftover)
        entries = [(file.stat(), file) for file in folder.glob("[0-9a-f]" * 40 + ".so")]
        entries.sort(key=lambda pair: -pair[0].st_mtime)
        total = 0
        for status, file in entries[1:]:
            total += status.st_size
            if total > most_bytes:
                file.unlink()
                file.with_suffix(".sum").unlink()
