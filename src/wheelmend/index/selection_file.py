"""Selections that are kept in a TOML file, so that they can be reviewed."""

from pathlib import Path

from wheelmend.decoding import Table, Texts, decode_table, parse_toml, read_toml_file
from wheelmend.errors import UsageError
from wheelmend.wheel.limits import MIB

MAX_LINES = 500


class Line(Table):
    """One version of one project. Each key means what the flag of that name does."""

    package: str = ""
    version: str = ""
    variants: Texts = Texts()
    platforms: Texts = Texts()
    pythons: Texts = Texts()
    excludes: Texts = Texts()


class _SelectionFile(Table):
    select: tuple[Line, ...]


def read_lines(path: Path) -> dict[str, Line]:
    """Each `[[select]]` table, by what an error calls it."""
    origin = f"The selection file {path}"
    table = parse_toml(read_toml_file(path, origin, MIB), origin)
    lines = decode_table(_SelectionFile, table, origin, "docs/cli.md").select
    if not 0 < len(lines) <= MAX_LINES:
        raise UsageError(
            f"{origin} has {len(lines)} [[select]] tables.", f"Give it from 1 to {MAX_LINES}."
        )
    return {f'{origin}: "select", entry {n}': line for n, line in enumerate(lines, 1)}
