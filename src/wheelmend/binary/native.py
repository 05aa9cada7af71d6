"""What ELF, Mach-O and PE files have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

from wheelmend.errors import BadWheelError

MAX_NAMES = 1024
"""The most libraries and folders that one file may name."""
ANY_PROCESSOR = "any"
"""The processor of a file that holds no machine code, such as a .NET assembly."""

Read = Callable[[int, int], bytes]
"""Returns a file's bytes from one offset up to another."""


class Format(StrEnum):
    """The file formats of native code."""

    ELF = "ELF"
    MACH_O = "Mach-O"
    PE = "PE"


class MalformedBinaryError(BadWheelError):
    """A file starts like a program or a library, but is cut off or damaged."""

    def __init__(self, label: str, file_format: Format, problem: str) -> None:
        super().__init__(
            f"{label} is not a sound {file_format} file: {problem}.",
            "Check the path; if it is meant to be a library, replace it with a sound build.",
        )
        self.format = file_format
        self.problem = problem


class Flaw(NamedTuple):
    """Something in a Mach-O file's load commands that dyld refuses."""

    words: str
    """They follow the file's name."""
    from_sdk: tuple[int, int] = (0, 0)
    """dyld lets it pass in a file that was built with an older SDK."""
    repeats: Literal["", "folder", "library"] = ""
    """What it names twice, if that is the flaw."""


@dataclass(frozen=True)
class MachO:
    """What only an image of this format has."""

    start: int
    """Its offset in the file."""
    signature: range | None
    """Where in the file its code signature lies."""
    sdk: tuple[int, int]
    flaws: tuple[Flaw, ...]


@dataclass(frozen=True)
class Image:
    """A file's code for one processor, as the system's loader sees it."""

    system: str
    """`Linux`, `Windows`, `macOS`, or another of Apple's systems."""
    processor: str
    """Spelled as in that system's platform tags."""
    is_program: bool
    own_name: str | None = None
    """The SONAME or the install name."""
    needed: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    """Libraries that it loads without: weak ones on macOS, and delay imports on Windows."""
    search_path: tuple[str, ...] = ()
    oldest_system: tuple[int, int] | None = None
    """The system version that it was built to need."""
    largest_page: int | None = None
    """The largest page size with which its segments can be mapped, where the format tells."""
    mach_o: MachO | None = None


@dataclass(frozen=True)
class Native:
    """A program or a library."""

    format: Format
    images: tuple[Image, ...]
    """One, or one for each processor of a universal Mach-O file."""

    @property
    def processors(self) -> tuple[str, ...]:
        """The processors that it has code for."""
        return tuple(image.processor for image in self.images)

    @property
    def system(self) -> str:
        """The system that it is built for."""
        return self.images[0].system

    @property
    def is_program(self) -> bool:
        """Whether it is started, and not loaded into another process."""
        return self.images[0].is_program


def largest_page(offsets: list[int]) -> int | None:
    """The largest power of two that divides all the offsets; None if all are zero."""
    return min((offset & -offset for offset in offsets if offset), default=None)
