"""Tells which wheels a channel has: from the primary store, or else from the public index."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from urllib.parse import urljoin

from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmend.errors import UsageError
from wheelmend.index.links import Hosts, page_url
from wheelmend.index.name_list import names_on
from wheelmend.index.page import Link, Page, PageError
from wheelmend.site.channel import Channel, Location, placeholders
from wheelmend.site.site import Site
from wheelmend.store.base import Revision
from wheelmend.threads import in_parallel
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.source import Source
from wheelmend.wheel.variant import TOP_LEVEL


@dataclass(frozen=True)
class FoundWheel:
    """A wheel that can be read."""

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


def wheel_name(key: str) -> WheelName | None:
    """Parses the file name at the end of a key. None if it is not a wheel's."""
    with suppress(UsageError):
        return WheelName.parse(key.rpartition("/")[2]) if key.endswith(".whl") else None
    return None


class Catalog(ABC):
    """Finds a site's wheels, by following links and by listing the channel's folders."""

    where: str
    """The URL of the root, for messages."""

    def __init__(self, site: Site) -> None:
        self.site, self._hosts = site, Hosts.of(site)
        self._pages: dict[str, Page | None] = {}
        self._variants: dict[tuple[str, ...], set[str]] = {}
        self._reading: dict[object, threading.Lock] = {}

    @abstractmethod
    def read(self, key: str) -> bytes | None:
        """A small file, or None."""

    @abstractmethod
    def _names_at(self, prefix: str, suffix: str) -> list[str]:
        """The names that stand between these two in the keys of pages."""

    @abstractmethod
    def _listed(self, folder: str, project: str, version: Version | None) -> list[str]:
        """The keys in a folder that may be the project's wheels."""

    @abstractmethod
    def _folder_names(self, channel: Channel, values: dict[str, str]) -> Iterator[str]:
        """The names that stand where the channel has {variant}."""

    @abstractmethod
    def lookup(self, location: Location) -> FoundWheel | None:
        """Finds the wheel at this location. None if there is none."""

    def page(self, key: str) -> Page | None:
        """The primary's page. It is read once."""
        from wheelmend.index.encodings import read_page  # A fix of a local file starts without it.

        with self._reading.setdefault(key, threading.Lock()):
            if key not in self._pages:
                data, store = self.read(key), self.site.settings[0].name
                self._pages[key] = (
                    None if data is None else read_page(key, data, store, self._hosts)
                )
        return self._pages[key]

    def pages(self, keys: list[str]) -> list[Page]:
        """Reads the pages with these keys, and leaves out those that do not exist."""
        return list(filter(None, in_parallel(self.page, keys)))

    def own_pages(self, location: Location) -> list[Page]:
        """The existing pages that users of the wheel's variant install it from."""
        channel = self.site.channel(location.channel)
        values = placeholders(location.name) | {"folder": location.folder.rstrip("/")}
        return self.pages(channel.own_pages(location.variant, **values))

    def variants(self, channel: Channel, project: str, version: Version | None = None) -> list[str]:
        """The channel's variants, without the top level. Some may have no wheel of the project."""
        values = _values(project, version)
        identity = (channel.name, *values.values())
        with self._reading.setdefault(identity, threading.Lock()):
            if identity not in self._variants:
                self._variants[identity] = set(self._folder_names(channel, values))
        inner = {root for other in self.site.channels.values() for root in other.roots}
        return sorted(
            name
            for name in self._variants[identity]
            if channel.may_be_variant(name)
            and not any(f"{root}{name}/" in inner - channel.roots for root in channel.roots)
        )

    def projects(self, channel: Channel, variant: str) -> list[str]:
        """The projects that may have a page in this variant."""
        own = [each for each in channel.pages if each.has("variant") and variant != TOP_LEVEL]
        around = filter(
            None, (each.around("project", variant=variant) for each in own or channel.pages)
        )
        names = {name for each in dict.fromkeys(around) for name in self._names_at(*each)}
        for page in self.pages(channel.own_pages(variant)):  # One page for all projects.
            names |= {n.project for k in page.links() if (n := wheel_name(k.entry.filename))}
        return sorted(set(map(canonicalize_name, names)))

    def wheels(
        self, channel: Channel, variant: str, project: str, version: Version | None = None
    ) -> list[Location]:
        """The project's wheels in a variant.

        With `version`, it has all that spell that version in a usual way, and may have others too.
        """
        return self._wheels(channel, variant, project, version, version)

    def all_wheels(
        self, channel: Channel, variant: str, project: str, version: Version
    ) -> list[Location]:
        """The wheels of any version, from the pages and folders that would hold this version."""
        return self._wheels(channel, variant, project, version, None)

    def _wheels(
        self,
        channel: Channel,
        variant: str,
        project: str,
        version: Version | None,
        hint: Version | None,
    ) -> list[Location]:
        values = _values(project, version)
        folder = channel.wheels.fill(variant=variant, **values) if channel.wheels else None
        # Where all variants share a folder, only the pages tell them apart.
        is_own_folder = variant == TOP_LEVEL or (channel.wheels and channel.wheels.has("variant"))
        keys = self._listed(folder, project, hint) if folder is not None and is_own_folder else []
        for page in self.pages(channel.own_pages(variant, **values)):
            linked = filter(None, (link.key for link in page.links(hint)))
            keys += [key for key in linked if self._belongs(key, channel, variant)]
        names = ((key, wheel_name(key)) for key in sorted(set(keys)))
        return [
            Location(channel.name, variant, key)
            for key, name in names
            if name and name.project == project
        ]

    def _belongs(self, key: str, channel: Channel, variant: str) -> bool:
        """A page may also list the wheels of other variants, and of other channels."""
        own = channel.variant_at(key)
        holder = self.site.channel_at(key)
        if holder and channel.wheels and holder.wheels != channel.wheels:
            return False
        has_folders = channel.wheels is not None and channel.wheels.has("variant")
        return own == variant or not has_folders

    def links_to(self, location: Location) -> list[tuple[Page, Link]]:
        """The links to a wheel on its own pages."""
        pages = self.own_pages(location)
        return [(page, link) for page in pages for link in page.links_to(location.key)]

    def links_in_place_of(self, location: Location) -> list[tuple[Page, Link]]:
        """For a wheel that its own pages do not list: their links to other files of its name."""
        try:
            if self.links_to(location):
                return []
        except PageError:  # A command that only reads the wheel does not need the page.
            return []
        return [
            (page, link)
            for page in self.own_pages(location)
            for link in page.links(location.name.parsed_version)
            if link.entry.filename == location.filename
        ]


def _values(project: str, version: Version | None) -> dict[str, str]:
    return {"project": project} | ({"version": version.public} if version else {})


class StoreCatalog(Catalog):
    """Reads the primary store."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._store = site.primary
        self.where = self._store.url("")

    def read(self, key: str) -> bytes | None:
        document = self._store.get(key)
        return document.data if document else None

    def _listed(self, folder: str, project: str, version: Version | None) -> list[str]:
        # A folder can hold 100,000 keys, and a project's name in any letter case. Listings that
        # stop at the first hyphen give each spelling that occurs.
        def spellings(letter: str) -> list[str]:
            return self._store.listing(folder + letter, "-").groups

        # A channel's root has many folders below it, which the first letter mostly rules out.
        is_root = any(folder in channel.roots for channel in self.site.channels.values())
        letters = dict.fromkeys((project[:1], project[:1].upper()) if is_root else [""])
        starts = [
            start
            for groups in in_parallel(spellings, letters)
            for start in groups
            if canonicalize_name(start[len(folder) : -1]) == project
        ]
        digits = re.sub(r"(\.0)+$", "", version.base_version) if version else ""
        return [key for start in starts for key in self._store.listing(start + digits).files]

    def _folder_names(self, channel: Channel, values: dict[str, str]) -> Iterator[str]:
        around = (pattern.around("variant", **values) for pattern in channel.patterns)
        for prefix, suffix in dict.fromkeys(filter(None, around)):
            yield from self._names_at(prefix, suffix)

    def _names_at(self, prefix: str, suffix: str) -> list[str]:
        listing = self._store.listing(prefix)
        keys = (key for key in (*listing.files, *listing.groups) if key.endswith(suffix))
        return list(filter(None, (key[len(prefix) : len(key) - len(suffix)] for key in keys)))

    def lookup(self, location: Location) -> FoundWheel | None:
        revision = self._store.head(location.key)
        if revision is None:
            return None
        linked = () if revision.sha256 else self.links_to(location)
        sha256 = revision.sha256 or next(filter(None, (k.entry.sha256 for _, k in linked)), None)
        return FoundWheel(location, partial(self._store.open, revision), sha256, revision)


class PublicCatalog(Catalog):
    """Reads the public URL, with no credentials. It knows only the wheels that have a link."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.where = f"{site.public_url}/"

    def read(self, key: str) -> bytes | None:
        from wheelmend.store.http import fetch

        fetched = fetch(page_url(self.site.public_url, key))
        return fetched[0] if fetched else None

    def _listed(self, folder: str, project: str, version: Version | None) -> list[str]:
        return []

    def _names_at(self, prefix: str, suffix: str) -> list[str]:
        above = self.read(key := f"{prefix}index.html") if suffix == "/" else None
        return names_on(key, above) if above else []

    def _folder_names(self, channel: Channel, values: dict[str, str]) -> Iterator[str]:
        for page in self.pages(channel.own_pages(TOP_LEVEL, **values)):
            variants = (channel.variant_at(link.key) for link in page.links() if link.key)
            yield from (each for each in variants if each and each != TOP_LEVEL)

    def lookup(self, location: Location) -> FoundWheel | None:
        from wheelmend.store.http import open_url

        for page, link in self.links_to(location):
            base = urljoin(page_url(self.site.public_url, page.key), page.base)
            opener = partial(open_url, urljoin(base, link.entry.url), self.site.work_dir)
            return FoundWheel(location, opener, link.entry.sha256)
        return None
