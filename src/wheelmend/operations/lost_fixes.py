"""Tells a fix that a rebuild has overwritten, and that the new build still needs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from wheelmend.errors import BadWheelError, FixError, RecipeError, StoreError
from wheelmend.fixes.apply import apply_recipes
from wheelmend.fixes.recipe import Recipe
from wheelmend.operations.check.findings import REMEDIES
from wheelmend.operations.patching import saved_recipes
from wheelmend.site.channel import Location
from wheelmend.site.site import Site
from wheelmend.spelling import counted
from wheelmend.transaction.events import Past, ProjectHistory
from wheelmend.transaction.history import History
from wheelmend.wheel.status import Status
from wheelmend.wheel.wheel import Wheel


@dataclass(frozen=True)
class LostFix:
    """A recipe that a run applied to an earlier build of this wheel."""

    location: Location
    run_id: str
    recipe: str
    doubt: str = ""
    """Why it is not known whether the new build needs it."""

    def problem(self, others: int = 0) -> str:
        wheels = self.location.key + f" and {counted(others, 'other wheel')}" * bool(others)
        need = f"may still need it: {self.doubt}" if self.doubt else "still needs it"
        return (
            f"Run {self.run_id} applied the recipe {self.recipe} to an earlier build of {wheels}, "
            f"and the new build {need.removesuffix('.')}."
        )


def in_words(lost: Iterable[LostFix]) -> list[str]:
    """A sentence for each run and recipe."""
    alike: dict[tuple[str, str], list[LostFix]] = {}
    for each in sorted(lost, key=lambda each: each.location.key):
        alike.setdefault((each.run_id, each.recipe), []).append(each)
    return [first.problem(len(others)) for first, *others in alike.values()]


def warn(site: Site, lost: Iterable[LostFix]) -> None:
    """Once for each run and recipe."""
    for problem in in_words(lost):
        site.reporter.warn(f"{problem} {REMEDIES['fix-lost']}")


class LostFixes:
    """Finds them. It reads a wheel, and a run's recipes, only where the hashes show a rebuild."""

    def __init__(self, history: History) -> None:
        self._history, self._recipes_of = history, cache(self._read_recipes)

    def _read_recipes(self, run_id: str) -> list[Recipe]:
        run = self._history.ledger.find(run_id)
        return saved_recipes(self._history.ledger, run) if run else []

    def were_applied(self, at: Location) -> list[Past]:
        """The fixes in force of this wheel, and of the lower builds that it outranks."""
        project = self._history.of(at.file.project)
        lower = {at.filename, str(replace(at.name, build=""))}
        lower |= {e.deed.source.filename for e in project.at(at.key) if e.deed.source}
        return [
            each
            for filename in sorted(lower)
            for each in project.at(at.folder + filename)
            if each.event.recipes and each.event.was_finished and not each.deed.is_undone
            if each.deed.after not in (None, each.deed.source_sha256)
        ]

    def of(self, at: Location, sha256: str | None, wheel: Callable[[], Wheel]) -> list[LostFix]:
        """`sha256` is the store's checksum, if there is one. `wheel` is what users are to get."""
        fixes = self.were_applied(at)
        held = _made_of(self._history.of(at.file.project), at, sha256) if fixes else ()
        newest_first = (each for each in reversed(fixes) if each.deed.after not in held)
        opened = cache(wheel)
        lost = [fix for past in newest_first for fix in self._still_needed(at, past, opened)]
        return list({each.recipe: each for each in reversed(lost)}.values())

    def _still_needed(
        self, at: Location, past: Past, wheel: Callable[[], Wheel]
    ) -> Iterator[LostFix]:
        run_id, variant = past.event.run, (past.deed.source or at).variant
        try:
            recipes = self._recipes_of(run_id)
        except (StoreError, RecipeError) as error:
            yield from (LostFix(at, run_id, name, error.cause) for name in past.event.recipes)
            return
        for recipe in recipes:
            try:
                if apply_recipes(wheel(), [recipe], variant).status == Status.WOULD_FIX:
                    yield LostFix(at, run_id, recipe.info.name)
            except (FixError, BadWheelError) as error:
                yield LostFix(at, run_id, recipe.info.name, error.cause)


def _made_of(project: ProjectHistory, at: Location, sha256: str | None) -> set[str | None]:
    """The hashes of these bytes, of those that runs made them from, and so on."""
    hashes, seen, waiting = {sha256}, set[str](), [at]
    while waiting:
        if (key := waiting.pop().key) not in seen:
            seen.add(key)
            for _, deed in reversed(project.at(key)):
                if deed.after and deed.after in hashes and not deed.is_undone:
                    hashes.add(deed.source_sha256)
                    waiting += filter(None, [deed.source])
    return hashes - {None}
