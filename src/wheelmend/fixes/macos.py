"""The `sign` fix, and what other fixes do to Mach-O files."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import starmap

from msgspec.structs import replace

from wheelmend.binary.elf.stream import Rewindable
from wheelmend.binary.formats import read_native
from wheelmend.binary.macho_hashes import signature_fault
from wheelmend.binary.macho_patch import PatchedMachO
from wheelmend.binary.macho_slices import read_slices
from wheelmend.binary.native import Format
from wheelmend.errors import FixError
from wheelmend.fixes.base import Fix, Outcome, already_fixed, lacking, not_applicable, would_fix
from wheelmend.fixes.binaries import format_of_member, put_binary
from wheelmend.fixes.members import clean_path, listed, matching_files, no_such
from wheelmend.spelling import counted
from wheelmend.wheel.wheel import Wheel


class Sign(Fix):
    """Signs Mach-O files ad hoc, where a signature is missing or no longer matches."""

    path: str
    """A library or program, a folder, or a pattern; of its matches, only Mach-O files count."""

    def __post_init__(self) -> None:
        clean_path(self.path)

    def plan(self, wheel: Wheel) -> Outcome:
        pattern = clean_path(self.path)
        if not (paths := matching_files(wheel, pattern)):
            return lacking(no_such(wheel, pattern))
        outcome = plan_mach_o(
            wheel, paths, pattern, PatchedMachO.signed, "has a signature that matches"
        )
        return outcome or no_mach_o(wheel, pattern)


def lacks_signature(data: bytes, label: str) -> bool:
    """Whether a Mach-O file has code for arm64, without a signature that matches."""

    def read(start: int, stop: int) -> bytes:
        return data[start:stop]

    native = read_native(Format.MACH_O, read, len(data), label)
    images = native.images if native else ()
    enforced = (each.mach_o for each in images if each.processor.startswith("arm64"))
    return any(
        each.signature is None or signature_fault(read, each.start, each.signature)
        for each in filter(None, enforced)
    )


def no_mach_o(wheel: Wheel, pattern: str) -> Outcome:
    """For a pattern that matches no Mach-O file. Raises FixError if it names one other file."""
    if pattern in wheel and not pattern.endswith("/"):
        raise FixError(
            f"{pattern} in {wheel.name} is no Mach-O program or library.",
            "Check the recipe's path, or leave this wheel out with applies-to.platform.",
        )
    return not_applicable(f"{pattern} matches no Mach-O program or library")


def plan_mach_o(
    wheel: Wheel,
    paths: list[str],
    pattern: str,
    edit: Callable[[PatchedMachO], PatchedMachO | None],
    goal: str,
) -> Outcome | None:
    """Edits the Mach-O files among the paths. None if `edit` has a bearing on none of them."""
    edits, applies = [], False
    losers: dict[str, list[str]] = {}
    for path, old in _queued(wheel, paths):
        new = edit(old)
        applies |= new is not None
        if new and new is not old:
            edits.append(put_binary(wheel, path, new))
            for lost in () if old.is_edited else old.lost_by_signing():
                losers.setdefault(lost, []).append(path)
    if not edits:
        return already_fixed(f"{pattern} {goal}") if applies else None
    changes = listed([f"patch {each.path}: {goal}" for each in edits], f"patch {pattern}: {goal}")
    return replace(would_fix(edits, *changes), warnings=tuple(starmap(_loss, losers.items())))


def _loss(lost: str, paths: list[str]) -> str:
    more = f" and {counted(len(paths) - 1, 'other file')}" if paths[1:] else ""
    return (
        f"Signing ad hoc drops the {lost} of {paths[0]}{more}. If users rely on that, sign the "
        "result again on a Mac."
    )


def _queued(wheel: Wheel, paths: list[str]) -> Iterator[tuple[str, PatchedMachO]]:
    """Each program and library with the edits of earlier fixes, so that it is signed once."""
    for path in paths:
        content, fingerprint = wheel.entries[path].content, wheel.size_and_crc(path)
        if isinstance(content, PatchedMachO):
            yield path, content
        elif fingerprint and format_of_member(wheel, path) == Format.MACH_O:
            chunks, size = partial(wheel.chunks, path), fingerprint[0]
            read, label = Rewindable(chunks).read, f"{path} in {wheel.name}"
            if native := read_native(Format.MACH_O, read, size, label):
                slices, name = read_slices(read, size, label), path.rpartition("/")[2]
                yield path, PatchedMachO(chunks, size, label, wheel.work_dir, native, slices, name)
