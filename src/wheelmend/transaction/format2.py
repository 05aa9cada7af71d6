"""Runs of format 2, whose changes told their operation by which fields were set."""

from contextlib import suppress
from typing import TypeVar, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from wheelmend.index import goal
from wheelmend.index.encodings import read_page
from wheelmend.index.entry import Entry
from wheelmend.index.goal import Blank, FileState, Form, Links, PageSet, PageState, Restore
from wheelmend.index.links import Hosts
from wheelmend.index.name_list import Mention
from wheelmend.index.page import PageError, Written
from wheelmend.site.channel import Location
from wheelmend.transaction.changes import Absent, Change, Content
from wheelmend.transaction.records import Run

T = TypeVar("T")


class _Pages(Struct):
    own: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()
    others: tuple[str, ...] = ()
    hashes: bool | None = None
    sidecars: bool = False
    links_from_root: bool = False
    cache_control: str = ""
    empty: tuple[str, ...] = ()
    states_python: bool = False
    above: tuple[Mention, ...] = ()
    wave: int | None = None
    spellings: dict[str, tuple[bytes, ...]] = {}
    emptied: dict[str, dict[str, Blank]] = {}

    def upgraded(self, *, is_of_one_channel: bool) -> PageSet:
        form = Form(self.hashes, self.sidecars, self.links_from_root, self.cache_control)
        if is_of_one_channel:
            return PageSet(self.own, (*self.shared, *self.others), (), self.above, form)
        return PageSet(self.own, self.shared, self.others, self.above, form)

    def spelled(self, key: str) -> list[Written]:
        """Only their spellings tell the upload time and provenance of the page's old links."""
        found = []
        for text in self.spellings.get(key, ()):
            data = b'{"files": [%s]}' % text if text.startswith(b"{") else text
            with suppress(PageError):
                found += [Written(k.entry, text) for k in read_page(key, data, "", Hosts()).links()]
        return found

    def state(self, key: str, store: str, entries: tuple[Entry, ...]) -> PageState:
        def written(entry: Entry) -> Written:
            same = (w for w in self.spelled(key) if w.entry.with_origin(None, None, False) == entry)
            return next(same, Written(entry))

        if not entries:
            return PageState(blank=Blank(b"", {}) if key in self.empty else None)
        return PageState(tuple(map(written, entries)), self.emptied.get(key, {}).get(store))

    def in_every_store(self, entries: dict[str, Entry], stores: list[str]) -> FileState:
        """Format 2 kept the primary's entries alone."""
        by_page = dict.fromkeys(self.empty, ()) | {key: (each,) for key, each in entries.items()}
        return FileState(
            pages={
                key: {s: self.state(key, s, its) for s in stores} for key, its in by_page.items()
            }
        )


class _Yank(Struct):
    reason: str | None
    by_page: dict[str, str | None] = {}

    def undone(self, pages: _Pages, primary: str) -> Restore:
        def state(key: str, reason: str | None) -> PageState:
            same = (each for each in pages.spelled(key) if each.entry.yanked == reason)
            return PageState((next(same, Written(Entry("", "", yanked=reason))),))

        states = {key: {primary: state(key, reason)} for key, reason in self.by_page.items()}
        return Restore(FileState(pages=states), yanks=True)


class _Faults(Struct):
    etag: str | None
    entries: dict[str, dict[str, tuple[Entry, ...]]]
    sidecars: dict[str, bytes | None]

    def upgraded(self, pages: _Pages) -> FileState:
        states: dict[str, dict[str, PageState]] = {}
        for store, by_page in self.entries.items():
            for key, entries in by_page.items():
                states.setdefault(key, {})[store] = pages.state(key, store, entries)
        return FileState(self.etag is not None, self.etag, None, states, self.sidecars, True)


class _Change(Struct):
    """The fields that have changed since, and those that tell what the others meant."""

    location: Location
    content: Content | None = None
    etag: str | None = None
    sha256: str | None = None
    replaces: bool = False
    may_replace: tuple[str, ...] | None = None
    made_from: Location | None = None
    pages: _Pages | None = None
    owns_links: bool = False
    yank: _Yank | None = None
    kept_in: tuple[str, ...] = ()
    entries_before: dict[str, Entry] = {}
    entries_after: dict[str, Entry] = {}
    index_before: _Faults | None = None
    index_after: _Faults | None = None

    def _links(self, pages: _Pages, stores: list[str]) -> Links:
        if self.index_after:
            return Restore(self.index_after.upgraded(pages))
        if self.yank:
            if self.yank.by_page or self.yank.reason is None:
                return self.yank.undone(pages, stores[0])
            return goal.Yank(self.yank.reason)
        if self.may_replace is not None:
            state = pages.in_every_store(self.entries_after, stores)
            return Restore(state, relists=self.owns_links, wave=pages.wave)
        if isinstance(self.content, Absent) or (self.index_before and not self.index_before.etag):
            return goal.Drop()
        if not self.owns_links:
            return goal.Correct()
        source = self.made_from
        original = source.key if source and source.channel == self.location.channel else None
        stating = Entry("", "", requires_python="") if pages.states_python else None
        return goal.Add(pages.shared, original, stating, pages.wave)

    def upgraded(self, rest: Change, stores: list[str]) -> Change:
        pages = self.pages or _Pages()
        if self.index_before:
            before = self.index_before.upgraded(pages)
        else:
            before = pages.in_every_store(self.entries_before, stores)
        return replace(
            rest,
            before=replace(before, exists=self.replaces, etag=self.etag, sha256=self.sha256),
            content=Absent(self.kept_in) if isinstance(self.content, Absent) else self.content,
            links=self._links(pages, stores),
            pages=pages.upgraded(is_of_one_channel=before.has_faults) if self.pages else None,
        )


class _Changes(Struct):
    changes: tuple[_Change, ...]


def upgrade(cls: type[T], data: bytes) -> T:
    """Raises ValueError, or one of msgspec's errors, if the record is damaged."""
    if cls is not Run:  # The other records are as they are today.
        return msgspec.json.decode(data, type=cls)
    run, old = msgspec.json.decode(data, type=Run), msgspec.json.decode(data, type=_Changes)
    pairs = zip(old.changes, run.changes, strict=True)
    return cast(T, replace(run, changes=tuple(a.upgraded(b, list(run.stores)) for a, b in pairs)))
