"""Reads and writes index pages, with the standard library alone."""

import json
from dataclasses import dataclass
from html import escape
from html.parser import HTMLParser

TYPES = {"html": "text/html", "json": "application/vnd.pypi.simple.v1+json"}


@dataclass(frozen=True)
class Link:
    filename: str
    url: str
    sha256: str | None = None
    metadata: str | None = None
    """The sidecar's SHA-256, or `true`."""
    python: str | None = None
    yanked: str | None = None
    provenance: str | None = None
    uploaded: str | None = None
    size: int | None = None
    """Only JSON tells it."""


_ATTRIBUTES = {
    "python": "requires-python",
    "yanked": "yanked",
    "provenance": "provenance",
    "uploaded": "upload-time",
}


class _Anchors(HTMLParser):
    def __init__(self, data):
        super().__init__()
        self.found, self._is_open = [], False
        self.feed(data.decode())

    def handle_starttag(self, tag, attributes):
        self._is_open = tag == "a"
        if self._is_open:
            self.found.append({"text": ""} | {name: value or "" for name, value in attributes})

    def handle_endtag(self, tag):
        self._is_open = False

    def handle_data(self, data):
        if self._is_open:
            self.found[-1]["text"] += data


def links_on(data, encoding):
    if encoding == "json":
        return [_from_json(file) for file in json.loads(data)["files"]]
    return [_from_html(anchor) for anchor in _Anchors(data).found]


def _from_html(anchor):
    url, _, digest = anchor["href"].partition("#sha256=")
    metadata = anchor.get("data-core-metadata", anchor.get("data-dist-info-metadata", ""))
    said = {field: anchor.get(f"data-{name}") for field, name in _ATTRIBUTES.items()}
    return Link(
        anchor["text"], url, digest or None, metadata.removeprefix("sha256=") or None, **said
    )


def _from_json(file):
    metadata, yanked = file.get("core-metadata"), file.get("yanked", False)
    metadata = metadata["sha256"] if isinstance(metadata, dict) else "true" if metadata else None
    said = {field: file.get(name) for field, name in _ATTRIBUTES.items()}
    said["yanked"] = {False: None, True: ""}.get(yanked, yanked)
    digest = file["hashes"].get("sha256")
    return Link(file["filename"], file["url"], digest, metadata, size=file.get("size"), **said)


def names_on(data, encoding):
    """Of a list of projects."""
    if encoding == "json":
        return [project["name"] for project in json.loads(data)["projects"]]
    return [anchor["href"].rstrip("/").rpartition("/")[2] for anchor in _Anchors(data).found]


def _said(link):
    values = {name: getattr(link, field) for field, name in _ATTRIBUTES.items()}
    return {name: value for name, value in values.items() if value is not None}


def project_page(project, links, versions, encoding, is_odd):
    if encoding == "json":
        files = [
            {"filename": link.filename, "url": link.url}
            | ({"size": link.size} if link.size else {})
            | {"hashes": {"sha256": link.sha256} if link.sha256 else {}}
            | ({"core-metadata": {"sha256": link.metadata}} if link.metadata else {})
            | _said(link)
            for link in links
        ]
        document = {"name": project, "files": files, "versions": versions}
        if not all(link.size for link in links):
            document["meta"] = {"api-version": "1.0"}
        return _json(document, is_odd)
    anchors = []
    for link in links:
        attributes = {"href": link.url + (f"#sha256={link.sha256}" if link.sha256 else "")}
        attributes |= {"data-core-metadata": f"sha256={link.metadata}"} if link.metadata else {}
        attributes |= {f"data-{name}": value for name, value in _said(link).items()}
        anchors.append((attributes, link.filename))
    return _html(anchors, is_odd)


def list_page(names, encoding, is_odd):
    if encoding == "json":
        return _json({"projects": [{"name": name} for name in names]}, is_odd)
    return _html([({"href": f"{name}/"}, name) for name in names], is_odd)


def _json(document, is_odd):
    form = {"separators": (",", ":")} if is_odd else {"indent": 2}
    return json.dumps({"meta": {"api-version": "1.1"}} | document, **form).encode()


def _html(anchors, is_odd):
    tag, quote, end = ("A", "'", "\r\n") if is_odd else ("a", '"', "\n")
    lines = ["<!DOCTYPE html>", "<html>", "  <body>"]
    for attributes, text in anchors:
        spelled = "".join(
            f" {name.upper() if is_odd else name}={quote}{escape(value)}{quote}"
            for name, value in attributes.items()
        )
        lines.append(f"    <{tag}{spelled}>{escape(text)}</{tag}><br/>")
    return end.join([*lines, "  </body>", "</html>", ""]).encode()
