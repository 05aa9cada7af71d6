"""The steps of a run, as the commands and the action call them. Any operation can take them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

from wheelmend.errors import NoMatchError, WheelmendError
from wheelmend.index.find import reader_for
from wheelmend.index.purge import cdns_of, foresee, purge
from wheelmend.index.read_stores import StoreReader
from wheelmend.operations import describe
from wheelmend.operations.patching import patcher
from wheelmend.operations.planning import Operation, begin, plan_to_publish, preview
from wheelmend.operations.results import Report
from wheelmend.operations.second_look import second_look
from wheelmend.operations.settling import Checks as Checks
from wheelmend.operations.settling import Written, settle
from wheelmend.site.site import Site
from wheelmend.transaction import commit as committing
from wheelmend.transaction import stage as staging
from wheelmend.transaction.changes import Change, keys_to_write
from wheelmend.transaction.history import History
from wheelmend.transaction.records import Run, State, goals_of
from wheelmend.transaction.standing import Standing
from wheelmend.transaction.unpurged import Unpurged

_NO_HISTORY = (
    "Without credentials for the vault there is no history, so lost fixes, stale reissues, and "
    "names that were withdrawn or released before would go unnoticed."
)


def plan_report(site: Site, changes: Sequence[Change]) -> Report:
    """The report for planned changes that belong to no run."""
    wheels = tuple(describe.planned(change, site.settings[0].name) for change in changes)
    return Report(wheels, purge=foresee(site, keys_to_write(changes)))


def preview_report(history: History, operation: Operation) -> Report:
    """The report of a plan that is not recorded. It needs no credentials."""
    reader = reader_for(history.site)
    history.is_in_reach = history.is_in_reach and isinstance(reader, StoreReader)
    report = plan_report(history.site, preview(reader, history, operation))
    return report if history.is_in_reach else replace(report, unseen=(_NO_HISTORY,))


def plan(site: Site, operation: Operation, *, save: bool = False) -> Report:
    """Plans an operation. With `save`, it records the plan as a run for other jobs to go on."""
    operation.diffs, history = {}, History(site)
    if save:
        run = _run_for(history, operation)
        report = describe.report_of(run, history.ledger.staged(run))
        report = replace(report, purge=foresee(site, keys_to_write(run.changes)))
    else:
        report = preview_report(history, operation)
    diffs = operation.diffs
    wheels = (replace(each, diffs=diffs.get(each.location.key, ())) for each in report.wheels)
    return replace(report, wheels=tuple(wheels))


def stage(
    site: Site, what: str | Operation, wheels: Sequence[str] = (), smoke: bool = False
) -> Report:
    """Stages a recorded run, or just these wheels of it; or first plans an operation."""
    ledger = (history := History(site)).ledger
    if isinstance(what, str):
        run = staging.require_not_given_up(ledger.load(what, to_publish=True))
    else:
        run = _run_for(history, what)
    changes = chosen_changes(run, wheels)
    staging.stage(ledger, run, changes, patcher(ledger, run, smoke), patch_again=smoke)
    report = describe.report_of(run, [(each, ledger.receipt(run, each)) for each in changes])
    return replace(report, purge=foresee(site, keys_to_write(changes)))


def commit(site: Site, what: str | Operation, checks: Checks) -> Report:
    """Makes a staged run live: the one with this id, or the open one of this operation."""
    return settle(site, _commit_staged(History(site), what), checks, verifying=False)


def _commit_staged(history: History, what: str | Operation) -> Written:
    site = history.site
    if isinstance(what, str):
        return _commit(history, history.ledger.load(what, to_publish=True))
    if run := history.open_run(what.fingerprints(site)):
        return _commit(history, run)
    changes = plan_to_publish(StoreReader(site), history, what)
    if any(change.needs_run for change in changes):
        raise WheelmendError(
            "No staged run has these flags and recipes.",
            "Run `wheelmend stage` with them first, or name the run with --run.",
        )
    return _refresh_only(history, what, changes)


def carry_out(
    site: Site, operation: Operation, checks: Checks, history: History | None = None
) -> Report:
    """Plans, stages, commits and verifies."""
    ledger = (history := history or History(site)).ledger
    earlier = history.open_run(operation.fingerprints(site))
    finished = None
    if earlier and earlier.began_commit:  # Users wait for it, and a new plan might be refused.
        site.reporter.note(f"Carrying on with run {earlier.id}.")
        finished, earlier = _commit(history, earlier), None
        purge(site, finished.stale_keys, wait=False)
    reader = StoreReader(site)
    changes = plan_to_publish(reader, history, operation)
    if earlier or any(change.needs_run for change in changes):
        if finished:
            site.reporter.warn(
                f"Run {finished.report.run_id} was interrupted, and is now finished. Wheels that "
                "were not part of it get a new run."
            )
        _require_purge_secrets(site, operation.undoes is None, changes)
        run = begin(history, reader, operation, changes, earlier)
        patch = patcher(ledger, run, checks.smoke)
        staging.stage(ledger, run, run.changes, patch, patch_again=checks.smoke)
        finished = _commit(history, run, reader)
    written = finished or _refresh_only(history, operation, changes)
    return settle(site, written, checks, verifying=True)


def chosen_changes(run: Run, wheels: Sequence[str]) -> list[Change]:
    """The run's changes for these file names or keys. With none, all its changes."""

    def names(change: Change) -> set[str]:
        locations = filter(None, (change.location, change.made_from))
        return {name for each in locations for name in (each.key, each.filename)}

    wanted = {unquote(wheel.strip()) for wheel in wheels}
    if unknown := wanted.difference(*map(names, run.changes)):
        raise NoMatchError(
            f"Run {run.id} has no wheel {min(unknown)}.",
            f"It has: {', '.join(change.location.filename for change in run.changes)}.",
        )
    return [change for change in run.changes if not wanted or wanted & names(change)]


def _run_for(history: History, operation: Operation) -> Run:
    site = history.site
    earlier = history.open_run(operation.fingerprints(site))
    if earlier and earlier.began_commit:
        site.reporter.warn(
            f"Run {earlier.id} was interrupted while it went live, and is finished first. Run "
            "this command once more for any wheel that was not part of it."
        )
        return earlier
    changes = plan_to_publish(reader := StoreReader(site), history, operation)
    run = begin(history, reader, operation, changes, earlier)
    history.read_again(run.projects)
    return run


def _commit(history: History, before: Run, planned_with: StoreReader | None = None) -> Written:
    site, ledger = history.site, history.ledger
    _require_purge_secrets(site, before.undoes is None and not before.began_commit, before.changes)
    patch, look = patcher(ledger, before), partial(second_look, history)
    run, standing, snapshot = committing.commit(history, before, patch, look, planned_with)
    staged = ledger.staged(run, anew=False)
    earlier = history.ended_unpurged([run.id.rpartition("-")[2]])
    earlier = [each for each in earlier if each.id != run.id]
    unpurged = Unpurged(ledger, [run, *earlier], [change.key for change in run.changes])
    stale = unpurged.keys - set(run.unpurged) | {key for each in earlier for key in each.unpurged}
    report = describe.report_of(run, staged, snapshot)
    if before.state == State.COMMITTING:  # Nobody knows how far the earlier attempt came.
        stale |= keys_to_write(run.changes)
    elif before.state == State.PLANNED:
        swapped = (change for change, receipt in staged if receipt and receipt.writes)
        stale |= {change.key for change in swapped}
    else:
        stale |= set(run.unpurged)
        report = describe.with_manual_purge(report, site, run)
    return Written(report, standing, snapshot, unpurged, frozenset(stale))


def _require_purge_secrets(site: Site, may_refuse: bool, changes: Sequence[Change]) -> None:
    """Only before a new run goes live: an undo, or one that is half done, must not be held up."""
    for cdn in cdns_of(site) if may_refuse and keys_to_write(changes) else ():
        cdn.require_secrets()


def _refresh_only(history: History, operation: Operation, changes: Sequence[Change]) -> Written:
    site, standing = history.site, Standing(history, goals_of((each, None) for each in changes))
    earlier = history.ended_unpurged(operation.fingerprints(site))
    unpurged = Unpurged(history.ledger, earlier, [change.key for change in changes])
    snapshot, report = standing.bring_in_line(unpurged.add), plan_report(site, changes)
    return Written(report, standing, snapshot, unpurged, frozenset(unpurged.keys))
