"""Puts one wheel before the index's judge, and turns its differences into findings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from wheelmend.audit.findings import Severity
from wheelmend.index.compare import Difference, differences
from wheelmend.index.goal import Add, Correct, Drop, Goal, PageSet
from wheelmend.index.state import Copy, Pages
from wheelmend.operations.check.evidence import UNREAD, Evidence
from wheelmend.operations.check.findings import Finding, Waivers
from wheelmend.operations.check.project import Subject
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.check.view import StoreView, View
from wheelmend.site import manage_v2

_ABOUT_METADATA = ("sidecar-wrong", "link-metadata-wrong", "link-python-wrong")
_ABOUT_HASHES = ("link-hash-wrong", "wheel-differs", "checksum-wrong")
_BEYOND_FIX = ("wheel-unreadable", "link-python-narrower")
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

    def __init__(
        self, scope: Scope, view: View, options: Options, subject: Subject, pages: Pages
    ) -> None:
        self._site, self._view, self._options, self.subject = scope.site, view, options, subject
        self._pages = {key: pages[key] for key in subject.pages.keys}
        if isinstance(view, StoreView) and subject.pages.above:
            lists = Goal(subject.location, PageSet(above=subject.pages.above))
            self._pages |= view.pages_of([lists], view.stores, anew=False)
        self.primary, self.evidence = view.stores[0], Evidence(view, subject)
        evidence = self.evidence
        if options.rehash or view.folders.issuperset(view.stores):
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
        state = self._view.snapshot(self._view.stores, self._pages, {goal.location.key: copies})
        return differences(state, [goal])

    def goal(self, *, may_relist: bool = True) -> Goal:
        """A file that no store has loses its links, and one that a page lacks gains one."""
        location, pages, lacking = self.subject.location, self.subject.pages, self.subject.lacking
        if not self.evidence.wheels:
            return Goal(location, pages, Drop(), removed=True)
        return Goal(location, pages, Add(lacking) if lacking and may_relist else Correct())

    def _judged(self) -> list[Finding]:
        evidence, wheel = self.evidence, self.goal()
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
        findings = list(dict.fromkeys([*kept, *self._missing_checksums()]))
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
            return isinstance(self._view, StoreView) and not is_served
        if check == "wheel-unreadable":
            return store == next(iter(wheels))
        # A wheel that one store has is missing from the others, and is not dead or orphaned.
        is_gone = check in ("link-dead", "sidecar-orphaned")
        return not wheels if is_gone else check not in ("link-unchecked", "checksum-missing")

    def _finding(self, difference: Difference) -> Finding:
        check, store = difference.check, difference.store
        severity, message = Severity(difference.severity), difference.problem
        if check == "sidecar-orphaned":
            severity, message = Severity.WARNING, "is left over from a wheel that is gone"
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
            check, severity, self._view.url(store, key), message, about, check not in _BEYOND_FIX
        )

    def _missing_checksums(self) -> Iterator[Finding]:
        """Where the channel does not say, only an indexer that reads checksums needs them."""
        pages, evidence = self.subject.pages, self.evidence
        is_needed = pages.form.hashes
        if is_needed is None and manage_v2.needs_native_checksums(self._site):
            is_needed = any(page.has_hashes for page, _ in self.subject.links)
        for store in evidence.wheels if is_needed else ():
            if store in self._view.buckets and store not in evidence.checksums:
                severity = Severity.ERROR if store == self.primary else Severity.WARNING
                key = self.subject.location.key
                yield self._about(
                    "checksum-missing", severity, store, key, "has no stored checksum"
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
        where = self._view.url(self.primary, self.subject.location.key)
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
