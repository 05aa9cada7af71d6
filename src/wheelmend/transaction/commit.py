"""Makes a staged run live: each file in one store after the other, and then the index."""

from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from wheelmend import stopping
from wheelmend.errors import ConflictError, StoreError, WheelmendError
from wheelmend.index.before import states_before
from wheelmend.index.goal import Add, Goal
from wheelmend.index.purge import purge
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.state import Snapshot
from wheelmend.index.write import reconcile, salvage_for, unlist
from wheelmend.site.site import Site
from wheelmend.spelling import counted
from wheelmend.store.base import MissingError, Revision, Store, etag_of
from wheelmend.threads import in_background, in_parallel
from wheelmend.transaction.backup import changed_since_plan
from wheelmend.transaction.building import Patcher
from wheelmend.transaction.changes import Change, CopyOf, Patched, keys_to_write
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import Receipt, Run, Staged, State, goals_of
from wheelmend.transaction.stage import Stager, require_not_given_up


class Swapper:
    """Makes one change live in each store, and keeps track of those that still wait."""

    def __init__(
        self, ledger: Ledger, run: Run, change: Change, receipt: Receipt, patch: Patcher
    ) -> None:
        self._stager = Stager(ledger, run, change, patch)
        self._reporter, self._primary = ledger.site.reporter, ledger.site.primary
        self.change, self._receipt = change, receipt
        self._stores = [store for store in ledger.site.stores if store.name in receipt.swaps]
        self.waiting = list(self._stores)

    def _is_new(self, live: Revision | None) -> bool:
        if live is None:
            return self._receipt.sha256 is None
        return (live.sha256, live.size) == (self._receipt.sha256, self._receipt.size)

    def _was_pulled_in(self, mirror: Store, live: Revision) -> bool:
        """Whether a download has copied the primary's wheel into a mirror that reads through."""
        receipt, old = self._receipt, self._receipt.swaps[self._primary.name].before
        if live.size not in (old and old.size, receipt.size):
            return False
        if old and live.etag == old.etag:
            return True
        sha256 = live.sha256 or mirror.rehash(live, self._reporter)
        return sha256 in (old and old.sha256, receipt.replaced_sha256, receipt.sha256)

    def _still_waits(self, store: Store, written: bool = False) -> bool:
        swap, live = self._receipt.swaps[store.name], store.head(self.change.key)
        unchanged = etag_of(live) == etag_of(swap.before)
        # A corrupt copy can claim the right hash, so there only a new ETag proves the swap.
        if self._is_new(live) and (written or not unchanged or not self._is_new(swap.before)):
            return False
        if unchanged:
            return swap.writes
        removing = self._receipt.sha256 is None
        may_pull = store is not self._primary and (swap.before is None or removing)
        if not (live and may_pull and self._was_pulled_in(store, live)):
            raise changed_since_plan(store, self.change.key)
        swap = replace(swap, before=live, remove=removing)
        self._receipt = replace(self._receipt, swaps=self._receipt.swaps | {store.name: swap})
        return True

    def lost_files(self) -> list[Store]:
        """Returns the stores whose pending file is gone.

        Raises ConflictError if a live file has changed.
        """
        waiting = [store for store in self.waiting if self._still_waits(store)]
        # Until the primary has let a wheel go, a mirror can pull it in.
        if not (self._primary in waiting and self._receipt.sha256 is None):
            self.waiting = waiting
        # A copy of a wheel that has been rebuilt since would hide the rebuild.
        content, source = self.change.content, self._receipt.source
        is_copy = isinstance(content, Patched | CopyOf) and content.source.key != self.change.key
        waits = is_copy and self._primary in waiting
        if waits and source and etag_of(self._primary.head(source.key)) != source.etag:
            raise changed_since_plan(self._primary, source.key)
        pending = ((store, self._receipt.swaps[store.name].pending) for store in waiting)
        return [store for store, file in pending if file and not store.is_ready(file)]

    def notice_copies(self, snapshot: Snapshot) -> None:
        """Marks the mirrors that hold a removed wheel again, so that it is removed once more.

        A download that began before the removal can copy the wheel into a mirror after it.
        """
        copies = snapshot.copies.get(self.change.key)
        if copies and self._receipt.sha256 is None and not copies[self._primary.name].file:
            holders = (store for store in self._stores if copies[store.name].file)
            self.waiting = [store for store in holders if store.name not in self.change.kept_in]

    def restage(self, stores: list[Store]) -> None:
        """Stages the change again in the stores that lost its pending file."""
        filename = self.change.location.filename
        self._reporter.note(f"An upload of {filename} is gone; staging it again.")
        self._receipt = self._stager.restage(self._receipt, stores)

    def go_live(self) -> None:
        """Publishes in each waiting store. It stops at one that did not take the file."""
        # The primary goes first: of two runs, only the one that wins there touches a mirror.
        while self.waiting:
            store = self.waiting[0]
            swap, written = self._receipt.swaps[store.name], False
            # These two also follow a lost reply to a write that succeeded, so a look decides.
            with suppress(ConflictError, MissingError):
                if swap.pending:
                    store.publish(swap.pending, swap.before)
                elif swap.remove and swap.before:
                    store.delete(swap.before)
                written = True
            if self._still_waits(store, written):
                return
            self.waiting.pop(0)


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
    if run.state == State.PLANNED:
        run = _as_of_now(ledger, run, staged, reader)
        staged = list(zip(run.changes, (receipt for _, receipt in staged), strict=True))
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


def with_pages_now(reader: StoreReader, changes: Sequence[Change]) -> list[Change]:
    """The changes, with every page that links to their files, and with what those say of them."""
    goals = reader.with_all_pages(goals_of((each, None) for each in changes if each.needs_run))
    pages, before = {each.location.key: each.pages for each in goals}, states_before(reader, goals)
    return [
        replace(c, pages=pages[c.key], before=before[c.key]) if c.key in pages else c
        for c in changes
    ]


def _as_of_now(ledger: Ledger, run: Run, staged: list[Staged], reader: StoreReader) -> Run:
    """Hours may have passed since the plan, and a rollback is to bring back what is there now."""
    ours = [(c, r) for c, r in staged if c.needs_run and not (run.undoes or c.before.has_faults)]
    for key in filter(None, in_parallel(lambda each: _overtaken(run, reader, *each), ours)):
        ledger.close(run, State.CONFLICTED, only_from=State.PLANNED)
        raise changed_since_plan(ledger.site.primary, key)
    return replace(run, changes=tuple(with_pages_now(reader, run.changes)))


def _overtaken(run: Run, reader: StoreReader, change: Change, new: Receipt | None) -> str | None:
    """A key whose change since the plan would have stopped it, and that no swap would notice."""
    at, site = change.location, reader.site
    for page, link in reader.links_in_place_of(at) if at.channel in site.channels else ():
        # A plan accepts a link that may have the same bytes, or that is another variant's.
        is_fine = link.entry.sha256 in (None, new and new.sha256) or site.channel_at(link.key or "")
        was_listed = change.before.on(page.key, "").links
        if was_listed or (new and change.only_creates and not is_fine):
            return page.key
    if change.content is None and isinstance(change.links, Add):
        return None if etag_of(site.primary.head(at.key)) == change.before.etag else at.key
    if not (change.writes_primary and change.before.exists):
        return None
    second_names = {other.key for other in reader.second_names_of(at)}
    unplanned = second_names - {each.key for each in run.changes} if second_names else ()
    return min(unplanned, default=None) or _newly_released_on(reader, change)


def _newly_released_on(reader: StoreReader, change: Change) -> str | None:
    """An immutable channel's page that links to the file, if the plan had consent for none."""
    project = reader.project(change.location)
    own = reader.site.channels.get(change.location.channel)
    linking = {page.key for page, _ in project.links_to(change.key)}
    frozen = [k for k in linking if any(p.channel.settings.immutable for p in project.places[k])]
    if (own and own.settings.immutable) or any(change.before.on(k, "").links for k in frozen):
        return None
    return min(frozen, default=None)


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
            self.run = self._ledger.update(
                self.run, partial(_committing, self.run, bool(site.file.cdns))
            )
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


def _committing(ours: Run, has_cdns: bool, run: Run) -> Run:
    if require_not_given_up(run).state != State.PLANNED:
        return run
    unpurged = tuple(sorted(keys_to_write(ours.changes))) if has_cdns else ()
    return replace(
        run, changes=ours.changes, state=State.COMMITTING, began_commit=True, unpurged=unpurged
    )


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
