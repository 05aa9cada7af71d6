"""The systems that a wheel may meet, and how each of them ranks tags."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

from packaging import tags
from packaging.tags import Tag

Python = tuple[int, int]

_PYTHONS = ((2, 7), *((3, minor) for minor in range(5, 17)))
OTHER_PLATFORM = "any other platform"
_OLD_NAMES = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}
_LINUX = re.compile(r"(manylinux|musllinux)_(\d+)_(\d+)_(.+)")
_MAC = re.compile(r"macosx_(\d{1,2})_(\d{1,2})_(.+)")
_MAC_PROCESSORS = {
    "universal2": ("x86_64", "arm64"),
    "intel": ("x86_64",),
    "universal": ("x86_64",),
}


@dataclass(frozen=True)
class System:
    """An interpreter on a machine."""

    python: Python
    implementation: str
    abi: str
    platforms: tuple[str, ...]
    """The best first, and a plain `linux_*` last."""

    @property
    def interpreter(self) -> str:
        """Such as `3.12` or `3.14t`."""
        threads = "t" if re.fullmatch(r"cp\d+td?", self.abi) else ""
        return f"{self.python[0]}.{self.python[1]}{threads}"

    def __str__(self) -> str:
        return f"Python {self.interpreter} on {self.platforms[0]}"

    def fits(self, wheel: frozenset[Tag]) -> bool:
        """Whether it can install a wheel with these tags."""
        return not ranks(self).keys().isdisjoint(wheel)

    def with_plain_linux_first(self) -> "System":
        """The same system, to an installer that prefers `linux_*` to manylinux and musllinux."""
        platforms = sorted(self.platforms, key=lambda each: not each.startswith("linux_"))
        return replace(self, platforms=tuple(platforms))


@lru_cache(maxsize=1024)
def ranks(system: System) -> dict[Tag, int]:
    """The tags that a system supports. The lowest number is the best."""
    interpreter = f"{system.implementation}{system.python[0]}{system.python[1]}"
    if system.implementation == "cp":
        own = tags.cpython_tags(system.python, [system.abi], system.platforms)
    else:
        own = tags.generic_tags(interpreter, [system.abi], system.platforms)
    supported = [*own, *tags.compatible_tags(system.python, interpreter, system.platforms)]
    return {tag: rank for rank, tag in reversed(list(enumerate(supported)))}


def systems_for(
    wheel: frozenset[Tag],
    others: frozenset[Tag] = frozenset(),
    pythons: Collection[Python] = _PYTHONS,
) -> Iterator[System]:
    """The systems that can install a wheel with these tags.

    There is the oldest machine for each platform among its tags and `others`, since any newer one
    chooses as one of these. `pythons` are tried where the tags leave the Python open.
    """
    named = frozenset(tag.platform for tag in wheel | others) - {"any"}
    machines = {each for platform in named for each in _machines(platform, named)}
    ours = {tag.platform for tag in wheel}
    if "any" in ours:
        machines.add((OTHER_PLATFORM,))
    usable = [each for each in sorted(machines) if "any" in ours or ours & set(each)]
    interpreters = {each for tag in wheel for each in _interpreters(tag, pythons)}
    for interpreter, platforms in product(sorted(interpreters), usable):
        if (system := System(*interpreter, platforms)).fits(wheel):
            yield system


def _interpreters(tag: Tag, pythons: Collection[Python]) -> Iterator[tuple[Python, str, str]]:
    found = re.fullmatch(r"([a-z]+)(\d)(\d{0,2})", tag.interpreter)
    if not found:
        return
    own = (int(found[2]), int(found[3] or 0))
    if tag.abi not in ("none", "abi3", "abi3t") or found[1] not in ("cp", "py"):
        yield own, found[1], tag.abi
        return
    for python in {*pythons, max(own, _PYTHONS[0])}:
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
