"""Checks for what a wheel should not install, and for a wheel that installs no code."""

import re
from collections import defaultdict
from collections.abc import Iterator

from wheelmend.audit import mends
from wheelmend.audit.findings import Check, Finding, Severity
from wheelmend.audit.modules import in_site_packages
from wheelmend.audit.subject import Subject
from wheelmend.spelling import counted, some
from wheelmend.wheel.limits import MIB

_CODE = re.compile(r"\.(py[cdiw]?|pth|so|dylib|dll|js)$|\.so\.\d|^[^/]+\.data/scripts/")
# What a source tree has beside its package.
_LEFTOVERS = re.compile(
    r"(unit_?)?tests?|testing|docs?|examples?|samples|benchmarks?|build|dist|ci|setup|conftest"
    r"|noxfile|__init__|\.?venv|\.(tox|nox|eggs|git|github|idea|vscode)"
)
# These may well hold the project's own code.
_COMMON_NAMES = re.compile(r"src|lib|app|cli|data|scripts|tools|utils?|common|config|main|bin")
_DOCUMENTS = re.compile(
    r"(?i)(readme|licen[cs]e|copying|notice|authors|change(s|log)|history|contributing|makefile"
    r"|requirements|pyproject|manifest|setup|tox)(\.(md|rst|txt|toml|in|cfg|ini))?"
)
_MOST_FILES_READ, _MOST_BYTES_READ = 500, 32 * MIB
# Each starts with the name, to be found fast. After a dot it is a part of something else.
_AS_A_WORD = rb"NAME\b(?<!\wNAME)(?<![\w)]\.NAME)"
# In Python, a word that follows another is prose or a variable, but in an import or a path.
_IN_PYTHON = _AS_A_WORD + (
    rb"(?:(?<![\w#] NAME)|(?<=import NAME)|(?<=from NAME)|(?<=-m NAME)|[\"'/\\]|[.:]\w)"
)


def no_code(subject: Subject) -> Iterator[Finding]:
    """Finds a wheel whose build found none of the project's packages."""
    wheel = subject.wheel
    files = [path for path in wheel.files() if not path.startswith(f"{wheel.dist_info}/")]
    members = (subject.members[path] for path in files)
    if any(map(_CODE.search, files)) or any(m.native or m.unread or m.is_script for m in members):
        return
    holds = f"only {some(files, 3)}" if files else "only its metadata"
    message = f"holds no code, {holds}; if that is meant, as in a metapackage, waive this"
    yield Finding(Check.NO_CODE, Severity.WARNING, "", message)


def top_level_names(subject: Subject) -> Iterator[Finding]:
    """Finds names in site-packages that other wheels have too, or that no `import` can spell."""
    tops: dict[str, str] = {}
    for path in subject.wheel.files():
        if place := in_site_packages(path):
            top = place.partition("/")[0]
            tops.setdefault(top, path.removesuffix(place) + top)
    own = subject.wheel.name.project.replace("-", "_")
    shared = "is a top-level name that other wheels install too, so they overwrite each other"
    for top, path in sorted(tops.items()):
        name = top.removesuffix(".py")
        if name.lower() == own:
            continue
        if _LEFTOVERS.fullmatch(name):
            fix = mends.on_member("remove-file", path, **{"update-top-level": True})
            fixes = (fix,) if _is_dispensable(subject, name, path) else ()
            yield Finding(Check.TOP_LEVEL_NAME, Severity.WARNING, path, shared, fixes)
        elif _COMMON_NAMES.fullmatch(name) or _DOCUMENTS.fullmatch(top):
            yield Finding(Check.TOP_LEVEL_NAME, Severity.WARNING, path, shared)
        elif not name.isidentifier() and f"{path}/__init__.py" in subject.wheel:
            message = "is a package with a name that no `import` statement can spell"
            yield Finding(Check.TOP_LEVEL_NAME, Severity.WARNING, path, message)


def is_stray(subject: Subject, top: str) -> bool:
    """Whether a top-level module is probably not the one that users install the wheel for."""
    is_own = top.lower() == subject.wheel.name.project.replace("-", "_")
    return not is_own and bool(_LEFTOVERS.fullmatch(top) or _COMMON_NAMES.fullmatch(top))


def _is_dispensable(subject: Subject, name: str, path: str) -> bool:
    """Whether the wheel has other code, and no other file may name this.

    Other strays count too, since each suggestion may be taken by itself.
    """
    if all(_LEFTOVERS.fullmatch(each.partition(".")[0]) for each in subject.modules.files):
        return False
    wheel, word = subject.wheel, re.escape(name.encode())
    in_python, as_a_word = (re.compile(p.replace(b"NAME", word)) for p in (_IN_PYTHON, _AS_A_WORD))
    passed_over = (f"{path}/", f"{wheel.dist_info}/")
    kept = {
        each: subject.members[each]
        for each in wheel.files()
        if each == subject.entry_points_path or not f"{each}/".startswith(passed_over)
    }
    if any(each.damage or in_python.search(each.source or b"") for each in kept.values()):
        return False
    unread = {each: m.member.file_size for each, m in kept.items() if m.source is None}
    if len(unread) > _MOST_FILES_READ or sum(unread.values()) > _MOST_BYTES_READ:
        return False
    return not any(as_a_word.search(wheel.read(each, against_record=False)) for each in unread)


def bytecode(subject: Subject) -> Iterator[Finding]:
    """Finds compiled Python, which suits only the version that wrote it."""
    caches: dict[str, list[str]] = defaultdict(list)
    for path in subject.wheel.files():
        if (cache := re.match(r"(.*/)?__pycache__(?=/)", path)) and path.endswith(".pyc"):
            caches[cache[0]].append(path)
    if caches:
        message = (
            f"holds {counted(sum(map(len, caches.values())), 'cached .pyc file')}, in "
            f"{some(caches, 3)}, which Python may run in place of a source that was changed since"
        )
        fixes = tuple(mends.on_member("remove-file", folder) for folder in caches)
        yield Finding(Check.BYTECODE, Severity.WARNING, "", message, fixes)
    name = subject.wheel.name
    sourceless = [path for path in subject.modules.files.values() if path.endswith(".pyc")]
    sourceless = [path for path in sourceless if "__pycache__/" not in path]
    if sourceless and (name.python.startswith("py") or name.abi.startswith("abi3")):
        message = (
            f"has {some(sourceless, 3)} without source, which only one of the Pythons that take a "
            f"{name.python}-{name.abi} wheel can import"
        )
        yield Finding(Check.BYTECODE, Severity.WARNING, "", message)
