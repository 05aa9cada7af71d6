"""The change that mends one wheel's findings, with all that its rollback needs."""

from dataclasses import dataclass, replace

from wheelmend.index.differences import PageCure, SidecarCure
from wheelmend.index.entry import Entry
from wheelmend.index.expectation import Expectation, IndexState
from wheelmend.index.snapshot import Copy
from wheelmend.operations.check.evidence import UNREAD
from wheelmend.operations.check.examine import Examination
from wheelmend.operations.check.findings import Finding, Waivers
from wheelmend.operations.check.view import View
from wheelmend.store.base import Document, Revision, etag_of
from wheelmend.transaction.changes import Change, CopyOf, MirrorState
from wheelmend.wheel.status import Status

_MIRROR_STATES = {
    "wheel-missing": MirrorState.MISSING,
    "wheel-differs": MirrorState.DIFFERS,
    "checksum-missing": MirrorState.DIFFERS,
    "checksum-wrong": MirrorState.CORRUPT,
}


@dataclass(frozen=True)
class Mend:
    """One change, and what it costs."""

    change: Change
    size: int
    mirror_copies: int
    corrects_checksum: bool


def _wanted(examination: Examination, waivers: Waivers) -> list[Finding]:
    fixable = [each for each in examination.findings if each.fixable]
    wanted = [each for each in fixable if not waivers.cover(each)]
    # Links are never rewritten to agree with a checksum that stays wrong.
    wrong = (each for each in fixable if each.check == "checksum-wrong" and each not in wanted)
    return [] if any(map(examination.overwrites, wrong)) else wanted


def mend_for(
    view: View, examination: Examination, waivers: Waivers, *, for_real: bool
) -> Mend | None:
    """The change that mends one wheel, if any.

    With `for_real`, it first reads whatever the run will read, so that no surprise stops the run
    halfway.
    """
    evidence, subject, primary = examination.evidence, examination.subject, examination.primary
    if for_real and (wanted := _wanted(examination, waivers)):
        is_copied = any(each.check in _MIRROR_STATES for each in wanted)
        examination.look_closer(
            at_bytes=is_copied or evidence.checksums.keys() != evidence.wheels.keys()
        )
    if not (wanted := _wanted(examination, waivers)):
        return None

    live, location = evidence.wheels.get(primary), subject.location
    sha256 = evidence.sha256(primary) if live and evidence.sha256(primary) != UNREAD else None
    checks = {each.check for each in wanted}
    overwrites = any(map(examination.overwrites, wanted))
    mirrors = {}
    for mirror in view.stores[1:] if live else ():
        where = view.url(mirror, location.key)
        states = [_MIRROR_STATES[each.check] for each in wanted if each.where == where]
        sound = MirrorState.SAME if mirror in evidence.wheels else MirrorState.READS_THROUGH
        mirrors[mirror] = (
            MirrorState.CORRUPT if MirrorState.CORRUPT in states else [*states, sound][0]
        )
    is_staged = overwrites or any(state.lags for state in mirrors.values())
    # Staging gives the wheel to every mirror that does not publish its checksum.
    copied = [
        m for m, state in mirrors.items() if state.lags or evidence.checksums.get(m) != sha256
    ]
    copied = copied if is_staged else []

    owns_links = bool(checks & {"link-missing", "link-dead", "sidecar-orphaned"})
    expected = Expectation(location, subject.pages, removed=not live, owns_links=owns_links)
    before = _index_before(examination, expected, copied)
    rewritten = (
        (page, link)
        for page, link in subject.links
        if page.key in before.entries.get(page.store, ())
    )
    change = Change(
        location,
        Status.ALREADY_FIXED if is_staged and not overwrites else Status.WOULD_FIX,
        CopyOf(location, etag_of(live), sha256) if is_staged else None,
        tuple(f"mend {check}" for check in sorted(checks)),
        etag=etag_of(live),
        sha256=sha256,
        replaces=live is not None,
        mirrors=mirrors,
        pages=subject.pages.with_spellings(rewritten),
        owns_links=owns_links,
        index_before=before,
    )
    corrects = overwrites and primary in evidence.checksums
    return Mend(change, live.size if live else 0, len(copied), corrects)


def _index_before(examination: Examination, wheel: Expectation, copied: list[str]) -> IndexState:
    """Asks the judge what the run will write: sidecars once the mirrors are filled, then links."""
    copies, primary = examination.evidence.copies(), examination.primary
    for mirror in copied:
        copies[mirror] = replace(copies[primary], sidecar=copies[mirror].sidecar)
    sidecars: dict[str, bytes | None] = {}
    for each in examination.differences(copies, wheel):
        if isinstance(each.cure, SidecarCure):
            old, data = copies[each.store].sidecar, each.cure.data
            sidecars[each.store] = old.data if old else None
            copies[each.store] = _with_sidecar(copies[each.store], each.key, data)
    entries: dict[str, dict[str, tuple[Entry, ...]]] = {}
    for each in examination.differences(copies, wheel):
        if isinstance(each.cure, PageCure):
            links = examination.subject.links
            entries.setdefault(each.store, {})[each.key] = tuple(
                link.entry
                for page, link in links
                if (page.store, page.key) == (each.store, each.key)
            )
    return IndexState(etag_of(copies[primary].wheel), entries, sidecars)


def _with_sidecar(copy: Copy, key: str, data: bytes | None) -> Copy:
    if data is None:
        return replace(copy, sidecar=None)
    return replace(copy, sidecar=Document(data, Revision(key, len(data), "", native_sha256=True)))
