"""The files that a channel has, and what each requires."""

import threading
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from wheelmend.errors import BadWheelError, NoMatchError, StoreError
from wheelmend.index.entry import Entry, time_of
from wheelmend.index.selection import ALL_VARIANTS, Selection
from wheelmend.installers.question import essentials, parsed
from wheelmend.operations.check.listed import ListedReader
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.check.subjects import Subjects, all_projects
from wheelmend.site.channel import Location
from wheelmend.threads import DIRECTORIES_AT_ONCE, Once, in_parallel
from wheelmend.transaction.history import History
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.name import public_of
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
    shown_on: frozenset[str]
    """The variants whose pages link to it."""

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
        self.files = [file for its in in_parallel(self._read, names, 2) for file in its]
        self.releases = defaultdict[Release, list[File]](list)
        for file in self.files:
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
            shown_on = frozenset(project.project.places[p.key][0].variant for p, _ in links)
            found += [File(at, variants, entry, time, shown_on)] * bool(stamp or at.is_elsewhere)
        return found

    def by_index(self) -> list[list[Release]]:
        """The releases of each project and variant, the newest first."""
        found = defaultdict[tuple[str, str], list[Release]](list)
        for release in sorted(self.releases, reverse=True):
            found[release[:2]].append(release)
        return list(found.values())

    def holds(self, release: Release) -> bool:
        """Whether any of its files is in the store."""
        return not all(each.at.is_elsewhere for each in self.releases[release])

    def files_of(self, releases: set[Release]) -> list[File]:
        """A file stays while any variant keeps it. Links to other hosts go only by name."""
        scope, named = self._scope, self._scope.projects or ()
        return [
            file
            for file in self.files
            if releases.issuperset(file.releases) and file.at.channel == scope.channel.name
            if all(scope.selecting(file.at, each) for each in file.variants)
            if file.at.file.project in named or not file.at.is_elsewhere
        ]

    def counts(self, file: File) -> bool:
        """A project that is only linked to may have thousands of wheels, on a slow host."""
        if not file.at.is_elsewhere or file.at.file.project in (self._scope.projects or ()):
            return True
        newest = self._once("newest", lambda: {its[0] for its in self.by_index()})
        return not newest.isdisjoint(file.releases)

    def requirements(self, file: File) -> list[Requirement]:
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
