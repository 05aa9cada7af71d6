"""An `--output-dir` on this machine.

A wheel's input is noted in an extended attribute of its file, so the folder holds only wheels.
"""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from wheelmend.disk import require_room, whole_file
from wheelmend.operations.output import Occupant, OutputDir, Splicer, in_the_way
from wheelmend.progress import Reporter
from wheelmend.wheel.source import LocalFile, Piece, Source, sha256_of
from wheelmend.wheel.splice import Spliced

_ATTRIBUTE = "user.wheelmend.input-sha256"
_SLICE = 256 * 1024


class OutputFolder(OutputDir):
    """An --output-dir on this machine. A wheel is written in the pass that reads its input."""

    def __init__(self, path: Path, reporter: Reporter) -> None:
        self._path, self._reporter = path, reporter

    def url(self, filename: str) -> str:
        return str(self._path / filename)

    def is_input(self, filename: str, source: Source) -> bool:
        path = self._path / filename
        is_local = isinstance(source, LocalFile) and path.exists()
        return is_local and Path(source.label).resolve() == path.resolve()

    def occupant(self, filename: str) -> Occupant | None:
        if not (path := self._path / filename).is_file():
            return None
        return Occupant(
            str(path),
            path.stat().st_size,
            _noted_input(path),
            lambda: sha256_of(LocalFile(path), self._reporter),
        )

    def write(self, filename: str, expected_size: int, splice: Splicer) -> Spliced:
        path = self._path / filename
        self._path.mkdir(parents=True, exist_ok=True)
        require_room(self._path, expected_size, filename, "--output-dir")
        with ExitStack() as lock:
            with whole_file(path, expected_size) as file:
                new = splice([partial(_write_in_slices, file)])
                lock.enter_context(_locked(self._path))
                if (occupant := self.occupant(filename)) and not occupant.gives_way_to(new):
                    raise in_the_way([occupant])
            _note_input(path, new.old_sha256)
        return new


def _write_in_slices(file: BinaryIO, piece: Piece) -> None:
    """Larger writes take huge pages for the cache, which a virtual machine is slow to supply."""
    view = memoryview(piece)
    file.writelines(view[start : start + _SLICE] for start in range(0, len(view), _SLICE))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keeps two commands from both finding a name free. It needs no lock file."""
    with ExitStack() as stack:
        with suppress(OSError):  # NFS can't lock a folder.
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _stamp(path: Path) -> str:
    """An attribute outlives a `cp` onto its file, so it says which content it is about."""
    status = path.stat()
    return f"{status.st_size}-{status.st_mtime_ns}"


def _note_input(path: Path, sha256: str) -> None:
    if sys.platform == "linux":
        with suppress(OSError):  # Without attributes, the input is simply not known later.
            os.setxattr(path, _ATTRIBUTE, f"{sha256} {_stamp(path)}".encode())


def _noted_input(path: Path) -> str | None:
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            sha256, stamp = os.getxattr(path, _ATTRIBUTE).decode().split()
            return sha256 if stamp == _stamp(path) else None
    return None
