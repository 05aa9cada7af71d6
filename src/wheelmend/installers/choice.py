"""Which file pip and uv would take, when asked for one exact version and label. It does no I/O.

All prefer the better tag, then the higher build tag. `INSTALLERS` says where they differ, and
tests/installers/test_differential.py holds that to the real programs.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING, Protocol

from packaging.tags import Tag, parse_tag

from wheelmend.errors import UsageError
from wheelmend.installers.systems import OTHER_PLATFORM, Python, System, ranks, systems_for
from wheelmend.wheel.name import WheelName

if TYPE_CHECKING:
    from packaging.requirements import Requirement
    from packaging.specifiers import SpecifierSet


@dataclass(frozen=True)
class Installer:
    """How one installer departs from "the better tag, then the higher build tag"."""

    name: str
    sifts_first: bool
    """It drops links whose requires-python excludes it, and takes a yanked one only as a last
    resort. Otherwise it looks at both after it has chosen, and may then fail."""
    prefers_plain_linux: bool = False
    """It ranks `linux_*` above manylinux and musllinux, and not below them."""
    is_strict: bool = False
    """It knows `cp312` but not `CP312`, and drops a link whose requires-python is malformed."""


OLD_PIP = Installer("pip", sifts_first=True)
NEW_PIP = Installer("pip 26.3 or later", sifts_first=True, prefers_plain_linux=True)
UV = Installer("uv", sifts_first=False, is_strict=True)
INSTALLERS = (OLD_PIP, NEW_PIP, UV)


class Offer(Protocol):
    """What a page says of a file, as far as it sways an installer."""

    @property
    def filename(self) -> str: ...
    @property
    def requires_python(self) -> str | None: ...
    @property
    def yanked(self) -> str | None: ...


@dataclass(frozen=True)
class Choice:
    """How one wheel fares on the systems that its tags allow."""

    wins: int
    """How often it is taken, of all the systems and installers that were tried."""
    rivals: dict[str, str]
    """Each file that is taken in its place somewhere, with such a system in words."""


def taken(offers: Iterable[Offer], system: System, installer: Installer) -> list[str]:
    """The file that the installer settles on among the wheels of one version, if one fits.

    Several are a tie, of which pip takes the last on the page and uv the first by name.
    """
    rank_of = ranks(system.with_plain_linux_first() if installer.prefers_plain_linux else system)
    merits = {}
    for offer in offers:
        name = WheelName.parse(offer.filename)
        known = _strict_tags(name, offer.requires_python) if installer.is_strict else name.tags
        fitting = [rank_of[tag] for tag in known if tag in rank_of]
        if not fitting:
            continue
        if installer.sifts_first and not allows(offer.requires_python, system.python):
            continue
        is_last_resort = installer.sifts_first and offer.yanked is not None
        merits[offer.filename] = (not is_last_resort, -min(fitting), name.build_order)
    best = max(merits.values(), default=None)
    return [filename for filename, merit in merits.items() if merit == best]


@lru_cache(maxsize=4096)
def _strict_tags(name: WheelName, requires_python: str | None) -> frozenset[Tag]:
    # uv mends a few common slips, such as `>=3.6.*`.
    if _specifier((requires_python or "").replace(".*", "")) is None:
        return frozenset()
    spellings = product(*(part.split(".") for part in (name.python, name.abi, name.platform)))
    return frozenset(Tag(*each) for each in spellings if "".join(each).islower())


def choose(wheel: Offer, entries: Iterable[Offer]) -> Choice:
    """Works out where installers would take this wheel, and where another of `entries`.

    Those are the entries of one page, and may be of any project or version.
    """
    offers = _of_one_version(wheel, entries)
    tags = {each.filename: WheelName.parse(each.filename).tags for each in offers}
    wins, rivals = 0, dict[str, str]()
    for system in systems_for(tags[wheel.filename], frozenset().union(*tags.values())):
        if not allows(wheel.requires_python, system.python):
            continue
        fitting = [each for each in offers if system.fits(tags[each.filename])]
        for installer in INSTALLERS:
            for filename in taken(fitting, system, installer):
                if filename == wheel.filename:
                    wins += 1
                elif filename not in rivals:
                    rivals[filename] = f"{installer.name} with {system}"
    return Choice(wins, rivals)


def _of_one_version(wheel: Offer, entries: Iterable[Offer]) -> Sequence[Offer]:
    """The wheel and the others of its version. Of two entries for one file, the first counts.

    An installer that knows variant labels settles on one before it looks at tags.
    """
    name = WheelName.parse(wheel.filename)
    ours = (name.project, name.parsed_version, name.label)
    offers = {wheel.filename: wheel}
    for entry in entries:
        with suppress(UsageError):
            other = WheelName.parse(entry.filename)
            if (other.project, other.parsed_version, other.label) == ours:
                offers.setdefault(entry.filename, entry)
    return list(offers.values())


@dataclass(frozen=True)
class Miss:
    """Users who do not get a wheel."""

    is_total: bool
    problem: str
    remedy: str


def miss_of(wheel: Offer, entries: Iterable[Offer], as_good: Collection[str]) -> Miss | None:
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


def outranking(wheel: Offer, entries: Iterable[Offer]) -> str | None:
    """A file that is taken in this one's place, if no system takes this one."""
    choice = choose(wheel, entries)
    return None if choice.wins else next(iter(choice.rivals), None)


def runs_on(name: WheelName, python: str) -> bool:
    """Whether the wheel's tags allow a CPython such as `3.12` or `3.14t`, on whatever platform."""
    return _runs_on(name.python, name.abi, python)


@lru_cache(maxsize=4096)
def _runs_on(python_tag: str, abi_tag: str, python: str) -> bool:
    major, minor = map(int, python.removesuffix("t").split("."))
    tags = parse_tag(f"{python_tag}-{abi_tag}-{OTHER_PLATFORM}")
    return any(
        (system.implementation, system.interpreter) == ("cp", python)
        for system in systems_for(tags, pythons=[(major, minor)])
    )


def is_pin(requirement: "Requirement") -> bool:
    """Whether it names one version, so that installers accept even a yanked file."""
    exact = (each for each in requirement.specifier if each.operator in ("==", "==="))
    return any(not each.version.endswith("*") for each in exact)


def satisfies(entries: Iterable[Offer], requirement: "Requirement", user: WheelName) -> bool:
    """Whether an installer finds the requirement among these, on a system that `user` is for."""
    return any(
        (entry.yanked is None or is_pin(requirement))
        and (name := WheelName.parse(entry.filename))
        and requirement.specifier.contains(name.parsed_version, prereleases=True)
        and runs_beside(user, entry)
        for entry in entries
    )


def runs_beside(name: WheelName, other: Offer) -> bool:
    """Whether some system that the wheel's tags allow can install the other file too."""
    theirs = WheelName.parse(other.filename)
    is_seen = name.label or not theirs.label  # Most installers pass over a variant label.
    return bool(is_seen) and _share_a_system(name.tags, theirs.tags, other.requires_python)


@lru_cache(maxsize=4096)
def _share_a_system(
    ours: frozenset[Tag], theirs: frozenset[Tag], requires_python: str | None
) -> bool:
    return any(
        system.fits(theirs) and allows(requires_python, system.python)
        for system in systems_for(ours, theirs)
    )


@lru_cache(maxsize=1024)
def allows(requires_python: str | None, python: Python) -> bool:
    """Whether some release of this Python meets it."""
    specifier = _specifier(requires_python or "")
    versions = (f"{python[0]}.{python[1]}.{patch}" for patch in (0, 99))
    return specifier is None or any(map(specifier.contains, versions))


def _specifier(text: str) -> "SpecifierSet | None":
    # A fix of a local file starts without it.
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return SpecifierSet(text)
    except InvalidSpecifier:
        return None
