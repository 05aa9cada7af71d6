"""Puts back a sidecar that something else deletes, as the lambda on PyTorch's bucket does."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from wheelmend.errors import WheelmendError
from wheelmend.index.goal import Goal
from wheelmend.index.state import Snapshot
from wheelmend.index.write import reconcile
from wheelmend.site.site import Site
from wheelmend.store.base import Store
from wheelmend.threads import in_parallel

POLL_SECONDS = 0.5
"""pip fails for as long as a page announces a sidecar that is missing."""


def disturbed(site: Site, goals: Sequence[Goal], snapshot: Snapshot) -> list[str]:
    """The primary's sidecars that are gone, or have been rewritten, since the snapshot."""
    etags = {
        each.location.sidecar_key: sidecar.revision.etag
        for each in goals
        if (sidecar := snapshot.primary(each.location.key).sidecar)
    }
    # One listing covers a version of a project in a folder, however many wheels that has.
    split = (key.rpartition("/") for key in etags)
    prefixes = {folder + slash + "-".join(name.split("-")[:2]) for folder, slash, name in split}
    listings = in_parallel(site.primary.listing, prefixes)
    now = {key: file.etag for listing in listings for key, file in listing.files.items()}
    return [key for key, etag in etags.items() if now.get(key) != etag]


class SidecarWatch:
    """Looks after the sidecars from a thread, for as long as its `with` block lasts."""

    def __init__(self, site: Site, goals: Sequence[Goal], snapshot: Snapshot) -> None:
        self._site, self._goals = site, goals
        self.snapshot = snapshot
        """The latest one. A repair replaces it."""
        self._changed: set[str] = set()
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._ended.set()
        if error is None:  # An interrupted command does not wait for a store that stalls.
            self._thread.join()

    def _poll(self) -> None:
        while not self._ended.wait(POLL_SECONDS):
            # A failure that lasts is met again by the command's own last look.
            with suppress(WheelmendError, OSError, KeyboardInterrupt):
                self.look()

    def look(self) -> None:
        """Looks once, and brings the index in line again if a sidecar was disturbed."""
        with self._lock:
            if not (keys := disturbed(self._site, self._goals, self.snapshot)):
                return
            # Not simply the old bytes again: another run may have replaced the wheel.
            self.snapshot = reconcile(self._site, self._goals, self.snapshot.pages)
            self._changed.update(keys)
            primary = self._site.primary
            put_back = [primary.url(key) for key in keys if key in primary.journal]
        for url in put_back:
            self._site.reporter.note(f"{url} was deleted or changed; put it back.")

    def take_changes(self) -> tuple[set[str], list[tuple[Store, str]]]:
        """The sidecars that others changed since the last call, and the stores' journals.

        A cache may have kept a 404 even for a sidecar that came back by itself.
        """
        with self._lock:  # A repair is taken whole.
            keys, self._changed = self._changed, set()
            return keys, [(each, key) for each in self._site.stores for key in each.take_journal()]
