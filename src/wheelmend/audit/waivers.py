"""Findings that the user has accepted."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import unquote

from wheelmend.audit.findings import Check, Finding
from wheelmend.errors import UsageError
from wheelmend.fixes.recipe import AppliesTo
from wheelmend.spelling import suggest
from wheelmend.wheel.name import WheelName


@dataclass(frozen=True)
class Waiver:
    """Accepts one check's findings, in the members or wheels that match a glob."""

    check: Check
    glob: str
    applies_to: AppliesTo

    def __str__(self) -> str:
        return f"{self.check}:{self.glob}" if self.glob else self.check

    def covers(self, finding: Finding, wheel: WheelName, variant: str) -> bool:
        if finding.check != self.check or self.applies_to.excludes(wheel, variant):
            return False
        names = (finding.path, finding.path.rpartition("/")[2], str(wheel))
        globs = (self.glob or "*", unquote(self.glob))
        return any(
            name == glob or fnmatchcase(name, glob) for name in names for glob in globs if glob
        )


def parse_waivers(texts: Iterable[str], origin: str, applies_to: AppliesTo) -> list[Waiver]:
    """Parses each CHECK[:GLOB]. `origin` is what an error calls their source."""
    pairs = split_waivers(texts, origin, Check)
    return [Waiver(Check(check), glob, applies_to) for check, glob in pairs]


def split_waivers(
    texts: Iterable[str], origin: str, checks: Iterable[str]
) -> Iterator[tuple[str, str]]:
    """Each CHECK[:GLOB] as a pair. Raises UsageError for a name that is not one of `checks`."""
    known = list(checks)
    for text in texts:
        for word in re.findall(r"[^\s,]+", ":".join(part.strip() for part in text.split(":"))):
            given, _, glob = word.partition(":")
            if (check := given.lower().replace("_", "-")) not in known:
                raise UsageError(
                    f"{origin}: there is no check named {given!r}.", suggest(given, known)
                )
            yield check, glob
