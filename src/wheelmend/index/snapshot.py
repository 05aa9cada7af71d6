"""What the stores hold at one moment: some wheels, their sidecars, and their pages."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import NamedTuple

from wheelmend.errors import BadWheelError
from wheelmend.index.encodings import read_page
from wheelmend.index.expectation import Expectation
from wheelmend.index.links import Hosts
from wheelmend.index.page import Link, Page
from wheelmend.site import manage_v2
from wheelmend.site.site import Site
from wheelmend.store.base import Document, Revision, Store
from wheelmend.threads import in_parallel
from wheelmend.wheel.wheel import Wheel

# A directory, or a read-ahead, takes tens of megabytes.
_WHEELS_OPEN = 2
_few_wheels_open = threading.Semaphore(_WHEELS_OPEN)


@dataclass(frozen=True)
class Copy:
    """One wheel in one store."""

    wheel: Revision | None = None
    sidecar: Document | None = None
    sha256: str | None = None
    """Its published checksum or, where it has none, the hash of its bytes."""
    metadata: bytes | None = None
    """None where the wheel is absent or can't be read."""
    true_sha256: str | None = None
    """The hash of its bytes, if they were read to check the checksum."""


class StoredPage(NamedTuple):
    """One page in one store."""

    page: Page
    revision: Revision


Pages = dict[str, dict[str, StoredPage]]
"""By key, then by the name of each store that has the page."""


@dataclass(frozen=True)
class Snapshot:
    """All that `differences` needs to know."""

    stores: tuple[str, ...]
    """The names of those that were looked at, the primary first."""
    pages: Pages
    copies: dict[str, dict[str, Copy]]
    """By the wheel's key, then by store."""
    hosts: Hosts
    reading_through: frozenset[str] = frozenset()
    """The mirrors that answer from the primary for a key that they lack."""
    needs_native_checksums: bool = False
    """Whether the site's indexer fails on a sidecar whose SHA-256 the primary did not compute."""

    def served(self, key: str, store: str) -> Copy | None:
        """What users get from that store. None for a mirror that this command does not reach."""
        own, primary = self.copies[key].get(store), self.copies[key][self.stores[0]]
        if own is None or store not in self.reading_through:
            return own
        return replace(own if own.wheel else primary, sidecar=own.sidecar or primary.sidecar)

    def links_to(self, key: str, page_key: str) -> list[Link]:
        """The links to a wheel on one page, in every store's copy of that page."""
        return [link for each in self.pages[page_key].values() for link in each.page.links_to(key)]


class Observer:
    """Takes snapshots. It reads a wheel's METADATA only once."""

    def __init__(self, site: Site, expected: Sequence[Expectation]) -> None:
        self.site, self.expected, self._hosts = site, expected, Hosts.of(site)
        self._metadata = {each.sha256: each.metadata for each in expected if each.metadata}

    def pages(self, stores: Sequence[Store]) -> Pages:
        """Reads every page that can list the expected wheels, from each of these stores."""
        keys = dict.fromkeys(key for each in self.expected for key in each.pages.keys)
        wanted = list(product(keys, stores))
        pages: Pages = {key: {} for key in keys}
        documents = in_parallel(lambda each: each[1].get(each[0]), wanted)
        for (key, store), found in zip(wanted, documents, strict=True):
            if found:
                page = read_page(key, found.data, store.name, self._hosts)
                pages[key][store.name] = StoredPage(page, found.revision)
        return pages

    def snapshot(self, stores: Sequence[Store], pages: Pages | None = None) -> Snapshot:
        """Reads the wheels, sidecars and pages of these stores.

        `pages` may have been read a while ago: that is safe, since a write over a newer page fails.
        """
        # Pages are read first. If a wheel changes after our look at it, either that run's refresh
        # comes after ours, or it fails our conditional write.
        pages = pages or self.pages(stores)
        keys = [(each.location.key + end) for each in self.expected for end in ("", ".metadata")]
        found = dict(zip(stores, in_parallel(self._files, stores), strict=True))

        def copy(expected: Expectation, store: Store) -> Copy:
            wheel = found[store].get(expected.location.key)
            sidecar = found[store].get(expected.location.sidecar_key)
            assert not isinstance(wheel, Document)
            assert not isinstance(sidecar, Revision)
            return self._copy(expected, store, wheel, sidecar)

        def copies_of(expected: Expectation) -> tuple[str, dict[str, Copy]]:
            return expected.location.key, {store.name: copy(expected, store) for store in stores}

        primary, reading_through = stores[0], set()
        for mirror in stores[1:]:
            lacking = [
                key for key in keys if found[primary].get(key) and not found[mirror].get(key)
            ]
            lacking += [
                key
                for key, held in pages.items()
                if held.keys() & {primary.name, mirror.name} == {primary.name}
            ]
            if lacking and mirror.reads_through(lacking[0]):
                reading_through.add(mirror.name)
        return Snapshot(
            tuple(store.name for store in stores),
            pages,
            dict(in_parallel(copies_of, self.expected)),
            self._hosts,
            frozenset(reading_through),
            manage_v2.needs_native_checksums(self.site) and primary.features.native_sha256,
        )

    def _files(self, store: Store) -> dict[str, Revision | Document | None]:
        """The wheels and sidecars in one store. A mirror is listed once a version and folder."""
        groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for each in (expected.location for expected in self.expected):
            folder = each.key.rpartition("/")[0]
            groups[folder, each.name.distribution, each.name.version] += each.key, each.sidecar_key
        keys = list(chain.from_iterable(in_parallel(store.possibly_held, groups.values())))

        def fetch(key: str) -> Revision | Document | None:
            is_sidecar = key.endswith(".metadata")
            return store.get_as_served(key) if is_sidecar else store.head_as_served(key)

        return dict(zip(keys, in_parallel(fetch, keys), strict=True))

    def _copy(
        self, expected: Expectation, store: Store, wheel: Revision | None, sidecar: Document | None
    ) -> Copy:
        if wheel is None:
            return Copy(None, sidecar)
        with _few_wheels_open:
            sha256 = wheel.sha256 or store.rehash(wheel, self.site.reporter)
            if sha256 not in self._metadata:
                with suppress(BadWheelError):
                    opened = Wheel(store.open(wheel), expected.location.name)
                    self._metadata[sha256] = opened.core_metadata()
        return Copy(wheel, sidecar, sha256, self._metadata.get(sha256))

    def rehashed(self, snapshot: Snapshot, wanted: Sequence[tuple[str, Store]]) -> Snapshot:
        """The snapshot, with the true hashes of these keys in these stores."""
        copies = {key: dict(each) for key, each in snapshot.copies.items()}

        def rehash(key: str, store: Store) -> None:
            if (copy := copies[key][store.name]).wheel:
                actual = store.rehash(copy.wheel, self.site.reporter)
                copies[key][store.name] = replace(copy, true_sha256=actual)

        in_parallel(lambda each: rehash(*each), wanted, _WHEELS_OPEN)
        return replace(snapshot, copies=copies)
