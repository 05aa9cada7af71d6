"""Checks a wheel's requirements against each other."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmend.audit import mends
from wheelmend.audit.findings import Check, Finding, FixTable, Severity
from wheelmend.audit.subject import Subject
from wheelmend.binary.elf.dynamic import architecture_of
from wheelmend.fixes.meaning import extras_in_marker
from wheelmend.spelling import some
from wheelmend.wheel import limits
from wheelmend.wheel.name import WheelName

MAX_LINES_A_PROJECT = 200
_MINORS = range(9, 16)
_SYSTEMS = {"linux": "Linux", "darwin": "Darwin", "win32": "Windows"}

Environment = dict[str, str]


def requirements(subject: Subject) -> Iterator[Finding]:
    """Finds requirements that repeat or exclude each other."""
    path = f"{subject.wheel.dist_info}/METADATA"
    environments = list(_environments(subject.wheel.name))
    fixes: tuple[FixTable, ...]
    by_project: dict[str, list[Requirement]] = defaultdict(list)
    for first, *repeats in subject.declared.requirements.values():
        by_project[canonicalize_name(first.name)].append(first)
        if repeats:
            message = f"requires {first} {len(repeats) + 1} times"
            fixes = (mends.remove_requirement(first), mends.add_requirement(first))
            yield Finding(Check.DUPLICATE_REQUIREMENT, Severity.WARNING, path, message, fixes)

    for project, lines in by_project.items():
        limits.require_within(MAX_LINES_A_PROJECT, len(lines), f"The number of lines for {project}")
        bounds = sum(len(line.specifier) for line in lines)
        groups = _in_force_together(lines, environments) if bounds > 1 else []
        if conflict := next(filter(_is_unsatisfiable, groups), None):
            message = f"requires {some(map(str, conflict))}, which no one version satisfies"
            fixes = _all_but_first(conflict, lines, environments) if len(conflict) == 2 else ()
            yield Finding(Check.CONFLICTING_REQUIREMENTS, Severity.ERROR, path, message, fixes)
        elif pins := next(filter(None, map(_repeated_pins, groups)), None):
            message = f"pins {project} more than once: {some(map(str, pins))}"
            fixes = _all_but_first(pins, lines, environments)
            yield Finding(Check.DUPLICATE_REQUIREMENT, Severity.WARNING, path, message, fixes)


def in_force(lines: list[Requirement], name: WheelName) -> list[Requirement]:
    """The requirements that apply without an extra, somewhere that the wheel installs."""
    environments = list(_environments(name))
    return [line for line in lines if any(_applies(line, each, "") for each in environments)]


def always_in_force(line: Requirement, name: WheelName) -> bool:
    """Whether a requirement applies without an extra, wherever the wheel installs."""
    return all(_applies(line, each, "") for each in _environments(name))


def _all_but_first(
    rivals: list[Requirement], lines: list[Requirement], environments: list[Environment]
) -> tuple[FixTable, ...]:
    """Removes the later lines, if the first stands in for them everywhere and no fault is left."""
    kept, *removed = rivals
    for line in removed:
        is_covered = all(
            _applies(kept, each, "") for each in environments if _applies(line, each, "")
        )
        if not is_covered or extras_in_marker(line) or line.extras - kept.extras:
            return ()
    groups = _in_force_together([line for line in lines if line not in removed], environments)
    if any(_is_unsatisfiable(group) or _repeated_pins(group) for group in groups):
        return ()
    return tuple(map(mends.remove_requirement, removed))


def _environments(name: WheelName) -> Iterator[Environment]:
    """A sample of the places where the wheel installs, whatever host runs the audit."""
    exact = re.fullmatch(r"3\.(\d{1,2})t?", name.interpreter)
    system = {"mac": "darwin", "win": "win32"}.get(name.platform[:3], "linux")
    systems = list(_SYSTEMS) if name.platform == "any" else [system]
    arm = "ARM64" if system == "win32" else "arm64"
    machine = architecture_of(name.platform) or (arm if "arm64" in name.platform else None)
    for minor, system in product([int(exact[1])] if exact else _MINORS, systems):
        yield {
            "python_version": f"3.{minor}",
            "python_full_version": f"3.{minor}.0",
            "implementation_version": f"3.{minor}.0",
            "implementation_name": "cpython",
            "platform_python_implementation": "CPython",
            "os_name": "nt" if system == "win32" else "posix",
            "sys_platform": system,
            "platform_system": _SYSTEMS[system],
            "platform_machine": machine or ("AMD64" if system == "win32" else "x86_64"),
            "platform_release": "0",
            "platform_version": "0",
        }


def _applies(requirement: Requirement, environment: Environment, extra: str) -> bool:
    try:
        return not requirement.marker or requirement.marker.evaluate(environment | {"extra": extra})
    except (ValueError, KeyError):
        return False  # A comparison that means nothing, such as `os_name ~= "posix"`.


def _in_force_together(
    lines: list[Requirement], environments: list[Environment]
) -> list[list[Requirement]]:
    """Groups the requirements that apply at once, with no extra or with one.

    Two extras may well exclude each other.
    """
    groups: dict[tuple[int, ...], list[Requirement]] = {}
    for environment in environments:
        always = []
        by_extra: dict[str, list[Requirement]] = defaultdict(list, {"": []})
        for line in lines:
            if _applies(line, environment, ""):
                always.append(line)
                continue
            for extra in extras_in_marker(line):
                if _applies(line, environment, extra):
                    by_extra[extra].append(line)
        for more in by_extra.values():
            groups.setdefault(tuple(map(id, always + more)), always + more)
    return list(groups.values())


def _is_unsatisfiable(group: list[Requirement]) -> bool:
    """If any version fits all ranges, then so does one at or just past one of their bounds."""
    specifiers = {specifier for line in group for specifier in line.specifier}
    candidates = {Version("0.dev0"), Version("0")}
    for specifier in specifiers:
        text = specifier.version.removesuffix(".*")
        try:
            bound = Version(text)
            next_up = re.sub(r"\d+$", lambda number: str(int(number[0]) + 1), bound.public)
            candidates |= {bound, Version(next_up), Version(f"{bound.base_version}.0.0.0.1")}
        except ValueError:
            return False  # `===` takes any text.
    return not any(
        all(specifier.contains(version, prereleases=True) for specifier in specifiers)
        for version in candidates
    )


def _repeated_pins(group: list[Requirement]) -> list[Requirement]:
    pins = [
        line
        for line in group
        if not (line.extras or extras_in_marker(line))
        and any(specifier.operator == "==" for specifier in line.specifier)
    ]
    return pins if len(pins) > 1 else []
