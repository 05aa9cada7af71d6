"""Reads a site as its users do: at the public URL, with no credentials."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from packaging.version import Version

from wheelmend.errors import NoMatchError, StoreError
from wheelmend.index.links import escaped_url, page_url
from wheelmend.index.name_list import NameList
from wheelmend.index.page import Link, Page, PageError
from wheelmend.index.read import FoundFile, Reader
from wheelmend.index.state import Copy, Linked
from wheelmend.site.channel import Channel, Location, is_url_key
from wheelmend.site.patterns import is_plain_key
from wheelmend.site.site import Site
from wheelmend.store.base import Document, Revision
from wheelmend.store.http import ForbiddenError, fetch, open_url
from wheelmend.wheel.source import Source
from wheelmend.wheel.variant import TOP_LEVEL


class PublicReader(Reader):
    """It knows only the files that have a link, and the variants that a page shows."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.where = f"{site.public_url}/"
        roots = tuple(root._replace(store=self.primary) for root in self.hosts.roots)
        self.hosts = replace(self.hosts, roots=roots, served_at=())  # All count as one store.
        self.forbidden: set[str] = set()
        """The keys of the files that were answered with HTTP 403."""

    def get(self, key: str, store: str) -> Document | None:
        found = fetch(self.url(store, key))
        return found and Document(found[0], Revision(key, len(found[0]), ""))

    def url(self, store: str, key: str) -> str:
        return key if is_url_key(key) else page_url(self.site.public_url, key)

    def copies(self, key: str, links: Linked) -> dict[str, Copy]:
        url = self._target(*links[0])
        try:
            file = Revision(key, open_url(url, self.site.work_dir).size, "")
        except NoMatchError as error:
            self.forbidden.update([key] * isinstance(error, ForbiddenError))
            return {self.primary: Copy()}
        is_announced = any(link.entry.metadata_hashes for _, link in links)
        found = fetch(f"{url}.metadata") if is_announced else None
        sidecar = found and Document(found[0], Revision(f"{key}.metadata", len(found[0]), ""))
        return {self.primary: Copy(file, sidecar)}

    def open(self, store: str, file: Revision, links: Linked) -> Source:
        return open_url(self._target(*links[0]), self.site.work_dir)

    def _target(self, page: Page, link: Link) -> str:
        """The URL that pip asks for."""
        return escaped_url(page.url_of(link, self.url(page.store, page.key)))

    def _listed(self, folder: str, project: str, version: Version | None) -> list[str]:
        return []

    def _names_at(self, prefix: str, suffix: str) -> list[str]:
        with suppress(PageError):
            key = f"{prefix}index.html"
            above = self.stored(key, self.primary, is_list=True) if suffix == "/" else None
            if above and isinstance(above.page, NameList):
                return list(
                    filter(is_plain_key, (k.entry.filename for k in above.page.each_link()))
                )
        return []

    def _folder_names(self, channel: Channel, values: dict[str, str]) -> Iterator[str]:
        with suppress(StoreError):  # A host need not serve the list of variants.
            yield from super()._folder_names(channel, values)
        with suppress(PageError):
            for key in channel.own_pages(TOP_LEVEL, **values):
                yield from self._once((channel.name, key), partial(self._variants_on, channel, key))

    def _variants_on(self, channel: Channel, key: str) -> set[str]:
        held = self.page_now(key, self.primary)  # It is not kept: a check would keep them all.
        linked = (link.key for link in (held.page.each_link() if held else ()) if link.key)
        folders = {each[: each.rfind("/") + 1] for each in linked}
        return set(filter(None, map(channel.variant_at, folders))) - {TOP_LEVEL}

    def _lookup(self, location: Location) -> FoundFile | None:
        for page, link in self.links_to(location):
            opener = partial(open_url, self._target(page, link), self.site.work_dir)
            return FoundFile(location, opener, link.entry.sha256)
        return None
