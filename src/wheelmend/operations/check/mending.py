"""The change that mends one wheel's findings, with all that its rollback needs."""

import dataclasses
from dataclasses import dataclass

from msgspec.structs import replace

from wheelmend.index.compare import FormCure, PageCure, SidecarCure
from wheelmend.index.goal import AsFound, FileState, Goal, PageState
from wheelmend.index.read import Reader
from wheelmend.index.state import Copy
from wheelmend.operations.check.examine import Examination
from wheelmend.operations.check.findings import Finding, Waivers
from wheelmend.store.base import Document, Revision, etag_of
from wheelmend.transaction.changes import Change, CopyOf, MirrorState
from wheelmend.transaction.records import UNREAD
from wheelmend.wheel.status import Status

_ADDING_LINKS = ("link-missing", "page-misplaced", "dependency-unlisted")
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
    is_listed: bool


def _wanted(examination: Examination, waivers: Waivers) -> list[Finding]:
    fixable = [each for each in examination.findings if each.fixable]
    wanted = [each for each in fixable if not waivers.cover(each)]
    # Links are never rewritten to agree with a checksum that stays wrong.
    wrong = (each for each in fixable if each.check == "checksum-wrong" and each not in wanted)
    return [] if any(map(examination.overwrites, wrong)) else wanted


def mend_for(
    reader: Reader, examination: Examination, waivers: Waivers, *, for_real: bool
) -> Mend | None:
    """The change that mends one wheel, if any.

    With `for_real`, it first reads whatever the run will read, so that no surprise stops the run
    halfway.
    """
    evidence = examination.evidence
    if for_real and (wanted := _wanted(examination, waivers)):
        is_copied = any(each.check in _MIRROR_STATES for each in wanted)
        examination.look_closer(
            at_bytes=is_copied or evidence.checksums.keys() != evidence.wheels.keys()
        )
    wanted = _wanted(examination, waivers)
    return _mend(reader, examination, wanted) if wanted else None


def _mend(reader: Reader, examination: Examination, wanted: list[Finding]) -> Mend:
    evidence, subject, primary = examination.evidence, examination.subject, examination.primary
    live, location = evidence.wheels.get(primary), subject.location
    sha256 = evidence.sha256(primary) if live and evidence.sha256(primary) != UNREAD else None
    checks = {each.check for each in wanted}
    overwrites = any(map(examination.overwrites, wanted))
    mirrors = _mirror_states(reader, examination, wanted) if live else {}
    change = Change(location, Status.WOULD_FIX, mirrors=mirrors)
    copied = []
    if overwrites or any(state.lags for state in mirrors.values()):
        status = Status.WOULD_FIX if overwrites else Status.ALREADY_FIXED
        change = replace(change, status=status, content=CopyOf(location, etag_of(live), sha256))
        # Staging gives the wheel to every mirror that does not publish its checksum.
        copied = [m for m, it in mirrors.items() if it.lags or evidence.checksums.get(m) != sha256]
    goal = examination.goal
    if isinstance(goal.links, AsFound) and checks.isdisjoint(_ADDING_LINKS) and not goal.generates:
        goal = dataclasses.replace(goal, links=replace(goal.links, lacking=()))
    change = replace(
        change,
        before=replace(_faulty_parts(examination, goal, copied), sha256=sha256),
        links=goal.links,
        pages=goal.pages,
        notes=tuple(f"mend {check}" for check in sorted(checks)),
    )
    corrects = overwrites and primary in evidence.checksums
    return Mend(change, live.size if live else 0, len(copied), corrects, bool(subject.links))


def _mirror_states(
    reader: Reader, examination: Examination, wanted: list[Finding]
) -> dict[str, MirrorState]:
    def state_of(mirror: str) -> MirrorState:
        where = reader.url(mirror, examination.subject.location.key)
        states = [
            _MIRROR_STATES[f.check]
            for f in wanted
            if f.check in _MIRROR_STATES and f.where == where
        ]
        is_held = mirror in examination.evidence.wheels
        sound = MirrorState.SAME if is_held else MirrorState.READS_THROUGH
        return MirrorState.CORRUPT if MirrorState.CORRUPT in states else [*states, sound][0]

    return {mirror: state_of(mirror) for mirror in reader.stores[1:]}


def _faulty_parts(examination: Examination, goal: Goal, copied: list[str]) -> FileState:
    """What the run will write: sidecars once the mirrors are filled, then links.

    The pages are only named. Planning fills them in.
    """
    copies, primary = examination.evidence.copies(), examination.primary
    for mirror in copied:
        own = copies[mirror]
        copies[mirror] = dataclasses.replace(
            copies[primary], sidecar=own.sidecar, record=own.record
        )
    sidecars, records = dict[str, bytes | None](), dict[str, bytes | None]()
    for each in examination.differences(copies, goal):
        if each.key == goal.location.record_key:
            records[each.store] = held.data if (held := copies[each.store].record) else None
        elif isinstance(each.cure, SidecarCure):
            old, data = copies[each.store].sidecar, each.cure.data
            sidecars[each.store] = old.data if old else None
            copies[each.store] = _with_sidecar(copies[each.store], each.key, data)
    found = examination.differences(copies, goal)
    cures = [each.cure for each in found if isinstance(each.cure, PageCure)]
    faulty = [each.cure.page for each in found if isinstance(each.cure, PageCure | FormCure)]
    if any(
        e.link and e.entry and e.link.entry.yanked != e.entry.yanked
        for e in (c.edit for c in cures)
    ):
        faulty += [
            page for page, _ in examination.subject.links
        ]  # They tell where the yank is from.
    pages: dict[str, dict[str, PageState]] = {}
    for page in faulty:
        pages.setdefault(page.key, {})[page.store] = PageState()
    live = copies[primary].file
    exists = live is not None or goal.location.is_elsewhere
    return FileState(exists, etag_of(live), None, pages, sidecars, True, records)


def _with_sidecar(copy: Copy, key: str, data: bytes | None) -> Copy:
    if data is None:
        return dataclasses.replace(copy, sidecar=None)
    return dataclasses.replace(
        copy, sidecar=Document(data, Revision(key, len(data), "", native_sha256=True))
    )
