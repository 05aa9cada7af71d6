"""Checks that the Pythons which accept a wheel can import its extension modules."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from packaging.tags import Tag

from wheelmend.audit import mends
from wheelmend.audit.findings import Check, Finding, FixTable, Severity, error_if
from wheelmend.audit.subject import Subject
from wheelmend.binary.elf.search import SITE_PACKAGES, installed_path
from wheelmend.binary.platforms import Machine, wrong_machine
from wheelmend.spelling import some

_FILE = re.compile(
    r"(?P<module>(?:\w+/)*(?P<name>\w+))"
    r"(?:\.(?P<tag>abi3t?|(?:cpython-|cp|pypy|graalpy)\d[\w-]*))?\.(?:so|pyd)"
)
_CPYTHON_TAG = re.compile(r"(?:cpython-|cp)(?P<python>\d+t?)[dmu]*(?:-(?P<platform>.+))?")
_PYTHON_DLL = re.compile(r"(?i)python(\d{2,}t?)\.dll")
_IN_TRIPLETS = {"i686": "i386", "armv7l": "arm", "ppc64le": "powerpc64le", "ppc64": "powerpc64"}


class _Extension(NamedTuple):
    path: str
    tag: str
    """What its file name says, such as `abi3` or `cpython-312-darwin`; may be empty."""
    pythons: frozenset[str]
    """The CPythons that its name and its imports tie it to, such as `312` or `314t`."""


def modules_of(subject: Subject) -> dict[str, list[_Extension]]:
    """The extension modules by dotted name, each with the files that Python chooses from."""
    modules: dict[str, list[_Extension]] = defaultdict(list)
    for path, scanned in subject.members.items():
        if not path.endswith((".so", ".pyd")):
            continue
        match = _FILE.fullmatch(installed_path(path).removeprefix(f"{SITE_PACKAGES}/"))
        if not match:
            continue
        is_marked = match["tag"] or path.endswith(".pyd")
        if (
            is_marked
            or (scanned.binary and scanned.binary.is_extension)
            or (scanned.native and not match["name"].startswith("lib"))
        ):
            imported = scanned.native.images[0].needed if scanned.native else ()
            pythons = {dll[1].lower() for name in imported if (dll := _PYTHON_DLL.fullmatch(name))}
            if named := _CPYTHON_TAG.fullmatch(match["tag"] or ""):
                pythons.add(named["python"])
            extension = _Extension(path, match["tag"] or "", frozenset(pythons))
            modules[match["module"].replace("/", ".")].append(extension)
    return modules


def extension_modules(subject: Subject) -> Iterator[Finding]:
    """Finds modules that are built or named for another Python or platform than the wheel."""
    name, modules = subject.wheel.name, modules_of(subject)
    tags = {Tag(tag.interpreter, tag.abi, "any") for tag in name.tags}
    narrower = one_python(subject) if subject.machines else {}
    retag: tuple[FixTable, ...] = ({"kind": "retag", **narrower},) if narrower else ()
    for module, files in modules.items():
        yield from _not_native(subject, files)
        # Code for another machine is a finding of its own.
        natives = ((each, subject.natives.get(each.path)) for each in files)
        files = [each for each, n in natives if n and not wrong_machine(n, subject.platform)]
        if not files:
            continue
        if not all(any(_suits(each, tag) for each in files) for tag in tags):
            built_for = some(sorted(label for each in files for label in _labels(each)))
            message = (
                f"is built for {built_for}, so not every Python that takes a "
                f"{name.python}-{name.abi} wheel can import {module}"
            )
            # One file for each Python is a way to serve several with one wheel.
            severity = error_if(len(files) == 1 or name.abi.startswith("cp"))
            yield Finding(Check.EXTENSION_MODULE, severity, files[0].path, message, retag)
        elif len(subject.machines) == 1:
            yield from _misnamed(subject, files, subject.machines[0])


def _not_native(subject: Subject, files: list[_Extension]) -> Iterator[Finding]:
    for each in files:
        scanned = subject.members[each.path]
        has_own_finding = scanned.malformed or scanned.damage or subject.wheel.is_symlink(each.path)
        if subject.machines and not (scanned.native or has_own_finding):
            message = "is named like an extension module, but is no library"
            yield Finding(Check.EXTENSION_MODULE, Severity.ERROR, each.path, message)


def _labels(extension: _Extension) -> list[str]:
    return [f"CPython {each[0]}.{each[1:]}" for each in extension.pythons] or [extension.tag]


def _suits(extension: _Extension, tag: Tag) -> bool:
    """Whether every interpreter that accepts the tag imports the file."""
    if not tag.interpreter.startswith(("cp", "py")):
        return not extension.pythons and not extension.tag.startswith("abi3")
    if extension.tag.startswith(("pypy", "graalpy")):
        return False
    exact = re.fullmatch(r"cp(\d+t?)[dmu]*", tag.interpreter if tag.abi == "none" else tag.abi)
    if extension.pythons:
        return exact is not None and extension.pythons == {exact[1]}
    # Free-threaded CPython has a stable ABI of its own.
    return not (extension.tag == "abi3" and re.fullmatch(r"(cp\d+|abi3)td?", tag.abi))


def one_python(subject: Subject) -> dict[str, str]:
    """The keys of a `retag` from many Pythons to the one that all the modules are for, if any."""
    extensions = [each for files in modules_of(subject).values() for each in files]
    pythons = {python for each in extensions for python in each.pythons}
    if len(pythons) != 1 or subject.wheel.name.abi not in ("abi3", "none"):
        return {}
    [python] = pythons
    tag = Tag(f"cp{python.rstrip('t')}", f"cp{python}", "any")
    has_abi_flags = int(python.rstrip("t")[1:] or 0) < 8
    if has_abi_flags or not all(_suits(each, tag) for each in extensions):
        return {}
    return {"python": tag.interpreter, "abi": tag.abi}


def _misnamed(subject: Subject, files: list[_Extension], machine: Machine) -> Iterator[Finding]:
    """Finds modules named for another platform, as a cross build may name them."""
    wrong = []
    for each in files:
        named = _CPYTHON_TAG.fullmatch(each.tag)
        platform = named["platform"] if named else None
        right = _platform_in_names(subject, machine, platform) if platform else None
        if platform == right:
            return
        wrong.append((each.path, platform, right))
    for path, platform, right in wrong:
        message = f"is named for {platform}, but Python on {subject.platform} looks for {right}"
        start, _, end = path.rpartition(str(platform))
        fix = mends.on_member("move-file", path, to=f"{start}{right}{end}")
        fixes = (fix,) if len(wrong) == 1 else ()
        yield Finding(Check.EXTENSION_MODULE, Severity.ERROR, path, message, fixes)


def _platform_in_names(subject: Subject, machine: Machine, actual: str) -> str:
    if machine.system != "Linux":
        return "darwin" if machine.system == "macOS" else subject.platform
    processor = _IN_TRIPLETS.get(machine.processor, machine.processor)
    # Pythons on musl differ in whether they say `gnu` or `musl`, so either passes.
    is_glibc = "manylinux" in subject.platform
    if actual.startswith(f"{processor}-linux-{'gnu' if is_glibc else ''}"):
        return actual
    libc = "musl" if "musllinux" in subject.platform else "gnu"
    return f"{processor}-linux-{libc}{'eabihf' if processor == 'arm' else ''}"
