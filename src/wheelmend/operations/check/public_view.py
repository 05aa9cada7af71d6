"""A channel as its users see it. Projects are found on the pages that list projects."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from urllib.parse import unquote, urljoin

from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmend.errors import NoMatchError
from wheelmend.index.encodings import read_page
from wheelmend.index.links import Hosts, page_url
from wheelmend.index.page import PageError
from wheelmend.index.snapshot import Copy, StoredPage
from wheelmend.operations.check.scope import PageName, Scope
from wheelmend.operations.check.view import Linked, View, progress_of
from wheelmend.site.patterns import is_plain_key
from wheelmend.store.base import Document, Revision
from wheelmend.store.http import fetch, open_url
from wheelmend.threads import in_parallel
from wheelmend.wheel.source import Source, sha256_of
from wheelmend.wheel.variant import TOP_LEVEL


class PublicView(View):
    """The site as seen from its public URL. All its hosts count as one store."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._channel, self._url = scope, scope.channel, scope.site.public_url
        self.stores, hosts = (scope.site.settings[0].name,), Hosts.of(scope.site)
        roots = tuple(root._replace(store=self.stores[0]) for root in hosts.roots)
        self.hosts = Hosts(roots, hosts.own_paths)
        self._names_in = cache(self._read_names)
        self._versions = [Version(each.version).public for each in scope.selections if each.version]
        typed = [word for each in scope.selections for word in each.variants]
        listed = self._listed("variant") if self._channel.has_variants else set()
        found = filter(self._channel.may_be_variant, (*typed, *scope.named_variants, *listed))
        self._variants = {TOP_LEVEL, *filter(scope.has_variant, found)}

    def _read_names(self, folder: str) -> set[str]:
        """The folders that a folder's page links to."""
        with suppress(PageError):
            if held := self.page(f"{folder}index.html", self.stores[0]):
                paths = (
                    unquote(link.entry.url).removesuffix("index.html") for link in held.page.links()
                )
                names = (
                    path.rstrip("/").rpartition("/")[2] for path in paths if path.endswith("/")
                )
                return set(filter(is_plain_key, names))
        return set()

    def _listed(self, placeholder: str, **values: str) -> set[str]:
        around = (pattern.around(placeholder, **values) for pattern in self._channel.pages)
        return set().union(*(self._names_in(each[0]) for each in around if each))

    def projects(self) -> set[str]:
        listed = in_parallel(lambda each: self._listed("project", variant=each), self._variants)
        return {canonicalize_name(name) for names in listed for name in names}

    def page_names(self, project: str | None) -> list[PageName]:
        def on(variants: Iterable[str]) -> list[PageName]:
            values = [{"project": project} if project else {}]
            values += [values[0] | {"version": version} for version in self._versions]
            keys = {
                k for v in variants for each in values for k in self._channel.all_pages(v, **each)
            }
            names = filter(None, map(self._scope.page_name, sorted(keys)))
            return [name for name in names if name.project == project]

        variants = set(self._variants)
        for name in on([TOP_LEVEL]) if self._channel.has_variants else ():
            with suppress(PageError):
                if held := self.page(name.key, self.stores[0]):
                    keys = filter(None, (link.key for link in held.page.links()))
                    variants.update(filter(None, map(self._channel.variant_at, keys)))
        return on(each for each in variants if each == TOP_LEVEL or self._scope.has_variant(each))

    def page(self, key: str, store: str) -> StoredPage | None:
        found = fetch(page_url(self._url, key))
        return found and StoredPage(
            read_page(key, found[0], store, self.hosts), Revision(key, 0, "")
        )

    def held(self, project: str, linked: Iterable[str]) -> set[str]:
        return set()

    def _target(self, links: Linked) -> str:
        page, link = links[0]
        return urljoin(urljoin(page_url(self._url, page.key), page.base), link.entry.url)

    def _size(self, links: Linked) -> int | None:
        with suppress(NoMatchError):
            return open_url(self._target(links), self._scope.site.work_dir).size
        return None

    def copies(self, key: str, links: Linked) -> dict[str, Copy]:
        size, sidecar = self._size(links), None
        is_announced = any(link.entry.metadata_hashes for _, link in links)
        if (
            size is not None
            and is_announced
            and (found := fetch(f"{self._target(links)}.metadata"))
        ):
            sidecar = Document(found[0], Revision(f"{key}.metadata", len(found[0]), ""))
        return {self.stores[0]: Copy(None if size is None else Revision(key, size, ""), sidecar)}

    def is_gone(self, key: str, links: Linked) -> bool:
        return self._size(links) is None

    def open(self, store: str, wheel: Revision, links: Linked) -> Source:
        return open_url(self._target(links), self._scope.site.work_dir)

    def rehash(self, store: str, wheel: Revision, links: Linked) -> str:
        return sha256_of(self.open(store, wheel, links), progress_of(wheel, self._scope.site))

    def url(self, store: str, key: str) -> str:
        return page_url(self._url, key)
