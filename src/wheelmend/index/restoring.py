"""Puts back a wheel's entries and sidecars as they were, whether or not they were right."""

from collections.abc import Iterator

from msgspec.structs import replace

from wheelmend.index.entry import Entry
from wheelmend.index.entry_rules import model_on
from wheelmend.index.expectation import Expectation, IndexState
from wheelmend.index.page import Edit, Page
from wheelmend.index.snapshot import Snapshot
from wheelmend.store.base import etag_of


def state_to_restore(snapshot: Snapshot, wheel: Expectation) -> IndexState | None:
    """The saved links and sidecars to put back.

    None if there are none, or if the wheel has changed since, so that they no longer fit it.
    """
    live = snapshot.copies[wheel.location.key][snapshot.stores[0]].wheel
    state = wheel.index_state
    return state if state and state.etag == etag_of(live) else None


def entries_on(snapshot: Snapshot, key: str, store: str, page_key: str) -> tuple[Entry, ...]:
    """The entries for one wheel on one store's copy of a page."""
    held = snapshot.pages[page_key].get(store)
    return tuple(link.entry for link in held.page.links_to(key)) if held else ()


def edits_towards(entries: tuple[Entry, ...], page: Page, wheel: Expectation) -> Iterator[Edit]:
    """What gives the wheel just these entries on the page. A later yank is kept."""
    links = page.links_to(wheel.location.key)
    for link, entry in zip(links, entries, strict=False):
        if (wanted := replace(entry, yanked=link.entry.yanked)) != link.entry:
            yield Edit(link, wanted)
    yield from (Edit(link, None) for link in links[len(entries) :])
    yield from (Edit(None, entry, model_on(page, wheel)) for entry in entries[len(links) :])
