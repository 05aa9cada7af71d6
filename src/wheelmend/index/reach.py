"""Whether a changed wheel reaches users, or another file is installed in its place."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from wheelmend.index.choice import choose
from wheelmend.index.entry import Entry
from wheelmend.wheel.name import WheelName


@dataclass(frozen=True)
class Miss:
    """Users who do not get a wheel."""

    is_total: bool
    problem: str
    remedy: str


def miss_of(wheel: Entry, entries: Iterable[Entry], as_good: Collection[str]) -> Miss | None:
    """Tells which users would not get this wheel, because installers prefer another.

    `as_good` are the file names that do no harm by winning, since they have the change too.
    """
    choice = choose(wheel, entries)
    if not (choice.wins or choice.rivals):
        problem = f"no Python that the tags of {wheel.filename} allow meets its requires-python"
        return Miss(False, problem, "If that is not intended, correct its Requires-Python.")
    rivals = {name: system for name, system in choice.rivals.items() if name not in as_good}
    if not rivals:
        return None
    rival, system = next(iter(rivals.items()))
    ours, theirs = WheelName.parse(wheel.filename), WheelName.parse(rival)
    is_total = not choice.wins and len(rivals) == len(choice.rivals)
    remedy = f"Fix that wheel{'' if is_total else ' too'}, with --wheel {rival}, or withdraw it."
    if ours.tags == theirs.tags and wheel.yanked is None:
        build = max(ours.build_order[0], theirs.build_order[0], 0) + 1
        remedy += f" To outrank it, reissue this one with --build-tag {build}."
    where = "" if is_total else f" in some cases, such as {system}"
    return Miss(is_total, f"installers take {rival} in place of {wheel.filename}{where}", remedy)


def outranking(wheel: Entry, entries: Iterable[Entry]) -> str | None:
    """A file that is taken in this one's place, if no system takes this one."""
    choice = choose(wheel, entries)
    return None if choice.wins else next(iter(choice.rivals), None)
