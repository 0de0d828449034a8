"""Writing files so that a failure leaves the old ones whole."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from unjax.errors import UnjaxError


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Writes every file under a temporary name first, and renames them once all are complete."""
    staged: dict[Path, Path] = {}
    path = Path()
    try:
        for path, content in contents.items():
            if path.is_dir():
                raise IsADirectoryError(0, "it is a folder")
            staged[path] = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
            staged[path].write_bytes(content.encode() if isinstance(content, str) else content)
        for path, temporary in staged.items():
            os.replace(temporary, path)
    except OSError as error:
        raise UnjaxError(
            f"cannot write {path}: {error.strerror}. "
            "Give the path of a file in a folder that exists and is writable."
        ) from error
    finally:
        for temporary in staged.values():
            if os.path.lexists(temporary):
                temporary.unlink()
