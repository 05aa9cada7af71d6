"""The `patch-text` fix."""

import re

from msgspec.structs import replace

from wheelmend.errors import FixError
from wheelmend.fixes.base import Fix, Outcome, already_fixed, lacking, would_fix
from wheelmend.fixes.members import (
    as_text,
    clean_path,
    matching_files,
    no_such,
    require_identity_kept,
    require_ordinary,
)
from wheelmend.fixes.search import find_all, require_modest
from wheelmend.wheel.edits import Put
from wheelmend.wheel.limits import MAX_MEMBER_IN_MEMORY, require_within
from wheelmend.wheel.wheel import Wheel

_MAX_COUNT = 100_000
_NARROW_IT = "Put more of the surrounding text into `find` and `replace`."


class PatchText(Fix):
    """Replaces text in a file."""

    path: str
    """A file, or a pattern; each file that matches is patched."""
    find: str
    """The text to replace."""
    replace: str
    """What takes its place."""
    count: int = 1
    """How many matches each file has. Any other number is an error."""
    regex: bool = False
    """Whether `find` is a Python regular expression, whose groups `replace` may use."""

    def __post_init__(self) -> None:
        clean_path(self.path)
        if not 1 <= self.count <= _MAX_COUNT:
            raise ValueError(f'"count" is {self.count}, but must be from 1 to {_MAX_COUNT:,}')
        if not self.find or (self.find == self.replace and not self.regex):
            raise ValueError('"find" must be neither empty nor the same as "replace"')
        try:
            self._pattern  # noqa: B018
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f'"find" is not a regular expression: {error}') from None
        if self.regex:
            require_modest(self.find)
        try:
            self._replacement_parts()
        except (re.error, IndexError) as error:
            raise ValueError(f'"replace" does not suit "find": {error}') from None

    @property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(self.find if self.regex else re.escape(self.find), re.MULTILINE)

    def _expanded(self, match: re.Match[str]) -> str:
        return match.expand(self.replace) if self.regex else self.replace

    def _replacement_parts(self) -> list[str]:
        """The text that every replacement holds, whatever its groups matched."""
        names = {number: f"?P<{name}>" for name, number in self._pattern.groupindex.items()}
        groups = (f"({names.get(number + 1, '')}\0)" for number in range(self._pattern.groups))
        stand_in = re.match("".join(groups) + "\0", "\0" * (self._pattern.groups + 1))
        assert stand_in
        return self._expanded(stand_in).split("\0")

    def plan(self, wheel: Wheel) -> Outcome:
        paths = matching_files(wheel, self.path)
        if not paths:
            return lacking(no_such(wheel, self.path))
        edits = []
        for path in paths:
            require_ordinary(wheel, path, allowed=("METADATA", "WHEEL"))
            old = wheel.read(path)
            new = self._patched_bytes(old, f"{path} in {wheel.name}")
            require_identity_kept(wheel, path, old, new)
            if new != old:
                edits.append(Put(path, new))
        if not edits:
            return already_fixed(
                f"{clean_path(self.path)} has the new text, and no {self.find!r} to patch"
            )
        changes = (f"patch {edit.path} ({self.count}×)" for edit in edits)
        return replace(would_fix(edits, *changes), patches_text=True)

    def _patched_bytes(self, data: bytes, where: str) -> bytes:
        text = as_text(data, where)
        # One recipe serves the Windows wheels too, whose files end their lines in CRLF.
        crlf = text.count("\n") == text.count("\r\n") > 0 and not self._spells_out_cr()
        patched = self._patched(text.replace("\r\n", "\n") if crlf else text, where)
        return (patched.replace("\n", "\r\n") if crlf else patched).encode(errors="surrogateescape")

    def _spells_out_cr(self) -> bool:
        return "\r" in self.find + "".join(self._replacement_parts()) or (
            self.regex and r"\r" in self.find
        )

    def _patched(self, text: str, where: str) -> str:
        least = self.count * sum(map(len, self._replacement_parts()))
        require_within(MAX_MEMBER_IN_MEMORY, least, f"The least patched size of {where}")
        matches = find_all(self.find, self.regex, text, where)
        pending = [match for match in matches if not self._is_replaced(match)]
        if not pending and self._holds_replacements(text):
            return text
        if not pending or self.count not in (len(pending), len(matches)):
            raise FixError(
                f"{where} has {len(pending)} match(es) of {self.find!r}, but the recipe expects "
                f"{self.count}.",
                "Correct `find` or `count`, or narrow the recipe with applies-to.",
            )
        pieces, position, size = [], 0, len(text)
        for match in pending:
            pieces += [text[position : match.start()], self._expanded(match)]
            position = match.end()
            size += len(pieces[-1]) - len(match[0])
            require_within(MAX_MEMBER_IN_MEMORY, size, f"The patched size of {where}")
        patched = "".join(pieces) + text[position:]
        if not all(map(self._is_replaced, find_all(self.find, self.regex, patched, where))):
            raise FixError(
                f"{where} would match {self.find!r} again once patched, so a second run would "
                "change it further.",
                _NARROW_IT,
            )
        return patched

    def _is_replaced(self, match: re.Match[str]) -> bool:
        """Whether the match lies inside its own replacement, as when that only adds text."""
        new = self._expanded(match)
        earliest = max(0, match.end() - len(new))
        latest = match.start() + len(new)
        return len(new) >= len(match[0]) and match.string.find(new, earliest, latest) >= 0

    def _holds_replacements(self, text: str) -> bool:
        position = 0
        for part in self._replacement_parts() * self.count:
            position = text.find(part, position)
            if position < 0:
                return False
            position += len(part)
        return True
