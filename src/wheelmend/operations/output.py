"""What `--output-dir` names, and the rule for a file that is already there."""

import fcntl
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from wheelmend.disk import require_room, whole_file
from wheelmend.errors import ConflictError, UsageError, WheelmendError
from wheelmend.progress import Reporter
from wheelmend.site.site import Site, StoreSettings
from wheelmend.store.address import BucketAddress
from wheelmend.store.base import Revision
from wheelmend.store.parts import PartDigests
from wheelmend.store.traits import with_checksum
from wheelmend.wheel.source import LocalFile, Piece, Source, sha256_of
from wheelmend.wheel.splice import Spliced
from wheelmend.wheel.tape import Sink

Splicer = Callable[[Sequence[Sink]], Spliced]
"""Reads the input once, and hands the new wheel to each sink."""

_MOST_LISTED = 10
_INPUT_KEY = "input-sha256"
_ATTRIBUTE = "user.wheelmend.input-sha256"
_SLICE = 256 * 1024


class Occupant(NamedTuple):
    """A file that already has the name of a new wheel."""

    url: str
    size: int
    input_sha256: str | None
    """Of the wheel that wheelmend made it from. None if that is not known."""
    sha256: Callable[[], str]
    """May read the whole file."""

    def has_bytes_of(self, new: Spliced) -> bool:
        """Whether it is that very wheel."""
        return self.size == new.segments.size and self.sha256() == new.sha256

    def gives_way_to(self, new: Spliced) -> bool:
        """Whether the two come from one input, or are equal, so that nothing is lost."""
        return self.input_sha256 == new.old_sha256 or self.has_bytes_of(new)


def in_the_way(occupants: Sequence[Occupant]) -> ConflictError:
    """The error for files that must not be replaced."""
    causes = [
        f"{each.url} was made from another input wheel, whose SHA-256 is {each.input_sha256}."
        if each.input_sha256
        else f"{each.url} exists with other bytes, and it is not known what it was made from."
        for each in occupants[:_MOST_LISTED]
    ]
    if len(occupants) > _MOST_LISTED:
        causes.append(f"{len(occupants) - _MOST_LISTED:,} more files are in the way.")
    return ConflictError(
        " ".join(causes),
        "Check the selection's variants and platforms. To replace such a file, delete it first; "
        "to keep both, choose another --output-dir.",
    )


class OutputDir(ABC):
    """Takes new wheels, and notes on each which input it was made from."""

    @abstractmethod
    def url(self, filename: str) -> str:
        """How results and messages name the file."""

    @abstractmethod
    def names(self) -> Iterable[str]:
        """Of the files that lie there."""

    @abstractmethod
    def occupant(self, filename: str) -> Occupant | None:
        """The file of that name, if there is one."""

    @abstractmethod
    def write(self, filename: str, expected_size: int, splice: Splicer) -> Spliced:
        """The file appears whole or not at all. Raises ConflictError if another is in the way."""

    def is_input(self, filename: str, source: Source) -> bool:
        """Whether the file of that name is the one that is being read."""
        return False


class OutputBucket(OutputDir):
    """An --output-dir in a bucket.

    An input is read once to be hashed, and once more as it is uploaded. It is noted in the
    object's metadata. No ACL is set.
    """

    def __init__(self, site: Site, address: BucketAddress) -> None:
        _require_outside_channels(site, address)
        self._store = StoreSettings(address, address).connect(is_mirror=False)
        self._reporter = site.reporter

    def url(self, filename: str) -> str:
        return self._store.url(filename)

    def names(self) -> Iterable[str]:
        return self._store.listing("").files

    def occupant(self, filename: str) -> Occupant | None:
        live = self._store.head(filename)
        return self._described(live) if live else None

    def _described(self, live: Revision) -> Occupant:
        made_from = live.traits["Metadata"].get(_INPUT_KEY)
        ours = live.sha256 if made_from else None  # Another program's claim may be stale.
        return Occupant(
            self.url(live.key),
            live.size,
            made_from,
            lambda: ours or self._store.rehash(live, self._reporter),
        )

    def write(self, filename: str, expected_size: int, splice: Splicer) -> Spliced:
        store, digests = self._store, PartDigests()
        new = splice([digests])
        if live := store.head(filename):
            occupant = self._described(live)
            if occupant.has_bytes_of(new):
                return new
            if not occupant.gives_way_to(new):
                raise in_the_way([occupant])
        traits = with_checksum({"Metadata": {_INPUT_KEY: new.old_sha256}}, new.sha256)
        pending = store.prepare(filename, traits)
        try:
            store.publish(store.fill_with_wheel(pending, new, digests, None, self._reporter), live)
        except BaseException:
            with suppress(WheelmendError):  # The first failure is the one to report.
                store.discard(pending)
            raise
        return new


def _require_outside_channels(site: Site, output: BucketAddress) -> None:
    """A wheel written there would have no backup, no mirror and no link."""
    for each in site.settings:
        folder = each.address.folder_of(output)
        if folder is not None and (channel := site.channel_at(folder)):
            raise UsageError(
                f"--output-dir {output} is where the {channel.name} channel keeps its wheels.",
                "To publish there, leave --output-dir out, or use `wheelmend promote`.",
            )


class OutputFolder(OutputDir):
    """An --output-dir on this machine. A wheel is written in the pass that reads its input.

    The input is noted in an extended attribute of the file, so the folder holds only wheels.
    """

    def __init__(self, path: Path, reporter: Reporter) -> None:
        self._path, self._reporter = path, reporter

    def url(self, filename: str) -> str:
        return str(self._path / filename)

    def names(self) -> Iterable[str]:
        return (each.name for each in self._path.glob("*"))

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
