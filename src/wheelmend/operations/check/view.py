"""How `check` sees a channel: in its stores or, without credentials, at the public URL."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from wheelmend.index.encodings import read_page
from wheelmend.index.links import Hosts
from wheelmend.index.page import Link, Page
from wheelmend.index.snapshot import Copy, StoredPage
from wheelmend.operations.check.listings import Listings
from wheelmend.operations.check.scope import PageName, Scope
from wheelmend.progress import SILENT, Reporter
from wheelmend.site.site import Site
from wheelmend.store.base import Revision
from wheelmend.wheel.limits import MIB
from wheelmend.wheel.source import Source

Linked = Sequence[tuple[Page, Link]]
"""All links to one file."""


def progress_of(wheel: Revision, site: Site) -> Reporter:
    """A reporter that is silent for a small wheel, since a line for each would bury the log."""
    return site.reporter if wheel.size > 100 * MIB else SILENT


class View(ABC):
    """How `check` reads a site. Any thread may call any method."""

    stores: tuple[str, ...]
    """The primary is first."""
    hosts: Hosts
    buckets: frozenset[str] = frozenset()
    """The stores that keep a checksum with each file."""
    folders: frozenset[str] = frozenset()
    """The stores on this machine, where reading a wheel costs no request."""

    @abstractmethod
    def projects(self) -> set[str]:
        """The projects that have a page of their own, or a wheel."""

    @abstractmethod
    def page_names(self, project: str | None) -> list[PageName]:
        """A project's own pages; with None, the flat ones."""

    @abstractmethod
    def page(self, key: str, store: str) -> StoredPage | None:
        """Raises PageError for one that can't be read."""

    @abstractmethod
    def held(self, project: str, linked: Iterable[str]) -> set[str]:
        """The keys of the project's wheels, among the channel's folders and these files'."""

    @abstractmethod
    def copies(self, key: str, links: Linked) -> dict[str, Copy]:
        """The wheel and the sidecar in each store. Neither hash nor METADATA is filled in."""

    @abstractmethod
    def is_gone(self, key: str, links: Linked) -> bool:
        """Whether no store has a file that is no wheel."""

    @abstractmethod
    def open(self, store: str, wheel: Revision, links: Linked) -> Source: ...

    @abstractmethod
    def rehash(self, store: str, wheel: Revision, links: Linked) -> str: ...

    @abstractmethod
    def url(self, store: str, key: str) -> str: ...

    def reads_through(self, mirror: str, key: str) -> bool:
        """Whether the mirror answers for `key`, which it lacks and the primary holds."""
        return False


class StoreView(View):
    """The site as its stores hold it.

    A wheel costs a HEAD in each store, and a GET for each sidecar that is unlike the first.
    """

    def __init__(self, scope: Scope) -> None:
        site = self._site = scope.site
        self._stores = {store.name: store for store in site.stores}
        self.stores, self.hosts = tuple(self._stores), Hosts.of(site)
        self.buckets = frozenset(store.name for store in site.stores if store.features.parts)
        self.folders = frozenset(self.stores) - self.buckets
        self._listings = {store.name: Listings(store, scope) for store in site.stores}
        self._reads_through: dict[str, bool] = {}
        self._names: dict[str | None, list[PageName]] = {}
        keys = {key for each in self._listings.values() for key in each.etags}
        others = sorted(key for key in keys if not key.endswith((".whl", ".metadata")))
        for name in filter(None, map(scope.page_name, others)):
            self._names.setdefault(name.project, []).append(name)

    def projects(self) -> set[str]:
        with_wheels = {project for each in self._listings.values() for project in each.wheels}
        return with_wheels | set(filter(None, self._names))

    def page_names(self, project: str | None) -> list[PageName]:
        return self._names.get(project, [])

    def page(self, key: str, store: str) -> StoredPage | None:
        self._listings[store].cover([key])
        found = self._stores[store].get_as_served(key) if self._holds(store, key) else None
        return found and StoredPage(read_page(key, found.data, store, self.hosts), found.revision)

    def _holds(self, store: str, key: str) -> bool:
        return key in self._listings[store].etags

    def held(self, project: str, linked: Iterable[str]) -> set[str]:
        keys = list(linked)
        for listings in self._listings.values():
            listings.cover(keys)
        return set().union(*(each.wheels.get(project, ()) for each in self._listings.values()))

    def copies(self, key: str, links: Linked) -> dict[str, Copy]:
        sidecar_key, copies = f"{key}.metadata", dict[str, Copy]()
        # The listing is older than the pages, so it may lack a wheel that was just published.
        is_unlisted = not self._holds(self.stores[0], key)
        for name, store in self._stores.items():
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

    def is_gone(self, key: str, links: Linked) -> bool:
        is_listed = any(self._holds(store, key) for store in self.stores)
        return not (is_listed or self._site.primary.head(key))

    def open(self, store: str, wheel: Revision, links: Linked) -> Source:
        return self._stores[store].open(wheel)

    def rehash(self, store: str, wheel: Revision, links: Linked) -> str:
        return self._stores[store].rehash(wheel, progress_of(wheel, self._site))

    def url(self, store: str, key: str) -> str:
        return self._stores[store].url(key)

    def reads_through(self, mirror: str, key: str) -> bool:
        if mirror not in self._reads_through:
            self._reads_through[mirror] = self._stores[mirror].reads_through(key)
        return self._reads_through[mirror]
