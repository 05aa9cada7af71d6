"""What the audit looked into, and what it did not."""

from collections import Counter
from dataclasses import dataclass, field

from wheelmend.audit.subject import Subject
from wheelmend.binary.fit import library_format
from wheelmend.binary.native import ANY_PROCESSOR, Format
from wheelmend.binary.platforms import image_for

UNREADABLE_WHEEL = "wheels that can't be read"


@dataclass(frozen=True)
class Coverage:
    """Which of one wheel's binaries the audit inspected, and which it did not."""

    inspected: Counter[Format] = field(default_factory=Counter)
    """The programs and libraries whose imports were followed."""
    not_inspected: dict[str, str] = field(default_factory=dict)
    """The kind of each member that may hold code, by path; the empty path is the whole wheel."""
    modules: Counter[str] = field(default_factory=Counter)
    """The number of Python sources: `all`, those `searched` for imports, and those `parsed`."""


def coverage_of(subject: Subject, *, is_past_limit: bool) -> Coverage:
    """Sorts the members that may hold native code, and counts the Python modules."""
    coverage = Coverage()
    for path, scanned in subject.members.items():
        kind = _why_not(subject, path)
        if scanned.native and is_past_limit:
            kind = "binaries of a wheel that is past a limit"
        if kind:
            coverage.not_inspected[path] = kind
        elif scanned.native:
            coverage.inspected[scanned.native.format] += 1
    modules = subject.modules
    sources = sum(path.endswith(".py") for path in modules.files.values())
    coverage.modules.update(all=sources, searched=len(modules.sources), parsed=len(modules.judged))
    return coverage


def _why_not(subject: Subject, path: str) -> str:
    scanned = subject.members[path]
    if native := scanned.native:
        if native.processors == (ANY_PROCESSOR,):
            return ".NET assemblies and DLLs without code"
        if any(image_for(native, machine) for machine in subject.machines):
            return ""
        is_followed = scanned.binary and not subject.machines
        return "" if is_followed else "binaries for other machines"
    if scanned.damage or scanned.malformed:
        return "damaged files"
    is_so_named = not scanned.unread and library_format(path, subject.platform)
    return "other files that are named like libraries" if is_so_named else scanned.unread
