"""Local files that appear whole or not at all, and room for them."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from wheelmend.errors import WheelmendError


def user_path(text: str) -> Path:
    """The path that a user typed, with `~` expanded."""
    # Path.expanduser raises for `~name` where there is no such user.
    return Path(os.path.expanduser(text))  # noqa: PTH111


def require_room(folder: Path, byte_count: int, purpose: str, flag: str = "--work-dir") -> None:
    """Raises an error if the folder's disk has less than `byte_count` bytes free."""
    free = shutil.disk_usage(folder).free
    if free < byte_count:
        raise WheelmendError(
            f"The disk is too full: {purpose} needs {byte_count / 1e6:,.1f} MB in {folder}, "
            f"which has {free / 1e6:,.1f} MB free.",
            f"Free some space, or point {flag} at a larger disk.",
        )


@contextmanager
def whole_file(path: Path, expected_size: int) -> Iterator[BinaryIO]:
    """Yields a temporary file, which replaces `path` only if the block succeeds."""
    partial = path.with_name(f".wheelmend-{os.urandom(6).hex()}.part")
    try:
        with partial.open("xb") as file:
            if sys.platform == "linux":  # Writing into reserved blocks is faster.
                os.posix_fallocate(file.fileno(), 0, expected_size)
            yield file
            file.truncate()
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
