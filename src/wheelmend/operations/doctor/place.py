"""A folder of a store in which doctor writes, and what it has written there."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from msgspec.structs import replace

from wheelmend.errors import AccessError, StoreError
from wheelmend.operations.doctor import names
from wheelmend.store.base import Pending, Revision, Store
from wheelmend.store.s3 import Bucket
from wheelmend.store.s3_parts import copy_part
from wheelmend.store.traits import Traits

_SAMPLE = 1000


class Stopped(Exception):
    """Doctor is cleaning up, so nothing more may be written."""


class Place:
    """One folder of one store that doctor probes.

    Every write goes through here, so that the clean-up knows of it.
    """

    def __init__(self, store: Store, folder: str, stop: threading.Event) -> None:
        self.store, self.folder, self._stop = store, folder, stop
        self.label, self.stem = store.url(folder), names.new_stem()
        self.data = os.urandom(64)
        """What its small files hold."""
        self.written: set[str] = set()
        """The keys that may hold a file."""
        self.pending: set[Pending] = set()
        self.is_writing = False
        self.can_upload = False

    def key(self, purpose: str) -> str:
        """The key of one probe's file. Each has its own, so that one can't spoil another."""
        return self.folder + names.file_name(self.stem, purpose)

    @cached_property
    def sample(self) -> dict[str, Revision]:
        """The first files that lie here. Raises an error if the store can't list them."""
        return self.store.listing(self.folder, "", _SAMPLE).files

    @property
    def wheel(self) -> Revision | None:
        """One of the site's own wheels."""
        with suppress(AccessError):
            key = next((key for key in self.sample if key.endswith(".whl")), None)
            return self.store.head(key) if key else None
        return None

    def head(self, key: str) -> Revision:
        """A file that doctor has written."""
        if found := self.store.head_as_served(key):
            return found
        raise StoreError(
            f"A file that was just written to {self.store.url(key)} is not there.",
            "Use a store that shows each write at once, under the key that it was given.",
        )

    def require_running(self) -> None:
        """Raises Stopped once the clean-up has begun."""
        if self._stop.is_set():
            raise Stopped

    @contextmanager
    def _writing(self) -> Iterator[None]:
        self.is_writing = True
        try:
            self.require_running()
            yield
        finally:
            self.is_writing = False

    def put(
        self, purpose: str, data: bytes, replacing: Revision | None = None, **traits: object
    ) -> str:
        """Writes a file that is private, as far as the store has a word for that."""
        key = self.key(purpose)
        is_new = key not in self.written
        self.written.add(key)
        try:
            with self._writing():
                self.store.put(key, data, self._private(traits), replacing)
        except AccessError:
            if is_new:
                self.written.discard(key)
            raise
        return key

    def prepare(self, purpose: str, traits: Traits) -> Pending:
        """Opens an upload."""
        assert purpose in names.UPLOADED
        with self._writing():
            pending = self.store.prepare(self.key(purpose), self._private(traits))
            self.pending.add(pending)
        return pending

    def copy(self, purpose: str, source: Revision, traits: Traits) -> Pending:
        """Opens an upload, and fills it with a small file."""
        pending = self.prepare(purpose, traits)
        if not isinstance(self.store, Bucket):
            return self.store.fill_with_copy(pending, source, lambda _: None)
        # Not by the store's pool of threads: if that stalled, the process could not end.
        etag = copy_part(self.store, pending, 0, source, range(source.size))
        return replace(pending, part_etags=(etag,))

    def publish(self, pending: Pending, replacing: Revision | None) -> None:
        """Completes an upload."""
        with self._writing():
            self.written.add(pending.key)
            self.store.publish(pending, replacing)
        self._forget(pending)

    def discard(self, pending: Pending) -> None:
        """Drops an upload."""
        self.store.discard(pending)
        self._forget(pending)

    def _forget(self, pending: Pending) -> None:
        self.pending -= {each for each in self.pending if each.id == pending.id}

    def _private(self, traits: Traits) -> Traits:
        return traits if self.store.features.parts else traits | {"Mode": 0o600}
