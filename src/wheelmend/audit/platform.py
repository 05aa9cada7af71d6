"""Checks each binary against the platform that the wheel's tag promises."""

import re
from collections.abc import Iterator

from wheelmend.audit import extensions, mends
from wheelmend.audit.findings import Check, Finding, FixTable, Severity, Verdict, error_if
from wheelmend.audit.scan import Binary
from wheelmend.audit.subject import Subject
from wheelmend.binary import platforms
from wheelmend.binary.elf.host import Host, manylinux_hosts
from wheelmend.binary.fit import library_format
from wheelmend.binary.native import ANY_PROCESSOR, Format, Native
from wheelmend.spelling import some

_NAMES_IN_PATHS = {
    **dict.fromkeys(("x86_64", "amd64"), r"x86.64|amd64|x64|(linux|win).?64|64.?bit"),
    **dict.fromkeys(
        ("i686", "i386", "x86"), r"x86(?!.64)|i[36]86|ia32|(linux|lib|win).?32\b|32.?bit"
    ),
    **dict.fromkeys(("aarch64", "arm64"), r"aarch64|arm64|sbsa"),
    **dict.fromkeys(("armv7l", "arm"), r"arm(?!64)"),
    "Linux": r"linux",
    "macOS": r"darwin|mac|osx",
    "Windows": r"(?<![a-z])win",
}
_MACHINE_WORDS = re.compile(
    r"(?i)x86(.64)?|amd64|x64|i[36]86|ia32|aarch64|arm(v\d+l?|hf)?|(32|64)(.?bits?)?|[-_]"
)
_LIBRARY_NAME = re.compile(r"(?i)\.(so(\.\d\w*)*|dylib|dll|pyd)$")
# Pairs of the machine's processor and one whose programs it can emulate.
_EMULATED = {("arm64", "x86_64"), ("arm64", "amd64")}
# Here glibc takes a missing PT_GNU_STACK header as a request for an executable stack.
_EXECUTABLE_BY_DEFAULT = ("x86_64", "i686")


def architectures(subject: Subject) -> Iterator[Finding]:
    """Finds code for another system or processor than the tag's."""
    platform = subject.platform
    has_own_code = any(native.system in subject.systems for native in subject.natives.values())
    fitting = {
        _MACHINE_WORDS.sub("", path): path
        for path, native in subject.natives.items()
        if not platforms.wrong_machine(native, platform)
    }
    retag = _tags_for_native_code(subject) if platform == "any" else ()
    for path, native in subject.natives.items():
        binary = subject.members[path].binary
        level = binary.symbols.x86_level if binary and binary.symbols else 1
        if built := platforms.wrong_machine(native, platform):
            twin = fitting.get(_MACHINE_WORDS.sub("", path))
            severity, doubt = _how_grave(subject, path, twin, has_own_code=has_own_code)
            message = f"is {built}, but the wheel is tagged {platform}{doubt}"
            fixes = retag if severity == Severity.ERROR else ()
            yield Finding(Check.ARCHITECTURE, severity, path, message, fixes)
        elif native.processors == ("x86_64",) and level > 1:
            message = f"needs an x86-64-v{level} processor, which {platform} does not promise"
            yield Finding(Check.ARCHITECTURE, Severity.WARNING, path, message)


def _how_grave(subject: Subject, path: str, twin: str | None, *, has_own_code: bool) -> Verdict:
    """Many wheels bring files for other machines on purpose, and choose among them at run time.

    `twin` is a file that suits the tag, and whose path differs only in words for a processor.
    """
    native, binary = subject.natives[path], subject.members[path].binary
    is_foreign = native.system not in subject.systems
    if is_foreign and native.format == Format.PE and native.is_program:
        return Severity.NOTE, "; such a program is usually a launcher, for use on Windows alone"
    if is_foreign and has_own_code and not library_format(path, subject.platform):
        return Severity.WARNING, "; it is not named like a library here, so it may never be loaded"
    if (binary and binary.is_extension) or re.search(r"\.(cpython-[^/]+|abi3)\.so$|\.pyd$", path):
        return Severity.ERROR, ""
    words = (*native.processors, *([native.system] if is_foreign else []))
    if any(re.search(_NAMES_IN_PATHS.get(word, word), path, re.IGNORECASE) for word in words):
        return Severity.WARNING, "; its path says so, so it may be meant for other hosts"
    if twin:
        return Severity.WARNING, f"; {twin} suits the tag, so it may be meant for other hosts"
    emulated = {(machine.processor, native.processors[0]) for machine in subject.machines}
    if native.is_program and not is_foreign and emulated & _EMULATED:
        return Severity.WARNING, "; it runs only in emulation"
    return Severity.ERROR, ""


def _tags_for_native_code(subject: Subject) -> tuple[FixTable, ...]:
    """A `retag` from `any` to the one platform that all the wheel's libraries are for."""
    natives = [
        native
        for native in subject.natives.values()
        if native.processors != (ANY_PROCESSOR,)
        and not (native.format == Format.PE and native.is_program)
    ]
    if len({(each.system, frozenset(each.processors)) for each in natives}) != 1:
        return ()
    platform = _platform_for(subject, natives)
    if not platform or any(platforms.wrong_machine(each, platform) for each in natives):
        return ()
    return ({"kind": "retag", **extensions.one_python(subject), "platform": platform},)


def _platform_for(subject: Subject, natives: list[Native]) -> str | None:
    first = natives[0]
    processor = "universal2" if len(first.processors) > 1 else first.processors[0]
    if first.system == "Windows":
        return "win32" if processor == "x86" else f"win_{processor}"
    if first.system == "macOS":
        # A universal2 tag names the version for x86_64, and promises none before 11 for arm64.
        images = (image for each in natives for image in each.images)
        needs = ((image.processor, image.oldest_system) for image in images)
        met = (11, 0) if processor == "universal2" else (0, 0)
        versions = [it for on, it in needs if it and (on != "arm64" or it > met)]
        return _macos_tag(max(versions), processor) if versions else None
    if first.system != "Linux":
        return None
    loader = subject.loader
    outside = {n for b in loader.binaries for n in b.dynamic.needed if n not in loader.by_name}
    for host in manylinux_hosts(processor):
        is_enough = not any(_lacking(subject, binary, host) for binary in loader.binaries)
        if is_enough and all(map(host.supplies, outside)):
            return host.tag
    return f"linux_{processor}"


def system_versions(subject: Subject) -> Iterator[Finding]:
    """Finds code that was built for a newer macOS than the tag's."""
    too_new = {
        path: newer
        for path, native in subject.natives.items()
        if (newer := platforms.newer_system_needed(native, subject.platform))
    }
    if not too_new:
        return
    fixes = _honest_macos_tag(subject.platform, max(needed for _, needed in too_new.values()))
    for path, (machine, needed) in too_new.items():
        message = (
            f"is built for {machine.system} {platforms.dotted(needed)} and later on "
            f"{machine.processor}, which {subject.platform} does not promise"
        )
        # Since macOS 11, installers know no tag for a minor version.
        in_same_major = machine.oldest_system == (needed[0], 0)
        yield Finding(
            Check.SYSTEM_VERSION,
            error_if(not in_same_major),
            path,
            message,
            () if in_same_major else fixes,
        )


def _honest_macos_tag(platform: str, needed: tuple[int, int]) -> tuple[FixTable, ...]:
    tags = (_macos_tag(needed, tag.split("_", 3)[-1]) for tag in platform.split("."))
    return ({"kind": "retag", "platform": tuple(dict.fromkeys(tags))},)


def _macos_tag(needed: tuple[int, int], processor: str) -> str:
    major, minor = needed
    version = f"{major + 1}_0" if major > 10 and minor else f"{major}_{minor}"
    return f"macosx_{version}_{processor}"


def segment_alignments(subject: Subject) -> Iterator[Finding]:
    """Finds code that can't be mapped with the largest pages of the tag's processor."""
    for path, native in subject.natives.items():
        if page := platforms.unmappable_page(native, subject.platform):
            message = f"has segments that a kernel with pages of {page >> 10} KiB can't map"
            if native.format == Format.ELF:
                message += f"; link it with -z max-page-size={page}, and use a recent patchelf"
            yield Finding(Check.SEGMENT_ALIGNMENT, Severity.ERROR, path, message)


def symbol_versions(subject: Subject) -> Iterator[Finding]:
    """Finds symbol versions that are newer than the manylinux tag allows."""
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
    """Finds ELF files that ask for an executable stack."""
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
    """Finds programs and libraries that are cut off or damaged."""
    for path, scanned in subject.members.items():
        binary = scanned.binary
        if fault := scanned.malformed:
            check = Check.MALFORMED_ELF if fault.format == Format.ELF else Check.MALFORMED_BINARY
            # The loader does not read ELF sections, so a fault in those stops only other tools.
            severity = error_if(binary is None and _LIBRARY_NAME.search(path))
            message = f"is not a sound {fault.format} file: {fault.problem}"
            yield Finding(check, severity, path, message)
        elif binary and binary.dynamic.needed and binary.symbols is None:
            message = "has no section for its symbols, so they were not checked"
            yield Finding(Check.MALFORMED_ELF, Severity.NOTE, path, message)
