"""A PEP 691 page. It is written again as a whole, in its own indentation and order of keys."""

import json
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import msgspec
from packaging.version import InvalidVersion, Version

from wheelmend.index.entry import ANNOUNCED, Entry
from wheelmend.index.links import Hosts
from wheelmend.index.page import Edit, Link, Page, PageError, Written, hashes_in
from wheelmend.site.file_name import file_name

_METADATA = ("core-metadata", "dist-info-metadata", "data-dist-info-metadata")
_OPTIONAL = {
    "size": "size",
    "requires_python": "requires-python",
    "provenance": "provenance",
    "upload_time": "upload-time",
    "is_signed": "gpg-sig",
}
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
    upload_time: Any = None
    provenance: Any = None
    gpg_sig: Any = None


class JsonPage(Page):
    """A project's page in JSON (PEP 691). A link's position is its index in `files`."""

    content_type = "application/vnd.pypi.simple.v1+json"
    _LISTED = "files"

    def __init__(self, key: str, data: bytes, store: str, hosts: Hosts) -> None:
        super().__init__(key, data, store, hosts)
        try:
            self._document = json.loads(data)
            self._files: list[_File] = self._document[self._LISTED]
            self._known = msgspec.convert(self._as_files(), list[_Known])
            msgspec.json.encode(self._known)  # JSON can spell half a character, which is no text.
        except (ValueError, TypeError, KeyError, RecursionError, msgspec.ValidationError):
            raise PageError(
                key, f"looks like JSON, but is no list of {self._LISTED} as in PEP 691"
            ) from None
        meta = self._document.get("meta")
        self.needs_sizes = isinstance(meta, dict) and str(meta.get("api-version", "1.0")) != "1.0"

    def _as_files(self) -> list[_File]:
        return self._files

    def _hashed_positions(self) -> Iterable[int]:
        return (index for index, file in enumerate(self._known) if file.hashes or "#" in file.url)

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
            known.upload_time if isinstance(known.upload_time, str) else None,
            known.provenance if isinstance(known.provenance, str) else None,
            known.gpg_sig is True,
        )

    def written(self, link: Link) -> Written:
        return Written(
            link.entry, json.dumps(self._files[link.position]).encode(), place=link.position
        )

    def _as_once_written(self, edit: Edit) -> _File | None:
        if edit.once and edit.once.spelling and edit.entry:
            with suppress(PageError):  # The page was HTML then.
                data = b'{"%s": [%s]}' % (self._LISTED.encode(), edit.once.spelling)
                page = type(self)(self.key, data, self.store, self.hosts)
                return self._changed(page._files[0], page._entry(0), edit.entry)
        return None

    def _changed(self, file: _File, old: Entry, new: Entry) -> _File:
        return _changed(file, old, new)

    def _new_file(self, edit: Edit) -> _File:
        assert edit.entry is not None
        if edit.link:
            now, once = self._files[edit.link.position], self._as_once_written(edit)
            # If anyone else has rewritten the file's entry since, their form is kept.
            undone = self._changed(once, edit.entry, edit.link.entry) if once else {}
            if once and _without_defaults(undone) == _without_defaults(now):
                return once
            return self._changed(now, edit.link.entry, edit.entry)
        if once := self._as_once_written(edit):
            return once
        if edit.like:
            return self._changed(self._files[edit.like.position], edit.like.entry, edit.entry)
        return self._changed({"filename": "", "url": "", "hashes": {}}, Entry("", ""), edit.entry)

    def render(self, edits: Iterable[Edit]) -> bytes:
        files: list[_File | None] = list(self._files)
        added, gone = [], []
        for edit in edits:
            if edit.link:
                files[edit.link.position] = self._new_file(edit) if edit.entry else None
                gone += [] if edit.entry else [self._files[edit.link.position]]
            else:
                place = edit.once.place if edit.once else None
                added.append((sys.maxsize if place is None else place, self._new_file(edit)))
        kept = list(filter(None, files))
        for place, file in sorted(added, key=lambda each: each[0]):
            kept.insert(place, file)
        if kept == self._files:
            return self.data
        document = self._document | {self._LISTED: kept}
        if isinstance(listed := document.get("versions"), list) and (added or gone):
            document["versions"] = _versions(listed, kept, [file for _, file in added], gone)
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
    file = _with_url_and_hashes(file | {"filename": new.filename}, old, new)
    if new.metadata_hashes != old.metadata_hashes:
        hashes = dict(each.split("=", 1) for each in new.metadata_hashes if "=" in each)
        for name in [name for name in _METADATA if name in file] or _METADATA[:1]:
            file[name] = hashes or bool(new.metadata_hashes)
    if new.yanked != old.yanked:
        file["yanked"] = new.yanked or new.yanked is not None
    for field, name in _OPTIONAL.items():
        if (value := getattr(new, field)) != getattr(old, field):
            file = file | {name: value} if value else {k: v for k, v in file.items() if k != name}
    return file


def _with_url_and_hashes(file: _File, old: Entry, new: Entry) -> _File:
    in_fragment = hashes_in(file["url"].partition("#")[2])
    if new.hashes != old.hashes and (file.get("hashes") or not in_fragment):
        file["hashes"] = new.hashes
    if (new.url, new.hashes) != (old.url, old.hashes):
        fragments = (f"#{name}={digest}" for name, digest in new.hashes.items())
        file["url"] = new.url + (next(fragments, "") if in_fragment else "")
    return file


def _without_defaults(file: _File) -> _File:
    return {name: value for name, value in file.items() if value not in (None, False)}


def _parsed(version: object) -> Version | None:
    with suppress(InvalidVersion):
        return Version(str(version)[:255])
    return None


def _versions_of(files: list[_File]) -> set[Version]:
    return {name.version for file in files if (name := file_name(file.get("filename", "")))}


def _versions(listed: list[Any], kept: list[_File], added: list[_File], gone: list[_File]) -> Any:
    """PEP 700's list of the versions that have a file. One that was in order stays so."""
    emptied = _versions_of(gone) - _versions_of(kept) if gone else set()
    versions = [each for each in listed if _parsed(each) not in emptied]
    new = sorted(_versions_of(added) - set(map(_parsed, versions)))
    orders: list[Callable[[Any], Any]] = [lambda each: _parsed(each) or Version("0"), str]
    for order in orders:
        if versions == sorted(versions, key=order):
            return sorted([*versions, *map(str, new)], key=order)
    return [*versions, *map(str, new)]
