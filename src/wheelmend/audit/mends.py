"""The fixes that findings suggest."""

import posixpath
import re
from collections.abc import Iterable

from packaging.requirements import Requirement

from wheelmend.audit.findings import FixTable
from wheelmend.audit.scan import Binary
from wheelmend.binary.elf import forwarder
from wheelmend.binary.elf.search import bare_name

REPAIR: FixTable = {"kind": "repair"}


def on_member(kind: str, path: str, **keys: str | bool) -> FixTable:
    """A fix of one member."""
    return {"kind": kind, "path": path, **keys}


def add_requirement(requirement: Requirement) -> FixTable:
    """A fix that adds one line to METADATA."""
    return {"kind": "add-requirement", "requirement": str(requirement)}


def remove_requirement(requirement: Requirement | str) -> FixTable:
    """A fix that removes the lines with this meaning from METADATA."""
    return {"kind": "remove-requirement", "requirement": str(requirement)}


def alias(versioned: Binary, others: Iterable[Binary]) -> tuple[FixTable, ...]:
    """A forwarder with the library's bare name.

    Nothing where only a copy could be made, which would be a second library with its own state,
    or where two major versions lie side by side.
    """
    folder, bare = posixpath.dirname(versioned.path), bare_name(versioned.path)
    numbered = re.compile(re.escape(posixpath.join(folder, bare)) + r"\.(\d+)(\.\d+)*")
    majors = {match[1] for each in others if (match := numbered.fullmatch(each.path))}
    if len(majors) != 1 or versioned.architecture not in forwarder.MACHINES:
        return ()
    stems = (bare.removesuffix(".so"),)
    return ({"kind": "alias", "dir": folder or ".", "libraries": stems, "method": "forward"},)
