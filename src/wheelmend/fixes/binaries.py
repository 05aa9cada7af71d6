"""What a wheel's programs and libraries are built for."""

from functools import partial
from typing import TYPE_CHECKING, cast
from zipfile import ZipInfo

from wheelmend.binary.elf.patch import PatchedElf
from wheelmend.binary.elf.stream import Rewindable
from wheelmend.binary.fit import library_format
from wheelmend.binary.formats import format_of, read_native
from wheelmend.binary.native import Format
from wheelmend.binary.platforms import wrong_machine
from wheelmend.wheel.edits import Deferred, Put
from wheelmend.wheel.wheel import Wheel

if TYPE_CHECKING:
    from wheelmend.binary.macho_patch import PatchedMachO


def format_of_member(wheel: Wheel, path: str) -> Format | None:
    """A member's binary format, told by its first bytes; None if it is not native code."""
    content = wheel.entries[path].content
    if not isinstance(content, ZipInfo | bytes):
        return Format.ELF if isinstance(content, PatchedElf) else Format.MACH_O
    return format_of(next(wheel.chunks(path, against_record=False), b""))


def put_binary(wheel: Wheel, path: str, edited: Deferred) -> Put:
    """A file that the recipe brings is in memory and costs no extraction, so it is edited now."""
    is_brought = isinstance(wheel.entries[path].content, bytes)
    return Put(path, b"".join(edited.chunks()) if is_brought else edited)


def is_mistagged(wheel: Wheel, platform: str) -> bool:
    """Whether all libraries are built for `platform`, and some not for the wheel's own tag."""
    own, mistagged = wheel.name.platform, False
    for path in wheel.files():
        if not (library_format(path, own) or library_format(path, platform)):
            continue
        content, fingerprint = wheel.entries[path].content, wheel.size_and_crc(path)
        if isinstance(content, PatchedElf):
            native = content.after.as_native()
        elif fingerprint is None:
            native = cast("PatchedMachO", content).native
        elif file_format := format_of_member(wheel, path):
            read = Rewindable(partial(wheel.chunks, path)).read
            native = read_native(file_format, read, fingerprint[0], f"{path} in {wheel.name}")
        else:
            continue
        if native:
            if wrong_machine(native, platform):
                return False
            mistagged |= bool(wrong_machine(native, own))
    return mistagged
