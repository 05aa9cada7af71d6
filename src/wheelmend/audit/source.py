"""Reads Python source, and never runs it.

Parsing is too slow for thousands of files. So a search proposes what a file may import,
and only a file with something to report is parsed, to confirm it.
"""

import ast
import re
import warnings
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

PythonVersion = tuple[int, int]
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_IMPORT = re.compile(
    rb"\n([ \t]*+)(?:from\b[ \t]*+(\.++(?=import\b)|[\w.]++)(?:[ \t]|\\\r?\n)*+)?"
    rb"import\b[ \t]*+"
    rb"(\((?:[^()#]++|#.*+)*+\)|(?:[^\n\\;]++|\\\r?\n)*+)(;.*)?"
)
_IMPORTED_NAME = re.compile(rb"#.*|\bas\s+\w+|([\w.]+|\*)")
_CONDITION = re.compile(rb"\s*+(?:if|elif|else|try|except|with)\b.*:\s*(?:#|$)")
_LOOK_BACK = 500
_GLOBAL = re.compile(rb"global ([\w, ]++)")
_SLOW_CODEC = re.compile(rb"(?i)coding[:=][ \t]*+(punycode|idna)")
_LONG_DOTTED_NAME = re.compile(rb"\.(?:[\s\\]*+[\w\x80-\xff]++[\s\\]*+\.){100}")
_MOST_BRACES_TIMES_SIZE = 5 * 10**9
_ABOUT_THE_SYSTEM = re.compile(r"(?i)platform|^os$|win(dows|32)|darwin|linux|macos")
_EXITS = {"exit", "_exit", "quit"}
_DEFINES_NOTHING = {"logging", "getLogger", "get_logger", "warnings"}


class Import(NamedTuple):
    """One name of an import statement."""

    module: str
    """Its absolute name; or its relative one, if that leads out of the top-level package."""
    name: str = ""
    """What `from` takes of the module, which may be a submodule."""
    is_deferred: bool = False
    """Whether it may wait for a call, and not run when its own module is imported."""


@dataclass(frozen=True)
class Outline:
    """What parsing tells of a module."""

    imports: frozenset[Import]
    """Those that stand under no `if`, `try` or `with`."""
    names: frozenset[str]
    """All that it may define itself."""
    has_calls: bool
    """Whether it calls something that may define more: for the effect, or with its own name."""
    taken_first: frozenset[str]
    """What a package imports from itself before any of its own code can have defined it."""


def parsed(source: bytes, version: PythonVersion | None = None) -> ast.Module | SyntaxError | None:
    """The tree, or why that Python refuses the source. None where this one can't tell."""
    if _is_too_costly(source):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, feature_version=version)
    except SyntaxError as error:
        return error.with_traceback(None)
    except ValueError as error:  # Some versions say so of a null byte.
        return SyntaxError(str(error))
    except (RecursionError, MemoryError):  # The second is how the parser's own stack overflows.
        return None


def _is_too_costly(source: bytes) -> bool:
    """The parser takes quadratic time over two codecs, f-string fields and dotted names."""
    return (
        any(_SLOW_CODEC.search(line) for line in source.split(b"\n", 2)[:2])
        or source.count(b"{") * len(source) > _MOST_BRACES_TIMES_SIZE
        or _LONG_DOTTED_NAME.search(source) is not None
    )


def likely_imports(source: bytes, package: str) -> set[Import]:
    """The imports that start a line, or follow one that does, but for most under a condition.

    Those in strings are among them.
    """
    found: set[Import] = set()
    text = b"\n" + source.removeprefix(BOM_UTF8)
    for match in _IMPORT.finditer(text):
        indent, origin, names, rest = match.groups(b"")
        # A star brings names whatever it stands under.
        is_needed = not indent or names.startswith(b"*")
        if is_needed or not _is_under_condition(text, match.start(), len(indent)):
            start = package if origin.startswith(b".") else ""
            found.update(_statement(origin, names, start, bool(indent)))
            if rest:
                lines = (indent + each.strip() for each in rest.split(b";"))
                found |= likely_imports(b"\n".join(lines), package)
    return found


def _is_under_condition(text: bytes, position: int, depth: int) -> bool:
    """Whether the nearest line above that is less indented plainly opens such a block."""
    for line in reversed(text[max(position - _LOOK_BACK, 0) : position].split(b"\n")[1:]):
        if line[:depth].strip():
            return _CONDITION.match(line) is not None
    return False


@lru_cache(maxsize=512)  # A project's modules repeat each other's statements.
def _statement(origin: bytes, names: bytes, package: str, is_indented: bool) -> list[Import]:
    listed = [name.decode() for name in _IMPORTED_NAME.findall(names) if name]
    if not origin:
        return [Import(name, "", is_indented) for name in listed]
    module = _absolute(origin.decode(), package)
    return [Import(module, name, is_indented) for name in listed]


def _absolute(origin: str, package: str) -> str:
    """A relative name that leads out of the top-level package stays as it is."""
    name = origin.lstrip(".")
    if not (level := len(origin) - len(name)) or not package:
        return origin
    parts = package.split(".")
    kept = parts[: max(len(parts) - level + 1, 0)]
    return ".".join(filter(None, [*kept, name])) if kept else origin


def outline_of(tree: ast.Module, source: bytes, package: str) -> Outline:
    """`package` is the one that relative imports start from."""
    imports = _plain_imports(tree.body, package, is_deferred=False)
    nodes = list(_outside_definitions(tree))
    names = {name for node in nodes for name in _defined_by(node, package)}
    names.update(b" ".join(_GLOBAL.findall(source)).decode().replace(",", " ").split())
    has_calls = any(map(_may_define_more, nodes))
    first = frozenset(_taken_first(tree, package))
    return Outline(frozenset(imports), frozenset(names), has_calls, first)


def _words_in(node: ast.AST) -> set[str]:
    return {getattr(each, "id", getattr(each, "attr", "")) for each in ast.walk(node)}


def _may_define_more(node: ast.AST) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return _DEFINES_NOTHING.isdisjoint(_words_in(node.value.func))
    if not isinstance(node, ast.Call):
        return False
    given = {getattr(each, "id", "") for each in (*node.args, *(k.value for k in node.keywords))}
    is_given_name = not given.isdisjoint(("__name__", "__package__"))
    return is_given_name and _DEFINES_NOTHING.isdisjoint(_words_in(node.func))


def _taken_first(tree: ast.Module, package: str) -> Iterator[str]:
    bound: set[str] = set()
    for node in tree.body[ast.get_docstring(tree, clean=False) is not None :]:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            return
        bound.update(_defined_by(node, package))
        if not bound.isdisjoint(("*", "__getattr__")):
            return
        if isinstance(node, ast.ImportFrom) and _origin(node, package) == package:
            yield from (each.name for each in node.names if each.name not in bound)


def _imports_of(node: ast.AST, package: str, *, is_deferred: bool) -> list[Import]:
    if isinstance(node, ast.Import):
        return [Import(each.name, "", is_deferred) for each in node.names]
    if isinstance(node, ast.ImportFrom):
        return [Import(_origin(node, package), each.name, is_deferred) for each in node.names]
    return []


def _origin(node: ast.ImportFrom, package: str) -> str:
    return _absolute("." * node.level + (node.module or ""), package)


def _plain_imports(body: list[ast.stmt], package: str, *, is_deferred: bool) -> Iterator[Import]:
    for node in body:
        if isinstance(node, _Definition):
            waits = is_deferred or not isinstance(node, ast.ClassDef)
            yield from _plain_imports(node.body, package, is_deferred=waits)
        elif _may_end(node, is_in_function=is_deferred):
            return
        yield from _imports_of(node, package, is_deferred=is_deferred)


def _may_end(node: ast.stmt, *, is_in_function: bool) -> bool:
    """Whether what follows the statement is meant to run only sometimes."""
    if not isinstance(node, ast.If | ast.Assert):
        return _ends(node)
    if isinstance(node, ast.If) and not _ends(node.body[-1]):
        return False
    # A module that refuses old Pythons is still meant to work on all others.
    is_choice = is_in_function and isinstance(node, ast.If)
    return is_choice or any(map(_ABOUT_THE_SYSTEM.search, _words_in(node.test)))


def _ends(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return not _EXITS.isdisjoint(_words_in(node.value.func))
    return isinstance(node, ast.Raise | ast.Return)


def _outside_definitions(tree: ast.Module) -> Iterator[ast.AST]:
    nodes: list[ast.AST] = [tree]
    while nodes:
        yield (node := nodes.pop())
        if not isinstance(node, _Definition):
            nodes += ast.iter_child_nodes(node)


def _defined_by(node: ast.AST, package: str) -> list[str]:
    if isinstance(node, _Definition):
        return [node.name]
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return [node.id]
    if isinstance(node, ast.MatchAs | ast.MatchStar | ast.MatchMapping):
        name = node.rest if isinstance(node, ast.MatchMapping) else node.name
        return [name] if name else []
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return []
    # What a package imports from itself has to be there already.
    is_own = isinstance(node, ast.ImportFrom) and _origin(node, package) == package
    new = (each for each in node.names if each.asname not in (None, each.name) or not is_own)
    return [each.asname or each.name.partition(".")[0] for each in new]
