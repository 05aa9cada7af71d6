"""Whether a file can be unpacked to its end."""

import tarfile
import zipfile
import zlib
from contextlib import suppress
from typing import Literal

from wheelmend.wheel.wheel import Wheel

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
# Installers go by the file's name, where tarfile would go by its content.
_TAR_MODES: dict[str, Literal["r:gz", "r:bz2", "r:xz"]] = {"bz2": "r:bz2", "xz": "r:xz"}


def read_through(wheel: Wheel, *, against_record: bool = False) -> None:
    """Raises BadWheelError for a damaged member."""
    for path in wheel.files():
        is_listed = against_record and not path.startswith(f"{wheel.dist_info}/RECORD")
        for _ in wheel.chunks(path, against_record=is_listed):
            pass


def is_whole_archive(path: str) -> bool:
    """For a ZIP or tar file."""
    with suppress(*_DAMAGE):
        if path.endswith(".zip"):
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() is None
        with tarfile.open(path, _TAR_MODES.get(path.rpartition(".")[2], "r:gz")) as tar:
            tar.getmembers()
            return not tar.fileobj.read(1 << 20).strip(b"\0")  # The checksum follows the padding.
    return False


def is_sdist(path: str) -> bool:
    """A ZIP file must also have something to build, since `logs-2024.zip` is named like one."""
    if not (is_whole := is_whole_archive(path)) or not path.endswith(".zip"):
        return is_whole
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith(("setup.py", "pyproject.toml")) for name in archive.namelist())
