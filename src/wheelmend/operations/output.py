"""What `--output-dir` names, and the rule for a file that is already there."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wheelmend.errors import ConflictError
from wheelmend.wheel.source import Source
from wheelmend.wheel.splice import Spliced
from wheelmend.wheel.tape import Sink

Splicer = Callable[[Sequence[Sink]], Spliced]
"""Reads the input once, and hands the new wheel to each sink."""

_MOST_LISTED = 10


class Occupant(NamedTuple):
    """A file that already has the name of a new wheel."""

    url: str
    size: int
    input_sha256: str | None
    """Of the wheel that wheelmend made it from. None if that is not known."""
    sha256: Callable[[], str]
    """May read the whole file."""

    def has_bytes_of(self, new: Spliced) -> bool:
        """Whether it is that very wheel."""
        return self.size == new.segments.size and self.sha256() == new.sha256

    def gives_way_to(self, new: Spliced) -> bool:
        """Whether the two come from one input, or are equal, so that nothing is lost."""
        return self.input_sha256 == new.old_sha256 or self.has_bytes_of(new)


def in_the_way(occupants: Sequence[Occupant]) -> ConflictError:
    """The error for files that must not be replaced."""
    causes = [
        f"{each.url} was made from another input wheel, whose SHA-256 is {each.input_sha256}."
        if each.input_sha256
        else f"{each.url} exists with other bytes, and it is not known what it was made from."
        for each in occupants[:_MOST_LISTED]
    ]
    if len(occupants) > _MOST_LISTED:
        causes.append(f"{len(occupants) - _MOST_LISTED:,} more files are in the way.")
    return ConflictError(
        " ".join(causes),
        "Check the selection's variants and platforms. To replace such a file, delete it first; "
        "to keep both, choose another --output-dir.",
    )


class OutputDir(ABC):
    """Takes new wheels, and notes on each which input it was made from."""

    @abstractmethod
    def url(self, filename: str) -> str:
        """How results and messages name the file."""

    @abstractmethod
    def occupant(self, filename: str) -> Occupant | None:
        """The file of that name, if there is one."""

    @abstractmethod
    def write(self, filename: str, expected_size: int, splice: Splicer) -> Spliced:
        """The file appears whole or not at all. Raises ConflictError if another is in the way."""

    def is_input(self, filename: str, source: Source) -> bool:
        """Whether the file of that name is the one that is being read."""
        return False
