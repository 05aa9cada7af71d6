"""A page of an index, in whichever encoding. It is read once, edited, and rendered."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self
from urllib.parse import unquote, urljoin, urlsplit

from msgspec import Struct
from packaging.version import Version

from wheelmend.errors import WheelmendError
from wheelmend.index.entry import Entry
from wheelmend.index.links import Destination, Hosts, url_as_key
from wheelmend.site.channel import Location
from wheelmend.site.file_name import file_name, project_of

_PLAIN_WHEEL = re.compile(r"(?:[\w.+!-]|%2[1Bb])++(?<=\.whl)", re.ASCII)


class PageError(WheelmendError):
    """The page is in a form that wheelmend can't edit."""

    def __init__(self, key: str, reason: str) -> None:
        super().__init__(
            f"The page {key} {reason}.",
            "wheelmend edits PEP 503 pages in HTML and PEP 691 pages in JSON, stored without "
            'compression. Take this one out of "pages" in the site file, and let its generator '
            "rewrite it.",
        )


@dataclass(frozen=True, eq=False, slots=True)
class Link:
    """An entry where it stands on a page."""

    entry: Entry
    destination: Destination | None
    """None if it leads off the site."""
    position: int
    file_key: str | None
    """The `Location.key` of its file, on the site or on another host."""

    @property
    def key(self) -> str | None:
        """None if it leads off the site."""
        return self.destination and self.destination.key


class Written(Struct, frozen=True, omit_defaults=True):
    """A link as it once stood on a page. Run records keep it."""

    entry: Entry
    spelling: bytes = b""
    """Its tag, or its JSON, with all that an `Entry` leaves out."""
    frame: tuple[bytes, bytes] = (b"", b"")
    """The markup before and after the tag that goes when the link goes."""
    place: int | None = None
    """The offset of that markup, or the index among the JSON files."""
    digest: str = ""
    """Of the whole page, by which a page that is back as it was can be told."""
    is_name: bool = False
    """Whether it is of a list of projects."""


@dataclass(frozen=True)
class Edit:
    """Changes `link` to `entry`. With no link the entry is added, and with no entry it goes."""

    link: Link | None
    entry: Entry | None
    like: Link | None = None
    """The link whose form an added entry takes."""
    once: Written | None = None
    """How the link once stood. Its form and its place are taken again where they still fit."""


@lru_cache(maxsize=256)
def spellings_of(public_version: str) -> re.Pattern[bytes]:
    """Matches every spelling of the version in a file name, and little else."""
    version = Version(public_version)
    numbers = re.sub(r"(\.0)+$", "", ".".join(map(str, version.release)))
    start = "0*" if version.epoch else "-[vV]?(?:0+(?:!|%21))?0*"
    release = start + numbers.replace(".", r"\.0*") + r"(?:\.0+)*"
    suffix = re.findall(r"\d+", version.public.removeprefix(version.base_version))
    if not suffix:
        return re.compile(rf"{release}(?:[^.\w]|\.[tz])".encode())
    last = f"[\\w.]{{0,40}}?{suffix[-1]}" if int(suffix[-1]) else ""
    return re.compile(rf"{release}[._]?[a-zA-Z]{last}".encode())


def digest_of(data: bytes) -> str:
    """A short hash of a page."""
    return hashlib.sha256(data).hexdigest()[:16]


def _is_type_for(content_type: str, *, is_json: bool) -> bool:
    simple = "application/vnd.pypi.simple.v1+"
    accepted = [f"{simple}json"] if is_json else ["text/html", f"{simple}html"]
    return content_type.partition(";")[0].strip().lower() in accepted


def is_served_right(content_type: str, start: bytes) -> bool:
    """Whether installers can read a page that starts so, and is served with this Content-Type."""
    return _is_type_for(content_type, is_json=start.lstrip().startswith(b"{"))


def filename_in(url: str) -> str:
    """The file name that installers take from a link."""
    return unquote(urlsplit(url).path.rpartition("/")[2])


def hashes_in(fragment: str) -> dict[str, str]:
    """The hash that pip takes from what follows a URL's `#`, if there is one."""
    digest = re.search(r"(?:^|&)(md5|sha\w+|blake2\w+)=([^&]*)", fragment)
    return {digest[1]: digest[2].lower()} if digest else {}


class _Group(NamedTuple):
    links: list[Link]
    keys: dict[str | None, list[Link]]
    names: dict[str, list[Link]]


class Page(ABC):
    """A project's index page. Links are parsed on demand, since it may have very many."""

    content_type: str
    base = ""
    """The URL that relative links start at, if it is not the page's own."""
    needs_sizes = False
    is_generated = False
    """Whether wheelmend writes all of it."""

    def __init__(self, key: str, data: bytes, store: str, hosts: Hosts) -> None:
        self.key, self.data, self.store, self.hosts = key, data, store, hosts
        self._entries: dict[int, Entry | None] = {}
        self._links: dict[int, Link | None] = {}
        self._folders: dict[str, Destination | None] = {}
        self._by_version: dict[re.Pattern[bytes] | None, _Group] = {}
        self.derived: dict[tuple[str, str], Page] = {}
        """By store and key: the pages that were made from it. Each of its files may ask."""

    def may_have_type(self, content_type: str) -> bool:
        """Whether installers can read it if it is served with this Content-Type."""
        return _is_type_for(content_type, is_json=self.content_type.endswith("json"))

    @abstractmethod
    def positions(self, holding: re.Pattern[bytes] | None = None) -> Iterable[int]:
        """The positions of the entries, in order.

        With `holding`, those whose text lacks that pattern may be left out.
        """

    @abstractmethod
    def _entry(self, position: int) -> Entry | None:
        """None for something that only looks like an entry."""

    @abstractmethod
    def written(self, link: Link) -> Written:
        """All that it takes to bring the link back byte for byte."""

    @abstractmethod
    def _hashed_positions(self) -> Iterable[int]:
        """At least those of the entries that have a hash."""

    @abstractmethod
    def render(self, edits: Iterable[Edit]) -> bytes:
        """The page with these edits, in its own form."""

    def in_store(self, store: str) -> "Page":
        """The same page, as a copy in another store would be read."""
        if (store, self.key) not in self.derived:
            copy = type(self)(self.key, self.data, store, self.hosts)
            copy.share_entries(self)
            self.derived[store, self.key] = copy
        return self.derived[store, self.key]

    def share_entries(self, equal: "Page") -> None:
        """Saves parsing what a page with the same bytes has parsed."""
        self._entries = equal._entries

    def with_data(self, data: bytes) -> Self:
        """The page as it reads once these bytes are written."""
        return type(self)(self.key, data, self.store, self.hosts)

    def link_at(self, position: int) -> Link | None:
        """The link at a position. None for something that only looks like a link."""
        if position not in self._links:
            entry = self._entries[position] = self._entries.get(position) or self._entry(position)
            self._links[position] = self._link(entry, position) if entry else None
        return self._links[position]

    def _link(self, entry: Entry, position: int) -> Link:
        found = self.follow(entry.url)
        return Link(entry, found, position, found.key if found else self.file_key_of(entry.url))

    def file_key_of(self, url: str) -> str | None:
        """The `Location.key` of the file that a link on this page leads to."""
        if found := self.follow(url):
            return found.key
        with suppress(ValueError):
            return url_as_key(urljoin(self.base, url))
        return None

    def follow(self, url: str) -> Destination | None:
        """Where a link on this page leads. None if it leaves the site."""
        folder = url[: url.rfind("/") + 1]
        if "?" in folder or not _PLAIN_WHEEL.fullmatch(url, len(folder)):
            return self.hosts.follow(self.store, self.key, self.base, url)
        if folder not in self._folders:  # Thousands of links lead to a few folders.
            self._folders[folder] = self.hosts.follow(self.store, self.key, self.base, f"{folder}_")
        beside = self._folders[folder]
        return beside and Destination(beside.store, beside.key[:-1] + unquote(url[len(folder) :]))

    def url_of(self, link: Link, page_url: str = "") -> str:
        """Where a link leads. One to another host needs no URL of the page."""
        return urljoin(urljoin(page_url, self.base), link.entry.url)

    def links(self, version: Version | None = None) -> list[Link]:
        """The page's links. With `version`, links of other versions may be left out."""
        return self._grouped(spellings_of(version.public) if version else None).links

    def links_to(self, key: str) -> list[Link]:
        """The links that lead to this key, in any of the site's stores or on another host."""
        return self._grouped(self._pattern_for(key)).keys.get(key, [])

    def links_called(self, location: Location) -> list[Link]:
        """The links that have this file's name, wherever they lead."""
        return self._grouped(self._pattern_for(location.key)).names.get(location.filename, [])

    def namesakes_elsewhere(self, location: Location) -> list[Link]:
        """Those of them that lead to a file on another host."""
        return [link for link in self.links_called(location) if link.file_key and not link.key]

    def _pattern_for(self, key: str) -> re.Pattern[bytes] | None:
        name = None if None in self._by_version else file_name(key)
        return spellings_of(name.version.public) if name else None

    def each_link(self) -> Iterator[Link]:
        """Parses them one by one, for a caller that may stop early."""
        return filter(None, map(self.link_at, self.positions()))

    @cached_property
    def by_project(self) -> dict[str, list[Link]]:
        """All its links. Those whose names tell no project are under the empty name."""
        found: dict[str, list[Link]] = {}
        for link in self.links():
            found.setdefault(project_of(link.entry.filename), []).append(link)
        return found

    @cached_property
    def filenames(self) -> frozenset[str]:
        return frozenset(link.entry.filename for link in self.each_link())

    @property
    def is_empty(self) -> bool:
        return not self.positions()

    @cached_property
    def has_hashes(self) -> bool:
        """Whether any link to one of the site's own files has a hash."""
        links = map(self.link_at, self._hashed_positions())
        return any(link and link.key and link.entry.hashes for link in links)

    @cached_property
    def has_upload_times(self) -> bool:
        return any(link.entry.upload_time for link in self.each_link())

    @cached_property
    def digest(self) -> str:
        return digest_of(self.data)

    @cached_property
    def any_wheel_link(self) -> Link | None:
        """The last link to one of the site's own wheels."""
        links = map(self.link_at, reversed(list(self.positions())))
        return next((link for link in links if link and (link.key or "").endswith(".whl")), None)

    def _grouped(self, pattern: re.Pattern[bytes] | None) -> _Group:
        if pattern not in self._by_version:
            group = _Group(list(filter(None, map(self.link_at, self.positions(pattern)))), {}, {})
            for link in group.links:
                group.keys.setdefault(link.file_key, []).append(link)
                group.names.setdefault(link.entry.filename, []).append(link)
            self._by_version[pattern] = group
        return self._by_version[pattern]
