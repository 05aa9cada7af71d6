"""Checks that each symbol that a binary imports comes from a library that it names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from wheelmend.audit import mends, search_paths, suppliers
from wheelmend.audit.findings import Check, Finding, FixTable, Severity, error_if
from wheelmend.audit.scan import Binary
from wheelmend.audit.subject import Subject
from wheelmend.spelling import some

# C libraries start their symbols with a short form of their name. C++ symbols have no such start.
_PREFIX = re.compile(r"[a-z]*")
_SHORTEST_PREFIX = 3


class _Closure(NamedTuple):
    """All that a binary's NEEDED entries lead to."""

    bundled: set[Binary]
    system: set[str]
    unseen: set[str]
    """Libraries that could export anything."""


def undefined_symbols(subject: Subject) -> Iterator[Finding]:
    """Finds ELF symbols that nothing exports, or that only a library loaded by chance does."""
    loader = subject.loader
    imports = {binary: _imports(subject, binary) for binary in loader.binaries}
    wanted = {hash(name): name for names in imports.values() for name in names}
    exporters: dict[str, list[Binary]] = defaultdict(list)
    for binary in loader.binaries:
        for key in wanted.keys() & binary.export_hashes:
            exporters[wanted[key]].append(binary)
    providers = {
        binary: {name: _provider(subject, binary, name) for name in binary.dynamic.needed}
        for binary in loader.binaries
    }

    for binary, names in imports.items():
        closure = _closure(subject, binary, providers)
        from_system = suppliers.system_exports(closure.system)
        by_exporters: dict[tuple[Binary, ...], list[str]] = defaultdict(list)
        for name in names:
            if from_system.match(name) or suppliers.is_of_c_library(name):
                continue
            if closure.bundled.isdisjoint(exporters[name]):
                by_exporters[tuple(exporters[name])].append(name)
        for candidates, symbols in by_exporters.items():
            if candidates:
                yield _bound_by_accident(subject, binary, sorted(symbols), candidates, closure)
            elif not closure.unseen:
                message = (
                    f"uses {some(sorted(symbols))}, which no bundled library exports and no system "
                    "library was linked for: it loads only where the process has them already"
                )
                yield Finding(Check.UNDEFINED_SYMBOL, Severity.WARNING, binary.path, message)


def _imports(subject: Subject, binary: Binary) -> list[str]:
    """The symbols that a binary imports, less those from Python or from an outside library."""
    imports = binary.symbols.imports if binary.symbols else {}
    return [
        name
        for name, version in imports.items()
        if (version is None or subject.loader.by_name.get(version.library))
        and not suppliers.is_of_python(name)
    ]


def _provider(subject: Subject, binary: Binary, name: str) -> Binary | None:
    # One that is bundled but out of reach is a finding of its own.
    found = subject.loader.provider(binary, name)
    return found or next(iter(subject.loader.by_name.get(name, ())), None)


def _closure(
    subject: Subject, root: Binary, providers: dict[Binary, dict[str, Binary | None]]
) -> _Closure:
    host = subject.host(root)
    closure = _Closure({root}, set(), set())
    pending = [root]
    while pending:
        binary = pending.pop()
        if binary.symbols is None:
            closure.unseen.add(binary.name)
        for name, provider in providers[binary].items():
            if provider is None:
                # musl has no symbol versions.
                is_known = host.supplies(name) and not host.tag.startswith("musl")
                (closure.system if is_known else closure.unseen).add(name)
            elif provider not in closure.bundled:
                closure.bundled.add(provider)
                pending.append(provider)
    return closure


def _bound_by_accident(
    subject: Subject,
    binary: Binary,
    symbols: list[str],
    candidates: tuple[Binary, ...],
    closure: _Closure,
) -> Finding:
    rivals = len({candidate.digest for candidate in candidates}) > 1
    message = (
        f"uses {some(symbols)} with no NEEDED entry that leads there; exported by "
        f"{some(candidate.path for candidate in candidates)}"
    )
    message += (
        ", so it uses whichever of them loads first" if rivals else ", which must be loaded first"
    )
    if closure.unseen:
        message += f" (unless it comes from {some(sorted(closure.unseen), 3)})"
    fixes: tuple[FixTable, ...] = ()
    meant = _meant(symbols, candidates, closure.unseen)
    # NEEDED holds a name, which must not lead to another library.
    if meant and search_paths.only_copy(subject, meant.name):
        fix = mends.on_member("add-needed", binary.path, library=meant.name)
        fixes = search_paths.with_path_to(subject, binary, meant, (fix,))
    severity = error_if(rivals and not closure.unseen)
    return Finding(Check.UNDEFINED_SYMBOL, severity, binary.path, message, fixes)


def _meant(symbols: list[str], candidates: tuple[Binary, ...], unseen: set[str]) -> Binary | None:
    """The bundled library that the symbols should come from, if that can be told."""
    # A module's file name holds a Python and a platform, and another fix may change it.
    libraries = [each for each in candidates if not (each.is_program or ".cpython-" in each.name)]
    prefixes = {_PREFIX.findall(symbol)[0] for symbol in symbols}
    # A new NEEDED entry would outrank a library outside the wheel that has the symbols too.
    if any(_abbreviates(prefix, name) for prefix in prefixes for name in unseen):
        return None
    if unseen:
        libraries = [
            each for each in libraries if all(_abbreviates(start, each.name) for start in prefixes)
        ]
    # A library that embeds a copy of another exports more than the original does.
    return min(libraries, key=lambda each: len(each.export_hashes), default=None)


def _abbreviates(prefix: str, library: str) -> bool:
    """Whether the library's name has these letters in order, as librocm_smi64.so has `rsmi`."""
    letters = iter(suppliers.stem_of(library))
    return len(prefix) >= _SHORTEST_PREFIX and all(letter in letters for letter in prefix)
