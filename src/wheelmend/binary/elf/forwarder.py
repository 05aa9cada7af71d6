"""A library without code, whose one NEEDED entry leads `dlopen` and `dlsym` to another."""

import struct
from itertools import accumulate

from wheelmend.binary.elf import dynamic as elf

MACHINES = {"x86_64": elf.EM_X86_64, "aarch64": elf.EM_AARCH64}

_HEADER = struct.Struct("<4s4B8xHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_DYNAMIC = struct.Struct("<qQ")
_SYMBOL_SIZE = 24
_SEGMENT_COUNT = 3
_LARGEST_PAGE = 1 << 16
_DT_HASH, _DT_SYMTAB, _DT_SYMENT = 4, 6, 11
_SHT_STRTAB, _SHT_HASH, _SHT_DYNAMIC, _SHT_DYNSYM = 3, 5, 6, 11
_WRITABLE, _ALLOCATED = 1, 2
# The loader needs no sections, but patchelf, strip and auditwheel do.
# Name, type, flags, linked section, info, entry size.
_SECTIONS = (
    (".hash", _SHT_HASH, _ALLOCATED, 2, 0, 4),
    (".dynsym", _SHT_DYNSYM, _ALLOCATED, 3, 1, _SYMBOL_SIZE),
    (".dynstr", _SHT_STRTAB, _ALLOCATED, 0, 0, 0),
    (".dynamic", _SHT_DYNAMIC, _ALLOCATED | _WRITABLE, 3, 0, _DYNAMIC.size),
    (".shstrtab", _SHT_STRTAB, 0, 0, 0, 0),
)


def _string_table(strings: list[str]) -> tuple[bytes, list[int]]:
    encoded = [string.encode() + b"\0" for string in strings]
    table = b"\0" + b"".join(encoded)
    return table + bytes(-len(table) % 8), list(accumulate(map(len, encoded), initial=1))[:-1]


def forwarder(architecture: str, soname: str, target: str) -> bytes:
    """Builds a tiny library that only loads `target`, a library in the same folder."""
    strings, (target_at, soname_at, origin_at) = _string_table([target, soname, "$ORIGIN"])
    section_names, names_at = _string_table([name for name, *_ in _SECTIONS])
    # One empty bucket, and one chain for the null symbol.
    contents = [struct.pack("<4I", 1, 1, 0, 0), bytes(_SYMBOL_SIZE), strings]
    first = _HEADER.size + _SEGMENT_COUNT * _SEGMENT.size
    hash_at, symbols_at, strings_at, dynamic_at = accumulate(map(len, contents), initial=first)
    entries = {
        elf.DT_NEEDED: target_at,
        elf.DT_SONAME: soname_at,
        elf.DT_RPATH: origin_at,
        _DT_HASH: hash_at,
        elf.DT_STRTAB: strings_at,
        _DT_SYMTAB: symbols_at,
        elf.DT_STRSZ: len(strings),
        _DT_SYMENT: _SYMBOL_SIZE,
        0: 0,
    }
    dynamic = b"".join(_DYNAMIC.pack(*entry) for entry in entries.items())
    contents += [dynamic, section_names]
    *offsets, sections_at = accumulate(map(len, contents), initial=first)

    def segment(kind: int, start: int, size: int, alignment: int) -> bytes:
        return _SEGMENT.pack(kind, elf.PF_R | elf.PF_W, start, start, start, size, size, alignment)

    segments = [
        segment(elf.PT_LOAD, 0, dynamic_at + len(dynamic), _LARGEST_PAGE),
        segment(elf.PT_DYNAMIC, dynamic_at, len(dynamic), 8),
        segment(elf.PT_GNU_STACK, 0, 0, 16),
    ]
    sections = [bytes(_SECTION.size)]
    for index, (_, kind, flags, link, info, entry_size) in enumerate(_SECTIONS):
        offset, size = offsets[index], len(contents[index])
        place = (offset if flags else 0, offset, size)
        sections.append(
            _SECTION.pack(names_at[index], kind, flags, *place, link, info, 8, entry_size)
        )
    header = _HEADER.pack(
        *(elf.MAGIC, 2, 1, 1, 0),  # 64 bits, little-endian, version 1, System V.
        *(elf.ET_DYN, MACHINES[architecture], 1, 0, _HEADER.size, sections_at, 0, _HEADER.size),
        *(_SEGMENT.size, len(segments), _SECTION.size, len(sections), len(sections) - 1),
    )
    return b"".join([header, *segments, *contents, *sections])
