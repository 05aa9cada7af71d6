"""What a wheel's platform tag promises, and whether a binary keeps that promise."""

import re
from functools import cache
from typing import NamedTuple

from wheelmend.binary.elf.dynamic import architecture_of
from wheelmend.binary.native import ANY_PROCESSOR, Image, Native

_MACOS_GROUPS = {
    "universal2": ("x86_64", "arm64"),
    # Of the older groups, only the processor that today's Pythons run on counts.
    **dict.fromkeys(("intel", "fat3", "fat64", "universal"), ("x86_64",)),
}
_FIRST_MACOS_ON_ARM = (11, 0)
# The largest page that the processor's usual kernels have.
_PAGE_SIZES = {
    **dict.fromkeys(("aarch64", "ppc64le", "ppc64"), 64 << 10),
    **dict.fromkeys(("loongarch64", "arm64"), 16 << 10),
}


class Machine(NamedTuple):
    """A kind of machine on which installers accept a wheel."""

    system: str
    processor: str
    oldest_system: tuple[int, int] | None = None
    """Only macOS tags name one."""


@cache
def machines_of(platform: str) -> tuple[Machine, ...]:
    """The machines of a platform tag, or of several joined by dots.

    Empty for `any`, and for systems other than Linux, macOS and Windows.
    """
    found = sorted({machine for tag in platform.lower().split(".") for machine in _machines(tag)})
    oldest: dict[tuple[str, str], Machine] = {}
    for machine in found:
        oldest.setdefault((machine.system, machine.processor), machine)
    return tuple(oldest.values())


def _machines(tag: str) -> list[Machine]:
    if architecture := architecture_of(tag):
        return [Machine("Linux", architecture)]
    if windows := re.fullmatch(r"win32|win_(\w+)", tag):
        return [Machine("Windows", windows[1] or "x86")]
    if macos := re.fullmatch(r"macosx_(\d{1,4})_(\d{1,4})_(\w+)", tag):
        version = int(macos[1]), int(macos[2])
        return [
            Machine(
                "macOS", each, max(version, _FIRST_MACOS_ON_ARM) if each == "arm64" else version
            )
            for each in _MACOS_GROUPS.get(macos[3], (macos[3],))
        ]
    return []


def image_for(native: Native, machine: Machine) -> Image | None:
    """The code that the machine would load from the file, if any."""
    for image in native.images:
        if image.system == machine.system and image.processor in (machine.processor, ANY_PROCESSOR):
            return image
    return None


def wrong_machine(native: Native, platform: str) -> str | None:
    """Says what the file is built for, unless that covers every machine of the platform tag."""
    machines = machines_of(platform)
    if native.processors == (ANY_PROCESSOR,) or not (machines or platform == "any"):
        return None
    if machines and all(_runs_on(native, machine) for machine in machines):
        return None
    return f"built for {native.system} on {' and '.join(native.processors)}"


def _runs_on(native: Native, machine: Machine) -> bool:
    # Every 64-bit Windows starts 32-bit programs, though its Python loads no 32-bit DLL.
    is_win32_program = native.is_program and native.processors == ("x86",)
    return bool(image_for(native, machine)) or (is_win32_program and machine.system == "Windows")


def newer_system_needed(native: Native, platform: str) -> tuple[Machine, tuple[int, int]] | None:
    """A machine of the tag whose system is too old for the file, with the version that it needs."""
    for machine in machines_of(platform):
        image = image_for(native, machine)
        needed = image.oldest_system if image else None
        if needed and machine.oldest_system and needed > machine.oldest_system:
            return machine, needed
    return None


def unmappable_page(native: Native, platform: str) -> int | None:
    """A page size that the tag's machines may have, and that the file's segments do not fit."""
    for machine in machines_of(platform):
        image, page = image_for(native, machine), _PAGE_SIZES.get(machine.processor, 0)
        if image and image.largest_page and image.largest_page < page:
            return page
    return None


def dotted(version: tuple[int, int]) -> str:
    """Spells a system version, such as `10.15`."""
    return f"{version[0]}.{version[1]}"
