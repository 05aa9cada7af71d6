"""Reads an entry from an `<a>` tag, and changes single attributes of it."""

import html
import re

from wheelmend.index.entry import ANNOUNCED, Entry
from wheelmend.index.page import filename_in, hashes_in

# Bounded and possessive, so that a page of unclosed quotes costs linear time.
TAG = re.compile(rb"""<\w+\s(?:"[^"]{0,8000}+"|'[^']{0,8000}+'|[^<>"']++){0,40}+>""")
_ATTRIBUTE = re.compile(
    rb"""(?:\s++|(?<=["']))([^\s=/>"']++)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s>]*+))?"""
)
_METADATA = (b"data-dist-info-metadata", b"data-core-metadata")
_TEXTS = {
    "requires_python": b"data-requires-python",
    "yanked": b"data-yanked",
    "provenance": b"data-provenance",
    "upload_time": b"data-upload-time",
}
_SIGNED = b"data-gpg-sig"


def _attributes(tag: bytes) -> dict[bytes, re.Match[bytes]]:
    return {match[1].lower(): match for match in _ATTRIBUTE.finditer(tag)}


def _unquoted(attribute: re.Match[bytes]) -> bytes:
    raw = attribute[2] or b""
    return raw[1:-1] if raw.startswith((b'"', b"'")) else raw


def values_of(tag: bytes) -> dict[bytes, str]:
    """A tag's values by attribute. Raises ValueError for an unreadable character reference."""
    return {
        name: html.unescape(_unquoted(match).decode(errors="replace"))
        for name, match in _attributes(tag).items()
    }


def entry_of(tag: bytes) -> Entry | None:
    """The entry that an `<a>` tag stands for. None if it links to nothing."""
    try:
        values = values_of(tag)
        url, _, fragment = values[b"href"].strip().partition("#")
        filename = filename_in(url)
    except (KeyError, ValueError):
        return None
    metadata = (values[name].lower() or ANNOUNCED for name in _METADATA if name in values)
    return Entry(
        filename,
        url,
        hashes_in(fragment),
        values.get(_TEXTS["requires_python"]),
        tuple(dict.fromkeys(value for value in metadata if value != "false")),
        values.get(_TEXTS["yanked"]),
        upload_time=values.get(_TEXTS["upload_time"]),
        provenance=values.get(_TEXTS["provenance"]),
        is_signed=values.get(_SIGNED, "").lower() == "true",
    )


def escaped(text: str) -> bytes:
    """As ASCII HTML, which reads the same in a page of any encoding."""
    return html.escape(text).encode("ascii", "xmlcharrefreplace")


def _with_raw(tag: bytes, name: bytes, raw: bytes | None, after: bytes | None = None) -> bytes:
    """Sets one attribute, or with None removes it. A new one goes last, or after `after`."""
    attributes = _attributes(tag)
    if not (old := attributes.get(name)):
        end = attributes[after].end() if after else max(m.end() for m in attributes.values())
        return tag if raw is None else b'%s %s="%s"%s' % (tag[:end], name, raw, tag[end:])
    if raw is None:
        return _ATTRIBUTE.sub(lambda each: b"" if each[1].lower() == name else each[0], tag)
    if not old[2]:
        return b'%s="%s"%s' % (tag[: old.end(1)], raw, tag[old.end() :])
    quote = b"'" if old[2].startswith(b"'") else b'"'
    if not old[2].startswith(quote) and re.fullmatch(rb"""[^\s"'<>`]+""", raw):
        quote = b""
    return tag[: old.start(2)] + quote + raw + quote + tag[old.end(2) :]


def _with_text(tag: bytes, name: bytes, text: str | None) -> bytes:
    raw, old = None if text is None else escaped(text), _attributes(tag).get(name)
    if raw and old and b">" in old[0]:  # This page does not escape `>=`.
        raw = raw.replace(b"&gt;", b">").replace(b"&lt;", b"<")
    return _with_raw(tag, name, raw)


def changed(tag: bytes, old: Entry, new: Entry) -> bytes:
    """The tag of `old`, with only what differs in `new` rewritten."""
    if (new.url, new.hashes) != (old.url, old.hashes):
        kept = re.split(rb"(?<!&)#", _unquoted(_attributes(tag)[b"href"]))[0]  # Not at `&#43;`.
        fragment = next((f"#{name}={value}" for name, value in new.hashes.items()), "")
        url = kept if new.url == old.url else escaped(new.url)
        tag = _with_raw(tag, b"href", url + escaped(fragment))
    if new.metadata_hashes != old.metadata_hashes:
        present = [name for name in _METADATA if name in _attributes(tag)]
        for name in reversed(present or _METADATA):
            raw = escaped(new.metadata_hashes[0]) if new.metadata_hashes else None
            tag = _with_raw(tag, name, raw, after=b"href")
    for field, name in _TEXTS.items():
        if getattr(new, field) != getattr(old, field):
            tag = _with_text(tag, name, getattr(new, field))
    if new.is_signed != old.is_signed:
        tag = _with_raw(tag, _SIGNED, b"true" if new.is_signed else None)
    return tag
