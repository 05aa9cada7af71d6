"""Tells ELF, Mach-O and PE files apart, and reads any of them."""

import io
from typing import BinaryIO

from wheelmend.binary.elf import dynamic
from wheelmend.binary.native import Format, Native, Read

_THIN_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xfe\xed\xfa\xcf", b"\xfe\xed\xfa\xce")
_UNIVERSAL_MACH_O = (b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
_FIRST_JAVA_VERSION = 45


def format_of(start: bytes) -> Format | None:
    """The format of a file, by its first few kilobytes; None if it is no native code."""
    if start.startswith(dynamic.MAGIC):
        return Format.ELF
    if start.startswith(_THIN_MACH_O):
        return Format.MACH_O
    # A Java class has the same magic number, and its version in place of the number of slices.
    if start.startswith(_UNIVERSAL_MACH_O):
        return Format.MACH_O if 0 < int.from_bytes(start[4:8]) < _FIRST_JAVA_VERSION else None
    signature = int.from_bytes(start[60:64], "little")
    return Format.PE if start.startswith(b"MZ") and start.startswith(b"PE\0\0", signature) else None


def read_native(file_format: Format, read: Read, size: int, label: str) -> Native | None:
    """Reads a file's headers. Returns None for what no loader takes: object files and GPU code.

    Raises MalformedBinaryError if the file is cut off or damaged.
    """
    if file_format == Format.ELF:
        return dynamic.read_ranges(read, size, label).as_native()
    if file_format == Format.PE:
        from wheelmend.binary.pe import read_image

        return Native(file_format, (read_image(read, size, label),))
    from wheelmend.binary.macho import read_images

    images = read_images(read, size, label)
    return Native(file_format, tuple(images)) if images else None


def read_native_file(file_format: Format, file: BinaryIO, label: str) -> Native | None:
    """Does what `read_native` does, for an open file."""
    return read_native(file_format, dynamic.ranges_of(file), file.seek(0, io.SEEK_END), label)
