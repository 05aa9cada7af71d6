"""Undoes a run, by a new run: finds the one that is meant, ends it, and marks it as undone."""

from collections.abc import Sequence

from msgspec.structs import replace

from wheelmend.index.read_stores import StoreReader
from wheelmend.operations import describe, steps
from wheelmend.operations.planning import plan_to_publish
from wheelmend.operations.results import Report
from wheelmend.operations.reversing import Rollback
from wheelmend.site.site import Site
from wheelmend.transaction.history import History
from wheelmend.transaction.lease import Leases
from wheelmend.transaction.ledger import LAST
from wheelmend.transaction.records import Run, State


def rollback(
    site: Site,
    run_id: str,
    wheels: Sequence[str],
    checks: steps.Checks,
    *,
    dry_run: bool = False,
    cascade: bool = False,
) -> Report:
    """Undoes a whole run, or these wheels of it. A run with nothing live is given up."""
    ledger = (history := History(site)).ledger
    undone, was_cascading = _run_to_undo(history, run_id)
    chosen, cascade = steps.chosen_changes(undone, wheels), cascade or was_cascading
    if not dry_run:
        undone = _ended(history, undone, Rollback(ledger, undone, chosen, cascade))
    if not undone.began_commit:
        site.reporter.note(f"Nothing of run {undone.id} went live.")
        return describe.report_of(undone, ledger.staged(undone))
    if undone.undoes:
        site.reporter.warn(
            f"Run {undone.id} is itself a rollback, so undoing it redoes run {undone.undoes}."
        )
    operation = Rollback(ledger, undone, chosen, cascade)
    if dry_run:
        return steps.preview_report(history, operation)
    report = steps.carry_out(site, operation, checks, history)
    if report.run_id is None:  # The originals were live already.
        keys = {wheel.location.key for wheel in report.wheels}
        marked = {undone.id: keys} | {run: set(its) for run, its in operation.cascade.items()}
        ledger.mark_undone(marked)
        history.read_again(undone.projects, changed=list(marked))
    for run in () if report.has_failures else history.recent(operation.fingerprints(site)):
        if run.undoes == undone.id and run.unconfirmed and not run.state.is_open:
            ledger.update(run, lambda run: replace(run, unconfirmed=False))
    return report


def _ended(history: History, run: Run, operation: Rollback) -> Run:
    """Ends the run, so that no rerun carries it on. If it is going live, that comes first."""
    site, ledger = history.site, history.ledger
    if (run := ledger.close(run, State.ABORTED, only_from=State.PLANNED)).state.is_open:
        with Leases(site, run.projects):
            if (run := ledger.find(run.id) or run).state.is_open:
                # A refusal must leave it able to finish.
                plan_to_publish(StoreReader(site), History(site), operation)
            run = ledger.close(run, State.ABORTED)
    history.read_again(run.projects)
    return run


def _run_to_undo(history: History, name: str) -> tuple[Run, bool]:
    """After `rollback last` has failed, the same command must finish it, and not undo it.

    It also tells whether that rollback cascaded.
    """
    ledger, reporter = history.ledger, history.site.reporter
    run = ledger.load(name)
    if name.strip().lower() != LAST:
        return run, False
    if run.undoes and (run.state != State.COMMITTED or run.unconfirmed or run.unpurged):
        reporter.note(
            f"That rollback is not finished, so this one undoes {run.undoes}. To undo the "
            "rollback instead, give its id."
        )
        return ledger.load(run.undoes), bool(run.command.get("cascade"))
    for other in history.recent():
        if other.unconfirmed and other.state not in (State.ABORTED, State.ROLLED_BACK):
            reporter.warn(
                f"The rollback of run {other.undoes} is not finished, and is not the last run. "
                f"`wheelmend rollback {other.undoes}` finishes it."
            )
    return run, False
