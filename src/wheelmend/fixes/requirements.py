"""The fixes that add, remove, set and relax requirements."""

import re
from collections.abc import Callable

from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from wheelmend.errors import FixError
from wheelmend.fixes.base import (
    Fix,
    Outcome,
    already_fixed,
    not_applicable,
    nothing_to_remove,
    would_fix,
)
from wheelmend.fixes.meaning import RequirementLine, extras_in_marker, meaning, project_of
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
            return replace(already_fixed(f"METADATA requires {text}"), ensures=meaning(text))
        for name, value in lines:
            headers = headers.with_added(name, [value])
        changes = (f"add {name}: {value}" for name, value in lines)
        return replace(would_fix([Put(path, bytes(headers))], *changes), ensures=meaning(text))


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
            kept += "; set-requirement goes by the name alone" if kin else ""
            outcome = nothing_to_remove(f"METADATA does not require {text}{kept}")
            return replace(outcome, near_misses=frozenset(map(meaning, kin)))
        edit = Put(path, bytes(headers.without(_FIELD, found.__contains__)))
        return would_fix([edit], *(f"remove {_FIELD}: {value}" for value in found))


class SetRequirement(_RequirementFix):
    """Sets the versions in a project's Requires-Dist lines, and keeps extras and markers."""

    requirement: str
    """Such as `urllib3>=1.26,<3`. With extras or a marker, only the lines with those change."""

    def plan(self, wheel: Wheel) -> Outcome:
        wanted = RequirementLine.of(_clean(self.requirement))

        def edit(line: RequirementLine) -> RequirementLine | None:
            named = line._replace(
                extras=wanted.extras and line.extras, marker=wanted.marker and line.marker
            )
            is_meant = named.subject == wanted.subject
            return line._replace(versions=wanted.versions) if is_meant else None

        return _edit_lines(wheel, wanted.name, edit) or not_applicable(
            f"METADATA does not require {wanted._replace(versions='')}"
        )


class RelaxRequirement(Fix):
    """Drops a project's upper bounds in Requires-Dist, and makes `==` and `~=` a lower bound."""

    project: str
    """Its name alone, such as `urllib3`."""

    def __post_init__(self) -> None:
        try:
            canonicalize_name(self.project.strip(), validate=True)
        except ValueError:
            raise ValueError(
                f'"project" is {self.project!r}, but must be one name, with no version'
            ) from None

    def plan(self, wheel: Wheel) -> Outcome:
        def edit(line: RequirementLine) -> RequirementLine:
            try:
                clauses = map(_relaxed, filter(str.strip, line.versions.split(",")))
                return line._replace(versions=",".join(dict.fromkeys(filter(None, clauses))))
            except InvalidVersion:
                raise FixError(
                    f"{wheel.name} requires {line}, which has no plain versions to relax.",
                    "Give the versions with set-requirement.",
                ) from None

        name = self.project.strip()
        return _edit_lines(wheel, name, edit) or not_applicable(f"METADATA does not require {name}")


def _relaxed(clause: str) -> str:
    """One clause of a specifier, or "" for an upper bound. Raises InvalidVersion."""
    match = re.fullmatch(r"(===?|[~!<>]=|[<>])\s*([^<>=\s]+)", clause.strip())
    if not match:
        raise InvalidVersion(clause)
    operator, version = match.groups()
    if operator in ("==", "===", "~="):  # A lower bound may have no local label.
        return f">={Version(version.removesuffix('.*')).public}"
    return "" if operator.startswith("<") else operator + version


def _edit_lines(
    wheel: Wheel, project: str, edit: Callable[[RequirementLine], RequirementLine | None]
) -> Outcome | None:
    """Edits a project's lines where they stand. None if `edit` takes none of them."""
    path, name = f"{wheel.dist_info}/METADATA", project_of(project)
    headers = MetadataFields.parse(wheel.read(path))
    edited = {
        old: str(new)
        for old in headers.values(_FIELD)
        if project_of(old) == name and (new := edit(RequirementLine.of(old)))
    }
    if changed := {old: new for old, new in edited.items() if meaning(old) != meaning(new)}:
        changes = (f"set {_FIELD}: {new} (was {old})" for old, new in changed.items())
        return would_fix([Put(path, bytes(headers.with_replaced(_FIELD, changed)))], *changes)
    return already_fixed(f"METADATA requires {' | '.join(edited)}") if edited else None
