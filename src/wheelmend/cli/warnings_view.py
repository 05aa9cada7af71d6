"""Shows a command's warnings, of which a release may draw the same for hundreds of files."""

import re
from collections.abc import Iterable

_NAMES_A_FILE = re.compile(r"\S*(?:\.whl|\.tar\.gz|\.html|\.json|[0-9a-f]{64})\S*")
_MOST_ALIKE = 2


def each_once(warnings: Iterable[str]) -> list[str]:
    """Several that differ only in their files become the first of them, with their number."""
    alike: dict[str, list[str]] = {}
    for each in warnings:
        alike.setdefault(_NAMES_A_FILE.sub("", each), []).append(each)
    return [
        shown
        for same in alike.values()
        for shown in (
            [f"{same[0]} ({len(same):,} like this; --json has all.)"]
            if same[_MOST_ALIKE:]
            else same
        )
    ]
