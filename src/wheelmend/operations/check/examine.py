"""Puts one file before the index's judge, reading no more of it than a finding depends on."""

import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from wheelmend.audit.findings import Severity
from wheelmend.errors import BadWheelError
from wheelmend.index.compare import Difference, differences
from wheelmend.index.entry import time_of
from wheelmend.index.goal import AsFound, Drop, Goal, PageSet
from wheelmend.index.read import Reader
from wheelmend.index.read_public import PublicReader
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.state import Copy, Pages
from wheelmend.installers.question import essentials
from wheelmend.operations.check.findings import REMEDIES, Finding, Waivers
from wheelmend.operations.check.subjects import Subject
from wheelmend.progress import SILENT
from wheelmend.store.base import ArchivedError
from wheelmend.threads import DIRECTORIES_AT_ONCE
from wheelmend.transaction.records import UNREAD
from wheelmend.wheel.limits import MIB
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.wheel import Wheel
from wheelmend.wheel.whole import is_whole_archive, read_through

_few_wheels_open = threading.Semaphore(DIRECTORIES_AT_ONCE)


def is_local(reader: Reader, store: str) -> bool:
    """Whether a store keeps no checksums, while reading a file there costs no request."""
    return isinstance(reader, StoreReader) and not reader.store(store).features.parts


class Evidence:
    """What is known of one wheel's bytes and METADATA.

    Until they are read, the sidecar stands in for METADATA, and a published hash for the bytes.
    """

    def __init__(self, reader: Reader, subject: Subject) -> None:
        self._reader, self._subject = reader, subject
        at, nothing = subject.location, dict.fromkeys(reader.stores, Copy())
        self.held = nothing if at.is_elsewhere else reader.copies(at.key, subject.links)
        self.wheels = {store: copy.file for store, copy in self.held.items() if copy.file}
        """By store. The primary's is first, if it has one."""
        for store in (store for store, file in self.wheels.items() if file.is_archived):
            raise ArchivedError(reader.url(store, at.key))
        self.checksums = {s: wheel.sha256 for s, wheel in self.wheels.items() if wheel.sha256}
        self.link_hashes = set(filter(None, (link.entry.sha256 for _, link in subject.links)))
        self.hashes: dict[str, str] = {}
        """Of the bytes that were read, by store."""
        sidecars = (copy.sidecar.data for copy in self.held.values() if copy.sidecar)
        self.metadata: bytes | None = next(sidecars, b"")
        """Empty while unknown. None if the wheel turned out to be unreadable."""
        self.is_opened = not subject.location.is_wheel

    @property
    def hashes_disagree(self) -> bool:
        sizes = {wheel.size for wheel in self.wheels.values()}
        return len({*self.checksums.values(), *self.link_hashes}) > 1 or len(sizes) > 1

    @property
    def may_be_overwritten(self) -> bool:
        """For `index`: whether it has no checksum, and is newer than its links say."""
        found = self._subject.goal.links
        if not (isinstance(found, AsFound) and found.generates) or self.checksums:
            return False
        told = (time_of(link.entry.upload_time) for _, link in self._subject.links)
        stored = time_of(found.uploaded)
        return any(not (each and stored and stored <= each) for each in told)

    @property
    def sidecar_is_another_wheels(self) -> bool:
        """Whether the sidecar names another project or version, or is not METADATA at all."""
        has_sidecar = any(copy.sidecar for copy in self.held.values())
        return has_sidecar and not self.is_opened and self.metadata_is_another_wheels

    @property
    def metadata_is_another_wheels(self) -> bool:
        with suppress(BadWheelError):
            fields, name = (
                MetadataFields.parse(essentials(self.metadata or b"")),
                self._subject.location.name,
            )
            project, version = ("".join(fields.values(each)[:1]) for each in ("Name", "Version"))
            return not (name.has_project(project) and name.has_version(version))
        return True

    def read_bytes(self, *, doubt_checksums: bool = False) -> None:
        """Hashes the first copy, and each other one that has no checksum or is doubted."""
        for position, (store, wheel) in enumerate(self.wheels.items()):
            is_trusted = wheel.native_sha256 or (position and wheel.sha256)
            if store not in self.hashes and (doubt_checksums or not is_trusted):
                # A line for each small wheel would bury the log.
                reporter = self._reader.site.reporter if wheel.size > 100 * MIB else SILENT
                with _few_wheels_open:
                    self.hashes[store] = self._reader.rehash(
                        store, wheel, self._subject.links, reporter
                    )

    def _wheel(self) -> Wheel:
        store, revision = next(iter(self.wheels.items()))
        return Wheel(
            self._reader.open(store, revision, self._subject.links), self._subject.location.name
        )

    def read_metadata(self) -> None:
        if self.wheels and not self.is_opened:
            self.is_opened, self.metadata = True, None
            with _few_wheels_open, suppress(BadWheelError):
                wheel = self._wheel()
                if self._subject.goal.generates and not (self._subject.links or self.checksums):
                    read_through(wheel)  # It was copied in by hand, and is about to be listed.
                self.metadata = wheel.core_metadata()

    def sha256(self, store: str) -> str:
        """The best that is known of one store's copy."""
        known = (*self.hashes.values(), *self.checksums.values(), *self.link_hashes, UNREAD)
        return self.hashes.get(store) or self.checksums.get(store) or known[0]

    def copies(self, *, as_published: bool = False) -> dict[str, Copy]:
        """Each store's copy, with the hash and METADATA that are known, for `differences`.

        With `as_published`, a checksum counts even where the bytes refute it.
        """

        def filled(store: str, copy: Copy) -> Copy:
            sha256 = (self.checksums.get(store) if as_published else None) or self.sha256(store)
            return replace(
                copy, sha256=sha256, metadata=self.metadata, true_sha256=self.hashes.get(store)
            )

        return {s: filled(s, copy) if copy.file else copy for s, copy in self.held.items()}

    def primary_is_vouched_for(self) -> bool:
        """Whether the primary's bytes are the right ones, as far as anything published can tell."""
        primary = self._reader.primary
        ours, checksum = self.sha256(primary), self.checksums.get(primary)
        rivals = set(map(self.sha256, self.wheels)) - {ours}
        if ours in self.link_hashes:
            return True
        if checksum:
            return checksum == ours and not rivals & self.link_hashes
        if rivals:
            return False
        if not self.link_hashes or ours in self.checksums.values():
            return True
        # A folder has no checksum to ask. A wheel that is whole was rebuilt, and not damaged.
        is_indexed = self._subject.goal.generates and self._subject.location.is_wheel
        return (is_indexed or is_local(self._reader, primary)) and self._is_whole()

    def _is_whole(self) -> bool:
        if not self._subject.location.is_wheel:
            return is_whole_archive(
                self._reader.url(self._reader.primary, self._subject.location.key)
            )
        with _few_wheels_open, suppress(BadWheelError):
            read_through(self._wheel(), against_record=True)
            return True
        return False


_ABOUT_METADATA = ("sidecar-wrong", "link-metadata-wrong", "link-python-wrong")
_ABOUT_HASHES = ("link-hash-wrong", "wheel-differs", "checksum-wrong")
_BEYOND_FIX = ("wheel-unreadable", "link-python-narrower", "link-repeated", "metadata-differs")
_UNCLEAR = "; wheelmend can't tell which hash is right"
_DECIDE = (
    "Find out which bytes are right, and upload them to the primary with their checksum. If the "
    "primary already has them, correct the checksum with `wheelmend repackage --accept-sha256`, "
    "or the links with `wheelmend refresh`. Then run `wheelmend check --fix`."
)


@dataclass(frozen=True)
class Options:
    """How `check` looks, and what `--fix` may do."""

    waivers: Waivers
    rehash: bool = False
    overwrite_release: bool = False
    resolves: bool = True
    like: Version | None = None
    """The release to compare with, in place of the one before."""
    cache: Path | None = None


class Examination:
    """Finds the faults of one wheel. It reads the wheel only if a finding depends on that."""

    def __init__(self, reader: Reader, options: Options, subject: Subject, pages: Pages) -> None:
        self._site, self._reader = reader.site, reader
        self._options, self.subject = options, subject
        self._pages = {key: pages.get(key, {}) for key in subject.goal.pages.keys}
        if isinstance(reader, StoreReader) and subject.goal.pages.above:
            lists = Goal(subject.location, PageSet(above=subject.goal.pages.above))
            self._pages |= reader.pages_of([lists], reader.stores, anew=False)
        self.primary, self.evidence = reader.primary, Evidence(reader, subject)
        self.goal = subject.goal
        # A file that no store has loses its links.
        if not (self.evidence.wheels or subject.location.is_elsewhere):
            self.goal = replace(self.goal, links=Drop(), removed=True)
        self._read_what_is_in_doubt()
        self.findings = self._judged()
        checks = {each.check for each in self.findings}
        is_in_doubt = checks.intersection((*_ABOUT_METADATA, *_ABOUT_HASHES, "provenance-wrong"))
        if is_in_doubt or (checks and self.goal.generates):
            self.look_closer(at_bytes="provenance-wrong" in checks)

    def _read_what_is_in_doubt(self) -> None:
        evidence, reader, rehash = self.evidence, self._reader, self._options.rehash
        if rehash or all(is_local(reader, store) for store in reader.stores):
            evidence.read_bytes(doubt_checksums=rehash)
            evidence.read_metadata()
        elif evidence.hashes_disagree or evidence.may_be_overwritten:
            evidence.read_bytes()
        states_python = any(link.entry.requires_python for _, link in self.subject.links)
        if evidence.sidecar_is_another_wheels or (states_python and not evidence.metadata):
            evidence.read_metadata()

    def look_closer(self, *, at_bytes: bool = False) -> None:
        """Judges again, by the wheel's own METADATA."""
        if at_bytes:
            self.evidence.read_bytes()
        self.evidence.read_metadata()
        self.findings = self._judged()

    def differences(self, copies: dict[str, Copy], goal: Goal) -> list[Difference]:
        """What would be wrong with the index if the stores held these copies."""
        state = self._reader.snapshot(self._reader.stores, self._pages, {goal.location.key: copies})
        return differences(state, [goal])

    def _judged(self) -> list[Finding]:
        evidence, wheel = self.evidence, self.goal
        found = self.differences(evidence.copies(), wheel)
        is_clear = self.primary not in evidence.wheels or evidence.primary_is_vouched_for()
        if refuted := {
            s for s, sha256 in evidence.checksums.items() if sha256 != evidence.sha256(s)
        }:
            published = self.differences(evidence.copies(as_published=True), wheel)
            found = [d for d in found if not (d.check == "wheel-differs" and d.store in refuted)]
            found = found if is_clear else [d for d in found if d.check != "link-hash-wrong"]
            found += [d for d in published if d.store in refuted and d.check in _ABOUT_HASHES[1:]]
        kept = map(self._finding, filter(self._counts, found))
        findings = list(dict.fromkeys(kept))
        findings += self._of_metadata()
        if obstacle := self._obstacle(is_clear):
            return [
                replace(
                    each,
                    message=each.message
                    + _UNCLEAR * (each.check in _ABOUT_HASHES and not is_clear),
                    fixable=False,
                    own_remedy=obstacle if each.fixable else each.own_remedy,
                )
                for each in findings
            ]
        return self._without_forbidden_overwrite(findings)

    def _of_metadata(self) -> list[Finding]:
        evidence, at = self.evidence, self.subject.location
        is_read = at.is_wheel and evidence.is_opened and evidence.metadata
        if not (is_read and evidence.metadata_is_another_wheels):
            return []
        problem = "has METADATA with another name or version, so pip refuses it"
        return [self._about("metadata-differs", Severity.ERROR, self.primary, at.key, problem)]

    def _counts(self, difference: Difference) -> bool:
        check, store, wheels = difference.check, difference.store, self.evidence.wheels
        if check == "sidecar-missing" and difference.severity == "note":
            is_served = store != self.primary and self.evidence.held[self.primary].sidecar
            return isinstance(self._reader, StoreReader) and not is_served
        if check == "wheel-unreadable":
            return store == next(iter(wheels))
        # A wheel that one store has is missing from the others, and is not dead or orphaned.
        is_gone = check in ("link-dead", "sidecar-orphaned")
        return not wheels if is_gone else check not in ("link-unchecked", "unlisted")

    def _finding(self, difference: Difference) -> Finding:
        """Some severities are released, and are not those that `verify` gives."""
        check, store = difference.check, difference.store
        severity, message = Severity(difference.severity), difference.problem
        if check == "sidecar-orphaned":
            severity, message = Severity.WARNING, "is left over from a wheel that is gone"
        elif check == "link-time-missing":
            severity = Severity.WARNING
        elif check == "link-missing" and difference.key in self.subject.new_pages:
            check, message = self.subject.new_pages[difference.key]
        elif check == "link-dead" and self._is_forbidden:
            message = message.replace("is gone", "is forbidden (HTTP 403), or gone")
        elif check == "checksum-missing" and store == self.primary:
            severity = Severity.ERROR
        elif check == "wheel-missing":
            leading = (link.destination for _, link in self.subject.links if link.destination)
            is_linked = any(each.store == store for each in leading)
            severity = Severity.ERROR if is_linked else Severity.WARNING
            message += ", and links lead to it" if is_linked else ", though no link leads to it"
        return self._about(
            check, severity, store, difference.key, message.replace(UNREAD, "unknown")
        )

    @property
    def _is_forbidden(self) -> bool:
        reader = self._reader
        return isinstance(reader, PublicReader) and self.subject.location.key in reader.forbidden

    def _about(self, check: str, severity: Severity, store: str, key: str, message: str) -> Finding:
        about = (self.subject.location.key, key, self.subject.location.file.project)
        return Finding(
            check, severity, self._reader.url(store, key), message, about, check not in _BEYOND_FIX
        )

    def _obstacle(self, is_clear: bool) -> str:
        """What has to be done before `--fix` can touch this wheel."""
        wheels = self.evidence.wheels
        if wheels and self.primary not in wheels:
            return (
                f"Only {' and '.join(map(str.upper, wheels))} has the wheel. Upload it to the "
                "primary, or delete the remaining copy; then run `wheelmend check --fix`."
            )
        if self.evidence.metadata is None:
            return "Upload a readable wheel to the primary, then run `wheelmend check --fix`."
        if not self.subject.links and self._of_metadata():
            return REMEDIES["metadata-differs"]
        return "" if is_clear else _DECIDE

    def overwrites(self, finding: Finding) -> bool:
        """Whether mending it writes the primary's wheel."""
        where = self._reader.url(self.primary, self.subject.location.key)
        return finding.check.startswith("checksum-") and finding.where == where

    def _without_forbidden_overwrite(self, findings: list[Finding]) -> list[Finding]:
        channel = self._site.channel(self.subject.location.channel)
        if self._options.overwrite_release or not channel.settings.immutable:
            return findings
        remedy = (
            f"Storing the checksum overwrites a wheel of the immutable {channel.name} channel, "
            "which hides it from `uv --exclude-newer` with an earlier date. Allow that with "
            "`wheelmend check --fix --overwrite-release`."
        )
        # Nothing may be rewritten to agree with a checksum that stays wrong.
        blocks_all = any(f.check == "checksum-wrong" and self.overwrites(f) for f in findings)
        return [
            replace(each, fixable=False, own_remedy=remedy)
            if blocks_all or self.overwrites(each)
            else each
            for each in findings
        ]
