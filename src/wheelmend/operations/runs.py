"""Lists runs, gives one up, and deletes old backups."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from wheelmend.errors import ConflictError
from wheelmend.index.read_stores import StoreReader
from wheelmend.operations import describe
from wheelmend.operations.results import Report
from wheelmend.operations.settling import Checks, Written, settle
from wheelmend.site.site import Site
from wheelmend.threads import in_parallel
from wheelmend.transaction.backup import backup_folder
from wheelmend.transaction.changes import keys_to_write
from wheelmend.transaction.history import History
from wheelmend.transaction.lease import revoke
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import Run, State, goals_of
from wheelmend.transaction.standing import Standing
from wheelmend.transaction.unpurged import Unpurged


def list_runs(site: Site, limit: int | None = None) -> list[Run]:
    """The recorded runs, newest first. A record that can't be read is a warning."""
    ledger = Ledger(site)
    return ledger.readable(ledger.ids()[:limit])


def one_run(site: Site, name: str) -> tuple[Run, Report]:
    """A run and its report. They come from the records alone, so no mirror is needed."""
    ledger = Ledger(site)
    run = ledger.named(name)
    return run, describe.report_of(run, ledger.staged(run))


def abort(site: Site, run_id: str, *, dry_run: bool = False) -> Report:
    """Ends a run and discards its pending files. What has gone live stays live."""
    ledger = (history := History(site)).ledger
    run = ledger.load(run_id)
    run = run if dry_run else ledger.close(run, State.ABORTED)
    if run.state in (State.COMMITTED, State.ROLLED_BACK):
        raise ConflictError(
            f"Run {run.id} is {run.state}, so there is nothing to abort.",
            "`wheelmend rollback` undoes a run that went live.",
        )
    staged = ledger.staged(run)
    if not dry_run:
        revoke(site, run.projects, run.id)
        history.read(run.projects)
    if run.began_commit:
        site.reporter.warn(
            f"Run {run.id} had begun to commit: what went live stays live, and the stores may "
            f"differ. Repeat its `wheelmend {run.operation}` command to do the rest, or undo it "
            f"with `wheelmend rollback {run.id}`."
        )
    if dry_run or not run.began_commit:
        return describe.report_of(run, staged)
    standing = Standing(history, StoreReader(site).with_all_pages(goals_of(staged)), run)
    snapshot, unpurged = standing.bring_in_line(), Unpurged(ledger, [run], ())
    report, stale = describe.report_of(run, staged, snapshot), keys_to_write(run.changes)
    written = Written(report, standing, snapshot, unpurged, stale)
    return settle(site, written, Checks(), verifying=False)


@dataclass(frozen=True)
class PrunedBackup:
    """A backup that `prune` deleted, or would."""

    run: str
    location: str
    size: int


def prune(site: Site, older_than_days: int, dry_run: bool) -> list[PrunedBackup]:
    """Deletes the backups of ended runs."""
    ledger = Ledger(site)
    # An unreadable record stops this, as it might be of a rollback that needs a backup.
    runs = list(filter(None, in_parallel(ledger.find, ledger.ids())))
    in_use = {undone for run in runs if run.state.is_open for undone in run.undone(())}
    now, age = datetime.now(UTC), timedelta(older_than_days)
    pruned = []
    for run in filter(ledger.owns, runs):
        if run.state.is_open or run.id in in_use or now - datetime.fromisoformat(run.created) < age:
            continue
        backups = [
            (store.vault, backup)
            for store in site.stores
            for backup in store.vault.listing(backup_folder(run)).files.values()
        ]
        if backups and not dry_run:
            ledger.update(run, lambda run: replace(run, pruned=True))
            in_parallel(lambda each: each[0].delete(each[1]), backups)
        pruned += [PrunedBackup(run.id, vault.url(each.key), each.size) for vault, each in backups]
    return pruned
