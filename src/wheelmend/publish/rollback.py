"""Undoing a run, giving one up, and deleting old backups."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from wheelmend.errors import ConflictError, StoreError
from wheelmend.index.layout import Place
from wheelmend.publish.backup import backup_folder
from wheelmend.publish.ledger import Ledger
from wheelmend.publish.live import targets_of
from wheelmend.publish.origin import later_change
from wheelmend.publish.plan import mirror_state
from wheelmend.publish.records import Item, Original, Receipt, RecordError, Run, State
from wheelmend.publish.refresh import refresh
from wheelmend.publish.site import Site
from wheelmend.store.bucket import Bucket
from wheelmend.store.config import MIRROR, PRIMARY
from wheelmend.store.objects import Stored, etag_of
from wheelmend.threads import in_parallel
from wheelmend.wheel.source import sha256_of
from wheelmend.wheel.status import Status


def plan_rollback(ledger: Ledger, run: Run, chosen: Sequence[Item]) -> list[Item]:
    if run.pruned:
        raise StoreError(
            f"The backups of run {run.id} were pruned.",
            "Undo its changes with a recipe; or upload the original from a copy, with its "
            "checksum-sha256, and run `wheelmend refresh`.",
        )
    staged = [
        (item, receipt) for item, receipt in ledger.receipts(run) if receipt and item in chosen
    ]
    return list(filter(None, in_parallel(lambda each: _plan_one(ledger, run, *each), staged)))


def _original(receipt: Receipt) -> Original:
    found = {store: swap.before for store, swap in receipt.swaps.items() if swap.before}
    primary = found.get(PRIMARY)
    hashes = {receipt.sha256, receipt.replaced_sha256, *(each.sha256 for each in found.values())}
    return Original(
        receipt.replaced_sha256,
        {store: swap.backup for store, swap in receipt.swaps.items() if swap.backup},
        # A mirror that held something else takes the primary's headers with its bytes.
        {
            store: before.traits
            for store, before in found.items()
            if primary and (before.sha256, before.size) == (primary.sha256, primary.size)
        },
        receipt.had_sidecar,
        tuple(sorted(filter(None, hashes))),
    )


def _changed_mirror(
    site: Site, place: Place, receipt: Receipt, original: Original
) -> Bucket | None:
    mirror, swap = site.mirror, receipt.swaps.get(MIRROR)
    copy = mirror and mirror.head(place.key)
    if not (mirror and copy) or (swap and copy.etag == etag_of(swap.before)):
        return None
    sha256 = copy.sha256 or sha256_of(mirror.open(copy), site.reporter)
    return None if sha256 in original.may_replace else mirror


def _plan_one(ledger: Ledger, run: Run, done: Item, receipt: Receipt) -> Item | None:
    site, place, original = ledger.site, done.place, _original(receipt)
    live = site.primary.head(place.key)
    untouched = etag_of(live) == etag_of(receipt.swaps[PRIMARY].before)
    is_original = untouched or (live is not None and live.sha256 == original.sha256 is not None)
    # This check is only the quick one: staging hashes what it is about to replace.
    known = live.sha256 in (None, *original.may_replace) if live else receipt.sha256 is None
    is_ours = is_original or (known and receipt.swaps[PRIMARY].writes)
    changed = _changed_mirror(site, place, receipt, original) if is_ours else site.primary
    if changed:
        if run.state != State.CONFLICTED:
            raise later_change(changed, place.key, run.id)
        # This is the change that stopped the run.
        site.reporter.warn(
            f"{changed.url(place.key)} is someone else's now, so that wheel stays as it is "
            "in every store."
        )
        return None
    change = "restore the original" if original.sha256 else "remove: it did not exist before"
    return Item(
        place,
        Status.ALREADY_FIXED if is_original else Status.WOULD_FIX,
        () if is_original else (change,),
        "the original is live" if is_original else "",
        etag_of(live),
        source_sha256=live.sha256 if live else None,
        original=original,
        mirror=mirror_state(site, place, live),
        owns_links=None in (original.sha256, receipt.sha256),
    )


def abort(ledger: Ledger, run: Run, dry_run: bool = False) -> tuple[Run, list[str]]:
    """Returns the run, and the sidecars and pages that were written."""
    run = run if dry_run else ledger.close(run, State.ABORTED)
    if run.state in (State.COMMITTED, State.ROLLED_BACK):
        raise ConflictError(
            f"Run {run.id} is {run.state}, so there is nothing to abort.",
            "`wheelmend rollback` undoes a run that went live.",
        )
    if not run.began_commit:
        return run, []
    ledger.site.reporter.warn(
        f"Run {run.id} had begun to commit: what went live stays live, and the stores may differ. "
        "Repeat its `wheelmend repackage` to fix the rest, or undo it with `wheelmend rollback`."
    )
    return run, [] if dry_run else refresh(ledger.site, targets_of(ledger.receipts(run)))


def list_runs(ledger: Ledger, limit: int | None = None) -> list[Run]:
    def readable(run_id: str) -> Run | None:
        try:
            return ledger.find(run_id)
        except RecordError as error:
            ledger.site.reporter.warn(str(error))
            return None

    return list(filter(None, in_parallel(readable, ledger.ids()[:limit])))


def prune(ledger: Ledger, older_than_days: int, dry_run: bool) -> list[tuple[Run, str, int]]:
    """Deletes the backups of ended runs. Returns each backup's run, location and size."""
    # An unreadable record stops this, as it might be of a rollback that needs a backup.
    runs = list(filter(None, in_parallel(ledger.find, ledger.ids())))
    in_use = {run.undoes for run in runs if run.state.is_open}
    now, age = datetime.now(UTC), timedelta(older_than_days)
    pruned = []
    for run in filter(ledger.owns, runs):
        if run.state.is_open or run.id in in_use or now - datetime.fromisoformat(run.created) < age:
            continue
        backups: list[tuple[Bucket, Stored]] = []
        for store in ledger.site.stores:
            vault, folder = backup_folder(store, run)
            found = filter(None, in_parallel(vault.head, vault.listing(folder)[0]))
            backups += [(store, backup) for backup in found]
        if backups and not dry_run:
            ledger.update(run, lambda run: replace(run, pruned=True))
            in_parallel(lambda each: each[0].delete(each[1]), backups)
        pruned += [(run, store.sibling(b.bucket).url(b.key), b.size) for store, b in backups]
    return pruned
