"""`refresh` and `verify`: of a run's wheels, or of a selection."""

from collections.abc import Callable
from dataclasses import replace

import msgspec

from wheelmend.index import page_sets
from wheelmend.index import verify as verifying
from wheelmend.index.find import match
from wheelmend.index.goal import AsFound, Correct, Goal
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.selection import Selections
from wheelmend.index.state import Snapshot
from wheelmend.operations import describe
from wheelmend.operations.results import Report
from wheelmend.operations.settling import Checks, Written, disturbed, settle
from wheelmend.site.site import Site
from wheelmend.threads import in_parallel
from wheelmend.transaction.history import History
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import goals_of
from wheelmend.transaction.standing import Standing
from wheelmend.transaction.unpurged import Unpurged


class _Subject:
    def __init__(self, site: Site, run_or_selection: str | Selections) -> None:
        self._site, self.run, self.reader = site, None, StoreReader(site)
        reader = self.reader
        if isinstance(run_or_selection, str):
            ledger = Ledger(site)
            self.run = ledger.load(run_or_selection)
            self._staged = ledger.staged(self.run)
            self.goals = reader.with_all_pages(goals_of(self._staged))
            return
        matches = match(reader, run_or_selection)
        locations = [each.location for each in matches.wheels]
        self.goals = in_parallel(
            lambda each: Goal(each, page_sets.pages_for(reader, each)), locations + matches.dead
        )

    def report(self, snapshot: Snapshot) -> Report:
        if self.run:
            # A workflow's last summary comes from here, and has to list these too.
            report = describe.report_of(self.run, self._staged, snapshot)
            return describe.with_manual_purge(report, self._site, self.run)
        wheels = (describe.observed(each.location, snapshot) for each in self.goals)
        return Report(tuple(wheels))


def refresh(
    site: Site,
    run_or_selection: str | Selections,
    checks: Checks,
    *,
    verifying: bool = False,
    is_busy: Callable[[], bool] = lambda: False,
) -> Report:
    """Brings sidecars and links in line with the live wheels, and purges what that changes."""
    subject = _Subject(site, run_or_selection)
    if subject.run and not subject.run.began_commit:  # Only its commit may list or yank anything.
        subject.goals = [replace(each, links=Correct()) for each in subject.goals]
    # A run that is going live right now clears its own keys, once it has written them.
    runs = [subject.run] if subject.run and not subject.run.state.is_open else []
    unpurged = Unpurged(Ledger(site), runs, [each.location.key for each in subject.goals])
    standing = Standing(History(site), subject.goals, subject.run)
    snapshot = standing.bring_in_line(unpurged.add)
    report, stale = subject.report(snapshot), frozenset(unpurged.keys)
    written = Written(report, standing, snapshot, unpurged, stale)
    report = settle(site, written, checks, verifying=verifying, is_busy=is_busy)
    if verifying and not (subject.run or report.has_failures):
        # A selection is also held to the channel's other pages, which a refresh leaves alone.
        stores_only = replace(site, flags=replace(site.flags, public_url=""))
        found = verify(stores_only, run_or_selection, Checks()).verification
        return replace(report, verification=found) if found and found.mismatches else report
    return report


def _as_found(reader: StoreReader, goal: Goal) -> Goal:
    """As `check` judges it."""
    at, project = goal.location, reader.project(goal.location)
    channel, links = reader.site.channel(at.channel), project.links_to(at.key)
    is_ours = reader.site.holder_of(at.key, channel) is channel
    lacking = project.lacking(channel, at, [at.variant], links) if is_ours else ()
    more = tuple(key for key in lacking if key not in goal.pages.keys)
    pages = msgspec.structs.replace(goal.pages, shared=goal.pages.shared + more)
    return Goal(at, pages, AsFound(lacking))


def verify(site: Site, run_or_selection: str | Selections, checks: Checks) -> Report:
    """Names each mismatch, and writes nothing."""
    subject = _Subject(site, run_or_selection)
    reader = subject.reader
    goals = subject.goals if subject.run else [_as_found(reader, each) for each in subject.goals]
    snapshot = reader.look(goals, site.stores, reader.pages_of(goals, reader.stores, anew=False))
    found = verifying.verify(site, goals, snapshot, rehash=checks.rehash, cdn_wait=checks.cdn_wait)
    if found.mismatches and disturbed(site, goals, snapshot):  # Then no cache is to blame.
        snapshot = reader.look(goals, site.stores)
        found = verifying.verify(site, goals, snapshot, rehash=checks.rehash, cdn_wait=0)
    if subject.run and found.mismatches:
        Standing(History(site), goals, subject.run)  # It names any later run that is the cause.
    if subject.run and subject.run.unpurged and site.file.cdns:
        site.reporter.warn(
            f"The CDN purge of run {subject.run.id} is not done, so some of the CDN's servers may "
            f"still serve old files. `wheelmend refresh --run {subject.run.id}` does it."
        )
    return replace(subject.report(snapshot), verification=found)
