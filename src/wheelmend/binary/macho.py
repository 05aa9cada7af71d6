"""What dyld sees in a Mach-O file.

This uses macholib's structures but not its `MachO` class, which reads every section into memory.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from macholib import mach_o
from macholib.ptypes import sizeof

from wheelmend.binary.native import (
    MAX_NAMES,
    Flaw,
    Format,
    Image,
    MachO,
    MalformedBinaryError,
    Read,
    largest_page,
)

_MAX_COMMANDS_SIZE = 1 << 20
_MAX_COMMANDS = 2 * MAX_NAMES
_PROCESSORS = {7: "i386", 0x1000007: "x86_64", 0x100000C: "arm64", 18: "ppc", 0x1000012: "ppc64"}
# These run only on some of the machines that the plain processor stands for.
_SUBTYPES = {("arm64", 2): "arm64e", ("x86_64", 8): "x86_64h"}
_SYSTEMS = {1: "macOS", 2: "iOS", 3: "tvOS", 4: "watchOS", 6: "Mac Catalyst", 7: "iOS"}
_OLDER_VERSION_COMMANDS = {
    mach_o.LC_VERSION_MIN_MACOSX: "macOS",
    mach_o.LC_VERSION_MIN_IPHONEOS: "iOS",
}
_NEEDED = (mach_o.LC_LOAD_DYLIB, mach_o.LC_REEXPORT_DYLIB, mach_o.LC_LOAD_UPWARD_DYLIB)
_LINKING = (*_NEEDED, mach_o.LC_LOAD_WEAK_DYLIB)
_NAMING = (*_LINKING, mach_o.LC_ID_DYLIB, mach_o.LC_RPATH)
_LOADABLE = (mach_o.MH_EXECUTE, mach_o.MH_DYLIB, mach_o.MH_BUNDLE)
_ARCHIVE = b"!<ar"
# dyld's policy changes between releases. These are the strictest since macOS 15.4.
_SDK_FOR_UUID, _SDK_FOR_LIBRARY_TWICE, _SDK_FOR_RPATH_TWICE = (12, 0), (15, 0), (15, 4)
_SDK_FOR_NO_LIBRARY, _SDK_FOR_PROTECTIONS, _SDK_FOR_PROGRAMS = (15, 4), (10, 15), (26, 0)
_PROTECTIONS = {b"__TEXT": (5, "r-x"), b"__LINKEDIT": (1, "r--")}

_Version = tuple[int, int]
_Commands = list[tuple[int, bytes]]


def read_images(read: Read, size: int, label: str) -> list[Image]:
    """Reads each processor's code. Object files, archives and debug information have none."""
    parser = _Parser(read, label)
    images = (parser.image(start, stop) for start, stop in parser.slices(size))
    return [image for image in images if image]


class _Parser:
    def __init__(self, read: Read, label: str) -> None:
        self._read, self._label = read, label
        self._order = ">"

    def _require(self, holds: object, problem: str) -> None:
        if not holds:
            raise MalformedBinaryError(self._label, Format.MACH_O, problem)

    def _unpack(self, structure: Any, data: bytes) -> Any:
        self._require(len(data) >= sizeof(structure), "a header or load command is cut off")
        return structure.from_str(data[: sizeof(structure)], _endian_=self._order)

    def slices(self, size: int) -> list[tuple[int, int]]:
        header = self._unpack(mach_o.fat_header, self._read(0, 8))
        if header.magic not in (mach_o.FAT_MAGIC, mach_o.FAT_MAGIC_64):
            return [(0, size)]
        entry = mach_o.fat_arch if header.magic == mach_o.FAT_MAGIC else mach_o.fat_arch64
        step = sizeof(entry)
        starts = range(8, 8 + step * header.nfat_arch, step)
        entries = [self._unpack(entry, self._read(start, start + step)) for start in starts]
        slices = sorted((int(each.offset), each.offset + each.size) for each in entries)
        self._require(
            all(stop <= size for _, stop in slices), "a slice lies past the end of the file"
        )
        self._require(all(a[1] <= b[0] for a, b in pairwise(slices)), "its slices overlap")
        return slices

    def image(self, start: int, stop: int) -> Image | None:
        data = self._read(start, min(start + sizeof(mach_o.mach_header_64), stop))
        if data.startswith(_ARCHIVE):
            return None
        self._order = ">" if data.startswith(b"\xfe") else "<"
        header = self._unpack(mach_o.mach_header, data)
        self._require(header.magic in (mach_o.MH_MAGIC, mach_o.MH_MAGIC_64), "a slice has no magic")
        if header.filetype not in _LOADABLE:
            return None
        is_64_bits = header.magic == mach_o.MH_MAGIC_64
        first = start + sizeof(mach_o.mach_header_64 if is_64_bits else mach_o.mach_header)
        self._require(
            header.sizeofcmds <= min(_MAX_COMMANDS_SIZE, stop - first),
            "its load commands lie past the end of the file",
        )
        self._require(header.ncmds <= _MAX_COMMANDS, f"it has over {_MAX_COMMANDS:,} load commands")
        commands = list(self._commands(self._read(first, first + header.sizeofcmds), header.ncmds))
        names = [(kind, self._name(body)) for kind, body in commands if kind in _NAMING]
        self._require(len(names) <= MAX_NAMES, f"it names over {MAX_NAMES:,} libraries")
        system, oldest, sdk = self._system(commands)
        flaws = (*_flaws(header, commands, names), *self._protections(commands))
        if header.filetype == mach_o.MH_EXECUTE:  # dyld began later to validate programs.
            flaws = tuple(f._replace(from_sdk=_SDK_FOR_PROGRAMS) for f in flaws)
        processor = _PROCESSORS.get(header.cputype, f"processor {header.cputype:d}")
        return Image(
            system,
            _SUBTYPES.get((processor, header.cpusubtype & 0xFF), processor),
            is_program=header.filetype == mach_o.MH_EXECUTE,
            own_name=dict(names).get(mach_o.LC_ID_DYLIB),
            needed=tuple(name for kind, name in names if kind in _NEEDED),
            optional=tuple(name for kind, name in names if kind == mach_o.LC_LOAD_WEAK_DYLIB),
            search_path=tuple(name for kind, name in names if kind == mach_o.LC_RPATH),
            oldest_system=oldest,
            largest_page=largest_page(list(self._segment_offsets(commands, stop - start))),
            mach_o=MachO(start, self._signature(commands, start, stop), sdk, flaws),
        )

    def _commands(self, data: bytes, count: int) -> Iterator[tuple[int, bytes]]:
        """Yields each command's kind, and what follows its kind and size."""
        position, prefix = 0, sizeof(mach_o.load_command)
        for _ in range(count):
            command = self._unpack(mach_o.load_command, data[position : position + prefix])
            self._require(
                prefix <= command.cmdsize <= len(data) - position, "a load command is misshapen"
            )
            yield int(command.cmd), data[position + prefix : position + command.cmdsize]
            position += command.cmdsize

    def _name(self, body: bytes) -> str:
        start = self._unpack(mach_o.lc_str, body) - sizeof(mach_o.load_command)
        text, terminator, _ = body[start:].partition(b"\0")
        self._require(start > 0 and terminator, "a name lies outside its load command")
        return text.decode(errors="backslashreplace")

    def _system(self, commands: _Commands) -> tuple[str, _Version | None, _Version]:
        """The system, the oldest version of it that the file is for, and that of its SDK."""
        versions = {}
        for kind, body in commands:
            if kind == mach_o.LC_BUILD_VERSION:
                build = self._unpack(mach_o.build_version_command, body)
                system = _SYSTEMS.get(build.platform, "another Apple system")
                versions[system] = build.minos, build.sdk
            elif kind in _OLDER_VERSION_COMMANDS:
                minimum = self._unpack(mach_o.version_min_command, body)
                versions[_OLDER_VERSION_COMMANDS[kind]] = minimum.version, minimum.sdk
        if not versions:
            return "macOS", None, (0, 0)
        # A library may serve macOS and Mac Catalyst at once.
        system = "macOS" if "macOS" in versions else next(iter(versions))
        oldest, sdk = ((each >> 16, each >> 8 & 0xFF) for each in versions[system])
        return system, oldest, sdk

    def _signature(self, commands: _Commands, start: int, stop: int) -> range | None:
        for kind, body in commands:
            if kind == mach_o.LC_CODE_SIGNATURE:
                place = self._unpack(mach_o.linkedit_data_command, body)
                first = start + place.dataoff
                return range(first, min(first + place.datasize, stop))
        return None

    def _segments(self, commands: _Commands) -> Iterator[Any]:
        for kind, body in commands:
            if kind in (mach_o.LC_SEGMENT, mach_o.LC_SEGMENT_64):
                yield self._unpack(mach_o.LC_REGISTRY[kind], body)

    def _protections(self, commands: _Commands) -> Iterator[Flaw]:
        for segment in self._segments(commands):
            name = segment.segname.rstrip(b"\0")
            if name in _PROTECTIONS and segment.initprot != _PROTECTIONS[name][0]:
                words = f"has a {name.decode()} segment that is not {_PROTECTIONS[name][1]}"
                yield Flaw(words, _SDK_FOR_PROTECTIONS)

    def _segment_offsets(self, commands: _Commands, size: int) -> Iterator[int]:
        for segment in self._segments(commands):
            if segment.filesize and segment.vmsize:
                self._require(
                    segment.fileoff + segment.filesize <= size,
                    "a segment lies past the end of the file",
                )
                yield from (int(segment.fileoff), int(segment.vmaddr))


def _flaws(header: Any, commands: _Commands, names: list[tuple[int, str]]) -> Iterator[Flaw]:
    """What dyld refuses in which load commands there are, and in what they name."""
    kinds = Counter(kind for kind, _ in commands)
    folders = Counter(name for kind, name in names if kind == mach_o.LC_RPATH)
    libraries = Counter(name for kind, name in names if kind in _LINKING)
    for name in (name for name, count in folders.items() if count > 1):
        yield Flaw(f"has the LC_RPATH {name} twice", _SDK_FOR_RPATH_TWICE, "folder")
    for name in (name for name, count in libraries.items() if count > 1):
        yield Flaw(f"links to {name} twice", _SDK_FOR_LIBRARY_TWICE, "library")
    if not libraries and header.flags & mach_o.MH_DYLDLINK:
        yield Flaw("links to no library, not even libSystem", _SDK_FOR_NO_LIBRARY)
    if not kinds[mach_o.LC_UUID]:
        yield Flaw("has no LC_UUID", _SDK_FOR_UUID)
    if kinds[mach_o.LC_UUID] > 1:
        yield Flaw("has more than one LC_UUID")
    if (found := kinds[mach_o.LC_ID_DYLIB]) != (wanted := int(header.filetype == mach_o.MH_DYLIB)):
        yield Flaw(f"has {found} LC_ID_DYLIB where its file type takes {wanted}")
