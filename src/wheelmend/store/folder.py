"""A store in a folder on this machine.

Its conditions hold among wheelmend's own processes, which share a lock. Other programs ignore
that lock: one that writes between our check and our rename is not noticed.
"""

import errno
import hashlib
import json
import logging
import os
import re
import shutil
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import quote

from filelock import FileLock, Timeout
from msgspec.structs import replace

from wheelmend.disk import require_room
from wheelmend.errors import StoreError, VerificationError
from wheelmend.progress import Advance, Reporter
from wheelmend.stalls import waiting_for
from wheelmend.store.address import FolderAddress
from wheelmend.store.base import (
    Document,
    Features,
    Listing,
    MissingError,
    Pending,
    Revision,
    Store,
    changed_by_someone_else,
    etag_of,
)
from wheelmend.store.parts import PART_SIZE, PartDigests
from wheelmend.store.traits import CHECKSUM_KEY, Traits
from wheelmend.wheel import limits
from wheelmend.wheel.source import LocalFile
from wheelmend.wheel.splice import Spliced

_log = logging.getLogger(__name__)
_LOCK_SECONDS = 600
_NAME_IN_ID = 120
_ABSENT = (FileNotFoundError, NotADirectoryError)
_one_thread = threading.Lock()  # Threads queue here, since the lock on the file is polled.


def _etag(status: os.stat_result) -> str:
    # A rename keeps all three, so a pending file's ETag is also the published file's.
    return f"{status.st_ino:x}-{status.st_size:x}-{status.st_mtime_ns:x}"


class Folder(Store):
    """A store that is a folder on this machine.

    A pending file lies in the vault, and is renamed into place under a lock.
    """

    features = Features()

    def __init__(self, address: FolderAddress, vault: "FolderAddress | Folder") -> None:
        """A store is given its vault's address, and the vault is then given the store."""
        super().__init__()
        self.address, self.name, self._root = address, address.name, address.path
        self.is_vault = isinstance(vault, Folder)
        if isinstance(vault, Folder):
            self._live, self._vault = vault, self
            return
        if not self._root.is_dir():
            raise StoreError(f"There is no folder {self._root}.", f"Check {address.setting}.")
        self._live, self._vault = self, Folder(vault, self)

    @property
    def vault(self) -> "Folder":
        return self._vault

    def holding(self, file: Revision | Pending) -> "Folder":
        return self._vault if file.in_vault else self._live

    def url(self, key: str) -> str:
        return f"{self._root}/{key}"

    @contextmanager
    def _explained(self, key: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"Can't use {error.filename2 or error.filename or self.url(key)}: "
                f"{error.strerror or error}.",
                f"Check the permissions and the free space there, and {self.address.setting}. "
                "Then run the same command again.",
            ) from None

    def require_writable(self, key: str) -> None:
        path = self._root / key
        for each in (path, path.parent):
            if not Path(os.path.realpath(each)).is_relative_to(self._root):
                raise StoreError(
                    f"{path} leads out of {self._root}, to {os.path.realpath(each)}.",
                    "wheelmend writes only inside the store. Put the file itself there, or "
                    f"change {self.address.setting} to a folder that holds it.",
                )

    def require_permission(self, key: str) -> None:
        folder = next(filter(os.path.lexists, self._real_folders(key)))
        if not os.access(folder, os.W_OK | os.X_OK):
            raise StoreError(
                f"Can't write {self.url(key)}: this user may not write to {folder}.",
                "Nothing went live. Correct the permissions, then run the same command again.",
            )

    def is_alias(self, alias: str, key: str) -> bool:
        path = self._root / key
        return Path(os.path.realpath(self._root / alias)) == Path(
            os.path.realpath(path.parent), path.name
        )

    def is_symbolic_link(self, key: str) -> bool:
        return os.path.islink(self._root / key)  # noqa: PTH114 - it raises no error

    def _describe(self, key: str, status: os.stat_result) -> Revision:
        traits = {"Mode": stat.S_IMODE(status.st_mode), "Owner": status.st_uid}
        traits["Group"] = status.st_gid
        return Revision(key, status.st_size, _etag(status), traits=traits, in_vault=self.is_vault)

    def _checksum_note(self, key: str, etag: str) -> Path:
        """A file has no metadata, so the checksum of one that we wrote is kept in the vault."""
        name = hashlib.sha256(os.fsencode(f"{key} {etag}")).hexdigest()
        return self._vault._root / "checksums" / name

    def head(self, key: str) -> Revision | None:
        with self._explained(key), suppress(*_ABSENT):
            if stat.S_ISREG((status := (self._root / key).stat()).st_mode):
                revision = self._describe(key, status)
                with suppress(OSError):  # Someone who may only read the site can't see the vault.
                    noted = self._checksum_note(key, revision.etag).read_bytes()
                    if re.fullmatch(rb"[0-9a-f]{64}", noted):
                        return replace(revision, sha256=noted.decode())
                return revision
        return None

    def get(self, key: str) -> Document | None:
        with (
            self._explained(key),
            suppress(*_ABSENT, IsADirectoryError),
            (self._root / key).open("rb") as file,
        ):
            revision = self._describe(key, os.fstat(file.fileno()))
            what = f"The size of {self.url(key)}"
            limits.require_within(limits.MAX_MEMBER_IN_MEMORY, revision.size, what)
            return Document(file.read(), revision)
        return None

    def open(self, revision: Revision) -> LocalFile:
        path = self.holding(revision)._root / revision.key
        with self._explained(revision.key), suppress(*_ABSENT), path.open("rb") as file:
            if _etag(os.fstat(file.fileno())) == revision.etag:
                return LocalFile(file.fileno(), str(path))
        raise changed_by_someone_else(str(path))

    def age(self, key: str) -> float | None:
        # A new file tells the time of the file system, which may be another machine's.
        with self._explained(key), suppress(*_ABSENT), TemporaryFile(dir=self._vault._root) as new:
            return os.fstat(new.fileno()).st_mtime - (self._root / key).stat().st_mtime
        return None

    def listing(
        self, prefix: str, delimiter: str = "/", limit: int | None = None, after: str = ""
    ) -> Listing:
        files, groups = {}, dict[str, None]()
        with self._explained(prefix):
            for found in islice(self._walk(prefix, len(prefix), delimiter, (), after), limit):
                if isinstance(found, Revision):
                    files[found.key] = found
                else:
                    groups[found] = None
        # The ETag ends in the time.
        times = {key: int(each.etag.split("-", 2)[2], 16) / 1e9 for key, each in files.items()}
        return Listing(files, list(groups), times)

    def _walk(
        self, prefix: str, fixed: int, delimiter: str, above: tuple[str, ...], after: str
    ) -> Iterator[Revision | str]:
        folder = prefix[: prefix.rfind("/") + 1]
        real, names = os.path.realpath(self._root / folder), []
        if real not in above:  # A symbolic link may lead in a circle.
            with suppress(*_ABSENT):
                names = sorted(os.listdir(real))  # noqa: PTH208 - a Path each is slow
        for key in (key for name in names if (key := folder + name).startswith(prefix)):
            if key <= after and not after.startswith(f"{key}/"):
                continue
            try:
                status = (self._root / key).stat()
            except _ABSENT:
                continue
            key += "/" if stat.S_ISDIR(status.st_mode) else ""
            if delimiter and (cut := key.find(delimiter, fixed)) >= 0:
                yield key[: cut + len(delimiter)]
            elif key.endswith("/"):
                yield from self._walk(key, fixed, delimiter, (*above, real), after)
            else:
                yield self._describe(key, status)

    @contextmanager
    def _locked(self, key: str, replacing: Revision | None) -> Iterator[Path]:
        """Yields the key's path while it holds `replacing`, and no other wheelmend writes."""
        self.require_writable(key)
        lock = FileLock(self._vault._root / "lock", timeout=_LOCK_SECONDS)
        with self._writing(key), _one_thread, self._explained(key):
            try:
                with waiting_for(lock.lock_file):
                    lock.acquire()
            except Timeout:
                raise StoreError(
                    f"Another wheelmend has held {lock.lock_file} for {_LOCK_SECONDS} s.",
                    "Stop it, then run the same command again.",
                ) from None
            try:
                if etag_of(self.head(key)) != etag_of(replacing):
                    raise changed_by_someone_else(self.url(key))
                yield self._root / key
                _log.debug("Changed %s", self.url(key))
            finally:
                lock.release()

    def put(self, key: str, data: bytes, traits: Traits, replacing: Revision | None) -> None:
        path = self._root / key
        target = Path(os.path.realpath(path))
        # One page under two names stays one.
        is_second_name = path.is_symlink() and target.parent == Path(os.path.realpath(path.parent))
        real_key = key.removesuffix(path.name) + target.name if is_second_name else key
        pending = self.prepare(real_key, traits)
        try:
            with self._writing(key):
                self.publish(self._fill(pending, [data], len(data)), replacing)
        finally:
            self.discard(pending)

    def delete(self, revision: Revision) -> None:
        holder = self.holding(revision)
        if holder.head(revision.key):
            with holder._locked(revision.key, revision) as path:
                path.unlink()
                self._checksum_note(revision.key, revision.etag).unlink(missing_ok=True)
                with suppress(OSError):  # Folders go with their last file, as in a bucket.
                    for folder in Path(revision.key).parents[:-1]:
                        (holder._root / folder).rmdir()

    def _pending_path(self, pending: Pending, part: str = "data") -> Path:
        return self._vault._root / "pending" / f"{Path(pending.id).name}.{part}"

    def prepare(self, key: str, traits: Traits) -> Pending:
        self.require_writable(key)
        # The name tells whose file it is, even if the process dies before its first byte.
        name = quote(os.fsencode(key.rpartition("/")[2]), "+%")[:_NAME_IN_ID]
        pending = Pending(key, f"{os.urandom(12).hex()}-{name}", in_vault=self.is_vault)
        with self._vault._explained(key):
            self._pending_path(pending).parent.mkdir(parents=True, exist_ok=True)
            self._pending_path(pending, "traits").write_text(json.dumps(traits))
        return pending

    def _traits(self, pending: Pending) -> Traits:
        try:
            return dict(json.loads(self._pending_path(pending, "traits").read_bytes()))
        except (FileNotFoundError, ValueError):
            raise MissingError(
                f"The pending file for {self.url(pending.key)} is gone.",
                "Run the same command again.",
            ) from None

    def _fill(self, pending: Pending, chunks: Iterable[bytes], size: int) -> Pending:
        path = self._pending_path(pending)
        with self._vault._explained(pending.key):
            require_room(path.parent, size, pending.key, self._vault.address.setting)
            _write(path, chunks, self._traits(pending))
            return replace(pending, part_etags=(_etag(path.stat()),))

    def fill_with_copy(self, pending: Pending, source: Revision, advance: Advance) -> Pending:
        def chunks() -> Iterator[bytes]:
            for chunk in self.open(source).stream(0, source.size):
                advance(len(chunk))
                yield chunk

        return self._fill(pending, chunks(), source.size)

    def fill_with_wheel(
        self,
        pending: Pending,
        wheel: Spliced,
        digests: PartDigests,
        donor: Revision | None,
        reporter: Reporter,
    ) -> Pending:
        size, digest = wheel.segments.size, hashlib.sha256()

        def chunks() -> Iterator[bytes]:
            for start in range(0, size, PART_SIZE):
                digest.update(chunk := wheel.segments.read(start, min(start + PART_SIZE, size)))
                advance(len(chunk))
                yield chunk

        label = f"stage {self.name.upper()} {pending.key.rpartition('/')[2]}"
        with reporter.task(label, size) as advance:
            pending = self._fill(pending, chunks(), size)
        if digest.hexdigest() != wheel.sha256:
            raise VerificationError(
                f"The input of {self.url(pending.key)} gave other bytes when it was read again.",
                "Nothing went live. Check the disk, then run the same command again.",
            )
        return pending

    def is_ready(self, pending: Pending) -> bool:
        with self._vault._explained(pending.key), suppress(*_ABSENT):
            return (_etag(self._pending_path(pending).stat()),) == pending.part_etags
        return False

    def publish(self, pending: Pending, replacing: Revision | None) -> None:
        holder = self.holding(pending)
        with holder._locked(pending.key, replacing) as path:
            traits, source = self._traits(pending), self._pending_path(pending)
            if not self.is_ready(pending):
                raise MissingError(f"{source} is gone or was changed.", "Run the command again.")
            holder._make_folders(pending.key)
            try:
                holder._rename(source, pending.key, traits)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                # The vault is on another file system, so the file is first copied beside its key.
                beside = path.with_name(f".wheelmend-{source.stem}.part")
                try:
                    with source.open("rb") as file:
                        _write(beside, iter(lambda: file.read(PART_SIZE), b""), traits)
                    holder._rename(beside, pending.key, traits)
                finally:
                    beside.unlink(missing_ok=True)
            if replacing:
                self._checksum_note(pending.key, replacing.etag).unlink(missing_ok=True)
        self.discard(pending)

    def _real_folders(self, key: str) -> list[Path]:
        """Those above a key, the nearest first. A symbolic link's may have gone with its files."""
        folder = Path(os.path.realpath((self._root / key).parent))
        return [folder, *folder.parents]

    def _make_folders(self, key: str) -> None:
        for folder in reversed(self._real_folders(key)):
            if not folder.is_dir():
                folder.mkdir()
                shutil.copymode(folder.parent, folder)  # Whatever the umask, it can be served.

    def _rename(self, source: Path, key: str, traits: Traits) -> None:
        if sha256 := traits.get("Metadata", {}).get(CHECKSUM_KEY):
            note = self._checksum_note(key, _etag(source.stat()))
            note.parent.mkdir(exist_ok=True)
            note.write_text(sha256)
        source.replace(self._root / key)

    def discard(self, pending: Pending) -> None:
        with self._vault._explained(pending.key):
            for part in ("data", "traits"):
                self._pending_path(pending, part).unlink(missing_ok=True)

    def default_access(self) -> Traits:
        return {"Mode": 0o644}


def _write(path: Path, chunks: Iterable[bytes], traits: Traits) -> None:
    with path.open("xb") as file:
        file.writelines(chunks)
        file.flush()
        for owner in (-1, traits.get("Owner", -1)):
            with suppress(OSError):  # Only root may give a file away.
                os.fchown(file.fileno(), owner, traits.get("Group", -1))
        if "Mode" in traits:
            os.fchmod(file.fileno(), traits["Mode"])
        os.fsync(file.fileno())
