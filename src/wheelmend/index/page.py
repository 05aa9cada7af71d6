"""A page of an index, in whichever encoding. It is read once, edited, and rendered."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Self
from urllib.parse import unquote, urlsplit

from packaging.version import InvalidVersion, Version

from wheelmend.errors import WheelmendError
from wheelmend.index.entry import Entry
from wheelmend.index.links import Destination, Hosts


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

    @property
    def key(self) -> str | None:
        return self.destination and self.destination.key


@dataclass(frozen=True)
class Edit:
    """Changes `link` to `entry`. With no link the entry is added, and with no entry it goes."""

    link: Link | None
    entry: Entry | None
    like: Link | None = None
    """The link whose form an added entry takes."""
    spellings: tuple[bytes, ...] = ()
    """How the file's links were once written. One that says just what `entry` does is reused."""


@lru_cache(maxsize=256)
def _spellings(public_version: str) -> re.Pattern[bytes]:
    version = Version(public_version)
    digits = re.sub(r"(\.0)+$", "", ".".join(map(str, version.release)))
    suffix = version.public.removeprefix(version.base_version)
    start = "" if version.epoch else "-"
    return re.compile(rf"{start}{re.escape(digits)}(?:\.0)*{re.escape(suffix)}[^.\w]".encode())


def filename_in(url: str) -> str:
    """The file name that installers take from a link."""
    return unquote(urlsplit(url).path.rpartition("/")[2])


def hashes_in(fragment: str) -> dict[str, str]:
    """The hash that pip takes from what follows a URL's `#`, if there is one."""
    digest = re.search(r"(?:^|&)(md5|sha\w+|blake2\w+)=([^&]*)", fragment)
    return {digest[1]: digest[2].lower()} if digest else {}


def upload_time() -> str:
    """Now, as PEP 700 writes it."""
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}Z"


class Page(ABC):
    """A project's index page. Links are parsed on demand, since it may have very many."""

    content_type: str
    base = ""
    """The URL that relative links start at, if it is not the page's own."""

    def __init__(self, key: str, data: bytes, store: str, hosts: Hosts) -> None:
        self.key, self.data, self.store, self.hosts = key, data, store, hosts
        self._entries: dict[int, Entry | None] = {}
        self._links: dict[int, Link | None] = {}
        self._by_version: dict[re.Pattern[bytes] | None, dict[str | None, list[Link]]] = {}

    @abstractmethod
    def positions(self, holding: re.Pattern[bytes] | None = None) -> Iterable[int]:
        """The positions of the entries, in order.

        With `holding`, those whose text lacks that pattern may be left out.
        """

    @abstractmethod
    def _entry(self, position: int) -> Entry | None:
        """None for something that only looks like an entry."""

    @abstractmethod
    def spelling(self, link: Link) -> bytes:
        """The link as it is written, with all that an `Entry` leaves out."""

    @abstractmethod
    def render(self, edits: Iterable[Edit]) -> bytes:
        """The page with these edits, in its own form."""

    def in_store(self, store: str) -> Self:
        """The same page, as a copy in another store would be read."""
        twin = type(self)(self.key, self.data, store, self.hosts)
        twin._entries = self._entries
        return twin

    def link_at(self, position: int) -> Link | None:
        """The link at a position. None for something that only looks like a link."""
        if position not in self._links:
            entry = self._entries[position] = self._entries.get(position) or self._entry(position)
            self._links[position] = Link(entry, self.follow(entry.url), position) if entry else None
        return self._links[position]

    def follow(self, url: str) -> Destination | None:
        """Where a link on this page leads. None if it leaves the site."""
        return self.hosts.follow(self.store, self.key, self.base, url)

    def links(self, version: Version | None = None) -> list[Link]:
        """The page's links.

        With `version`, links of other versions may be left out, as may those that spell it in an
        unusual way.
        """
        groups = self._grouped(_spellings(version.public) if version else None)
        found = (link for group in groups.values() for link in group)
        return sorted(found, key=lambda link: link.position)

    def links_to(self, key: str) -> list[Link]:
        """The links that lead to this key, in any of the site's stores."""
        filename = key.rpartition("/")[2]
        try:
            pattern = _spellings(filename.split("-")[1].partition("+")[0])
        except (IndexError, InvalidVersion):
            return self._grouped(None).get(key, [])
        is_quick = None not in self._by_version and pattern.search(filename.encode())
        return self._grouped(pattern if is_quick else None).get(key, [])

    def any_wheel_link(self) -> Link | None:
        """The last link to one of the site's own wheels."""
        links = map(self.link_at, reversed(list(self.positions())))
        return next((link for link in links if link and (link.key or "").endswith(".whl")), None)

    def _grouped(self, pattern: re.Pattern[bytes] | None) -> dict[str | None, list[Link]]:
        if pattern not in self._by_version:
            groups: dict[str | None, list[Link]] = {}
            for link in filter(None, map(self.link_at, self.positions(pattern))):
                groups.setdefault(link.key, []).append(link)
            self._by_version[pattern] = groups
        return self._by_version[pattern]
