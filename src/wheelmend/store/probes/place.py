"""A folder of a store in which doctor writes, what it has written there, and the clean-up."""

import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from wheelmend.errors import AccessError, StoreError, WheelmendError
from wheelmend.store.base import Pending, Revision, Store
from wheelmend.store.probes import names
from wheelmend.store.probes.results import Concern
from wheelmend.store.traits import Traits

Probes = dict[str, Callable[[], str]]
"""By name. Each returns what it saw, or raises an error."""

_SAMPLE = 1000


class Stopped(Exception):
    """Doctor is cleaning up, so nothing more may be written."""


class Place(ABC):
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
        self.can_write = False
        self.can_upload = False
        self._stems, self._busy = {self.stem}, set[str]()
        """Of the doctors whose files the clean-up removes, and of those that may be at work."""
        self._left: list[str] = []
        self._error: WheelmendError | None = None

    @abstractmethod
    def own_probes(self, *, is_thorough: bool) -> tuple[Probes, Probes]:
        """What this kind of store adds: probes that need only files, and ones that open uploads."""

    def require_aborting(self) -> None:  # noqa: B027 - only some kinds need a permission for it
        """Raises an error if an upload could not be dropped again."""

    def keeps_all_it_gets(self) -> bool:
        """Whether a file that is written here could never be wholly deleted."""
        return False

    @abstractmethod
    def _fill(self, pending: Pending, source: Revision) -> Pending:
        """Copies a small file on this thread."""

    @abstractmethod
    def _uploads(self) -> Iterator[Pending]:
        """The open uploads that may go, also those whose id never arrived."""

    @abstractmethod
    def _delete(self, key: str, listed: Revision | None) -> None:
        """Deletes one of doctor's files, if it is there."""

    def _private(self, traits: Traits) -> Traits:
        return traits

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
    def writing(self) -> Iterator[None]:
        """Wraps a write, for which the clean-up then waits."""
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
            with self.writing():
                self.store.put(key, data, self._private(traits), replacing)
        except AccessError:
            if is_new:
                self.written.discard(key)
            raise
        return key

    def prepare(self, purpose: str, traits: Traits) -> Pending:
        """Opens an upload."""
        assert purpose in names.UPLOADED
        with self.writing():
            pending = self.store.prepare(self.key(purpose), self._private(traits))
            self.pending.add(pending)
        return pending

    def copy(self, purpose: str, source: Revision, traits: Traits) -> Pending:
        """Opens an upload, and fills it with a small file."""
        return self._fill(self.prepare(purpose, traits), source)

    def publish(self, pending: Pending, replacing: Revision | None) -> None:
        """Completes an upload."""
        with self.writing():
            self.written.add(pending.key)
            self.store.publish(pending, replacing)
        self._forget(pending)

    def discard(self, pending: Pending) -> None:
        """Drops an upload."""
        self.store.discard(pending)
        self._forget(pending)

    def _forget(self, pending: Pending) -> None:
        self.pending -= {each for each in self.pending if each.id == pending.id}

    def clean(self) -> str:
        """Removes doctor's files and uploads, and those that a killed doctor left."""
        self._remove(self._files())
        if self._busy:
            raise Concern(
                "Another doctor is at work, or was killed a moment ago, so its files were kept.",
                f"To remove them, run `wheelmend doctor` again at least {names.ABANDONED_AFTER} s "
                "after that one began.",
            )
        swept = len(self._stems) > 1
        return "The files of an earlier doctor were removed." if swept else "Nothing is left."

    def _remove(self, files: dict[str, Revision | None]) -> None:
        """Goes on after a failure, and then raises an error that names all that is left."""
        for pending in {*self.pending, *self._uploads()}:
            with self._or_left(f"an open upload on {self.store.url(pending.key)}"):
                self.discard(pending)
        for key in sorted(files, key=lambda key: key.endswith(f".{names.FIRST}.probe")):
            with self._or_left(self.store.url(key)):
                self._delete(key, files[key])
        if self._error:
            raise WheelmendError(
                f"Left behind: {', '.join(self._left)}. {self._error.cause}",
                "No indexer will list these files. Once that error is fixed, the next `wheelmend "
                "doctor` removes them.",
            )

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
        return self._may_go(names.PROBE_FILE.fullmatch(key.removeprefix(self.folder)))

    def _files(self) -> dict[str, Revision | None]:
        files: dict[str, Revision | None] = dict.fromkeys(self.written)
        own = self.folder + self.stem  # A store may have changed the rest of a key.
        with suppress(WheelmendError):
            listed = self.store.listing(self.folder + names.START).files
            files |= {k: f for k, f in listed.items() if k.startswith(own) or self._key_may_go(k)}
        return files
