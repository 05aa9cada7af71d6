"""Chooses between the two encodings of a page."""

import html
import json
import re
from contextlib import suppress

from wheelmend.index.generated import (
    GeneratedHtmlList,
    GeneratedHtmlPage,
    GeneratedJsonList,
    GeneratedJsonPage,
    is_generated,
)
from wheelmend.index.html_page import HtmlPage
from wheelmend.index.json_page import JsonPage
from wheelmend.index.links import Hosts
from wheelmend.index.name_list import HtmlList, JsonList, NameList
from wheelmend.index.page import Page, PageError

_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*[{\[]")


def _is_json(key: str, data: bytes) -> bool:
    if _BINARY.search(data, 0, 256):
        raise PageError(key, "is compressed, or is not UTF-8 text")
    return bool(_JSON_START.match(data))


def read_page(key: str, data: bytes, store: str, hosts: Hosts) -> Page:
    """Reads a page in HTML or JSON. Raises PageError for any other form."""
    if not _is_json(key, data):
        return (GeneratedHtmlPage if is_generated(data) else HtmlPage)(key, data, store, hosts)
    try:
        return (GeneratedJsonPage if is_generated(data) else JsonPage)(key, data, store, hosts)
    except PageError:
        with suppress(PageError):  # A variant's list lies where a project's page could.
            return read_list(key, data, store, hosts)
        raise


def read_list(key: str, data: bytes, store: str, hosts: Hosts) -> NameList:
    """Reads a list of projects or of variants. Raises PageError if it is none."""
    if is_generated(data):
        generated = GeneratedJsonList if _is_json(key, data) else GeneratedHtmlList
        return generated(key, data, store, hosts)
    return (JsonList if _is_json(key, data) else HtmlList)(key, data, store, hosts)


def empty_page(key: str, project: str, store: str, hosts: Hosts) -> Page:
    """A project's page with no file yet. Its key says which encoding it has."""
    title = f"    <h1>Links for {html.escape(project)}</h1>\n"
    return read_page(key, _empty(key, {"name": project, "files": []}, title), store, hosts)


def empty_list(key: str, store: str, hosts: Hosts) -> NameList:
    """A list with no name yet."""
    return read_list(key, _empty(key, {"projects": []}, ""), store, hosts)


def _empty(key: str, fields: dict[str, object], body: str) -> bytes:
    if key.endswith("json"):
        return json.dumps({"meta": {"api-version": "1.0"}} | fields).encode()
    return f"<!DOCTYPE html>\n<html>\n  <body>\n{body}  </body>\n</html>\n".encode()
