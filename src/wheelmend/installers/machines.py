"""The machines that a release is resolved for: each Python and platform that it has a wheel for."""

import platform
import re
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wheelmend.installers.choice import runs_on
from wheelmend.wheel.name import WheelName

ANY = "any"
THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_PYTHONS = [f"3.{minor}" for minor in range(8, 17)]
_OTHER_NAMES = {
    "macosx_universal2": ("macosx_arm64", "macosx_x86_64"),
    "macosx_intel": ("macosx_x86_64",),
    "macosx_universal": ("macosx_x86_64",),
}


class Machine(NamedTuple):
    """The newest machine of its kind, so that only what fails on all of them is a failure."""

    python: str
    """Such as `3.12` or `3.14t`; for another interpreter, its tags."""
    platform: str
    """A family, such as `manylinux_x86_64`."""


def family_of(platform_tag: str) -> str:
    """The tag without the system's version, which may rise from one release to the next."""
    return re.sub(r"^([a-z]+)(\d+|(_\d+)+)(?=_)", r"\1", platform_tag)


def platforms_of(name: WheelName) -> set[str]:
    """The families that a wheel installs on. `any` stands for all."""
    families = (re.sub("^linux", "manylinux", family_of(each.platform)) for each in name.tags)
    return {each for family in families for each in _OTHER_NAMES.get(family, [family])}


def this_platform() -> str:
    """The family of the machine that wheelmend runs on."""
    system = "macosx" if sys.platform == "darwin" else "manylinux"
    return f"{system}_{platform.machine()}"


def own_python(name: WheelName) -> str | None:
    """The one interpreter that a wheel is for. None if it is for many."""
    is_for_many = all(each.abi in ("none", "abi3", "abi3t") for each in name.tags)
    return None if is_for_many else name.interpreter


def machines_for(name: WheelName, release: Sequence[WheelName]) -> set[Machine]:
    """A wheel for many is tried on those of the release's other wheels, or else on this one."""
    platforms = platforms_of(name)
    if ANY in platforms:
        platforms = set().union(*map(platforms_of, release)) - {ANY} or {this_platform()}
    return {Machine(python, each) for each in platforms for python in _pythons(name, release, each)}


def _pythons(name: WheelName, release: Sequence[WheelName], on: str) -> Iterable[str]:
    if python := own_python(name):
        return [python]
    beside = {own_python(each) for each in release if on in platforms_of(each)}
    for pythons in (beside, set(map(own_python, release)), [THIS_PYTHON]):
        if fitting := [p for p in pythons if p and p[0].isdigit() and runs_on(name, p)]:
            return fitting
    return pythons_for(name)[:1] or [name.interpreter]


def pythons_for(name: WheelName) -> list[str]:
    """Those that its tags admit, the nearest to this one first."""
    fitting = (each for each in _PYTHONS if runs_on(name, each))
    return sorted(fitting, key=lambda each: abs(int(each[2:]) - sys.version_info.minor))


def in_order(pythons: Iterable[str]) -> list[str]:
    """3.9 before 3.10."""
    return sorted(set(pythons), key=lambda each: (len(each.rstrip("t")), each))


def in_words(machines: Iterable[Machine]) -> str:
    """Such as `Python 3.11, 3.12 on manylinux_x86_64, win_amd64`."""
    pythons: dict[str, list[str]] = {}
    for each in sorted(machines, key=lambda each: each.platform):
        pythons.setdefault(each.platform, []).append(each.python)
    alike: dict[str, list[str]] = {}
    for family, its in pythons.items():
        alike.setdefault(", ".join(in_order(its)), []).append(family)
    return "; ".join(f"Python {names} on {', '.join(on)}" for names, on in alike.items())
