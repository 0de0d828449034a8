"""Writing files so that a failure leaves the old ones whole."""

import contextlib
import os
import re
import secrets
import stat
from collections.abc import Mapping
from pathlib import Path

from unjax.errors import UnjaxError

_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/\w+/fd/\d+")


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device or an open descriptor, which cannot be replaced."""
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return is_special or bool(_DESCRIPTOR.fullmatch(os.path.abspath(path)))


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Writes every file under a temporary name first, and renames them once all are complete.

    A link stays a link, and a file that is replaced keeps its mode.
    """
    staged: dict[Path, tuple[Path, Path]] = {}
    path = Path()
    try:
        for path, content in contents.items():
            data = content.encode() if isinstance(content, str) else content
            if is_stream(path):
                with path.open("ab") as stream:
                    stream.write(data)
                continue
            real = Path(os.path.realpath(path))
            staged[path] = real.with_name(f".unjax-{secrets.token_hex(6)}.tmp"), real
            _stage(*staged[path], data)
        for path in staged:
            os.replace(*staged[path])
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UnjaxError(
            f"cannot write {path}: {error.strerror}. "
            "Give the path of a file in a folder that exists and is writable."
        ) from error
    finally:
        for temporary, _ in staged.values():
            if os.path.lexists(temporary):
                temporary.unlink()


def _stage(temporary: Path, real: Path, data: bytes) -> None:
    old = real.stat() if os.path.lexists(real) else None
    if old and stat.S_ISDIR(old.st_mode):
        raise IsADirectoryError(0, "it is a folder")
    with temporary.open("xb") as file:
        if old:
            # Only root may give a file away, and Windows has no owners.
            with contextlib.suppress(OSError, AttributeError):
                os.chown(temporary, old.st_uid, old.st_gid)
            temporary.chmod(stat.S_IMODE(old.st_mode))
        file.write(data)
