"""Shows the wheels of a report: what they share once, and a release as a variant × Python grid."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from packaging.version import Version

from wheelmend.cli.view import Block, Details, Hash, Table, abridged
from wheelmend.operations.results import WheelResult
from wheelmend.wheel.status import Status
from wheelmend.wheel.variant import TOP_LEVEL

_DONE_TO_DO_AND_NEEDLESS = {
    "rollback": ("rolled back", "to roll back", "as it was"),
    "promote": ("promoted", "to promote", "already there"),
    "publish": ("published", "to publish", "already there"),
    "index": ("indexed", "to index", "unchanged"),
    "withdraw": ("withdrawn", "to withdraw", "already withdrawn"),
    "check": ("mended", "to mend", "unchanged"),
}
_MOST_RELEASES = 12
_MOST_FACTS = 6
_MOST_NAMED = 3
_SCREEN = 36  # Lines.


def outcome(wheel: WheelResult, operation: str) -> str:
    """The wheel's status in the operation's own verb."""
    if wheel.status is None:
        return "differs" if {"differs", "missing"} & set(wheel.stores.values()) else "live"
    if "rolled back" in wheel.stores.values():
        return "undone"
    statuses = (Status.FIXED, Status.WOULD_FIX, Status.ALREADY_FIXED)
    verbs = dict(zip(statuses, _DONE_TO_DO_AND_NEEDLESS.get(operation, statuses), strict=True))
    return verbs.get(wheel.status, wheel.status)


def tally(wheels: Sequence[WheelResult], operation: str) -> str:
    """Counts the wheels by outcome, as in `4 fixed, 2 already-fixed`."""
    counts = Counter(outcome(wheel, operation) for wheel in wheels)
    return ", ".join(f"{number} {verb}" for verb, number in counts.items()) or "No wheels"


def wheel_blocks(wheels: Sequence[WheelResult], operation: str) -> Iterator[Block]:
    """Shows what became of the wheels, one release and channel after another."""
    releases: dict[tuple[str, str, str], list[WheelResult]] = {}
    for wheel in wheels:
        if wheel.location.is_wheel:
            name = wheel.location.file
            release = name.project, name.version.public, wheel.location.channel
            releases.setdefault(release, []).append(wheel)
    others = [each for each in wheels if not each.location.is_wheel]
    detailed: list[Block] = []
    if len(releases) > _MOST_RELEASES or len(others) > _MOST_RELEASES:
        yield from abridged(_by_project(wheels, operation))
    else:
        for (project, version, _), members in releases.items():
            if len(members) == 1:
                detailed.append(_one_wheel(members[0], operation))
            else:
                detailed += _Grid(members).blocks(f"{project} {version}", operation)
        detailed += (_one_wheel(each, operation) for each in others)
    if len(wheels) > 1 and sum(map(_height, detailed)) > _SCREEN:
        yield from _overview(wheels, operation)
        grids = ((a, b) for a, b in pairwise(detailed) if isinstance(b, Table))
        yield from (Details(str(heading).partition("\n")[0], grid) for heading, grid in grids)
    else:
        yield from detailed
    if wheels:
        rows = [
            [each.output or each.location.key, each.old_sha256 or "", each.sha256 or ""]
            for each in wheels
        ]
        yield Details("Keys and whole hashes", Table(["wheel", "old SHA-256", "new SHA-256"], rows))


def _height(block: Block) -> int:
    if isinstance(block, Table):
        return 3 + sum(1 + max(cell.count("\n") for cell in row) for row in block.rows)
    return 2 + str(block).count("\n")


def _overview(files: Sequence[WheelResult], operation: str) -> Iterator[Block]:
    """How many files each variant has of each release, and what happens to how many."""
    facts = Counter(fact for each in files for fact in dict.fromkeys(_facts(each)))
    lines = [
        fact if count == len(files) else f"{fact} [{count:,} of them]"
        for fact, count in facts.most_common(_MOST_FACTS)
    ]
    if len(facts) > _MOST_FACTS:
        lines.append(f"And {len(facts) - _MOST_FACTS:,} more that fewer share; --json has all.")
    yield "\n".join([f"{len(files):,} files {_where(files)}", *lines])

    cells: dict[tuple[str, str], list[WheelResult]] = {}
    for each in files:
        cells.setdefault((_variant(each), " ".join(each.location.file.release)), []).append(each)
    outcomes = Counter(outcome(each, operation) for each in files)
    is_mixed = len(outcomes) > 1

    def cell(its: Sequence[WheelResult]) -> str:
        return "-" if not its else tally(its, operation) if is_mixed else f"{len(its):,}"

    variants, releases = (sorted(set(each), key=_natural) for each in zip(*cells, strict=True))
    body = [[row, *(cell(cells.get((row, each), ())) for each in releases)] for row in variants]
    yield Table(["variant", *releases], body, is_grid=True)
    for verb in (verb for verb, count in outcomes.items() if count <= _MOST_NAMED):
        odd = [each.location.key for each in files if outcome(each, operation) == verb]
        yield "\n".join([f"{verb}:", *odd])


def _where(files: Sequence[WheelResult]) -> str:
    if folder := next((each.output.rpartition("/")[0] for each in files if each.output), None):
        return f"in {folder}"
    return f"on the {' and the '.join(sorted({each.location.channel for each in files}))} channel"


def _by_project(files: Sequence[WheelResult], operation: str) -> Table:
    """For more releases than fit a screen. The rarest outcome comes first."""
    outcomes = Counter(outcome(each, operation) for each in files)
    versions: dict[tuple[str, str, str], list[Version]] = {}
    for each in files:
        row = each.location.file.project, _variant(each), outcome(each, operation)
        versions.setdefault(row, []).append(each.location.file.version)
    rows = [
        [*row, f"{len(its):,}", " to ".join(map(str, dict.fromkeys((min(its), max(its)))))]
        for row, its in sorted(versions.items(), key=lambda each: (outcomes[each[0][2]], each[0]))
    ]
    return Table(["project", "variant", "status", "files", "versions"], rows)


def _facts(wheel: WheelResult) -> list[str]:
    states = set(wheel.stores.values())
    stores = ", ".join(f"{name.upper()} {state}" for name, state in wheel.stores.items())
    if len(states) == 1:
        stores = f"{states.pop()} ({', '.join(map(str.upper, wheel.stores))})"
    facts = [f"change: {change}" for change in wheel.changes]
    facts += [f"reason: {wheel.reason}"] * bool(wheel.reason and not wheel.changes)
    return facts + [f"stores: {stores}"] * bool(stores)


def _one_wheel(wheel: WheelResult, operation: str) -> str:
    hashes = dict.fromkeys(Hash(each).short for each in (wheel.old_sha256, wheel.sha256) if each)
    lines = [f"status: {outcome(wheel, operation)}", *_facts(wheel)]
    lines += [f"variant: {_variant(wheel)}"] * bool(wheel.source_variant)
    whose = "source " if operation in ("publish", "promote") and not wheel.sha256 else ""
    lines += [f"{whose}sha256: {' → '.join(hashes)}"] * bool(hashes)
    return "\n".join([wheel.output or wheel.location.key, *lines])


def _natural(text: str) -> list[str]:
    return [part.zfill(9) if part.isdigit() else part for part in re.split(r"(\d+)", text)]


class _Grid:
    def __init__(self, wheels: list[WheelResult]) -> None:
        self._wheels = wheels
        # A row is named by the variant, and by whatever else it takes to tell two wheels apart.
        self._naming: list[Callable[[WheelResult], str]] = [_variant]
        for more in (_label, _platform, _build, _version, _filename):
            differs = len(set(map(more, wheels))) > 1
            collides = len(set(map(self._cell, wheels))) < len(wheels)
            if differs and (more in (_label, _platform) or collides):
                self._naming.append(more)

    def _cell(self, wheel: WheelResult) -> tuple[str, str]:
        row = " ".join(filter(None, (part(wheel) for part in self._naming)))
        return row, wheel.location.name.interpreter

    def _which(self, some: list[WheelResult], operation: str) -> str:
        verb = outcome(some[0], operation)
        if some == [each for each in self._wheels if outcome(each, operation) == verb]:
            return f"the {len(some)} {verb}"
        chosen, all_in = dict[str, list[str]](), Counter(self._cell(w)[0] for w in self._wheels)
        for row, python in map(self._cell, some):
            chosen.setdefault(row, []).append(python)
        return "; ".join(
            row if len(pythons) == all_in[row] else f"{row} {', '.join(pythons)}"
            for row, pythons in chosen.items()
        )

    def blocks(self, release: str, operation: str) -> Iterator[Block]:
        wheels, first = self._wheels, self._wheels[0]
        parts = (_platform, _label, _build)
        shared = [part(first) for part in parts if len(set(map(part, wheels))) == 1]
        heading = ", ".join(filter(None, [f"{release} {_where(wheels)}", *shared]))
        holders: dict[str, list[WheelResult]] = {}
        for wheel in wheels:
            for fact in dict.fromkeys(_facts(wheel)):
                holders.setdefault(fact, []).append(wheel)
        yield "\n".join([heading, *(f for f, some in holders.items() if len(some) == len(wheels))])

        cells = {
            self._cell(w): f"{outcome(w, operation)}\n{Hash(w.sha256 or '').short}".strip()
            for w in wheels
        }
        rows, pythons = (sorted(set(each), key=_natural) for each in zip(*cells, strict=True))
        body = [[row, *(cells.get((row, python), "-") for python in pythons)] for row in rows]
        yield Table(["Python", *pythons], body, is_grid=True)

        by_subset: dict[str, list[str]] = {}
        for fact, some in holders.items():
            if len(some) < len(wheels):
                by_subset.setdefault(self._which(some, operation), []).append(fact)
        yield from ("\n".join([f"For {which}", *facts]) for which, facts in by_subset.items())


def variant_in_words(variant: str) -> str:
    """The variant's name, or `top level` for the wheels that lie in none."""
    return "top level" if variant == TOP_LEVEL else variant


def _variant(wheel: WheelResult) -> str:
    if wheel.source_variant:
        return f"from {variant_in_words(wheel.source_variant)}"
    return variant_in_words(wheel.location.variant)


def _platform(wheel: WheelResult) -> str:
    """The wheel's first platform tag, which is enough to tell its system."""
    return wheel.location.name.platform.partition(".")[0]


def _build(wheel: WheelResult) -> str:
    return f"build {wheel.location.name.build}" if wheel.location.name.build else ""


def _label(wheel: WheelResult) -> str:
    return f"label {wheel.location.name.label}" if wheel.location.name.label else ""


def _version(wheel: WheelResult) -> str:
    return wheel.location.name.version


def _filename(wheel: WheelResult) -> str:
    return wheel.location.filename
