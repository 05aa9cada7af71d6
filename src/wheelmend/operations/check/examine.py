"""Puts one wheel before the index's judge, and turns its differences into findings."""

from dataclasses import dataclass, replace

from wheelmend.audit.findings import Severity
from wheelmend.index.compare import Difference, differences
from wheelmend.index.goal import Drop, Goal, PageSet
from wheelmend.index.read import Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.state import Copy, Pages
from wheelmend.operations.check.evidence import UNREAD, Evidence, is_local
from wheelmend.operations.check.findings import Finding, Waivers
from wheelmend.operations.check.subjects import Subject

_ABOUT_METADATA = ("sidecar-wrong", "link-metadata-wrong", "link-python-wrong")
_ABOUT_HASHES = ("link-hash-wrong", "wheel-differs", "checksum-wrong")
_BEYOND_FIX = ("wheel-unreadable", "link-python-narrower", "link-repeated")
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


class Examination:
    """Finds the faults of one wheel. It reads the wheel only if a finding depends on that."""

    def __init__(self, reader: Reader, options: Options, subject: Subject, pages: Pages) -> None:
        self._site, self._reader, self._options, self.subject = (
            reader.site,
            reader,
            options,
            subject,
        )
        self._pages = {key: pages[key] for key in subject.goal.pages.keys}
        if isinstance(reader, StoreReader) and subject.goal.pages.above:
            lists = Goal(subject.location, PageSet(above=subject.goal.pages.above))
            self._pages |= reader.pages_of([lists], reader.stores, anew=False)
        self.primary, self.evidence = reader.primary, Evidence(reader, subject)
        evidence, self.goal = self.evidence, subject.goal
        if not evidence.wheels:  # A file that no store has loses its links.
            self.goal = replace(self.goal, links=Drop(), removed=True)
        if options.rehash or all(is_local(reader, store) for store in reader.stores):
            evidence.read_bytes(doubt_checksums=options.rehash)
            evidence.read_metadata()
        elif evidence.hashes_disagree:
            evidence.read_bytes()
        states_python = any(link.entry.requires_python for _, link in subject.links)
        if evidence.sidecar_is_another_wheels or (states_python and not evidence.metadata):
            evidence.read_metadata()
        self.findings = self._judged()
        if any(each.check in (*_ABOUT_METADATA, *_ABOUT_HASHES) for each in self.findings):
            self.look_closer()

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
        """The severities of these three are released, and are not those that `verify` gives."""
        check, store = difference.check, difference.store
        severity, message = Severity(difference.severity), difference.problem
        if check == "sidecar-orphaned":
            severity, message = Severity.WARNING, "is left over from a wheel that is gone"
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
