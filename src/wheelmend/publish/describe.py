"""Turns plans, receipts and observations into results."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from wheelmend.index.layout import Place
from wheelmend.publish.live import Copies
from wheelmend.publish.records import Item, Receipt, Run, State
from wheelmend.publish.results import Report, WheelResult
from wheelmend.store.config import MIRROR, PRIMARY
from wheelmend.wheel.status import Status

_MIRROR_WORK = {
    "missing": "to add",
    "differs": "to replace (stale)",
    "corrupt": "to replace (corrupt)",
    "unknown": "to check",
}


def planned(item: Item) -> WheelResult:
    changing = item.status == Status.WOULD_FIX
    stores = {}
    if item.status != Status.NOT_APPLICABLE:
        removing = item.original is not None and item.original.sha256 is None
        work = "to remove" if removing else "to replace" if item.etag else "to add"
        stores[PRIMARY] = work if changing else "unchanged"
        if item.mirror:
            stores[MIRROR] = _MIRROR_WORK.get(item.mirror, stores[PRIMARY])
    return WheelResult(
        item.place,
        item.status,
        item.changes,
        item.reason,
        item.source_sha256,
        None if changing else item.source_sha256,
        item.source.filename if item.source and item.source != item.place else None,
        stores=stores,
        needs_staging=item.needs_staging,
    )


def _staged(run: Run, item: Item, receipt: Receipt) -> WheelResult:
    went_live = run.state in (State.COMMITTED, State.ROLLED_BACK)
    result = planned(item)
    if went_live:
        state = "live" if receipt.sha256 else "removed"
    elif run.began_commit:
        state = "may be live"
    else:
        state = "staged" if run.state.is_open else "dropped"
    return replace(
        result,
        status=Status.FIXED if went_live and item.status == Status.WOULD_FIX else item.status,
        changes=item.changes + receipt.mended,
        old_sha256=receipt.replaced_sha256 or (None if item.original else receipt.source_sha256),
        sha256=receipt.sha256,
        stores={
            name: state if swap.writes else "unchanged" for name, swap in receipt.swaps.items()
        },
        needs_staging=False,
    )


def report_of(
    run: Run, receipts: Sequence[tuple[Item, Receipt | None]], refreshed: Iterable[str] = ()
) -> Report:
    wheels = tuple(
        _staged(run, item, receipt) if receipt else planned(item) for item, receipt in receipts
    )
    can_undo = any(item.needs_staging for item in run.items) and not run.pruned
    can_undo = can_undo and (run.state.is_open or run.began_commit)
    return Report(wheels, run.id, run.state, tuple(refreshed), can_undo=can_undo)


def observed(place: Place, copies: Copies) -> WheelResult:
    sha256 = copies[PRIMARY].sha256
    stores = {
        name: "missing" if not copy.stored else "live" if copy.sha256 == sha256 else "differs"
        for name, copy in copies.items()
    }
    return WheelResult(place, None, sha256=sha256, stores=stores)
