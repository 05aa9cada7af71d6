"""What is known of one wheel. It starts with what is published, and reads the wheel on demand."""

import tarfile
import threading
import zipfile
import zlib
from contextlib import suppress
from dataclasses import replace

from wheelmend.errors import BadWheelError
from wheelmend.index.read import Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.state import Copy
from wheelmend.operations.check.subjects import Subject
from wheelmend.progress import SILENT
from wheelmend.threads import DIRECTORIES_AT_ONCE
from wheelmend.wheel.limits import MIB
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.wheel import Wheel

UNREAD = "unread"
"""Stands for the hash of a wheel that has none published, and whose bytes were not read."""
_few_wheels_open = threading.Semaphore(DIRECTORIES_AT_ONCE)


def is_local(reader: Reader, store: str) -> bool:
    """Whether a store keeps no checksums, while reading a file there costs no request."""
    return isinstance(reader, StoreReader) and not reader.store(store).features.parts


class Evidence:
    """What is known of one wheel's bytes and METADATA.

    Until they are read, the sidecar stands in for METADATA, and a published hash for the bytes.
    """

    def __init__(self, reader: Reader, subject: Subject) -> None:
        self._reader, self._subject = reader, subject
        self.held = reader.copies(subject.location.key, subject.links)
        self.wheels = {store: copy.file for store, copy in self.held.items() if copy.file}
        """By store. The primary's is first, if it has one."""
        self.checksums = {s: wheel.sha256 for s, wheel in self.wheels.items() if wheel.sha256}
        self.link_hashes = set(filter(None, (link.entry.sha256 for _, link in subject.links)))
        self.hashes: dict[str, str] = {}
        """Of the bytes that were read, by store."""
        sidecars = (copy.sidecar.data for copy in self.held.values() if copy.sidecar)
        self.metadata: bytes | None = next(sidecars, b"")
        """Empty while unknown. None if the wheel turned out to be unreadable."""
        self.is_opened = not subject.location.is_wheel

    @property
    def hashes_disagree(self) -> bool:
        sizes = {wheel.size for wheel in self.wheels.values()}
        return len({*self.checksums.values(), *self.link_hashes}) > 1 or len(sizes) > 1

    @property
    def sidecar_is_another_wheels(self) -> bool:
        """Whether the sidecar names another project or version, or is not METADATA at all."""
        if self.is_opened or not any(copy.sidecar for copy in self.held.values()):
            return False
        with suppress(BadWheelError):
            fields, name = MetadataFields.parse(self.metadata or b""), self._subject.location.name
            project, version = ("".join(fields.values(each)[:1]) for each in ("Name", "Version"))
            return not (name.has_project(project) and name.has_version(version))
        return True

    def read_bytes(self, *, doubt_checksums: bool = False) -> None:
        """Hashes the first copy, and each other one that has no checksum or is doubted."""
        for position, (store, wheel) in enumerate(self.wheels.items()):
            is_trusted = wheel.native_sha256 or (position and wheel.sha256)
            if store not in self.hashes and (doubt_checksums or not is_trusted):
                # A line for each small wheel would bury the log.
                reporter = self._reader.site.reporter if wheel.size > 100 * MIB else SILENT
                with _few_wheels_open:
                    self.hashes[store] = self._reader.rehash(
                        store, wheel, self._subject.links, reporter
                    )

    def _wheel(self) -> Wheel:
        store, revision = next(iter(self.wheels.items()))
        return Wheel(
            self._reader.open(store, revision, self._subject.links), self._subject.location.name
        )

    def read_metadata(self) -> None:
        if self.wheels and not self.is_opened:
            self.is_opened, self.metadata = True, None
            with _few_wheels_open, suppress(BadWheelError):
                self.metadata = self._wheel().core_metadata()

    def sha256(self, store: str) -> str:
        """The best that is known of one store's copy."""
        known = (*self.hashes.values(), *self.checksums.values(), *self.link_hashes, UNREAD)
        return self.hashes.get(store) or self.checksums.get(store) or known[0]

    def copies(self, *, as_published: bool = False) -> dict[str, Copy]:
        """Each store's copy, with the hash and METADATA that are known, for `differences`.

        With `as_published`, a checksum counts even where the bytes refute it.
        """

        def filled(store: str, copy: Copy) -> Copy:
            sha256 = (self.checksums.get(store) if as_published else None) or self.sha256(store)
            return replace(
                copy, sha256=sha256, metadata=self.metadata, true_sha256=self.hashes.get(store)
            )

        return {s: filled(s, copy) if copy.file else copy for s, copy in self.held.items()}

    def primary_is_vouched_for(self) -> bool:
        """Whether the primary's bytes are the right ones, as far as anything published can tell."""
        primary = self._reader.primary
        ours, checksum = self.sha256(primary), self.checksums.get(primary)
        rivals = set(map(self.sha256, self.wheels)) - {ours}
        if ours in self.link_hashes:
            return True
        if checksum:
            return checksum == ours and not rivals & self.link_hashes
        if rivals:
            return False
        if not self.link_hashes or ours in self.checksums.values():
            return True
        # A folder has no checksum to ask. A wheel that is whole was rebuilt, and not damaged.
        return is_local(self._reader, primary) and self._is_whole()

    def _is_whole(self) -> bool:
        if not self._subject.location.is_wheel:
            return _is_whole_archive(
                self._reader.url(self._reader.primary, self._subject.location.key)
            )
        with _few_wheels_open, suppress(BadWheelError):
            wheel = self._wheel()
            for path in wheel.files():
                is_listed = not path.startswith(f"{wheel.dist_info}/RECORD")
                for _ in wheel.chunks(path, against_record=is_listed):
                    pass
            return True
        return False


def _is_whole_archive(path: str) -> bool:
    """Whether an sdist can be read to its end."""
    with suppress(
        tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError
    ):
        if path.endswith(".zip"):
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() is None
        with tarfile.open(path) as tar:
            tar.getmembers()
            return not tar.fileobj.read(1 << 20).strip(b"\0")  # The checksum follows the padding.
    return False
