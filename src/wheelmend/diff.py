"""Compares two wheels by their directories and RECORDs, and reads only the members that differ."""

import difflib
import re
import stat
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import NamedTuple
from zipfile import ZipInfo

from wheelmend.binary.elf.stream import Rewindable
from wheelmend.binary.properties import Properties, properties_of
from wheelmend.errors import BadWheelError
from wheelmend.threads import in_parallel
from wheelmend.wheel.limits import MIB
from wheelmend.wheel.wheel import Wheel

MAX_TEXT = MIB // 4
MAX_METADATA = 16 * MIB
MAX_LINES = 5_000
MAX_TEXT_DIFFS = 200
_SMALL_AT_ONCE, _LARGE_AT_ONCE = 16, 2
_BINARY_NAME = re.compile(r"(?i)\.(so(\.\d\w*)*|dylib|dll|pyd|exe)$")

_Pair = tuple[ZipInfo, ZipInfo]


class Change(NamedTuple):
    """Of one property, such as the mode or the RPATH. None stands for absent."""

    what: str
    old: str | None
    new: str | None


@dataclass
class Difference:
    """How one member differs. A side is None where the wheel lacks the member."""

    old: ZipInfo | None
    new: ZipInfo | None
    content_differs: bool = True
    changes: list[Change] = field(default_factory=list)
    text: str | None = None
    """A unified diff."""
    remark: str = ""
    """Why the content was compared only in part, or not at all."""

    @property
    def path(self) -> str:
        """The member's name in the new wheel, or else in the old."""
        member = self.new or self.old
        assert member
        return member.filename

    @property
    def status(self) -> str:
        """`added`, `removed`, `changed` or `renamed`."""
        if not (self.old and self.new):
            return "added" if self.new else "removed"
        return "changed" if self.content_differs or self.changes else "renamed"


@dataclass(frozen=True)
class Comparison:
    """The members that differ, and the number of those that do not."""

    differences: list[Difference]
    unchanged: int


def compare(old: Wheel, new: Wheel, *, rehash: bool = False) -> Comparison:
    """Pairs the members of two wheels, and explains each change that it can.

    A CRC is easily matched, so RECORD's hashes count too. With `rehash`, all members are read.
    """
    pairs = list(_pairs(old, new))
    alike = [(a, b) for a, b in pairs if a and b and _fingerprint(a) == _fingerprint(b)]
    equal = _equal(old, new, alike, rehash)
    differences, unchanged = [], 0
    for before, after in pairs:
        difference = Difference(before, after)
        if before and after:
            difference.content_differs = (before, after) not in equal
            if _mode(before) != _mode(after):
                difference.changes.append(Change("mode", _mode(before), _mode(after)))
            if difference.status == "renamed" and before.filename == after.filename:
                unchanged += 1
                continue
        differences.append(difference)
    _look_inside(old, new, differences)
    return Comparison(differences, unchanged)


def _equal(old: Wheel, new: Wheel, pairs: list[_Pair], rehash: bool) -> set[_Pair]:
    """Of members with equal size and CRC. RECORD may be wrong, so it only says which to read."""
    before, after = _recorded_hashes(old), _recorded_hashes(new)

    def is_doubtful(pair: _Pair) -> bool:
        hashes = before.get(pair[0].filename), after.get(pair[1].filename)
        return rehash or (all(hashes) and hashes[0] != hashes[1])

    def differs(pair: _Pair) -> bool:
        try:
            return old.archive.sha256(pair[0]) != new.archive.sha256(pair[1])
        except BadWheelError:
            return True

    doubtful = list(filter(is_doubtful, pairs))
    return set(pairs) - set(compress(doubtful, in_parallel(differs, doubtful, _SMALL_AT_ONCE)))


def _recorded_hashes(wheel: Wheel) -> dict[str, str]:
    try:
        return {path: row.hash for path, row in wheel.record.rows.items()}
    except BadWheelError:  # A wheel without a sound RECORD can still be compared.
        return {}


def _pairs(old: Wheel, new: Wheel) -> Iterator[tuple[ZipInfo | None, ZipInfo | None]]:
    before, after = _by_role(old), _by_role(new)
    for role in sorted(before.keys() | after.keys()):
        yield before.get(role), after.get(role)


def _by_role(wheel: Wheel) -> dict[tuple[str, str], ZipInfo]:
    """The members, keyed so that .dist-info and .data folders of any version pair up."""
    stem = wheel.dist_info.removesuffix(".dist-info")
    roles = {f"{stem}.dist-info": "dist-info", f"{stem}.data": "data"}
    members = {}
    for path in wheel.files():
        top, _, rest = path.partition("/")
        members[(roles[top], rest) if top in roles else ("", path)] = wheel.archive.members[path]
    return members


def _fingerprint(member: ZipInfo) -> tuple[int, int]:
    return member.file_size, member.CRC


def _mode(member: ZipInfo) -> str:
    """The part of a member's mode that matters: symlink, executable or plain."""
    mode = member.external_attr >> 16
    return "symlink" if stat.S_ISLNK(mode) else "executable" if mode & 0o111 else "plain"


def _look_inside(old: Wheel, new: Wheel, differences: list[Difference]) -> None:
    small: list[Difference] = []
    large: list[Difference] = []
    texts = 0
    for difference in sorted(differences, key=lambda each: not _is_metadata(each)):
        before, after = difference.old, difference.new
        if not (before and after and difference.content_differs):
            continue
        limit = MAX_METADATA if _is_metadata(difference) else MAX_TEXT
        is_small = max(before.file_size, after.file_size) <= limit
        if _may_be_binary(after):
            (small if is_small else large).append(difference)
        elif not is_small:
            difference.remark = "too large for a text diff"
        elif (texts := texts + 1) > MAX_TEXT_DIFFS:
            difference.remark = f"past the first {MAX_TEXT_DIFFS} text diffs"
        else:
            small.append(difference)
    in_parallel(partial(_explain, old, new, as_text=True), small, _SMALL_AT_ONCE)
    in_parallel(partial(_explain, old, new, as_text=False), large, _LARGE_AT_ONCE)


def _is_metadata(difference: Difference) -> bool:
    return bool(re.fullmatch(r"[^/]+\.dist-info/(METADATA|WHEEL|RECORD)", difference.path))


def _may_be_binary(member: ZipInfo) -> bool:
    name = member.filename.rpartition("/")[2]
    is_program = _mode(member) == "executable" and not name.endswith((".py", ".pyi", ".h"))
    return is_program or bool(_BINARY_NAME.search(name)) or "." not in name


def _explain(old: Wheel, new: Wheel, difference: Difference, *, as_text: bool) -> None:
    assert difference.old
    assert difference.new
    sides = ((old, difference.old), (new, difference.new))
    try:
        streams: list[Callable[[], Iterator[bytes]]]
        if as_text:
            data = [b"".join(wheel.archive.inflated(member)) for wheel, member in sides]
            streams = [[each].__iter__ for each in data]
            _diff_text(difference, *data)
        else:
            streams = [partial(wheel.archive.inflated, member) for wheel, member in sides]
        before, after = map(_properties, streams, (difference.old, difference.new))
    except BadWheelError as error:
        difference.remark = error.cause
        return
    for what in before | after:
        if before.get(what) != after.get(what):
            difference.changes.append(Change(what, before.get(what), after.get(what)))


def _properties(open_chunks: Callable[[], Iterator[bytes]], member: ZipInfo) -> Properties:
    return properties_of(Rewindable(open_chunks).read, member.file_size, member.filename)


def _diff_text(difference: Difference, old: bytes, new: bytes) -> None:
    assert difference.old
    if b"\0" in old or b"\0" in new:
        return
    before, after = (data.decode(errors="backslashreplace").split("\n") for data in (old, new))
    labels = f"old/{difference.old.filename}", f"new/{difference.path}"
    is_record = _is_metadata(difference) and difference.path.endswith("/RECORD")
    if is_record or max(len(before), len(after)) > MAX_LINES:
        lines = _changed_rows(before, after, labels)
        difference.remark = "lines compared without regard to their order"
    else:
        lines = list(difflib.unified_diff(_ended(before), _ended(after), *labels, lineterm=""))
    difference.text = "\n".join(lines) + "\n"


def _ended(lines: list[str]) -> list[str]:
    *whole, last = lines
    return [*whole, f"{last}\n\\ No newline at end of file"] if last else whole


def _changed_rows(old: list[str], new: list[str], labels: tuple[str, str]) -> list[str]:
    """Compares lines in any order, which takes linear time where difflib may take quadratic."""
    before, after = Counter(old), Counter(new)
    removed = (f"-{line}" for line in (before - after).elements())
    added = (f"+{line}" for line in (after - before).elements())
    return [f"--- {labels[0]}", f"+++ {labels[1]}", *removed, *added]
