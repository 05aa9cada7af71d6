"""The pages that wheelmend writes whole. Their bytes depend on their entries alone.

A mark at its start tells such a page from any other, which is edited in place.
"""

import html
import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote

from packaging.version import Version

from wheelmend.index.entry import Entry, as_upload_time, time_of
from wheelmend.index.html_page import HtmlPage
from wheelmend.index.html_tag import escaped
from wheelmend.index.json_page import JsonPage
from wheelmend.index.name_list import HtmlList, JsonList
from wheelmend.index.page import Edit, Page
from wheelmend.site.file_name import file_name

_HTML_START = b"""<!DOCTYPE html>
<html>
<head>
<meta name="generator" content="wheelmend">
<meta name="pypi:repository-version" content="1.0">
"""
_HTML_HEAD = re.compile(
    re.escape(_HTML_START) + rb"(?:<base [^<>]*>\n)?<title>[^<]*</title>\n</head>\n<body>\n"
)
_HTML_END = b"</body>\n</html>\n"
_JSON_START = b'{"meta":{"_generator":"wheelmend",'
_NO_VERSION = Version("0")


def is_generated(data: bytes) -> bool:
    """Whether a page starts with wheelmend's mark."""
    return data.startswith(_JSON_START) or bool(_HTML_HEAD.match(data))


def empty_html(title: str, base: str = "") -> bytes:
    """A page or a list with no link yet."""
    tags = b'<base href="%s">\n' % escaped(base) if base else b""
    tags += b"<title>%s</title>\n</head>\n<body>\n" % escaped(title)
    return _HTML_START + tags + _HTML_END


def json_page(project: str, entries: list[Entry]) -> bytes:
    """Version 1.1 needs every size, which a link to another host may not tell."""
    named = (name for each in entries if (name := file_name(each.filename)))
    versions = list(map(str, sorted({name.version for name in named})))
    fields = {"name": project, "versions": versions, "files": list(map(_json_file, entries))}
    return _json("1.0" if any(each.size is None for each in entries) else "1.1", fields)


def json_list(names: list[str]) -> bytes:
    """A list of projects or of variants."""
    return _json("1.1", {"projects": [{"name": each} for each in names]})


def _json(version: str, fields: Mapping[str, object]) -> bytes:
    document = {"meta": {"_generator": "wheelmend", "api-version": version}, **fields}
    return json.dumps(document, separators=(",", ":")).encode() + b"\n"


def _json_file(entry: Entry) -> dict[str, object]:
    metadata = dict(each.split("=", 1) for each in entry.metadata_hashes if "=" in each)
    time = time_of(entry.upload_time)
    optional = {
        "requires-python": entry.requires_python,
        "core-metadata": (metadata or True) if entry.metadata_hashes else None,
        "size": entry.size,
        "upload-time": time and as_upload_time(time),
        "yanked": None if entry.yanked is None else entry.yanked or True,
        "provenance": entry.provenance,
        "gpg-sig": entry.is_signed or None,
    }
    hashes = dict(sorted(entry.hashes.items()))
    file: dict[str, object] = {"filename": entry.filename, "url": entry.url, "hashes": hashes}
    return file | {name: value for name, value in optional.items() if value is not None}


def _html_link(entry: Entry) -> str:
    hashes = {"sha256": entry.sha256} if entry.sha256 else entry.hashes
    metadata = next(iter(entry.metadata_hashes), None)
    attributes = {
        "href": entry.url + next((f"#{name}={digest}" for name, digest in hashes.items()), ""),
        "data-requires-python": entry.requires_python,
        "data-dist-info-metadata": metadata,
        "data-core-metadata": metadata,
        "data-upload-time": entry.upload_time,
        "data-yanked": entry.yanked,
        "data-provenance": entry.provenance,
        "data-gpg-sig": "true" if entry.is_signed else None,
    }
    given = (f'{name}="{html.escape(its)}"' for name, its in attributes.items() if its is not None)
    return f"<a {' '.join(given)}>{html.escape(entry.filename)}</a><br>\n"


def _with_links(page: Page, links: Iterable[str]) -> bytes:
    head = _HTML_HEAD.match(page.data)
    assert head is not None
    return head[0] + "".join(links).encode("ascii", "xmlcharrefreplace") + _HTML_END


def _edited(page: Page, edits: Iterable[Edit]) -> list[Entry]:
    entries: dict[object, Entry | None] = {link.position: link.entry for link in page.each_link()}
    for edit in edits:
        entries[edit.link.position if edit.link else object()] = edit.entry
    return list(filter(None, entries.values()))


def _files(page: Page, edits: Iterable[Edit]) -> list[Entry]:
    def order(entry: Entry) -> tuple[object, ...]:
        name = file_name(entry.filename)
        return *(name[:2] if name else ("", _NO_VERSION)), entry.filename, entry.url

    return sorted(_edited(page, edits), key=order)


def _names(page: Page, edits: Iterable[Edit]) -> list[str]:
    return sorted({each.filename for each in _edited(page, edits)})


class GeneratedHtmlPage(HtmlPage):
    """PEPs 503, 592, 658 and 714."""

    is_generated = True

    def render(self, edits: Iterable[Edit]) -> bytes:
        return _with_links(self, map(_html_link, _files(self, edits)))


class GeneratedJsonPage(JsonPage):
    """PEPs 691 and 700."""

    is_generated = True

    def render(self, edits: Iterable[Edit]) -> bytes:
        return json_page(str(self._document.get("name", "")), _files(self, edits))


class GeneratedHtmlList(HtmlList):
    """The projects or the variants, in HTML."""

    is_generated = True

    def render(self, edits: Iterable[Edit]) -> bytes:
        entries = (Entry(name, f"{quote(name)}/") for name in _names(self, edits))
        return _with_links(self, map(_html_link, entries))


class GeneratedJsonList(JsonList):
    """The same, in JSON."""

    is_generated = True

    def render(self, edits: Iterable[Edit]) -> bytes:
        return json_list(_names(self, edits))
