"""The `add-requirement` and `remove-requirement` fixes."""

import re

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from wheelmend.fixes.base import Fix, Outcome, already_fixed, nothing_to_remove, would_fix
from wheelmend.fixes.meaning import extras_in_marker, meaning, project_of
from wheelmend.wheel.edits import Put
from wheelmend.wheel.label import VariantRequirement
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.wheel import Wheel

_FIELD = "Requires-Dist"


def _clean(text: str) -> str:
    """People paste the whole line from METADATA."""
    return re.sub(r"(?i)^\s*requires-dist:", "", text).strip()


def _parse(text: str) -> Requirement:
    try:
        if not _clean(text).isprintable():
            raise InvalidRequirement("it must be one line")
        return VariantRequirement(_clean(text))
    except InvalidRequirement as error:
        problem = str(error).splitlines()[0]
        raise ValueError(f'"requirement" is {text!r}, which is not valid: {problem}') from None


class _RequirementFix(Fix):
    requirement: str
    """Such as `triton==2.1.0; platform_system == 'Linux'`."""

    def __post_init__(self) -> None:
        _parse(self.requirement)


class AddRequirement(_RequirementFix):
    """Adds a Requires-Dist line, and declares the extra that its marker names."""

    def plan(self, wheel: Wheel) -> Outcome:
        path, text = f"{wheel.dist_info}/METADATA", _clean(self.requirement)
        headers = MetadataFields.parse(wheel.read(path))
        declared = set(map(canonicalize_name, headers.values("Provides-Extra")))
        lines = [
            ("Provides-Extra", extra)
            for extra in dict.fromkeys(extras_in_marker(_parse(text)))
            if extra not in declared
        ]
        if meaning(text) not in map(meaning, headers.values(_FIELD)):
            lines.append((_FIELD, text))
        if not lines:
            return already_fixed(f"METADATA requires {text}")
        for name, value in lines:
            headers = headers.with_added(name, [value])
        changes = (f"add {name}: {value}" for name, value in lines)
        return would_fix([Put(path, bytes(headers))], *changes)


class RemoveRequirement(_RequirementFix):
    """Removes each Requires-Dist line that means the same, marker included."""

    def __post_init__(self) -> None:
        # A line that is not valid is the one that most needs removing.
        if not (project_of(_clean(self.requirement)) and _clean(self.requirement).isprintable()):
            _parse(self.requirement)

    def plan(self, wheel: Wheel) -> Outcome:
        path, text = f"{wheel.dist_info}/METADATA", _clean(self.requirement)
        headers = MetadataFields.parse(wheel.read(path))
        unwanted = meaning(text)
        found = [value for value in headers.values(_FIELD) if meaning(value) == unwanted]
        if not found:
            kin = [each for each in headers.values(_FIELD) if project_of(each) == project_of(text)]
            kept = f" (these differ in version, extras or marker: {' | '.join(kin)})" if kin else ""
            return nothing_to_remove(f"METADATA does not require {text}{kept}")
        edit = Put(path, bytes(headers.without(_FIELD, found.__contains__)))
        return would_fix([edit], *(f"remove {_FIELD}: {value}" for value in found))
