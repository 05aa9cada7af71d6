"""Checks that files, sidecars and pages agree in every store, and at the public URL."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from wheelmend.errors import ConflictError, NoMatchError, StoreError
from wheelmend.index import provenance
from wheelmend.index.compare import differences, faults_of
from wheelmend.index.encodings import read_page
from wheelmend.index.goal import Goal
from wheelmend.index.links import installers_url, page_url
from wheelmend.index.page import Page, is_served_right
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.state import Copy, Snapshot
from wheelmend.index.want import faults_to_restore
from wheelmend.index.want_entry import corrected
from wheelmend.site.site import Site
from wheelmend.store.http import ForbiddenError, Served, document, open_url
from wheelmend.threads import in_parallel
from wheelmend.wheel.directory import TAIL
from wheelmend.wheel.source import sha256_of

_GRACE_SECONDS = 10
LONGEST_DEFAULT_WAIT = 900
_FORBIDDEN = "is forbidden (HTTP 403), although the store has it: check who may read it"
_MISSING = "is not served: it is missing (HTTP 404), although the store has it"


@dataclass(frozen=True)
class Mismatch:
    """A file or URL that is not as it should be."""

    where: str
    problem: str
    is_stale: bool = False
    """Whether a cache serves an old form of it, so that a purge would help."""


class PublicCheck:
    """Compares what the public URL serves with the stores.

    It remembers which files were fresh, so that it can be repeated cheaply.
    """

    def __init__(self, site: Site, snapshot: Snapshot, goals: Sequence[Goal], rehash: bool) -> None:
        self._site, self._snapshot, self._goals, self._rehash = site, snapshot, goals, rehash
        self._fresh: set[str] = set()
        self._max_age = 0

    def until_fresh(self, wait: int | None, is_outdated: Callable[[], bool]) -> list[Mismatch]:
        """Waits until nothing is stale, and returns what still is when the time is up.

        Without `wait`, it waits for as long as a stale page may be cached.
        """
        started, pause = time.monotonic(), 1.0
        while stale := self.stale():
            allowed = min(self._max_age + _GRACE_SECONDS, LONGEST_DEFAULT_WAIT)
            left = (allowed if wait is None else wait) - (time.monotonic() - started)
            if left <= 0 or is_outdated():
                break
            self._site.reporter.note(f"{stale[0].where} is stale; waiting up to {left:.0f} s.")
            time.sleep(min(pause, left))
            pause = min(2 * pause, 30)
        return stale

    def stale(self) -> list[Mismatch]:
        """Looks once, and returns the files that are stale."""
        files: dict[str, Copy] = {}
        stale = [found for key in self._snapshot.pages for found in self._check_page(key, files)]
        urls = [url for url in files if url not in self._fresh]
        workers = 1 if self._rehash else 8
        problems = in_parallel(lambda url: self._file_problem(url, files[url]), urls, workers)
        for url, problem in zip(urls, problems, strict=True):
            if problem:
                stale.append(Mismatch(url, problem, problem not in (_FORBIDDEN, _MISSING)))
            else:
                self._fresh.add(url)
        return stale

    def _check_page(self, key: str, files: dict[str, Copy]) -> Iterator[Mismatch]:
        state = self._snapshot
        # A rollback of `check --fix` brings faults back on purpose.
        goals = [g for g in self._goals if key in g.pages.keys and not faults_to_restore(state, g)]
        if not any(each.removed or state.links_to(each.location.key, key) for each in goals):
            return
        url = page_url(self._site.public_url, key)
        is_stored = state.stores[0] in state.pages[key]
        try:
            served = document(url)
        except NoMatchError as error:
            served = Served(b"", 0, "")
            if is_stored and any(state.links_to(each.location.key, key) for each in goals):
                yield Mismatch(url, _refusal(error))
                return
        # Other encodings are asked for by their own names here, which no installer does.
        is_theirs = is_stored and served.data and url == installers_url(self._site.public_url, key)
        if is_theirs and not is_served_right(served.content_type, served.data):
            shown = served.content_type or "no type"
            yield Mismatch(url, f"is served as {shown}, which installers refuse")
        page = read_page(key, served.data, state.stores[0], state.hosts)
        for goal in goals:
            for problem in self._problems(goal, page):
                self._max_age = max(self._max_age, served.max_age)
                yield Mismatch(url, problem, is_stale=True)
            files |= self._linked_files(goal, page, url)

    def _problems(self, goal: Goal, page: Page) -> Iterator[str]:
        state, key, filename = self._snapshot, goal.location.key, goal.location.filename
        links, copy = page.links_to(key), state.primary(key)
        if bool(links) != bool(state.links_to(key, page.key)):
            yield f"{'still lists' if links else 'does not list'} {filename}"
        is_there = copy.file or goal.location.is_elsewhere
        for nth, entry in enumerate(link.entry for link in links if is_there):
            for _, fault in faults_of(entry, corrected(state, goal, page, entry, copy, nth)):
                yield f"the link to {filename} {fault}"

    def _linked_files(self, goal: Goal, page: Page, url: str) -> dict[str, Copy]:
        state, key, files = self._snapshot, goal.location.key, {}
        copy = state.primary(key)
        for link in page.links_to(key) if copy.file else ():
            target = page.url_of(link, url)
            # A mirror would fetch what it lacks from the primary, and keep it.
            store = link.destination.store if link.destination else ""
            own = state.copies[key][store] if store in state.reading_through else copy
            if own.file:
                files[target] = copy
            if link.entry.metadata_hashes and copy.sidecar and own.sidecar:
                files[f"{target}.metadata"] = copy
            if copy.record and own.record:
                files[target + provenance.ENDING] = copy
        return files

    def _file_problem(self, url: str, copy: Copy) -> str | None:
        assert copy.file is not None
        try:
            if url.endswith(".metadata") and copy.sidecar:
                is_live = document(url).data == copy.sidecar.data
                return None if is_live else "is not the live sidecar"
            if url.endswith(provenance.ENDING) and copy.record:
                return None if document(url).data == copy.record.data else "is not the live record"
            public = open_url(url, self._site.work_dir)
            # The directory's end holds RECORD's CRC, which any fix changes.
            tail = (max(0, public.size - TAIL), public.size)
            same = public.size == copy.file.size
            same = same and public.read(*tail) == self._site.primary.open(copy.file).read(*tail)
            if same and self._rehash:
                same = sha256_of(public, self._site.reporter) == copy.sha256
        except NoMatchError as error:
            return _refusal(error)
        except ConflictError:  # Edges that disagree among themselves.
            same = False
        return None if same else "serves other bytes than the live wheel"


def _refusal(error: NoMatchError) -> str:
    return _FORBIDDEN if isinstance(error, ForbiddenError) else _MISSING


@dataclass(frozen=True)
class Verification:
    """The result of `verify`."""

    checked: tuple[str, ...]
    mismatches: tuple[Mismatch, ...]
    purge: tuple[str, ...]
    """The public URLs that still serve something old."""


def verify(
    site: Site,
    goals: Sequence[Goal],
    snapshot: Snapshot,
    *,
    rehash: bool = False,
    cdn_wait: int | None = None,
    is_outdated: Callable[[], bool] = lambda: False,
) -> Verification:
    """Judges the snapshot, then compares the public URL with it. It writes nothing.

    It stops waiting for caches once `is_outdated` says that of the snapshot.
    """
    if rehash:
        everything = list(product(snapshot.copies, site.stores))
        snapshot = StoreReader(site).rehashed(snapshot, everything)
    stores, mismatches = {store.name: store for store in site.stores}, []
    wrong_at_origin = set()
    for each in differences(snapshot, goals):
        where = stores[each.store].url(each.key)
        if each.severity == "error":
            mismatches.append(Mismatch(where, each.problem))
            if each.store == site.primary.name:
                wrong_at_origin.add(page_url(site.public_url, each.key))
        elif each.check == "outranked":
            site.reporter.warn(f"On {each.key}, {each.problem}.")
        elif each.severity == "warning":
            site.reporter.warn(
                f"{each.key if each.key in snapshot.pages else where} {each.problem}."
            )

    checked = [store.url("") for store in site.stores]
    purge: list[str] = []
    if site.public_url:
        checked.append(site.public_url)
        # While the stores themselves disagree, waiting for caches can't help.
        wait = 0 if mismatches else cdn_wait
        try:
            stale = PublicCheck(site, snapshot, goals, rehash).until_fresh(wait, is_outdated)
        except StoreError as error:  # The report of what went live must still reach the user.
            mismatches.append(Mismatch(site.public_url, f"not checked. {error.cause.rstrip('.')}"))
        else:
            mismatches += stale
            urls = dict.fromkeys(mismatch.where for mismatch in stale if mismatch.is_stale)
            purge = [url for url in urls if url not in wrong_at_origin]
    return Verification(tuple(checked), tuple(mismatches), tuple(purge))
