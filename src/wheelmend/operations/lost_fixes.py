"""Tells a fix that a rebuild has overwritten, and that the new build still needs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain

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

    def of(self, at: Location, wheel: Callable[[], Wheel] | None = None) -> list[LostFix]:
        """`wheel` is what users are to get, if that is not the published one."""
        site, project = self._history.site, self._history.of(at.file.project)
        made = {
            past: project.lineage(past.deed.location, past.deed.after)
            for key in _builds_of(project, at)
            for past in project.at(key)
            if past.deed.after and past.event.was_finished and not past.deed.is_undone
        }
        if not any(map(_is_fix, chain(*made.values()))) or not (live := site.primary.head(at.key)):
            return []
        sha256 = live.sha256 or site.primary.rehash(live, site.reporter)
        held = project.lineage(at, sha256)
        build, below = (
            _build_of(held, sha256),
            {at.key, *(e.deed.source.key for e in held if e.deed.source)},
        )
        missing = {
            fix
            for past, its in made.items()
            # A reissue of this very build was left out on purpose.
            if past.key in below or _build_of(its, None) != build
            for fix in filter(_is_fix, its)
            if fix not in held
        }
        opened = cache(wheel or (lambda: Wheel(site.primary.open(live), at.name, site.work_dir)))
        in_order = sorted(missing, key=lambda each: each.event.moment)
        lost = (fix for past in in_order for fix in self._still_needed(at, past, opened))
        return list({each.recipe: each for each in lost}.values())

    def of_upload(self, at: Location, wheel: Callable[[], Wheel]) -> list[LostFix]:
        """For a new build: the fixes that earlier builds of its name got, and that it needs."""
        project, opened = self._history.of(at.file.project), cache(wheel)
        pasts = (past for key in _builds_of(project, at) for past in project.at(key))
        fixes = (e for e in pasts if _is_fix(e) and e.event.was_finished and not e.deed.is_undone)
        in_order = sorted(fixes, key=lambda each: each.event.moment)
        lost = (fix for past in in_order for fix in self._still_needed(at, past, opened))
        return list({each.recipe: each for each in lost}.values())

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


def _is_fix(past: Past) -> bool:
    event, deed = past
    return bool(event.recipes) and deed.after != deed.source_sha256 and not deed.is_undone


def _build_of(lineage: list[Past], sha256: str | None) -> str | None:
    """The hash of the upload that it all began with."""
    return lineage[-1].deed.source_sha256 if lineage else sha256


def _builds_of(project: ProjectHistory, at: Location) -> set[str]:
    """The keys of this wheel under any build tag."""
    untagged = replace(at.name, build="")
    keys = [at.key, f"{at.folder}{untagged}"]
    for key in keys:  # It grows.
        made = (each.deed.location for each in project.made_from(key))
        keys += {
            e.key for e in made if e.key == f"{at.folder}{replace(untagged, build=e.name.build)}"
        } - {*keys}
    return set(keys)
