"""Lays text and tables out in a given width. A word, such as an id or a URL, is never broken."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from wheelmend.cli.view import Hash, Table, printable

_GAP = "  "
_NARROWEST_PROSE = 30
_WORD = re.compile(r"(?:`[^`\n]{1,200}`|\S)+")  # A quoted command counts as one word.


def wrapped(text: str, width: int, indent: str = "") -> list[str]:
    """Breaks text into lines between words. `indent` goes before each continued line."""
    lines = []
    for line in printable(text).split("\n"):
        words = [line] if len(line) <= width else _WORD.findall(line) or [""]
        lines.append(words[0])
        for word in words[1:]:
            if len(lines[-1]) + 1 + len(word) <= width:
                lines[-1] += f" {word}"
            else:
                lines.append(indent + word)
    return lines


def _shown(cell: str) -> str:
    return cell.short if isinstance(cell, Hash) else printable(cell).expandtabs(1)


def table_lines(table: Table, width: int) -> list[str]:
    """Lays a table out in columns if they fit.

    Otherwise a grid is cut into bands of columns, and any other table becomes a paragraph for each
    row.
    """
    table = table.without_empty_columns()
    rows = [list(map(_shown, row)) for row in (table.columns, *table.rows)]
    if table.is_grid:
        return list(_bands(rows, width))
    widths = _widths(list(zip(*rows, strict=True)), width)
    return list(_columns(rows, widths) if widths else _paragraphs(rows, width))


def _longest_line(column: Sequence[str]) -> int:
    return max(len(line) for cell in column for line in cell.split("\n"))


def _widths(columns: list[tuple[str, ...]], width: int) -> list[int] | None:
    """The widest columns give way first. None if even their longest words do not fit."""
    widths = list(map(_longest_line, columns))
    words = (max(map(len, _WORD.findall(" ".join(each))), default=0) for each in columns)
    least = [
        max(word, min(full, _NARROWEST_PROSE)) for word, full in zip(words, widths, strict=True)
    ]
    room = width - len(_GAP) * (len(columns) - 1)
    if sum(least) > room:
        return None
    widths = [min(each, room) for each in widths]
    while sum(widths) > room:
        widest = max(
            (i for i, each in enumerate(widths) if each > least[i]), key=widths.__getitem__
        )
        widths[widest] -= 1
    return widths


def _columns(rows: list[list[str]], widths: list[int]) -> Iterator[str]:
    for number, row in enumerate(rows):
        cells = (wrapped(cell, width) for cell, width in zip(row, widths, strict=True))
        for line in zip_longest(*cells, fillvalue=""):
            yield _GAP.join(map(str.ljust, line, widths)).rstrip()
        if number == 0:
            yield _GAP.join("-" * width for width in widths)


def _paragraphs(rows: list[list[str]], width: int) -> Iterator[str]:
    """Short cells share a row's first line, and each other cell gets lines of its own."""
    for number, (first, *others) in enumerate(rows[1:]):
        yield from [""] * bool(number)
        while (
            others and len(f"{first}{_GAP}{others[0]}") <= width and "\n" not in first + others[0]
        ):
            first = f"{first}{_GAP}{others.pop(0)}".rstrip()
        yield from wrapped(first, width)
        for line in (line for cell in others if cell for line in wrapped(cell, width - len(_GAP))):
            yield _GAP + line if len(_GAP + line) <= width else line


def _bands(rows: list[list[str]], width: int) -> Iterator[str]:
    widths = [_longest_line(column) for column in zip(*rows, strict=True)]
    bands = [[0]]
    for index in range(1, len(widths)):
        used = sum(widths[each] + len(_GAP) for each in bands[-1])
        if used + widths[index] > width and len(bands[-1]) > 1:
            bands.append([0])
        bands[-1].append(index)
    for number, band in enumerate(bands):
        yield from [""] * bool(number)
        yield from _columns([[row[i] for i in band] for row in rows], [widths[i] for i in band])
