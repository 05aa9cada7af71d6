"""Brings sidecars, pages and lists in line with the live files. It writes only what differs."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby

from wheelmend import stopping
from wheelmend.errors import ConflictError, StoreError, WheelmendError, hash_mismatch
from wheelmend.index.compare import (
    Difference,
    FormCure,
    PageCure,
    SidecarCure,
    differences,
    of_lists,
)
from wheelmend.index.goal import NO_PAGE, Goal
from wheelmend.index.name_list import NameList
from wheelmend.index.page import Page
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.salvage import Salvage
from wheelmend.index.state import Pages, Snapshot, StoredPage
from wheelmend.index.want import blank_of, parent_of, stays_empty
from wheelmend.index.want_form import in_form_of, reread
from wheelmend.site.site import Site
from wheelmend.store.base import Document, MissingError, Revision, Store
from wheelmend.store.traits import CHECKSUM_KEY, Traits, portable, with_checksum
from wheelmend.threads import in_parallel

_ROUNDS = 10
Announce = Callable[[set[str]], None]
_OfOneKey = list[Difference]


def reconcile(
    site: Site, goals: Sequence[Goal], pages: Pages | None = None, announce: Announce | None = None
) -> Snapshot:
    """Rewrites sidecars and links until they match the live files, and returns its last look.

    A failure is raised only after everything else is done. `pages` may hold pages that were read
    earlier. `announce` is told of the keys before they are written.
    """
    with stopping.last_duty(salvage_for(site, goals).run):
        return _Writer(site, goals, announce).in_every_store(pages)


def look_if_in_line(site: Site, goals: Sequence[Goal]) -> Snapshot | None:
    """What `reconcile` would return, or None if it would have to write."""

    def refuse(_keys: set[str]) -> None:
        raise _WouldWriteError

    with suppress(_WouldWriteError):
        return _Writer(site, goals, refuse).in_every_store(None)
    return None


class _WouldWriteError(Exception):
    pass


def unlist(site: Site, leaving: Sequence[Goal]) -> None:
    """Removes the links to these files. After a stop, the caller's salvage puts them back."""
    _Writer(site, [replace(each, unlisted=True) for each in leaving]).in_every_store(None)


def salvage_for(site: Site, goals: Sequence[Goal]) -> Salvage:
    """What to do for these files if the process is told to stop."""

    def mend(stores: Sequence[Store]) -> bool:
        writer = _Writer(site, goals)
        writer.until_settled(stores, None)
        return not writer.failures

    return Salvage(site, goals, mend)


def _wave(difference: Difference) -> int:
    """No installer is to meet a wheel before what it needs. Links go in the opposite order."""
    return (difference.goal.wave or 0) * (-1 if difference.goal.removed else 1)


class _Writer:
    def __init__(self, site: Site, goals: Sequence[Goal], announce: Announce | None = None) -> None:
        self._site, self._goals, self._announce = site, goals, announce
        self._reader, self._stores = StoreReader(site), {each.name: each for each in site.stores}
        self.failures: dict[tuple[str, str], WheelmendError] = {}
        self._noting = threading.Lock()

    def in_every_store(self, pages: Pages | None) -> Snapshot:
        try:
            state = self.until_settled(self._site.stores, pages)
        except StoreError:
            if self._site.mirrors:  # If a mirror can't be read, the primary need not stay stale.
                self.until_settled([self._site.primary], None)
            raise
        for failure in self.failures.values():
            raise failure
        return state

    def until_settled(self, stores: Sequence[Store], pages: Pages | None) -> Snapshot:
        """Looks again after each round of writes, since a file may have changed meanwhile."""
        for _ in range(_ROUNDS):
            state = self._with_doubts_settled(self._reader.look(self._goals, stores, pages))
            found = self._due(state)
            if not ((curable := self._curable(found)) or pages):
                for each in (each for each in found if each.check == "link-unchecked"):
                    self._site.reporter.warn(f"{each.key} {each.problem}.")
                return state
            pages = None
            self._write_round(state, curable)
        first = curable[0][0]
        raise ConflictError(
            f"{self._stores[first.store].url(first.key)} keeps being rewritten by someone else.",
            "Wait for the indexer, or whatever else writes there, to finish, then run `wheelmend "
            "refresh`.",
        )

    def _write_round(self, state: Snapshot, curable: list[_OfOneKey]) -> None:
        """Each write is noted in the state, since what comes next depends on it."""
        if sidecars := [each for each in curable if isinstance(each[0].cure, SidecarCure)]:
            if not self._all(partial(self._write_sidecar, state), sidecars):
                return
            curable = self._curable(self._due(state))
        write, failures = partial(self._write_page, state), len(self.failures)
        pages = [e for e in curable if e[0].key in state.pages and e[0].check != "list-wrong"]
        pages.sort(key=lambda page: max(map(_wave, page)))
        for _, wave in groupby(pages, lambda page: max(map(_wave, page))):
            if not self._all(write, list(wave)) or len(self.failures) > failures:
                return
        depths = {key.count("/") for goal in self._goals for key in goal.pages.lists}
        for depth in sorted(depths, reverse=True):
            lists = (each for each in of_lists(state, self._goals) if each.key.count("/") == depth)
            if not self._all(write, self._curable(lists)):
                return

    def _curable(self, found: Iterable[Difference]) -> list[_OfOneKey]:
        by_key: dict[tuple[str, str], _OfOneKey] = {}
        for each in found:
            if each.cure and (each.store, each.key) not in self.failures:
                by_key.setdefault((each.store, each.key), []).append(each)
        return list(by_key.values())

    def _due(self, state: Snapshot) -> list[Difference]:
        """Leaves out a release's new links that wait for a file, a sidecar or an earlier page."""

        def is_of_a_release(difference: Difference) -> bool:
            return difference.goal.wave is not None and not difference.goal.removed

        found = differences(state, self._goals)
        stuck = [
            _wave(each) if isinstance(each.cure, PageCure) else -1
            for each in filter(is_of_a_release, found)
            if each.check == "wheel-missing" or (each.store, each.key) in self.failures
            if each.check != "list-wrong"
        ]
        stuck += [-1] * (len(state.stores) < len(self._stores))
        last = min(stuck, default=float("inf"))
        return [
            each
            for each in found
            if not (each.check == "link-missing" and is_of_a_release(each) and _wave(each) > last)
        ]

    def _with_doubts_settled(self, state: Snapshot) -> Snapshot:
        """A link may be right and the checksum wrong: rehash where no run vouches for a change."""

        def is_doubted(goal: Goal) -> bool:
            live = state.primary(goal.location.key).file
            if goal.unlisted or not live or live.native_sha256:
                return False
            if live.sha256 in (None, goal.sha256):
                return False
            links = state.links_to(live.key, *goal.pages.keys)
            return any(link.entry.sha256 not in (None, live.sha256) for link in links)

        primary = self._site.primary
        doubted = [goal.location.key for goal in filter(is_doubted, self._goals)]
        state = self._reader.rehashed(state, [(key, primary) for key in doubted])
        for key in doubted:
            copy = state.primary(key)
            if copy.true_sha256 and copy.sha256 and copy.true_sha256 != copy.sha256:
                error = hash_mismatch(primary.url(key), copy.sha256, copy.true_sha256)
                self.failures[primary.name, key] = error
        return state

    def _all(self, write: Callable[[_OfOneKey], None], keys: Sequence[_OfOneKey]) -> bool:
        """False if someone else got to one of the keys first."""

        def attempt(found: _OfOneKey) -> bool:
            try:
                write(found)
            except (ConflictError, MissingError):
                return False  # It may be our own write, whose reply was lost.
            except StoreError as error:
                self.failures[found[0].store, found[0].key] = error
            return True

        if self._announce:
            self._announce({found[0].key for found in keys})
        return all(in_parallel(attempt, keys))

    def _write_sidecar(self, state: Snapshot, found: _OfOneKey) -> None:
        store, key, cure = self._stores[found[0].store], found[0].key, found[0].cure
        assert isinstance(cure, SidecarCure)
        copies = state.copies[found[0].goal.location.key]
        copy, written = copies[store.name], None
        is_record = key == found[0].goal.location.record_key
        old = held.revision if (held := copy.record if is_record else copy.sidecar) else None
        if cure.data is None:
            assert old is not None
            store.delete(old)
        else:
            access = store.access_like(copy.file or old, self._site.reporter)
            access = access | ({"ContentType": "application/json"} if is_record else {})
            _put(store, key, cure.data, access | (old.traits if old else {}), old)
            written = Document(cure.data, Revision(key, len(cure.data), "", native_sha256=True))
        with self._noting:  # A wheel's sidecar and its record are written at the same time.
            if is_record:
                copies[store.name] = replace(copies[store.name], record=written)
            else:
                now = copies[store.name]
                copies[store.name] = replace(now, sidecar=written, borrows_sidecar=False)

    def _write_page(self, state: Snapshot, found: _OfOneKey) -> None:
        store, key = self._stores[found[0].store], found[0].key
        old = held.revision if (held := state.pages[key].get(store.name)) else None
        page, data, headers = _rendered(state, found)
        if data is None:
            if old:
                store.delete(old)
                del state.pages[key][store.name]
            return
        if old:
            traits = store.with_access_and_tags(old, self._site.reporter).traits | headers
        else:
            traits = self._traits_of_new(state, found[0].goal, page) | headers
        _put(store, key, data, traits, old)
        # Only that it exists counts until the next look.
        state.pages[key][store.name] = StoredPage(page, Revision(key, len(data), "", traits=traits))

    def _traits_of_new(self, state: Snapshot, goal: Goal, page: Page) -> Traits:
        store, reporter = self._stores[page.store], self._site.reporter
        if (blank := blank_of(goal, page.key, page.store)) and blank.traits:
            return blank.traits
        if isinstance(page, NameList) and (parent := parent_of(state, [goal], page)):
            model = store.head(parent)
            return portable(model.traits if model else {}) | store.access_like(model, reporter)
        file = state.copies[goal.location.key][store.name].file
        if goal.location.is_elsewhere:
            file = next(filter(None, map(store.head, (*goal.pages.keys, *goal.pages.lists))), None)
        traits = store.default_access() or store.access_like(file, reporter)
        headers = {"ContentType": page.content_type, "CacheControl": goal.pages.form.cache_control}
        return traits | {name: value for name, value in headers.items() if value}


def _rendered(state: Snapshot, found: _OfOneKey) -> tuple[Page, bytes | None, Traits]:
    """A page, its bytes with these cures, and the headers that change. No bytes if it is to go."""
    cures = [each.cure for each in found if isinstance(each.cure, PageCure)]
    for form in (each.cure for each in found if isinstance(each.cure, FormCure)):
        if form.model == NO_PAGE:
            return form.page, None, {}
        edited = form.page.with_data(form.page.render(cure.edit for cure in cures))
        data = in_form_of(form.model.data, edited)
        headers = {name: its for name, its in form.model.traits.items() if name == "ContentType"}
        return reread(form.page, data), data, headers
    page, goals = cures[0].page, [each.goal for each in found]
    data = page.render(cure.edit for cure in cures)
    has_lost_links = any(cure.edit.entry is None for cure in cures)
    if has_lost_links and page.with_data(data).is_empty and not stays_empty(state, goals, page):
        return page, None, {}
    is_retyped = any(each.check == "page-type-wrong" for each in found)
    return page, data, {"ContentType": page.content_type} if is_retyped else {}


def _put(store: Store, key: str, data: bytes, traits: Traits, old: Revision | None) -> None:
    if CHECKSUM_KEY in traits.get("Metadata", {}):
        traits = with_checksum(traits, hashlib.sha256(data).hexdigest())
    store.put(key, data, traits, old)
