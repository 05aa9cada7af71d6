"""What a fix may ask for. These are Structs, since each dataclass adds to every start-up."""

from collections.abc import Callable, Iterator
from typing import Protocol

from msgspec import Struct

from wheelmend.wheel.name import WheelName
from wheelmend.wheel.record import Record


class Deferred(Protocol):
    """A member's new content, made only when it is needed, since a plan can do without it."""

    @property
    def open_chunks(self) -> Callable[[], Iterator[bytes]]:
        """Gives the content that it is made from."""

    def is_as_found(self) -> bool: ...

    def chunks(self) -> Iterator[bytes]: ...


class Put(Struct, frozen=True):
    """Adds a member, or replaces one, which keeps its timestamp and, unless given, its mode."""

    path: str
    content: bytes | Deferred
    mode: int | None = None


class Duplicate(Struct, frozen=True):
    """Makes `path` a second copy of a member, with the same compressed bytes."""

    path: str
    original: str


class Remove(Struct, frozen=True):
    """Takes a member out."""

    path: str


class Rename(Struct, frozen=True):
    """Gives a member a name that no other has, and keeps its compressed bytes."""

    path: str
    new_path: str


class SetMode(Struct, frozen=True):
    """Gives a member the mode 0755 or 0644, and keeps its compressed bytes."""

    path: str
    executable: bool


class RenameWheel(Struct, frozen=True):
    """Gives the wheel another file name."""

    name: WheelName


class Rebuild(Struct, frozen=True):
    """Has the wheel rewritten even if no member changes.

    `record` names the members as the input does.
    """

    record: Record | None = None


Edit = Put | Duplicate | Remove | Rename | SetMode | RenameWheel | Rebuild
