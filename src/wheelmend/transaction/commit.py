"""Makes a staged run live."""

from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from wheelmend import stopping
from wheelmend.errors import ConflictError, StoreError, WheelmendError
from wheelmend.index.goal import Goal
from wheelmend.index.purge import purge
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.state import Snapshot
from wheelmend.index.write import reconcile, salvage_for, unlist
from wheelmend.site.site import Site
from wheelmend.spelling import counted
from wheelmend.threads import in_background, in_parallel
from wheelmend.transaction.building import Patcher
from wheelmend.transaction.changes import keys_to_write
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import Run, State, goals_of
from wheelmend.transaction.stage import require_not_given_up
from wheelmend.transaction.swapping import Swapper

_ATTEMPTS = 4
_SECONDS_TO_REPORT = 2


def commit(
    ledger: Ledger, run: Run, patch: Patcher, reader: StoreReader
) -> tuple[Run, list[Goal], Snapshot]:
    """Swaps the files, then brings the index in line. `patch` is needed only to stage again."""
    site, staged = ledger.site, ledger.staged(require_not_given_up(run))
    if unstaged := [change for change, receipt in staged if change.needs_staging and not receipt]:
        raise WheelmendError(
            f"Nothing went live, because {counted(len(unstaged), 'wheel')} of run {run.id} "
            f"{'is' if len(unstaged) == 1 else 'are'} not staged: "
            f"{', '.join(change.location.filename for change in unstaged)}.",
            f'Run `wheelmend stage --run {run.id}` (or "Re-run failed jobs"), then commit again.',
        )
    goals = reader.with_all_pages(goals_of(staged))
    if run.state == State.COMMITTED:
        return _finish(ledger, run), goals, reconcile(site, goals)
    files = [Swapper(ledger, run, change, receipt, patch) for change, receipt in staged if receipt]
    going = _GoingLive(ledger, run, goals, files)
    with stopping.last_duty(going.when_stopped):
        try:
            snapshot = going.until_live(reader)
        except Exception as error:
            stopping.raise_if_cancelled()
            stopped = isinstance(error, ConflictError) and any(file.waiting for file in files)
            _after_failure(ledger, going.run, goals, conflict=stopped)
            raise
    return _finish(ledger, going.run), goals, snapshot


class _GoingLive:
    def __init__(self, ledger: Ledger, run: Run, goals: list[Goal], files: list[Swapper]) -> None:
        self._ledger, self._site, self.run = ledger, ledger.site, run
        self._goals, self._files = goals, files
        self._salvage = salvage_for(self._site, goals)

    def when_stopped(self) -> None:
        if self.run.began_commit:
            self._salvage.run()
            _leave_partly_live(self._site, self.run)

    def _swap(self, file: Swapper) -> None:
        with self._salvage.swapping(file.change.key):
            file.go_live()

    def until_live(self, reader: StoreReader) -> Snapshot:
        site, goals, files, pages = self._site, self._goals, self._files, None
        for attempt in range(_ATTEMPTS):
            _check(site, files, goals if self.run.began_commit else ())
            if attempt == 0:  # Read beforehand, large pages do not keep users waiting.
                with suppress(StoreError):
                    pages = reader.pages_of(goals, reader.stores, anew=False)
            self.run = self._ledger.update(self.run, partial(_committing, bool(site.file.cdns)))
            if _unlist(site, files, goals):
                pages = None
            in_parallel(self._swap, files)
            if not any(file.waiting for file in files):
                snapshot = reconcile(site, goals, pages)
                for file in files:
                    file.notice_copies(snapshot)
            if not (waiting := [file for file in files if file.waiting]):
                return snapshot
        raise StoreError(
            f"{waiting[0].change.key} did not go live in {_ATTEMPTS} attempts.",
            "Run the same command again: it carries on where it stopped.",
        )


def _committing(has_cdns: bool, run: Run) -> Run:
    if require_not_given_up(run).state != State.PLANNED:
        return run
    unpurged = tuple(sorted(keys_to_write(run.changes))) if has_cdns else ()
    return replace(run, state=State.COMMITTING, began_commit=True, unpurged=unpurged)


def _check(site: Site, wheels: Sequence[Swapper], partly_live: Sequence[Goal]) -> None:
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


def _unlist(site: Site, wheels: Sequence[Swapper], goals: Sequence[Goal]) -> bool:
    """Removes links before their wheels go. False if no wheel is about to be removed."""
    waiting = {wheel.change.key for wheel in wheels if wheel.waiting}
    if leaving := [each for each in goals if each.removed and each.location.key in waiting]:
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


def _after_failure(ledger: Ledger, run: Run, goals: list[Goal], conflict: bool) -> None:
    """After a failure, the index must still describe whatever is live."""
    if run.began_commit:
        try:
            reconcile(ledger.site, goals)
        except WheelmendError as error:
            ledger.site.reporter.warn(f"The index may be stale. {error.cause}")
        _leave_partly_live(ledger.site, run)
    if conflict:
        with suppress(StoreError):  # The conflict is the news; a rerun meets it again.
            ledger.close(run, State.CONFLICTED)
