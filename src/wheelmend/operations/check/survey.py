"""Goes through a channel, a few projects at a time, and collects its findings."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal, NamedTuple

from wheelmend.audit.findings import Severity
from wheelmend.errors import NoMatchError
from wheelmend.index.find import reader_for
from wheelmend.index.read import Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.selection import Selection
from wheelmend.operations.check import releases, requirements
from wheelmend.operations.check.dead_links import DeadLinks
from wheelmend.operations.check.examine import Examination, Options
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.check.listed import ListedReader
from wheelmend.operations.check.mending import Mend, mend_for
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.check.subjects import Subject, Subjects
from wheelmend.operations.lost_fixes import LostFixes
from wheelmend.operations.reissues import Reissues
from wheelmend.site.channel import Location
from wheelmend.spelling import counted
from wheelmend.threads import in_parallel
from wheelmend.transaction.history import History

_PROJECTS_AT_ONCE = 2
_WORTH_A_NOTE = 500
Purpose = Literal["report", "dry-run", "fix"]


@dataclass
class Survey:
    """The result of `check`."""

    findings: list[Finding] = field(default_factory=list)
    """The gravest first."""
    waived: list[Finding] = field(default_factory=list)
    wheels: int = 0
    projects: int = 0
    unseen: list[str] = field(default_factory=list)
    """What was not looked at, in sentences."""
    mends: list[Mend] = field(default_factory=list)


class _Examined(NamedTuple):
    """The little that is kept of a wheel."""

    findings: list[Finding]
    mend: Mend | None
    requirements: tuple[str, ...]
    is_stored: bool
    is_hashed: bool
    is_opened: bool


def survey(
    scope: Scope,
    options: Options,
    purpose: Purpose = "report",
    *,
    may_be_empty: bool = False,
    history: History | None = None,
) -> Survey:
    """Checks the selected wheels, and writes nothing.

    Raises NoMatchError for a selection that has no wheel.
    """
    in_stores = purpose != "report" or scope.site.can_read_primary
    history = history or History(scope.site, is_in_reach=in_stores)
    going_live = {name for run in history.open_runs() if run.began_commit for name in run.projects}
    history.read_settled(going_live & (scope.projects or going_live))
    reader = ListedReader(scope) if in_stores else reader_for(scope.site)
    return _Surveyor(scope, reader, history, options, purpose).run(may_be_empty)


class _Surveyor:
    def __init__(
        self, scope: Scope, reader: Reader, history: History, options: Options, purpose: Purpose
    ) -> None:
        self._history, self._lost_fixes = history, LostFixes(history)
        self._scope, self._reader, self._options, self._purpose = scope, reader, options, purpose
        self._findings, self._mends = list[Finding](), list[Mend]()
        self._needs: requirements.Needs = {}
        self._matched: set[Selection] = set()
        self._variants: set[str] = set()
        self._dead_links, self._unnamed = DeadLinks(scope), set[str]()

    def run(self, may_be_empty: bool) -> Survey:
        scope, reader = self._scope, self._reader
        projects = sorted(scope.projects or self._all_projects())
        tally = sum(in_parallel(self._project, projects, _PROJECTS_AT_ONCE), Counter[str]())
        if not (may_be_empty or any(each.check == "page-unreadable" for each in self._findings)):
            self._require_matches()
        if isinstance(reader, StoreReader):
            self._spare_doubtful_links()
        self._findings += requirements.unsatisfied(scope, reader, self._needs)
        self._findings += self._open_runs()
        mends = sorted(self._mends, key=lambda each: each.change.key)
        result = Survey([], [], tally["wheels"], tally["projects"], [*self._unseen(tally)], mends)
        order = list(Severity)
        # Files that share a page or a list share its faults.
        distinct = {
            f if f.check != "list-wrong" else (f.where, f.message): f for f in self._findings
        }.values()
        for f in sorted(
            distinct, key=lambda f: (order.index(f.severity), f.check, f.where, f.message)
        ):
            (result.waived if self._options.waivers.cover(f) else result.findings).append(f)
        return result

    def _all_projects(self) -> set[str]:
        flat = Subjects(self._scope, self._reader, "")
        self._findings += flat.unreadable()
        listed = {name for page in flat.project.each_page() for name in page.by_project}
        own = self._reader.all_projects(self._scope.channel, self._scope.named_variants)
        return own | listed - {""}

    def _spare_doubtful_links(self) -> None:
        self._findings = list(map(self._dead_links.judged, self._findings))
        spared = {f.about[0] for f in self._findings if f.check == "link-dead" and not f.fixable}
        self._findings = [
            replace(each, fixable=False) if spared.intersection(each.about[:1]) else each
            for each in self._findings
        ]
        self._mends = [each for each in self._mends if each.change.key not in spared]

    def _require_matches(self) -> None:
        scope, site = self._scope, self._scope.site
        for each in (each for each in scope.selections if each not in self._matched):
            what = (
                each.wheel.rpartition("/")[2].partition("?")[0]
                or f"{each.package} {each.version}".strip()
            )
            remedy = f'Check the selection and --channel, and "pages" in {site.origin}.'
            if not isinstance(self._reader, StoreReader):
                remedy += (
                    " Without credentials, projects and variants that no page lists must be "
                    "named with --package and --variant."
                )
            raise NoMatchError(
                f"No wheel of the {scope.channel.name} channel at "
                f"{self._reader.url(self._reader.primary, '')} matches {what or 'the selection'}.",
                remedy,
            )
        for variant in sorted(set(scope.named_variants) - self._variants):
            site.reporter.warn(f"The variant {variant} has no wheel that is selected.")

    def _project(self, name: str) -> Counter[str]:
        scope, reader = self._scope, self._reader
        project = Subjects(scope, reader, name)
        files = project.selected()
        subjects = [each for each in files if each.location.is_wheel]
        self._unnamed |= project.unnamed
        if len(subjects) >= _WORTH_A_NOTE:
            scope.site.reporter.note(f"Checking {counted(len(subjects), 'wheel')} of {name}.")
        for subject, variant in ((each, v) for each in files for v in each.variants):
            self._matched.update(scope.selecting(subject.location, variant))
            self._variants.add(variant.lower())
        newest = releases.newest_by_variant(subjects)

        def is_current(subject: Subject, variant: str) -> bool:
            is_named = any(each.version for each in scope.selecting(subject.location, variant))
            return is_named or newest.get(variant) == releases.release_of(subject)

        def examine(subject: Subject) -> tuple[Subject, _Examined]:
            current = any(is_current(subject, each) for each in subject.variants)
            return subject, self._examine(project, subject, current)

        examined, findings = in_parallel(examine, files), project.unreadable()
        stored = (s for s, found in examined if found.is_stored and s.location.is_wheel)
        ours = [each for each in stored if each.location.channel == scope.channel.name]
        findings += releases.unlisted(scope, reader, ours)
        findings += releases.holes(scope, reader, [s for s in ours if s.goal.pages.keys])
        findings += chain(*in_parallel(self._overwritten, releases.winning_builds(ours), 4))
        tally = Counter(projects=int(bool(subjects)), wheels=len(subjects))
        for subject, found in examined:
            findings += found.findings
            self._mends.extend(filter(None, [found.mend]))
            if not subject.location.is_wheel:
                continue
            tally.update(
                unhashed=found.is_stored and not found.is_hashed,
                unopened=found.is_stored and not found.is_opened,
            )
            wheel = subject.location.name
            for variant in subject.variants:
                current = is_current(subject, variant)
                for line in found.requirements:
                    need = requirements.Need(
                        variant, name, line, wheel.interpreter, wheel.platform, current
                    )
                    self._needs[need] = wheel, subject.location.key
        self._dead_links.note(project, findings)
        self._findings.extend(findings)
        return tally

    def _examine(self, project: Subjects, subject: Subject, is_current: bool) -> _Examined:
        examination = Examination(self._reader, self._options, subject, project.project.pages)
        evidence, mend = examination.evidence, None
        is_offered = bool(evidence.wheels) and subject.is_offered and subject.location.is_wheel
        if is_offered and is_current and evidence.metadata == b"":
            examination.look_closer()
        if self._purpose != "report":
            for_real = self._purpose == "fix"
            mend = mend_for(self._reader, examination, self._options.waivers, for_real=for_real)
        metadata = evidence.metadata or b""
        lines = requirements.lines_of(metadata, subject.location.name) if is_offered else ()
        is_stored = examination.primary in evidence.wheels
        return _Examined(
            examination.findings, mend, lines, is_stored, bool(evidence.hashes), evidence.is_opened
        )

    def _open_runs(self) -> Iterator[Finding]:
        scope = self._scope
        for run in self._history.open_runs():
            ours = (c.location for c in run.changes if c.location.channel == scope.channel.name)
            if keys := [each.key for each in ours if scope.selecting(each, each.variant)]:
                message = f"the {run.operation} run {run.id} is still {run.state}"
                message += ", and may be partly live" if run.began_commit else ""
                where = scope.site.primary.vault.url(f"runs/{run.id}")
                yield Finding("run-open", Severity.WARNING, where, message, tuple(keys))

    def _overwritten(self, at: Location) -> list[Finding]:
        """What a rebuild has made of the fixes and the reissue of a wheel that installers take."""
        found = []
        where, about = self._reader.url(self._reader.primary, at.key), (at.key, at.file.project)
        if stale := Reissues(self._history).stale(at):
            message = stale.problem.removesuffix(".")
            found.append(
                Finding("reissue-stale", Severity.ERROR, where, message, about, False, stale.remedy)
            )
        for lost in self._lost_fixes.of(at):
            message = lost.problem().removesuffix(".")
            found.append(Finding("fix-lost", Severity.WARNING, where, message, about))
        return found

    def _unseen(self, tally: Counter[str]) -> Iterator[str]:
        if not isinstance(self._reader, StoreReader):
            yield (
                "Without credentials, only the pages and the files that they link to were seen: "
                "not stored checksums, mirrors, wheels without a link, orphaned sidecars, or the "
                "history, with its lost fixes, stale reissues and open runs."
            )
        else:
            if not self._history.is_in_reach:
                yield "Open runs and stale reissues were not looked for, nor were lost fixes."
            for mirror in self._scope.site.left_out:
                yield (
                    f"{mirror.name.upper()} was skipped, so the hashes in links to it were not "
                    "checked."
                )
        if self._unnamed:
            yield (
                f"The name of {counted(len(self._unnamed), 'file')} is not that of a wheel or an "
                f"sdist, such as {min(self._unnamed)[:255]}. Such a file is not checked."
            )
        if count := tally["unhashed"]:
            yield f"The bytes of {counted(count, 'wheel')} were not hashed; --rehash does that."
        if count := tally["unopened"]:
            yield (
                f"{counted(count, 'wheel')} {'was' if count == 1 else 'were'} not opened, so a "
                "sidecar that is stale but agrees with its links would pass; --rehash opens them."
            )
