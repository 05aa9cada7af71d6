"""Makes a staged run live, under its projects' leases: first the files, and then the index."""

from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from wheelmend import stopping
from wheelmend.errors import ConflictError, StoreError, UsageError, WheelmendError
from wheelmend.index.before import states_before
from wheelmend.index.goal import Goal
from wheelmend.index.purge import purge
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.salvage import Salvage
from wheelmend.index.state import Snapshot
from wheelmend.index.write import reconcile, salvage_for, unlist
from wheelmend.site.site import Site
from wheelmend.spelling import counted
from wheelmend.store.base import Store
from wheelmend.threads import beside, in_background, in_parallel
from wheelmend.transaction.building import Patcher
from wheelmend.transaction.changes import Change, keys_to_write
from wheelmend.transaction.events import Action
from wheelmend.transaction.history import History
from wheelmend.transaction.lease import LeaseLostError, Leases
from wheelmend.transaction.records import Run, Staged, State, goals_of
from wheelmend.transaction.stage import require_not_given_up
from wheelmend.transaction.standing import Standing, batches, passive
from wheelmend.transaction.swap import Swapper

_ATTEMPTS = 4
_SECONDS_TO_REPORT = 2

SecondLook = Callable[[Run, list[Staged], StoreReader], None]
"""Raises an error unless all that the run's plan relied on still holds."""


def _require_records_kept(site: Site, run: Run, staged: list[Staged]) -> None:
    """A site without provenance reads no record, so it would write this run's again and again."""
    if not site.has_provenance and any(g.wrote and g.wrote.record for g in goals_of(staged)):
        raise UsageError(
            f'Run {run.id} writes provenance records, but no channel has "provenance" any more.',
            "Put that key back into the site file, and run the command again.",
        )


def commit(
    history: History,
    run: Run,
    patch: Patcher,
    second_look: SecondLook,
    planned_with: StoreReader | None = None,
) -> tuple[Run, Standing, Snapshot]:
    """Swaps the files, then brings the index in line. `patch` is needed only to stage again."""
    ledger = history.ledger
    staged = ledger.staged(require_not_given_up(run))
    if unstaged := [change for change, receipt in staged if change.needs_staging and not receipt]:
        raise WheelmendError(
            f"Nothing went live, because {counted(len(unstaged), 'wheel')} of run {run.id} "
            f"{'is' if len(unstaged) == 1 else 'are'} not staged: "
            f"{', '.join(change.location.filename for change in unstaged)}.",
            f'Run `wheelmend stage --run {run.id}` (or "Re-run failed jobs"), then commit again.',
        )
    _require_records_kept(history.site, run, staged)
    going = _GoingLive(history, run, staged, patch, second_look, planned_with)
    snapshot = going.until_ended() if run.state.is_open else None
    run = going.run if snapshot else ledger.end(going.run, State.COMMITTED)
    goals = going.goals or StoreReader(history.site).with_all_pages(goals_of(staged))
    beside(lambda: ledger.discard_pending(run), lambda: history.read_again(run.projects))
    if run.state == State.COMMITTED:
        standing = Standing(history, goals, run)
        return run, standing, snapshot or standing.bring_in_line()
    if run.began_commit:  # A write of ours may have landed after the other command's last look.
        Standing(history, list(map(passive, goals))).bring_in_line()
        raise ConflictError(
            f"Run {run.id} is {run.state}: another command ended it while it went live.",
            "Find out who ended it. A write that was under way may have landed even so, which "
            f"`wheelmend rollback {run.id}` undoes.",
        )
    raise ConflictError(f"Run {run.id} is {run.state}.", "Start again from the plan.")


def with_pages_now(reader: StoreReader, changes: Sequence[Change]) -> list[Change]:
    """The changes, with every page that links to their files, and with what those say of them."""
    goals = reader.with_all_pages(goals_of((each, None) for each in changes if each.needs_run))
    pages, before = {each.location.key: each.pages for each in goals}, states_before(reader, goals)
    return [
        replace(c, pages=pages[c.key], before=before[c.key]) if c.key in pages else c
        for c in changes
    ]


class _FilesLostError(Exception):
    """Pending files have to be staged again. That takes minutes, so it is done with no lease."""

    def __init__(self, lost: list[tuple[Swapper, list[Store]]]) -> None:
        self.lost = lost


class _GoingLive:
    def __init__(
        self,
        history: History,
        run: Run,
        staged: list[Staged],
        patch: Patcher,
        second_look: SecondLook,
        planned_with: StoreReader | None,
    ) -> None:
        self._history, self._ledger, self._site = history, history.ledger, history.site
        self.run, self._staged, self._second_look = run, staged, second_look
        self._files = [Swapper(self._ledger, run, c, r, patch) for c, r in staged if r]
        self._planned_with, self._reader = planned_with, planned_with or StoreReader(self._site)
        self._has_lost_a_lease = self._is_up_to_date = False
        self.goals: list[Goal] = []
        """With all their pages, once it has looked under a lease."""
        self._salvage: Salvage | None = None

    def until_ended(self) -> Snapshot | None:
        """None if another command has ended the run meanwhile."""
        groups = [{g.location.file.project for g in b} for b in batches(goals_of(self._staged))]
        groups = groups if groups[1:] else [self.run.projects]
        seen = None
        with stopping.last_duty(self._when_stopped):
            try:
                for projects in groups:
                    if not (snapshot := self._with_leases(projects, projects is groups[-1])):
                        return None
                    seen = snapshot.added_to(seen)
            except Exception as error:
                stopping.raise_if_cancelled()
                self._after_failure(error)
                raise
        return seen

    def _with_leases(self, projects: set[str], is_last: bool) -> Snapshot | None:
        for _ in range(_ATTEMPTS):
            takes_over = not self._has_lost_a_lease  # Or two jobs of one run would take turns.
            try:
                with Leases(self._site, projects, self.run.id, takes_over=takes_over) as leases:
                    return self._under(leases, projects, is_last)
            except LeaseLostError as loss:
                self._site.reporter.note(f"{loss.cause} Writing nothing until it is free again.")
                self._has_lost_a_lease, self._is_up_to_date = True, False
            except _FilesLostError as error:
                self._is_up_to_date = False
                for file, stores in error.lost:
                    file.restage(stores)
        raise self._too_many_attempts()

    def _under(self, leases: Leases, projects: set[str], is_last: bool) -> Snapshot | None:
        self.run = self._ledger.as_it_is_now(self.run) or self.run
        if not self.run.state.is_open:
            return None
        is_first_look = not self._is_up_to_date
        if is_first_look:
            self._look_again()
        goals = [each for each in self.goals if each.location.file.project in projects]
        files = [each for each in self._files if each.change.location.file.project in projects]
        self._salvage = salvage_for(self._site, goals)
        try:
            if is_first_look and self.run.began_commit and (conflict := self._overtaken()):
                goals = list(map(passive, goals))
                self.run = self._ledger.close(self.run, State.CONFLICTED)
                raise conflict
            _require_ready(self._files if is_first_look else files)
            snapshot = self._go_live(leases, goals, files)
        except LeaseLostError:
            raise
        except Exception:
            stopping.raise_if_cancelled()
            self._match_index_to_what_is_live(goals)
            raise
        finally:
            if not stopping.requested.is_set():
                self._salvage = None
        if is_last:
            self._finish()
        return snapshot

    def _look_again(self) -> None:
        """Hours may have passed since the plan. A rollback is to bring back what is there now."""
        run, history = self.run, self._history
        news = [e for e in history.read_again(run.projects, save=False) if e.run != run.id]
        if self._planned_with and not news:  # Then only the pages that matter are read again.
            self._reader.forget(_pages_relied_on(self._reader, run))
        else:
            self._reader = StoreReader(self._site)
        self._planned_with = None
        if run.state == State.PLANNED:
            self._second_look(run, self._staged, self._reader)
            changes = tuple(with_pages_now(self._reader, run.changes))
            self.run = replace(run, changes=changes, went_live=history.next_moment(run.projects))
        self._staged = list(zip(self.run.changes, (r for _, r in self._staged), strict=True))
        goals = self._reader.with_all_pages(goals_of(self._staged))
        self.goals, self._is_up_to_date = goals, True

    def _overtaken(self) -> ConflictError | None:
        """An interrupted run was planned for a site that a later run may have changed since."""
        run = self.run
        for at in (c.location for c in run.changes if not c.before.has_faults):
            project = self._history.of(at.file.project)
            beside = [p for p in project.made_from(at.key) if p.deed.location.folder == at.folder]
            later = project.since(run.moment, run.id, [*project.at(at.key), *beside])
            for event, deed in (each for each in later if each.deed.action != Action.MENDED):
                return ConflictError(
                    f"Run {run.id} was interrupted, and run {event.run} has since {deed.action} "
                    f"{deed.location.key}, so it is not finished.",
                    "What went live stays live. The same command plans the rest anew, on the site "
                    "as it is now.",
                )
        return None

    def _go_live(self, leases: Leases, goals: list[Goal], files: list[Swapper]) -> Snapshot:
        site, reader, pages = self._site, self._reader, None
        with suppress(StoreError):  # Read beforehand, large pages do not keep users waiting.
            pages = reader.pages_of(goals, reader.stores, anew=False)
        if self.run.state == State.PLANNED:
            begin = partial(_committing, self.run, bool(site.file.cdns))
            self.run = self._ledger.update(self.run, begin)
        leases.confirm()  # Now, and not while users wait for the pages.
        for _ in range(_ATTEMPTS):
            if _unlist(site, files, goals):
                pages = None
            in_parallel(self._swap, files)
            if not any(file.waiting for file in files):
                snapshot = reconcile(site, goals, pages)
                for file in files:
                    file.notice_copies(snapshot)
                if not any(file.waiting for file in files):
                    return snapshot
            _require_ready(files)
        raise self._too_many_attempts()

    def _too_many_attempts(self) -> StoreError:
        waiting = next((each.change.key for each in self._files if each.waiting), "The run")
        return StoreError(
            f"{waiting} did not go live in {_ATTEMPTS} attempts.",
            "Run the same command again: it carries on where it stopped.",
        )

    def _swap(self, file: Swapper) -> None:
        assert self._salvage is not None
        with self._salvage.swapping(file.change.key):
            file.go_live()

    def _finish(self) -> None:
        self._ledger.mark_undone(self.run.undone(each.key for each in self.run.changes))
        self.run = self._ledger.end(self.run, State.COMMITTED)

    def _match_index_to_what_is_live(self, goals: list[Goal]) -> None:
        try:
            if self.run.began_commit:
                reconcile(self._site, goals)
        except WheelmendError as error:
            self._site.reporter.warn(f"The index may be stale. {error.cause}")

    def _after_failure(self, error: Exception) -> None:
        if self.run.began_commit:
            _leave_partly_live(self._site, self.run)
        if isinstance(error, ConflictError) and any(file.waiting for file in self._files):
            with suppress(StoreError):  # The conflict is the news; a rerun meets it again.
                self._ledger.close(self.run, State.CONFLICTED)

    def _when_stopped(self) -> None:
        if self.run.began_commit:
            if self._salvage:
                self._salvage.run()
            _leave_partly_live(self._site, self.run)


def _pages_relied_on(reader: StoreReader, run: Run) -> set[str]:
    own = {key for each in run.changes if each.pages for key in each.pages.keys}
    sources = (each.made_from for each in run.changes if each.made_from)
    return own | {page.key for at in sources for page, _ in reader.project(at).links_to(at.key)}


def _committing(ours: Run, has_cdns: bool, run: Run) -> Run:
    if require_not_given_up(run).state != State.PLANNED:
        return run
    return replace(
        run,
        changes=ours.changes,
        went_live=ours.went_live,
        state=State.COMMITTING,
        began_commit=True,
        unpurged=tuple(sorted(keys_to_write(ours.changes))) if has_cdns else (),
    )


def _require_ready(files: Sequence[Swapper]) -> None:
    """Every live file is unchanged and every pending one is there, before any goes live."""
    pairs = zip(files, in_parallel(Swapper.lost_files, files), strict=True)
    if lost := [(file, stores) for file, stores in pairs if stores]:
        raise _FilesLostError(lost)


def _unlist(site: Site, wheels: Sequence[Swapper], goals: Sequence[Goal]) -> bool:
    """Removes links before their wheels go. False if no wheel is about to be removed."""
    waiting = {wheel.change.key for wheel in wheels if wheel.waiting}
    if leaving := [each for each in goals if each.removed and each.location.key in waiting]:
        unlist(site, leaving)
    return bool(leaving)


def _leave_partly_live(site: Site, run: Run) -> None:
    site.reporter.warn(f"Run {run.id} may be partly live. `wheelmend rollback {run.id}` undoes it.")
    if run.unpurged:  # Only begun. The keys stay in the record, for the rerun.
        begun = in_background(lambda: purge(site, run.unpurged, wait=False))
        is_stopping = stopping.requested.is_set()
        wait([begun], stopping.seconds_left(but_for=_SECONDS_TO_REPORT) if is_stopping else None)
