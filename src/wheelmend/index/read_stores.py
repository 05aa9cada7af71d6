"""Reads a site from its stores."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain

import msgspec
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmend.errors import BadWheelError
from wheelmend.index import page_sets, provenance
from wheelmend.index.goal import Add, Goal, PageSet, PageState
from wheelmend.index.page import PageError, spellings_of
from wheelmend.index.read import FoundFile, Reader
from wheelmend.index.state import Copy, Linked, Pages, Snapshot, StoredPage, mirrors_reading_through
from wheelmend.progress import Reporter
from wheelmend.site import manage_v2
from wheelmend.site.channel import Location, is_url_key
from wheelmend.site.file_name import file_name
from wheelmend.site.site import Site
from wheelmend.store.base import Document, Revision, Store
from wheelmend.threads import in_parallel
from wheelmend.wheel.source import Source
from wheelmend.wheel.wheel import Wheel

# A directory, or a read-ahead, takes tens of megabytes.
_WHEELS_OPEN = 2
_few_wheels_open = threading.Semaphore(_WHEELS_OPEN)


def _with_pages_of_original(
    pages: PageSet, theirs: PageSet, at: Location, original: str
) -> PageSet:
    """A reissue is listed wherever its original is."""
    if not original.startswith(at.folder) or file_name(original) != at.file:
        return pages
    shared, foreign = (
        [k for k in its if k not in pages.keys] for its in (theirs.shared, theirs.foreign)
    )
    return msgspec.structs.replace(
        pages, shared=(*pages.shared, *shared), foreign=(*pages.foreign, *foreign)
    )


class StoreReader(Reader):
    """Reads the primary, and the mirrors only once their pages or files are asked for."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.where = site.primary.url("")
        self._metadata: dict[str, bytes] = {}
        """By the wheel's hash, so that it is read only once."""

    @cached_property
    def stores(self) -> tuple[str, ...]:
        return tuple(store.name for store in self.site.stores)

    def store(self, name: str) -> Store:
        stores = [self.site.primary] if name == self.primary else self.site.mirrors
        return next(each for each in stores if each.name == name)

    def get(self, key: str, store: str) -> Document | None:
        return self.store(store).get(key)

    def url(self, store: str, key: str) -> str:
        return key if is_url_key(key) else self.store(store).url(key)

    def copies(self, key: str, links: Linked) -> dict[str, Copy]:
        def copy(store: Store) -> Copy:
            record = store.get(key + provenance.ENDING) if self.site.has_provenance else None
            return Copy(store.head(key), store.get(f"{key}.metadata"), record=record)

        return {store.name: copy(store) for store in self.site.stores}

    def open(self, store: str, file: Revision, links: Linked) -> Source:
        return self.store(store).open(file)

    def rehash(self, store: str, file: Revision, links: Linked, reporter: Reporter) -> str:
        return self.store(store).rehash(file, reporter)

    def _listed(self, folder: str, project: str, version: Version | None) -> list[str]:
        # A folder can hold 100,000 keys, and a name in any spelling. A listing that stops at the
        # next hyphen gives each spelling that occurs: of the project, and then of the version.
        listing = self.site.primary.listing
        # A channel's root has many folders below it, which the first letter mostly rules out.
        is_root = any(folder in channel.roots for channel in self.site.channels.values())
        letters = dict.fromkeys((project[:1], project[:1].upper()) if is_root else [""])
        starts = [
            start
            for groups in in_parallel(lambda letter: listing(folder + letter, "-").groups, letters)
            for start in groups
            if canonicalize_name(start[len(folder) : -1]) == project
        ]
        if version is None:
            return [key for start in starts for key in listing(start).files]
        keys, fits = [], spellings_of(version.public).search
        for start in starts:
            versions = listing(start, "-")
            fitting = (each for each in versions.groups if fits(each.encode(errors="replace")))
            keys += [*versions.files, *(key for each in fitting for key in listing(each).files)]
        return keys

    def _names_at(self, prefix: str, suffix: str) -> list[str]:
        listing = self.site.primary.listing(prefix)
        keys = (key for key in (*listing.files, *listing.groups) if key.endswith(suffix))
        return list(filter(None, (key[len(prefix) : len(key) - len(suffix)] for key in keys)))

    def _lookup(self, location: Location) -> FoundFile | None:
        primary = self.site.primary
        if not (revision := primary.head(location.key)):
            return None
        linked = () if revision.sha256 else self.links_to(location)
        sha256 = revision.sha256 or next(filter(None, (k.entry.sha256 for _, k in linked)), None)
        return FoundFile(location, partial(primary.open, revision), sha256, revision)

    def second_names_of(self, location: Location) -> list[Location]:
        if location.is_elsewhere:
            return []
        primary, project, version = self.site.primary, self.project(location), location.file.version

        def symbolic_links() -> set[str]:
            keys = {link.key for page in project.each_page() for link in page.links(version)}
            return {key for key in keys if key and file_name(key) and primary.is_symbolic_link(key)}

        keys = self._once(location.file, symbolic_links) | project.namesakes(location)
        return [
            Location(place.channel.name, place.variant, key)
            for key in sorted(keys - {location.key})
            if primary.is_alias(key, location.key)
            for place in project.places_of(key)[:1]
        ]

    def with_all_pages(self, goals: Sequence[Goal]) -> list[Goal]:
        """Adds the pages that have come to link to the goals' files since a run was planned."""

        def with_pages(goal: Goal) -> Goal:
            before, pages = goal.before, page_sets.pages_for(self, goal.location, goal.pages)
            if original := goal.links.original if isinstance(goal.links, Add) else None:
                theirs = page_sets.pages_for(
                    self, msgspec.structs.replace(goal.location, key=original)
                )
                pages = _with_pages_of_original(pages, theirs, goal.location, original)
            if before.has_faults:  # A mending names each page that it may write.
                found = [key for key in pages.keys if key not in goal.pages.keys]
                more = {key: dict.fromkeys(self.stores, PageState()) for key in found}
                before = msgspec.structs.replace(before, pages=before.pages | more)
            return replace(goal, pages=pages, before=before)

        return in_parallel(with_pages, goals)

    def pages_of(self, goals: Sequence[Goal], stores: Sequence[str], *, anew: bool) -> Pages:
        """The goals' pages, and those of the lists above them that can be read."""
        lists, broken = {key for goal in goals for key in goal.pages.lists}, set()

        def read(key: str, store: str) -> StoredPage | None:
            try:
                return (self.page_now if anew else self.stored)(key, store, is_list=key in lists)
            except PageError as error:
                if key not in lists:
                    raise
                self.site.reporter.warn(f"{error.cause} It stays as it is.")
                broken.add(key)
                return None

        keys = chain((key for goal in goals for key in goal.pages.keys), sorted(lists))
        return {
            k: held for k, held in self.in_stores(keys, stores, read).items() if k not in broken
        }

    def look(
        self, goals: Sequence[Goal], stores: Sequence[Store], pages: Pages | None = None
    ) -> Snapshot:
        """Reads the goals' files, sidecars and pages as these stores have them now.

        `pages` may have been read a while ago: that is safe, since a write over a newer page fails.
        """
        # Pages are read first. If a file changes after our look at it, either that run's refresh
        # comes after ours, or it fails our conditional write.
        names = tuple(store.name for store in stores)
        pages = pages or self.pages_of(goals, names, anew=True)
        for wrote in (goal.wrote for goal in goals):
            self._metadata |= {wrote.sha256: wrote.metadata} if wrote and wrote.metadata else {}
        ours = [each for each in goals if not each.location.is_elsewhere]
        held = in_parallel(lambda store: self._copies(store, ours), stores)
        copies = {
            key: {s: its.get(key, Copy()) for s, its in zip(names, held, strict=True)}
            for key in (goal.location.key for goal in goals)
        }
        return self.snapshot(names, {key: dict(each) for key, each in pages.items()}, copies)

    def snapshot(
        self, stores: tuple[str, ...], pages: Pages, copies: dict[str, dict[str, Copy]]
    ) -> Snapshot:
        through = mirrors_reading_through(stores, pages, copies, self._reads_through)
        is_indexed = manage_v2.needs_native_checksums(self.site)
        keeping = frozenset(each for each in stores if self.store(each).features.parts)
        needs_checksums = is_indexed and self.site.primary.features.native_sha256
        return Snapshot(stores, pages, copies, self.hosts, through, needs_checksums, keeping)

    def _reads_through(self, mirror: str, key: str) -> bool:
        return self.store(mirror).reads_through(key)

    def _copies(self, store: Store, goals: Sequence[Goal]) -> dict[str, Copy]:
        """A mirror is listed once for each version and folder."""
        locations = [goal.location for goal in goals]
        unread = {goal.location.key for goal in goals if goal.unlisted}
        groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for at in locations:
            groups[at.folder, *at.filename.split("-")[:2]] += [
                at.key,
                *[at.sidecar_key] * at.is_wheel,
                *[at.record_key] * (at.is_wheel and self.site.has_provenance),
            ]
        keys = list(chain.from_iterable(in_parallel(store.possibly_held, groups.values())))

        def fetch(key: str) -> Revision | Document | None:
            is_sidecar = key.endswith((".metadata", provenance.ENDING))
            return store.get_as_served(key) if is_sidecar else store.head_as_served(key)

        found = dict(zip(keys, in_parallel(fetch, keys), strict=True))

        def copy(at: Location) -> Copy:
            file, sidecar = found.get(at.key), found.get(at.sidecar_key)
            assert not isinstance(file, Document)
            assert not isinstance(sidecar, Revision)
            record = found.get(at.record_key)
            assert not isinstance(record, Revision)
            if file is None or at.key in unread:
                return Copy(file, sidecar, record=record)
            return replace(self._copy(store, at, file, sidecar), record=record)

        return dict(zip((at.key for at in locations), in_parallel(copy, locations), strict=True))

    def _copy(self, store: Store, at: Location, file: Revision, sidecar: Document | None) -> Copy:
        with _few_wheels_open:
            sha256 = file.sha256 or store.rehash(file, self.site.reporter)
            if at.is_wheel and sha256 not in self._metadata:
                with suppress(BadWheelError):
                    self._metadata[sha256] = Wheel(store.open(file), at.name).core_metadata()
        borrows = store.is_symbolic_link(at.sidecar_key) and not store.is_symbolic_link(at.key)
        return Copy(file, sidecar, sha256, self._metadata.get(sha256), borrows_sidecar=borrows)

    def rehashed(self, state: Snapshot, wanted: Sequence[tuple[str, Store]]) -> Snapshot:
        """The snapshot, with the true hashes of these keys in these stores."""
        copies = {key: dict(each) for key, each in state.copies.items()}

        def rehash(key: str, store: Store) -> None:
            if (copy := copies[key][store.name]).file:
                actual = store.rehash(copy.file, self.site.reporter)
                copies[key][store.name] = replace(copy, true_sha256=actual)

        in_parallel(lambda each: rehash(*each), wanted, _WHEELS_OPEN)
        return replace(state, copies=copies)
