"""One project's pages, and from them where each of its wheels is listed, and should be."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmend.audit.findings import Severity
from wheelmend.index.catalog import wheel_name
from wheelmend.index.expectation import PageSet
from wheelmend.index.page import Link, Page, PageError
from wheelmend.index.snapshot import Pages, StoredPage
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.check.scope import PageName, Scope, project_of
from wheelmend.operations.check.view import View
from wheelmend.site.channel import Location, placeholders
from wheelmend.site.patterns import is_plain_key
from wheelmend.threads import in_parallel
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import TOP_LEVEL

SDIST_ENDINGS = (".tar.gz", ".zip")
Links = dict[str, list[tuple[Page, Link]]]
"""By the key that they lead to."""


def _versions_of(filenames: Iterable[str]) -> set[Version]:
    spelled = {name.split("-")[1]: name for name in filenames if name.count("-") >= 4}
    return {name.parsed_version for name in map(wheel_name, spelled.values()) if name}


@dataclass
class Contents:
    """What one page lists of one project, in any store."""

    links: Links = field(default_factory=dict)
    filenames: set[str] = field(default_factory=set)
    """Also of the files off the site."""
    yanked: set[str] = field(default_factory=set)
    """Those of the file names that have a yanked link."""

    @cached_property
    def versions(self) -> set[Version]:
        return _versions_of(self.filenames)

    @cached_property
    def offered_versions(self) -> set[Version]:
        """Those with a wheel that is not yanked."""
        return _versions_of(self.filenames - self.yanked) if self.yanked else self.versions

    @cached_property
    def public_versions(self) -> set[str]:
        return {version.public for version in self.versions}

    @cached_property
    def has_hashes(self) -> bool:
        return any(link.entry.hashes for links in self.links.values() for _, link in links)


class PageGroup:
    """Pages that are read together, in these stores."""

    def __init__(self, view: View, names: Iterable[PageName], stores: Iterable[str]) -> None:
        self.names = {name.key: name for name in names}
        self.pages: Pages = {}
        self.contents: dict[str, dict[str, Contents]] = {}
        """By project, then by page."""
        self.unreadable: list[Finding] = []

        def read(key: str, store: str) -> StoredPage | None:
            try:
                return view.page(key, store)
            except PageError as error:
                where = view.url(store, key)
                self.unreadable.append(
                    Finding("page-unreadable", Severity.ERROR, where, error.cause, (key,))
                )
                return None

        wanted = list(product(self.names, stores))
        found = in_parallel(lambda each: read(*each), wanted)
        broken = {finding.about[0] for finding in self.unreadable}
        for (key, store), held in zip(wanted, found, strict=True):
            if held and key not in broken:
                alike = (each.page for each in self.pages.get(key, {}).values())
                if twin := next((each for each in alike if each.data == held.page.data), None):
                    held = held._replace(page=twin.in_store(store))  # It is parsed only once.
                self.pages.setdefault(key, {})[store] = held
                self._add(held.page)

    def _add(self, page: Page) -> None:
        own = self.names[page.key].project
        for link in page.links():
            filename = link.entry.filename
            if filename.endswith(SDIST_ENDINGS):
                project = own or canonicalize_name(filename.rpartition("-")[0])
            elif not filename.endswith(".whl") or own not in (
                None,
                project := project_of(filename),
            ):
                continue
            contents = self.contents.setdefault(project, {}).setdefault(page.key, Contents())
            contents.filenames.add(filename)
            if link.entry.yanked is not None:
                contents.yanked.add(filename)
            if link.key:
                contents.links.setdefault(link.key, []).append((page, link))


@dataclass(frozen=True, slots=True)
class Subject:
    """One wheel to check."""

    location: Location
    name: WheelName
    variants: tuple[str, ...]
    """Where variants have no folders of their own, a wheel can be in several."""
    links: list[tuple[Page, Link]]
    pages: PageSet
    """Its `shared` pages are those that should list it, and do not."""

    @property
    def is_offered(self) -> bool:
        return any(link.entry.yanked is None for _, link in self.links)


class Project:
    """One project's pages and wheels. Pages are large, so few projects are held at once."""

    def __init__(self, scope: Scope, view: View, name: str, flat: PageGroup) -> None:
        self._scope, self._channel, self._view, self.name = scope, scope.channel, view, name
        self.pages: Pages = {}
        self.links: Links = {}
        self.unreadable: list[Finding] = []
        self._contents: dict[str, Contents] = {}
        self._variant_of: dict[str, str] = {}
        self._include(flat)
        names = view.page_names(name)
        self._read(
            n
            for n in names
            if n.variant == TOP_LEVEL or scope.has_variant(n.variant) or not self._has_folders
        )
        self.held = view.held(name, self.links)
        """The keys of its wheels in the stores, and of those that only a sidecar is left of."""
        if any(pattern.has("folder") for pattern in self._channel.pages):
            self._read({each for key in self._keys() for each in self._folder_pages(key)})

    @property
    def _has_folders(self) -> bool:
        return bool(self._channel.wheels and self._channel.wheels.has("variant"))

    def _read(self, names: Iterable[PageName]) -> None:
        group = PageGroup(self._view, names, self._view.stores)
        self.unreadable += group.unreadable
        self._include(group)

    def _include(self, group: PageGroup) -> None:
        for page_key, contents in group.contents.get(self.name, {}).items():
            self.pages[page_key], self._contents[page_key] = group.pages[page_key], contents
            self._variant_of[page_key] = group.names[page_key].variant
            for key, links in contents.links.items():
                self.links.setdefault(key, []).extend(links)

    def _folder_pages(self, key: str) -> Iterator[PageName]:
        if name := wheel_name(key):
            values = placeholders(name) | {"folder": key.rpartition("/")[0]}
            for pattern, variant in product(
                self._channel.pages, {TOP_LEVEL, *self._variants(key, name)}
            ):
                page = pattern.fill(variant=variant, **values) if pattern.has("folder") else None
                if page and page not in self.pages:
                    yield PageName(page, variant, self.name if pattern.has("project") else None)

    def _is_ours(self, key: str) -> bool:
        """Whether a wheel that has no link here can only be this channel's."""
        channel, channels = self._channel, self._scope.site.channels.values()
        if channel.wheels is None:
            return len(channels) == 1 and not channel.has_variants
        is_shared = sum(each.wheels == channel.wheels for each in channels) > 1
        return not is_shared and self._scope.site.channel_at(key) is channel

    def _keys(self) -> list[str]:
        return sorted(
            {*self.links, *(k for k in self.held if is_plain_key(k) and self._is_ours(k))}
        )

    def _variants(self, key: str, name: WheelName) -> list[str]:
        if self._has_folders and self._is_ours(key):
            return [self._channel.variant_at(key) or TOP_LEVEL]
        listing = {self._variant_of[page.key] for page, _ in self.links.get(key, ())}
        if not listing and (labelled := self._channel.variant_named_by(name)):
            return [labelled]
        return sorted(listing - {TOP_LEVEL}) or [TOP_LEVEL]

    def subjects(self) -> list[Subject]:
        """The selected wheels: those with a link, and those in the channel's folders."""
        found = []
        for key in self._keys():
            if name := wheel_name(key):
                variants = [v for v in self._variants(key, name) if self._scope.selecting(name, v)]
                if variants:
                    found.append(self._subject(key, name, variants))
        return found

    def _subject(self, key: str, name: WheelName, variants: list[str]) -> Subject:
        channel, settings, links = self._channel, self._channel.settings, self.links.get(key, [])
        holder = self._scope.site.channel_at(key) or channel
        holder = channel if holder.wheels == channel.wheels or not channel.wheels else holder
        listing = tuple(dict.fromkeys(page.key for page, _ in links))
        lacking = self._lacking(key, name, variants) if holder is channel else ()
        all_pages = (*listing, *lacking)
        hashed = (
            each
            for each in all_pages
            if settings.hashes is None and self._contents[each].has_hashes
        )
        pages = PageSet(
            (),
            lacking,
            listing,
            settings.hashes,
            settings.sidecars,
            settings.links_from_root,
            settings.cache_control,
            tuple(hashed),
        )
        return Subject(Location(holder.name, variants[0], key), name, tuple(variants), links, pages)

    def _lacking(self, key: str, name: WheelName, variants: list[str]) -> tuple[str, ...]:
        """The pages that list the wheel's version, but not the wheel."""
        values = placeholders(name) | {"folder": key.rpartition("/")[0]}
        candidates = [page for each in variants for page in self._channel.all_pages(each, **values)]
        if variants == [TOP_LEVEL] and self._channel.settings.top_level_everywhere:
            candidates = list(self._contents)
        filename, version = key.rpartition("/")[2], name.parsed_version

        def lacks(page: Contents) -> bool:
            if key in page.links or filename in page.filenames:
                return False
            if key not in self.links:  # Listing it must not bring back a withdrawn version.
                return version in page.offered_versions
            if self._has_folders:  # Once any page lists it, one that labels share should too.
                return version.public in page.public_versions
            return version in page.versions

        return tuple(
            p for p in dict.fromkeys(candidates) if p in self._contents and lacks(self._contents[p])
        )

    def dead_sdists(self) -> Iterator[Finding]:
        """Finds dead links to files that are not wheels. `--fix` can't drop these."""
        for key, links in self.links.items() if self._scope.is_whole_projects else ():
            links = [
                each for each in links if self._scope.has_variant(self._variant_of[each[0].key])
            ]
            if links and key.endswith(SDIST_ENDINGS) and self._view.is_gone(key, links):
                for page, link in links:
                    yield Finding(
                        "link-dead",
                        Severity.ERROR,
                        self._view.url(page.store, page.key),
                        f"still lists {link.entry.filename}, which is gone",
                        (key, page.key, self.name),
                        own_remedy="Upload the file again, or remove its link from the page.",
                    )
