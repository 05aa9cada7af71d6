"""What a release manager should hear of a release before it is promoted, and its order."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelmend.audit.findings import Severity
from wheelmend.audit.release import Matrix, Sibling, matrix_holes
from wheelmend.audit.requirements import in_force
from wheelmend.audit.waivers import Waiver
from wheelmend.errors import BadWheelError, FindingsError
from wheelmend.fixes.recipe import Recipe
from wheelmend.index.page import Link
from wheelmend.index.read import FoundFile, Reader
from wheelmend.installers.choice import runs_on
from wheelmend.installers.question import essentials
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.lost_fixes import LostFix, in_words
from wheelmend.operations.reissues import Reissues
from wheelmend.site.channel import Channel, Location
from wheelmend.site.file_name import wheel_name
from wheelmend.site.site import Site
from wheelmend.spelling import counted, some
from wheelmend.threads import in_parallel
from wheelmend.transaction.history import History
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.wheel import Wheel

Needs = Mapping[Location, list[Requirement]]
"""What each wheel requires."""


def requirements_in(metadata: bytes, name: WheelName) -> list[Requirement]:
    """The requirements that apply without an extra, somewhere that the wheel installs.

    Faulty ones are left out, since `audit` reports them.
    """
    found = []
    for line in MetadataFields.parse(metadata).values("Requires-Dist"):
        with suppress(ValueError, SyntaxError, RecursionError):
            found.append(Requirement(line))
    return in_force(found, name)


def essentials_of(wheel: Wheel) -> bytes:
    """The fields of its METADATA that a resolver reads. Empty if that can't be read."""
    with suppress(BadWheelError):
        return essentials(wheel.core_metadata())
    return b""


def links_for(reader: Reader, channel: Channel, variant: str, project: str) -> list[Link]:
    """The project's links, as that variant's users see them."""
    pages = reader.pages(channel.own_pages(variant, project=project))
    links = (link for page in pages for link in page.links())
    return [k for k in links if (name := wheel_name(k.entry.filename)) and name.project == project]


def link_waves(needs: Needs) -> dict[str, int]:
    """Numbers the projects so that each comes after those that it requires."""
    graph: dict[str, set[str]] = {wheel.name.project: set() for wheel in needs}
    for wheel, requirements in needs.items():
        required = {canonicalize_name(each.name) for each in requirements}
        graph[wheel.name.project] |= required & graph.keys() - {wheel.name.project}
    while True:
        try:
            order = list(TopologicalSorter({k: sorted(v) for k, v in graph.items()}).static_order())
            break
        except CycleError as error:  # No order is right for a cycle, so any will do.
            required_project, project = error.args[1][:2]
            graph[project].discard(required_project)
    waves: dict[str, int] = {}
    for project in order:
        waves[project] = max((waves[each] + 1 for each in graph[project]), default=0)
    return waves


def warn_of_holes(reader: Reader, promoted: Sequence[Location]) -> None:
    """Warns of the wheels that each release will lack on the target channel."""
    releases: dict[tuple[str, str], set[Location]] = {}
    for each in promoted:
        releases.setdefault((each.name.project, each.name.parsed_version.public), set()).add(each)
    for (project, public), wheels in releases.items():
        one = next(iter(wheels))
        channel, version = reader.site.channel(one.channel), one.name.parsed_version
        for variant in {each.variant for each in wheels}:
            there = reader.wheels(channel, variant, project, version)
            wheels.update(each for each in there if each.name.parsed_version.public == public)
        siblings = [Sibling(each.name, each.variant, None) for each in wheels]
        for _, hole in matrix_holes(siblings, Matrix(runs_on)):
            reader.site.reporter.warn(
                f"{project} {public} has a hole in its set of wheels: {hole.message}."
            )


def forgotten(history: History, wheels: Sequence[tuple[Location, list[LostFix]]]) -> list[Finding]:
    """The fixes that rebuilds of these wheels have lost, and the reissues they have outdated."""
    found, alike = [], dict[tuple[str, str], list[LostFix]]()
    for fix in (fix for _, its in wheels for fix in its):
        alike.setdefault((fix.run_id, fix.recipe), []).append(fix)
    for fixes in alike.values():
        about = (*(each.location.key for each in fixes), fixes[0].location.file.project)
        message = in_words(fixes)[0].removesuffix(".")
        found.append(Finding("fix-lost", Severity.ERROR, about[0], message, about))
    tagged = (at for at, _ in wheels if at.name.build)
    for stale in filter(None, in_parallel(Reissues(history).stale, tagged)):
        at, message = stale.reissue, stale.problem.removesuffix(".")
        error = Finding("reissue-stale", Severity.ERROR, at.key, message, (at.file.project,))
        found.append(replace(error, own_remedy=stale.remedy))
    return found


def require_sound(
    site: Site,
    found: Sequence[FoundFile],
    recipes: Sequence[Recipe],
    waivers: Sequence[Waiver],
    previous: Sequence[FoundFile] = (),
) -> None:
    """Raises FindingsError if the audit finds an error in the wheels, as they will be published."""
    from wheelmend.audit.run import Entry as AuditEntry
    from wheelmend.audit.run import Target, audit
    from wheelmend.fixes.apply import apply_recipes
    from wheelmend.wheel.splice import splice
    from wheelmend.wheel.wheel import Wheel

    def said_of(entry: AuditEntry) -> str:
        return (
            f"The first is in {entry.title}: {entry.finding.path or 'it'} {entry.finding.message}."
        )

    def target(wheel: FoundFile) -> Target:
        name, variant = wheel.location.name, wheel.location.variant

        def mended() -> Wheel:
            return apply_recipes(Wheel(wheel.open(), name, site.work_dir), recipes, variant).wheel

        if not recipes or not (new := mended()).edited:
            return Target(name, variant, wheel.open)
        return Target(new.name, variant, lambda: splice(mended(), (), site.reporter).segments)

    targets, matrix = list(map(target, found)), Matrix(runs_on)
    earlier = [Target(each.location.name, each.location.variant, each.open) for each in previous]
    result = audit(targets, matrix, waivers, site.work_dir, site.reporter, earlier=earlier)
    warned = dict[str, list[AuditEntry]]()
    for each in (each for each in result.standing if each.finding.severity == Severity.WARNING):
        warned.setdefault(each.finding.check, []).append(each)
    for check, (entry, *more) in warned.items():
        others = f", and {len(more):,} more" if more else ""
        site.reporter.warn(f"The audit warns of {check}{others}. {said_of(entry)}")
    if errors := [each for each in result.standing if each.finding.severity == Severity.ERROR]:
        raise FindingsError(
            f"The audit found {counted(len(errors), 'error')}, of "
            f"{some(e.finding.check for e in errors)}. {said_of(errors[0])}",
            "Nothing went live. `wheelmend audit` shows them all, and --waive accepts one.",
        )
