"""A channel as its users see it. Projects are found on the pages that list projects."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from wheelmend.errors import NoMatchError
from wheelmend.index.page import PageError
from wheelmend.index.read_public import PublicReader
from wheelmend.index.state import Copy, Linked
from wheelmend.operations.check.scope import PageName, Scope
from wheelmend.operations.check.view import View, progress_of
from wheelmend.store.base import Document, Revision
from wheelmend.store.http import fetch, open_url
from wheelmend.threads import in_parallel
from wheelmend.wheel.source import Source, sha256_of
from wheelmend.wheel.variant import TOP_LEVEL


class PublicView(PublicReader, View):
    """The site as seen from its public URL. All its hosts count as one store."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope.site)
        self._scope, self._channel = scope, scope.channel
        roots = tuple(root._replace(store=self.primary) for root in self.hosts.roots)
        self.hosts = replace(self.hosts, roots=roots, served_at=())
        self._versions = [Version(each.version).public for each in scope.selections if each.version]
        typed = [word for each in scope.selections for word in each.variants]
        listed = self.variants(self._channel, "") if self._channel.has_variants else []
        found = filter(self._channel.may_be_variant, (*typed, *scope.named_variants, *listed))
        self._variants = {TOP_LEVEL, *filter(scope.has_variant, found)}

    def all_projects(self) -> set[str]:
        def listed(variant: str) -> list[str]:
            with suppress(PageError):  # The survey reports a flat page that can't be read.
                return self.projects(self._channel, variant)
            return []

        return {name for names in in_parallel(listed, self._variants) for name in names}

    def page_names(self, project: str | None) -> list[PageName]:
        shown = (
            self.variants(self._channel, project) if project and self._channel.has_variants else ()
        )
        values = [{"project": project} if project else {}]
        values += [values[0] | {"version": version} for version in self._versions]
        variants = {*self._variants, *filter(self._scope.has_variant, shown)}
        keys = {k for v in variants for each in values for k in self._channel.all_pages(v, **each)}
        names = filter(None, map(self._scope.page_name, sorted(keys)))
        return [name for name in names if name.project == project]

    def held(self, project: str, linked: Iterable[str]) -> set[str]:
        return set()

    def copies(self, key: str, links: Linked) -> dict[str, Copy]:
        url, sidecar = self.target(*links[0]), None
        try:
            file = Revision(key, open_url(url, self.site.work_dir).size, "")
        except NoMatchError:
            return {self.primary: Copy()}
        if any(link.entry.metadata_hashes for _, link in links) and (
            found := fetch(f"{url}.metadata")
        ):
            sidecar = Document(found[0], Revision(f"{key}.metadata", len(found[0]), ""))
        return {self.primary: Copy(file, sidecar)}

    def open(self, store: str, file: Revision, links: Linked) -> Source:
        return open_url(self.target(*links[0]), self.site.work_dir)

    def rehash(self, store: str, file: Revision, links: Linked) -> str:
        return sha256_of(self.open(store, file, links), progress_of(file, self.site))
