"""A PEP 503 page, read as pip reads it. An edit touches no byte outside its own link."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote

from wheelmend.index import html_tag
from wheelmend.index.entry import Entry
from wheelmend.index.html_tag import TAG
from wheelmend.index.links import Hosts
from wheelmend.index.page import Edit, Link, Page, Written, digest_of

_ANCHOR = re.compile(rb"<[aA]\s")
_SPECIAL = re.compile(rb"<(?=[!sSbB][-cCtTaA])(!--|(?i:script|style|base)(?=[\s>/]))")
_TEXT = re.compile(rb"([^<]*+)</a\s*>", re.IGNORECASE)
_BREAK = re.compile(rb"<br\s*/?>", re.IGNORECASE)
_ITEM_START = re.compile(rb"<(li|p|div)\b[^<>]*>\s*\Z", re.IGNORECASE)
_LINE_END = re.compile(rb"[ \t]*\r?\n")
_HASH = re.compile(rb"#[^\s\"'<>]*=")
_LOOK_AROUND = 1000


class HtmlPage(Page):
    """A project's page in HTML (PEP 503). A link's position is the offset of its `<a`."""

    content_type = "text/html"

    def __init__(self, key: str, data: bytes, store: str, hosts: Hosts) -> None:
        super().__init__(key, data, store, hosts)
        self._anchors = [match.start() for match in _ANCHOR.finditer(data)]
        self._tag_ends: dict[int, int] = {}
        self._anchors = self._without_hidden()

    def _tag_end(self, start: int) -> int:
        """0 for a tag that never closes. It is kept, since any number of comments may ask."""
        if start not in self._tag_ends:
            tag = TAG.match(self.data, start)
            self._tag_ends[start] = tag.end() if tag else 0
        return self._tag_ends[start]

    def _is_in_a_tag(self, position: int) -> bool:
        """Whether a position lies inside another tag, as in a yank's reason that quotes one."""
        index = bisect_left(self._anchors, position)
        before = self._anchors[max(0, index - 3) : index]
        return any(self._tag_end(start) > position for start in before)

    def _without_hidden(self) -> list[int]:
        """Leaves out the links in comments and scripts, and notes the page's `<base>`."""
        data, anchors, shown, position, start = self.data, self._anchors, [], 0, 0
        while special := _SPECIAL.search(data, position):
            name, position = special[1].lower(), special.end()
            if self._is_in_a_tag(special.start()):
                continue
            if name == b"base":
                if not self.base and (tag := TAG.match(data, special.start())):
                    with suppress(ValueError):
                        self.base = html_tag.values_of(tag[0]).get(b"href", "").strip()
                continue
            closing = rb"--\s*>" if name == b"!--" else rb"(?i)</\s*%s\s*>" % name
            end = re.compile(closing).search(data, position)
            position = end.end() if end else len(data)
            shown += anchors[start : bisect_left(anchors, special.start())]
            start = bisect_left(anchors, position)
        return shown + anchors[start:]

    def positions(self, holding: re.Pattern[bytes] | None = None) -> Iterable[int]:
        if holding is None:
            return self._anchors
        indexes = (bisect_right(self._anchors, hit.start()) for hit in holding.finditer(self.data))
        return dict.fromkeys(self._anchors[index - 1] for index in indexes if index)

    def _entry(self, position: int) -> Entry | None:
        tag = TAG.match(self.data, position)
        return html_tag.entry_of(tag[0]) if tag and not self._is_in_a_tag(position) else None

    def _tag(self, link: Link) -> re.Match[bytes]:
        tag = TAG.match(self.data, link.position)
        assert tag is not None
        return tag

    def written(self, link: Link) -> Written:
        (start, stop), tag = self._item(link), self._tag(link)
        frame = self.data[start : tag.start()], self.data[tag.end() : stop]
        return Written(link.entry, tag[0], frame, start, self.digest)

    def _hashed_positions(self) -> Iterable[int]:
        indexes = (bisect_right(self._anchors, hit.start()) for hit in _HASH.finditer(self.data))
        return (self._anchors[index - 1] for index in indexes if index)

    def _line_start(self, position: int) -> int | None:
        """The start of the line, if only indentation comes before `position`."""
        before = self.data[max(0, position - _LOOK_AROUND) : position]
        bare = before.rstrip(b" \t")
        return position - (len(before) - len(bare)) if bare.endswith(b"\n") or not bare else None

    def _item(self, link: Link) -> tuple[int, int]:
        """The span of a link with what belongs to it: its `<li>` or `<br>`, and its line."""
        data, start, stop = self.data, link.position, self._tag(link).end()
        if text := _TEXT.match(data, stop):
            stop = text.end()
        item = _ITEM_START.search(data, max(0, start - _LOOK_AROUND), start)
        closing = item and re.compile(rb"(?i)[^<]*+</%s>" % item[1]).match(data, stop)
        if item and closing:
            start, stop = item.start(), closing.end()
        if line_break := _BREAK.match(data, stop):
            stop = line_break.end()
        line_start, line_end = self._line_start(start), _LINE_END.match(data, stop)
        return (
            (line_start, line_end.end()) if line_end and line_start is not None else (start, stop)
        )

    def _new_item(self, entry: Entry, like: Link | None, place: int, tag: bytes | None) -> bytes:
        name = html_tag.escaped(entry.filename)
        if like is None:
            tag = tag or html_tag.changed(b'<a href="">', Entry("", ""), entry)
            newline = b"\r\n" if b"\r\n" in self.data else b"\n"
            item = b"%s%s</a><br/>" % (tag, name)
            starts_line = self._line_start(place) is not None
            return b"    " + item + newline if starts_line else item
        (start, stop), old = self._item(like), self._tag(like)
        text = _TEXT.match(self.data, old.end())
        # Words after the link, such as a date, are about the other file.
        rest = self.data[text.end() if text else old.end() : stop]
        if b"<" in rest:
            rest = rest[len(rest[: rest.index(b"<")].rstrip()) :]
        tag = tag or html_tag.changed(old[0], like.entry, entry)
        return b"%s%s%s</a>%s" % (self.data[start : old.start()], tag, name, rest)

    def _order(self, url: str) -> str:
        destination = self.follow(url)
        return quote(destination.key) if destination else ""

    def _end_of_body(self) -> int:
        end = re.search(rb"(?i)</body>|\Z", self.data)
        assert end is not None
        return self._line_start(end.start()) or end.start()

    def _place_for(self, entry: Entry, like: Link | None) -> int:
        """Where a page that is sorted by key would have it. On any other, beside some file."""
        if like is None:
            return self._end_of_body()

        def order(position: int) -> str:
            link = self.link_at(position)
            return self._order(link.entry.url) if link else ""

        index = bisect_right(self._anchors, self._order(entry.url), key=order)
        is_last = index == len(self._anchors)
        neighbour = self.link_at(self._anchors[-1 if is_last else index])
        if neighbour and neighbour.key:
            return self._item(neighbour)[is_last]
        return self._item(like)[1]

    def render(self, edits: Iterable[Edit]) -> bytes:
        changes, added = [], []
        for edit in edits:
            if edit.link and edit.entry:
                changes.append((*self._tag(edit.link).span(), "", self._new_tag(edit.link, edit)))
            elif edit.link:
                changes.append((*self._item(edit.link), "", b""))
            else:
                added.append(edit)
        if added and (as_before := _as_before(self.data, changes, added)):
            return as_before
        for edit in added:
            assert edit.entry is not None
            place = self._place_for(edit.entry, edit.like)
            tag, frame = _as_once_written(edit), edit.once.frame if edit.once else (b"", b"")
            if tag and frame[1] and not edit.like:
                text = tag.join(frame)
            else:
                text = self._new_item(edit.entry, edit.like, place, tag)
            changes.append((place, place, self._order(edit.entry.url), text))
        return _spliced(self.data, changes)

    def _new_tag(self, link: Link, edit: Edit) -> bytes:
        assert edit.entry is not None
        tag, once = self._tag(link)[0], _as_once_written(edit)
        # If anyone else has rewritten the tag since, their form is kept.
        if once and html_tag.changed(once, edit.entry, link.entry) == tag:
            return once
        return html_tag.changed(tag, link.entry, edit.entry)


_Change = tuple[int, int, str, bytes]
"""A span, a key that orders the changes at one place, and the span's new text."""


def _spliced(data: bytes, changes: Iterable[_Change]) -> bytes:
    pieces, position, view = [], 0, memoryview(data)
    for start, stop, _, text in sorted(changes):
        pieces += [view[position:start], memoryview(text)]
        position = max(position, stop)
    return b"".join([*pieces, view[position:]])


def _as_once_written(edit: Edit) -> bytes | None:
    tag = edit.once.spelling if edit.once else b""
    old = html_tag.entry_of(tag) if TAG.fullmatch(tag) else None
    return html_tag.changed(tag, old, edit.entry) if old and edit.entry else None


def _as_before(data: bytes, changes: list[_Change], added: list[Edit]) -> bytes | None:
    """The page with these links in their old places, if that gives just the page that it was."""
    old = {e.once.place: e.once for e in added if e.once and e.once.entry == e.entry}
    if None in old or len(old) < len(added):
        return None
    returns, grown = [], 0
    for place, link in sorted((place or 0, link) for place, link in old.items()):
        item = link.spelling.join(link.frame)
        returns.append((place - grown, place - grown, f"{place:020}", item))
        grown += len(item)
    page = _spliced(_spliced(data, changes), returns)
    return page if digest_of(page) == link.digest else None
