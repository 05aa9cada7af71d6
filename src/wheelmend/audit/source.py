"""Reads Python source, and never runs it.

Parsing is too slow for thousands of files. So a search proposes what a file may import,
and only a file with something to report is parsed, to confirm it.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

PythonVersion = tuple[int, int]

_IMPORT = re.compile(
    rb"\n([ \t]*+)(?:from[ \t]++([\w.]++)[ \t]++)?import\b[ \t]*+"
    rb"(\((?:[^()#]++|#.*+)*+\)|(?:[^\n\\;]++|\\\r?\n)*+)"
)
_IMPORTED_NAME = re.compile(rb"#.*|\bas\s+\w+|([\w.]+|\*)")
# These two take quadratic time, and no source is written in them.
_SLOW_CODEC = re.compile(rb"(?i)coding[:=][ \t]*+(punycode|idna)")
_ABOUT_THE_SYSTEM = re.compile(r"(?i)platform|^os$|win(dows|32)|darwin|linux|macos")


class Import(NamedTuple):
    """One name of an import statement."""

    module: str
    """Its absolute name."""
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
    """Whether it calls something just for the effect, which may be to define more."""


def parsed(source: bytes, version: PythonVersion | None = None) -> ast.Module | SyntaxError | None:
    """The tree, or why that Python refuses the source. None where this one can't tell."""
    if any(_SLOW_CODEC.search(line) for line in source.split(b"\n", 2)[:2]):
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


def likely_imports(source: bytes, package: str) -> Iterator[Import]:
    """The imports that start a line, those in strings and under conditions too."""
    for indent, origin, names in set(_IMPORT.findall(b"\n" + source.removeprefix(b"\xef\xbb\xbf"))):
        module = _absolute(origin.decode(), package)
        for name in map(bytes.decode, filter(None, _IMPORTED_NAME.findall(names))):
            if not origin:
                yield Import(name, "", bool(indent))
            elif module:
                yield Import(module, name, bool(indent))


def _absolute(origin: str, package: str) -> str:
    """Empty for a relative name that leads out of the top-level package."""
    name = origin.lstrip(".")
    if not (level := len(origin) - len(name)):
        return name
    parts = package.split(".") if package else []
    kept = parts[: max(len(parts) - level + 1, 0)]
    return ".".join(filter(None, [*kept, name])) if kept else ""


def outline_of(tree: ast.Module, package: str) -> Outline:
    """`package` is the one that relative imports start from."""
    imports = _plain_imports(tree.body, package, is_deferred=False)
    calls = (isinstance(each, ast.Expr) and isinstance(each.value, ast.Call) for each in tree.body)
    return Outline(frozenset(imports), frozenset(_defined_names(tree, package)), any(calls))


def _imports_of(node: ast.AST, package: str, *, is_deferred: bool) -> list[Import]:
    if isinstance(node, ast.Import):
        return [Import(each.name, "", is_deferred) for each in node.names]
    if isinstance(node, ast.ImportFrom) and (module := _origin(node, package)):
        return [Import(module, each.name, is_deferred) for each in node.names]
    return []


def _origin(node: ast.ImportFrom, package: str) -> str:
    return _absolute("." * node.level + (node.module or ""), package)


def _plain_imports(body: list[ast.stmt], package: str, *, is_deferred: bool) -> Iterator[Import]:
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            waits = is_deferred or not isinstance(node, ast.ClassDef)
            yield from _plain_imports(node.body, package, is_deferred=waits)
        elif _may_end(node, is_in_function=is_deferred):
            return
        yield from _imports_of(node, package, is_deferred=is_deferred)


def _may_end(node: ast.stmt, *, is_in_function: bool) -> bool:
    """Whether what follows the statement is meant to run only sometimes."""
    if isinstance(node, ast.If):
        words = (getattr(each, "id", getattr(each, "attr", "")) for each in ast.walk(node.test))
        # A module that refuses old Pythons is still meant to work on all others.
        is_choice = is_in_function or any(map(_ABOUT_THE_SYSTEM.search, words))
        return is_choice and isinstance(node.body[-1], ast.Raise | ast.Return)
    return isinstance(node, ast.Raise | ast.Return)


def _defined_names(tree: ast.Module, package: str) -> Iterator[str]:
    nodes: list[ast.AST] = [tree]
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Store):
                yield node.id
        elif isinstance(node, ast.Import | ast.ImportFrom):
            # What a package imports from itself has to be there already.
            is_own = isinstance(node, ast.ImportFrom) and _origin(node, package) == package
            for each in node.names:
                if each.asname not in (None, each.name) or not is_own:
                    yield each.asname or each.name.partition(".")[0]
        else:
            nodes += ast.iter_child_nodes(node)
