"""Checks that a wheel holds the modules of its own that its Python code imports."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

from packaging.utils import canonicalize_name

from wheelmend.audit.findings import Check, Finding, Severity, Verdict, error_if
from wheelmend.audit.modules import in_site_packages, is_aside, lineage
from wheelmend.audit.source import Import
from wheelmend.audit.subject import Subject
from wheelmend.spelling import some

# Any use of `__path__` may change it, but for reading one folder and passing it to a function.
_CHANGES_PATH = rb"__path__(?!\[-?\d\](?! ?=[^=])|[,)]|=__path__| ?=.{0,60}extend_path)"
_FINDS_SUBMODULES = re.compile(rb"meta_path|declare_namespace|extend_path|" + _CHANGES_PATH)
_REGISTERS_MODULES = re.compile(
    rb"meta_path|modules(?:\[\s*+.{1,200}\s*\] ?=(?!=)|\.(?:update|setdefault)\()|" + _CHANGES_PATH
)
# What a module can do to another package. A name that it spells out is judged by that name.
_HELPS_OTHERS = re.compile(
    rb"meta_path(?:\.(?:append|insert|extend)|(?:\[.{1,9}\])? ?\+?=(?!=))"
    rb"""|sys\.modules(?:\[(?!(?:__name__|["'][\w.]+["'])\])\s*+.{1,200}\s*\] ?=(?!=)"""
    rb"|\.(?:update|setdefault)\()"
    rb"|\.__path__(?:\.(?:append|insert|extend)|(?:\[.{1,9}\])? ?\+?=(?!=))"
)
_COMMENT_LINE = re.compile(rb"\n[ \t]*+#.*")
_ACTS_AS_PACKAGE = re.compile(rb"__path__|__package__|__spec__")
_DOTTED_STRING = re.compile(rb"""["'](\w++\.[\w.]++)["']""")
_FILE_STRING = re.compile(rb"""["'/](\w++\.py)["']""")
_WRITES_FILES = re.compile(rb"""write_text|write_bytes|["']w[bt]?["']""")
_SETS_ANY_NAME = re.compile(rb"setattr\(|__dict__|global_enum")
_SETS_NAME_ON = re.compile(rb"setattr\(\s*+(sys\.modules(?!\[__name__\])|\w++)")
_SET_FROM_OUTSIDE = re.compile(rb"\.(?<!self\.)(\w++) ?=(?!=)")
_MOST_GENERATED = 1000
_BUILT_FROM = re.compile(r"(.+?)\.(?:pyi|pyx|pxd|c|cc|cpp|py\.in)")


def missing_modules(subject: Subject) -> Iterator[Finding]:
    """Finds imports from the wheel's own packages that lead nowhere."""
    modules, judge = subject.modules, _Judge(subject)
    noted: set[str | None] = {None}
    for user in sorted(modules.sources):
        too_early = judge.too_early(user)
        # What comes from elsewhere is noted once, however many modules import it.
        if not too_early and noted.issuperset(map(judge.lacking, modules.likely_imports[user])):
            continue
        verdicts: dict[Verdict, list[str]] = defaultdict(list)
        for each in sorted(modules.imports(user)):
            if (lacking := too_early.get(each) or judge.lacking(each)) is None or lacking in noted:
                continue
            if supplier := judge.supplier(user, lacking):
                noted.add(lacking)
                verdicts[Severity.NOTE, f"; {supplier}"].append(lacking)
            else:
                verdicts[judge.verdict(user, each, lacking)].append(lacking)
        for (severity, remark), names in verdicts.items():
            message = f"imports {some(names)}, which the wheel lacks{remark}"
            yield Finding(Check.MISSING_MODULE, severity, modules.files[user], message)


class _Judge:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._modules = subject, subject.modules
        self.lacking = cache(self._lacking)
        self._relatives_of = cache(self._named_after)
        self._sharer = cache(self._find_sharer)
        self._may_do = cache(self._has_or_hides)

    def _lacking(self, wanted: Import) -> str | None:
        """The first name on the way that is not there, if this wheel is the one to hold it."""
        modules, is_own, parent = self._modules, False, ""
        if wanted.module in modules.files and not modules.is_package(wanted.module):
            return None  # Most imports end here.
        if wanted.module.startswith("."):
            return wanted.module if wanted.module.strip(".") else wanted.module + wanted.name
        for name in lineage(f"{wanted.module}.{wanted.name}" if wanted.name else wanted.module):
            if name not in modules:
                if not is_own or name.endswith(".__init__"):
                    return None
                is_defined = parent == wanted.module and modules.may_define(parent, wanted.name)
                return None if is_defined else name
            # Only a module's own code can give it submodules, as six does.
            if name in modules.files and not modules.is_package(name):
                return None
            is_own, parent = is_own or name in modules.files, name
        return None

    def too_early(self, user: str) -> dict[Import, str]:
        """What a package takes from itself before it can have defined it, and is no module."""
        modules = self._modules
        found = modules.likely_imports[user] if modules.is_package(user) else ()
        own = {e: f"{user}.{e.name}" for e in found if e.module == user and not e.is_deferred}
        own = {e: name for e, name in own.items() if e.name[:1].isalpha() and name not in modules}
        outline = modules.outline(user) if own else None
        return {e: name for e, name in own.items() if outline and e.name in outline.taken_first}

    def supplier(self, user: str, lacking: str) -> str | None:
        """Says who probably provides the module."""
        if lacking.startswith("."):
            return None
        parent, _, name = lacking.rpartition(".")
        if self._may_do(_FINDS_SUBMODULES, parent):
            return f"{parent} may provide that at run time"
        for relative, always in self._relatives(lacking).items():
            if _words(name)[0] not in _words(relative):
                continue
            # That `import demo` needs an extra is so odd that a word in common does not show it.
            is_plain = always or _words(relative)[-1] in _words(name)
            if is_plain or not self._modules.public_user(user, at_top=True):
                return f"the dependency {relative} may bring that"
        return None

    def verdict(self, user: str, wanted: Import, lacking: str) -> Verdict:
        """How grave it is that `user` imports what is not there."""
        public = self._modules.public_user(user)
        if public is None and is_aside(user):
            return Severity.NOTE, "; it is a test, an example or the like"
        if wanted.is_deferred:
            return Severity.WARNING, ", when a function of it is called"
        if public is None:
            return Severity.WARNING, "; no public module needs it on import"
        if not self._modules.outline(user):
            return Severity.WARNING, "; this Python can't parse the module, to confirm that"
        if lacking.startswith("."):
            is_main = _words(user) == _words(self._subject.wheel.name.project)
            is_sure = is_main and not self._may_do(_ACTS_AS_PACKAGE, user)
            return error_if(is_sure), "; a relative import can't leave the top-level package"
        if doubt := self._doubt(user, wanted, lacking):
            return Severity.WARNING, f"; {doubt}"
        return Severity.ERROR, "" if public == user else f", so {public} can't be imported"

    def _doubt(self, user: str, wanted: Import, lacking: str) -> str | None:
        """Why the import may work after all, or may not be meant to."""
        parent, _, name = lacking.rpartition(".")
        for earlier in (*lineage(parent), user):
            if self._may_do(_REGISTERS_MODULES, earlier):
                return f"{earlier} may provide that at run time"
        for earlier in (*lineage(parent), *lineage(user)):
            if helper := self._helpers.get(earlier):
                return f"{helper} may provide that at run time"
        if not self._generated.isdisjoint((lacking.encode(), f"{name}.py".encode())):
            return "other code names that, and may generate it"
        if parent == wanted.module and self._may_be_assigned(parent, name):
            return "other code may assign that name"
        if relative := self._sharer(self._outermost_package(lacking)):
            return f"the dependency {relative} may bring that"
        if self._has_compiled_modules and lacking in self._built:
            return "compiled code may provide that, or it is built only for other platforms"
        is_like_native = lacking in self._built or (self._has_compiled_modules and name[:1] == "_")
        if is_like_native and not self._modules.public_user(user, at_top=True):
            return "that may be compiled only for other platforms"
        return None

    def _has_or_hides(self, code: re.Pattern[bytes], module: str) -> bool:
        """Whether the module has such code, or has code that is not read."""
        modules = self._modules
        if module not in modules.sources:
            return module in modules.files
        # A package that only wraps native code leaves it to that to register its submodules.
        starred = (each.module for each in modules.likely_imports[module] if each.name == "*")
        is_wrapper = modules.is_package(module) and any(map(modules.is_compiled, starred))
        return is_wrapper or _has(code, modules.sources[module])

    @cached_property
    def _helpers(self) -> dict[str, str]:
        """For each module, one that it runs on import and that may add modules to any package."""
        sources = self._modules.sources
        return self._modules.running(each for each in sources if _has(_HELPS_OTHERS, sources[each]))

    @cached_property
    def _generated(self) -> set[bytes]:
        """The names that code spells where it registers modules or writes files."""
        names: set[bytes] = set()
        for source in self._modules.sources.values():
            if b"sys.modules[" in source:
                names.update(_DOTTED_STRING.findall(source)[:_MOST_GENERATED])
            if (files := _FILE_STRING.findall(source)) and _WRITES_FILES.search(source):
                names.update(files[:_MOST_GENERATED])
        return names

    def _may_be_assigned(self, package: str, name: str) -> bool:
        """Whether a name that `from` takes of the package may be an attribute, and no module."""
        if name[:1].isupper() or any(self._may_do(_SETS_ANY_NAME, p) for p in lineage(package)):
            return True
        parts = package.encode().split(b".")
        if name.encode() in self._assigned or {b"sys.modules", parts[0], parts[-1]} & self._filled:
            return True
        outline = self._modules.outline(package)
        return bool(outline and outline.has_calls and name not in outline.taken_first)

    @cached_property
    def _filled(self) -> set[bytes]:
        """What some code calls `setattr` on."""
        sources = self._modules.sources.values()
        return {name for source in sources for name in _SETS_NAME_ON.findall(source)}

    @cached_property
    def _assigned(self) -> set[bytes]:
        """The imported names that some code sets as an attribute."""
        modules = self._modules
        wanted = {each.name.encode() for found in modules.likely_imports.values() for each in found}
        found = (_SET_FROM_OUTSIDE.findall(source) for source in modules.sources.values())
        return {name for names in found for name in names if name in wanted}

    def _outermost_package(self, lacking: str) -> str:
        return next(filter(self._modules.is_package, lineage(lacking)))

    def _relatives(self, lacking: str) -> dict[str, bool]:
        return self._relatives_of(self._outermost_package(lacking))

    def _find_sharer(self, package: str) -> str | None:
        """A dependency, under no extra, whose name hints that it installs into the package too.

        It holds the package's name, as `pydemo` does, or ends with that of a folder above it.
        """
        own = "".join(_words(package.rpartition(".")[2]))
        above = tuple("".join(_words(each)) for each in lineage(package))
        needed = {name for named in self._dependencies.values() for name in named if named[name]}
        joined = {name: "".join(_words(name)) for name in needed}
        hinting = {name for name in needed if own in joined[name] or joined[name].endswith(above)}
        return min(hinting | (needed & self._relatives_of(package).keys()), default=None)

    def _named_after(self, package: str) -> dict[str, bool]:
        """The dependencies that are named after the package, and so may install into it."""
        words = _words(package.rpartition(".")[2])
        named = self._dependencies.get(words[0], {})
        return {name: always for name, always in named.items() if {*words} <= {*_words(name)}}

    @cached_property
    def _dependencies(self) -> dict[str, dict[str, bool]]:
        """By each word of their names; true for one that is installed with no extra."""
        found: dict[str, dict[str, bool]] = defaultdict(dict)
        for each in self._subject.requirements:
            if (name := canonicalize_name(each.name)) != self._subject.wheel.name.project:
                for word in _words(name):
                    found[word][name] = found[word].get(name) or "extra" not in str(each.marker)
        return found

    @cached_property
    def _has_compiled_modules(self) -> bool:
        return any(map(self._modules.is_compiled, self._modules.files))

    @cached_property
    def _built(self) -> set[str]:
        """The modules of which the wheel has a stub or a source for a compiler."""
        matches = (_BUILT_FROM.fullmatch(in_site_packages(path)) for path in self._subject.members)
        return {match[1].removesuffix("/__init__").replace("/", ".") for match in matches if match}


def _has(code: re.Pattern[bytes], source: bytes) -> bool:
    return bool(code.search(source) and code.search(_COMMENT_LINE.sub(b"", b"\n" + source)))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower()) or [name]
