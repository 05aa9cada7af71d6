"""Removes doctor's own files and uploads, and those that a killed doctor left."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wheelmend.errors import WheelmendError, from_os_error
from wheelmend.operations.doctor import names
from wheelmend.operations.doctor.bucket_probes import bucket_of
from wheelmend.operations.doctor.place import Place
from wheelmend.operations.doctor.results import Concern
from wheelmend.store.base import Pending, Revision
from wheelmend.store.folder import Folder
from wheelmend.store.s3_inspection import delete_version, is_versioned, open_uploads, versions


class CleanUp:
    """Removes doctor's files from one place.

    It goes on after a failure, and then names all that is left.
    """

    def __init__(self, place: Place) -> None:
        self._place, self._store = place, place.store
        self._stems, self._busy = {place.stem}, set[str]()
        self._left: list[str] = []
        self._error: WheelmendError | None = None

    def run(self) -> str:
        """Returns what it did. Raises an error if something is left."""
        place, files = self._place, self._files()
        keeps_versions = self._is_versioned(files)
        for pending in {*place.pending, *self._uploads()}:
            with self._or_left(f"an open upload on {self._store.url(pending.key)}"):
                place.discard(pending)
        for key in sorted(files, key=lambda key: key.endswith(f".{names.FIRST}.probe")):
            with self._or_left(self._store.url(key)):
                self._delete(key, files[key])
        if self._error:
            raise WheelmendError(
                f"Left behind: {', '.join(self._left)}. {self._error.cause}",
                "No indexer will list these files. Once that error is fixed, the next `wheelmend "
                "doctor` removes them.",
            )
        if keeps_versions:
            self._delete_versions()
        if self._busy:
            raise Concern(
                "Another doctor is at work, or was killed a moment ago, so its files were kept.",
                f"To remove them, run `wheelmend doctor` again at least {names.ABANDONED_AFTER} s "
                "after that one began.",
            )
        swept = len(self._stems) > 1
        return "The files of an earlier doctor were removed." if swept else "Nothing is left."

    @contextmanager
    def _or_left(self, what: str) -> Iterator[None]:
        try:
            yield
        except WheelmendError as error:
            self._left.append(what)
            self._error = self._error or error

    def _may_go(self, name: re.Match[str] | None) -> bool:
        if name and name["stem"] not in self._stems:
            (self._stems if names.is_abandoned(name) else self._busy).add(name["stem"])
        return name is not None and name["stem"] in self._stems

    def _key_may_go(self, key: str) -> bool:
        return self._may_go(names.PROBE_FILE.fullmatch(key.removeprefix(self._place.folder)))

    def _files(self) -> dict[str, Revision | None]:
        files: dict[str, Revision | None] = dict.fromkeys(self._place.written)
        own = self._place.folder + self._place.stem  # A store may have changed the rest of a key.
        with suppress(WheelmendError):
            listed = self._store.listing(self._place.folder + names.START).files
            files |= {k: f for k, f in listed.items() if k.startswith(own) or self._key_may_go(k)}
        return files

    def _uploads(self) -> Iterator[Pending]:
        """Also those whose id never arrived."""
        if isinstance(self._store, Folder):
            yield from self._pending_files()
            return
        for stem in self._stems:
            for purpose in names.UPLOADED:
                key = self._place.folder + names.file_name(stem, purpose)
                try:
                    yield from open_uploads(bucket_of(self._store), key)
                except WheelmendError as error:
                    if stem != self._place.stem:  # Our own are known without a listing.
                        self._left.append(f"any open upload on {self._store.url(key)}")
                        self._error = self._error or error
                    break

    def _pending_files(self) -> Iterator[Pending]:
        """The vault holds those of all places."""
        vault = self._store
        with suppress(WheelmendError):  # Then nothing could be written there either.
            for key in vault.listing("pending/").files if vault.is_vault else ():
                if (name := names.PROBE_FILE.search(key)) and names.is_abandoned(name):
                    yield Pending(name[0], Path(key).stem, in_vault=True)

    def _delete(self, key: str, listed: Revision | None) -> None:
        if isinstance(self._store, Folder):
            # The store's `delete` would also take a folder that was there, empty, before.
            try:
                if os.path.lexists(path := Path(self._store.url(key))):
                    path.unlink()
            except OSError as error:
                raise from_os_error(error) from None
        elif file := listed or self._store.head_as_served(key):
            self._store.delete(file)

    def _is_versioned(self, keys: Iterable[str]) -> bool:
        for key in keys if self._store.features.acls_and_tags else ():
            with suppress(WheelmendError):
                return is_versioned(bucket_of(self._store), key)
        return False

    def _delete_versions(self) -> None:
        bucket, start = bucket_of(self._store), self._place.folder + names.START
        try:
            for version in versions(bucket, start):
                if self._key_may_go(version.key):
                    delete_version(bucket, version)
        except WheelmendError as error:
            raise Concern(
                f"Doctor's files are deleted, but the bucket keeps their old versions under "
                f"{bucket.url(start)}. {error.cause}",
                "Grant s3:ListBucketVersions, and s3:DeleteObjectVersion on those keys, and the "
                "next doctor removes them.",
            ) from None


class NewFolders:
    """The folders and the lock that doctor's writes make in a folder store."""

    def __init__(self, store: Folder) -> None:
        self._vault, self._folders = store.vault.address.path, set[Path]()

    def expect(self, place: Place) -> None:
        """Must be called before anything is written there."""
        for path in (Path(place.label), self._vault / "pending"):
            # Unlike Path.exists, this raises no error for a folder that is closed to us.
            self._folders |= {p for p in (path, *path.parents) if not os.path.lexists(p)}

    def remove(self) -> None:
        """Removes the new folders that are empty. The lock stays if a run now uses the vault."""
        with suppress(OSError):
            if all(path.name == "lock" or path.is_dir() for path in self._vault.rglob("*")):
                (self._vault / "lock").unlink()
        for folder in sorted(self._folders, reverse=True):
            with suppress(OSError):
                folder.rmdir()
