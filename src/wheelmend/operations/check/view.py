"""What `check` adds to the reader, so that it can go through a whole channel."""

from abc import abstractmethod
from collections.abc import Iterable

from wheelmend.index.read import Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.state import Copy, Linked, Pages, Snapshot
from wheelmend.operations.check.listings import Listings
from wheelmend.operations.check.scope import PageName, Scope
from wheelmend.progress import SILENT, Reporter
from wheelmend.site.site import Site
from wheelmend.store.base import Document, Revision
from wheelmend.wheel.limits import MIB
from wheelmend.wheel.source import Source


def progress_of(file: Revision, site: Site) -> Reporter:
    """A reporter that is silent for a small file, since a line for each would bury the log."""
    return site.reporter if file.size > 100 * MIB else SILENT


class View(Reader):
    """A reader that finds a channel's projects, and reads a file only as far as it is asked to."""

    buckets: frozenset[str] = frozenset()
    """The stores that keep a checksum with each file."""
    folders: frozenset[str] = frozenset()
    """The stores on this machine, where reading a file costs no request."""

    @abstractmethod
    def all_projects(self) -> set[str]:
        """The projects that have a page of their own, or a file."""

    @abstractmethod
    def page_names(self, project: str | None) -> list[PageName]:
        """A project's own pages; with None, the flat ones."""

    @abstractmethod
    def held(self, project: str, linked: Iterable[str]) -> set[str]:
        """The keys of the project's files, among the channel's folders and these files'."""

    @abstractmethod
    def copies(self, key: str, links: Linked) -> dict[str, Copy]:
        """The file and the sidecar in each store. Neither hash nor METADATA is filled in."""

    @abstractmethod
    def open(self, store: str, file: Revision, links: Linked) -> Source: ...

    @abstractmethod
    def rehash(self, store: str, file: Revision, links: Linked) -> str: ...

    def snapshot(
        self, stores: tuple[str, ...], pages: Pages, copies: dict[str, dict[str, Copy]]
    ) -> Snapshot:
        """Adds what has to be known of the stores themselves."""
        return Snapshot(stores, pages, copies, self.hosts)


class StoreView(StoreReader, View):
    """The site as its stores hold it. It lists the channel once, and asks for no absent key.

    A wheel costs a HEAD in each store, and a GET for each sidecar that is unlike the first.
    """

    def __init__(self, scope: Scope) -> None:
        super().__init__(site := scope.site)
        self.buckets = frozenset(store.name for store in site.stores if store.features.parts)
        self.folders = frozenset(self.stores) - self.buckets
        self._listings = {store.name: Listings(store, scope) for store in site.stores}
        self._names: dict[str | None, list[PageName]] = {}
        keys = {key for each in self._listings.values() for key in each.etags}
        others = sorted(key for key in keys if not key.endswith((".whl", ".metadata")))
        for name in filter(None, map(scope.page_name, others)):
            self._names.setdefault(name.project, []).append(name)

    def all_projects(self) -> set[str]:
        with_files = {project for each in self._listings.values() for project in each.files}
        return with_files | set(filter(None, self._names))

    def page_names(self, project: str | None) -> list[PageName]:
        return self._names.get(project, [])

    def get(self, key: str, store: str) -> Document | None:
        self._listings[store].cover([key])
        return self.store(store).get_as_served(key) if self._holds(store, key) else None

    def _holds(self, store: str, key: str) -> bool:
        return key in self._listings[store].etags

    def held(self, project: str, linked: Iterable[str]) -> set[str]:
        keys = list(linked)
        for listings in self._listings.values():
            listings.cover(keys)
        return set().union(*(each.files.get(project, ()) for each in self._listings.values()))

    def copies(self, key: str, links: Linked) -> dict[str, Copy]:
        sidecar_key, copies = f"{key}.metadata", dict[str, Copy]()
        # The listing is older than the pages, so it may lack a wheel that was just published.
        is_unlisted = not self._holds(self.primary, key)
        for name, store in zip(self.stores, self.site.stores, strict=True):
            if is_unlisted:
                copies[name] = Copy(store.head(key), store.get(sidecar_key))
                continue
            sidecar = None
            if etag := self._listings[name].etags.get(sidecar_key):
                known = (each.sidecar for each in copies.values() if each.sidecar)
                same = next((each for each in known if each.revision.etag == etag), None)
                sidecar = same or store.get_as_served(sidecar_key)
            copies[name] = Copy(
                store.head_as_served(key) if self._holds(name, key) else None, sidecar
            )
        return copies

    def open(self, store: str, file: Revision, links: Linked) -> Source:
        return self.store(store).open(file)

    def rehash(self, store: str, file: Revision, links: Linked) -> str:
        return self.store(store).rehash(file, progress_of(file, self.site))

    def _reads_through(self, mirror: str, key: str) -> bool:
        return self._once(("reads through", mirror), lambda: self.store(mirror).reads_through(key))
