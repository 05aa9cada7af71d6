"""Keeps the lists of projects and of variants in step with the pages below them."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress

from wheelmend.errors import ConflictError
from wheelmend.index.expectation import Expectation, Mention
from wheelmend.index.name_list import EMPTY_HTML, EMPTY_JSON, names_on, with_listing
from wheelmend.index.page import PageError
from wheelmend.index.snapshot import Snapshot
from wheelmend.site.channel import Channel
from wheelmend.site.site import Site
from wheelmend.store.base import Document, MissingError, Store
from wheelmend.store.traits import CHECKSUM_KEY, portable, with_checksum

_TRIES = 5


def mentions_of(channel: Channel, page_keys: Sequence[str]) -> tuple[Mention, ...]:
    """The names that the lists above these pages must hold.

    For `simple/cpu/torch/`, `simple/cpu/` must name torch and `simple/` must name cpu.
    """
    found: dict[Mention, None] = {}
    for key in page_keys:
        for pattern in channel.pages:
            *levels, _ = pattern.text.split("/")
            *folders, leaf = key.split("/")
            if not pattern.match(key) or "{" in pattern.text.rpartition("/")[2]:
                continue
            if len(folders) < len(levels):  # The top level has no folder for its variant.
                levels = [each for each in levels if each != "{variant}"]
            below = key
            while levels and levels.pop() in ("{project}", "{variant}"):
                name = folders.pop()
                if page := "/".join([*folders, leaf]):
                    found[Mention(page, name, below)] = None
                below = page
            break
    return tuple(found)


def update_pages_above(site: Site, expected: Sequence[Expectation], snapshot: Snapshot) -> None:
    """Adds and removes names. A list is begun only below another list."""
    mentions = {each: None for wheel in expected for each in wheel.pages.above}
    parents = {each.below: each.page for each in mentions}
    for store in (each for each in site.stores if each.name in snapshot.stores):
        for page in sorted(
            {each.page for each in mentions}, key=lambda key: (-key.count("/"), key)
        ):
            wanted = {
                each.name: _exists(site, store, each.below)
                for each in mentions
                if each.page == page
            }
            try:
                _update(site, store, page, wanted, parents.get(page))
            except PageError as error:
                site.reporter.warn(f"{error.cause} It stays as it is.")


def _exists(site: Site, store: Store, key: str) -> bool:
    return bool(site.primary.head(key) or store.head(key))


def _update(
    site: Site, store: Store, key: str, wanted: dict[str, bool], parent_key: str | None
) -> None:
    for _ in range(_TRIES):
        old, parent = store.get(key), store.get(parent_key) if parent_key else None
        if not (old or parent):
            return
        start = old or site.primary.get(key)
        data = start.data if start else EMPTY_JSON if key.endswith("json") else EMPTY_HTML
        for name, is_listed in sorted(wanted.items()):
            data = with_listing(key, data, name, is_listed)
        is_empty = parent is not None and not names_on(key, data)
        if data == old.data if old else is_empty:
            return
        with suppress(ConflictError, MissingError):
            if is_empty and old:
                store.delete(old.revision)
            else:
                _put(site, store, key, data, old, parent)
            return
    raise ConflictError(
        f"{store.url(key)} keeps being rewritten by someone else.",
        "Wait for the indexer, or whatever else writes there, to finish, then run the same "
        "command again.",
    )


def _put(
    site: Site, store: Store, key: str, data: bytes, old: Document | None, parent: Document | None
) -> None:
    model = old or parent
    assert model is not None
    traits = store.with_access_and_tags(model.revision, site.reporter).traits
    if old is None:
        traits = portable(traits) | store.access_like(model.revision, site.reporter)
    if CHECKSUM_KEY in traits.get("Metadata", {}):
        traits = with_checksum(traits, hashlib.sha256(data).hexdigest())
    store.put(key, data, traits, old.revision if old else None)
