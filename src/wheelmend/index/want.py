"""What the sidecars, pages and lists should be, given the files that are live. It does no I/O."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from wheelmend.index import provenance
from wheelmend.index.encodings import empty_list, empty_page, read_list, read_page
from wheelmend.index.goal import (
    NO_PAGE,
    Add,
    AsFound,
    Blank,
    Drop,
    FileState,
    Goal,
    PageState,
    Restore,
    sets_yanks,
)
from wheelmend.index.name_list import Mention, NameList
from wheelmend.index.page import Edit, Link, Page, Written
from wheelmend.index.state import Copy, Snapshot, twins_of
from wheelmend.index.want_entry import corrected, model_on, new_entry
from wheelmend.index.want_form import as_generated, begun_from
from wheelmend.store.base import etag_of


@dataclass(frozen=True)
class WantedLinks:
    """What one store's copy of a page should have for one file, or for one name."""

    page: Page
    """Where the store lacks the page, this is what to start from."""
    name: str
    edits: list[Edit]
    """One for each link that is there or should be. Most leave their link as it is."""


@dataclass(frozen=True)
class Wanted:
    """All that the index should hold for one file."""

    goal: Goal
    sidecars: dict[str, bytes | None]
    """By store. None for no sidecar."""
    links: list[WantedLinks]
    is_as_it_was: bool = False
    """Whether a rollback brings back its faults on purpose."""
    records: dict[str, bytes | None] = field(default_factory=dict)
    """Like `sidecars`, for the provenance record."""


def want(state: Snapshot, goal: Goal) -> Wanted:
    """A link describes the sidecar that is there now, so sidecars must be written first."""
    if saved := faults_to_restore(state, goal):
        sidecars = {store: data for store, data in saved.sidecars.items() if store in state.stores}
        records = {store: data for store, data in saved.records.items() if store in state.stores}
        return Wanted(goal, sidecars, list(_as_it_was(state, goal, saved)), True, records)
    primary = state.primary(goal.location.key)
    if primary.true_sha256 not in (None, primary.sha256):
        return Wanted(goal, {}, [])  # Nothing may be rewritten to agree with a wrong checksum.
    stores = state.stores if goal.location.is_wheel else ()
    links = (_links(state, goal, store, key) for store in state.stores for key in goal.pages.keys)
    sidecars, records = (
        {s: wanted(state, goal, s) for s in stores} for wanted in (_sidecar, _record)
    )
    return Wanted(goal, sidecars, list(filter(None, links)), records=records)


def faults_to_restore(state: Snapshot, goal: Goal) -> FileState | None:
    """None if there are none, or if the file has changed since, so that they no longer fit it."""
    saved = goal.links.state if isinstance(goal.links, Restore) else FileState()
    is_same_file = saved.etag == etag_of(state.primary(goal.location.key).file)
    return saved if saved.has_faults and is_same_file else None


def _as_it_was(state: Snapshot, goal: Goal, saved: FileState) -> Iterator[WantedLinks]:
    keeps_yanks = not sets_yanks(goal.links)
    for key in (key for key in saved.pages if key in goal.pages.keys):
        for store in (store for store in saved.pages[key] if store in state.stores):
            held, was = state.pages[key].get(store), saved.on(key, store)
            # A page that was made from its twin goes as a whole. Until then, it must hide nothing.
            if not (held or was.links) or (was.whole == NO_PAGE and _was_listed(saved, key)):
                continue
            page, edits = held.page if held else _blank_page(state, goal, store, key), []
            for link, once in zip_longest(page.links_to(goal.location.key), was.links):
                entry = once.entry if once else None
                if link and entry and keeps_yanks:
                    entry = replace(entry, yanked=link.entry.yanked)
                edits.append(Edit(link, entry, None if link else model_on(page, goal), once))
            yield WantedLinks(page, goal.location.filename, edits)


def _was_listed(saved: FileState, page_key: str) -> bool:
    twins = (saved.pages[key] for key in twins_of(page_key, saved.pages))
    return any(each.links for by_store in twins for each in by_store.values())


def is_announced(state: Snapshot, goal: Goal, key: str) -> bool:
    """Whether one of the goal's pages says that this wheel has a sidecar."""
    return any(link.entry.metadata_hashes for link in state.links_to(key, *goal.pages.keys))


def _sidecar(state: Snapshot, goal: Goal, store: str) -> bytes | None:
    key = goal.location.key
    own, served = state.copies[key][store], state.served(key, store)
    assert served is not None
    as_it_is = own.sidecar.data if own.sidecar else None
    if served.file is None:
        return None if goal.relists else as_it_is
    if goal.wrote and goal.wrote.had_sidecar is False and served.sha256 == goal.sha256:
        return None
    if served.metadata is None:
        return as_it_is  # An unreadable wheel tells nothing about its sidecar.
    return served.metadata if own.sidecar or (own.file and _needs_sidecar(state, goal)) else None


def _record(state: Snapshot, goal: Goal, store: str) -> bytes | None:
    """A record belongs to its wheel's bytes: every store that has those has it, and no other."""
    copies = state.copies[goal.location.key]
    own = copies[store]
    if own.file is None or own.sha256 is None:
        is_gone = goal.relists and not (own.file or state.primary(goal.location.key).file)
        return own.record.data if own.record and not is_gone else None
    if goal.wrote and goal.wrote.record and own.sha256 == goal.sha256:
        return goal.wrote.record
    held = (each.record.data for each in copies.values() if each.record)
    return next((each for each in held if provenance.is_of(each, own.sha256)), None)


def _needs_sidecar(state: Snapshot, goal: Goal) -> bool:
    original = goal.links.original if isinstance(goal.links, Add) else None
    return bool(
        goal.pages.form.sidecars
        or (goal.wrote and goal.wrote.had_sidecar)
        or any(each.metadata_hashes for each in (goal.restored or FileState()).entries)
        or any(each.sidecar for each in state.copies[goal.location.key].values())
        or any(is_announced(state, goal, key) for key in (goal.location.key, original) if key)
    )


def _links(state: Snapshot, goal: Goal, store: str, key: str) -> WantedLinks | None:
    held, belongs = state.pages[key], _belongs(state, goal, key)
    if store in held:
        page = held[store].page
    elif not belongs or (store in state.reading_through and state.stores[0] in held):
        return None
    else:
        page = state.as_another_store_has(key, store) or _blank_page(state, goal, store, key)
    saved = goal.restored.on(key, store) if goal.restored else PageState()
    edits = [
        _kept(state, goal, page, link, saved, nth) if belongs else Edit(link, None)
        for nth, link in enumerate(page.links_to(goal.location.key))
    ]
    is_as_found = isinstance(goal.links, AsFound)
    if belongs and not edits and not (is_as_found and _is_offered_elsewhere(state, goal, [page])):
        edits = list(_added(state, goal, page, saved.links))
    return WantedLinks(page, goal.location.filename, edits)


def _kept(state: Snapshot, goal: Goal, page: Page, link: Link, saved: PageState, nth: int) -> Edit:
    served = _served(state, goal, page, link)
    if served and (served.file or goal.location.is_elsewhere):
        entry = corrected(state, goal, page, link.entry, served, nth)
        return Edit(link, entry, once=saved.nth(nth))
    return Edit(link, None if served and goal.relists else link.entry)


def _served(state: Snapshot, goal: Goal, page: Page, link: Link | None) -> Copy | None:
    """From the store that a link like this one leads to."""
    store = link.destination.store if link and link.destination else page.store
    return Copy() if goal.location.is_elsewhere else state.served(goal.location.key, store)


def _added(state: Snapshot, goal: Goal, page: Page, saved: Sequence[Written]) -> Iterator[Edit]:
    key, model = goal.location.key, model_on(page, goal)
    served = _served(state, goal, page, model)
    is_there = goal.location.is_elsewhere and not page.links_called(goal.location)
    if not (served and (served.file or is_there)):
        return
    # A URL may lead elsewhere by now, as when the page has a new base.
    saved = [each for each in saved if page.file_key_of(each.entry.url) == key]
    for nth, once in enumerate(saved):
        yield Edit(None, corrected(state, goal, page, once.entry, served, nth), model, once)
    if not saved:
        yield Edit(None, new_entry(state, goal, page, model, served), model)


def _belongs(state: Snapshot, goal: Goal, page_key: str) -> bool:
    """Whether the page should list the file, in every store."""
    key = goal.location.key
    is_gone = goal.removed and (goal.unlisted or state.primary(key).file is None)
    if isinstance(goal.links, Drop) if goal.location.is_elsewhere else is_gone:
        return False
    saved = goal.restored if goal.relists else None
    if saved and page_key in saved.pages:
        if saved.on(page_key, state.stores[0]).links:
            return True
        is_of_a_release = goal.wave is not None and not goal.removed
        if is_of_a_release or not (goal.wrote or goal.removed):  # The undone run added the link.
            return False
    if state.links_to(key, page_key):
        return True
    if isinstance(goal.links, AsFound):
        twins = twins_of(page_key, goal.pages.keys) if state.pages[page_key] else ()
        return page_key in goal.links.lacking or bool(state.links_to(key, *twins))
    return isinstance(goal.links, Add) and _is_to_gain(state, goal, goal.links, page_key)


def _is_to_gain(state: Snapshot, goal: Goal, adding: Add, page_key: str) -> bool:
    if not state.pages[page_key]:
        is_made = page_key in (*goal.pages.own, *adding.join * goal.pages.form.generate)
        return is_made and not _would_hide_files(state, goal, page_key)
    copies = state.pages[page_key].values() if page_key in goal.pages.foreign else ()
    if any(each.page.links_called(goal.location) for each in copies):
        return False  # That channel has a file of this name of its own.
    in_stores = (each.page for each in state.pages[page_key].values())
    if goal.before.exists and _is_offered_elsewhere(state, goal, in_stores):
        return False
    has_original = adding.original and state.links_to(adding.original, page_key)
    return page_key in (*goal.pages.own, *adding.join) or bool(has_original)


def _is_offered_elsewhere(state: Snapshot, goal: Goal, pages: Iterable[Page]) -> bool:
    """Whether a page has these very bytes, under this name, at a host that may well be ours."""
    theirs = (link for page in pages for link in page.links_called(goal.location) if not link.key)
    return any(
        link.entry.sha256 in (None, state.primary(goal.location.key).sha256) for link in theirs
    )


def _would_hide_files(state: Snapshot, goal: Goal, new_key: str) -> bool:
    """A server prefers a new `index.v1_json` to the `index.html` beside it, which lists more."""
    beside = twins_of(new_key, goal.pages.keys)
    pages = (each.page for key in beside for each in state.pages[key].values())
    return any(link.file_key not in state.copies for page in pages for link in page.each_link())


def blank_of(goal: Goal, key: str, store: str) -> Blank | None:
    """What was left of the page when a run took its last link."""
    states = (goal.links.state, goal.before) if isinstance(goal.links, Restore) else (goal.before,)
    pages = (each.pages.get(key, {}).get(store) for each in states)
    return next((each.blank for each in pages if each and each.blank and each.links), None)


def _blank_page(state: Snapshot, goal: Goal, store: str, key: str) -> Page:
    if blank := blank_of(goal, key, store):
        return read_page(key, blank.data, store, state.hosts)
    page = empty_page(key, goal.location.file.project, store, state.hosts)
    if not (goal.pages.form.generate and key in goal.pages.of_channel):
        return page
    twins = (each for twin in twins_of(key, goal.pages.keys) for each in state.pages[twin].values())
    for twin in twins if goal.before.has_faults or goal.generates else ():
        return begun_from(twin.page, as_generated(goal, page))
    return as_generated(goal, page)


def stays_empty(state: Snapshot, goals: Sequence[Goal], page: Page) -> bool:
    """Whether a page that has lost its last link is kept. One that the undone run made is not."""
    saved = [g.links.state.on(page.key, page.store) for g in goals if isinstance(g.links, Restore)]
    is_at_the_top = isinstance(page, NameList) and not parent_of(state, goals, page)
    added = [each for each in saved if not each.links]
    if added and (page.is_generated or not is_at_the_top):
        return any(each.blank for each in added)
    return is_at_the_top or any(page.key in goal.pages.flat for goal in goals)


def parent_of(state: Snapshot, goals: Sequence[Goal], page: Page) -> str | None:
    """The list above this page, if its store has one."""
    above = (each.page for goal in goals for each in goal.pages.above if each.below == page.key)
    return next((key for key in above if page.store in state.pages.get(key, ())), None)


def want_names(state: Snapshot, goals: Sequence[Goal]) -> Iterator[tuple[Goal, WantedLinks]]:
    """A list names the pages that are there now, so those must be written first."""
    mentions = {each: goal for goal in goals for each in goal.pages.above}
    for mention, goal in mentions.items():
        for store in state.stores if {mention.page, mention.below} <= state.pages.keys() else ():
            exists = not state.pages[mention.below].keys().isdisjoint((state.stores[0], store))
            held = state.pages[mention.page].get(store)
            page = held.page if held else exists and _new_list(state, goal, store, mention.page)
            if isinstance(page, NameList):
                edits = _name_edits(goal, page, mention, exists)
                yield goal, WantedLinks(page, mention.name, edits)


def _new_list(state: Snapshot, goal: Goal, store: str, key: str) -> Page | None:
    """Unless the pages are generated, a list is begun only below another list."""
    saved = goal.restored and goal.restored.on(key, store)
    if saved and saved.whole == NO_PAGE:
        return None
    if state.stores[0] in state.pages[key]:
        is_served = store in state.reading_through
        return None if is_served else state.as_another_store_has(key, store)
    if blank := blank_of(goal, key, store):
        return read_list(key, blank.data, store, state.hosts)
    page = empty_list(key, store, state.hosts)
    if goal.pages.form.generate and (not saved or saved.links):
        return as_generated(goal, page)
    return page if parent_of(state, [goal], page) else None


def _name_edits(goal: Goal, page: NameList, mention: Mention, exists: bool) -> list[Edit]:
    if links := page.links_named(mention.name):
        return [Edit(link, link.entry if exists else None) for link in links]
    if not exists:
        return []
    entry, like = page.entry_for(mention.name)
    saved = goal.restored.on(page.key, page.store).links if goal.restored else ()
    name = canonicalize_name(mention.name)
    ours = (once for once in saved if canonicalize_name(once.entry.filename) == name)
    return [Edit(None, once.entry, like, once) for once in ours] or [Edit(None, entry, like)]
