"""What an index says about one file, whether its page is HTML or JSON."""

from msgspec import Struct, field

ANNOUNCED = "true"
"""The metadata hash of an entry that announces a sidecar without giving its hash."""


class Entry(Struct, frozen=True):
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

    @property
    def sha256(self) -> str | None:
        return self.hashes.get("sha256")


def requires_python_of(metadata: bytes) -> str | None:
    """The Requires-Python of a wheel's METADATA, on one line."""
    from email.parser import BytesHeaderParser  # A local fix starts without it.

    value = BytesHeaderParser().parsebytes(metadata).get("Requires-Python", "")
    return " ".join(str(value).split()) or None


def same_specifier(one: str | None, other: str | None) -> bool:
    """Whether two values of Requires-Python differ only in spaces and order."""
    first, second = (set("".join((text or "").split()).split(",")) for text in (one, other))
    return first - {""} == second - {""}
