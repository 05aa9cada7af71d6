"""Checks each binary against the platform that the wheel's tag promises."""

import re
from collections.abc import Iterator

from wheelmend.audit import mends
from wheelmend.audit.findings import Check, Finding, FixTable, Severity, error_if, some
from wheelmend.audit.scan import Binary
from wheelmend.audit.subject import Subject
from wheelmend.binary.elf.host import Host, manylinux_hosts
from wheelmend.binary.elf.search import is_library_name

_NAMES_IN_PATHS = {
    "x86_64": r"x86.64|amd64|x64|linux.?64",
    "i686": r"x86(?!.64)|i[36]86|ia32|(linux|lib).?32",
    "aarch64": r"aarch64|arm64|sbsa",
    "armv7l": r"arm(?!64)",
}
# Here glibc takes a missing PT_GNU_STACK header as a request for an executable stack.
_EXECUTABLE_BY_DEFAULT = ("x86_64", "i686")


def architectures(subject: Subject) -> Iterator[Finding]:
    platform = subject.wheel.name.platform
    for binary in subject.binaries:
        actual = binary.architecture
        if not any("linux" in tag and tag.endswith(f"_{actual}") for tag in platform.split(".")):
            message = f"is built for Linux on {actual}, but the wheel is tagged {platform}"
            labelled = re.search(_NAMES_IN_PATHS.get(actual, actual), binary.path, re.IGNORECASE)
            on_purpose = labelled and not binary.is_extension
            if on_purpose:
                message += "; its path says so, so it may be meant for other hosts"
            yield Finding(Check.ARCHITECTURE, error_if(not on_purpose), binary.path, message)
        elif actual == "x86_64" and binary.symbols and (level := binary.symbols.x86_level) > 1:
            message = f"needs an x86-64-v{level} processor, which {platform} does not promise"
            yield Finding(Check.ARCHITECTURE, Severity.WARNING, binary.path, message)


def symbol_versions(subject: Subject) -> Iterator[Finding]:
    fixes: tuple[FixTable, ...] | None = None
    for binary in subject.loader.binaries:
        host = subject.host(binary)
        if lacking := _lacking(subject, binary, host):
            fixes = _honest_tag(subject, binary.architecture) if fixes is None else fixes
            message = f"needs {some(lacking)}, which {host.tag} does not promise"
            yield Finding(Check.SYMBOL_VERSION, Severity.ERROR, binary.path, message, fixes)


def _lacking(subject: Subject, binary: Binary, host: Host) -> list[str]:
    return [
        f"{version.name} of {version.library}"
        for version in sorted(binary.symbols.versions if binary.symbols else ())
        if host.lacks(version) and not subject.loader.provider(binary, version.library)
    ]


def _honest_tag(subject: Subject, architecture: str) -> tuple[FixTable, ...]:
    for host in manylinux_hosts(architecture):
        if not any(_lacking(subject, binary, host) for binary in subject.loader.binaries):
            return ({"kind": "retag", "platform": host.tag},)
    return ()


def executable_stacks(subject: Subject) -> Iterator[Finding]:
    for binary in subject.loader.binaries:
        asks = binary.dynamic.executable_stack
        if asks or (asks is None and binary.architecture in _EXECUTABLE_BY_DEFAULT):
            message = "asks for an executable stack" + ("" if asks else " (it has no PT_GNU_STACK)")
            if not binary.is_program:
                message += ", so glibc 2.41 and later refuse to dlopen it"
            fix = mends.on_member("clear-execstack", binary.path)
            severity = error_if(not binary.is_program)
            yield Finding(Check.EXECUTABLE_STACK, severity, binary.path, message, (fix,))


def malformed_binaries(subject: Subject) -> Iterator[Finding]:
    for path, scanned in subject.members.items():
        binary: Binary | None = scanned.binary
        if scanned.malformed:
            # The loader does not read sections, so a fault in those stops only other tools.
            severity = error_if(binary is None and is_library_name(path))
            message = f"is not a sound ELF file: {scanned.malformed.problem}"
            yield Finding(Check.MALFORMED_ELF, severity, path, message)
        elif binary and binary.dynamic.needed and binary.symbols is None:
            message = "has no section for its symbols, so they were not checked"
            yield Finding(Check.MALFORMED_ELF, Severity.NOTE, path, message)
