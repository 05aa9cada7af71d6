"""The files that a channel has, and which of them need which."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmend.errors import BadWheelError, NoMatchError, StoreError
from wheelmend.index.entry import Entry, time_of
from wheelmend.index.selection import ALL_VARIANTS, Selection
from wheelmend.installers.choice import is_pin, runs_beside
from wheelmend.installers.question import essentials, parsed
from wheelmend.operations.check.listed import ListedReader
from wheelmend.operations.check.releases import public_of
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.check.subjects import Subjects, all_projects
from wheelmend.site.channel import Location
from wheelmend.threads import DIRECTORIES_AT_ONCE, Once, in_parallel
from wheelmend.transaction.history import History
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.variant import TOP_LEVEL
from wheelmend.wheel.wheel import Wheel

_few_wheels_open = threading.Semaphore(DIRECTORIES_AT_ONCE)


class Release(NamedTuple):
    """What retention counts: one version on one variant, whatever its local labels."""

    project: str
    variant: str
    version: Version


@dataclass(frozen=True, slots=True)
class File:
    """One that is in the store, or is linked to on another host."""

    at: Location
    variants: tuple[str, ...]
    entry: Entry | None
    """None if it has no link."""
    time: datetime | None

    @property
    def releases(self) -> list[Release]:
        project, version, _ = self.at.file
        return [Release(project, each, public_of(version)) for each in self.variants]

    @property
    def is_offered(self) -> bool:
        return self.entry is not None and self.entry.yanked is None


class Stock:
    """All its files, since a wheel of any project may need one that is to go."""

    def __init__(self, scope: Scope, history: History) -> None:
        self._scope, self._history, self._once = scope, history, Once()
        whole = replace(scope, selections=[Selection(scope.channel.name, variants=(ALL_VARIANTS,))])
        self._whole, self._reader = whole, ListedReader(whole, is_thorough=False)
        names = sorted(all_projects(whole, self._reader, history)[0])
        self._files = [file for its in in_parallel(self._read, names, 2) for file in its]
        self.releases = defaultdict[Release, list[File]](list)
        for file in self._files:
            for release in file.releases:
                self.releases[release].append(file)
        for name in sorted((scope.projects or set()) - {each.project for each in self.releases}):
            raise NoMatchError(
                f"The {scope.channel.name} channel has no file of {name}.",
                "Check --package and --channel.",
            )
        variants = {each.variant.lower() for each in self.releases}
        for name in sorted(set(scope.named_variants) - variants):
            scope.site.reporter.warn(f"The variant {name} has no file.")

    def _read(self, name: str) -> list[File]:
        project = Subjects(self._whole, self._reader, self._history, name)
        for finding in project.unreadable():
            raise StoreError(f"Nothing goes. {finding.message}", finding.remedy)
        found = []
        for at, variants, links in project.files(of_any_kind=True):
            stamp, entries = self._reader.stamp(at.key), [link.entry for _, link in links]
            stored = datetime.fromtimestamp(stamp[1], UTC) if stamp else None
            time = max(filter(None, (time_of(e.upload_time) for e in entries)), default=stored)
            entry = max(entries, key=lambda each: each.yanked is not None, default=None)
            found += [File(at, variants, entry, time)] * bool(stamp or at.is_elsewhere)
        return found

    def by_index(self) -> list[list[Release]]:
        """The releases of each project and variant, the newest first."""
        found = defaultdict[tuple[str, str], list[Release]](list)
        for release in sorted(self.releases, reverse=True):
            found[release[:2]].append(release)
        return list(found.values())

    def files_of(self, releases: set[Release]) -> list[File]:
        """A file stays while any variant keeps it. Links to other hosts go only by name."""
        scope, named = self._scope, self._scope.projects or ()
        return [
            file
            for file in self._files
            if releases.issuperset(file.releases) and file.at.channel == scope.channel.name
            if all(scope.selecting(file.at, each) for each in file.variants)
            if file.at.file.project in named or not file.at.is_elsewhere
        ]

    def needed(self, going: list[File]) -> Iterator[tuple[Release, str]]:
        """For each requirement that the files which stay would not meet: the newest that does."""
        keys, projects = {each.at.key for each in going}, {each.at.file.project for each in going}
        by_project = defaultdict[str, list[File]](list)
        for each in sorted(self._files, key=lambda each: each.at.file.version, reverse=True):
            by_project[each.at.file.project] += [each] * bool(each.entry)
        for (requirement, _, variant), user in self._asked_for(projects, keys).items():
            files = by_project[canonicalize_name(requirement.name)]
            seen = (each for each in files if self._is_seen(each, variant))
            for file in _irreplaceable([f for f in seen if _meets(f, requirement, user)], keys):
                yield from ((each, f"{user.at.filename} needs it") for each in file.releases)

    def _asked_for(
        self, projects: set[str], going: set[str]
    ) -> dict[tuple[Requirement, object, str], File]:
        """One wheel that stays for each requirement on these projects, set of tags and variant."""
        wheels = (each for each in self._files if each.entry and each.at.is_wheel)
        staying = (each for each in wheels if each.at.key not in going and self._counts(each))
        users = [each for each in staying if projects - {each.at.file.project}]
        return {
            (requirement, _tags(user), variant): user
            for user, its in zip(users, in_parallel(self._requirements, users), strict=True)
            for requirement in its
            if canonicalize_name(requirement.name) in projects - {user.at.file.project}
            for variant in user.variants
        }

    def _counts(self, file: File) -> bool:
        """A project that is only linked to may have thousands of wheels, on a slow host."""
        if not file.at.is_elsewhere or file.at.file.project in (self._scope.projects or ()):
            return True
        newest = self._once("newest", lambda: {its[0] for its in self.by_index()})
        return not newest.isdisjoint(file.releases)

    def _is_seen(self, file: File, variant: str) -> bool:
        """The top level may show every variant's files, and its own may be shown everywhere."""
        return TOP_LEVEL in (variant, *file.variants) or variant in file.variants

    def _requirements(self, file: File) -> list[Requirement]:
        """Those of every extra and system. Wheels with equal sidecars are read only once."""
        assert file.entry is not None
        at, is_announced = file.at, file.entry.metadata_hashes and not file.at.is_elsewhere
        etag = self._reader.etags((at.sidecar_key,))[0] if is_announced else None

        def read() -> list[Requirement]:
            sidecar = self._reader.get(at.sidecar_key, self._reader.primary) if etag else None
            fields = MetadataFields.parse(
                essentials(sidecar.data if sidecar else self._metadata(file))
            )
            return list(filter(None, map(parsed, fields.values("Requires-Dist"))))

        try:
            return self._once(etag or at.key, read)
        except (BadWheelError, NoMatchError, StoreError) as error:
            raise type(error)(
                f"Nothing goes, since what {at.key} needs can't be read. {error.cause}",
                f"{error.remedy} Or withdraw that wheel first, with --remove.",
            ) from None

    def _metadata(self, file: File) -> bytes:
        with _few_wheels_open:
            if not (found := self._reader.lookup(file.at)):
                raise NoMatchError("It has just been removed.", "Run the same command again.")
            return Wheel(found.open(), file.at.name).core_metadata()


def _meets(file: File, requirement: Requirement, user: File) -> bool:
    assert file.entry is not None
    return (
        (file.is_offered or is_pin(requirement))
        and requirement.specifier.contains(file.at.file.version, prereleases=True)
        and (
            runs_beside(user.at.name, file.entry)
            if file.at.is_wheel
            else file.at.file.kind == "sdist"
        )
    )


def _irreplaceable(fitting: list[File], going: set[str]) -> Iterator[File]:
    """The newest that is to go, and that no file which stays can stand in for.

    A pre-release stands in for no final one, and an sdist for no wheel.
    """
    staying = {
        (e.at.file.kind, _tags(e), _is_final(e)): e for e in fitting if e.at.key not in going
    }

    def stands_in(other: File, file: File) -> bool:
        if _is_final(file) and not _is_final(other):
            return False
        if not (file.at.is_wheel and other.at.is_wheel):
            return not file.at.is_wheel
        assert other.entry is not None
        return runs_beside(file.at.name, other.entry)

    for file in (each for each in fitting if each.at.key in going):
        if not any(stands_in(other, file) for other in staying.values()):
            yield file
            return


def _tags(file: File) -> object:
    return file.at.name.tags if file.at.is_wheel else None


def _is_final(file: File) -> bool:
    return not file.at.file.version.is_prerelease
