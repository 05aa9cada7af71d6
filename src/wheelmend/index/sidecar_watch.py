"""Puts back a sidecar that something else deletes, as the lambda on PyTorch's bucket does."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from wheelmend.errors import WheelmendError
from wheelmend.index.expectation import Expectation
from wheelmend.index.reconcile import Reconciled, reconcile
from wheelmend.index.snapshot import Snapshot
from wheelmend.site.site import Site
from wheelmend.threads import in_parallel

POLL_SECONDS = 0.5
"""pip fails for as long as a page announces a sidecar that is missing."""


def disturbed(site: Site, expected: Sequence[Expectation], snapshot: Snapshot) -> list[str]:
    """The primary's sidecars that are gone, or have been rewritten, since the snapshot."""
    etags = {
        each.location.sidecar_key: sidecar.revision.etag
        for each in expected
        if (sidecar := snapshot.copies[each.location.key][site.primary.name].sidecar)
    }
    # One listing covers a version of a project in a folder, however many wheels that has.
    split = (key.rpartition("/") for key in etags)
    prefixes = {folder + slash + "-".join(name.split("-")[:2]) for folder, slash, name in split}
    listings = in_parallel(site.primary.listing, prefixes)
    now = {key: file.etag for listing in listings for key, file in listing.files.items()}
    return [key for key, etag in etags.items() if now.get(key) != etag]


class SidecarWatch:
    """Looks after the sidecars from a thread, for as long as its `with` block lasts."""

    def __init__(self, site: Site, expected: Sequence[Expectation], index: Reconciled) -> None:
        self._site, self._expected = site, expected
        self.index = index
        """All that was written so far, and the latest snapshot. A repair replaces it."""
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
            if not (keys := disturbed(self._site, self._expected, self.index.snapshot)):
                return
            # Not simply the old bytes again: another run may have replaced the wheel.
            again = reconcile(self._site, self._expected, self.index.snapshot.pages)
            written = tuple(dict.fromkeys(self.index.written + again.written))
            self._changed |= {*keys, *(key for _, key in again.written)}
            self.index = Reconciled(written, again.snapshot)
        for store, key in again.written:
            if key in keys:
                self._site.reporter.note(f"{store.url(key)} was deleted or changed; put it back.")

    def take_changed_keys(self) -> set[str]:
        """The sidecars that changed since the last call. A cache may have kept a 404 for one."""
        with self._lock:
            keys, self._changed = self._changed, set()
        return keys
