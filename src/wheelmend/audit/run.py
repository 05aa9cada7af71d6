"""Runs every check on every wheel, then the checks across wheels, then the waivers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path

from wheelmend.audit import (
    contents,
    entry_points,
    extensions,
    identity,
    installing,
    integrity,
    linking,
    lost,
    macos,
    own_imports,
    platform,
    pypi,
    requirements,
    syntax,
    undefined,
    windows,
)
from wheelmend.audit.coverage import UNREADABLE_WHEEL, Coverage, coverage_of
from wheelmend.audit.declared import read_declared
from wheelmend.audit.findings import Check, Finding, Severity
from wheelmend.audit.recipe import reconciled, without_refused
from wheelmend.audit.release import (
    Matrix,
    Sibling,
    differing_modules,
    differing_requirements,
    holes_by_label,
)
from wheelmend.audit.scan import scan
from wheelmend.audit.subject import Subject
from wheelmend.audit.waivers import Waiver
from wheelmend.binary.native import Format
from wheelmend.errors import BadWheelError, ConflictError, LimitError, NoMatchError, StoreError
from wheelmend.progress import Reporter
from wheelmend.wheel.archive import Archive
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.source import Source
from wheelmend.wheel.wheel import Wheel

_UNREADABLE = (BadWheelError, NoMatchError, StoreError, ConflictError, PermissionError)
_Check = Callable[[Subject], Iterator[Finding]]
CHECKS: tuple[_Check, ...] = (
    integrity.corrupt_members,
    integrity.record,
    integrity.zip_structure,
    integrity.symlinks,
    identity.metadata,
    identity.names,
    identity.tags,
    identity.label,
    identity.purelib,
    requirements.requirements,
    entry_points.entry_points,
    extensions.extension_modules,
    own_imports.missing_modules,
    syntax.python_syntax,
    contents.no_code,
    contents.top_level_names,
    contents.bytecode,
    installing.program_modes,
    installing.install_paths,
    installing.collisions,
    platform.malformed_binaries,
    platform.architectures,
    platform.symbol_versions,
    platform.system_versions,
    platform.segment_alignments,
    platform.executable_stacks,
    macos.signatures,
    macos.load_commands,
    linking.bare_dlopens,
    linking.missing_libraries,
    macos.missing_libraries,
    windows.missing_libraries,
    undefined.undefined_symbols,
    linking.absolute_rpaths,
    macos.absolute_rpaths,
    linking.duplicate_libraries,
)


@dataclass(frozen=True)
class Target:
    """A wheel to audit."""

    name: WheelName
    variant: str
    open: Callable[[], Source]


@dataclass(frozen=True)
class Entry:
    """A finding, and the wheel or release that it is about."""

    finding: Finding
    wheel: WheelName
    """For a hole in the matrix, any wheel of the release, with the label that has the hole."""
    variant: str

    @property
    def title(self) -> str:
        """The wheel's file name, or the release's name."""
        if self.finding.check == Check.MATRIX_HOLE:
            return f"{self.wheel.project} {self.wheel.parsed_version.public}"
        return str(self.wheel)


@dataclass(frozen=True)
class Audit:
    """The result for all wheels."""

    standing: list[Entry]
    waived: list[Entry]
    coverage: list[Coverage]
    """One for each target, in their order."""

    def curable(self, target: Target) -> list[Finding]:
        """The wheel's standing errors and warnings for which a cure is known."""
        return [
            entry.finding
            for entry in self.standing
            if (entry.wheel, entry.variant) == (target.name, target.variant)
            if entry.finding.fixes and entry.finding.severity != Severity.NOTE
        ]


def audit(
    targets: Sequence[Target],
    matrix: Matrix,
    waivers: Sequence[Waiver],
    work_dir: Path | None,
    reporter: Reporter,
    *,
    for_pypi: bool = False,
    earlier: Sequence[Target] | None = None,
) -> Audit:
    """Audits the wheels one by one, and those of a release against each other.

    Each is also compared with one of an older version: of `earlier` if given, and else a target.
    """
    result = Audit([], [], [])
    checks = (*CHECKS, pypi.refusals) if for_pypi else CHECKS
    by_wheel: dict[tuple[WheelName, str], list[Finding]] = defaultdict(list)
    releases: dict[tuple[str, str], list[Sibling]] = defaultdict(list)
    inventory = _Inventory(reporter)
    for target in targets:
        findings, sibling, coverage = _audit_one(target, checks, work_dir, reporter)
        if UNREADABLE_WHEEL not in coverage.not_inspected.values():
            findings += inventory.losses(target, targets if earlier is None else earlier)
        by_wheel[target.name, target.variant] += findings
        releases[target.name.project, target.name.parsed_version.public].append(sibling)
        result.coverage.append(coverage)
    holes = []
    for release in releases.values():
        for variant, label, finding in holes_by_label(release, matrix):
            holes.append(Entry(finding, replace(release[0].name, label=label), variant))
        for sibling, finding in chain(differing_requirements(release), differing_modules(release)):
            by_wheel[sibling.name, sibling.variant].append(finding)
    entries = [
        Entry(finding, name, variant)
        for (name, variant), findings in by_wheel.items()
        for finding in reconciled(sorted(findings, key=_gravity), name, variant)
    ]

    used = set()
    for entry in entries + holes:
        covering = [w for w in waivers if w.covers(entry.finding, entry.wheel, entry.variant)]
        (result.waived if covering else result.standing).append(entry)
        used.update(covering)
    for waiver in waivers:
        if waiver not in used:
            reporter.warn(f"The waiver {waiver} matches no finding.")
    return result


class _Inventory:
    """Lists the modules of wheels from their ZIP directories alone."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._modules_of = lru_cache(maxsize=32)(self._read)

    def losses(self, target: Target, others: Sequence[Target]) -> Iterator[Finding]:
        before = lost.predecessor(target, others)
        old = self._modules_of(before) if before else None
        if before and old and (new := self._modules_of(target)) is not None:
            yield from lost.lost_modules(old, new, before.name)

    def _read(self, target: Target) -> frozenset[str] | None:
        try:
            return lost.module_names(Archive(target.open()).members)
        except _UNREADABLE as error:
            self._reporter.warn(f"No modules were compared with those of {target.name}. {error}")
            return None


def _gravity(finding: Finding) -> int:
    return list(Severity).index(finding.severity)


def _audit_one(
    target: Target, checks: Sequence[_Check], work_dir: Path | None, reporter: Reporter
) -> tuple[list[Finding], Sibling, Coverage]:
    sibling = Sibling(target.name, target.variant, None)
    try:
        wheel = Wheel(target.open(), target.name, work_dir)
        declared = read_declared(wheel)
        members = scan(wheel, integrity.record_algorithms(wheel), reporter)
    except _UNREADABLE as error:
        return [_unreadable(error)], sibling, Coverage(not_inspected={"": UNREADABLE_WHEEL})
    subject = Subject(wheel, declared, members)
    findings: list[Finding] = []
    past_limits: dict[Finding, None] = {}
    for check in checks:
        try:
            findings += check(subject)
        except LimitError as error:
            past_limits[_unreadable(error)] = None
    mach_o = {path for path, native in subject.natives.items() if native.format == Format.MACH_O}
    findings = without_refused(findings, mach_o, wheel, target.variant)
    known = None if declared.metadata is None else declared.requirements
    sibling = replace(
        sibling, requirements=known, modules=frozenset(extensions.modules_of(subject))
    )
    coverage = coverage_of(subject, is_past_limit=bool(past_limits))
    return [*findings, *past_limits], sibling, coverage


def _unreadable(error: Exception) -> Finding:
    return Finding(Check.UNREADABLE, Severity.ERROR, "", str(error))
