"""The `retag` fix, and the build tag of a reissue."""

import re
from dataclasses import replace

from wheelmend.binary.elf.dynamic import architecture_of
from wheelmend.decoding import Texts
from wheelmend.errors import UsageError
from wheelmend.fixes.base import Fix, Outcome, already_fixed, not_applicable, would_fix
from wheelmend.spelling import words
from wheelmend.wheel.edits import Edit, Put, RenameWheel
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.wheel import Wheel

_LINUX_TAG = re.compile(r"(linux|manylinux(1|2010|2014)|(many|musl)linux_\d+_\d+)_[a-z]")


class Retag(Fix):
    """Changes the tags in the file name and in WHEEL. With no key, makes WHEEL follow the name."""

    python: Texts = Texts()
    """Such as `cp310`, or `py3`."""
    abi: Texts = Texts()
    """Such as `abi3`, or `none`."""
    platform: Texts = Texts()
    """Such as `manylinux_2_28_x86_64`. Wheels built for another machine are left alone."""

    def __post_init__(self) -> None:
        for key, given in self.own_keys().items():
            for tag in _tags(given):
                if not re.fullmatch(r"[a-z][a-z0-9_]*", tag):
                    raise ValueError(f'"{key}" holds {tag!r}, which is not one part of a tag')
        for tag in _tags(self.platform):
            if "linux" in tag and not architecture_of(tag):
                raise ValueError(f'"platform" holds {tag!r}, which ends in no known architecture')
            if "linux" in tag and not _LINUX_TAG.match(tag):
                raise ValueError(f'"platform" holds {tag!r}, not a tag like manylinux_2_28_x86_64')

    def relabelled_parts(self, name: WheelName) -> frozenset[str]:
        return frozenset(["platform"] if _tags(self.platform) == _tags((name.platform,)) else [])

    def plan(self, wheel: Wheel) -> Outcome:
        old = wheel.name
        parts = {
            key: ".".join(tags) for key, given in self.own_keys().items() if (tags := _tags(given))
        }
        new = replace(old, **parts)
        if not (_can_become(old.platform, new.platform) or _is_built_for(wheel, new.platform)):
            return not_applicable(f"the wheel is for {old.platform}, not for {new.platform}")
        edits: list[Edit] = []
        changes = []
        if new.tags != old.tags:
            edits.append(RenameWheel(new))
            changes.append(f"retag as {new.python}-{new.abi}-{new.platform}")
        path = f"{wheel.dist_info}/WHEEL"
        headers = MetadataFields.parse(wheel.read(path) if path in wheel else _new_wheel_file(new))
        tags, listed = sorted(map(str, new.tags)), headers.values("Tag")
        if sorted(listed) != tags:
            edits.append(Put(path, bytes(headers.with_values("Tag", tags))))
            changes.append(
                f"set WHEEL's tags to {', '.join(tags)} (were {', '.join(listed) or 'none'})"
            )
        return would_fix(edits, *changes) if edits else already_fixed("the tags are right")


def _new_wheel_file(name: WheelName) -> bytes:
    pure = "true" if name.platform == "any" else "false"
    build = f"Build: {name.build}\n" if name.build else ""
    return f"Wheel-Version: 1.0\nGenerator: wheelmend\nRoot-Is-Purelib: {pure}\n{build}".encode()


def _tags(given: tuple[str, ...]) -> list[str]:
    return sorted(set(words(text.lower().replace(".", " ") for text in given)))


def _can_become(old: str, new: str) -> bool:
    """Whether a wheel may take the new platform tag.

    No tag changes the system, the C library or the processor that code was built for.
    """
    if "any" in (old, new):
        return True
    if "linux" in old and "linux" in new:
        return not _changes_libc(old, new) and architecture_of(old) == architecture_of(new)
    if old.startswith("macosx") and new.startswith("macosx"):
        processors = {tag.split("_", 3)[-1] for tag in (old, new)}
        return len(processors) == 1 or not processors <= {"x86_64", "arm64"}
    return old == new


def _is_built_for(wheel: Wheel, platform: str) -> bool:
    from wheelmend.fixes.binaries import is_mistagged

    return not _changes_libc(wheel.name.platform, platform) and is_mistagged(wheel, platform)


def _changes_libc(old: str, new: str) -> bool:
    return all(family in f"{old} {new}" for family in ("manylinux", "musllinux"))


def reissue(wheel: Wheel, build_tag: str) -> Outcome:
    """Gives the wheel a build tag. Raises UsageError unless installers would prefer it."""
    name = replace(wheel.name, build=build_tag)
    if name.build_order <= wheel.name.build_order:
        raise UsageError(
            f"The build tag {build_tag} does not outrank that of {wheel.name}, so installers "
            "would not choose the fixed wheel.",
            f"Use --build-tag {wheel.name.build_order[0] + 1}.",
        )
    path = f"{wheel.dist_info}/WHEEL"
    headers = MetadataFields.parse(wheel.read(path)).with_values("Build", [build_tag])
    return would_fix(
        [Put(path, bytes(headers)), RenameWheel(name)], f"reissue as build {build_tag}"
    )
