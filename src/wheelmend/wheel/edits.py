"""What a fix may ask for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from wheelmend.wheel.name import WheelName
from wheelmend.wheel.record import Record


class Deferred(Protocol):
    """Content that is too costly to make for a plan."""

    def chunks(self) -> Iterator[bytes]: ...


@dataclass(frozen=True)
class Put:
    """Adds a member, or replaces one, which keeps its timestamp and, unless given, its mode."""

    path: str
    content: bytes | Deferred
    mode: int | None = None


@dataclass(frozen=True)
class Duplicate:
    """Makes `path` a second copy of a member, with the same compressed bytes."""

    path: str
    original: str


@dataclass(frozen=True)
class Remove:
    path: str


@dataclass(frozen=True)
class Rename:
    path: str
    new_path: str


@dataclass(frozen=True)
class SetMode:
    """Gives a member the mode 0755 or 0644, and keeps its compressed bytes."""

    path: str
    executable: bool


@dataclass(frozen=True)
class RenameWheel:
    name: WheelName


@dataclass(frozen=True)
class Rebuild:
    """Splices even if no member changes. `record` names members as the input does."""

    record: Record | None = None


Edit = Put | Duplicate | Remove | Rename | SetMode | RenameWheel | Rebuild
