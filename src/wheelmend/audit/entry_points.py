"""Checks that a wheel's scripts and plugins lead to code."""

import configparser
import re
import sys
from collections.abc import Iterator
from importlib.metadata import EntryPoint
from typing import NamedTuple

from wheelmend.audit.findings import Check, Finding, Severity, Verdict, error_if
from wheelmend.audit.subject import Subject
from wheelmend.binary.elf.search import SITE_PACKAGES, installed_path
from wheelmend.wheel import limits

MAX_FILE = limits.MIB
_MAX_SOURCES_READ = 50
_SCRIPT_GROUPS = ("console_scripts", "gui_scripts")
_MODULE_FILE = re.compile(r"(\w+(?:/\w+)*?)(?:/__init__)?(?:\.pyc?|(?:\.[\w-]+)?\.(?:so|pyd))")
_DEFINES_ANYTHING = re.compile(rb"import\s+\*|__getattr__|globals\(\)|sys\.modules|\bexec\b")


class Declaration(NamedTuple):
    """One line of entry_points.txt."""

    group: str
    name: str
    value: str

    @property
    def is_script(self) -> bool:
        """Whether installers make a program of it."""
        return self.group in _SCRIPT_GROUPS


class _Parser(configparser.ConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr


def _path(subject: Subject) -> str:
    return f"{subject.wheel.dist_info}/entry_points.txt"


def _declarations(subject: Subject) -> list[Declaration]:
    """Raises ValueError or configparser.Error where installers could not read the file either."""
    scanned = subject.members.get(_path(subject))
    if scanned is None or scanned.damage:
        return []
    limits.require_within(MAX_FILE, scanned.member.file_size, "The size of entry_points.txt")
    text = subject.wheel.read(_path(subject), against_record=False).decode()
    parser = _Parser(delimiters="=", interpolation=None, strict=False, default_section="")
    # Installers take no line for the continuation of another, however it is indented.
    parser.read_file(map(str.strip, text.splitlines()), "entry_points.txt")
    return [
        Declaration(group, *each) for group in parser.sections() for each in parser.items(group)
    ]


def entry_points(subject: Subject) -> Iterator[Finding]:
    """Finds entry points that installers refuse, or that name code which is not there."""
    try:
        declarations = _declarations(subject)
    except (ValueError, configparser.Error) as error:
        message = f"can't be parsed: {' '.join(str(error)[:300].split())}"
        yield Finding(Check.ENTRY_POINT, Severity.ERROR, _path(subject), message)
        return
    modules = _Modules(subject) if declarations else None
    for each in declarations:
        if modules and (verdict := _malformed(each) or modules.lack(each)):
            message = f"has {each.name} = {each.value} in [{each.group}], {verdict[1]}"
            yield Finding(Check.ENTRY_POINT, verdict[0], _path(subject), message)


def _target(declaration: Declaration) -> re.Match[str] | None:
    return EntryPoint.pattern.match(" ".join(declaration.value.split()))


def _malformed(declaration: Declaration) -> Verdict | None:
    target = _target(declaration)
    if not target:
        return error_if(declaration.is_script), "which is not of the form module:object"
    if declaration.is_script and not target["attr"]:
        return Severity.ERROR, "which names no :callable, so installers refuse the wheel"
    if declaration.is_script and re.search(r"(^|[/\\])\.\.[/\\]|^[/\\]", declaration.name):
        return Severity.ERROR, "whose name leads out of the scripts folder"
    return None


class _Modules:
    """What Python could import from the installed wheel."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._files: dict[str, str] = {}
        folders = set()
        for path in subject.members:
            installed = installed_path(path).removeprefix(f"{SITE_PACKAGES}/")
            folders.add(installed.rpartition("/")[0].replace("/", "."))
            if match := _MODULE_FILE.fullmatch(installed):
                self._files[match[1].replace("/", ".")] = path
        # Any folder can be imported, as a namespace package.
        self._packages = {
            folder[: dot.start()] for folder in folders for dot in re.finditer(r"\.|$", folder)
        }
        self._may_come_from_elsewhere = bool(subject.requirements) or any(
            path.endswith(".pth") for path in subject.members
        )
        self._sources: dict[str, bytes] = {}

    def lack(self, declaration: Declaration) -> Verdict | None:
        target = _target(declaration)
        assert target
        module, top = target["module"], target["module"].partition(".")[0]
        if module in self._files:
            name = (target["attr"] or "").partition(".")[0]
            if declaration.is_script and not self._may_define(self._files[module], name):
                return Severity.ERROR, f"but {self._files[module]} does not define {name}"
            return None
        if module in self._packages or top in sys.stdlib_module_names:
            return None
        if top not in self._files and self._may_come_from_elsewhere:
            return None
        # Some groups hold names that are no modules at all.
        return error_if(declaration.is_script), f"but the wheel has no module {module}"

    def _may_define(self, path: str, name: str) -> bool:
        scanned = self._subject.members[path]
        if path not in self._sources:
            is_readable = path.endswith(".py") and not scanned.damage
            is_cheap = (
                scanned.member.file_size <= MAX_FILE and len(self._sources) < _MAX_SOURCES_READ
            )
            if not (is_readable and is_cheap):
                return True
            self._sources[path] = self._subject.wheel.read(path, against_record=False)
        source = self._sources[path]
        # `from package import name` also finds a submodule, though that is not callable itself.
        is_submodule = f"{path.rpartition('/')[0].replace('/', '.')}.{name}" in self._files
        is_named = re.search(rb"(?<!\w)" + re.escape(name.encode()) + rb"(?!\w)", source)
        return bool(is_named or is_submodule or _DEFINES_ANYTHING.search(source))
