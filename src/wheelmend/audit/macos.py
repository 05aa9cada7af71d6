"""Checks that macOS will load each Mach-O file, and find the libraries that it asks for."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache, partial

from wheelmend.audit import mends, suppliers
from wheelmend.audit.findings import Check, Finding, FixTable, Severity, Verdict, error_if
from wheelmend.audit.imports import Imports
from wheelmend.audit.loader import leaves_package
from wheelmend.audit.subject import Subject
from wheelmend.binary.elf.search import entry_leading_to, installed_folder, is_portable
from wheelmend.binary.native import Format, Image, MachO
from wheelmend.binary.platforms import dotted, image_for
from wheelmend.binary.system_libraries import is_apple_folder
from wheelmend.spelling import some

_RPATH = "@rpath/"
_FROM_FILE = re.compile(r"@(loader|executable)_path(?=/|$)")
_IN_USR_LIB = re.compile(r"c\+\+(abi)?|z|bz2|iconv|xml2|sqlite3|objc.*|system.*|swift.*")
_PYTHON = re.compile(r"python[\d.]*[dmt]*")


def missing_libraries(subject: Subject) -> Iterator[Finding]:
    """Finds the libraries that dyld would not, on each of the tag's processors."""
    findings: dict[tuple[str, str], Finding] = {}
    each_machine = _imports(subject)
    cure = partial(_common_cure, subject, each_machine)
    for imports in each_machine:
        judge = partial(_judge, subject, imports)
        findings |= {(each.path, each.message): each for each in imports.findings(judge, cure)}
    yield from findings.values()


def _imports(subject: Subject) -> list[Imports]:
    macs = (machine for machine in subject.machines if machine.system == "macOS")
    return [Imports(subject, each, _folders, partial(_candidates, subject)) for each in macs]


def _bundled(imports: Imports, path: str, name: str) -> list[str]:
    """The other libraries of that file name. A program or a bundle has no install name."""
    named = (each for each in imports.bundled(name) if each != path)
    return [each for each in named if imports.images[each].own_name is not None]


def _common_cure(
    subject: Subject, each_machine: list[Imports], path: str, name: str
) -> FixTable | None:
    """A fix edits every slice, so all that name the library must need the same."""
    images = ((each, each.images.get(path)) for each in each_machine)
    first, *others = (
        _pointing_at_bundled(subject, imports, path, name)
        for imports, image in images
        if image and name in (*image.needed, *image.optional)
    )
    return first if all(each == first for each in others) else None


def _pointing_at_bundled(
    subject: Subject, imports: Imports, path: str, name: str
) -> FixTable | None:
    """A fix that names the library by its place, unless the wheel has several that differ."""
    bundled = _bundled(imports, path, name)
    if len({subject.members[each].digest for each in bundled}) != 1:
        return None
    entry = entry_leading_to(bundled[0], path)
    new = f"{entry.replace('$ORIGIN', '@loader_path', 1)}/{posixpath.basename(bundled[0])}"
    image = imports.images[path]
    if new in (*image.needed, *image.optional) or not is_portable(entry, bundled[0], path):
        return None
    return mends.on_member("replace-needed", path, library=name, replacement=new)


def _expanded(entry: str, path: str, *, is_program: bool) -> str | None:
    """The installed path for an entry that starts from the file itself."""
    start = _FROM_FILE.match(entry)
    # For a library, the executable is Python, which lies outside the wheel.
    if start and (start[1] == "loader" or is_program):
        return posixpath.normpath(installed_folder(path) + entry[start.end() :])
    return None


def _folders(path: str, image: Image) -> Iterator[str]:
    entries = (_expanded(each, path, is_program=image.is_program) for each in image.search_path)
    return filter(None, entries)


def _candidates(subject: Subject, name: str, user: str, folders: tuple[str, ...]) -> list[str]:
    if name.startswith(_RPATH):
        return [posixpath.normpath(f"{folder}/{name.removeprefix(_RPATH)}") for folder in folders]
    direct = _expanded(name, user, is_program=subject.natives[user].is_program)
    return [direct] if direct else []


def _judge(subject: Subject, imports: Imports, path: str, name: str) -> Verdict | None:
    image, stem = imports.images[path], suppliers.stem_of(name)
    is_searched = name.startswith(_RPATH)
    searched = f" (LC_RPATH: {some(image.search_path) or 'none'})" if is_searched else ""
    if bundled := _bundled(imports, path, name):
        reason = f"bundled as {bundled[0]}, but not where dyld looks{searched}"
        # dyld takes a library that is in the process already, if its install name is the same.
        has_that_name = any(imports.images[each].own_name == name for each in bundled)
        if imports.may_be_loaded_first(name) and has_that_name and not image.is_program:
            return Severity.WARNING, f"{reason}, so it works only if that is loaded first"
        return Severity.ERROR, reason
    if is_searched and _IN_USR_LIB.fullmatch(stem):
        if any(map(is_apple_folder, image.search_path)):
            return None
        return Severity.WARNING, f"macOS has it, but dyld finds it only by a fallback{searched}"
    if _PYTHON.fullmatch(stem):
        return Severity.WARNING, "it ties the wheel to one way of installing Python"
    if name.startswith("/"):
        return Severity.ERROR, "a path on the build machine, which macOS does not have"
    tried = _candidates(subject, name, path, tuple(_folders(path, image)))
    elsewhere = any(leaves_package(each, path) for each in tried)
    left = suppliers.left_to_others(name, subject.requirements, searches_other_packages=elsewhere)
    return left or (Severity.ERROR, f"neither bundled nor part of macOS{searched}")


def absolute_rpaths(subject: Subject) -> Iterator[Finding]:
    """Finds LC_RPATH entries that lead neither into the wheel nor into macOS itself."""
    imports = cache(partial(_imports, subject))
    for path, native in subject.natives.items():
        if native.format == Format.MACH_O and native.system in subject.systems:
            entries = (entry for image in native.images for entry in image.search_path)
            if outside := [e for e in entries if not (_FROM_FILE.match(e) or is_apple_folder(e))]:
                message = (
                    f"searches {some(outside)}, where the host may hold anything under the same "
                    "library names"
                )
                fixes = _tidy_search_path(path, imports())
                yield Finding(Check.ABSOLUTE_RPATH, Severity.WARNING, path, message, fixes)


def _tidy_search_path(path: str, each_machine: list[Imports]) -> tuple[FixTable, ...]:
    """Keeps each entry that starts from the file, once; unless the others may be of use.

    They are if the file, or a library that it brings in, has an import that the wheel lacks.
    """
    seen = [imports for imports in each_machine if path in imports.images]
    entries = dict.fromkeys(e for imports in seen for e in imports.images[path].search_path)
    kept = [entry for entry in entries if _FROM_FILE.match(entry)]
    lacking = (name for imports in seen for name in imports.lacking_below(path))
    is_of_use = len(kept) < len(entries) and any(name.startswith(_RPATH) for name in lacking)
    if not seen or is_of_use or any(":" in entry for entry in kept):
        return ()
    return (mends.on_member("set-rpath", path, rpath=":".join(kept) or "@loader_path"),)


def _loaded(subject: Subject) -> Iterator[tuple[str, Image, MachO]]:
    """The Mach-O code that a Mac which takes the wheel may load, with its member's path."""
    for path, native in subject.natives.items():
        own = [image_for(native, machine) for machine in subject.machines]
        for image in native.images if subject.platform == "any" else own:
            if image and image.mach_o and image.system == "macOS":
                yield path, image, image.mach_o


def signatures(subject: Subject) -> Iterator[Finding]:
    """Finds code that was edited after it was signed, or that arm64 needs a signature for."""
    for path, image, facts in _loaded(subject):
        is_enforced = image.processor.startswith("arm64")
        if fault := (subject.members[path].signature_faults or {}).get(image.processor):
            message = f"has a signature for {image.processor} that does not match: {fault}"
        elif is_enforced and facts.signature is None:
            message = f"has no signature for {image.processor}"
        else:
            continue
        message += "; macOS refuses that" if is_enforced else "; macOS may refuse that"
        fix = mends.on_member("sign", path)
        yield Finding(Check.CODE_SIGNATURE, error_if(is_enforced), path, message, (fix,))


def load_commands(subject: Subject) -> Iterator[Finding]:
    """Finds what dyld refuses in the load commands, which depends on the file's SDK."""
    imports = cache(partial(_imports, subject))
    flawed = ((path, f.sdk, flaw) for path, _, f in _loaded(subject) for flaw in f.flaws)
    for path, sdk, flaw in dict.fromkeys(flawed):
        is_refused = sdk >= flaw.from_sdk
        if not (is_refused or flaw.repeats):
            continue
        message = f"{flaw.words}, which dyld refuses"
        if any(flaw.from_sdk):
            message += f" from the SDK {dotted(flaw.from_sdk)} on; it was built with {dotted(sdk)}"
        fixes = _tidy_search_path(path, imports()) if flaw.repeats == "folder" else ()
        yield Finding(Check.LOAD_COMMAND, error_if(is_refused), path, message, fixes)
