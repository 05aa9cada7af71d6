"""Runs recipes against a wheel. Plan, dry run, status and the real run all come through here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from wheelmend.errors import FixError
from wheelmend.fixes.base import Fix, Outcome, not_applicable
from wheelmend.fixes.installable import require_still_installs
from wheelmend.fixes.kinds import kind_of
from wheelmend.fixes.recipe import Recipe
from wheelmend.fixes.side_effects import side_effects
from wheelmend.fixes.skips import Skip, Step, refuse_required, skips_in
from wheelmend.fixes.syntax import is_python, require_still_compiles
from wheelmend.progress import SILENT, Reporter
from wheelmend.wheel.edits import Put, Rebuild, Remove, Rename
from wheelmend.wheel.status import Status
from wheelmend.wheel.wheel import Wheel


@dataclass(frozen=True)
class Mended:
    """What some recipes make of one wheel."""

    wheel: Wheel
    """As the edits leave it. Nothing is written until it is spliced."""
    status: Status
    changes: tuple[str, ...]
    reason: str
    """Why there are no changes."""
    original: Wheel | None = None
    """The wheel before the edits, if there are any."""
    skips: tuple[Skip, ...] = ()
    warnings: tuple[str, ...] = ()
    """What the fixes say that their edits cost."""

    @cached_property
    def diffs(self) -> tuple[tuple[str, str], ...]:
        """The path and unified diff of each text member that changes, within stated limits.

        Made on first use, since it reads the old members: the wheel's source must still be open.
        """
        from wheelmend.fixes.text_diff import text_diffs

        return text_diffs(self.original, self.wheel) if self.original else ()


def apply_recipes(
    wheel: Wheel,
    recipes: Sequence[Recipe],
    variant: str,
    build_tag: str = "",
    *,
    always: bool = False,
    reporter: Reporter = SILENT,
    shows_status: bool = False,
) -> Mended:
    """Plans all fixes that apply, in order. With `build_tag`, a changed wheel is a reissue.

    With `always`, so is one that needs no fix. `reporter` gets the warnings. A caller that
    `shows_status` tells the user itself if the whole wheel is not applicable.
    """
    excluded: list[Outcome] = []
    chosen = []
    for recipe in recipes:
        if reason := recipe.info.applies_to.excludes(wheel.name, variant):
            excluded.append(_as_own_output(wheel, recipe, variant) or not_applicable(reason))
        else:
            chosen.append(recipe)
    mended = _run(wheel, chosen, excluded)
    refuse_required(mended.skips, wheel.name)
    # Without its tags, so that the wheels of a release share one warning.
    release = f"{wheel.name.project} {wheel.name.version}"
    is_missed = mended.status == Status.NOT_APPLICABLE
    for skip in () if is_missed and shows_status else mended.skips:
        reporter.warn(
            skip.described(f"{release} ({wheel.name.platform})" if is_missed else release)
        )
    if mended.status != Status.WOULD_FIX:
        as_it_is = Mended(wheel, Status.WOULD_FIX, (), "", wheel)
        return _finished(as_it_is, build_tag) if build_tag and always else mended
    mended.wheel.require_plain_names()
    require_still_installs(wheel, mended.wheel)
    _require_settled(mended.wheel, chosen)
    for warning in (*mended.warnings, *side_effects(wheel, mended.wheel, release)):
        reporter.warn(warning)
    return _finished(mended, build_tag)


def _require_settled(wheel: Wheel, recipes: Sequence[Recipe]) -> None:
    """Raises an error if applying the recipes a second time would change the wheel again.

    A later fix may make new work for an earlier one, and then a rerun would publish again.
    """
    again = [replace(r, fixes=tuple(f for f in r.fixes if not f.runs_first)) for r in recipes]
    if sum(len(recipe.fixes) for recipe in again) < 2:
        return
    try:
        changes = _run(wheel, again).changes
    except FixError:
        return  # As when one patch rewrites another's text: a rerun stops, and changes nothing.
    if changes:
        raise FixError(
            f"A second run would change {wheel.name} again: {changes[0]}.",
            "Reorder the recipe: put the fix that makes this change after the one that adds or "
            "changes its file.",
        )


def _run(original: Wheel, recipes: Sequence[Recipe], excluded: Sequence[Outcome] = ()) -> Mended:
    wheel, steps = original, []
    unpatched: dict[str, tuple[Wheel, str]] = {}
    for recipe, fix in _in_order(recipes):
        outcome = fix.plan(wheel)
        steps.append(Step(recipe, fix, outcome))
        if outcome.edits:
            _follow_patches(unpatched, wheel, outcome)
            wheel = wheel.with_edits(outcome.edits)
    outcomes = [step.outcome for step in steps]
    for path, error in (each for outcome in outcomes for each in outcome.protects):
        if path in original and not _same_member(original, wheel, path):
            raise error

    if unchanged := _as_unchanged(original, wheel, [*excluded, *outcomes]):
        return replace(unchanged, skips=tuple(skips_in(steps, is_changed=False)))
    changes = list(_changes_of(steps))
    # Only now, since one patch may open a bracket that the next one closes.
    for path, (earlier, name) in unpatched.items():
        if is_python(path) and path in wheel:
            where = f"{path} in {original.name}"
            changes += require_still_compiles(earlier.read(name), wheel.read(path), where)
    skips = tuple(skips_in(steps, is_changed=True))
    warnings = tuple(each for outcome in outcomes for each in outcome.warnings)
    return Mended(wheel, Status.WOULD_FIX, tuple(changes), "", original, skips, warnings)


def _in_order(recipes: Sequence[Recipe]) -> list[tuple[Recipe, Fix]]:
    pairs = [(recipe, fix) for recipe in recipes for fix in recipe.fixes]
    # What runs first looks at the input alone, so once is enough.
    first = {type(fix): (recipe, fix) for recipe, fix in pairs if fix.runs_first}
    return [*first.values(), *(pair for pair in pairs if not pair[1].runs_first)]


def _as_unchanged(original: Wheel, wheel: Wheel, outcomes: Sequence[Outcome]) -> Mended | None:
    if wheel is original:
        for status in (Status.ALREADY_FIXED, Status.NOT_APPLICABLE):
            if notes := [n for each in outcomes if each.status == status for n in each.notes]:
                break
        return Mended(original, status, (), "; ".join(notes))
    rebuilt = any(isinstance(edit, Rebuild) for outcome in outcomes for edit in outcome.edits)
    if rebuilt or not _same_wheel(original, wheel):
        return None
    return Mended(
        original, Status.ALREADY_FIXED, (), "the fixes together leave the wheel unchanged"
    )


def _changes_of(steps: Sequence[Step]) -> Iterator[str]:
    active = [step.recipe for step in steps if step.outcome.edits]
    for step in steps:
        if step.outcome.edits:
            yield from step.outcome.notes
        elif step.is_idle and step.recipe in active:  # Half a recipe must not pass for the whole.
            yield from (f"skip {kind_of(step.fix)}: {note}" for note in step.outcome.notes)


def _follow_patches(
    unpatched: dict[str, tuple[Wheel, str]], wheel: Wheel, outcome: Outcome
) -> None:
    """Keeps, by each patched member's present name, where its text before any patch is."""
    former = {}
    for edit in outcome.edits:
        match edit:
            case Rename(path, new_path):
                former[new_path] = path
                if path in unpatched:
                    unpatched[new_path] = unpatched.pop(path)
            case Put(path) if outcome.patches_text and former.get(path, path) in wheel:
                unpatched.setdefault(path, (wheel, former.get(path, path)))


def _finished(mended: Mended, build_tag: str) -> Mended:
    wheel, changes = mended.wheel, list(mended.changes)
    if build_tag:
        from wheelmend.fixes.retag import reissue

        outcome = reissue(wheel, build_tag)
        wheel = wheel.with_edits(outcome.edits)
        changes += outcome.notes
    for signature in (f"{wheel.dist_info}/RECORD.jws", f"{wheel.dist_info}/RECORD.p7s"):
        if signature in wheel:
            wheel = wheel.with_edits([Remove(signature)])
            changes.append(f"remove {signature}, which signed the old RECORD")
    return replace(mended, wheel=wheel, changes=tuple(changes))


def _as_own_output(wheel: Wheel, recipe: Recipe, variant: str) -> Outcome | None:
    if not recipe.may_have_made(wheel.name, variant):
        return None
    try:
        mended = _run(wheel, [recipe])
    except FixError:
        return None
    return Outcome(mended.status, (mended.reason,)) if mended.wheel is wheel else None


def _same_wheel(old: Wheel, new: Wheel) -> bool:
    """One fix may undo another, as when a file is removed and then added anew."""
    if old.name != new.name or old.entries.keys() != new.entries.keys():
        return False
    return all(_same_member(old, new, path) for path in old.entries)


def _same_member(old: Wheel, new: Wheel, path: str) -> bool:
    if path not in new:
        return False
    if old.entries[path] is new.entries[path]:
        return True
    return old.is_executable(path) == new.is_executable(path) and old.has_same_content(
        path, new, path
    )
