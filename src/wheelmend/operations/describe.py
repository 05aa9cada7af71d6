"""Turns plans, receipts and snapshots into results."""

from collections.abc import Sequence
from dataclasses import replace

from wheelmend.index.purge import Purge, foresee
from wheelmend.index.state import Snapshot
from wheelmend.operations.results import Report, WheelResult
from wheelmend.site.channel import Location
from wheelmend.site.site import Site
from wheelmend.transaction.changes import Absent, Change, MirrorState, keys_to_write
from wheelmend.transaction.records import UNREAD, Receipt, Run, Staged, State
from wheelmend.wheel.status import Status

_READS_THROUGH = "served from the primary"
_MIRROR_WORK = {
    MirrorState.MISSING: "to add",
    MirrorState.DIFFERS: "to replace (stale)",
    MirrorState.CORRUPT: "to replace (corrupt)",
    MirrorState.UNKNOWN: "to check",
}


def planned(change: Change, primary: str) -> WheelResult:
    """The result to show for a change that is not staged yet. `primary` is a store's name."""
    removing, stores = isinstance(change.content, Absent), {}
    if change.status != Status.NOT_APPLICABLE and not change.location.is_elsewhere:
        work = "to remove" if removing else "to replace" if change.before.exists else "to add"
        stores[primary] = work if change.writes_primary else "unchanged"
        for name, state in change.mirrors.items():
            if state == MirrorState.READS_THROUGH:
                stores[name] = (
                    "to add" if change.writes_primary and not removing else _READS_THROUGH
                )
            elif removing:
                stays = state == MirrorState.MISSING or name in change.kept_in
                stores[name] = "unchanged" if stays else stores[primary]
            else:
                stores[name] = _MIRROR_WORK.get(state, stores[primary])
    old_name = (change.made_from or change.location).filename
    return WheelResult(
        change.location,
        change.status,
        change.notes,
        change.reason,
        change.old_sha256,
        None if change.writes_primary else change.old_sha256,
        old_name if old_name != change.location.filename else None,
        stores=stores,
        needs_staging=change.needs_staging,
        size=change.size,
    )


def _in_run(run: Run, change: Change, receipt: Receipt | None, now: Snapshot | None) -> WheelResult:
    result = planned(change, run.primary)
    copies = now.copies.get(change.key, {}) if now else {}
    is_undone = change.key in run.restored
    went_live = run.state in (State.COMMITTED, State.ROLLED_BACK) and not is_undone
    if receipt is None:
        is_done = went_live and change.status == Status.WOULD_FIX
        return replace(result, status=Status.FIXED) if is_done else result

    def state_in(store: str) -> str:
        if is_undone:
            return "rolled back"
        if went_live and store in copies and copies[store].sha256 != receipt.sha256:
            return "changed since"
        if went_live:
            return "live" if receipt.sha256 else "removed"
        return "may be live" if run.began_commit else "staged" if run.state.is_open else "dropped"

    old = receipt.replaced_sha256 or (None if run.undoes else receipt.source_sha256)
    is_fixed = change.status == Status.WOULD_FIX and state_in(run.primary) in ("live", "removed")
    return replace(
        result,
        status=Status.FIXED if is_fixed else change.status,
        changes=change.notes + receipt.mended,
        old_sha256=None if old == UNREAD else old,
        sha256=receipt.sha256,
        stores={
            name: state_in(name) if swap.writes else "unchanged"
            for name, swap in receipt.swaps.items()
        },
        needs_staging=False,
        size=receipt.size or change.size,
    )


def report_of(run: Run, staged: Sequence[Staged], now: Snapshot | None = None) -> Report:
    """The report of a run. With a snapshot, it also says what is live now."""
    wheels = tuple(_in_run(run, *each, now) for each in staged)
    can_undo = any(change.needs_run for change in run.changes) and not run.pruned
    can_undo = can_undo and (run.state.is_open or run.began_commit)
    return Report(wheels, run.id, run.state, can_undo=can_undo, operation=run.operation)


def with_manual_purge(report: Report, site: Site, run: Run) -> Report:
    """Lists the run's URLs that no CDN covers, since an earlier command may not have come to it."""
    keys = keys_to_write(run.changes if run.began_commit else ())
    return replace(report, purge=Purge(manual=foresee(site, keys).manual))


def observed(location: Location, snapshot: Snapshot) -> WheelResult:
    """A wheel that no run or recipe says anything about."""
    copies = snapshot.copies[location.key]
    sha256 = copies[snapshot.stores[0]].sha256

    def state_in(store: str) -> str:
        if copies[store].file:
            return "live" if copies[store].sha256 == sha256 else "differs"
        return _READS_THROUGH if sha256 and store in snapshot.reading_through else "missing"

    return WheelResult(location, None, sha256=sha256, stores={s: state_in(s) for s in copies})
