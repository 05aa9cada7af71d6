"""Makes a staged run live."""

from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from wheelmend import stopping
from wheelmend.errors import ConflictError, StoreError, WheelmendError
from wheelmend.index.expectation import Expectation
from wheelmend.index.purge import purge
from wheelmend.index.reconcile import reconcile, salvage_for, unlist
from wheelmend.index.snapshot import Observer, Snapshot
from wheelmend.site.site import Site
from wheelmend.spelling import counted
from wheelmend.threads import in_background, in_parallel
from wheelmend.transaction.building import Patcher
from wheelmend.transaction.changes import keys_to_write
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import Run, State, expectations
from wheelmend.transaction.stage import require_not_given_up
from wheelmend.transaction.swapping import Swapper

_ATTEMPTS = 4
_SECONDS_TO_REPORT = 2


def commit(ledger: Ledger, run: Run, patch: Patcher) -> tuple[Run, Snapshot]:
    """Swaps the wheels, then brings the index in line. `patch` is needed only to stage again."""
    site, staged = ledger.site, ledger.staged(require_not_given_up(run))
    if unstaged := [change for change, receipt in staged if change.needs_staging and not receipt]:
        raise WheelmendError(
            f"Nothing went live, because {counted(len(unstaged), 'wheel')} of run {run.id} "
            f"{'is' if len(unstaged) == 1 else 'are'} not staged: "
            f"{', '.join(change.location.filename for change in unstaged)}.",
            f'Run `wheelmend stage --run {run.id}` (or "Re-run failed jobs"), then commit again.',
        )
    expected = expectations(staged)
    if run.state == State.COMMITTED:
        return _finish(ledger, run), reconcile(site, expected)

    wheels = [Swapper(ledger, run, change, receipt, patch) for change, receipt in staged if receipt]
    salvage = salvage_for(site, expected)

    def go_live(wheel: Swapper) -> None:
        with salvage.swapping(wheel.change.key):
            wheel.go_live()

    def when_stopped() -> None:
        if run.began_commit:
            salvage.run()
            _leave_partly_live(site, run)

    with stopping.last_duty(when_stopped):
        try:
            pages = None
            for attempt in range(_ATTEMPTS):
                _check(site, wheels, expected if run.began_commit else ())
                if attempt == 0:  # Read beforehand, large pages do not keep users waiting.
                    with suppress(StoreError):
                        pages = Observer(site, expected).pages(site.stores)
                run = ledger.update(run, partial(_committing, bool(site.file.cdns)))
                if _unlist(site, wheels, expected):
                    pages = None
                in_parallel(go_live, wheels)
                if not any(wheel.waiting for wheel in wheels):
                    snapshot = reconcile(site, expected, pages)
                    for wheel in wheels:
                        wheel.notice_copies(snapshot)
                if not (waiting := [wheel for wheel in wheels if wheel.waiting]):
                    break
            else:
                raise StoreError(
                    f"{waiting[0].change.key} did not go live in {_ATTEMPTS} attempts.",
                    "Run the same command again: it carries on where it stopped.",
                )
        except Exception as error:
            stopping.raise_if_cancelled()
            stopped = isinstance(error, ConflictError) and any(wheel.waiting for wheel in wheels)
            _after_failure(ledger, run, expected, conflict=stopped)
            raise
    return _finish(ledger, run), snapshot


def _committing(has_cdns: bool, run: Run) -> Run:
    if require_not_given_up(run).state != State.PLANNED:
        return run
    unpurged = tuple(sorted(keys_to_write(run.changes))) if has_cdns else ()
    return replace(run, state=State.COMMITTING, began_commit=True, unpurged=unpurged)


def _check(site: Site, wheels: Sequence[Swapper], partly_live: Sequence[Expectation]) -> None:
    """Every live file is unchanged and every pending one is there, before any goes live."""
    lost = in_parallel(Swapper.lost_files, wheels)
    if not any(lost):
        return
    if partly_live:  # Staging takes minutes, and the index must not be stale for that long.
        reconcile(site, partly_live)
    for wheel, stores in zip(wheels, lost, strict=True):
        if stores:
            wheel.restage(stores)
    in_parallel(Swapper.lost_files, wheels)


def _unlist(site: Site, wheels: Sequence[Swapper], expected: Sequence[Expectation]) -> bool:
    """Removes links before their wheels go. False if no wheel is about to be removed."""
    waiting = {wheel.change.key for wheel in wheels if wheel.waiting}
    if leaving := [each for each in expected if each.removed and each.location.key in waiting]:
        unlist(site, leaving)
    return bool(leaving)


def _finish(ledger: Ledger, run: Run) -> Run:
    if run.state.is_open:
        mark_undone(ledger, run.undoes, {change.key for change in run.changes})
    run = ledger.close(run, State.COMMITTED)
    if run.state != State.COMMITTED:
        raise ConflictError(
            f"Run {run.id} is {run.state}: another command ended it while it went live.",
            "The index matches the wheels that are live now. Find out who ended the run before "
            "you run this command again.",
        )
    return run


def mark_undone(ledger: Ledger, run_id: str | None, keys: set[str]) -> None:
    """Records that a run was rolled back.

    Undoing a rollback brings back the run that it undid, and so on down the chain.
    """
    is_undone, seen = True, set()
    while run_id and run_id not in seen and (run := ledger.find(run_id)):
        ledger.update(run, partial(_with_restored, keys, is_undone))
        seen.add(run_id)
        run_id, is_undone = run.undoes, not is_undone


def _with_restored(keys: set[str], is_undone: bool, run: Run) -> Run:
    changed = {change.key for change in run.changes if change.needs_run}
    restored = (set(run.restored) | keys if is_undone else set(run.restored) - keys) & changed
    ended_as = run.ended_as if run.state == State.ROLLED_BACK else run.state
    state = State.ROLLED_BACK if restored == changed else ended_as
    return replace(run, state=state, restored=tuple(sorted(restored)), ended_as=ended_as)


def _leave_partly_live(site: Site, run: Run) -> None:
    site.reporter.warn(f"Run {run.id} may be partly live. `wheelmend rollback {run.id}` undoes it.")
    if run.unpurged:  # Only begun. The keys stay in the record, for the rerun.
        begun = in_background(lambda: purge(site, run.unpurged, wait=False))
        is_stopping = stopping.requested.is_set()
        wait([begun], stopping.seconds_left(but_for=_SECONDS_TO_REPORT) if is_stopping else None)


def _after_failure(ledger: Ledger, run: Run, expected: list[Expectation], conflict: bool) -> None:
    """After a failure, the index must still describe whatever is live."""
    if run.began_commit:
        try:
            reconcile(ledger.site, expected)
        except WheelmendError as error:
            ledger.site.reporter.warn(f"The index may be stale. {error.cause}")
        _leave_partly_live(ledger.site, run)
    if conflict:
        with suppress(StoreError):  # The conflict is the news; a rerun meets it again.
            ledger.close(run, State.CONFLICTED)
