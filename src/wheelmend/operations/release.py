"""What a release manager should hear of a release before it is promoted, and its order."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from graphlib import CycleError, TopologicalSorter

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelmend.audit.findings import Severity, some
from wheelmend.audit.release import Matrix, Sibling, matrix_holes
from wheelmend.audit.requirements import in_force
from wheelmend.audit.waivers import Waiver
from wheelmend.errors import BadWheelError, FindingsError
from wheelmend.fixes.recipe import Recipe
from wheelmend.index.entry import Entry
from wheelmend.index.page import Link
from wheelmend.index.read import FoundFile, Reader
from wheelmend.installers.choice import is_pin, runs_on, satisfies
from wheelmend.operations.check.findings import REMEDIES, Finding, Waivers
from wheelmend.operations.lost_fixes import LostFix, in_words
from wheelmend.operations.reissues import Reissues
from wheelmend.site.channel import Channel, Location
from wheelmend.site.file_name import wheel_name
from wheelmend.site.site import Site
from wheelmend.spelling import counted
from wheelmend.threads import in_parallel
from wheelmend.transaction.history import History
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import TOP_LEVEL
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


def requirements_of(wheel: Wheel) -> list[Requirement]:
    """Does what `requirements_in` does, for a wheel. Empty if its METADATA can't be read."""
    with suppress(BadWheelError):
        return requirements_in(wheel.core_metadata(), wheel.name)
    return []


def links_for(reader: Reader, channel: Channel, variant: str, project: str) -> list[Link]:
    """The project's links, as that variant's users see them."""
    pages = reader.pages(channel.own_pages(variant, project=project))
    links = (link for page in pages for link in page.links())
    return [k for k in links if (name := wheel_name(k.entry.filename)) and name.project == project]


def warn_of_unmet_pins(reader: Reader, needs: Needs, origin: Channel) -> None:
    """Warns of requirements that the target channel can't meet.

    It looks at every exact pin, and at any requirement for a project that `origin` has.
    """
    target = reader.site.channel(next(iter(needs)).channel)

    @cache
    def offered(variant: str, project: str) -> list[Entry]:
        seen_from = {variant, TOP_LEVEL} if target.settings.top_level_everywhere else {variant}
        new = (e for e in needs if e.name.project == project)
        entries = [
            Entry(e.filename, "") for e in new if variant == TOP_LEVEL or e.variant in seen_from
        ]
        return entries + [link.entry for link in links_for(reader, target, variant, project)]

    @cache
    def is_ours(variant: str, project: str) -> bool:
        return bool(links_for(reader, origin, variant, project))

    unmet: dict[str, list[Location]] = {}
    for wheel, requirements in needs.items():
        for each in (each for each in requirements if not each.url):
            project = canonicalize_name(each.name)
            matters = is_pin(each) or is_ours(wheel.variant, project)
            if matters and not satisfies(offered(wheel.variant, project), each, wheel.name):
                unmet.setdefault(f"{each.name}{each.specifier}", []).append(wheel)
    for text, wheels in unmet.items():
        reader.site.reporter.warn(
            f"The {target.name} channel has no wheel for {text}, which is required by "
            f"{counted(len(wheels), 'promoted wheel')}, such as {wheels[0].filename}."
        )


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


def judge_history(
    history: History, wheels: Sequence[tuple[Location, list[LostFix]]], waivers: Waivers | None
) -> None:
    """Warns of fixes that rebuilds have lost. With `waivers`, even none, it refuses."""

    def stands(check: str, at: Location) -> bool:
        finding = Finding(check, Severity.ERROR, at.key, "", (at.file.project,))
        return not (waivers and waivers.cover(finding))

    reissues, lost = Reissues(history), (fix for _, its in wheels for fix in its)
    stale = filter(None, in_parallel(reissues.stale, (at for at, _ in wheels if at.name.build)))
    problems = [
        ("fix-lost", problem, REMEDIES["fix-lost"])
        for problem in in_words(each for each in lost if stands("fix-lost", each.location))
    ]
    problems += [
        ("reissue-stale", e.problem, e.remedy) for e in stale if stands("reissue-stale", e.reissue)
    ]
    for _, problem, remedy in problems:
        history.site.reporter.warn(f"{problem} {remedy}")
    for check, problem, remedy in problems if waivers else ():
        raise FindingsError(problem, f"Nothing was promoted. {remedy} Or pass --waive {check}.")


def require_sound(
    site: Site, found: Sequence[FoundFile], recipes: Sequence[Recipe], waivers: Sequence[Waiver]
) -> None:
    """Raises FindingsError if the audit finds an error in the wheels, as they will be published."""
    from wheelmend.audit.run import Target, audit
    from wheelmend.fixes.apply import apply_recipes
    from wheelmend.wheel.splice import splice
    from wheelmend.wheel.wheel import Wheel

    def target(wheel: FoundFile) -> Target:
        name, variant = wheel.location.name, wheel.location.variant

        def mended() -> Wheel:
            return apply_recipes(Wheel(wheel.open(), name, site.work_dir), recipes, variant).wheel

        if not recipes or not (new := mended()).edited:
            return Target(name, variant, wheel.open)
        return Target(new.name, variant, lambda: splice(mended(), (), site.reporter).segments)

    result = audit(list(map(target, found)), Matrix(runs_on), waivers, site.work_dir, site.reporter)
    if errors := [each for each in result.standing if each.finding.severity == Severity.ERROR]:
        first = errors[0]
        raise FindingsError(
            f"The audit found {counted(len(errors), 'error')}, of "
            f"{some(e.finding.check for e in errors)}. The first is in {first.title}: "
            f"{first.finding.path} {first.finding.message}.",
            "Nothing was promoted. `wheelmend audit` shows them all, and --waive accepts one.",
        )
