"""Goes through a channel, a few projects at a time, and collects its findings."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from packaging.version import Version

from wheelmend.audit.findings import Severity
from wheelmend.errors import NoMatchError
from wheelmend.index.find import reader_for
from wheelmend.index.read import Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.selection import Selection
from wheelmend.operations.check import releases
from wheelmend.operations.check.dead_links import DeadLinks
from wheelmend.operations.check.elsewhere import of_their_bytes
from wheelmend.operations.check.examine import Options
from wheelmend.operations.check.examiner import Examined, Examiner, Purpose
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.check.listed import ListedReader
from wheelmend.operations.check.mending import Mend
from wheelmend.operations.check.pins import Pins
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.check.served import Served
from wheelmend.operations.check.subjects import Subject, Subjects, all_projects
from wheelmend.operations.installing.completeness import Comparison, on_offer, release_before
from wheelmend.operations.installing.gate import no_such_release
from wheelmend.operations.installing.offers import Draft, Offers
from wheelmend.operations.installing.resolving import Verdict, resolve
from wheelmend.operations.lost_fixes import LostFixes
from wheelmend.operations.reissues import Reissues
from wheelmend.site.channel import Location
from wheelmend.site.file_name import project_of
from wheelmend.site.site import Site
from wheelmend.spelling import counted
from wheelmend.threads import in_parallel
from wheelmend.transaction.history import History
from wheelmend.transaction.lease import lease_stamps, wait_until_free
from wheelmend.wheel.name import public_of

_ATTEMPTS = 3
_PROJECTS_AT_ONCE = 2
_WORTH_A_NOTE = 500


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
    unlisted: dict[str, str] = field(default_factory=dict)
    """The files that `index` leaves without a link, each with the run that took it."""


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
    site = scope.site
    in_stores = purpose != "report" or site.can_read_primary
    history = history or History(site, is_in_reach=in_stores)
    is_thorough = options.rehash or purpose != "report"
    going_live = {name for run in history.open_runs() if run.began_commit for name in run.projects}
    history.read_settled(going_live & (scope.projects or going_live))
    for _ in range(_ATTEMPTS):
        stamps = lease_stamps(site) if in_stores else set()
        reader = ListedReader(scope, is_thorough=is_thorough) if in_stores else reader_for(site)
        found = _Surveyor(scope, reader, history, options, purpose).run(may_be_empty)
        if not (in_stores and (unsettled := _written_meanwhile(site, found, stamps))):
            break
        site.reporter.note(f"{min(unsettled)} was written meanwhile, so the check starts again.")
        wait_until_free(site, unsettled)
        history.read_again(unsettled, save=False)
    return found


def _written_meanwhile(site: Site, found: Survey, stamps: set[tuple[str, str, float]]) -> set[str]:
    """The projects whose errors may be only a run's half-done work."""
    errors = (each for each in found.findings if each.severity == Severity.ERROR)
    faulty = {project_of(each.about[0]) for each in errors if each.about}
    wait_until_free(site, {name for name, *_ in stamps if name in faulty})
    return {name for name, *_ in lease_stamps(site) - stamps if name in faulty} if faulty else set()


class _Surveyor:
    def __init__(
        self, scope: Scope, reader: Reader, history: History, options: Options, purpose: Purpose
    ) -> None:
        self._history, self._lost_fixes = history, LostFixes(history)
        self._scope, self._reader, self._options, self._purpose = scope, reader, options, purpose
        self._findings, self._mends = list[Finding](), dict[str, Mend]()
        self._metadata, self._to_resolve = dict[str, bytes](), list[Location]()
        # A listed reader knows only the selected projects' files.
        whole = StoreReader(scope.site) if isinstance(reader, StoreReader) else reader
        self._asked_for = set[str]()
        known = Draft((), self._metadata, self._asked_for)
        self._offers = Offers(whole, scope.channel, known, keep=False)
        self._served, self._pins, self._has_compared = Served(reader), Pins(), False
        self._examiner = Examiner(scope, reader, self._served, options, purpose)
        self._matched: set[Selection] = set()
        self._variants: set[str] = set()
        self._unlisted: dict[str, str] = {}
        self._dead_links, self._unnamed = DeadLinks(scope), set[str]()

    def run(self, may_be_empty: bool) -> Survey:
        scope, reader = self._scope, self._reader
        projects = scope.projects
        if projects is None:
            projects, self._findings = all_projects(scope, reader, self._history)
        tally = sum(in_parallel(self._project, sorted(projects), _PROJECTS_AT_ONCE), Counter[str]())
        if not (may_be_empty or any(each.check == "page-unreadable" for each in self._findings)):
            self._require_matches()
        if (like := self._options.like) and not (self._has_compared or may_be_empty):
            raise no_such_release(like, scope.channel.name)
        if isinstance(reader, StoreReader):
            self._relist_pinned()
            self._spare_doubtful_links()
        verdict = Verdict() if scope.generates else self._resolve()
        self._findings += [*verdict.findings, *(() if scope.generates else self._open_runs())]
        mends, unseen = (
            [m for _, m in sorted(self._mends.items())],
            [
                *self._unseen_names(),
                *(() if scope.generates else self._unseen(tally)),
                *verdict.unseen,
            ],
        )
        result = Survey([], [], tally["wheels"], tally["projects"], unseen, mends, self._unlisted)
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

    def _spare_doubtful_links(self) -> None:
        self._findings = list(map(self._dead_links.judged, self._findings))
        spared = {f.about[0] for f in self._findings if f.check == "link-dead" and not f.fixable}
        unlinked = {f.about[0] for f in self._findings if f.check == "link-missing" and f.about}
        spared |= self._dead_links.with_namesakes(spared) & unlinked
        self._findings = [
            replace(each, fixable=False) if spared.intersection(each.about[:1]) else each
            for each in self._findings
        ]
        self._mends = {key: each for key, each in self._mends.items() if key not in spared}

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
        project = Subjects(scope, reader, self._history, name)
        for key, proper in list(project.misplaced.items()):
            if proper not in project.project.pages and self._served.has_page(proper):
                del project.misplaced[key]
        # Beside a page that can't be read, every file would seem to lack its link.
        files = [] if scope.generates and project.unreadable() else project.selected()
        wheels = [each for each in files if each.location.is_wheel]
        self._note_selected(project, files)
        if len(wheels) >= _WORTH_A_NOTE:
            scope.site.reporter.note(f"Checking {counted(len(wheels), 'wheel')} of {name}.")
        tally = Counter(projects=int(bool(wheels)), wheels=len(wheels))
        if scope.generates:
            found, _ = self._examine(project, files, set())
        else:
            found = self._of_files_and_releases(project, files, tally)
        self._dead_links.note(project, found)
        self._findings.extend([*project.unreadable(), *found])
        return tally

    def _note_selected(self, project: Subjects, files: list[Subject]) -> None:
        self._unnamed |= project.unnamed
        self._unlisted |= project.unlisted
        for subject, variant in ((each, v) for each in files for v in each.variants):
            self._matched.update(self._scope.selecting(subject.location, variant))
            self._variants.add(variant.lower())

    def _examine(
        self, project: Subjects, files: list[Subject], current: set[str]
    ) -> tuple[list[Finding], list[Examined]]:
        """The files' findings, and the wheels among them that the primary has."""
        examined = self._examiner.examine(project, files, current)
        self._mends |= {e.subject.location.key: e.mend for e in examined if e.mend}
        stored = [e for e in examined if e.is_stored and e.subject.location.is_wheel]
        return [finding for each in examined for finding in each.findings], stored

    def _of_files_and_releases(
        self, project: Subjects, files: list[Subject], tally: Counter[str]
    ) -> list[Finding]:
        current = self._current([each for each in files if each.location.is_wheel])
        keys = {each.key for each in current}
        self._asked_for.update(each.key for each in current if not each.is_elsewhere)
        of_pages = self._served.pages(project, files)
        of_files, stored = self._examine(project, files, keys)
        elsewhere, rehash = [f for f in files if f.location.is_elsewhere], self._options.rehash
        of_elsewhere, unanswered = of_their_bytes(self._offers, elsewhere, keys, rehash=rehash)
        unsound = unanswered.union(each.about[0] for each in of_elsewhere)
        self._to_resolve += (at for at in current if at.is_elsewhere and at.key not in unsound)
        tally.update(
            unanswered=len(unanswered),
            unhashed=sum(not each.facts.is_hashed for each in stored),
            unopened=sum(not each.facts.is_opened for each in stored),
        )
        return [*of_pages, *of_files, *of_elsewhere, *self._of_releases(project, stored, current)]

    def _current(self, wheels: list[Subject]) -> list[Location]:
        """The wheels of the named releases, or else of the newest, once for each variant."""
        scope, newest = self._scope, releases.newest_by_variant(wheels)

        def is_current(subject: Subject, variant: str) -> bool:
            if any(s.version or s.wheel for s in scope.selecting(subject.location, variant)):
                return bool(subject.links)
            return subject.is_offered and releases.release_of(subject) in newest[variant]

        return [
            Location(scope.channel.name, variant, each.location.key)
            for each in wheels
            for variant in each.variants
            if is_current(each, variant)
        ]

    def _of_releases(
        self, project: Subjects, stored: list[Examined], current: list[Location]
    ) -> list[Finding]:
        scope, reader = self._scope, self._reader
        self._metadata |= {
            e.subject.location.key: e.facts.metadata for e in stored if e.facts.metadata
        }
        sound = {e.subject.location.key for e in stored if not e.is_unreadable}
        self._to_resolve += (each for each in current if each.key in sound)
        ours = [e.subject for e in stored if e.subject.location.channel == scope.channel.name]
        self._pins.note_unlisted(each.location for each in ours if not each.links)
        if scope.channel.settings.self_contained.has(project.name):
            for each in (each for each in stored if each.subject.is_offered):
                for variant in each.subject.variants:
                    self._pins.note_user(each.subject.location, variant, each.facts.metadata)
        return [
            *releases.unlisted(scope, reader, ours),
            *releases.holes(scope, reader, [each for each in ours if each.goal.pages.keys]),
            *chain(*in_parallel(self._overwritten, releases.winning_builds(ours), 4)),
            *self._incomplete(project, current),
        ]

    def _incomplete(self, project: Subjects, current: list[Location]) -> Iterator[Finding]:
        """Compares the newest release, or each that is named, with the one before."""
        scope, like = self._scope, self._options.like
        if not (current and scope.has_whole_releases):
            return
        any_version = replace(
            scope, selections=tuple(replace(s, version="") for s in scope.selections)
        )
        by_release: dict[Version, list[Location]] = {}
        for at in on_offer(self._offers, project.project, project.name):
            if any_version.selecting(at, at.variant):
                by_release.setdefault(public_of(at.file.version), []).append(at)
        versions = {public_of(each.file.version) for each in current}
        for version in sorted(versions) if scope.versions else [max(versions)]:
            before = like or release_before((its[0] for its in by_release.values()), version)
            if before in by_release and version in by_release:
                self._has_compared = True
                old, new = by_release[before], by_release[version]
                yield from Comparison(self._offers, old, new, self._size_of).findings()

    def _size_of(self, at: Location) -> int | None:
        stamp = self._reader.stamp(at.key) if isinstance(self._reader, ListedReader) else None
        return stamp[0] if stamp else None

    def _relist_pinned(self) -> None:
        """Only now is it known which of the unlisted wheels a listed release needs."""
        for name, needed in self._pins.needed(self._offers).items():
            project = Subjects(self._scope, self._reader, self._history, name, needed)
            files = [each for each in project.selected() if each.location.key in needed]
            self._findings += self._examine(project, files, set())[0]

    def _resolve(self) -> Verdict:
        if not self._options.resolves:
            return Verdict(unseen=["No release was resolved, as --no-resolve asks."])
        if len(self._to_resolve) >= _WORTH_A_NOTE / 10:
            self._scope.site.reporter.note(f"Resolving {counted(len(self._to_resolve), 'wheel')}.")
        return resolve(self._offers, self._to_resolve)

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

    def _unseen_names(self) -> Iterator[str]:
        if self._unnamed:
            yield (
                f"The name of {counted(len(self._unnamed), 'file')} is not that of a wheel or an "
                f"sdist, such as {min(self._unnamed)[:255]}. Such a file is not checked."
            )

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
        if isinstance(self._reader, ListedReader) and self._reader.has_skipped_checksums:
            yield (
                "Where a mirror's ETag shows that it has the primary's bytes, its own checksum was "
                "not read; --rehash and --fix do that."
            )
        if not self._scope.site.public_url:
            yield "With no public URL, it was not seen how pages and files are served."
        for host, cause in self._served.silent.items():
            yield f"It was not seen what {host} serves. {cause}"
        if count := tally["unanswered"]:
            yield f"Other hosts gave no answer, or a refusal, for {counted(count, 'linked file')}."
        if count := tally["unhashed"]:
            yield f"The bytes of {counted(count, 'wheel')} were not hashed; --rehash does that."
        if count := tally["unopened"]:
            yield (
                f"{counted(count, 'wheel')} {'was' if count == 1 else 'were'} not opened, so a "
                "sidecar that is stale but agrees with its links would pass; --rehash opens them."
            )
