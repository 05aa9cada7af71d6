"""Renders blocks as GitHub Markdown in which every string stays text, within a size limit."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from wheelmend.cli.view import Block, Code, Details, Hash, Table, printable

_LONGEST_TEXT = 4000
_SMALLEST_SHARE = 600
_CLOSING_BLOCKS = 5
_CUT = "_Cut to fit. The step's log has all of it._"
_WORD = re.compile(r"(?<!\S)`[^`|\n]+`[.,:;]?(?!\S)|\S+")
# Nothing in these can start markup, a link, a mention or a reference to an issue.
_PLAIN = re.compile(r"""(?!.*(?:www\.|gh-\d))[("']*[a-z0-9][a-z0-9.,;%/+=()"'×-]*""", re.IGNORECASE)


def _word(match: re.Match[str]) -> str:
    word = re.sub(r"(?<=[^.])[.,:;]$", "", match[0])
    punctuation = match[0][len(word) :]
    starts_list = match.start() == 0 and re.fullmatch(r"\d+[.)]", match[0])
    if re.fullmatch(r"→|`[^`|]+`", word) or (_PLAIN.fullmatch(word) and not starts_list):
        return match[0]
    # Backslashes would not do: GitHub links and notifies after it has removed them.
    if "`" not in word and "|" not in word:
        return f"`{word}`{punctuation}"
    entities = "".join(c if c.isalnum() else f"&#{ord(c)};" for c in word)
    return f"<code>{entities}</code>{punctuation}"


def escape(text: str) -> str:
    """Makes text safe to show in Markdown, and cuts it if it is very long."""
    if isinstance(text, Hash) and text.isalnum():
        return f"`{text.short}`"
    text = printable(text).strip()
    if len(text) > _LONGEST_TEXT:
        text = f"{text[:_LONGEST_TEXT]} (cut)"
    return _WORD.sub(_word, text).replace("\n", "<br>")


@dataclass(frozen=True)
class _Part:
    """A block whose `lines` may be cut short."""

    head: str
    lines: Sequence[str]
    tail: str = ""

    def within(self, share: int) -> str:
        sizes = accumulate((len(line.encode()) for line in self.lines), initial=0)
        room = share - len(f"{self.head}{self.tail}".encode())
        kept = sum(size <= room for size in sizes) - 1
        if kept == len(self.lines):
            return f"{self.head}{''.join(self.lines)}{self.tail}"
        return f"{self.head}{''.join(self.lines[:kept])}{self.tail}\n{_CUT}\n" if kept > 0 else _CUT


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(escape, cells))} |\n"


def _part(block: Block) -> _Part:
    if isinstance(block, Details):
        inner = _part(block.content)
        head = f"<details><summary>{html.escape(block.caption)}</summary>\n\n{inner.head}"
        return _Part(head, inner.lines, f"{inner.tail}\n</details>\n")
    if isinstance(block, Table):
        block = block.without_empty_columns()
        rule = "|" + " --- |" * len(block.columns) + "\n"
        return _Part(_row(block.columns) + rule, list(map(_row, block.rows)))
    if isinstance(block, Code):
        text = printable(block.text).rstrip()
        fence = "`" * (max(map(len, ["``", *re.findall("`+", text)])) + 1)
        lines = [f"{line}\n" for line in text.split("\n")]
        return _Part(f"{escape(block.caption)}:\n\n{fence}\n", lines, f"{fence}\n")
    return _Part("", [f"{escape(block)}\n"])


def render(title: str, blocks: Sequence[Block], limit: int) -> str:
    """Renders Markdown of at most `limit` bytes.

    The largest blocks are cut first, so that the verdict and the undo command stay.
    """
    parts = [_Part("", [f"## {escape(title)}\n"]), *map(_part, blocks)]
    share = limit
    while len((page := "\n\n".join(part.within(share) for part in parts)).encode()) > limit:
        if share > _SMALLEST_SHARE:
            share = max(share * 3 // 4, _SMALLEST_SHARE)
        else:
            kept = max(len(parts) // 2 - _CLOSING_BLOCKS, 0)
            parts = [*parts[:kept], _Part("", [_CUT]), *parts[-_CLOSING_BLOCKS:]]
    return page
