"""One project's pages, and from them where each of its wheels is listed, and should be."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

from packaging.version import Version

from wheelmend.audit.findings import Severity
from wheelmend.index.goal import Form, PageSet
from wheelmend.index.name_list import Mention, NameList
from wheelmend.index.page import Link, Page, PageError
from wheelmend.index.state import Pages, StoredPage, twins_of
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.check.scope import PageName, Scope, project_of
from wheelmend.operations.check.view import StoreView, View
from wheelmend.site.channel import Location, placeholders
from wheelmend.site.file_name import file_name, wheel_name
from wheelmend.site.patterns import is_plain_key
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import TOP_LEVEL

_MAY_BE_A_FILE = re.compile(r"\.(?!html?$)\w+$")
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
    first_links: dict[tuple[str, str], Link] = field(default_factory=dict)
    """By store and file name."""
    repeats: list[tuple[Page, Link, Link]] = field(default_factory=list)
    """Pairs of links with one file name."""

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

    def add(self, page: Page, link: Link) -> None:
        filename = link.entry.filename
        if (first := self.first_links.setdefault((page.store, filename), link)) is not link:
            self.repeats.append((page, first, link))
        self.filenames.add(filename)
        if link.entry.yanked is not None:
            self.yanked.add(filename)
        if link.key:
            self.links.setdefault(link.key, []).append((page, link))


class PageGroup:
    """Pages that are read together, in these stores."""

    def __init__(self, view: View, names: Iterable[PageName], stores: Sequence[str]) -> None:
        self.names = {name.key: name for name in names}
        self.unnamed: set[str] = set()
        """The listed files of the site whose names tell no project and version."""
        self.contents: dict[str, dict[str, Contents]] = {}
        """By project, then by page."""
        self.unreadable: list[Finding] = []

        def read(key: str, store: str) -> StoredPage | None:
            try:
                return view.page_now(key, store)
            except PageError as error:
                where = view.url(store, key)
                self.unreadable.append(
                    Finding("page-unreadable", Severity.ERROR, where, error.cause, (key,))
                )
                return None

        pages = view.in_stores(self.names, stores, read)
        broken = {finding.about[0] for finding in self.unreadable}
        self.pages = {key: held for key, held in pages.items() if held and key not in broken}
        for held in (each for by_store in self.pages.values() for each in by_store.values()):
            if not isinstance(held.page, NameList):
                self._add(held.page)

    def _add(self, page: Page) -> None:
        if own := self.names[page.key].project:
            self.contents.setdefault(own, {}).setdefault(page.key, Contents())
        for link in page.links():
            filename = link.entry.filename
            if not (project := project_of(filename)):
                self.unnamed.update(
                    [filename] if link.key and _MAY_BE_A_FILE.search(filename) else []
                )
            elif own in (None, project):
                contents = self.contents.setdefault(project, {}).setdefault(page.key, Contents())
                contents.add(page, link)


@dataclass(frozen=True, slots=True)
class Subject:
    """One file to check."""

    location: Location
    variants: tuple[str, ...]
    """Where variants have no folders of their own, a wheel can be in several."""
    links: list[tuple[Page, Link]]
    pages: PageSet
    lacking: tuple[str, ...]
    """The pages that list its version, and should list it too."""

    @property
    def name(self) -> WheelName:
        return self.location.name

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
        self.unnamed: set[str] = set()
        self._mentioned: set[str] = set()
        self._contents: dict[str, Contents] = {}
        self._variant_of: dict[str, str] = {}
        self._include(flat)
        names = view.page_names(name)
        self._read(
            n
            for n in names
            if n.variant == TOP_LEVEL
            or scope.has_variant(n.variant)
            or not self._channel.has_variant_folders
        )
        self.held = view.held(name, self.links)
        """The keys of its wheels in the stores, and of those that only a sidecar is left of."""
        if any(pattern.has("folder") for pattern in self._channel.pages):
            self._read({each for key in self._keys() for each in self._folder_pages(key)})

    def _read(self, names: Iterable[PageName]) -> None:
        group = PageGroup(self._view, names, self._view.stores)
        self.unreadable += group.unreadable
        self.unnamed |= group.unnamed
        self._include(group)

    def _include(self, group: PageGroup) -> None:
        for page_key, contents in group.contents.get(self.name, {}).items():
            self.pages[page_key], self._contents[page_key] = group.pages[page_key], contents
            self._variant_of[page_key] = group.names[page_key].variant
            for key, links in contents.links.items():
                self.links.setdefault(key, []).extend(links)

    def _folder_pages(self, key: str) -> Iterator[PageName]:
        if name := file_name(key):
            values = placeholders(name) | {"folder": key.rpartition("/")[0]}
            for pattern, variant in product(self._channel.pages, {TOP_LEVEL, *self._variants(key)}):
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
            {
                *self.links,
                *(
                    k
                    for k in self.held
                    if k.endswith(".whl") and is_plain_key(k) and self._is_ours(k)
                ),
            }
        )

    def _variants(self, key: str) -> list[str]:
        if self._channel.has_variant_folders and self._is_ours(key):
            return [self._channel.variant_at(key) or TOP_LEVEL]
        listing = {self._variant_of[page.key] for page, _ in self.links.get(key, ())}
        name = wheel_name(key)
        if name and not listing and (labelled := self._channel.variant_named_by(name)):
            return [labelled]
        return sorted(listing - {TOP_LEVEL}) or [TOP_LEVEL]

    def subjects(self) -> list[Subject]:
        """The selected files: those with a link, and the wheels in the channel's folders."""
        found = []
        for key in self._keys():
            if not (name := file_name(key)):
                self.unnamed.add(key.rpartition("/")[2])
            elif name.kind != "signature":
                at = Location(self._channel.name, TOP_LEVEL, key)
                if variants := [v for v in self._variants(key) if self._scope.selecting(at, v)]:
                    found.append(self._subject(key, variants))
        return found

    def _subject(self, key: str, variants: list[str]) -> Subject:
        channel, links = self._channel, self.links.get(key, [])
        holder = self._scope.site.channel_at(key) or channel
        holder = channel if holder.wheels == channel.wheels or not channel.wheels else holder
        at = Location(holder.name, variants[0], key)
        listing = [page.key for page, _ in links]
        listing += [twin for page in set(listing) for twin in twins_of(page, self.pages)]
        lacking = self._lacking(key, at.name, variants) if holder is channel and at.is_wheel else ()
        keys = tuple(dict.fromkeys((*listing, *lacking)))
        pages = PageSet((), keys, (), self._mentions(key, keys), Form.of(channel))
        return Subject(at, tuple(variants), links, pages, lacking)

    def _mentions(self, key: str, page_keys: Sequence[str]) -> tuple[Mention, ...]:
        """A page's first file stands for it on the lists, as does one that is gone."""
        if not isinstance(self._view, StoreView):
            return ()
        keys = [each for each in page_keys if each not in self._mentioned or key not in self.held]
        self._mentioned.update(keys)
        return tuple(m for each in keys for m in self._view.mentions(self._channel, each, True))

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
            if (
                self._channel.has_variant_folders
            ):  # Once any page lists it, one that labels share should too.
                return version.public in page.public_versions
            return version in page.versions

        return tuple(
            p for p in dict.fromkeys(candidates) if p in self._contents and lacks(self._contents[p])
        )

    def repeated_names(self) -> Iterator[Finding]:
        """Where each variant has its folder, a page may list one name once for each."""
        for page, first, other in (each for it in self._contents.values() for each in it.repeats):
            hashes, keys = {k.entry.sha256 for k in (first, other)}, {first.key, other.key}
            variants = {self._channel.variant_at(key or "") for key in keys} - {None}
            is_one_file = len(keys if None in hashes else hashes) == 1
            name = first.entry.filename
            at = (
                Location(self._channel.name, TOP_LEVEL, name)
                if file_name(name) and is_plain_key(name)
                else None
            )
            if (
                at
                and not is_one_file
                and len(variants) < 2
                and self._scope.selecting(at, self._variant_of[page.key])
            ):
                message = f"lists {name} twice, as different files, and installers may take either"
                where = self._view.url(page.store, page.key)
                yield Finding(
                    "link-repeated", Severity.ERROR, where, message, (name, page.key, self.name)
                )
