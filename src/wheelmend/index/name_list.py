"""A page that lists names, not files: the projects of a variant, or the variants of a channel."""

import html
import json
import re
from typing import Any
from urllib.parse import quote

from packaging.utils import canonicalize_name

from wheelmend.index.html_page import HtmlPage
from wheelmend.index.links import Hosts
from wheelmend.index.page import Edit, PageError

EMPTY_HTML = b"<!DOCTYPE html>\n<html>\n  <body>\n  </body>\n</html>\n"
EMPTY_JSON = b'{"meta": {"api-version": "1.0"}, "projects": []}'
_LINK = re.compile(r"(.*?/)??([^/]+?)(/(?:index\.\w+)?)?")


def _is_json(data: bytes) -> bool:
    return data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")


def _projects(key: str, data: bytes) -> tuple[dict[str, Any], list[str]]:
    try:
        document = json.loads(data)
        return document, [str(each["name"]) for each in document["projects"]]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise PageError(key, "is not a list of projects") from None


class _HtmlList(HtmlPage):
    def __init__(self, key: str, data: bytes) -> None:
        if b"\0" in data[:64]:
            raise PageError(key, "is compressed, or is not UTF-8 text")
        super().__init__(key, data, "", Hosts())
        self.named = [
            (found[2], link)
            for link in self.links()
            if (found := _LINK.fullmatch(link.entry.url)) and found[2] not in (".", "..")
            if not found[2].endswith((".whl", ".html"))
        ]

    def without(self, name: str) -> bytes:
        gone = (link for each, link in self.named if canonicalize_name(each) == name)
        return self.render(Edit(link, None) for link in gone)

    def with_name(self, name: str) -> bytes:
        """In the form of the link that it comes before, or else of the last."""
        text = html.escape(name).encode()
        if not self.named:
            place = self._end_of_body()
            item = b'    <a href="%s/">%s</a><br/>\n' % (quote(name).encode(), text)
            return self.data[:place] + item + self.data[place:]
        later = [each for each in self.named if each[0] > name]
        other, like = later[0] if later else self.named[-1]
        before, _, after = like.entry.url.rpartition(other)
        url = html.escape(before + quote(name) + after).encode()
        start, stop = self._item(like)
        link = b'<a href="%s">%s</a>' % (url, text)
        anchor = re.compile(rb"(?is)<a\s.*?(</a\s*>|\Z)")
        item = anchor.sub(lambda _: link, self.data[start:stop], count=1)
        place = start if later else stop
        return self.data[:place] + item + self.data[place:]


def names_on(key: str, data: bytes) -> list[str]:
    """The normalized names on a list page. Raises PageError if the page can't be edited."""
    names = _projects(key, data)[1] if _is_json(data) else dict(_HtmlList(key, data).named)
    return list(map(canonicalize_name, names))


def with_listing(key: str, data: bytes, name: str, is_listed: bool) -> bytes:
    """The page with this name or without it, in its own form."""
    normalized = canonicalize_name(name)
    if (normalized in names_on(key, data)) == is_listed:
        return data
    if not _is_json(data):
        page = _HtmlList(key, data)
        return page.with_name(name) if is_listed else page.without(normalized)
    document, names = _projects(key, data)
    pairs = zip(names, document["projects"], strict=True)
    kept = [entry for each, entry in pairs if canonicalize_name(each) != normalized]
    return json.dumps(document | {"projects": kept + [{"name": name}] * is_listed}).encode()
