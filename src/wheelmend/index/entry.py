"""What an index says about one file, whether its page is HTML or JSON."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Self

from msgspec import Struct, field
from msgspec.structs import replace

ANNOUNCED = "true"
"""The metadata hash of an entry that announces a sidecar without giving its hash."""


class Entry(Struct, frozen=True, omit_defaults=True):
    """One file on one page."""

    filename: str
    url: str
    """As the page has it, without the fragment."""
    hashes: dict[str, str] = field(default_factory=dict)
    """In hex, by algorithm."""
    requires_python: str | None = None
    metadata_hashes: tuple[str, ...] = ()
    """Each is `sha256=HEX`, or `true`. Empty if the entry announces no sidecar."""
    yanked: str | None = None
    """The reason, which may be empty. None if the file is not yanked."""
    size: int | None = None
    upload_time: str | None = None
    provenance: str | None = None
    """The URL of its attestations (PEP 740)."""
    is_signed: bool = False
    """Whether it announces a GPG signature beside the file."""

    @property
    def origin(self) -> tuple[str | None, str | None, bool]:
        """What it says of where its bytes came from. That is true of no other bytes."""
        return self.upload_time, self.provenance, self.is_signed

    def with_origin(self, upload_time: str | None, provenance: str | None, signed: bool) -> Self:
        return replace(self, upload_time=upload_time, provenance=provenance, is_signed=signed)

    @property
    def sha256(self) -> str | None:
        return self.hashes.get("sha256")


def as_upload_time(time: datetime) -> str:
    """As PEP 700 writes it."""
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}Z"


def time_of(upload_time: str | None) -> datetime | None:
    """None if it is no time. One without a zone is in UTC."""
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(upload_time or "")
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    return None


def requires_python_of(metadata: bytes) -> str | None:
    """The Requires-Python of a wheel's METADATA, on one line."""
    from email.parser import BytesHeaderParser  # A local fix starts without it.

    value = BytesHeaderParser().parsebytes(metadata).get("Requires-Python", "")
    return " ".join(str(value).split()) or None


def same_specifier(one: str | None, other: str | None) -> bool:
    """Whether two values of Requires-Python differ only in spaces and order."""
    first, second = (set("".join((text or "").split()).split(",")) for text in (one, other))
    return first - {""} == second - {""}


@lru_cache(maxsize=256)
def is_narrower(stated: str, actual: str) -> bool:
    """Whether one Requires-Python admits some, but not all, of the Pythons that the other does."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    pythons = ["2.7.18", *(f"3.{minor}.{patch}" for minor in range(30) for patch in (0, 1, 2, 99))]
    try:
        ours, theirs = (set(SpecifierSet(each).filter(pythons)) for each in (stated, actual))
    except InvalidSpecifier:
        return False
    return set() < ours < theirs
