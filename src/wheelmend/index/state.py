"""What the stores hold at one moment: some files, their sidecars, and their pages."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple

from wheelmend.index.entry import as_upload_time
from wheelmend.index.links import Hosts
from wheelmend.index.page import Link, Page
from wheelmend.store.base import Document, Revision


@dataclass(frozen=True)
class Copy:
    """One file in one store."""

    file: Revision | None = None
    sidecar: Document | None = None
    sha256: str | None = None
    """Its published checksum or, where it has none, the hash of its bytes."""
    metadata: bytes | None = None
    """None where the file is absent, or is no readable wheel."""
    true_sha256: str | None = None
    """The hash of its bytes, if they were read to check the checksum."""
    borrows_sidecar: bool = False
    """Whether the sidecar is a symbolic link, while the wheel is a file of its own."""
    record: Document | None = None
    """A wheel's provenance record, on a site that keeps any."""


class StoredPage(NamedTuple):
    """One page in one store."""

    page: Page
    revision: Revision


Pages = dict[str, dict[str, StoredPage]]
"""By key, then by the name of each store that has the page."""
Linked = list[tuple[Page, Link]]


def links_on(pages: Pages, page_keys: Iterable[str], key: str) -> Linked:
    """The links to a file on these pages, in every store's copy of them."""
    held = (each.page for page_key in page_keys for each in pages.get(page_key, {}).values())
    return [(page, link) for page in held for link in page.links_to(key)]


def twins_of(page_key: str, among: Iterable[str]) -> Iterator[str]:
    """The same page in its other encodings. A server answers one URL with any of them."""
    folder, _, name = page_key.rpartition("/")
    for other in among if name.startswith("index.") else ():
        if other != page_key and other.rpartition("/")[0] == folder and "/index." in f"/{other}":
            yield other


@dataclass(frozen=True)
class Snapshot:
    """All that `want` and `compare` need to know."""

    stores: tuple[str, ...]
    """The names of those that were looked at, the primary first."""
    pages: Pages
    """The lists above them too, unless they can't be read."""
    copies: dict[str, dict[str, Copy]]
    """By the file's key, then by store."""
    hosts: Hosts
    reading_through: frozenset[str] = frozenset()
    """The mirrors that answer from the primary for a key that they lack."""
    needs_native_checksums: bool = False
    """Whether the site's indexer takes its hashes from the primary, and fails on some without."""
    keeping_checksums: frozenset[str] = frozenset()
    """The stores that can keep a checksum with each file."""
    time: str = field(default_factory=lambda: as_upload_time(datetime.now(UTC)))

    def added_to(self, earlier: "Snapshot | None") -> "Snapshot":
        """With the pages and files that only an earlier look has seen."""
        if earlier is None:
            return self
        return replace(
            self,
            pages=earlier.pages | self.pages,
            copies=earlier.copies | self.copies,
            reading_through=earlier.reading_through | self.reading_through,
        )

    def primary(self, key: str) -> Copy:
        return self.copies[key][self.stores[0]]

    def served(self, key: str, store: str) -> Copy | None:
        """What users get from that store. None for a mirror that this command does not reach."""
        own, primary = self.copies[key].get(store), self.primary(key)
        if own is None or store not in self.reading_through:
            return own
        return replace(own if own.file else primary, sidecar=own.sidecar or primary.sidecar)

    def as_another_store_has(self, page_key: str, store: str) -> Page | None:
        return next((other.page.in_store(store) for other in self.pages[page_key].values()), None)

    def links_to(self, key: str, *page_keys: str) -> list[Link]:
        """The links to a file on these pages, in every store's copy of them."""
        return [link for _, link in links_on(self.pages, page_keys, key)]


def mirrors_reading_through(
    stores: tuple[str, ...],
    pages: Pages,
    copies: dict[str, dict[str, Copy]],
    answers: Callable[[str, str], bool],
) -> frozenset[str]:
    """Asks each mirror for one key that it lacks and the primary holds, if there is one."""
    primary = stores[0]

    def lacking(mirror: str) -> Iterator[str]:
        for key, held in copies.items():
            if held[primary].file and not held[mirror].file:
                yield key
            if held[primary].sidecar and not held[mirror].sidecar:
                yield f"{key}.metadata"
        yield from (key for key, held in pages.items() if primary in held and mirror not in held)

    keys = {mirror: next(lacking(mirror), None) for mirror in stores[1:]}
    return frozenset(mirror for mirror, key in keys.items() if key and answers(mirror, key))
