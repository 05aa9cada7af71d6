"""The search path that an ELF file ought to have."""

import re
from collections.abc import Iterable, Iterator

from wheelmend.audit import mends, suppliers
from wheelmend.audit.findings import FixTable
from wheelmend.audit.scan import Binary
from wheelmend.audit.subject import Subject
from wheelmend.binary.elf.search import bare_name, entry_leading_to, folder_named_by, is_portable

# What is left of `$ORIGIN` after one round of quoting too many or too few, in make or a shell.
_GARBLED_ORIGIN = re.compile(r"""^[\\$'"]*\{?O?RIGIN\}?['"]*(?=/|$)""")


def only_copy(subject: Subject, name: str) -> Binary | None:
    """The bundled library of this name, unless the wheel has several that differ."""
    bundled = subject.loader.by_name.get(name, [])
    return bundled[0] if len({each.digest for each in bundled}) == 1 else None


def unplaced(subject: Subject, binary: Binary) -> list[str]:
    """The libraries that the binary may owe to the entries of its path that lead out of the wheel.

    While there are any, dropping those entries would hide the fault, or cause one.
    """
    loader, host = subject.loader, subject.host(binary)
    # An RPATH also serves the libraries further down.
    served = loader.alone(binary).folders if binary.dynamic.runpath is None else [binary]
    names = [
        name
        for user in served
        for name in user.dynamic.needed
        if not (host.supplies(name) or only_copy(subject, name) or loader.provider(user, name))
        and not suppliers.folder_in_dependency(name, subject.requirements)
    ]
    opened = sorted(each.name for each in binary.mentions if each.alone)
    return names + [
        name
        for name in opened
        if name.startswith("lib") and bare_name(name) not in loader.bare_names
        if not host.supplies(name) and not suppliers.host_part_bringing(name)
    ]


def with_path_to(
    subject: Subject, binary: Binary, target: Binary, fixes: tuple[FixTable, ...]
) -> tuple[FixTable, ...]:
    """The fixes, and a path to the target if the binary lacks one. Nothing if no path would do."""
    if not fixes or subject.loader.reaches(binary, target):
        return fixes
    path = reaching(subject, binary, [target])
    return fixes + path if path else ()


def reaching(
    subject: Subject, binary: Binary, targets: Iterable[Binary] = ()
) -> tuple[FixTable, ...]:
    """A `set-rpath` fix that leads to the targets and to each library of known place that it uses.

    All suggestions for one binary start from the same entries, so none undoes another. There is
    no fix where no entry can name one of the folders.
    """
    is_unsure = bool(unplaced(subject, binary))
    entries = []
    for entry in binary.dynamic.search_path:
        meant = _GARBLED_ORIGIN.sub("$ORIGIN", entry)
        folder = folder_named_by(meant, binary.path)
        if folder_named_by(entry, binary.path) or (is_unsure and entry.startswith("/")):
            entries.append(entry)
        elif folder and (is_unsure or folder in subject.loader.occupied):
            entries.append(meant)
    folders = {folder_named_by(entry, binary.path) for entry in entries}
    for path in (*_needed_paths(subject, binary), *(target.path for target in targets)):
        entry = entry_leading_to(path, binary.path)
        if folder_named_by(entry, binary.path) in folders:
            continue
        if not is_portable(entry, path, binary.path):
            return ()
        entries.append(entry)
    return (mends.on_member("set-rpath", binary.path, rpath=":".join(dict.fromkeys(entries))),)


def _needed_paths(subject: Subject, binary: Binary) -> Iterator[str]:
    loader, host = subject.loader, subject.host(binary)
    for name in binary.dynamic.needed:
        if host.supplies(name) or "/" in name:
            continue
        if bundled := loader.provider(binary, name) or only_copy(subject, name):
            yield bundled.path
        elif folder := suppliers.folder_in_dependency(name, subject.requirements):
            yield f"{folder}/{name}"
    for name in sorted(each.name for each in binary.mentions if each.alone):
        if (opened := only_copy(subject, name)) and not loader.provider(binary, name):
            yield opened.path
