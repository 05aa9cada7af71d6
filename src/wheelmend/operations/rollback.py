"""Undoes a run, by a new run."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from wheelmend.errors import StoreError
from wheelmend.index.catalog import Catalog
from wheelmend.index.expectation import Expectation, IndexState, Yank
from wheelmend.index.restoring import entries_on
from wheelmend.index.snapshot import Observer, Snapshot
from wheelmend.operations import describe, steps
from wheelmend.operations.mirrors import mirror_states
from wheelmend.operations.operation import Operation
from wheelmend.operations.planning import plan_to_publish, preview
from wheelmend.operations.results import Report
from wheelmend.operations.withdraw import yanks_of
from wheelmend.site.site import Site
from wheelmend.spelling import counted
from wheelmend.store.base import Store, etag_of
from wheelmend.threads import in_parallel
from wheelmend.transaction import format1
from wheelmend.transaction.backup import later_change
from wheelmend.transaction.changes import Absent, Backup, Change
from wheelmend.transaction.commit import mark_undone
from wheelmend.transaction.ledger import LAST, Ledger
from wheelmend.transaction.records import Receipt, Run, State
from wheelmend.wheel.status import Status


def rollback(
    site: Site, run_id: str, wheels: Sequence[str], checks: steps.Checks, *, dry_run: bool = False
) -> Report:
    """Undoes a whole run, or these wheels of it. A run with nothing live is given up."""
    ledger = Ledger(site)
    undone = _run_to_undo(ledger, run_id)
    chosen = steps.chosen_changes(undone, wheels)
    if not dry_run:
        if undone.state == State.COMMITTING:  # A refusal must leave it able to finish.
            plan_to_publish(site, Rollback(ledger, undone, chosen))
        undone = ledger.close(undone, State.ABORTED)  # So that no rerun carries it on.
    if not undone.began_commit:
        site.reporter.note(f"Nothing of run {undone.id} went live.")
        return describe.report_of(undone, ledger.staged(undone))
    if undone.undoes:
        site.reporter.warn(
            f"Run {undone.id} is itself a rollback, so undoing it redoes run {undone.undoes}."
        )
    operation = Rollback(ledger, undone, chosen)
    if dry_run:
        return steps.plan_report(site, preview(site, operation))
    report = steps.carry_out(site, operation, checks)
    if report.run_id is None:  # The originals were live already.
        mark_undone(ledger, undone.id, {wheel.location.key for wheel in report.wheels})
    for run in () if report.has_failures else ledger.recent(operation.fingerprints(site)):
        if run.undoes == undone.id and run.unconfirmed and not run.state.is_open:
            ledger.update(run, lambda run: replace(run, unconfirmed=False))
    return report


def _run_to_undo(ledger: Ledger, name: str) -> Run:
    """After `rollback last` has failed, the same command must finish it, and not undo it."""
    run, reporter = ledger.load(name), ledger.site.reporter
    if name.strip().lower() != LAST:
        return run
    if run.undoes and (run.state != State.COMMITTED or run.unconfirmed or run.unpurged):
        reporter.note(
            f"That rollback is not finished, so this one undoes {run.undoes}. To undo the "
            "rollback instead, give its id."
        )
        return ledger.load(run.undoes)
    for other in ledger.recent():
        if other.unconfirmed and other.state not in (State.ABORTED, State.ROLLED_BACK):
            reporter.warn(
                f"The rollback of run {other.undoes} is not finished, and is not the last run. "
                f"`wheelmend rollback {other.undoes}` finishes it."
            )
    return run


class Rollback(Operation):
    """Brings back what a run replaced, and removes what it added."""

    name = "rollback"
    reach = "wanted"

    def __init__(self, ledger: Ledger, run: Run, chosen: Sequence[Change]) -> None:
        self._ledger, self._site, self._run = ledger, ledger.site, run
        self._keys, self.undoes = [change.key for change in chosen], run.id

    def command(self) -> dict[str, Any]:
        return {"run": self._run.id, "wheels": self._keys}

    def fingerprints(self, site: Site) -> list[str]:
        return [*super().fingerprints(site), format1.rollback_fingerprint(self._run.id, self._keys)]

    def plan(self, catalog: Catalog) -> list[Change]:
        run, keys = self._run, set(self._keys)
        if run.pruned:
            raise StoreError(
                f"The backups of run {run.id} were pruned.",
                "Undo its changes with a recipe; or upload the original from a copy, with its "
                "checksum-sha256 metadata if the store is a bucket, and run `wheelmend refresh`.",
            )
        chosen = [change for change in run.changes if change.key in keys]
        staged = in_parallel(lambda each: (each, self._ledger.receipt(run, each)), chosen)

        mended = [Expectation(c.location, c.pages) for c, _ in staged if c.index_before and c.pages]
        now = Observer(self._site, mended).snapshot(self._site.stores) if mended else None
        # This very command may just have finished an earlier attempt.
        restored = (self._ledger.find(run.id) or run).restored if now else ()

        def undo(change: Change, receipt: Receipt | None) -> Change | None:
            if now and change.index_before:
                return self._undo_mending(change, change.index_before, now, change.key in restored)
            return self._undo(change, receipt) if receipt else self._undo_yank(catalog, change)

        changes = list(filter(None, in_parallel(lambda each: undo(*each), staged)))
        if gone := [c for c in changes if c.writes_primary and isinstance(c.content, Absent)]:
            self._site.reporter.warn(
                f"This removes {counted(len(gone), 'wheel')} that run {run.id} added. A lock file "
                "that names a removed wheel will no longer install."
            )
        return changes

    def _undo_mending(
        self, done: Change, before: IndexState, now: Snapshot, was_undone: bool
    ) -> Change | None:
        """The bytes never changed, so a stored checksum and a mirror's copy stay."""
        copies = now.copies[done.key]
        live = copies[now.stores[0]]
        if etag_of(live.wheel) != before.etag and (not live.wheel or live.sha256 != done.sha256):
            self._site.reporter.warn(
                f"{self._site.primary.url(done.key)} was changed after run {self._run.id}, so its "
                "links and sidecars stay as they are."
            )
            return None
        entries = {
            store: {page: entries_on(now, done.key, store, page) for page in pages}
            for store, pages in before.entries.items()
            if store in copies
        }
        held = {store: copies[store].sidecar for store in before.sidecars if store in copies}
        sidecars = {store: each.data if each else None for store, each in held.items()}
        etag, stays = etag_of(live.wheel), "its checksum and the mirrors' copies stay"
        change = Change(
            done.location,
            Status.WOULD_FIX,
            notes=("put back its links and sidecars", *[stays] * done.needs_staging),
            etag=etag,
            sha256=live.sha256,
            pages=done.pages,
            index_before=IndexState(etag, entries, sidecars),
            index_after=IndexState(etag, before.entries, before.sidecars),
        )
        if was_undone and change.index_before == change.index_after:
            reason = "its links and sidecars are as they were"
            return replace(change, status=Status.ALREADY_FIXED, notes=(), reason=reason)
        return change

    def _original(self, receipt: Receipt) -> Backup | Absent:
        if receipt.replaced_sha256 is None:
            return Absent()
        primary = receipt.swaps[self._run.primary].before
        return Backup(
            receipt.replaced_sha256,
            {store: swap.backup for store, swap in receipt.swaps.items() if swap.backup},
            # A mirror that held something else takes the primary's headers with its bytes.
            {
                store: before.traits
                for store, swap in receipt.swaps.items()
                if (before := swap.before) and primary and before.size == primary.size
                if before.sha256 in (None, primary.sha256, receipt.replaced_sha256)
            },
            receipt.had_sidecar,
        )

    def _changed_mirror(self, key: str, receipt: Receipt, ours: Sequence[str]) -> Store | None:
        for mirror in self._site.mirrors:
            copy, swap = mirror.head(key), receipt.swaps.get(mirror.name)
            if copy is None or (swap and copy.etag == etag_of(swap.before)):
                continue
            if (copy.sha256 or mirror.rehash(copy, self._site.reporter)) not in ours:
                return mirror
        return None

    def _undo(self, done: Change, receipt: Receipt) -> Change | None:
        site, run, original = self._site, self._run, self._original(receipt)
        found = (swap.before.sha256 for swap in receipt.swaps.values() if swap.before)
        ours = tuple(sorted(filter(None, {receipt.sha256, receipt.replaced_sha256, *found})))
        swap, live = receipt.swaps[run.primary], site.primary.head(done.key)
        is_original = etag_of(live) == etag_of(swap.before)
        if live and not is_original:
            sha256 = live.sha256 or site.primary.rehash(live, site.reporter)
            is_original = sha256 == receipt.replaced_sha256
            # This check is only the quick one: staging hashes what it is about to replace.
            is_ours = is_original or (sha256 in ours and swap.writes)
        else:
            is_ours = is_original or receipt.sha256 is None
        if changed := self._changed_mirror(done.key, receipt, ours) if is_ours else site.primary:
            if run.state != State.CONFLICTED:
                raise later_change(changed, done.key, run.id)
            # This is the change that stopped the run.
            site.reporter.warn(
                f"{changed.url(done.key)} has since been replaced by someone else, so that wheel "
                "stays as it is in every store."
            )
            return None
        removes = isinstance(original, Absent)
        had_it = tuple(store for store, each in receipt.swaps.items() if each.before)
        kept_in = had_it if removes and done.only_creates else ()
        mirrors = mirror_states(site, done.key, live, settle=is_original)
        note = "remove: it did not exist before" if removes else "restore the original"
        return Change(
            done.location,
            Status.ALREADY_FIXED if is_original else Status.WOULD_FIX,
            original,
            () if is_original else (note,),
            "the original is live" if is_original else "",
            etag_of(live),
            live.sha256 if live else None,
            replaces=live is not None,
            may_replace=ours,
            mirrors={name: state for name, state in mirrors.items() if name not in kept_in},
            pages=done.pages,
            owns_links=removes or receipt.sha256 is None,
            entries_after=done.entries_before,
            size=done.size,
            only_creates=done.only_creates,
            kept_in=kept_in,
        )

    def _undo_yank(self, catalog: Catalog, done: Change) -> Change | None:
        """For a change that wrote no wheel."""
        if done.yank is None or done.pages is None or not done.needs_run:
            return None
        before = {page: entry.yanked for page, entry in done.entries_before.items()}
        reasons = (reason for reason in before.values() if reason is not None)
        yank = Yank(next(reasons, None), before)
        now = yanks_of(catalog, done.location, done.pages)
        for page, reason in now:
            if reason not in (yank.on(page), done.yank.on(page)):
                raise later_change(self._site.primary, page, self._run.id)
        if not now:
            raise later_change(self._site.primary, done.key, self._run.id)
        change = Change(
            done.location, Status.ALREADY_FIXED, sha256=done.sha256, pages=done.pages, yank=yank
        )
        if all(reason == yank.on(page) for page, reason in now):
            return replace(change, reason="its links are as they were")
        note = "take the yank away" if yank.reason is None else "yank it as before"
        return replace(change, status=Status.WOULD_FIX, notes=(note,))
