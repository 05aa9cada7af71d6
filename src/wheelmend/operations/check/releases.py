"""What is amiss with a project's releases as wholes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.version import Version

from wheelmend.audit.findings import Severity
from wheelmend.audit.release import Matrix, Sibling, matrix_holes
from wheelmend.index.read import Reader
from wheelmend.installers.choice import runs_on
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.check.subjects import Subject
from wheelmend.site.channel import Location
from wheelmend.spelling import counted, some
from wheelmend.wheel.name import public_of


def release_of(subject: Subject) -> Version:
    """The wheel's version without its local label, which all variants share."""
    return public_of(subject.location.file.version)


def newest_by_variant(subjects: Sequence[Subject]) -> dict[str, set[Version]]:
    """Of the releases that are not yanked."""
    offered: dict[str, set[Version]] = defaultdict(set)
    for subject in (each for each in subjects if each.is_offered):
        for variant in subject.variants:
            offered[variant].add(release_of(subject))
    return {variant: newest_of(its) for variant, its in offered.items()}


def newest_of(versions: set[Version]) -> set[Version]:
    """If that is a candidate, also the newest final one."""
    return {max(versions), max([each for each in versions if not each.is_prerelease] or versions)}


def page_of(scope: Scope, reader: Reader, variant: str, subject: Subject) -> str:
    """The URL of the page where that variant lists the wheel's project, else of the wheel."""
    values = subject.location.placeholders
    key, *_ = *scope.channel.own_pages(variant, **values), subject.location.key
    return reader.url(reader.primary, key)


def unlisted(scope: Scope, reader: Reader, subjects: Sequence[Subject]) -> Iterator[Finding]:
    """One note for each variant, about a project's wheels whose version its pages lack."""
    by_variant: dict[str, list[Subject]] = defaultdict(list)
    for subject in subjects:
        if not subject.goal.pages.own:
            by_variant[subject.location.variant].append(subject)
    for variant, alike in by_variant.items():
        names = sorted(
            (each.location.name for each in alike), key=lambda n: n.parsed_version, reverse=True
        )
        project, versions = names[0].project, some(name.version for name in names)
        message = f"does not list {project} {versions}: "
        message += f"{counted(len(alike), 'stored wheel')}, such as {names[0]}"
        yield Finding(
            "unlisted",
            Severity.NOTE,
            page_of(scope, reader, variant, alike[0]),
            message,
            (project,),
        )


def winning_builds(subjects: Sequence[Subject]) -> list[Location]:
    """The wheels on offer that no other build outranks."""
    offered = (each for each in subjects if each.is_offered)
    best = {
        (each.location.folder, replace(each.location.name, build="")): each.location
        for each in sorted(offered, key=lambda each: each.location.name.build_order)
    }
    return list(best.values())


def holes(scope: Scope, reader: Reader, subjects: Sequence[Subject]) -> Iterator[Finding]:
    """Finds the wheels that a project's releases lack. For older releases these are notes."""
    releases: dict[Version, list[Subject]] = defaultdict(list)
    for subject in subjects if scope.has_whole_releases else ():
        releases[release_of(subject)].append(subject)
    newest = max(releases, default=None)
    for version, wheels in releases.items():
        first = wheels[0]
        asking = [
            each for each in scope.selecting(first.location, first.variants[0]) if each.version
        ]
        siblings = [
            Sibling(each.location.name, variant, None)
            for each in wheels
            for variant in each.variants
        ]
        spelled = {each.variant.lower(): each.variant for each in siblings}
        variants = (
            [spelled.get(each, each) for each in scope.named_variants]
            if len(scope.selections) == len(asking) == 1
            else []
        )
        matrix = Matrix(runs_on, variants, [python for each in asking for python in each.pythons])
        severity = Severity.WARNING if asking or version == newest else Severity.NOTE
        for variant, hole in matrix_holes(siblings, matrix):
            project, where = first.location.name.project, page_of(scope, reader, variant, first)
            about = (project, f"{project}-{version}")
            yield Finding(
                "matrix-hole", severity, where, f"in {project} {version}, {hole.message}", about
            )
