"""Which file pip and uv would take, when asked for one exact version and label. It does no I/O.

Both prefer the better tag, then the higher build tag. pip first leaves out the links whose
requires-python excludes it, and takes a yanked file only if there is no other. uv looks at both
only after it has chosen, and may then fail.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Protocol

from packaging import tags
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag

from wheelmend.errors import UsageError
from wheelmend.wheel.name import WheelName

_PYTHONS = ((2, 7), *((3, minor) for minor in range(5, 17)))
_INSTALLERS = ("pip", "uv")
_OLD_NAMES = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}
_LINUX = re.compile(r"(manylinux|musllinux)_(\d+)_(\d+)_(.+)")
_MAC = re.compile(r"macosx_(\d{1,2})_(\d{1,2})_(.+)")
_MAC_PROCESSORS = {
    "universal2": ("x86_64", "arm64"),
    "intel": ("x86_64",),
    "universal": ("x86_64",),
}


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


@dataclass(frozen=True)
class _System:
    python: tuple[int, int]
    implementation: str
    abi: str
    platforms: tuple[str, ...]
    """The best first."""

    def __str__(self) -> str:
        threads = "t" if self.abi.endswith("t") else ""
        return f"Python {self.python[0]}.{self.python[1]}{threads} on {self.platforms[0]}"


def choose(wheel: Offer, entries: Iterable[Offer]) -> Choice:
    """Works out where installers would take this wheel, and where another of `entries`.

    Those are the entries of one page, and may be of any project or version.
    """
    name = WheelName.parse(wheel.filename)
    files = {wheel.filename: (wheel, name)}
    for entry in entries:
        with suppress(UsageError):
            other = WheelName.parse(entry.filename)
            if (other.project, other.parsed_version) == (name.project, name.parsed_version):
                files.setdefault(entry.filename, (entry, other))
    offered = {filename: each.tags for filename, (_, each) in files.items()}
    wins, rivals = 0, dict[str, str]()
    for system, installer in product(
        _systems(name, frozenset().union(*offered.values())), _INSTALLERS
    ):
        ranks, preference, is_uv = _ranks(system), {}, installer == "uv"
        for filename, (entry, each) in files.items():
            fitting = [ranks[tag] for tag in offered[filename] if tag in ranks]
            is_allowed = _allows(entry.requires_python, system.python)
            if fitting and (is_allowed or (is_uv and entry is not wheel)):
                is_wanted = is_uv or entry.yanked is None
                preference[filename] = (is_wanted, -min(fitting), each.build_order)
        if (ours := preference.pop(wheel.filename, None)) is None:
            continue
        best = max(preference, key=preference.__getitem__, default=None)
        if best is None or preference[best] < ours:
            wins += 1
            continue
        rivals.setdefault(best, f"{installer} with {system}")
        wins += preference[best] == ours  # On a tie, pip takes one and uv the other.
    return Choice(wins, rivals)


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
    """Whether the wheel's tags allow an interpreter such as `3.12` or `3.14t`."""
    if name.abi not in ("abi3", "none"):
        return name.interpreter == python
    if name.abi == "abi3" and python.endswith("t"):
        return False
    minor = int(python.removeprefix("3.").removesuffix("t"))
    floors = re.findall(r"(cp|py)3(\d*)", name.python)
    return any(
        int(floor or 0) == minor if (kind, name.abi) == ("cp", "none") else int(floor or 0) <= minor
        for kind, floor in floors
    )


def is_pin(requirement: Requirement) -> bool:
    """Whether it names one version, so that installers accept even a yanked file."""
    exact = (each for each in requirement.specifier if each.operator in ("==", "==="))
    return any(not each.version.endswith("*") for each in exact)


def satisfies(entries: Iterable[Offer], requirement: Requirement, user: WheelName) -> bool:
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
    tags_only = replace(name, distribution="any", version="0", build="")
    return _share_a_system(tags_only, WheelName.parse(other.filename).tags, other.requires_python)


@lru_cache(maxsize=4096)
def _share_a_system(name: WheelName, theirs: frozenset[Tag], requires_python: str | None) -> bool:
    return any(
        _allows(requires_python, system.python)
        and not (name.tags.isdisjoint(_ranks(system)) or theirs.isdisjoint(_ranks(system)))
        for system in _systems(name, name.tags | theirs)
    )


@lru_cache(maxsize=1024)
def _allows(requires_python: str | None, python: tuple[int, int]) -> bool:
    try:
        specifier = SpecifierSet(requires_python or "")
    except InvalidSpecifier:
        return True
    return any(specifier.contains(f"{python[0]}.{python[1]}.{patch}") for patch in (0, 99))


def _systems(name: WheelName, offered: frozenset[Tag]) -> Iterator[_System]:
    """The oldest system for each platform tag on offer. Any newer one chooses as one of these."""
    named = frozenset(tag.platform for tag in offered) - {"any"}
    machines = {each for platform in named for each in _machines(platform, named)}
    ours = set(name.platform.lower().split("."))
    if "any" in ours:
        machines.add(("any other platform",))
    usable = [each for each in sorted(machines) if "any" in ours or ours & set(each)]
    for interpreter, platforms in product(sorted(set(_interpreters(name))), usable):
        yield _System(*interpreter, platforms)


def _interpreters(name: WheelName) -> Iterator[tuple[tuple[int, int], str, str]]:
    for tag in name.tags:
        found = re.fullmatch(r"([a-z]+)(\d)(\d{0,2})", tag.interpreter)
        if not found:
            continue
        own = (int(found[2]), int(found[3] or 0))
        if tag.abi not in ("none", "abi3", "abi3t") or found[1] not in ("cp", "py"):
            yield own, found[1], tag.abi
            continue
        for python in {*_PYTHONS, max(own, _PYTHONS[0])}:
            abi = f"cp{python[0]}{python[1]}"
            yield python, "cp", abi + ("m" if python < (3, 8) else "")
            if python >= (3, 13):
                yield python, "cp", f"{abi}t"


def _linux(platform: str) -> tuple[tuple[str, str], tuple[int, int]] | None:
    """Its C library and processor, and that library's version."""
    old, _, processor = platform.partition("_")
    if old in _OLD_NAMES:
        return ("manylinux", processor), (2, _OLD_NAMES[old])
    found = _LINUX.fullmatch(platform)
    return ((found[1], found[4]), (int(found[2]), int(found[3]))) if found else None


def _machines(platform: str, named: frozenset[str]) -> Iterator[tuple[str, ...]]:
    if linux := _linux(platform):
        kind, version = linux
        older = {
            p: it[1] for p in named if (it := _linux(p)) and it[0] == kind and it[1] <= version
        }
        best_first = sorted(
            older, key=lambda p: (older[p], bool(_LINUX.fullmatch(p))), reverse=True
        )
        yield (*best_first, f"linux_{kind[1]}")
    elif mac := _MAC.fullmatch(platform):
        for processor in _MAC_PROCESSORS.get(mac[3], (mac[3],)):
            version = max((int(mac[1]), int(mac[2])), (11, 0) if processor == "arm64" else (0, 0))
            supported = tags.mac_platforms(version, processor)
            if platforms := tuple(each for each in supported if each in named):
                yield platforms
    else:
        yield (platform,)


@lru_cache(maxsize=1024)
def _ranks(system: _System) -> dict[Tag, int]:
    interpreter = f"{system.implementation}{system.python[0]}{system.python[1]}"
    if system.implementation == "cp":
        own = tags.cpython_tags(system.python, [system.abi], system.platforms)
    else:
        own = tags.generic_tags(interpreter, [system.abi], system.platforms)
    supported = [*own, *tags.compatible_tags(system.python, interpreter, system.platforms)]
    return {tag: rank for rank, tag in reversed(list(enumerate(supported)))}
