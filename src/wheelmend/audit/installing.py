"""Checks what becomes of a wheel's members when it is installed."""

import re
import stat
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from wheelmend.audit import mends
from wheelmend.audit.findings import Check, Finding, Severity, error_if
from wheelmend.audit.subject import Subject
from wheelmend.binary.elf.search import installed_path
from wheelmend.binary.native import Format
from wheelmend.binary.platforms import wrong_machine
from wheelmend.fixes.installable import is_in_scripts_subfolder
from wheelmend.spelling import some

_DATA_FOLDERS = ("purelib", "platlib", "headers", "scripts", "data")
_IN_DATA = re.compile(r"[^/]+\.data/(?:([^/]+)/)?")
_NOT_ON_WINDOWS = re.compile(r'[<>:"|?*]|(?:^|/)(?:con|prn|aux|nul|com\d|lpt\d)(?:[./]|$)', re.I)
_PROGRAM_FOLDERS = re.compile(r"(^|/)(s?bin|libexec|scripts)/[^/]+$")


def program_modes(subject: Subject) -> Iterator[Finding]:
    """Finds programs that are installed without permission to run."""
    if "Windows" in subject.systems:
        return
    for path, scanned in subject.members.items():
        mode, native = scanned.member.external_attr >> 16, scanned.native
        in_data = _IN_DATA.match(path)
        is_on_path = in_data is not None and in_data[1] == "scripts"
        # uv makes each script executable, so there only pip's rule counts.
        pip_lets_it_run = stat.S_ISREG(mode) and mode & 0o111
        if subject.wheel.is_executable(path) or (is_on_path and pip_lets_it_run):
            continue
        is_program = (
            native is not None
            and native.is_program
            and native.format != Format.PE
            and not re.search(r"\.so\b", path)
            and not wrong_machine(native, subject.platform)
        )
        if is_program or (is_on_path and scanned.is_script):
            message = f"is a program with the mode {stat.filemode(mode)}, so it can't be run"
            if is_on_path or mode & 0o111:
                message += f" after {'uv' if pip_lets_it_run else 'pip'} has installed it"
            else:
                message += " unless the package changes that itself"
            severity = error_if(_PROGRAM_FOLDERS.search(path))
            fix = mends.on_member("set-mode", path, executable=True)
            yield Finding(Check.PROGRAM_MODE, severity, path, message, (fix,))


def install_paths(subject: Subject) -> Iterator[Finding]:
    """Finds members that installers have no place for."""
    wheel, on_windows = subject.wheel, "Windows" in subject.systems
    tops = {path.partition("/")[0] for path in wheel.entries if "/" in path}
    for top in sorted(top for top in tops - {wheel.dist_info} if top.endswith(".dist-info")):
        message = (
            f"is a second .dist-info folder beside {wheel.dist_info}, so pip refuses the wheel"
        )
        fix = mends.on_member("remove-file", top)
        yield Finding(Check.INSTALL_PATH, Severity.ERROR, top, message, (fix,))
    for path in wheel.files():
        if (in_data := _IN_DATA.match(path)) and in_data[1] not in _DATA_FOLDERS:
            message = f"is in none of the folders {', '.join(_DATA_FOLDERS)}, so pip refuses it"
            yield Finding(Check.INSTALL_PATH, Severity.ERROR, path, message)
        elif is_in_scripts_subfolder(wheel, path):
            message = "lies in a folder among the scripts, so uv refuses the wheel"
            yield Finding(Check.INSTALL_PATH, Severity.ERROR, path, message)
        elif (on_windows or not subject.systems) and (match := _NOT_ON_WINDOWS.search(path)):
            message = f"has a name that Windows may refuse, for its {match[0].strip('/.')}"
            # Windows 11 takes most names of devices.
            severity = error_if(on_windows and len(match[0]) == 1)
            yield Finding(Check.INSTALL_PATH, severity, path, message)


def collisions(subject: Subject) -> Iterator[Finding]:
    """Finds members that land on each other, on any file system or on one that ignores case."""
    places = {path: installed_path(path) for path in subject.wheel.files()}
    by_place: dict[str, list[str]] = defaultdict(list)
    for path, place in places.items():
        by_place[unicodedata.normalize("NFC", place).casefold()].append(path)
    in_order = sorted(by_place)
    for place, paths in by_place.items():
        first, *others = paths
        if below := _first_below(in_order, f"{place}/"):
            inside = by_place[below][0]
            is_exact = places[inside].startswith(f"{places[first]}/")
            problem = f"is a file where {inside} needs a folder"
            yield _collision(subject, first, problem, is_exact=is_exact, is_harmless=False)
        if others:
            is_exact = len({places[path] for path in paths}) < len(paths)
            members = (subject.members[path].member for path in paths)
            is_same = len({(member.file_size, member.CRC) for member in members}) == 1
            problem = f"lands on {some(others, 3)}, with {'equal' if is_same else 'other'} content"
            yield _collision(subject, first, problem, is_exact=is_exact, is_harmless=is_same)


def _first_below(in_order: list[str], folder: str) -> str | None:
    """The first of the sorted paths that lies in the folder, whose name ends in a slash."""
    index = bisect_left(in_order, folder)
    return next((path for path in in_order[index : index + 1] if path.startswith(folder)), None)


def _collision(
    subject: Subject, path: str, problem: str, *, is_exact: bool, is_harmless: bool
) -> Finding:
    if is_exact:
        return Finding(Check.COLLISION, error_if(not is_harmless), path, problem)
    is_rare = subject.systems == {"Linux"}
    severity = Severity.NOTE if is_rare or is_harmless else error_if(subject.systems)
    return Finding(Check.COLLISION, severity, path, f"{problem}, where file names ignore case")
