"""Finds the requirements that nothing on the same index satisfies.

With --index-url, an installer has nowhere else to look. It then fails, or falls back to an old
version without a word. But many an index leaves its dependencies to PyPI, so a project that an
index lacks altogether is a warning only if the index has most of the others.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmend.audit.findings import Severity, some
from wheelmend.audit.requirements import always_in_force
from wheelmend.errors import BadWheelError
from wheelmend.index.entry import Entry
from wheelmend.index.read import Reader
from wheelmend.installers.choice import runs_beside
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.check.subjects import pages_of
from wheelmend.site.file_name import file_name
from wheelmend.threads import DIRECTORIES_AT_ONCE, in_parallel
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import TOP_LEVEL

Offers = dict[Version, list[Entry | None]]
"""The files of one project on one index. None is a source distribution."""


class Need(NamedTuple):
    """One requirement of the wheels with one interpreter and platform."""

    variant: str
    project: str
    line: str
    interpreter: str
    platform: str
    is_current: bool
    """Whether it is of the project's newest version there, or of one that was asked for."""


Needs = dict[Need, tuple[WheelName, str]]
"""Each with a wheel that has it, and that wheel's key."""


def lines_of(metadata: bytes, name: WheelName) -> tuple[str, ...]:
    """The requirements that hold wherever the wheel is installed, without extras."""
    with suppress(BadWheelError):
        lines = MetadataFields.parse(metadata).values("Requires-Dist")
        tags = replace(name, distribution="any", version="0", build="")
        return tuple(sys.intern(each) for each in lines if _applies(each, tags))
    return ()


_parsed = lru_cache(maxsize=4096)(Requirement)


@lru_cache(maxsize=16384)
def _applies(line: str, tags: WheelName) -> bool:
    with suppress(ValueError, RecursionError):  # A malformed line is for `audit` to name.
        return not _parsed(line).url and always_in_force(_parsed(line), tags)
    return False


def _offers(scope: Scope, reader: Reader, project: str) -> dict[str, Offers]:
    """By variant. Links that lead off the site count."""
    by_variant: dict[str, Offers] = defaultdict(lambda: defaultdict(list))
    pages = pages_of(scope, reader, project)
    for page in (each for each in pages.each_page() if each.store == reader.primary):
        offers = by_variant[pages.places[page.key][0].variant]
        for link in page.by_project.get(project, ()):
            if (name := file_name(link.entry.filename)) and name.kind in ("wheel", "sdist"):
                offers[name.version].append(link.entry if name.kind == "wheel" else None)
    return by_variant


def _index_of(scope: Scope, variant: str) -> str:
    return variant if scope.channel.has_variant_pages else TOP_LEVEL


def _unmet(scope: Scope, needs: Needs, by_variant: dict[str, Offers]) -> dict[Need, str]:
    """Each with what the index has in its place, which is empty if it lacks the project."""
    unmet = {}
    matching: dict[tuple[str, str], list[Entry | None]] = {}
    for need in needs:
        offers = by_variant.get(_index_of(scope, need.variant), {})
        if (need.variant, need.line) not in matching:
            versions = _parsed(need.line).specifier.filter(offers, prereleases=True)
            matching[need.variant, need.line] = [file for each in versions for file in offers[each]]
        if not (files := matching[need.variant, need.line]):
            newest = some(map(str, sorted(offers, reverse=True)), 3)
            unmet[need] = f"only {newest}" if offers else ""
        elif not any(file is None or runs_beside(needs[need][0], file) for file in files):
            unmet[need] = "it only for other Pythons or platforms"
    return unmet


def unsatisfied(scope: Scope, reader: Reader, needs: Needs) -> Iterator[Finding]:
    """One finding for each project on an index, and each project that it requires."""
    by_required: dict[str, Needs] = defaultdict(dict)
    for need in sorted(needs):
        by_required[canonicalize_name(_parsed(need.line).name)][need] = needs[need]
    results = in_parallel(
        lambda project: _unmet(scope, by_required[project], _offers(scope, reader, project)),
        by_required,
        DIRECTORIES_AT_ONCE,
    )
    required: dict[str, set[str]] = defaultdict(set)
    absent: dict[str, set[str]] = defaultdict(set)
    groups: dict[tuple[str, str, str], list[tuple[Need, str]]] = defaultdict(list)
    for (project, alike), unmet in zip(by_required.items(), results, strict=True):
        for need in alike:
            required[need.variant].add(project)
        for need, instead in unmet.items():
            groups[need.variant, need.project, project].append((need, instead))
            absent[need.variant].update([] if instead else [project])

    left_to_pypi: set[tuple[str, str]] = set()
    for (variant, project, wanted), found in groups.items():
        need, instead = max(
            found, key=lambda each: (each[0].is_current, needs[each[0]][0].parsed_version)
        )
        (name, key), requirement = needs[need], _parsed(need.line)
        is_certain = instead or any("+" in each.version for each in requirement.specifier)
        if not is_certain and 2 * len(absent[variant]) > len(required[variant]):
            left_to_pypi.add((project, wanted))
            continue
        severity = Severity.ERROR if is_certain and need.is_current else Severity.WARNING
        if name.parsed_version.is_devrelease and not need.is_current:
            severity = Severity.NOTE  # Indexers prune what old nightlies need.
        has = f"has {instead}" if instead else f"has no {wanted}"
        message = f"requires {requirement.name}{requirement.specifier}, but its index {has}"
        where = reader.url(reader.primary, key)
        yield Finding("requirement-unsatisfied", severity, where, message, (key, project, wanted))
    if left_to_pypi:
        projects, lacking = (sorted(set(each)) for each in zip(*left_to_pypi, strict=True))
        yield Finding(
            "requirement-unsatisfied",
            Severity.NOTE,
            reader.url(reader.primary, min(page.root for page in scope.channel.pages)),
            f"leaves {some(lacking, 20)} to PyPI, for {some(projects)}",
            own_remedy="No action is needed if users add this index with --extra-index-url or "
            "--find-links.",
        )
