"""Checks that a wheel's scripts and plugins lead to code."""

import re
import sys
from collections.abc import Iterator

from wheelmend.audit.findings import Check, Finding, Severity, Verdict, error_if
from wheelmend.audit.installing import first_below
from wheelmend.audit.subject import Subject
from wheelmend.binary.elf.search import SITE_PACKAGES, installed_path
from wheelmend.wheel import limits
from wheelmend.wheel.entry_points import MAX_FILE, Declaration, parse_entry_points

_MAX_SOURCE = limits.MIB
_MAX_SOURCES_READ = 50
_MODULE_FILE = re.compile(r"(\w+(?:/\w+)*?)(?:/__init__)?(?:\.pyc?|(?:\.[\w-]+)?\.(?:so|pyd))")
_DEFINES_ANYTHING = re.compile(r"import\s+\*|__getattr__|globals\(\)|sys\.modules|\bexec\b")


def _path(subject: Subject) -> str:
    return f"{subject.wheel.dist_info}/entry_points.txt"


def _declarations(subject: Subject) -> list[Declaration]:
    """Raises ValueError where installers could not read the file either."""
    scanned = subject.members.get(_path(subject))
    if scanned is None or scanned.damage:
        return []
    limits.require_within(MAX_FILE, scanned.member.file_size, "The size of entry_points.txt")
    return parse_entry_points(subject.wheel.read(_path(subject), against_record=False))


def entry_points(subject: Subject) -> Iterator[Finding]:
    """Finds entry points that installers refuse, or that name code which is not there."""
    try:
        declarations = _declarations(subject)
    except ValueError as error:
        message = f"can't be parsed: {error}"
        yield Finding(Check.ENTRY_POINT, Severity.ERROR, _path(subject), message)
        return
    modules = _Modules(subject) if declarations else None
    for each in declarations:
        if modules and (verdict := _malformed(each) or modules.lack(each)):
            message = each.described(verdict[1])
            yield Finding(Check.ENTRY_POINT, verdict[0], _path(subject), message)


def _malformed(declaration: Declaration) -> Verdict | None:
    fault = declaration.malformed()
    return (error_if(declaration.is_script), fault) if fault else None


def _rank(path: str) -> tuple[bool, bool, bool]:
    """Of the files for one module, Python takes a package first, and native code before source."""
    return "/__init__." in path, path.endswith((".so", ".pyd")), path.endswith(".py")


class _Modules:
    """What Python could import from the installed wheel."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._files: dict[str, str] = {}
        self._in_order = []
        for path in sorted(subject.members, key=_rank):
            installed = installed_path(path).removeprefix(f"{SITE_PACKAGES}/")
            self._in_order.append(installed)
            if match := _MODULE_FILE.fullmatch(installed):
                self._files[match[1].replace("/", ".")] = path
        self._in_order.sort()
        self._may_come_from_elsewhere = bool(subject.requirements) or any(
            path.endswith(".pth") for path in subject.members
        )
        self._words: dict[str, set[str] | None] = {}

    def lack(self, declaration: Declaration) -> Verdict | None:
        target = declaration.target
        assert target
        module, top = target["module"], target["module"].partition(".")[0]
        if module in self._files:
            name = (target["attr"] or "").partition(".")[0]
            is_submodule = f"{module}.{name}" in self._files
            if declaration.is_script and not (is_submodule or self._may_define(module, name)):
                return Severity.ERROR, f"but {self._files[module]} does not define {name}"
            return None
        # Any folder can be imported, as a namespace package.
        is_folder = first_below(self._in_order, module.replace(".", "/") + "/")
        if is_folder or top in sys.stdlib_module_names:
            return None
        if top not in self._files and self._may_come_from_elsewhere:
            return None
        # Some groups hold names that are no modules at all.
        return error_if(declaration.is_script), f"but the wheel has no module {module}"

    def _may_define(self, module: str, name: str) -> bool:
        if module not in self._words:
            self._words[module] = self._words_in(self._files[module])
        words = self._words[module]
        return words is None or name in words

    def _words_in(self, path: str) -> set[str] | None:
        """None where the source is not read, or may define names that it does not spell."""
        scanned = self._subject.members[path]
        is_cheap = scanned.member.file_size <= _MAX_SOURCE and len(self._words) < _MAX_SOURCES_READ
        if not (path.endswith(".py") and is_cheap) or scanned.damage:
            return None
        source = self._subject.wheel.read(path, against_record=False).decode(errors="replace")
        return None if _DEFINES_ANYTHING.search(source) else set(re.findall(r"\w+", source))
