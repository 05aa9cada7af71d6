"""Checks that the oldest Python which would install a wheel can parse its modules."""

import ast
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet

from wheelmend.audit.contents import is_stray
from wheelmend.audit.declared import requires_python
from wheelmend.audit.findings import Check, Finding, FixTable, Severity
from wheelmend.audit.modules import Modules, is_aside
from wheelmend.audit.source import PythonVersion
from wheelmend.audit.subject import Subject
from wheelmend.binary.platforms import dotted
from wheelmend.spelling import counted
from wheelmend.wheel.limits import MIB

PARSED_WHOLE_UP_TO = 4 * MIB
_HOST = sys.version_info[:2]
_OLDEST_GRAMMAR = (3, 4)  # The parser can imitate none before it.
_PYTHONS = [(2, 7), *((3, minor) for minor in range(_OLDEST_GRAMMAR[1], 40))]
# Text that may be syntax which came with a version. Each starts with a literal, to be found fast.
_HINTS = {
    (3, 4): (rb"\) ?->", rb"nonlocal ", rb"yield from "),
    (3, 5): (rb"async def ",),
    (3, 6): (rb"f(?<!\wf)[\"']",),
    (3, 8): (rb":=", rb"/(?<=\s/)[,)]"),
    (3, 9): (rb"with \(",),
    (3, 10): (rb"case (?<=[ \t]{2}case ).{1,200}:\r?\n",),
    (3, 11): (rb"except ?\*",),
    (3, 12): (rb"\ntype \w++ ?[=\[]", rb"def \w++\[", rb"class \w++\["),
}
# Likewise, for what the parser's imitation of the Pythons before that version lets pass.
_PASSES_UNSEEN = {
    (3, 8): re.compile(rb"(?:return|yield) (?:[^(\n]{1,80}, ?)?\*"),
    (3, 9): re.compile(rb"with \(| in (?:[^(\n]{1,80}, ?)?\*|@[\w.]++(?:\[|\(.{0,80}\)[.(\[])"),
    (3, 10): re.compile(rb"\[\w++ ?:="),
    (3, 11): re.compile(rb"\[(?<=[\w)\]]\[)(?:[^(\]\n]{1,80}, ?)?\*|: \*[\w(]"),
}
_NOT_IN_PYTHON_2: dict[type[ast.AST], tuple[str, Callable[[Any], object]]] = {
    ast.arg: ("an annotation", lambda node: node.annotation),
    ast.FunctionDef: ("an annotation", lambda node: node.returns),
    ast.Lambda: ("a keyword-only argument", lambda node: node.args.kwonlyargs),
    ast.ClassDef: ("a keyword among the bases", lambda node: node.keywords),
    ast.Raise: ("raise from", lambda node: node.cause),
    ast.Starred: ("a starred target", lambda node: isinstance(node.ctx, ast.Store)),
    ast.Nonlocal: ("nonlocal", bool),
    ast.YieldFrom: ("yield from", bool),
}


class _Fault(NamedTuple):
    evidence: str
    parses_from: PythonVersion | None
    """None if no Python up to the one that runs the audit parses the module."""


def python_syntax(subject: Subject) -> Iterator[Finding]:
    """Finds modules that are too new for the wheel's tags and Requires-Python, or are no Python."""
    modules, admitted = subject.modules, _admitted(subject)
    if not admitted or admitted[-1] < _OLDEST_GRAMMAR:
        return
    oldest, too_new, is_bound_known = admitted[0], {}, True
    for module in _worth_parsing(modules, oldest):
        if not (fault := _fault(modules, module, oldest)):
            continue
        modules.judged.add(module)
        is_used = modules.public_user(module)
        if is_used and fault.parses_from:
            too_new[module] = fault
        elif is_used or not is_aside(module):
            is_bound_known &= not is_used
            python = oldest if fault.parses_from else max(oldest, _OLDEST_GRAMMAR)
            message = f"can't be parsed by Python {dotted(python)}: {fault.evidence}"
            message += "" if is_used else "; no public module needs it on import"
            severity = Severity.WARNING if is_used else Severity.NOTE
            yield Finding(Check.PYTHON_SYNTAX, severity, modules.files[module], message)
    if too_new:
        yield _admits_too_much(subject, oldest, too_new, is_bound_known=is_bound_known)


def _admitted(subject: Subject) -> list[PythonVersion]:
    """The Pythons that would install the wheel, the oldest first."""
    tagged = set()
    for tag in {(each.interpreter, each.abi) for each in subject.wheel.name.tags}:
        if match := re.fullmatch(r"([a-z]+)(\d)(\d{0,2})", tag[0]):
            first = int(match[2]), int(match[3] or 0)
            is_open = match[1] == "py" or tag[1].startswith("abi3") or not match[3]
            later = (each for each in _PYTHONS if each[0] == first[0] and each >= first)
            tagged |= {each for each in later if is_open or each == first}
    allowed = _specifiers(subject)
    # A specifier may name a micro version, as in `>=3.9.2` or `==3.10.4`.
    micros = {"0", "99", *re.findall(r"\d\.\d+\.(\d{1,2})\b", str(allowed))}
    return [
        python
        for python in sorted(tagged)
        if any(allowed.contains(f"{dotted(python)}.{micro}") for micro in micros)
    ]


def _specifiers(subject: Subject) -> SpecifierSet:
    with suppress(ValueError):  # pip ignores what it can't parse.
        allowed = SpecifierSet(requires_python(subject.declared.metadata))
        allowed.contains("3")
        return allowed
    return SpecifierSet()


def _worth_parsing(modules: Modules, oldest: PythonVersion) -> list[str]:
    """All of a small wheel. Of a large one, the modules whose text hints at newer syntax."""
    names = sorted(modules.sources)
    if sum(map(len, modules.sources.values())) <= PARSED_WHOLE_UP_TO:
        return names
    hints = [re.compile(each) for since, its in _HINTS.items() if since > oldest for each in its]
    return [name for name in names if any(hint.search(modules.sources[name]) for hint in hints)]


def _fault(modules: Modules, module: str, oldest: PythonVersion) -> _Fault | None:
    if oldest > _HOST:
        modules.outline(module)  # What an older parser takes is sound; what it refuses may be too.
        return None
    if not (evidence := _objection(modules, module, oldest)):
        return None
    if newest := _objection(modules, module, _HOST):
        return _Fault(newest, None)
    later = (each for each in _PYTHONS if each > oldest)
    return _Fault(evidence, next(p for p in later if not _objection(modules, module, p)))


def _objection(modules: Modules, module: str, python: PythonVersion) -> str | None:
    """Why this Python would not parse the module."""
    tree = modules.parse(module, min(max(python, _OLDEST_GRAMMAR), _HOST))
    # Parsers differ on these: some object to a plain `with (a):`, and some to none.
    if isinstance(tree, SyntaxError) and tree.msg.startswith("Parenthesized context"):
        tree = modules.parse(module, (3, 9))
    if isinstance(tree, SyntaxError):
        return f"line {tree.lineno or 1}: {tree.msg[:200]}"
    if tree is None:
        return None
    source = modules.sources[module]
    hints = (hint for since, hint in _PASSES_UNSEEN.items() if since > python)
    if python >= (3, 6) and not any(hint.search(source) for hint in hints):
        return None
    lines = source.splitlines()
    for node in ast.walk(tree):
        if what := _too_new(node, lines, python) or _freer_grammar(node, lines, python):
            return f"line {getattr(node, 'lineno', 1)}: {what}"
    return None


def _freer_grammar(node: ast.AST, lines: list[bytes], python: PythonVersion) -> str | None:
    """Names an expression in a place that took no such expression in that Python."""
    match node:
        case ast.Return(value=value) | ast.Yield(value=value) if python < (3, 8):
            return "a starred result without parentheses" if _has_bare_star(value) else None
        case ast.For(iter=value) if python < (3, 9) and _has_bare_star(value):
            return "a starred iterable without parentheses"
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() if python < (3, 9):
            is_plain = all(map(_is_plain_decorator, node.decorator_list))
            return None if is_plain else "an expression as a decorator"
        case ast.Subscript(slice=ast.NamedExpr() as index) if python < (3, 10):
            before = b"".join(lines[index.lineno - 1 : index.lineno])[: index.col_offset]
            return "`:=` as an index" if before.endswith(b"[") else None
        case ast.Subscript(slice=value) if python < (3, 11) and _has_bare_star(value):
            return "a starred index"
        case ast.arg(annotation=ast.Starred()) if python < (3, 11):
            return "a starred annotation"
    return None


def _has_bare_star(node: ast.expr | None) -> bool:
    if not (isinstance(node, ast.Tuple) and any(isinstance(e, ast.Starred) for e in node.elts)):
        return False
    return (node.lineno, node.col_offset) == (node.elts[0].lineno, node.elts[0].col_offset)


def _is_plain_decorator(node: ast.expr) -> bool:
    node = node.func if isinstance(node, ast.Call) else node
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name)


def _too_new(node: ast.AST, lines: list[bytes], python: PythonVersion) -> str | None:
    """Names syntax that the parser's imitation of an older Python lets pass."""
    if python < (3, 9) and isinstance(node, ast.With | ast.AsyncWith):
        target = node.items[-1].optional_vars
        if isinstance(target, ast.Name):
            rest = b"".join(lines[target.lineno - 1 : target.lineno + 1])[target.end_col_offset :]
            return "`with` items in parentheses" if re.match(rb"[\s,]*\)", rest) else None
    if isinstance(node, ast.JoinedStr) and python < (3, 6):
        return "an f-string"
    if python >= _OLDEST_GRAMMAR:
        return None
    if isinstance(node, ast.FunctionDef) and node.args.kwonlyargs:
        return "a keyword-only argument"
    what, applies = _NOT_IN_PYTHON_2.get(type(node), ("", bool))
    return what if what and applies(node) else None


def _admits_too_much(
    subject: Subject, oldest: PythonVersion, faults: dict[str, _Fault], *, is_bound_known: bool
) -> Finding:
    modules = subject.modules
    bound = max(fault.parses_from or oldest for fault in faults.values())
    newest = [each for each in faults if faults[each].parses_from == bound]
    # A bound locks users out, so it is suggested only where the wheel is of no use to them.
    tops = ((each, modules.public_user(each, at_top=True)) for each in newest)
    fatal = next((each for each, top in tops if top and not is_stray(subject, top)), None)
    module, needed = fatal or newest[0], dotted(bound)
    message = (
        f"lets Python {dotted(oldest)} install the wheel, which can't parse "
        f"{counted(len(faults), 'module')}; {modules.files[module]} needs {needed} "
        f"({faults[module].evidence})"
    )
    kept = sorted(str(each) for each in _specifiers(subject) if each.operator[0] != ">")
    allowed = ",".join([f">={needed}", *kept])
    fix: FixTable = {"kind": "edit-metadata", "field": "Requires-Python", "set": allowed}
    is_curable = is_bound_known and fatal is not None and bound <= _admitted(subject)[-1]
    metadata = f"{subject.wheel.dist_info}/METADATA"
    return Finding(Check.PYTHON_SYNTAX, Severity.WARNING, metadata, message, (fix,) * is_curable)
