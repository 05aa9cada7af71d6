"""What a command hands back, in a form that the terminal and the job summary both render.

Every string in here is plain text, and may come from a wheel: renderers escape it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from wheelmend.errors import WheelmendError

if TYPE_CHECKING:
    from wheelmend.operations.results import Report
    from wheelmend.site.site import Site

_MOST_ROWS = 12


class Hash(str):
    """A cell that is shown shortened. JSON has it whole."""

    __slots__ = ()

    @property
    def short(self) -> str:
        return self[:12]


@dataclass(frozen=True)
class Table:
    """Rows of text under column headings."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    is_grid: bool = False
    """Whether the first column names the rows, and all the others are alike."""

    def without_empty_columns(self) -> "Table":
        """The same table, less the columns that are empty in every row."""
        used = [
            i for i in range(len(self.columns)) if not self.rows or any(r[i] for r in self.rows)
        ]
        columns, *rows = ([row[i] for i in used or [0]] for row in (self.columns, *self.rows))
        return Table(columns, rows, self.is_grid)


@dataclass(frozen=True)
class Code:
    """Text to be pasted or read as it is, under a caption."""

    caption: str
    text: str


@dataclass(frozen=True)
class Details:
    """What a job summary has folded away. A terminal leaves it to --json."""

    caption: str
    content: Table | Code


@dataclass(frozen=True)
class Annotation:
    """A finding that the action also raises on the run's page."""

    severity: str
    title: str
    message: str


Block = str | Table | Code | Details


@dataclass(frozen=True)
class Output:
    """The result of one command, from which the terminal, JSON and job summary are made."""

    title: str
    blocks: Sequence[Block]
    data: dict[str, Any]
    """What `--json` prints."""
    error: WheelmendError | None = None
    """A failure that comes with a result, such as a mismatch or a finding."""
    annotations: Sequence[Annotation] = ()
    report: "Report | None" = None
    """The result that this renders, if it is one about wheels, for the action's outputs."""
    site: "Site | None" = None


def abridged(table: Table) -> list[Block]:
    """A long table's first rows, with all of it folded away."""
    if len(table.rows) <= _MOST_ROWS + 1:
        return [table]
    return [
        Table(table.columns, table.rows[:_MOST_ROWS]),
        f"And {len(table.rows) - _MOST_ROWS:,} more rows; --json has all.",
        Details(f"All {len(table.rows):,} rows", table),
    ]


def printable(text: str) -> str:
    """Spells out the control characters in a text, so that they can't steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
