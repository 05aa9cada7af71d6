"""Edits of one Mach-O file, queued until its new bytes are needed. It is then signed ad hoc."""

import hashlib
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from wheelmend.binary.elf.dynamic import ranges_of
from wheelmend.binary.elf.stream import Rewindable
from wheelmend.binary.macho_slices import NoRoomError, Slice, read_slices
from wheelmend.binary.native import MalformedBinaryError, Native, Read
from wheelmend.disk import require_room
from wheelmend.errors import FixError

_CHUNK = 4 << 20
_REMEDY = "Edit and sign it on a Mac, and bring it in with add-file."


@dataclass(frozen=True)
class PatchedMachO:
    """A Mach-O file, thin or universal. An edit that changes nothing returns the same object."""

    open_chunks: Callable[[], Iterator[bytes]]
    size: int
    label: str
    work_dir: Path | None
    native: Native
    """The file before any edit. None changes the machines that it is built for."""
    slices: tuple[Slice, ...]
    identifier: str
    """What its signature calls it."""
    is_edited: bool = False

    def with_search_path(self, folders: Sequence[str]) -> Self:
        """Gives each slice these LC_RPATH commands, and no others."""
        if all(part.search_path == list(folders) for part in self.slices):
            return self
        return self._edited(lambda part: part.with_search_path(folders))

    def loads(self, name: str) -> bool:
        """Whether any slice names this library."""
        return any(name in part.libraries for part in self.slices)

    def with_replaced(self, old: str, new: str) -> Self:
        """Has each slice load `new` wherever it loads `old`."""
        if old == new or not self.loads(old):
            return self
        if any({old, new} <= set(part.libraries) for part in self.slices):
            raise FixError(
                f"{self.label} loads {new} already, and dyld refuses a library named twice.",
                "Give the replacement another spelling, such as one from @loader_path.",
            )
        return self._edited(lambda part: part.with_replaced(old, new))

    def signed(self) -> Self:
        """Signs it, unless each slice has a signature that matches, whoever made that."""
        read = Rewindable(self.open_chunks).read
        if self.is_edited or all(part.is_validly_signed(read) for part in self.slices):
            return self
        return self._edited(lambda part: part)

    def is_as_found(self) -> bool:
        """Whether the edits have undone each other, and the file needs no new signature."""
        read = Rewindable(self.open_chunks).read
        return all(
            (old.search_path, old.libraries) == (new.search_path, new.libraries)
            and old.is_validly_signed(read)
            for old, new in zip(read_slices(read, self.size, self.label), self.slices, strict=True)
        )

    def lost_by_signing(self) -> list[str]:
        """What its present signatures hold that the new one will lack."""
        read = Rewindable(self.open_chunks).read
        return sorted({each for part in self.slices for each in part.beyond_ad_hoc(read)})

    def _edited(self, edit: Callable[[Slice], Slice]) -> Self:
        last = self.slices[-1]
        tail = "it has data after its last slice" * (last.offset + last.size < self.size)
        for obstacle in filter(None, (*map(Slice.obstacle, self.slices), tail)):
            raise FixError(f"{self.label} can't be edited safely: {obstacle}.", _REMEDY)
        try:
            slices = tuple(map(edit, self.slices))
            for part in slices:
                part.require_room()
        except NoRoomError as error:
            raise FixError(
                f"{self.label} has no room in its header: the load commands need {error} more "
                "bytes.",
                "Make room with a set-rpath that has shorter or fewer paths. Otherwise link it "
                "again with -headerpad_max_install_names.",
            ) from None
        return replace(self, slices=slices, is_edited=True)

    def chunks(self) -> Iterator[bytes]:
        """Yields the edited file. Each call edits afresh, to keep one file at a time on disk."""
        from repairwheel.macos.machosign import SigningException, ad_hoc_sign

        folder = self.work_dir or Path(tempfile.gettempdir())
        require_room(folder, 2 * self.size, f"signing {self.label}")
        with tempfile.TemporaryDirectory(prefix="wheelmend-", dir=folder) as scratch:
            # The signer takes the identifier from the file's name.
            path = Path(scratch, re.sub(r"(?a)[^\w.+-]", "_", self.identifier)[:200])
            with path.open("w+b") as file:
                file.writelines(self.open_chunks())
                for part in self.slices:
                    file.seek(part.offset)
                    file.write(part.head)
                wanted = [_essence(ranges_of(file), part, part.body) for part in self.slices]
            try:
                ad_hoc_sign(str(path))
            except (SigningException, ValueError) as error:
                raise FixError(f"{self.label} can't be signed: {error}.", _REMEDY) from None
            with path.open("rb") as file:
                if not self._is_intact(ranges_of(file), path.stat().st_size, wanted):
                    raise FixError(f"Signing would damage {self.label}.", _REMEDY)
                file.seek(0)
                yield from iter(partial(file.read, _CHUNK), b"")

    def _is_intact(self, read: Read, size: int, wanted: list[object]) -> bool:
        try:
            signed = read_slices(read, size, self.label)
        except MalformedBinaryError:
            return False
        found = [
            _essence(read, new, old.body) for new, old in zip(signed, self.slices, strict=False)
        ]
        return found == wanted and all(part.is_validly_signed(read) for part in signed)


def _essence(read: Read, part: Slice, body: range) -> object:
    """What signing must leave as it is."""
    digest = hashlib.sha256()
    for start in body[::_CHUNK]:
        digest.update(read(part.offset + start, part.offset + min(start + _CHUNK, body.stop)))
    return digest.digest(), part.search_path, part.libraries
