"""What follows the writes: the CDN purge, the watch over the sidecars, and the verification."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from wheelmend.errors import WheelmendError
from wheelmend.index.goal import Goal
from wheelmend.index.purge import Purge, linked_paths, purge
from wheelmend.index.state import Snapshot
from wheelmend.index.verify import Verification, verify
from wheelmend.operations.results import Report
from wheelmend.site.file_name import project_of
from wheelmend.site.site import Site
from wheelmend.store.base import Store
from wheelmend.threads import in_parallel
from wheelmend.transaction.standing import Standing
from wheelmend.transaction.unpurged import Unpurged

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

    def __init__(self, site: Site, standing: Standing, snapshot: Snapshot) -> None:
        self._site, self._standing = site, standing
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
            if not (keys := disturbed(self._site, self._standing.goals, self.snapshot)):
                return
            # Not simply the old bytes again: another run may have replaced the wheel.
            projects = {project_of(key.removesuffix(".metadata")) for key in keys}
            self.snapshot = self._standing.reconcile(self.snapshot, projects)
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


_MOST_CHECKS = 6


@dataclass(frozen=True)
class Checks:
    """How hard a command looks before and after its wheels go live."""

    smoke: bool = False
    rehash: bool = False
    cdn_wait: int | None = None
    sidecar_watch: int = 0
    """For how many seconds after its writes the command goes on putting sidecars back."""


@dataclass(frozen=True)
class Written:
    """What a command has just made live."""

    report: Report
    standing: Standing
    snapshot: Snapshot
    unpurged: Unpurged
    stale_keys: frozenset[str] = frozenset()
    """What caches may hold an old form of, besides the keys in the stores' journals."""


def settle(
    site: Site,
    written: Written,
    checks: Checks,
    *,
    verifying: bool,
    is_busy: Callable[[], bool] = lambda: False,
) -> Report:
    """Purges and watches what has just gone live, and verifies it if asked to.

    Deleted sidecars are put back throughout, and the watch lasts at least while `is_busy` says so.
    """
    deadline = time.monotonic() + checks.sidecar_watch
    if not (written.standing.goals or written.stale_keys):
        return written.report
    with SidecarWatch(site, written.standing, written.snapshot) as watch:
        settler = _Settler(site, written, watch)
        settler.purge(written.stale_keys)
        if (left := deadline - time.monotonic()) > 0:
            site.reporter.note(f"Watching the sidecars for {left:.0f} s.")
        while time.monotonic() < deadline or is_busy():
            time.sleep(POLL_SECONDS)
            settler.purge()
        verification = settler.verify(checks) if verifying else None
        if not verifying:
            watch.look()
    settler.purge()
    refreshed = tuple(sorted(settler.refreshed))
    return replace(
        written.report, refreshed=refreshed, purge=settler.result, verification=verification
    )


class _Settler:
    def __init__(self, site: Site, written: Written, watch: SidecarWatch) -> None:
        self._site, self._standing, self._watch = site, written.standing, watch
        self._goals = written.standing.goals
        self._unpurged, self._failed = written.unpurged, set[str]()
        self.result = Purge(manual=written.report.purge.manual if written.report.purge else ())
        self.refreshed: set[str] = set()
        """The URLs of the sidecars and pages that the command wrote or deleted."""

    def purge(self, also: frozenset[str] = frozenset()) -> None:
        """Purges every key that changed since the last call, and what failed then."""
        disturbed, written = self._watch.take_changes()
        wheels = {each.location.key for each in self._goals}
        self.refreshed.update(store.url(key) for store, key in written if key not in wheels)
        if keys := {*also, *disturbed, *(key for _, key in written)}:
            keys |= self._failed
            snapshot = self._watch.snapshot
            as_linked = [p for each in self._goals for p in linked_paths(snapshot, each, keys)]
            self._unpurged.add(keys)
            self.result = self.result.followed_by(purge(self._site, keys, as_linked=as_linked))
            self._failed = keys if self.result.failures else set()
            self._unpurged.become(self._failed)

    def verify(self, checks: Checks) -> Verification:
        """A check says nothing if a sidecar was disturbed, or a later run came, meanwhile."""
        for _ in range(_MOST_CHECKS):
            snapshot = self._watch.snapshot
            self.purge()
            found = self._verify_once(snapshot, checks)
            self._watch.look()
            is_overtaken = bool(found.mismatches) and self._standing.look_again()
            if self._watch.snapshot is snapshot and not is_overtaken:
                break
        return found

    def _verify_once(self, snapshot: Snapshot, checks: Checks) -> Verification:
        return verify(
            self._site,
            self._standing.own_goals,
            snapshot,
            rehash=checks.rehash,
            cdn_wait=0 if self.result.failures else checks.cdn_wait,
            is_outdated=lambda: self._watch.snapshot is not snapshot,
        )
