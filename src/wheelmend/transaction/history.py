"""Each project's history, kept in the vault so that a plan need not read every run's record.

It is only a cache. Whatever is missing, behind or damaged is worked out from the records again.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import msgspec

from wheelmend.errors import AccessError, ConflictError, LimitError, StoreError
from wheelmend.site.site import Site
from wheelmend.store.base import DeniedError, Revision
from wheelmend.threads import in_parallel
from wheelmend.transaction.codec import RecordError
from wheelmend.transaction.events import Event, ProjectHistory, events_of
from wheelmend.transaction.lease import wait_until_free
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import Run, State, moment_of

T = TypeVar("T")
_FOLDER = "history/1/"
"""A later format gets another folder, so that two versions of wheelmend can share a vault."""
_BOOKMARK = f"{_FOLDER}bookmark.json"
_IDS_KEPT = 500
"""So that one request lists them, and a run whose clock was behind still turns up among them."""
_RECENT = 20


class _Bookmark(msgspec.Struct, frozen=True):
    """Which runs the projects' files cover."""

    floor: str = ""
    """All runs up to this id,"""
    seen: tuple[str, ...] = ()
    """and these after it,"""
    unread: tuple[str, ...] = ()
    """but for these, whose records could not be read."""
    open: tuple[str, ...] = ()
    projects: dict[str, int] = {}
    """How many events each has at least, by which a file that is behind can be told."""


class _Stored(NamedTuple, Generic[T]):
    value: T | None
    revision: Revision | None
    problem: str = ""


class _DamagedError(Exception):
    """A project's file is lost or behind, although the bookmark counts on it."""


def _is_passing(error: StoreError) -> bool:
    """Credentials that are wrong or have expired stop the command, as they would a moment later."""
    return isinstance(error, DeniedError) or not isinstance(error, AccessError)


class _Look:
    """One look at the ledger: the bookmark, and the runs that it does not cover."""

    def __init__(self, ledger: Ledger, *, may_save: bool, from_scratch: bool = False) -> None:
        self._ledger, self._vault, self._may_save = ledger, ledger.site.primary.vault, may_save
        self._stored = self._read(_Bookmark, _BOOKMARK)
        if self._stored.problem:
            _warn_of_damage(ledger.site, self._stored.problem)
        self._mark = (not from_scratch and self._stored.value) or _Bookmark()
        self._listed = ledger.ids(after=self._mark.floor)
        self._records: dict[str, dict[str, Event] | None] = {}
        unseen = set(self._listed).difference(self._mark.seen).union(self._mark.unread)
        self._new = defaultdict[str, list[Event]](list)
        for events in in_parallel(self._events_of, unseen):
            for project, event in (events or {}).items():
                self._new[project].append(event)
        self._unread = {each for each in unseen if self._records[each] is None}
        self._known: dict[str, ProjectHistory] = {}
        self._counts = dict(self._mark.projects)
        self._is_all_saved = True

    @property
    def open_ids(self) -> set[str]:
        """Of the runs that were open when they were last read."""
        new = (each for events in self._new.values() for each in events)
        known = (each for history in self._known.values() for each in history.events.values())
        opened = {each.run for each in new if each.state.is_open}.union(self._mark.open)
        return opened - {each.run for each in known if not each.state.is_open}

    @property
    def recent_ids(self) -> list[str]:
        """Those of the newest runs and the open ones, newest first."""
        return sorted(self.open_ids.union(self._listed), reverse=True)

    def _read(self, cls: type[T], key: str) -> _Stored[T]:
        found = None
        try:
            if not (found := self._vault.get(key)):
                return _Stored(None, None)
            return _Stored(msgspec.json.decode(found.data, type=cls), found.revision)
        except (msgspec.MsgspecError, ValueError, RecursionError, LimitError):
            problem = f"{self._vault.url(key)} is damaged."
        except StoreError as error:
            if not _is_passing(error):
                raise
            problem = error.cause
        return _Stored(None, found.revision if found else None, problem)

    def _save(self, key: str, value: T, stored: _Stored[T]) -> None:
        if value == stored.value:
            return
        with suppress(ConflictError, StoreError):  # The next command works it out again.
            if self._may_save:
                traits = {"ContentType": "application/json"}
                self._vault.put(key, msgspec.json.encode(value), traits, stored.revision)
                return
        self._is_all_saved = False

    def _events_of(self, run_id: str) -> dict[str, Event] | None:
        """By project. None if the record is damaged, or is not written yet."""
        if run_id not in self._records:
            events = None
            try:
                if run := self._ledger.find(run_id):
                    events = events_of(run, self._ledger.hashed(run))
                elif run_id < moment_of(datetime.now(UTC) - timedelta(days=1)):
                    events = {}
            except RecordError as error:
                self._ledger.site.reporter.warn(f"The history lacks run {run_id}. {error}")
            self._records[run_id] = events
        return self._records[run_id]

    def project(self, name: str, changed: Iterable[str] = ()) -> ProjectHistory:
        """Raises _DamagedError if only a look from scratch can tell."""
        if name not in self._known:
            self._known[name] = self._load(name, changed)
        return self._known[name]

    def _load(self, name: str, changed: Iterable[str]) -> ProjectHistory:
        if name not in self._new and name not in self._mark.projects:
            return ProjectHistory()
        key = f"{_FOLDER}projects/{name}.json"
        stored = self._read(tuple[Event, ...], key)
        if len(stored.value or ()) < self._mark.projects.get(name, 0):
            raise _DamagedError(stored.problem or f"{self._vault.url(key)} is missing or behind.")
        events = {each.run: each for each in stored.value or ()}
        # A run changes while it is open, and then only by a rollback, which names it.
        waiting = [*changed, *(each.run for each in events.values() if each.state.is_open)]
        for event in (each for each in self._new.get(name, ()) if each.run not in events):
            events[event.run] = event
            waiting += event.undoes
        done: set[str] = set()
        while todo := set(waiting).intersection(events) - done:
            done |= todo
            for run_id, now in zip(todo, in_parallel(self._events_of, todo), strict=True):
                events[run_id] = (now or {}).get(name, events[run_id])
                waiting += events[run_id].undoes
        self._save(key, tuple(events.values()), stored)
        self._counts[name] = len(events)
        here = self._ledger.primary_here
        return ProjectHistory(each for each in events.values() if each.primary == here)

    def catch_up(self, projects: Iterable[str], changed: Sequence[str]) -> None:
        """The bookmark moves only once every project's file has the new runs."""
        self._records.clear()  # What is read from here on is newer than the files.
        in_parallel(lambda name: self.project(name, changed), {*projects, *self._new}, workers=8)
        ids = sorted({*self._listed, *self._mark.seen})
        mark = _Bookmark(
            max(ids[:-_IDS_KEPT], default=self._mark.floor),
            tuple(ids[-_IDS_KEPT:]),
            tuple(sorted(self._unread)),
            tuple(sorted(self.open_ids)),
            dict(sorted(self._counts.items())),
        )
        if self._is_all_saved and (ids or self._stored.revision):
            self._save(_BOOKMARK, mark, self._stored)


def _warn_of_damage(site: Site, problem: str) -> None:
    site.reporter.warn(f"{problem} The history is worked out from the runs' records again.")


class History:
    """Answers what runs did to a project. Any thread may call any method."""

    def __init__(self, site: Site, *, is_in_reach: bool = True) -> None:
        self.site, self.is_in_reach = site, is_in_reach
        """Without credentials it is not, and every project's history is empty."""
        self._look: _Look | None = None
        self._known: dict[str, ProjectHistory] = {}
        self._lock = threading.RLock()

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.site)

    def of(self, project: str) -> ProjectHistory:
        """As it was last read."""
        with self._lock:
            if project not in self._known:
                self.read([project])
            return self._known[project]

    def read(self, projects: Iterable[str]) -> None:
        """Reads those that are not known yet."""
        with self._lock:
            self._read([each for each in projects if each not in self._known], self._look)

    def read_settled(self, projects: Iterable[str]) -> None:
        """Like `read`, but it first waits for any run that is making them live just now.

        A plan or a check would take its half-done work for a fault.
        """
        self.read(names := list(projects))
        states = ((name, each.state) for name in names for each in self.of(name).events.values())
        if going_live := {name for name, state in states if state == State.COMMITTING}:
            wait_until_free(self.site, going_live)
            self.read_again(going_live)

    def read_again(
        self, projects: Iterable[str], *, save: bool = True, changed: Sequence[str] = ()
    ) -> list[Event]:
        """Returns the events that have gone live, or moved on, since the projects were last read.

        `changed` names ended runs whose records this command has changed.
        """
        with self._lock:
            before = {name: self._known.get(name, ProjectHistory()).events for name in projects}
            self._read(list(before), None, save, changed)
            now = ((name, each) for name in before for each in self._known[name].events.values())
            return [e for name, e in now if e.began_commit and e != before[name].get(e.run)]

    def _read(
        self, names: list[str], look: _Look | None, save: bool = True, changed: Sequence[str] = ()
    ) -> None:
        def begin(*, from_scratch: bool) -> _Look:
            may_save = save and not self.site.is_dry_run
            self._look = _Look(self.ledger, may_save=may_save, from_scratch=from_scratch)
            self._look.catch_up(names, changed)
            return self._look

        def found_by(looking: Callable[[], _Look]) -> dict[str, ProjectHistory]:
            return dict(zip(names, map(looking().project, names), strict=True))

        self._known |= dict.fromkeys(names, ProjectHistory())
        try:
            try:
                if self.is_in_reach:
                    self._known |= found_by(lambda: look or begin(from_scratch=False))
            except _DamagedError as damage:
                _warn_of_damage(self.site, str(damage))
                self._known |= found_by(lambda: begin(from_scratch=True))
        except StoreError as error:
            if not _is_passing(error):
                raise
            self._look, self.is_in_reach = None, False
            self.site.reporter.warn(
                f"The runs' records can't be read, so what earlier runs did is not taken into "
                f"account. {error.cause}"
            )

    def next_moment(self, projects: Iterable[str]) -> str:
        """Now, or later if another machine's clock was ahead, so that events stay in order."""
        moment = moment_of(datetime.now(UTC))
        if (latest := max((self.of(each).latest_moment for each in projects), default="")) < moment:
            return moment
        return moment_of(datetime.fromisoformat(latest) + timedelta(milliseconds=1))

    def _recent_ids(self) -> list[str]:
        self.read(())
        return self._look.recent_ids if self._look else self.ledger.ids()

    def open_runs(self) -> list[Run]:
        """Of all projects."""
        self.read(())
        runs = self.ledger.readable(self._look.open_ids) if self._look else ()
        return [each for each in runs if each.state.is_open]

    def open_run(self, fingerprints: Sequence[str]) -> Run | None:
        """The unfinished run of the same command."""
        newest = self.ledger.newest_run(fingerprints, self._recent_ids())
        if newest and newest.state.is_open:
            return self.ledger.require_reach(newest, to_publish=True)
        return None

    def recent(self, fingerprints: Sequence[str] = ()) -> list[Run]:
        """The newest runs on these very stores, and older ones of this command."""
        ids, here = self._recent_ids(), self.ledger.stores_here()
        older = (each for each in ids[_RECENT:] if each.endswith(tuple(fingerprints)))
        runs = self.ledger.readable([*ids[:_RECENT], *older], warn=False)
        return [each for each in runs if each.stores == here]

    def gone_live_since(self, run: Run) -> list[Run]:
        """Of any project: those that were begun after this run, or among the few before it."""
        ids, planned = self._recent_ids(), run.id.partition("-")[0]
        later, earlier = [e for e in ids if e > run.id], [e for e in ids if e < run.id]
        runs = self.ledger.readable([*later, *earlier[:_RECENT]], warn=False)
        return [e for e in runs if self.ledger.owns(e) and e.began_commit and e.moment > planned]

    def ended_unpurged(self, fingerprints: Sequence[str]) -> list[Run]:
        """Those of the recent runs that have ended, and whose purge is not done."""
        runs = self.recent(fingerprints) if self.site.file.cdns else ()
        return [run for run in runs if run.unpurged and not run.state.is_open]
