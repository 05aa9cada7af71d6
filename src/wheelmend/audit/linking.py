"""Checks that each library that an ELF file asks for will be found."""

import re
from collections import defaultdict
from collections.abc import Iterator

from wheelmend.audit import mends, search_paths, suppliers
from wheelmend.audit.findings import Check, Finding, FixTable, Severity, Verdict, error_if
from wheelmend.audit.scan import Binary
from wheelmend.audit.subject import Subject
from wheelmend.binary.elf.search import bare_name, folder_named_by
from wheelmend.binary.elf.symbols import Mention
from wheelmend.spelling import some

_FOR_BUILDS = (".h", ".hpp", ".a", ".pc", ".cmake")


def bare_dlopens(subject: Subject) -> Iterator[Finding]:
    """Finds code that opens `libx.so` where the wheel has only `libx.so.N`."""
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
            fixes = mends.alias(target, versioned[bare]) if severity != Severity.NOTE else ()
            fixes = search_paths.with_path_to(subject, binary, target, fixes)
            yield Finding(Check.BARE_DLOPEN, severity, binary.path, message + doubt, fixes)


def _certainty(binary: Binary, bare: str, target: Binary) -> Verdict:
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
    """Finds NEEDED entries that lead nowhere."""
    loader = subject.loader
    for binary in loader.binaries:
        host = subject.host(binary)
        verdicts: dict[Verdict, list[str]] = defaultdict(list)
        for name in binary.dynamic.needed:
            if host.supplies(name) or loader.provider(binary, name):
                continue
            if bundled := loader.by_name.get(name):
                early = any(_may_be_loaded_first(subject, each, binary) for each in bundled)
                verdicts[_out_of_reach(binary, early)].append(name)
            else:
                verdicts[_not_bundled(subject, binary, name)].append(name)
        for (severity, reason), names in verdicts.items():
            mendable = all(search_paths.only_copy(subject, name) for name in names)
            fixes = search_paths.reaching(subject, binary) if mendable else ()
            message = f"needs {some(names, 12)}: {reason}"
            yield Finding(Check.MISSING_LIBRARY, severity, binary.path, message, fixes)


def _may_be_loaded_first(subject: Subject, library: Binary, user: Binary) -> bool:
    """A loaded library needs no search, if glibc knows it by the name that is asked for.

    That is its SONAME, or a name by which another file has found it; never its file's name alone.
    """
    if subject.loader.is_needed(library):
        return True
    opened = (bare_name(mention.name) for mention in library.mentions)
    is_named = suppliers.stem_of(library.name) in subject.named_in_python
    is_loaded = is_named or library.is_extension or bare_name(user.name) in opened
    return is_loaded and library.dynamic.soname == library.name


def _out_of_reach(binary: Binary, preloaded: bool) -> Verdict:
    search_path = ":".join(binary.dynamic.search_path) or "none"
    reason = f"bundled, but not on its search path ({search_path})"
    if preloaded and not binary.is_program:
        return Severity.WARNING, f"{reason}, so it works only if that is loaded first"
    return Severity.ERROR, reason


def _not_bundled(subject: Subject, binary: Binary, name: str) -> Verdict:
    elsewhere = subject.loader.searches_other_packages(binary)
    if left := suppliers.left_to_others(
        name, subject.requirements, searches_other_packages=elsewhere
    ):
        return left
    tag = subject.host(binary).tag
    return error_if(tag), f"neither bundled nor promised by {tag or 'any manylinux policy'}"


def absolute_rpaths(subject: Subject) -> Iterator[Finding]:
    """Finds search paths that do not start from the file itself."""
    for binary in subject.loader.binaries:
        entries = binary.dynamic.search_path
        if outside := [entry for entry in entries if not folder_named_by(entry, binary.path)]:
            places = some(entry or "the working folder" for entry in outside)
            message = (
                f"searches {places}, where the host may hold anything under the same library names"
            )
            fixes: tuple[FixTable, ...] = ()
            if unplaced := search_paths.unplaced(subject, binary):
                message += f"; no path is known that leads to {some(unplaced, 3)} instead"
            else:
                fixes = search_paths.reaching(subject, binary)
            yield Finding(Check.ABSOLUTE_RPATH, Severity.WARNING, binary.path, message, fixes)


def duplicate_libraries(subject: Subject) -> Iterator[Finding]:
    """Finds one library under two names."""
    libraries = [binary for binary in subject.loader.binaries if not binary.is_program]
    by_content: dict[object, list[Binary]] = defaultdict(list)
    for library in sorted(libraries, key=lambda each: each.name != each.dynamic.soname):
        # Patching a copy changes its bytes, but neither what it calls itself nor what it exports.
        soname, exports = library.dynamic.soname, library.export_hashes
        identity = (soname, sum(exports)) if soname and exports else library.digest
        by_content[identity].append(library)
    for first, *others in by_content.values():
        yield from (_duplicate(subject, first, each) for each in others if each.name != first.name)


def _duplicate(subject: Subject, first: Binary, second: Binary) -> Finding:
    original, copy = (second, first) if first.name == bare_name(second.name) else (first, second)
    fixes: tuple[FixTable, ...] = ()
    message = f"is a copy of {original.path}: loaded under both names, each has its own state"
    if original.path.startswith(f"{copy.path}.") and copy.name == bare_name(original.name):
        message += (
            "; a forwarder (a small library that loads the other) would share it, but can't be "
            "linked against"
        )
        if copy.digest == original.digest and not _is_linked_against(subject, copy):
            fixes = mends.alias(original, subject.loader.binaries)
    return Finding(Check.DUPLICATE_LIBRARY, Severity.WARNING, copy.path, message, fixes)


def _is_linked_against(subject: Subject, library: Binary) -> bool:
    """Whether bundled code needs this very name, or the wheel offers it to other builds."""
    family = re.split(r"[-_.]", suppliers.stem_of(library.name))[0]
    for_builds = (path for path in subject.members if path.endswith(_FOR_BUILDS))
    return subject.loader.is_needed(library) or any(family in path.lower() for path in for_builds)
