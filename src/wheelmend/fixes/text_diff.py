"""What the fixes do to a wheel's text members, as unified diffs for a reviewer."""

from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from itertools import accumulate
from zipfile import ZipInfo

from wheelmend.errors import BadWheelError
from wheelmend.wheel.limits import MIB
from wheelmend.wheel.wheel import Wheel

MAX_ONE_DIFF = 16 * 1024
MAX_ALL_DIFFS = 128 * 1024
MAX_DIFFS = 100
_LARGEST_EDITED, _LARGEST_REMOVED = 8 * MIB, MIB
_MAX_LINES = 200_000
_WIDEST_LINE = 500
_MAX_COMPARISONS = 3_000_000


def text_diffs(old: Wheel, new: Wheel) -> tuple[tuple[str, str], ...]:
    """Each changed member's path and diff: edited ones, then added, then removed.

    Whatever the limits leave out is said in a line that starts with a backslash.
    """
    pairs = _changed(old, new)
    diffs: list[tuple[str, str]] = []
    room = MAX_ALL_DIFFS
    for number, (before, after) in enumerate(pairs):
        if number == MAX_DIFFS or room <= 0:
            others = len(pairs) - number - 1
            note = f"\\ Not shown: this member and {others:,} more, past the limit on diffs\n"
            diffs.append((after or before, note))
            break
        if text := _diff(old, before, new, after):
            diffs.append((after or before, text))
            room -= len(text)
    return tuple(diffs)


def changed_members(old: Wheel, new: Wheel) -> Iterator[tuple[str, str]]:
    """Every member that the edits touch, and how. It reads none, so it needs no limit."""
    for path, entry in new.entries.items():
        if (was := old.entries.get(path)) is entry:
            continue
        how = "changed" if was else "added"
        if isinstance(entry.content, ZipInfo):
            origin = entry.content.filename
            how += ", in its mode alone" if origin == path else f", with the bytes of {origin}"
        yield path, how + ", executable" * bool(entry.mode & 0o111)
    yield from ((path, "removed") for path in old.entries if path not in new)


def _changed(old: Wheel, new: Wheel) -> list[tuple[str, str]]:
    """The old and the new name of each; "" for a side where the member is absent."""
    edited, added = [], []
    kept = {entry.like.filename for entry in new.entries.values() if entry.in_place}
    for path, entry in new.entries.items():
        is_new, is_moved = isinstance(entry.content, bytes), entry.like.filename != path
        takes_over = (is_moved if entry.in_place else is_new) and path in old and path not in kept
        if takes_over:
            edited.append((path, path))
            kept.add(path)
        elif is_new and entry.in_place:
            edited.append((entry.like.filename, path))
        elif is_new:
            added.append(("", path))
    removed = [(path, "") for path in old.files() if path not in kept]
    return edited + added + removed


def _diff(old: Wheel, before: str, new: Wheel, after: str) -> str:
    largest = _LARGEST_EDITED if after else _LARGEST_REMOVED
    try:
        old_data, new_data = _start_of(old, before, largest), _start_of(new, after, largest)
    except BadWheelError:
        return ""  # A damaged member may be removed or replaced unread.
    is_run = after.endswith((".py", ".pth")) or new_data.startswith(b"#!")
    if not is_run and (b"\0" in old_data or b"\0" in new_data):
        return ""
    heading = f"--- {before and 'a/'}{before or '/dev/null'}\n"
    heading += f"+++ {after and 'b/'}{after or '/dev/null'}\n"
    if any(len(data) > largest or data.count(b"\n") > _MAX_LINES for data in (old_data, new_data)):
        return f"{heading}\\ Not shown: the file is too large to compare\n"
    lines = list(_hunks(old_data.splitlines(True), new_data.splitlines(True)))
    body = "".join(lines if sum(map(len, lines)) <= MAX_ONE_DIFF else map(_narrowed, lines))
    if len(body) > MAX_ONE_DIFF:
        shown = body[:MAX_ONE_DIFF]
        shown = shown[: shown.rfind("\n") + 1]
        left_out = body.count("\n", len(shown))
        body = f"{shown}\\ Not shown: {left_out:,} more lines of this diff\n"
    return body and heading + body


def _narrowed(line: str) -> str:
    """One long line must not take the room of all the others."""
    if len(line) <= _WIDEST_LINE + 1:
        return line
    return f"{line[:_WIDEST_LINE]}\n\\ Not shown: the rest of this line\n"


def _start_of(wheel: Wheel, path: str, largest: int) -> bytes:
    """Reads a whole member or, if it is too large, just over `largest` bytes."""
    if not path:
        return b""
    content = wheel.entries[path].content
    if isinstance(content, ZipInfo) and content.file_size > largest:
        return next(wheel.chunks(path, against_record=False)).ljust(largest + 1)
    return wheel.read(path, against_record=False)


class _Matcher(SequenceMatcher[bytes]):
    """Gives a coarser diff, and still a right one, in place of taking quadratic time."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, old, new)
        places: dict[bytes, list[int]] = vars(self)["b2j"]
        self._costs = list(accumulate((1 + len(places.get(line, ())) for line in old), initial=0))
        self._left = _MAX_COMPARISONS

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        cost = self._costs[-1 if ahi is None else ahi] - self._costs[alo]
        if cost > self._left:
            return Match(alo, blo, 0)
        self._left -= cost
        return super().find_longest_match(alo, ahi, blo, bhi)


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[str]:
    for group in _Matcher(old, new).get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_stop, _, new_stop) = group[0], group[-1]
        yield f"@@ -{_range(old_start, old_stop)} +{_range(new_start, new_stop)} @@\n"
        for tag, old_start, old_stop, new_start, new_stop in group:
            yield from _marked(" " if tag == "equal" else "-", old[old_start:old_stop])
            yield from _marked("+", [] if tag == "equal" else new[new_start:new_stop])


def _range(start: int, stop: int) -> str:
    return f"{start + (stop > start)},{stop - start}"


def _marked(sign: str, lines: list[bytes]) -> Iterator[str]:
    for line in lines:
        text = line.rstrip(b"\r\n")
        yield f"{sign}{text.decode(errors='backslashreplace')}\n"
        if text == line:
            yield "\\ No newline at end of file\n"
