"""What a release manager should hear of a release before it is promoted."""

from collections.abc import Sequence

from wheelmend.audit.findings import Severity, some
from wheelmend.audit.release import Matrix, Sibling, matrix_holes
from wheelmend.audit.waivers import Waiver
from wheelmend.errors import FindingsError
from wheelmend.fixes.recipe import Recipe
from wheelmend.index.read import FoundFile, Reader
from wheelmend.installers.choice import runs_on
from wheelmend.site.channel import Location
from wheelmend.site.site import Site
from wheelmend.spelling import counted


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
