"""The parts of recipes that did nothing to a wheel. Each is a warning or, if required, an error."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from wheelmend.errors import FixError
from wheelmend.fixes.base import Fix, Outcome
from wheelmend.fixes.kinds import kind_of
from wheelmend.fixes.recipe import Recipe
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.status import Status


class Step(Struct, frozen=True):
    """One fix of a recipe, and what it made of the wheel."""

    recipe: Recipe
    fix: Fix
    outcome: Outcome

    @property
    def is_idle(self) -> bool:
        """Whether it found nothing to work on."""
        return self.outcome.status == Status.NOT_APPLICABLE or self.outcome.found_nothing


class Skip(Struct, frozen=True):
    """A fix, or a part of one, that was neither applied nor found applied."""

    step: Step
    reason: str
    is_required: bool

    def described(self, wheel: str) -> str:
        """One sentence."""
        extent = "part of " if self.step.outcome.skipped else ""
        what = f"{extent}its {kind_of(self.step.fix)} fix"
        return f"For {wheel}, the recipe {self.step.recipe.info.name} skips {what}: {self.reason}."


def skips_in(steps: Sequence[Step], is_changed: bool) -> Iterator[Skip]:
    """Finds the skips. `is_changed` says whether the steps together change the wheel."""
    active = [step.recipe for step in steps if step.outcome.edits]
    ensured = {step.outcome.ensures for step in steps}
    for step in steps:
        outcome, is_required = step.outcome, step.recipe.requires(step.fix)
        if outcome.skipped:
            yield Skip(step, outcome.skipped, is_required)
        elif outcome.status == Status.NOT_APPLICABLE or outcome.near_misses - ensured:
            yield Skip(step, outcome.notes[0], is_required)
        elif outcome.found_nothing and is_changed:
            # Where all of its recipe is idle, an earlier run may well have made the removal.
            yield Skip(step, outcome.notes[0], is_required and step.recipe in active)


def refuse_required(skips: Sequence[Skip], wheel: WheelName) -> None:
    """Raises FixError if a part that is required was skipped."""
    if missed := [skip for skip in skips if skip.is_required]:
        more = f" And {len(missed) - 1:,} more." if missed[1:] else ""
        asked_by = "--strict" if missed[0].step.recipe.is_strict else "`required`"
        raise FixError(
            f"{missed[0].described(str(wheel))}{more} {asked_by} allows no skip.",
            "Bring the recipe up to date with this wheel. If the wheel does not need that part, "
            "take it out, or leave the wheel out with applies-to.",
        )
