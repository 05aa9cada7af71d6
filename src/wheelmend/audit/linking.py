"""Checks that each library that a binary asks for will be found."""

from collections import defaultdict
from collections.abc import Iterator

from wheelmend.audit import mends, suppliers
from wheelmend.audit.findings import Check, Finding, FixTable, Severity, error_if, some
from wheelmend.audit.scan import Binary
from wheelmend.audit.subject import Subject
from wheelmend.binary.elf import forwarder
from wheelmend.binary.elf.search import bare_name, folder_named_by
from wheelmend.binary.elf.symbols import Mention


def bare_dlopens(subject: Subject) -> Iterator[Finding]:
    loader = subject.loader
    versioned: dict[str, list[Binary]] = defaultdict(list)
    for binary in loader.binaries:
        if bare_name(binary.name) != binary.name:
            versioned[bare_name(binary.name)].append(binary)
    for binary in loader.binaries:
        names = {mention.name for mention in binary.mentions}
        for bare in sorted(names & versioned.keys() - {bare_name(binary.name)}):
            reached = [
                each for each in versioned[bare] if loader.provider(binary, each.name) is each
            ]
            if loader.provider(binary, bare) or (loader.by_name.get(bare) and not reached):
                continue
            target = min(reached or versioned[bare], key=lambda each: len(each.name))
            severity, doubt = _certainty(binary, bare, target)
            message = f'calls dlopen and names "{bare}", but the wheel bundles only {target.path}'
            fixes = [mends.alias(target)]
            if not loader.reaches(binary, target):
                fixes.append(mends.search_also(binary, [target]))
            yield Finding(Check.BARE_DLOPEN, severity, binary.path, message + doubt, tuple(fixes))


def _certainty(binary: Binary, bare: str, target: Binary) -> tuple[Severity, str]:
    """Strings tell what a binary can pass to dlopen, and not what it does pass."""
    fallbacks = {target.name, *(bare + ending for ending in (".", ".%d", ".%u", ".%s"))}
    named = [mention for mention in binary.mentions if mention.name in fallbacks]
    if any(mention.alone for mention in named):
        return Severity.NOTE, ", which it names too, so it probably tries both"
    if named or (binary.symbols and binary.symbols.formats_versions):
        return Severity.WARNING, "; its strings suggest that it may try a versioned name too"
    if Mention(bare, alone=True) not in binary.mentions:
        return Severity.WARNING, "; the name ends a longer string, which may be a message or a path"
    return Severity.ERROR, ""


def missing_libraries(subject: Subject) -> Iterator[Finding]:
    loader = subject.loader
    # A library that is in the process already needs no search.
    preloaded = {name for scanned in subject.members.values() for name in scanned.named_libraries}
    preloaded |= {bare_name(each.name) for each in loader.binaries if loader.is_needed(each)}
    for binary in loader.binaries:
        host = subject.host(binary)
        verdicts: dict[tuple[Severity, str], list[str]] = defaultdict(list)
        out_of_reach = {}
        for name in binary.dynamic.needed:
            if host.supplies(name) or loader.provider(binary, name):
                continue
            if bundled := loader.by_name.get(name):
                out_of_reach[name] = bundled[0]
                early = bare_name(name) in preloaded or _is_host_of(bundled[0], binary)
                verdicts[_out_of_reach(binary, early)].append(name)
            else:
                verdicts[_not_bundled(subject, binary, name)].append(name)
        for (severity, reason), names in verdicts.items():
            mendable = names[0] in out_of_reach
            fixes = (mends.search_also(binary, out_of_reach.values()),) if mendable else ()
            message = f"needs {some(names, 12)}: {reason}"
            yield Finding(Check.MISSING_LIBRARY, severity, binary.path, message, fixes)


def _is_host_of(library: Binary, plugin: Binary) -> bool:
    opened = (bare_name(mention.name) for mention in library.mentions)
    return library.is_extension or bare_name(plugin.name) in opened


def _out_of_reach(binary: Binary, preloaded: bool) -> tuple[Severity, str]:
    search_path = ":".join(binary.dynamic.search_path) or "none"
    reason = f"bundled, but not on its search path ({search_path})"
    if preloaded and not binary.is_program:
        return Severity.WARNING, f"{reason}, so it works only if that is loaded first"
    return Severity.ERROR, reason


def _not_bundled(subject: Subject, binary: Binary, name: str) -> tuple[Severity, str]:
    requirements = [lines[0] for lines in subject.declared.requirements.values()]
    if part := suppliers.host_part_bringing(name):
        return Severity.NOTE, f"left to {part}"
    if project := suppliers.dependency_bringing(name, requirements):
        return Severity.NOTE, f"left to the dependency {project}"
    if requirements and subject.loader.searches_other_packages(binary):
        return Severity.WARNING, "not bundled; its search path suggests that a dependency brings it"
    tag = subject.host(binary).tag
    return error_if(tag), f"neither bundled nor promised by {tag or 'any manylinux policy'}"


def absolute_rpaths(subject: Subject) -> Iterator[Finding]:
    for binary in subject.loader.binaries:
        entries = binary.dynamic.search_path
        inside = [entry for entry in entries if folder_named_by(entry, binary.path)]
        if outside := [entry or "the working folder" for entry in entries if entry not in inside]:
            yield Finding(
                Check.ABSOLUTE_RPATH,
                Severity.WARNING,
                binary.path,
                f"searches {some(outside)}, where the host may hold anything",
                (mends.set_rpath(binary, inside or ["$ORIGIN"]),),
            )


def duplicate_libraries(subject: Subject) -> Iterator[Finding]:
    libraries = [binary for binary in subject.loader.binaries if not binary.is_program]
    by_content: dict[object, list[Binary]] = defaultdict(list)
    for library in sorted(libraries, key=lambda each: each.name != each.dynamic.soname):
        # Patching a copy changes its bytes, but neither what it calls itself nor what it exports.
        soname, exports = library.dynamic.soname, library.export_hashes
        identity = (soname, sum(exports)) if soname and exports else library.digest
        by_content[identity].append(library)
    for first, *others in by_content.values():
        yield from (_duplicate(first, other) for other in others if other.name != first.name)


def _duplicate(first: Binary, second: Binary) -> Finding:
    original, copy = (second, first) if first.name == bare_name(second.name) else (first, second)
    fixes: tuple[FixTable, ...] = ()
    message = f"is a copy of {original.path}: loaded under both names, each has its own state"
    if original.path.startswith(f"{copy.path}.") and copy.name == bare_name(original.name):
        message += "; a forwarder would share it, but can't be linked against"
        if original.architecture in forwarder.MACHINES and copy.digest == original.digest:
            fixes = (mends.alias(original),)
    return Finding(Check.DUPLICATE_LIBRARY, Severity.WARNING, copy.path, message, fixes)
