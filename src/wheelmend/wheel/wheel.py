"""A read-only wheel, as published or as some edits would leave it."""

import copy
import hashlib
import re
import stat
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipInfo

from wheelmend.errors import BadWheelError, FixError
from wheelmend.wheel import limits
from wheelmend.wheel.archive import Archive
from wheelmend.wheel.directory import BACKSLASH, is_safe_name
from wheelmend.wheel.edits import (
    Deferred,
    Duplicate,
    Edit,
    Put,
    Rebuild,
    Remove,
    Rename,
    RenameWheel,
    SetMode,
)
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.record import USE_REPAIR, Record, encode_digest
from wheelmend.wheel.source import Source, sha256_of_chunks
from wheelmend.wheel.zip_records import UNIX

RECORD_ALGORITHMS = hashlib.algorithms_guaranteed - {"md5", "sha1", "shake_128", "shake_256"}


class Entry(NamedTuple):
    """A member as the edits so far leave it."""

    content: ZipInfo | bytes | Deferred
    """A member of the input whose compressed bytes serve as they are, or new content."""
    like: ZipInfo
    """The member of the input that lends its timestamp."""
    in_place: bool
    """Whether it also takes that member's place in the file."""
    mode: int


class Wheel:
    """A wheel's members by name. `with_edits` gives a changed copy, and reads no member."""

    def __init__(self, source: Source, name: WheelName, work_dir: Path | None = None) -> None:
        self.archive = Archive(source)
        self.name = name
        self.work_dir = work_dir
        """Where large new members wait; None is the system's temporary folder."""
        self.entries = {
            path: Entry(member, member, True, member.external_attr >> 16)
            for path, member in self.archive.members.items()
        }
        self.edited = False
        self.repaired = False
        self._input_dist_info = self.dist_info
        if self.archive.contested:
            self._require_vouched_for(self.archive.contested)

    def _require_vouched_for(self, paths: set[str]) -> None:
        """Of two members with one name pip installs the last, which is right if RECORD has it."""
        record = f"{self.dist_info}/RECORD"
        listing = self.read(record, against_record=False) if record in self else b""
        hashes = set(re.findall(rb",sha256=([\w-]+)", listing))
        for path in sorted(paths - {record}):
            digest = self.archive.sha256(self.archive.members[path])
            if encode_digest(digest).encode() not in hashes:
                raise BadWheelError(
                    f"{self.archive.source.label} holds {path} twice, with different content.",
                    "pip installs the last copy, which RECORD does not list: rebuild the wheel "
                    "with only one.",
                )

    def require_plain_names(self) -> None:
        """Raises BadWheelError if a member has an ambiguous name, and no repair was asked for."""
        faults = self.archive.directory_faults
        problems = [f"spells {path} with a backslash" for kind, path in faults if kind == BACKSLASH]
        problems += [f"holds {path} twice" for path in sorted(self.archive.contested)]
        if problems and not self.repaired:
            raise BadWheelError(
                f"{self.archive.source.label} {problems[0]}.",
                'Add a fix of kind "repair", which gives each member one plain name.',
            )

    def __contains__(self, path: str) -> bool:
        return path in self.entries

    def files(self) -> list[str]:
        """The names of all members but folder entries."""
        return [path for path in self.entries if not path.endswith("/")]

    def is_symlink(self, path: str) -> bool:
        """Whether the member is marked as a symbolic link."""
        return stat.S_ISLNK(self.entries[path].mode)

    def is_executable(self, path: str) -> bool | None:
        """Whether pip and uv install the member as executable; None where only one of them does."""
        content, _, _, mode = self.entries[path]
        if not mode & 0o111:
            return False
        for_uv = not isinstance(content, ZipInfo) or content.create_system == UNIX
        return True if stat.S_ISREG(mode) and for_uv else None

    def has_same_content(self, path: str, other: "Wheel", other_path: str) -> bool:
        """Whether a member holds the same bytes as one of `other`, which may be this wheel.

        A binary of `other` whose edits have undone each other counts as it was found.
        """
        ours, theirs = self.entries[path].content, other.entries[other_path].content
        if (
            isinstance(ours, ZipInfo)
            and not isinstance(theirs, ZipInfo | bytes)
            and theirs.is_as_found()
        ):
            return sha256_of_chunks(self.chunks(path)) == sha256_of_chunks(theirs.open_chunks())
        return (
            self.size_and_crc(path) == other.size_and_crc(other_path)
            and self.is_symlink(path) == other.is_symlink(other_path)
            and sha256_of_chunks(self.chunks(path)) == sha256_of_chunks(other.chunks(other_path))
        )

    def size_and_crc(self, path: str) -> tuple[int, int] | None:
        """A member's size and CRC, without reading it. None if its content is not made yet."""
        content = self.entries[path].content
        if isinstance(content, ZipInfo):
            return content.file_size, content.CRC
        return (len(content), zlib.crc32(content)) if isinstance(content, bytes) else None

    @cached_property
    def dist_info(self) -> str:
        """The wheel's own metadata folder. Raises BadWheelError if that is unclear."""
        tops = {path.partition("/")[0] for path in self.entries if ".dist-info/" in path}
        found = sorted(top for top in tops if top.endswith(".dist-info"))
        own = [top for top in found if self.name.has_project(top.split("-")[0])]
        if len(own) > 1:  # An earlier build may have left its folder behind.
            own = [top for top in own if self.name.has_version(_version_of(top))] or own
        if len(own or found) != 1:
            raise BadWheelError(
                f"{self.archive.source.label} has {len(found)} .dist-info folders "
                f"({', '.join(found[:5]) or 'none'}); a wheel has one.",
                "Check that the file is a wheel, and rebuild it if it is.",
            )
        return (own or found)[0]

    @cached_property
    def record(self) -> Record:
        """The input's RECORD, or the one that a repair put in its place."""
        member = self.archive.members.get(f"{self._input_dist_info}/RECORD")
        if member is None:
            raise BadWheelError(f"{self.archive.source.label} has no RECORD.", USE_REPAIR)
        limits.require_within(limits.MAX_MEMBER_IN_MEMORY, member.file_size, "The size of RECORD")
        return Record(b"".join(self.archive.inflated(member)))

    def _entry(self, path: str) -> Entry:
        if path not in self.entries:
            raise BadWheelError(
                f"{self.archive.source.label} has no {path}.",
                "Check the path; if the wheel is incomplete, rebuild it.",
            )
        return self.entries[path]

    def chunks(self, path: str, *, against_record: bool = True) -> Iterator[bytes]:
        """The content. A mismatch with the CRC or RECORD is raised after the last chunk."""
        content = self._entry(path).content
        if isinstance(content, ZipInfo):
            return self.checked(content) if against_record else self.archive.inflated(content)
        return iter([content]) if isinstance(content, bytes) else content.chunks()

    def read(self, path: str, *, against_record: bool = True) -> bytes:
        """The whole content. Raises LimitError if it is too large to hold in memory."""
        if isinstance(content := self._entry(path).content, ZipInfo):
            limits.require_within(
                limits.MAX_MEMBER_IN_MEMORY, content.file_size, f"The size of {path}"
            )
        return b"".join(self.chunks(path, against_record=against_record))

    def core_metadata(self) -> bytes:
        """METADATA as an installer would see it, which is what a sidecar must hold."""
        return self.read(f"{self.dist_info}/METADATA", against_record=False)

    def checked(self, member: ZipInfo) -> Iterator[bytes]:
        """Yields the content of a member of the input, and checks it against its RECORD row."""
        where = f"{member.filename} in {self.archive.source.label}"
        row = self.record.rows.get(member.filename)
        algorithm, _, expected = row.hash.partition("=") if row else ("", "", "")
        if row is None or algorithm not in RECORD_ALGORITHMS:
            raise BadWheelError(f"{where} has no usable hash in RECORD.", USE_REPAIR)
        digest = hashlib.new(algorithm)
        for chunk in self.archive.inflated(member):
            digest.update(chunk)
            yield chunk
        size_differs = row.size not in ("", str(member.file_size))
        if size_differs or encode_digest(digest.digest()) != expected.rstrip("="):
            raise BadWheelError(f"{where} does not match its RECORD row.", USE_REPAIR)

    def with_edits(self, edits: Iterable[Edit]) -> "Wheel":
        """A copy with the edits made. Raises FixError for a name that it can't have."""
        edited = copy.copy(self)
        edited.entries = dict(self.entries)
        for edit in edits:
            edited._apply(edit)
            edited.edited = True
        edited._require_no_clash([path for path in edited.entries if path not in self.entries])
        vars(edited).pop("dist_info", None)
        return edited

    def _apply(self, edit: Edit) -> None:
        match edit:
            case Put(path, content, mode):
                # A new member is as old as the wheel, so that equal input gives equal bytes.
                first = next(iter(self.archive.members.values()))
                like = self.archive.members.get(f"{self._input_dist_info}/WHEEL", first)
                old = self.entries.get(path, Entry(content, like, False, 0o644))
                if mode is None:
                    mode = 0o755 if stat.S_ISLNK(old.mode) else stat.S_IMODE(old.mode) or 0o644
                self.entries[path] = old._replace(content=content, mode=stat.S_IFREG | mode)
            case Duplicate(path, original):
                self.entries[path] = self._entry(original)._replace(in_place=False)
            case Remove(path):
                del self.entries[path]
            case Rename(path, new_path):
                if new_path in self.entries:
                    raise FixError(
                        f"{path} can't become {new_path}, which {self.name} already holds.",
                        "Remove one of the two in an earlier fix.",
                    )
                self.entries[new_path] = self.entries.pop(path)
            case SetMode(path, executable):
                entry = self.entries[path]
                mode = stat.S_IFREG | (0o755 if executable else 0o644)
                if isinstance(entry.content, ZipInfo):
                    member = copy.copy(entry.content)
                    member.create_system, member.external_attr = UNIX, mode << 16
                    entry = entry._replace(content=member)
                self.entries[path] = entry._replace(mode=mode)
            case RenameWheel(name):
                self.name = name
            case Rebuild(record) if record is not None:
                self.record, self.repaired = record, True

    def _require_no_clash(self, new_paths: list[str]) -> None:
        in_order = sorted(self.entries) if new_paths else []
        for path in map(_safe, new_paths):
            parents = (path[:end] for end, character in enumerate(path) if character == "/")
            others = [parent for parent in parents if parent in self.entries]
            after = bisect_left(in_order, f"{path}/")
            others += [each for each in in_order[after : after + 1] if each.startswith(f"{path}/")]
            if others:
                raise FixError(
                    f"{path} clashes with {others[0]} in {self.name}: one name can't be both a "
                    "file and a folder.",
                    "Choose another path in the recipe.",
                )


def _version_of(dist_info: str) -> str:
    return dist_info.removesuffix(".dist-info").partition("-")[2]


def _safe(path: str) -> str:
    if not is_safe_name(path) or {"", "."} & set(path.removesuffix("/").split("/")):
        raise FixError(
            f"{path!r} is not a plain path inside the wheel.",
            "Use a relative path with forward slashes, such as torch/lib/libnuma.so.",
        )
    return path
