"""A PEP 691 page. It is written again as a whole, in its own indentation and order of keys."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from wheelmend.index.entry import ANNOUNCED, Entry
from wheelmend.index.links import Hosts
from wheelmend.index.page import Edit, Link, Page, PageError, hashes_in, upload_time

_METADATA = ("core-metadata", "dist-info-metadata", "data-dist-info-metadata")
_OF_ONE_FILE = ("gpg-sig", "provenance")
# The JSON writers of PHP and Go escape these.
_ESCAPES = {b"<": rb"\u003c", b">": rb"\u003e", b"&": rb"\u0026", b"/": rb"\/"}
_File = dict[str, Any]


class _Known(msgspec.Struct, rename="kebab"):
    filename: str
    url: str
    hashes: dict[str, str] = {}
    requires_python: str | None = None
    yanked: bool | str | None = None
    size: int | None = None


class JsonPage(Page):
    """A project's page in JSON (PEP 691). A link's position is its index in `files`."""

    content_type = "application/vnd.pypi.simple.v1+json"

    def __init__(self, key: str, data: bytes, store: str, hosts: Hosts) -> None:
        super().__init__(key, data, store, hosts)
        try:
            self._document = json.loads(data)
            self._files: list[_File] = self._document["files"]
            self._known = msgspec.convert(self._files, list[_Known])
        except (ValueError, TypeError, KeyError, RecursionError, msgspec.ValidationError):
            raise PageError(key, "looks like JSON, but is no list of files as in PEP 691") from None

    def positions(self, holding: re.Pattern[bytes] | None = None) -> Iterable[int]:
        names = (file.filename.encode(errors="replace") for file in self._known)
        return [index for index, name in enumerate(names) if not holding or holding.search(name)]

    def _entry(self, position: int) -> Entry:
        known, metadata = self._known[position], []
        for value in filter(None, map(self._files[position].get, _METADATA)):
            pairs = value.items() if isinstance(value, dict) else ()
            metadata += [f"{name}={digest}".lower() for name, digest in pairs] or [ANNOUNCED]
        url, _, fragment = known.url.partition("#")
        in_fragment = hashes_in(fragment)
        hashes = {name.lower(): digest.lower() for name, digest in known.hashes.items()}
        return Entry(
            known.filename,
            url,
            in_fragment | hashes | in_fragment,  # The fragment's comes first, and wins as in pip.
            known.requires_python,
            tuple(dict.fromkeys(metadata)),
            ("" if known.yanked is True else known.yanked) if known.yanked else None,
            known.size,
        )

    def spelling(self, link: Link) -> bytes:
        return json.dumps(self._files[link.position]).encode()

    def _as_once_written(self, edit: Edit) -> _File | None:
        for text in edit.spellings:
            with suppress(PageError):  # The page was HTML then.
                page = JsonPage(self.key, b'{"files": [%s]}' % text, self.store, self.hosts)
                if page._files and page._entry(0) == edit.entry:
                    return page._files[0]
        return None

    def render(self, edits: Iterable[Edit]) -> bytes:
        files: list[_File | None] = list(self._files)
        added, gone = [], []
        for edit in edits:
            once = self._as_once_written(edit)
            if edit.link and edit.entry:
                now, old = self._files[edit.link.position], edit.link.entry
                # If anyone else has rewritten the file's entry since, their form is kept.
                is_ours = once and _changed(once, edit.entry, old) == now
                files[edit.link.position] = once if is_ours else _changed(now, old, edit.entry)
            elif edit.link:
                files[edit.link.position] = None
                gone.append(self._files[edit.link.position])
            elif once:
                added.append(once)
            elif edit.entry and edit.like:
                model = self._files[edit.like.position]
                model = {name: value for name, value in model.items() if name not in _OF_ONE_FILE}
                model |= {"upload-time": upload_time()} if "upload-time" in model else {}
                added.append(_changed(model, edit.like.entry, edit.entry))
            elif edit.entry:
                bare = {"filename": "", "url": "", "hashes": {}}
                added.append(_changed(bare, Entry("", ""), edit.entry))
        kept = [*filter(None, files), *added]
        if kept == self._files:
            return self.data
        document = self._document | {"files": kept}
        if isinstance(document.get("versions"), list) and (added or gone):
            document["versions"] = _versions(document["versions"], kept, added, gone)
        return self._encoded(document)

    def _encoded(self, document: dict[str, Any]) -> bytes:
        indent = re.search(rb"\A[^\"]*?(\r?\n)([ \t]*)\"", self.data)
        colon = ": " if re.search(rb'\A[^:]*": ', self.data) else ":"
        text = json.dumps(
            document,
            indent=indent[2].decode() if indent else None,
            separators=(", " if colon == ": " and not indent else ",", colon),
            ensure_ascii=self.data[self.data.index(b"{") :].isascii(),
        )
        data = text.encode(errors="backslashreplace").replace(b"\n", indent[1] if indent else b"")
        for plain, escape in _ESCAPES.items():
            if escape in self.data and plain not in self.data.replace(escape, b""):
                data = data.replace(plain, escape)
        return self.data[: self.data.index(b"{")] + data + self.data[self.data.rindex(b"}") + 1 :]


def _changed(file: _File, old: Entry, new: Entry) -> _File:
    file = file | {"filename": new.filename}
    in_fragment = hashes_in(file["url"].partition("#")[2])
    if new.hashes != old.hashes and (file.get("hashes") or not in_fragment):
        file["hashes"] = new.hashes
    if (new.url, new.hashes) != (old.url, old.hashes):
        fragments = (f"#{name}={digest}" for name, digest in new.hashes.items())
        file["url"] = new.url + (next(fragments, "") if in_fragment else "")
    if new.size != old.size:
        file["size"] = new.size
    if new.metadata_hashes != old.metadata_hashes:
        hashes = dict(each.split("=", 1) for each in new.metadata_hashes if "=" in each)
        for name in [name for name in _METADATA if name in file] or _METADATA[:1]:
            file[name] = hashes or bool(new.metadata_hashes)
    if new.requires_python != old.requires_python:
        file["requires-python"] = new.requires_python
        if new.requires_python is None:
            del file["requires-python"]
    if new.yanked != old.yanked:
        file["yanked"] = new.yanked or new.yanked is not None
    return file


def _version_of(file: _File) -> Version | None:
    with suppress(ValueError):
        return parse_wheel_filename(file["filename"])[1]
    with suppress(ValueError):
        return Version(re.sub(r"\.(tar\.\w+|zip)$", "", file["filename"]).rpartition("-")[2])
    return None


def _versions(listed: list[Any], kept: list[_File], added: list[_File], gone: list[_File]) -> Any:
    """PEP 700's list of the versions that have a file."""
    emptied = set(map(_version_of, gone)) - set(map(_version_of, kept)) if gone else set()
    new = [str(version) for version in dict.fromkeys(map(_version_of, added)) if version]
    remaining = [each for each in listed if each not in map(str, emptied)]
    return remaining + [each for each in new if each not in remaining]
