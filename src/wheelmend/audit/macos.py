"""Checks that dyld will find each library that a Mach-O file asks for."""

import posixpath
import re
from collections.abc import Iterator
from functools import partial

from wheelmend.audit import suppliers
from wheelmend.audit.findings import Check, Finding, Severity, Verdict, some
from wheelmend.audit.imports import Imports
from wheelmend.audit.loader import leaves_package
from wheelmend.audit.subject import Subject
from wheelmend.binary.elf.search import installed_folder
from wheelmend.binary.native import Format, Image
from wheelmend.binary.system_libraries import is_apple_folder

_RPATH = "@rpath/"
_FROM_FILE = re.compile(r"@(loader|executable)_path(?=/|$)")
_IN_USR_LIB = re.compile(r"c\+\+(abi)?|z|bz2|iconv|xml2|sqlite3|objc.*|system.*|swift.*")
_PYTHON = re.compile(r"python[\d.]*[dmt]*")


def missing_libraries(subject: Subject) -> Iterator[Finding]:
    """Finds the libraries that dyld would not, on each of the tag's processors."""
    findings: list[Finding] = []
    for machine in subject.machines:
        if machine.system == "macOS":
            imports = Imports(subject, machine, _folders, partial(_candidates, subject))
            findings += imports.findings(partial(_judge, subject, imports))
    yield from dict.fromkeys(findings)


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
    if bundled := imports.bundled(name):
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
    for path, native in subject.natives.items():
        if native.format == Format.MACH_O and native.system in subject.systems:
            entries = (entry for image in native.images for entry in image.search_path)
            if outside := [e for e in entries if not (_FROM_FILE.match(e) or is_apple_folder(e))]:
                message = (
                    f"searches {some(outside)}, where the host may hold anything under the same "
                    "library names"
                )
                yield Finding(Check.ABSOLUTE_RPATH, Severity.WARNING, path, message)
