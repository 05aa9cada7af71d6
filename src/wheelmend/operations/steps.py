"""The steps of a run, as the commands and the action call them. Any operation can take them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

from wheelmend.errors import NoMatchError, WheelmendError
from wheelmend.index.expectation import Expectation
from wheelmend.index.reconcile import Reconciled, reconcile
from wheelmend.index.verify import verify
from wheelmend.operations import describe
from wheelmend.operations.operation import Operation
from wheelmend.operations.patching import patcher
from wheelmend.operations.planning import begin, plan_to_publish, preview
from wheelmend.operations.results import Report
from wheelmend.site.site import Site
from wheelmend.transaction import commit as committing
from wheelmend.transaction import stage as staging
from wheelmend.transaction.changes import Change
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import Run, expectations


@dataclass(frozen=True)
class Checks:
    """How hard a command looks before and after its wheels go live."""

    smoke: bool = False
    rehash: bool = False
    cdn_wait: int | None = None


def plan_report(site: Site, changes: Sequence[Change]) -> Report:
    """Of changes that belong to no run."""
    return Report(tuple(describe.planned(change, site.settings[0].name) for change in changes))


def plan(site: Site, operation: Operation, *, save: bool = False) -> Report:
    """With `save`, records the plan as a run for other jobs to carry on."""
    operation.diffs = {}
    if save:
        ledger = Ledger(site)
        run = _run_for(ledger, operation)
        report = describe.report_of(run, ledger.staged(run))
    else:
        report = plan_report(site, preview(site, operation))
    diffs = operation.diffs
    wheels = (replace(each, diffs=diffs.get(each.location.key, ())) for each in report.wheels)
    return replace(report, wheels=tuple(wheels))


def stage(
    site: Site, what: str | Operation, wheels: Sequence[str] = (), smoke: bool = False
) -> Report:
    """Stages a recorded run, or just these wheels of it; or first plans an operation."""
    ledger = Ledger(site)
    if isinstance(what, str):
        run = staging.require_not_given_up(ledger.load(what, to_publish=True))
    else:
        run = _run_for(ledger, what)
    changes = chosen_changes(run, wheels)
    staging.stage(ledger, run, changes, patcher(ledger, run, smoke), patch_again=smoke)
    return describe.report_of(run, [(each, ledger.receipt(run, each)) for each in changes])


def commit(site: Site, what: str | Operation) -> Report:
    """Makes a staged run live: the one with this id, or the open one of this operation."""
    ledger = Ledger(site)
    if isinstance(what, str):
        return _commit(ledger, ledger.load(what, to_publish=True))[0]
    if run := ledger.open_run(what.fingerprints(site)):
        return _commit(ledger, run)[0]
    changes = plan_to_publish(site, what)
    if any(change.needs_run for change in changes):
        raise WheelmendError(
            "No staged run has these flags and recipes.",
            "Run `wheelmend stage` with them first, or name the run with --run.",
        )
    return _refresh_only(site, changes)[0]


def carry_out(site: Site, operation: Operation, checks: Checks) -> Report:
    """Plans, stages, commits and verifies."""
    ledger = Ledger(site)
    earlier = ledger.open_run(operation.fingerprints(site))
    finished = None
    if earlier and earlier.began_commit:  # Users wait for it, and a new plan might be refused.
        site.reporter.note(f"Carrying on with run {earlier.id}.")
        finished, earlier = _commit(ledger, earlier), None
    changes = plan_to_publish(site, operation)
    if earlier or any(change.needs_run for change in changes):
        if finished:
            site.reporter.warn(
                f"Run {finished[0].run_id} was interrupted, and is now finished. What came later "
                "gets a run of its own."
            )
        run = begin(ledger, operation, changes, earlier)
        patch = patcher(ledger, run, checks.smoke)
        staging.stage(ledger, run, run.changes, patch, patch_again=checks.smoke)
        finished = _commit(ledger, run)
    report, expected, index = finished or _refresh_only(site, changes)
    if not expected:
        return report
    found = verify(site, expected, index.snapshot, rehash=checks.rehash, cdn_wait=checks.cdn_wait)
    return replace(report, verification=found)


def chosen_changes(run: Run, wheels: Sequence[str]) -> list[Change]:
    """Those of these file names or keys; with none, all."""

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


def _run_for(ledger: Ledger, operation: Operation) -> Run:
    earlier = ledger.open_run(operation.fingerprints(ledger.site))
    if earlier and earlier.began_commit:
        ledger.site.reporter.warn(
            f"Run {earlier.id} was interrupted while it went live, and is finished first. Any "
            "wheel that came later needs this command once more."
        )
        return earlier
    return begin(ledger, operation, plan_to_publish(ledger.site, operation), earlier)


_Live = tuple[Report, list[Expectation], Reconciled]


def _commit(ledger: Ledger, run: Run) -> _Live:
    run, index = committing.commit(ledger, run, patcher(ledger, run))
    staged = ledger.staged(run)
    return describe.report_of(run, staged, index), expectations(staged), index


def _refresh_only(site: Site, changes: Sequence[Change]) -> _Live:
    expected = expectations([(change, None) for change in changes])
    index = reconcile(site, expected)
    return replace(plan_report(site, changes), refreshed=index.urls), expected, index
