"""What a wheel says of itself in METADATA and WHEEL."""

from collections.abc import Hashable
from dataclasses import dataclass

from packaging.requirements import Requirement

from wheelmend.errors import BadWheelError
from wheelmend.fixes.meaning import meaning
from wheelmend.wheel import limits
from wheelmend.wheel.label import requirement_of
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.wheel import Wheel

MAX_METADATA = 16 * limits.MIB
MAX_REQUIREMENTS = 5_000
LONGEST_REQUIREMENT = 2_000

Requirements = dict[Hashable, list[Requirement]]
"""The lines of METADATA, by what they mean."""


@dataclass(frozen=True)
class Declared:
    """A wheel's parsed METADATA and WHEEL, and the requirements in them."""

    metadata: MetadataFields | None
    """None where the file is missing or damaged."""
    wheel: MetadataFields | None
    requirements: Requirements
    invalid_requirements: list[str]


def read_declared(wheel: Wheel) -> Declared:
    """Reads and parses a wheel's METADATA and WHEEL."""
    metadata = _headers(wheel, f"{wheel.dist_info}/METADATA")
    declared = Declared(metadata, _headers(wheel, f"{wheel.dist_info}/WHEEL"), {}, [])
    lines = metadata.values("Requires-Dist") if metadata else []
    limits.require_within(MAX_REQUIREMENTS, len(lines), "The number of requirements")
    for line in lines:
        limits.require_within(LONGEST_REQUIREMENT, len(line), "The length of a requirement")
        try:
            requirement = requirement_of(wheel.name, line)
            declared.requirements.setdefault(meaning(line), []).append(requirement)
        except (ValueError, SyntaxError, RecursionError):
            declared.invalid_requirements.append(line)
    return declared


def _headers(wheel: Wheel, path: str) -> MetadataFields | None:
    if member := wheel.archive.members.get(path):
        limits.require_within(MAX_METADATA, member.file_size, f"The size of {path}")
    try:
        return MetadataFields.parse(wheel.read(path, against_record=False))
    except BadWheelError:
        return None


def value(headers: MetadataFields | None, field: str) -> str:
    """The first value of a field. Empty if the field or the file is missing."""
    return "".join(headers.values(field)[:1]) if headers else ""


def requires_python(metadata: MetadataFields | None) -> str:
    """The field's text, cut to a length that is quick to parse."""
    return value(metadata, "Requires-Python")[:LONGEST_REQUIREMENT]
