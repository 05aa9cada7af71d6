"""Chooses between the two encodings of a page."""

import html
import json
import re

from wheelmend.index.html_page import HtmlPage
from wheelmend.index.json_page import JsonPage
from wheelmend.index.links import Hosts
from wheelmend.index.page import Page, PageError

_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*[{\[]")


def read_page(key: str, data: bytes, store: str, hosts: Hosts) -> Page:
    """Reads a page in HTML or JSON. Raises PageError for any other form."""
    if _BINARY.search(data, 0, 256):
        raise PageError(key, "is compressed, or is not UTF-8 text")
    return (JsonPage if _JSON_START.match(data) else HtmlPage)(key, data, store, hosts)


def empty_page(key: str, project: str, store: str, hosts: Hosts) -> Page:
    """A project's page with no file yet. Its key says which encoding it has."""
    if key.endswith("json"):
        text = json.dumps({"meta": {"api-version": "1.0"}, "name": project, "files": []})
    else:
        title = f"    <h1>Links for {html.escape(project)}</h1>\n"
        text = f"<!DOCTYPE html>\n<html>\n  <body>\n{title}  </body>\n</html>\n"
    return read_page(key, text.encode(), store, hosts)
