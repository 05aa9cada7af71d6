"""Random access to the members of a ZIP file."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain
from zipfile import ZipInfo

from zlib_ng import zlib_ng

from wheelmend.errors import BadWheelError
from wheelmend.wheel import limits, zip_records
from wheelmend.wheel.compression import DECOMPRESSORS, DamagedStreamError, Decompressor
from wheelmend.wheel.directory import Fault, corrupt, read_directory
from wheelmend.wheel.source import Source, sha256_of_chunks
from wheelmend.wheel.zip_records import LOCAL, LocalHeader

_LONGEST_HEADER = LOCAL.size + 2 * 0xFFFF
UNLISTED_BYTES = "bytes that the directory does not list"


class Archive:
    """A ZIP file of which only the directory has been read."""

    def __init__(self, source: Source) -> None:
        directory = read_directory(source)
        self.source = source
        self.directory_start = directory.start
        self.directory_faults = directory.faults
        in_order = sorted(directory.members, key=lambda member: member.header_offset)
        self._boundaries = [member.header_offset for member in in_order] + [directory.start]
        self.members: dict[str, ZipInfo] = {}
        """By name, in the order of their data."""
        self.contested: set[str] = set()
        """Names that it holds twice with different content. As for pip, the last one counts."""
        compared = set()  # The directory can list one entry any number of times.
        sha256_once = cache(self.sha256)
        for member in in_order:
            first = self.members.setdefault(member.filename, member)
            if first is not member:
                if (entry := (member.filename, member.header_offset, member.CRC)) not in compared:
                    if not _are_equal(first, member, sha256_once):
                        self.contested.add(member.filename)
                    compared.add(entry)
                self.directory_faults.append(Fault("one name twice", member.filename))
        if self.contested:
            last = {m.filename: m for m in directory.members if m.filename in self.contested}
            chosen = sorted((self.members | last).values(), key=lambda each: each.header_offset)
            self.members = {member.filename: member for member in chosen}

    def boundary_after(self, member: ZipInfo) -> int:
        """Where the next entry, or the directory, starts."""
        return self._boundaries[bisect_right(self._boundaries, member.header_offset)]

    def local_header(self, member: ZipInfo, read: Callable[[int, int], bytes]) -> LocalHeader:
        """Reads and checks the header in front of a member's data."""
        start, boundary = member.header_offset, self.boundary_after(member)
        fixed = read(start, min(start + LOCAL.size, boundary))
        if len(fixed) < LOCAL.size or not fixed.startswith(zip_records.LOCAL_MAGIC):
            raise corrupt(self.source, f"{member.filename} has no local header")
        _, _, flags, method, _, _, crc, packed, size, name_size, extra_size = LOCAL.unpack(fixed)
        stop = start + LOCAL.size + name_size + extra_size
        if stop + member.compress_size > boundary:
            raise corrupt(self.source, f"{member.filename} overlaps what follows it")
        rest = read(start, stop)[LOCAL.size :]
        if _slashed(rest[:name_size]) != _slashed(zip_records.raw_name(member)):
            raise corrupt(self.source, f"{member.filename} has another name in its local header")
        return LocalHeader(flags, method, crc, packed, size, rest[:name_size], rest[name_size:])

    def compressed(self, member: ZipInfo) -> Iterator[bytes]:
        """The member's bytes as they lie in the file."""
        start = member.header_offset
        stop = min(start + _LONGEST_HEADER + member.compress_size, self.boundary_after(member))
        # One range for header and data, since each costs a request on a remote source.
        chunks = self.source.stream(start, stop)
        first = next(chunks)
        while len(first) < min(_LONGEST_HEADER, stop - start):
            first += next(chunks)
        header = self.local_header(member, lambda low, high: first[low - start : high - start])
        left = member.compress_size
        for chunk in chain([first[header.length :]], chunks):
            yield chunk[:left]
            left -= min(left, len(chunk))

    def inflated(self, member: ZipInfo, by: Decompressor | None = None) -> Iterator[bytes]:
        """The member's content. Its size and CRC are checked when the last chunk has been read."""
        limits.require_within(
            limits.MAX_MEMBER_STREAMED, member.file_size, f"The size of {member.filename}"
        )
        size = crc = 0
        for chunk in self._decompressed(member, by):
            size += len(chunk)
            if size > member.file_size:
                break
            crc = zlib_ng.crc32(chunk, crc)
            yield chunk
        if (size, crc) != (member.file_size, member.CRC):
            raise corrupt(self.source, f"{member.filename} fails its CRC check")

    def _decompressed(self, member: ZipInfo, by: Decompressor | None) -> Iterator[bytes]:
        if member.compress_type not in DECOMPRESSORS:
            raise BadWheelError(
                f"{member.filename} in {self.source.label} uses ZIP method {member.compress_type}.",
                "wheelmend can't read that: repack the wheel with deflate.",
            )
        try:
            yield from (by or DECOMPRESSORS[member.compress_type])(self.compressed(member))
        except DamagedStreamError as error:
            raise corrupt(self.source, f"{member.filename} does not inflate ({error})") from None

    def sha256(self, member: ZipInfo) -> bytes:
        """The hash of the member's content."""
        return sha256_of_chunks(self.inflated(member))


def _are_equal(first: ZipInfo, second: ZipInfo, sha256: Callable[[ZipInfo], bytes]) -> bool:
    same_place = first.header_offset == second.header_offset
    return first.CRC == second.CRC and (same_place or sha256(first) == sha256(second))


def _slashed(name: bytes) -> bytes:
    return name.replace(b"\\", b"/")
