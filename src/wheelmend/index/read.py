"""The one reader of a site: which files a project has, and which pages link to each."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product

from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmend.errors import StoreError, WheelmendError
from wheelmend.index.encodings import read_list, read_page
from wheelmend.index.links import Hosts
from wheelmend.index.page import Page, PageError
from wheelmend.index.project import PagePlace, Places, Project
from wheelmend.index.state import Copy, Linked, Pages, Snapshot, StoredPage
from wheelmend.progress import Reporter
from wheelmend.site.channel import Channel, Location
from wheelmend.site.file_name import file_name
from wheelmend.site.site import Site
from wheelmend.store.base import Document, Revision
from wheelmend.threads import Once, in_parallel
from wheelmend.wheel.source import Source, sha256_of
from wheelmend.wheel.variant import TOP_LEVEL

ReadPage = Callable[[str, str], StoredPage | None]
"""Given a key and a store."""
_LIKE_A_VERSION = re.compile(r"[vV]?\d{1,30}([.!]|$)")


@dataclass(frozen=True)
class FoundFile:
    """A file that can be read."""

    location: Location
    """Where it is published or, for a path or a URL, where it would be."""
    open: Callable[[], Source]
    sha256: str | None = None
    """The published hash: the store's checksum, or else the link's."""
    revision: Revision | None = None
    """On the primary. None if the store was not asked."""
    outside: str = ""
    """The path or URL of a wheel that does not come from the channel."""
    is_yanked: bool = False
    outranked_by: str = ""
    """Of a wheel that was selected by its version: the file that installers always prefer."""
    wins_elsewhere: bool = False
    """Whether it is outranked in its own variant, but not in another that lists it."""


class Reader(ABC):
    """Reads a site, and each page of it only once. Any thread may call any method."""

    where: str
    """The URL of the root, for messages."""

    def __init__(self, site: Site) -> None:
        self.site, self.hosts, self.primary = site, Hosts.of(site), site.settings[0].name
        self._once = Once()

    @property
    def stores(self) -> tuple[str, ...]:
        """The names of those that it sees, the primary first."""
        return (self.primary,)

    @abstractmethod
    def get(self, key: str, store: str) -> Document | None:
        """A small file, as it is now."""

    @abstractmethod
    def url(self, store: str, key: str) -> str:
        """How messages name a file."""

    def lookup(self, location: Location) -> FoundFile | None:
        """Finds the file at this location. None if there is none."""
        if not location.is_elsewhere:
            return self._lookup(location)
        for page, link in self.links_to(location):
            url = page.url_of(link)
            return FoundFile(location, partial(self._open_elsewhere, url), link.entry.sha256)
        return None

    def _open_elsewhere(self, url: str) -> Source:
        from wheelmend.store.http import open_url  # A fix of a local file starts without it.

        return open_url(url, self.site.work_dir, is_foreign=True)

    @abstractmethod
    def _lookup(self, location: Location) -> FoundFile | None: ...

    @abstractmethod
    def copies(self, key: str, links: Linked) -> dict[str, Copy]:
        """A file and its sidecar in each store. Neither hash nor METADATA is filled in."""

    @abstractmethod
    def open(self, store: str, file: Revision, links: Linked) -> Source: ...

    def rehash(self, store: str, file: Revision, links: Linked, reporter: Reporter) -> str:
        return sha256_of(self.open(store, file, links), reporter)

    def snapshot(
        self, stores: tuple[str, ...], pages: Pages, copies: dict[str, dict[str, Copy]]
    ) -> Snapshot:
        """Adds what has to be known of the stores themselves."""
        return Snapshot(stores, pages, copies, self.hosts)

    @abstractmethod
    def _names_at(self, prefix: str, suffix: str) -> list[str]:
        """The names that stand between these two in the keys of pages."""

    @abstractmethod
    def _listed(self, folder: str, project: str, version: Version | None) -> list[str]:
        """The keys in a folder that may be the project's files."""

    def page_now(self, key: str, store: str, *, is_list: bool = False) -> StoredPage | None:
        """Reads a page anew. Raises PageError for one in a form that can't be edited."""
        read = read_list if is_list else read_page
        found = self.get(key, store)
        return found and StoredPage(read(key, found.data, store, self.hosts), found.revision)

    def stored(self, key: str, store: str, *, is_list: bool = False) -> StoredPage | None:
        """Like `page_now`, as the page was when it was first read."""
        identity = ("page", key, store, is_list)
        return self._once(identity, lambda: self.page_now(key, store, is_list=is_list))

    def forget(self, page_keys: set[str]) -> None:
        """These pages are read again when they are next needed, and all is worked out anew."""

        def stays(identity: Hashable) -> bool:
            match identity:
                case ("page", key, _, _):
                    return key not in page_keys
                case ("names", str(), str()):
                    return True
            return False

        self._once.keep_only(stays)

    def pages(self, keys: Iterable[str]) -> list[Page]:
        """The primary's pages with these keys, without those that do not exist."""
        found = in_parallel(lambda key: self.stored(key, self.primary), keys)
        return [each.page for each in found if each]

    def in_stores(self, keys: Iterable[str], stores: Sequence[str], read: ReadPage) -> Pages:
        """Reads these pages from each store. Equal copies are parsed only once."""
        pages: Pages = {key: {} for key in keys}
        for held in filter(None, in_parallel(lambda at: read(*at), product(list(pages), stores))):
            page, copies = held.page, pages[held.page.key]
            for equal in (each.page for each in copies.values() if each.page.data == page.data):
                page.share_entries(equal)
            copies[page.store] = held
        return pages

    def own_pages(self, location: Location) -> list[Page]:
        """The existing pages that users of the file's variant install it from."""
        channel = self.site.channel(location.channel)
        return self.pages(channel.own_pages(location.variant, **location.placeholders))

    def variants(self, channel: Channel, project: str, version: Version | None = None) -> list[str]:
        """The channel's variants, without the top level. Some may have no file of the project."""
        found = self._variants(channel, _values(project, version))
        if channel.variant_pattern:
            return found
        are_projects = in_parallel(lambda name: self.is_project_folder(channel, name), found)
        return [name for name, is_one in zip(found, are_projects, strict=True) if not is_one]

    def is_project_folder(self, channel: Channel, name: str) -> bool:
        """Whether a top-level project has its page in the folder that this variant would have."""

        def lists_its_files(key: str) -> bool:
            with suppress(PageError, StoreError):
                held = self.page_now(key, self.primary)
                return bool(held and canonicalize_name(name) in held.page.by_project)
            return False

        keys = channel.pages_in_variant_folder(name)
        return self._once(("is a project", *keys), lambda: any(map(lists_its_files, keys)))

    def _variants(self, channel: Channel, values: dict[str, str]) -> list[str]:
        inner = {root for other in self.site.channels.values() for root in other.roots}
        not_variants = inner - channel.roots | self.site.second_names.keys()
        return sorted(
            name
            for name in set(self._folder_names(channel, values))
            if channel.may_be_variant(name)
            and not any(f"{root}{name}/" in not_variants for root in channel.roots)
        )

    def _folder_names(self, channel: Channel, values: dict[str, str]) -> Iterator[str]:
        """The names that stand where the channel has {variant}."""
        around = (pattern.around("variant", **values) for pattern in channel.patterns)
        for prefix, suffix in dict.fromkeys(filter(None, around)):
            yield from self.names_at(prefix, suffix)

    def names_at(self, prefix: str, suffix: str) -> list[str]:
        return self._once(("names", prefix, suffix), lambda: self._names_at(prefix, suffix))

    def projects(self, channel: Channel, variant: str) -> list[str]:
        """The projects that may have a page in this variant, or are on one that all share."""
        flat = {name for page in self.pages(channel.own_pages(variant)) for name in page.by_project}
        return sorted(self._with_pages(channel, variant) | flat - {""})

    def _with_pages(self, channel: Channel, variant: str) -> set[str]:
        own = [each for each in channel.pages if each.has("variant") and variant != TOP_LEVEL]
        around = filter(None, (p.around("project", variant=variant) for p in own or channel.pages))
        return {canonicalize_name(name) for each in around for name in self.names_at(*each)}

    def project(self, location: Location) -> Project:
        """Every page that could link to this file. A failure to read one is noted, not raised."""
        channels, values = self.site.channels.values(), {"project": location.file.project}
        if any(each.has("folder") for channel in channels for each in channel.pages):
            values["folder"] = location.placeholders["folder"]
        found = self._once(frozenset(values.items()), lambda: self._read_project(values))
        if not (own := self.site.channels.get(location.channel)):
            return found
        # A page that no list shows is still its variant's own.
        keys = set(own.all_pages(location.variant, **location.placeholders)) - found.places.keys()
        more = {key: [PagePlace(own, location.variant)] for key in keys}
        if not more:
            return found
        return self._once(frozenset(more), lambda: found.with_more(self.read(more)))

    def _read_project(self, values: dict[str, str]) -> Project:
        places: Places = {}
        unlisted: dict[tuple[str, str], WheelmendError] = {}

        def keys_on(channel: Channel) -> dict[str, str]:
            try:
                return self._keys_on(channel, values)
            except StoreError as error:
                unlisted[self.primary, min(channel.roots)] = error
                return {}

        channels = self.site.channels.values()
        for channel, keys in zip(channels, in_parallel(keys_on, channels), strict=True):
            for key, variant in keys.items():
                places.setdefault(key, []).append(PagePlace(channel, variant))
        return self.read(places).with_more(Project({}, {}, unlisted))

    def _keys_on(
        self, channel: Channel, values: dict[str, str], variants: Iterable[str] = ()
    ) -> dict[str, str]:
        """The pages that have these values, for every variant and version, with their variants."""

        def versions_in(**known: str) -> Iterator[dict[str, str]]:
            around = filter(None, (each.around("version", **known) for each in channel.pages))
            names = (name for each in around for name in self.names_at(*each))
            return (known | {"version": each} for each in names if _LIKE_A_VERSION.match(each))

        keys: dict[str, str] = {}
        for known in (values, *versions_in(**values)):
            found = self._variants(channel, known) if channel.has_variant_pages else ()
            for variant in (*filter(channel.may_be_variant, variants), *found, TOP_LEVEL):
                in_variant = versions_in(**values, variant=variant)
                for filled in (known | {"variant": variant}, *in_variant):
                    keys |= dict.fromkeys(channel.own_pages(**filled), variant)
        return keys

    def read(self, places: Places, *, keep: bool = True) -> Project:
        """Reads these pages from every store. A failure is noted, and not raised."""
        unreadable: dict[tuple[str, str], WheelmendError] = {}

        def read(key: str, store: str) -> StoredPage | None:
            is_kept = keep or places[key][0].channel.is_flat(key)
            try:
                return self.stored(key, store) if is_kept else self.page_now(key, store)
            except (StoreError, PageError) as error:
                unreadable[store, key] = error
                return None

        pages = self.in_stores(places, self.stores, read)
        return Project({key: held for key, held in pages.items() if held}, places, unreadable)

    def page_keys(
        self, channel: Channel, project: str, variants: Iterable[str], versions: Iterable[str]
    ) -> dict[str, str]:
        """A project's pages on one channel, with their variants. It also tries the given ones."""
        values = (_values(project, each) for each in (None, *map(Version, versions)))
        return {k: v for each in values for k, v in self._keys_on(channel, each, variants).items()}

    def all_projects(self, channel: Channel, variants: Iterable[str]) -> set[str]:
        """Those with a page of their own, in these variants or in any that can be found."""
        names = {TOP_LEVEL, *variants, *self.variants(channel, "")}
        return set().union(*in_parallel(lambda each: self._with_pages(channel, each), names))

    def held(self, project: str, linked: Iterable[str]) -> set[str]:
        """The project's files that it knows of without a link, and beside these linked ones."""
        return set()

    def files(
        self,
        channel: Channel,
        variant: str,
        project: str,
        version: Version | None = None,
        *,
        of_any_version: bool = False,
    ) -> list[Location]:
        """The project's files in a variant: those in its folder, and those that its pages list.

        With `version` it has all of that version, however spelled, and may have others too.
        """
        values, hint = _values(project, version), None if of_any_version else version
        pages = self.pages(channel.own_pages(variant, **values))
        linked = {link.key for page in pages for link in page.links(hint) if link.key}
        folder = channel.wheels.fill(variant=variant, **values) if channel.wheels else None
        stored: set[str] = set()
        # Where all variants share a folder, only the pages tell them apart.
        if folder is not None and (variant == TOP_LEVEL or channel.has_variant_folders):
            where = (folder, project, hint)
            stored = set(self._once(where, lambda: self._listed(*where)))
        found = [
            Location(channel.name, owner, key)
            for key in sorted(linked | stored)
            if (name := file_name(key)) and name.project == project and name.kind != "signature"
            if (owner := self.variant_of(key, channel, variant))
        ]
        return [at for at in found if at.key in linked or not self._is_of_another_channel(at)]

    def any_file(self, channel: Channel, project: str) -> str | None:
        """The key of one of the project's files in any variant, if the channel has one."""
        variants = [*self.variants(channel, project), TOP_LEVEL]
        found = in_parallel(lambda each: self.files(channel, each, project), variants)
        return next((files[0].key for files in found if files), None)

    def elsewhere(
        self, channel: Channel, variant: str, project: str, version: Version | None = None
    ) -> list[Location]:
        """Like `files`, for those that the variant's pages link to on other hosts."""
        pages = self.pages(channel.own_pages(variant, **_values(project, version)))
        links = (link for page in pages for link in page.links(version) if not link.key)
        keys = sorted({link.file_key for link in links if link.file_key})
        named = (key for key in keys if (name := file_name(key)) and name.project == project)
        return [Location(channel.name, variant, key) for key in named]

    def wheels(
        self, channel: Channel, variant: str, project: str, version: Version | None = None
    ) -> list[Location]:
        """Those of `files` that are wheels."""
        return [each for each in self.files(channel, variant, project, version) if each.is_wheel]

    def variant_of(self, key: str, channel: Channel, variant: str) -> str | None:
        """The variant of a file that this variant has. None if its pages only show it too.

        The top level's pages show every variant's files, and a variant's may show the top level's.
        """
        holder = self.site.holder_of(key, channel)
        if not (holder.has_variant_folders and channel.has_variants):
            return variant
        own = holder.variant_at(key)
        is_shown = own == TOP_LEVEL and channel.settings.top_level_everywhere
        is_borrowed = own and variant != TOP_LEVEL and channel.has_variant_pages and not is_shown
        if own != variant and not is_borrowed:
            return None
        return own if own and holder is channel and own != TOP_LEVEL else variant

    def _is_of_another_channel(self, location: Location) -> bool:
        """In a folder that channels share, a file is on those that list it."""
        channel = self.site.channel(location.channel)
        if sum(each.wheels == channel.wheels for each in self.site.channels.values()) == 1:
            return False
        listing = {place.channel.name for place in self.project(location).places_of(location.key)}
        return bool(listing) and channel.name not in listing

    def is_immutable(self, location: Location) -> bool:
        """Whether its channel is, or any one whose pages link to it."""
        places = () if location.is_elsewhere else self.project(location).places_of(location.key)
        names = {each.channel.name for each in places}
        immutable = (each.name for each in self.site.channels.values() if each.settings.immutable)
        return not {location.channel, *names}.isdisjoint(immutable)

    def second_names_of(self, location: Location) -> list[Location]:
        """The listed files that are symbolic links to this one. Only a store can tell."""
        return []

    def links_to(self, location: Location) -> Linked:
        """The links to a file on its own pages."""
        pages = self.own_pages(location)
        return [(page, link) for page in pages for link in page.links_to(location.key)]

    def links_in_place_of(self, location: Location) -> Linked:
        """For a file that its own pages do not list: their links to other files of its name."""
        with suppress(PageError):  # A command that only reads the wheel does not need the page.
            pages = () if self.links_to(location) else self.own_pages(location)
            return [(page, link) for page in pages for link in page.links_called(location)]
        return []


def _values(project: str, version: Version | None) -> dict[str, str]:
    values = {"project": project, "version": version.public if version else ""}
    return {name: value for name, value in values.items() if value}
