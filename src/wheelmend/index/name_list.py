"""A page that lists names, not files: the projects of a variant, or the variants of a channel.

Its entries have a name in place of a file name, so that it is edited as any other page is.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

from msgspec import Struct
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from wheelmend.index.entry import Entry
from wheelmend.index.html_page import HtmlPage
from wheelmend.index.json_page import JsonPage
from wheelmend.index.page import Link, Page, Written
from wheelmend.site.channel import Channel

_LINK = re.compile(r"(.*?/)??([^/]+?)(/(?:index\.\w+)?)?")


class Mention(Struct, frozen=True):
    """A project's or a variant's name on the list above its page."""

    page: str
    name: str
    below: str
    """The page that the name leads to. It is listed for as long as that exists."""


def mentions_of(channel: Channel, key: str) -> Iterator[Mention]:
    """The names that the lists above a page must hold, the nearest first.

    For `simple/cpu/torch/`, `simple/cpu/` must name torch and `simple/` must name cpu.
    """
    fitting = (p for p in channel.pages if p.match(key) and "{" not in p.text.rpartition("/")[2])
    *folders, leaf = key.split("/")
    levels = next((pattern.text.split("/")[:-1] for pattern in fitting), [])
    if len(folders) < len(levels):  # The top level has no folder for its variant.
        levels = [each for each in levels if each != "{variant}"]
    while levels and levels.pop() in ("{project}", "{variant}"):
        name, below = folders.pop(), key
        if key := "/".join([*folders, leaf]):
            yield Mention(key, name, below)


def _name_in(url: str) -> str:
    found = _LINK.fullmatch(url)
    is_name = found and found[2] not in (".", "..") and not found[2].endswith((".whl", ".html"))
    return unquote(found[2]) if found and is_name else ""


class NameList(Page):
    """What the two encodings of a list share."""

    @cached_property
    def named(self) -> dict[str, list[Link]]:
        """Its links, by the normalized name that each has."""
        found: dict[str, list[Link]] = {}
        for link in self.each_link():
            found.setdefault(canonicalize_name(link.entry.filename), []).append(link)
        return found

    def each_link(self) -> Iterator[Link]:
        return (link for link in super().each_link() if link.entry.filename)

    @cached_property
    def by_project(self) -> dict[str, list[Link]]:
        return {}

    @property
    def is_empty(self) -> bool:
        return not self.named

    def written(self, link: Link) -> Written:
        return replace(super().written(link), is_name=True)  # type: ignore[safe-super]

    def links_named(self, name: str) -> list[Link]:
        return self.named.get(canonicalize_name(name), [])

    def entry_for(self, name: str) -> tuple[Entry, Link | None]:
        """An entry for one more name, and a link with the most common form, which it takes."""
        forms: dict[tuple[str, str], list[Link]] = {}
        for link in self.each_link():
            if found := _LINK.fullmatch(link.entry.url):
                forms.setdefault((found[1] or "", found[3] or ""), []).append(link)
        start, end = max(
            forms, key=lambda form: (len(forms[form]), -len(form[0])), default=("", "/")
        )
        return Entry(name, f"{start}{quote(name)}{end}"), forms[start, end][-1] if forms else None


class HtmlList(NameList, HtmlPage):
    """A list in HTML."""

    def _entry(self, position: int) -> Entry | None:
        entry = super()._entry(position)
        return entry and replace(entry, filename=_name_in(entry.url))

    def _order(self, url: str) -> str:
        return _name_in(url)


class JsonList(NameList, JsonPage):
    """A list in JSON (PEP 691)."""

    _LISTED = "projects"

    def _as_files(self) -> list[dict[str, Any]]:
        return [
            {"filename": each["name"], "url": f"{quote(each['name'])}/"} for each in self._files
        ]

    def _changed(self, file: dict[str, Any], old: Entry, new: Entry) -> dict[str, Any]:
        return file if old == new else {"name": new.filename}
