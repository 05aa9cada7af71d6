"""Applies the hunks of a unified diff to a text. Lines may have moved, but must match exactly."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

# Each commit, and each hunk that has moved, costs one pass over the file.
_MAX_LINES_SEARCHED = 20_000_000
_OPPOSITE = {"+": "-", "-": "+", " ": " "}


class MisfitError(Exception):
    """A hunk has no place in the text, or several."""


@dataclass(frozen=True)
class Hunk:
    """One `@@` section. Its starts count lines from 0."""

    old_start: int
    new_start: int
    lines: tuple[tuple[str, str], ...]
    """Each line's sign, and its text with a plain newline."""

    @cached_property
    def old(self) -> list[str]:
        """The lines that it expects."""
        return [text for sign, text in self.lines if sign != "+"]

    @cached_property
    def new(self) -> list[str]:
        """The lines that it leaves."""
        return [text for sign, text in self.lines if sign != "-"]

    def reversed(self) -> "Hunk":
        """The hunk that undoes this one."""
        lines = tuple((_OPPOSITE[sign], text) for sign, text in self.lines)
        return Hunk(self.new_start, self.old_start, lines)


class _Fit(NamedTuple):
    text: str
    drift: int
    """How far the hunks lay from their stated lines."""


def patched(text: str, commits: Sequence[Sequence[Hunk]]) -> str:
    """The text with all hunks applied, which is the same text if they are applied already."""
    undo = [[hunk.reversed() for hunk in hunks] for hunks in reversed(commits)]
    try:
        backward = _applied(text, undo)
    except MisfitError:
        return _applied(text, commits).text
    try:
        forward = _applied(text, commits)
    except MisfitError:
        return text
    # Where code repeats itself, both may fit, and the one nearer to the stated lines counts.
    if forward.drift == backward.drift and forward.text != text:
        raise MisfitError("the lines around it repeat, so it may or may not be applied already")
    return text if backward.drift < forward.drift else forward.text


def _applied(text: str, commits: Sequence[Sequence[Hunk]]) -> _Fit:
    drift = searched = 0
    for hunks in commits:
        lines = io.StringIO(text, newline="\n").readlines()
        searched += len(lines)
        newline = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
        plain = [line[:-2] + "\n" if line.endswith("\r\n") else line for line in lines]
        result: list[str] = []
        position = shift = 0
        for hunk in hunks:
            start = _place(hunk, plain, position, hunk.old_start + shift)
            if start != hunk.old_start + shift:
                searched += len(lines) - position
            if searched > _MAX_LINES_SEARCHED:
                raise MisfitError(f"its hunks need over {_MAX_LINES_SEARCHED:,} lines searched")
            shift = start - hunk.old_start
            drift += abs(shift)
            result += lines[position:start]
            position = start
            for sign, line in hunk.lines:
                if sign != "-":
                    result.append(lines[position] if sign == " " else line.replace("\n", newline))
                position += sign != "+"
        text = "".join(result + lines[position:])
    return _Fit(text, drift)


def _place(hunk: Hunk, lines: list[str], earliest: int, stated: int) -> int:
    old = hunk.old
    which = f"the hunk for line {hunk.old_start + 1}"
    if not old:
        if lines:
            raise MisfitError(f"{which} is for a new or empty file, or has no lines around it")
        return 0
    # As for git, context on one side only means that the file starts or ends there.
    has_context = any(sign == " " for sign, _ in hunk.lines)
    at_start = not hunk.new or (has_context and hunk.lines[0][0] != " " and hunk.old_start == 0)
    at_end = not hunk.new or (has_context and hunk.lines[-1][0] != " ")
    anchors = {0} if at_start else set()
    if at_end:
        anchors.add(len(lines) - len(old))
    start = max(anchors, default=stated)
    if len(anchors) < 2 and start >= earliest and lines[start : start + len(old)] == old:
        return start
    rest, wanted = "\n" + "".join(lines[earliest:]), "\n" + "".join(old)
    first = rest.find(wanted)
    if first < 0:
        present = set(lines)
        absent = next((line.rstrip("\n") for line in old if line not in present), None)
        detail = "its lines are not together" if absent is None else f"no line is {absent[:200]!r}"
        raise MisfitError(f"{which} does not fit: {detail}")
    if anchors or not wanted.endswith("\n"):
        raise MisfitError(
            f"{which} lacks unchanged lines on one side, and the file does not start or end there"
        )
    if rest.find(wanted, first + 1) >= 0:
        raise MisfitError(f"{which} fits in several places, none of them at that line")
    return earliest + rest.count("\n", 0, first)
