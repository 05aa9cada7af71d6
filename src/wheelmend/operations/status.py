"""The carry-forward report: which recipes the wheels of a release still need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from wheelmend.errors import FixError
from wheelmend.fixes.apply import apply_recipes
from wheelmend.fixes.recipe import Recipe
from wheelmend.index.find import find_wheels, without_outranked
from wheelmend.index.read import FoundFile
from wheelmend.index.selection import Selections
from wheelmend.site.channel import Location
from wheelmend.site.site import Site
from wheelmend.threads import DIRECTORIES_AT_ONCE, in_parallel
from wheelmend.wheel.status import Status
from wheelmend.wheel.wheel import Wheel


class Need(StrEnum):
    """Whether a wheel needs a recipe."""

    STILL_NEEDED = "still-needed"
    ALREADY_PRESENT = "already-present"
    NOT_APPLICABLE = "not-applicable"


_NEEDS = {
    Status.WOULD_FIX: Need.STILL_NEEDED,
    Status.ALREADY_FIXED: Need.ALREADY_PRESENT,
    Status.NOT_APPLICABLE: Need.NOT_APPLICABLE,
}


@dataclass(frozen=True)
class Verdict:
    """Whether one wheel needs one recipe, and why."""

    recipe: str
    location: Location
    need: Need
    reason: str
    needs_review: bool = False
    """The recipe does not apply as it is written, but the fault may well be there."""


def status(site: Site, selections: Selections, recipes: Sequence[Recipe]) -> list[Verdict]:
    """Judges each recipe against each wheel as it is published, recipe by recipe."""

    def judge_all(found: FoundFile) -> list[Verdict]:
        wheel = Wheel(found.open(), found.location.name, site.work_dir)
        return [_judge(wheel, found.location, recipe) for recipe in recipes]

    by_wheel = in_parallel(
        judge_all, without_outranked(site, find_wheels(site, selections)), DIRECTORIES_AT_ONCE
    )
    return [verdict for by_recipe in zip(*by_wheel, strict=True) for verdict in by_recipe]


def _judge(wheel: Wheel, location: Location, recipe: Recipe) -> Verdict:
    verdict = _as_written(wheel, location, recipe)
    scope = recipe.info.applies_to
    if verdict.need != Need.NOT_APPLICABLE or not scope.excludes(wheel.name, location.variant):
        return verdict
    # A recipe is often pinned to the release that it was written for, and its fault lives on.
    widened = _as_written(wheel, location, recipe.for_any_version())
    if widened.need != Need.STILL_NEEDED:
        return verdict
    reason = f"{verdict.reason}; without that limit it would {widened.reason}"
    return replace(verdict, reason=reason, needs_review=True)


def _as_written(wheel: Wheel, location: Location, recipe: Recipe) -> Verdict:
    name = recipe.info.name
    try:
        mended = apply_recipes(wheel, [recipe], location.variant)
    except FixError as error:
        return Verdict(name, location, Need.NOT_APPLICABLE, f"does not fit: {error.cause}", True)
    reason = "; ".join(mended.changes) or mended.reason
    missed = [skip.reason for skip in mended.skips if skip.step.outcome.lacks_files]
    reason = "; ".join([reason, *(each for each in missed if each not in reason)])
    return Verdict(name, location, _NEEDS[mended.status], reason, bool(missed))
