"""Examines a project's files, but for those that were sound last time and have not changed."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from wheelmend.audit.findings import Severity
from wheelmend.errors import BadWheelError
from wheelmend.index.read import Reader
from wheelmend.installers.question import essentials
from wheelmend.operations.check.cache import Facts, ProjectCache
from wheelmend.operations.check.examine import Examination, Options
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.check.listed import ListedReader
from wheelmend.operations.check.mending import Mend, mend_for
from wheelmend.operations.check.pins import has_lasting_pins
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.check.served import Served
from wheelmend.operations.check.subjects import Subject, Subjects
from wheelmend.store.base import ArchivedError
from wheelmend.threads import in_parallel

Purpose = Literal["report", "dry-run", "fix"]


class Examined(NamedTuple):
    """The little that is kept of a file."""

    subject: Subject
    facts: Facts
    findings: tuple[Finding, ...] = ()
    mend: Mend | None = None
    is_stored: bool = True

    @property
    def is_unreadable(self) -> bool:
        return any(each.check in ("wheel-unreadable", "metadata-differs") for each in self.findings)


class Examiner:
    """Any thread may call it, for another project."""

    def __init__(
        self, scope: Scope, reader: Reader, served: Served, options: Options, purpose: Purpose
    ) -> None:
        self._scope, self._reader, self._served = scope, reader, served
        self._options, self._purpose = options, purpose
        self._shared: dict[bytes, bytes] = {}

    def examine(self, project: Subjects, files: list[Subject], current: set[str]) -> list[Examined]:
        """`current` has the keys of the wheels that will be resolved, which are also asked for."""
        elsewhere = [each for each in files if each.location.is_elsewhere]
        files = [each for each in files if not each.location.is_elsewhere]
        files, served = self._served.files(files, current, project.held)
        if self._scope.channel.settings.self_contained.has(project.name):  # Its pins count too.
            offered = (each.location for each in files if each.is_offered)
            current = current | {at.key for at in offered if has_lasting_pins(at)}

        def with_served(each: Examined) -> Examined:
            is_explained = any(f.check in ("link-dead", "wheel-missing") for f in each.findings)
            found = () if is_explained else served.get(each.subject.location.key, ())
            return each._replace(findings=(*each.findings, *found))

        examined = list(map(with_served, self._with_cache(project, files, current)))
        return examined + [self._examine(project, each, False) for each in _worth_a_look(elsewhere)]

    def _with_cache(
        self, project: Subjects, files: list[Subject], current: set[str]
    ) -> list[Examined]:
        def examine(subject: Subject) -> Examined:
            return self._examine(project, subject, subject.location.key in current)

        folder, reader = self._options.cache, self._reader
        may_trust = self._purpose == "report" or self._scope.generates
        if not (folder and isinstance(reader, ListedReader) and may_trust):
            return in_parallel(examine, files)
        cache, known = ProjectCache(folder, self._scope, project.name), dict[str, Examined]()
        prints = {each.location.key: _fingerprint(reader, project, each) for each in files}
        for subject in () if self._options.rehash else files:
            key = subject.location.key
            facts = cache.get(key, prints[key])
            if facts and (facts.metadata or key not in current) and not reader.is_cold(key):
                known[key] = Examined(subject, facts)

        def note(subject: Subject) -> None:
            each = known[key := subject.location.key] = examine(subject)
            is_sound = each.is_stored and not each.findings
            cache.set(key, prints[key], each.facts if is_sound else None)

        try:
            in_parallel(note, [each for each in files if each.location.key not in known])
        finally:  # A check that outlasts its credentials goes on from here the next time.
            self._save(cache, project)
        return [known[each.location.key] for each in files]

    def _save(self, cache: ProjectCache, project: Subjects) -> None:
        try:
            cache.save(gone=set(cache.keys) - project.held if self._scope.has_all_variants else ())
        except OSError as error:
            self._reader.site.reporter.warn(
                f"The cache in {self._options.cache} can't be written ({error.strerror}), so the "
                "next check will be no faster. Pass another --cache-dir, or --no-cache."
            )

    def _examine(self, project: Subjects, subject: Subject, is_current: bool) -> Examined:
        try:
            return self._examine_readable(project, subject, is_current)
        except ArchivedError as error:
            key, severity = subject.location.key, Severity.ERROR if subject.links else Severity.NOTE
            problem = "is archived, so it can't be read"
            found = Finding("file-archived", severity, error.where, problem, (key, project.name))
            return Examined(subject, Facts(b"", False, False), (found,), is_stored=False)

    def _examine_readable(self, project: Subjects, subject: Subject, is_current: bool) -> Examined:
        examination = Examination(self._reader, self._options, subject, project.project.pages)
        evidence, mend, metadata = examination.evidence, None, b""
        if is_current and evidence.wheels and evidence.metadata == b"":
            examination.look_closer()
        if self._purpose != "report":
            for_real = self._purpose == "fix"
            mend = mend_for(self._reader, examination, self._options.waivers, for_real=for_real)
        with suppress(BadWheelError):
            metadata = essentials(evidence.metadata or b"")
        metadata = self._shared.setdefault(metadata, metadata)
        facts = Facts(metadata, bool(evidence.hashes), evidence.is_opened)
        is_stored = examination.primary in evidence.wheels
        return Examined(subject, facts, tuple(examination.findings), mend, is_stored)


def _worth_a_look(elsewhere: list[Subject]) -> Iterator[Subject]:
    """Of links to other hosts, the few that may differ from page to page, or stand for a page."""
    for each in elsewhere:
        yanks, goal = {link.entry.yanked for _, link in each.links}, each.goal
        listing = {page.key for page, _ in each.links}
        if goal.pages.above or len(yanks) > 1 or not listing.issuperset(goal.pages.keys):
            yield each


def _fingerprint(reader: ListedReader, project: Subjects, subject: Subject) -> bytes:
    """Of all that the file's findings depend on."""
    goal, pages = subject.goal, project.project.pages
    links = [(page.key, page.store, link.entry, link.destination) for page, link in subject.links]
    copies = [held.page for key in goal.pages.keys for held in pages.get(key, {}).values()]
    around = [
        (page.key, page.store, page.has_hashes, len(page.links_called(subject.location)))
        for page in copies
    ]
    held = (each for key in goal.pages.keys for each in pages.get(key, {}).values())
    forms = [(page.is_generated, its.traits.get("ContentType")) for page, its in held]
    identity = reader.identity(subject.location.key)
    lists = reader.etags(goal.pages.lists)
    return ProjectCache.fingerprint([identity, goal.pages, goal.links, links, around, forms, lists])
