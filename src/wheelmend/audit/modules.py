"""What Python could import from a wheel, once it is installed."""

import ast
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, cached_property
from itertools import accumulate
from types import ModuleType

from wheelmend.audit.source import (
    Import,
    Outline,
    PythonVersion,
    likely_imports,
    outline_of,
    parsed,
)
from wheelmend.binary.elf.search import SITE_PACKAGES, installed_path
from wheelmend.wheel.limits import MIB

MAX_PARSED = 32 * MIB
MAX_IMPORTS = 500_000
_LONGEST_PATH, _DEEPEST = 1024, 32
_MOST_STARRED = 50
_MODULE_FILE = re.compile(r"(\w+(?:/\w+)*?)(?:/__init__)?(?:\.pyc?|(?:\.[\w-]+)?\.(?:so|pyd))")
_ASIDE = re.compile(
    r"(?i)(?:^|\.)_*(?:\w+_)?(?:(?:unit|conf|self)?tests?(?:_\w+|data|suite|cases?)?"
    r"|examples?|samples|benchmarks?|templates?|docs?|setup)(?:\.|$)"
)
_PRIVATE = re.compile(r"(?:^|\.)_(?!_main__$)")
_OF_EVERY_MODULE = {"*", "__file__", "__path__", "__builtins__", "__cached__", "__annotations__"}
_OF_EVERY_MODULE.update(dir(ModuleType("")))
_WORD = re.compile(rb"[\w\x80-\xff]+")
_DEFINES_ANYTHING = re.compile(
    rb"__getattr__|globals\(|locals\(\)(?![,)])|vars\(\)(?![,)])|sys\.modules|exec[ (]"
)


def in_site_packages(path: str) -> str:
    """Where a member lands in site-packages; empty if it lands elsewhere."""
    if ".data/" not in path:
        return path
    before, _, place = installed_path(path).partition(f"{SITE_PACKAGES}/")
    return "" if before else place


def module_files(paths: Iterable[str]) -> dict[str, str]:
    """The member that Python would take for each module, by the module's dotted name."""
    files = {}
    named = (path for path in paths if path.endswith((".py", ".pyc", ".so", ".pyd")))
    for path in sorted((path for path in named if len(path) <= _LONGEST_PATH), key=_rank):
        if match := _MODULE_FILE.fullmatch(in_site_packages(path)):
            files[match[1].replace("/", ".")] = path
    return files


def _rank(path: str) -> tuple[bool, bool, bool]:
    """Of the files for one module, Python takes a package first, and native code before source."""
    return "/__init__." in path, path.endswith((".so", ".pyd")), path.endswith(".py")


def lineage(module: str) -> Iterator[str]:
    """`a`, `a.b` and `a.b.c` for the last."""
    return accumulate(module[:_LONGEST_PATH].split(".")[:_DEEPEST], "{}.{}".format)


def is_aside(module: str) -> bool:
    """Whether it is a test, an example or the like, which users do not import."""
    # A project may have such a word in its own name.
    top, _, rest = module.partition(".")
    return bool(_ASIDE.search(rest) or ("_" not in top and _ASIDE.search(top)))


class Modules:
    """A wheel's modules. Each is parsed only on demand, and all within one budget."""

    def __init__(
        self, paths: Collection[str], sources: Mapping[str, bytes], entry_modules: Iterable[str]
    ) -> None:
        self.files = module_files(paths)
        self.sources: dict[str, bytes] = {}
        """By module; without those that are compiled, damaged or past a limit."""
        self.likely_imports: dict[str, set[Import]] = {}
        """What a search finds in each of those."""
        room = MAX_IMPORTS
        for module, path in self.files.items():
            if path in sources and room > 0:
                self.sources[module] = sources[path]
                self.likely_imports[module] = likely_imports(
                    sources[path], self._package_of(module)
                )
                room -= len(self.likely_imports[module])
        self.judged: set[str] = set()
        """The modules on whose syntax the parser has given a verdict."""
        self._paths, self._entry_modules = paths, set(entry_modules)
        self._outlines: dict[str, Outline | None] = {}
        self._is_dynamic = cache(lambda each: bool(_DEFINES_ANYTHING.search(self.sources[each])))
        self._starred: dict[str, set[str] | None] = {}
        self._words: dict[str, set[bytes]] = {}
        self._needed: dict[str, set[str]] = {}
        self._public_users: dict[bool, dict[str, str | None]] = defaultdict(dict)
        self._budget = MAX_PARSED

    @cached_property
    def folders(self) -> set[str]:
        """Any folder can be imported, as a namespace package."""
        places = {in_site_packages(path).rpartition("/")[0] for path in self._paths}
        plain = (place.partition(".")[0].replace("/", ".") for place in places if place)
        return {each for folder in plain for each in lineage(folder)}

    def __contains__(self, module: str) -> bool:
        return module in self.files or module in self.folders

    def is_package(self, module: str) -> bool:
        """Whether it is a folder with an `__init__` file."""
        return "/__init__." in self.files.get(module, "")

    def is_compiled(self, module: str) -> bool:
        """Whether it is an extension module."""
        return self.files.get(module, "").endswith((".so", ".pyd"))

    def _package_of(self, module: str) -> str:
        return module if self.is_package(module) else module.rpartition(".")[0]

    def _afforded(self, module: str) -> bytes | None:
        """The source, if it is at hand and the budget covers one more close reading of it."""
        source = self.sources.get(module)
        if source is None or len(source) > self._budget:
            return None
        self._budget -= len(source)
        return source

    def parse(
        self, module: str, version: PythonVersion | None = None
    ) -> ast.Module | SyntaxError | None:
        """The tree, or why that Python refuses the module. None where that is not known."""
        if (source := self._afforded(module)) is None:
            return None
        if isinstance(result := parsed(source, version), ast.Module):
            self.judged.add(module)
        return result

    def outline(self, module: str) -> Outline | None:
        """None where the module can't be parsed."""
        if module not in self._outlines:
            self._outlines[module] = None
            if isinstance(tree := self.parse(module), ast.Module):
                self._outlines[module] = outline_of(
                    tree, self.sources[module], self._package_of(module)
                )
        return self._outlines[module]

    def imports(self, module: str) -> Collection[Import]:
        """Its plain imports; of one that can't be parsed, those that the search saw unindented."""
        outline = self.outline(module)
        likely = (each for each in self.likely_imports[module] if not each.is_deferred)
        return outline.imports if outline else set(likely)

    def may_define(self, module: str, name: str) -> bool:
        """False only if the module surely has no such attribute."""
        if name in _OF_EVERY_MODULE or module not in self.files:
            return name in _OF_EVERY_MODULE
        if module not in self._starred:
            self._starred[module] = self._star_sources(module)
        starred = self._starred[module]
        if starred is None or any(self._may_spell(each, name) for each in starred):
            return True
        outline = self.outline(module)
        return name in outline.names if outline else self._may_spell(module, name)

    def _star_sources(self, module: str) -> set[str] | None:
        """Whence `import *` brings it names. None if it may get some that no source spells."""
        found, waiting = {module}, [module]
        while waiting:
            each = waiting.pop()
            if each not in self.sources or len(found) > _MOST_STARRED or self._is_dynamic(each):
                return None
            starred = {one.module for one in self.likely_imports[each] if one.name == "*"}
            waiting += starred - found
            found |= starred
        return found - {module}

    def _may_spell(self, module: str, name: str) -> bool:
        if module not in self._words:
            if (source := self._afforded(module)) is None:
                return True
            self._words[module] = set(_WORD.findall(source))
        return name.encode() in self._words[module]

    def public_user(self, module: str, *, at_top: bool = False) -> str | None:
        """A public module that can't be imported without this one; maybe the module itself.

        With `at_top`, only a top-level package or module counts.
        """
        known = self._public_users[at_top]
        queue, came_from = deque([module]), {module: ""}
        while queue:
            needed = queue.popleft()
            is_wanted = self._is_public(needed) and not (at_top and "." in needed)
            if found := needed if is_wanted else known.get(needed):
                while needed:
                    known[needed], needed = found, came_from[needed]
                return found
            for user in self._likely_users.get(needed, ()) if needed not in known else ():
                if user not in came_from and self._needs(user, needed):
                    came_from[user] = needed
                    queue.append(user)
        known |= dict.fromkeys(came_from)
        return None

    def running(self, helpers: Iterable[str]) -> dict[str, str]:
        """For each module whose import may run one of these, which one."""
        found = {each: each for each in helpers}
        queue = deque(found)
        while queue:
            needed = queue.popleft()
            for user in self._likely_users.get(needed, ()):
                if user not in found:
                    found[user] = found[needed]
                    queue.append(user)
        return found

    def _is_public(self, module: str) -> bool:
        return module in self._entry_modules or not (_PRIVATE.search(module) or is_aside(module))

    def _needs(self, user: str, needed: str) -> bool:
        if user not in self._needed:
            self._needed[user] = _run_by(self.imports(user))
        return needed in self._needed[user]

    @cached_property
    def _likely_users(self) -> dict[str, list[str]]:
        users = defaultdict(list)
        for module in sorted(self.sources):
            for needed in _run_by(self.likely_imports[module]):
                if needed in self.files:
                    users[needed].append(module)
        return users


def _run_by(imports: Iterable[Import]) -> set[str]:
    """The names of the modules that these imports may run at once."""
    at_once = [each for each in imports if not each.is_deferred]
    origins = {name for module in {each.module for each in at_once} for name in lineage(module)}
    return origins | {f"{each.module}.{each.name}" for each in at_once}
