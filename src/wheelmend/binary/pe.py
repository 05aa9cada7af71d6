"""What Windows' loader sees in a PE file."""

import struct
from collections.abc import Iterator

import pefile

from wheelmend.binary.native import (
    ANY_PROCESSOR,
    MAX_NAMES,
    Format,
    Image,
    MalformedBinaryError,
    Read,
)

_PROCESSORS = {0x14C: "x86", 0x8664: "amd64", 0xAA64: "arm64", 0x1C4: "arm"}
_IMPORTS, _DELAY_IMPORTS, _DOT_NET = 1, 13, 14
_IL_ONLY, _NEEDS_32_BITS, _PREFERS_32_BITS = 1, 2, 0x20000
_IMPORT = struct.Struct("<12xI4x")
_DELAY_IMPORT = struct.Struct("<II24x")
_LONGEST_NAME = 260
_LONGEST_READ = 16 << 20


def read_image(read: Read, size: int, label: str) -> Image:
    """Reads the headers and the names of the imported DLLs, and nothing else."""
    try:
        return _image(pefile.PE(data=_Slices(read, size), fast_load=True), size)
    except pefile.PEFormatError as error:
        raise MalformedBinaryError(label, Format.PE, str(error.value).rstrip(".")) from None
    except struct.error:
        raise MalformedBinaryError(label, Format.PE, "a table is cut off") from None


class _Slices:
    """Stands in for the file's bytes, of which pefile takes only short slices."""

    def __init__(self, read: Read, size: int) -> None:
        self._read, self._size = read, size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, wanted: slice) -> bytes:
        start, stop, _ = wanted.indices(self._size)
        return self._read(start, min(stop, start + _LONGEST_READ)) if start < stop else b""


def _image(file: pefile.PE, size: int) -> Image:
    if len(file.sections) != file.FILE_HEADER.NumberOfSections:
        raise pefile.PEFormatError("its section table is cut off or damaged")
    if any(s.SizeOfRawData and s.PointerToRawData + s.SizeOfRawData > size for s in file.sections):
        raise pefile.PEFormatError("a section lies past the end of the file")
    header = file.OPTIONAL_HEADER
    imports = (name for [name] in _table(file, _IMPORTS, _IMPORT))
    # Before Visual C++ 7, a delay import held addresses, and left its flags at zero.
    delayed = (
        name if flags else name - header.ImageBase
        for flags, name in _table(file, _DELAY_IMPORTS, _DELAY_IMPORT)
    )
    return Image(
        "Windows",
        _processor(file),
        is_program=not file.FILE_HEADER.IMAGE_FILE_DLL,
        needed=tuple(_name(file, address) for address in imports),
        optional=tuple(_name(file, address) for address in delayed),
        oldest_system=(header.MajorSubsystemVersion, header.MinorSubsystemVersion),
    )


def _address(file: pefile.PE, directory: int) -> int:
    directories = file.OPTIONAL_HEADER.DATA_DIRECTORY
    return int(directories[directory].VirtualAddress) if directory < len(directories) else 0


def _table(file: pefile.PE, directory: int, entry: struct.Struct) -> Iterator[tuple[int, ...]]:
    """pefile's own walk reads each imported symbol too, and gives up in silence past 8,192."""
    start = _address(file, directory)
    if not start:
        return
    for index in range(MAX_NAMES + 1):
        fields = entry.unpack(file.get_data(start + index * entry.size, entry.size))
        if not fields[-1]:
            return
        yield fields
    raise pefile.PEFormatError(f"it names over {MAX_NAMES:,} libraries")


def _name(file: pefile.PE, address: int) -> str:
    name: bytes = file.get_string_at_rva(address, _LONGEST_NAME) if address > 0 else b""
    if not name:
        raise pefile.PEFormatError("an import has no name")
    return name.decode(errors="backslashreplace")


def _processor(file: pefile.PE) -> str:
    machine = file.FILE_HEADER.Machine
    processor = _PROCESSORS.get(machine, f"machine {machine}")
    if (dot_net := _address(file, _DOT_NET)) and processor == "x86":
        [flags] = struct.unpack("<16xI", file.get_data(dot_net, 20))
        if flags & _IL_ONLY and (flags & _PREFERS_32_BITS or not flags & _NEEDS_32_BITS):
            return ANY_PROCESSOR
    has_code = any(section.IMAGE_SCN_MEM_EXECUTE for section in file.sections)
    return processor if has_code or _address(file, _IMPORTS) else ANY_PROCESSOR
