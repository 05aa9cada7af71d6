"""Plans the changes that undo a run."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from msgspec.structs import replace

from wheelmend.errors import StoreError
from wheelmend.index import page_sets
from wheelmend.index.compare import compare
from wheelmend.index.goal import (
    Add,
    Correct,
    Drop,
    FileState,
    Links,
    PageState,
    Restore,
    Yank,
    sets_yanks,
)
from wheelmend.index.read import Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.state import Linked, Snapshot, links_on
from wheelmend.index.want import want
from wheelmend.index.want_entry import yank_set_by
from wheelmend.operations import warnings
from wheelmend.operations.later_runs import Weight, later_runs
from wheelmend.operations.listing import with_lists_above
from wheelmend.operations.mirrors import mirror_states
from wheelmend.operations.planning import Operation
from wheelmend.site.site import Site
from wheelmend.spelling import counted
from wheelmend.store.base import Revision, Store, etag_of
from wheelmend.threads import in_parallel
from wheelmend.transaction import format1
from wheelmend.transaction.backup import later_change
from wheelmend.transaction.changes import Absent, Backup, Change
from wheelmend.transaction.history import History
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import Receipt, Run, State, goals_of
from wheelmend.wheel.status import Status


class Rollback(Operation):
    """Brings back what a run replaced, and removes what it added.

    A cascade is one run too: each file goes straight back to what it was before the whole chain.
    """

    name = "rollback"
    reach = "wanted"

    def __init__(self, ledger: Ledger, run: Run, chosen: Sequence[Change], cascades: bool) -> None:
        self._ledger, self._site, self._run = ledger, ledger.site, run
        self._keys, self.undoes = [change.key for change in chosen], run.id
        self._cascades = cascades

    def command(self) -> dict[str, Any]:
        asked = {"cascade": True} if self._cascades else {}
        return {"run": self._run.id, "wheels": self._keys} | asked

    def fingerprints(self, site: Site) -> list[str]:
        earlier = [format1.rollback_fingerprint(self._run.id, self._keys)] * (not self._cascades)
        return [*super().fingerprints(site), *earlier]

    def plan(self, reader: Reader, history: History) -> list[Change]:
        run, keys = self._run, set(self._keys)
        history.read(run.projects)
        chosen = [change for change in run.changes if change.key in keys and change.needs_run]
        chains: dict[str, list[tuple[Run, Change]]] = {each.key: [(run, each)] for each in chosen}
        for later, its_keys in self._later_runs(history, chosen):
            for change in (each for each in later.changes if each.key in its_keys):
                chains.setdefault(change.key, []).append((later, change))
        for first in (chain[0][0] for chain in chains.values() if chain[0][0].pruned):
            raise StoreError(
                f"The backups of run {first.id} were pruned.",
                "Undo its changes with a recipe; or upload the original from a copy, with its "
                "checksum-sha256 metadata if the store is a bucket, and run `wheelmend refresh`.",
            )
        # This very command may just have finished an earlier attempt.
        restored = cache(lambda: (self._ledger.find(run.id) or run).restored)
        stores = reader if isinstance(reader, StoreReader) else StoreReader(self._site)
        channels = {chain[0][1].location.channel for chain in chains.values()}

        def undo(chain: list[tuple[Run, Change]]) -> Change | None:
            done = chain[0][1]
            receipt, *later = (self._ledger.receipt(*each) for each in chain)
            receipt = self._with_true_hash(receipt) if receipt and done.is_retired else receipt
            folder = done.location.channel if len(channels) > 1 else ""
            change = replace(_reversed(stores, done), receipt_folder=folder)
            if receipt and not done.before.has_faults:
                ours = _hashes_in([receipt, *filter(None, later)])
                back = self._with_original(stores, change, done, receipt, ours)
                is_done = back and not (back.needs_run or done.relists) and done.key in restored()
                return self._left_as_it_is(back) if back and is_done else back
            if done.content and not done.before.has_faults:  # It was never staged.
                return None
            return self._with_same_bytes(stores, change, done, done.key in restored())

        changes = list(filter(None, in_parallel(undo, chains.values())))
        if gone := [c for c in changes if c.writes_primary and c.removes and c.location.is_wheel]:
            adders = " and later runs" * bool(self.cascade)
            self._site.reporter.warn(
                f"This removes {counted(len(gone), 'wheel')} that run {run.id}{adders} added. A "
                "lock file that names a removed wheel will no longer install."
            )
            warnings.of_other_channels(reader, gone)
        return changes

    def _left_as_it_is(self, change: Change) -> Change:
        """For a file that was put back before, whose links and sidecar may have changed since."""
        if not isinstance(original := change.content, Backup):
            return change
        has_sidecar = self._site.primary.head(change.location.sidecar_key) is not None
        return replace(change, content=replace(original, had_sidecar=has_sidecar), links=Correct())

    def _with_true_hash(self, receipt: Receipt) -> Receipt:
        """Retention reads no file, so its backup is hashed only now."""
        primary, backup = self._site.primary, receipt.swaps[self._run.primary].backup
        if not (held := backup and primary.vault.head(backup.key)):
            return receipt
        return replace(receipt, replaced_sha256=primary.rehash(held, self._site.reporter))

    def _later_runs(self, history: History, chosen: list[Change]) -> list[tuple[Run, set[str]]]:
        """Those to undo too, the oldest first. Raises ConflictError for one in the way."""
        chain = later_runs(history, self._run.id, [each.location for each in chosen])
        chain.require_none(but=Weight.BLOCKS if self._cascades else Weight.ASIDE)
        self.cascade, reporter = chain.keys_by_run if self._cascades else {}, self._site.reporter
        if self.cascade:
            reporter.warn(f"This also undoes what later runs built on it: {chain.in_words()}.")
        elif chain.later:
            reporter.warn(
                f"What later runs took to other channels stays as it is: {chain.in_words()}. "
                "--cascade undoes that too."
            )
        self._warn_of_inherited_yanks(history, chosen)
        runs = [(self._ledger.load(run_id), set(keys)) for run_id, keys in self.cascade.items()]
        self._ledger.require_reach(self._run)
        return runs

    def _warn_of_inherited_yanks(self, history: History, chosen: list[Change]) -> None:
        run = self._run
        for at in (each.location for each in chosen if isinstance(each.links, Yank)):
            project = history.of(at.file.project)
            for event, deed in project.since(run.moment, run.id, project.made_from(at.key)):
                if (deed.location.folder, deed.location.file) == (at.folder, at.file):
                    self._site.reporter.warn(
                        f"Run {event.run} reissued {at.key} while it was yanked. That reissue "
                        "stays yanked, so installers take the original. To offer its fix, reissue "
                        "again with a higher --build-tag."
                    )

    def _with_same_bytes(
        self, reader: StoreReader, change: Change, done: Change, was_undone: bool
    ) -> Change | None:
        """For a change of links and sidecars. A checksum that it stored stays, as do its copies."""
        [goal] = goals_of([(change, None)])
        pages = reader.pages_of([goal], reader.stores, anew=False)
        state, saved = reader.look([goal], self._site.stores, pages), done.before
        live, links = state.primary(done.key), links_on(pages, goal.pages.keys, done.key)
        is_there = live.file is not None or done.location.is_elsewhere
        now = FileState(is_there, etag_of(live.file), live.sha256)
        if isinstance(done.links, Add) and not now.exists:
            return Change(done.location, Status.ALREADY_FIXED, reason="it has been removed since")
        if not saved.has_faults:
            if sets_yanks(change.links):
                self._require_no_later_yank(change, done, links)
            change = replace(change, before=now)
        elif now.etag == saved.etag or (live.file and live.sha256 == saved.sha256):
            links_again = Restore(
                replace(saved, etag=now.etag), yanks=_was_yank_copied(done, links)
            )
            change = replace(change, before=_same_parts(saved, state, done.key), links=links_again)
        else:
            self._site.reporter.warn(
                f"{self._site.primary.url(done.key)} was changed after run {self._run.id}, so its "
                "links and sidecars stay as they are."
            )
            return None
        [goal] = goals_of([(change, None)])
        found = compare(state, want(state, goal))
        is_back = not any(each.cure and each.severity == "error" for each in found)
        # A symbolic link lives or dies only once this very run has changed its target.
        is_back = is_back and (not links if change.removes else bool(links or not saved.entries))
        if is_back and (was_undone or not saved.has_faults):
            return replace(change, status=Status.ALREADY_FIXED, reason="its links are as they were")
        return replace(change, notes=_notes(change, done))

    def _require_no_later_yank(self, change: Change, done: Change, links: Linked) -> None:
        for page, link in links:
            nth = page.links_to(done.key).index(link)
            if link.entry.yanked not in (yank_set_by(c.links, page, nth) for c in (change, done)):
                raise later_change(self._site.primary, page.key, self._run.id)
        if not links:
            raise later_change(self._site.primary, done.key, self._run.id)

    def _original(self, done: Change, receipt: Receipt) -> Backup | Absent:
        if receipt.replaced_sha256 is None:
            had_it = (store for store, each in receipt.swaps.items() if each.before)
            return Absent(tuple(had_it) if done.only_creates else ())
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
            receipt.replaced_record,
        )

    def _changed_mirror(self, key: str, receipt: Receipt, ours: Sequence[str]) -> Store | None:
        for mirror in self._site.mirrors:
            copy, swap = mirror.head(key), receipt.swaps.get(mirror.name)
            if copy is None or (swap and copy.etag == etag_of(swap.before)):
                continue
            if (copy.sha256 or mirror.rehash(copy, self._site.reporter)) not in ours:
                return mirror
        return None

    def _with_original(
        self,
        reader: StoreReader,
        change: Change,
        done: Change,
        receipt: Receipt,
        ours: tuple[str, ...],
    ) -> Change | None:
        site, run = self._site, self._run
        live = site.primary.head(done.key)
        is_original, is_ours = self._whose(live, receipt, ours)
        if changed := self._changed_mirror(done.key, receipt, ours) if is_ours else site.primary:
            if run.state != State.CONFLICTED:
                raise later_change(changed, done.key, run.id)
            # This is the change that stopped the run.
            site.reporter.warn(
                f"{changed.url(done.key)} has since been replaced by someone else, so that wheel "
                "stays as it is in every store."
            )
            return None
        change = replace(
            change,
            before=FileState(live is not None, etag_of(live), live.sha256 if live else None),
            content=self._original(done, receipt),
            may_replace=ours,
        )
        mirrors = mirror_states(site, done.key, live, settle=is_original)
        change = replace(
            change, mirrors={m: s for m, s in mirrors.items() if m not in change.kept_in}
        )
        if change.removes and change.pages and done.location.channel in site.channels:
            change = replace(change, pages=with_lists_above(reader, done.location, change.pages))
        if is_original:
            return replace(change, status=Status.ALREADY_FIXED, reason="the original is live")
        note = "remove: it did not exist before" if change.removes else "restore the original"
        return replace(change, notes=(note,))

    def _whose(
        self, live: Revision | None, receipt: Receipt, ours: Sequence[str]
    ) -> tuple[bool, bool]:
        """Whether the primary holds what the run found, and whether that or what it wrote."""
        swap = receipt.swaps[self._run.primary]
        if etag_of(live) == etag_of(swap.before):
            return True, True
        if live is None:
            return False, receipt.sha256 is None
        # This check is only the quick one: staging hashes what it is about to replace.
        sha256 = live.sha256 or self._site.primary.rehash(live, self._site.reporter)
        is_original = sha256 == receipt.replaced_sha256
        return is_original, is_original or (sha256 in ours and swap.writes)


def _hashes_in(receipts: Sequence[Receipt]) -> tuple[str, ...]:
    """All that these runs found or wrote."""
    found = (s.before.sha256 for each in receipts for s in each.swaps.values() if s.before)
    known = (sha256 for each in receipts for sha256 in (each.sha256, each.replaced_sha256))
    return tuple(sorted(filter(None, {*known, *found})))


def _reversed(reader: Reader, done: Change) -> Change:
    """Its links are to be what they were before, in whatever `done` changed of them."""
    wave = done.links.wave if isinstance(done.links, Add | Restore) else None
    if done.before.has_faults:
        return Change(done.location, Status.WOULD_FIX, links=Restore(done.before), pages=done.pages)
    links: Links = Restore(done.before, done.relists, sets_yanks(done.links), wave)
    if done.relists and not (done.content or done.before.exists):  # A symbolic link was dead.
        links = Drop()
    pages = page_sets.pages_for(reader, done.location, done.pages) if done.pages else None
    change = Change(done.location, Status.WOULD_FIX, links=links, pages=pages, size=done.size)
    return replace(change, only_creates=done.only_creates)


def _same_parts(faulty: FileState, state: Snapshot, key: str) -> FileState:
    """The sidecars and pages that a mending wrote. Planning fills the pages in."""
    live, held = state.primary(key), {s: each.sidecar for s, each in state.copies[key].items()}
    sidecars = {s: each.data if each else None for s, each in held.items() if s in faulty.sidecars}
    kept = {s: each.record for s, each in state.copies[key].items() if s in faulty.records}
    records = {s: each.data if each else None for s, each in kept.items()}
    pages = {k: {s: PageState() for s in by if s in held} for k, by in faulty.pages.items()}
    return FileState(
        live.file is not None, etag_of(live.file), live.sha256, pages, sidecars, True, records
    )


def _was_yank_copied(mended: Change, links: Linked) -> bool:
    """Whether a mending made the pages agree on a yank, and nobody has changed that since."""
    if isinstance(mended.links, Restore):
        return mended.links.yanks
    before = {each.yanked for each in mended.before.entries}
    return None in before and {link.entry.yanked for _, link in links} <= before


def _notes(change: Change, done: Change) -> tuple[str, ...]:
    if done.before.has_faults:
        stays = ["its checksum and the mirrors' copies stay"] * done.needs_staging
        return ("put back its links and sidecars", *stays)
    if not sets_yanks(change.links):
        return ("put back its links",)
    is_yanked = any(each.yanked is not None for each in done.before.entries)
    return ("yank it as before" if is_yanked else "take the yank away",)
