"""`refresh` and `verify`: of a run's wheels, or of a selection."""

from dataclasses import replace

from wheelmend.index import verify as verifying
from wheelmend.index.catalog import StoreCatalog
from wheelmend.index.expectation import Expectation
from wheelmend.index.find import match
from wheelmend.index.placing import pages_for
from wheelmend.index.reconcile import Reconciled, reconcile
from wheelmend.index.selection import Selections
from wheelmend.index.snapshot import Observer
from wheelmend.operations import describe
from wheelmend.operations.results import Report
from wheelmend.site.site import Site
from wheelmend.threads import in_parallel
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import expectations


class _Subject:
    def __init__(self, site: Site, run_or_selection: str | Selections) -> None:
        self._run = None
        if isinstance(run_or_selection, str):
            ledger = Ledger(site)
            self._run = ledger.load(run_or_selection)
            self._staged = ledger.staged(self._run)
            self.expected = expectations(self._staged)
            return
        catalog = StoreCatalog(site)
        matches = match(catalog, run_or_selection)
        locations = [each.location for each in matches.wheels]
        self.expected = in_parallel(
            lambda each: Expectation(each, pages_for(catalog, each)), locations + matches.dead
        )

    def report(self, index: Reconciled) -> Report:
        if self._run:
            return describe.report_of(self._run, self._staged, index)
        wheels = (describe.observed(each.location, index.snapshot) for each in self.expected)
        return Report(tuple(wheels), refreshed=index.urls)


def refresh(site: Site, run_or_selection: str | Selections) -> Report:
    """Brings sidecars and links in line with the live wheels."""
    subject = _Subject(site, run_or_selection)
    return subject.report(reconcile(site, subject.expected))


def verify(
    site: Site,
    run_or_selection: str | Selections,
    rehash: bool = False,
    cdn_wait: int | None = None,
) -> Report:
    """Names each mismatch, and writes nothing."""
    subject = _Subject(site, run_or_selection)
    snapshot = Observer(site, subject.expected).snapshot(site.stores)
    found = verifying.verify(site, subject.expected, snapshot, rehash=rehash, cdn_wait=cdn_wait)
    return replace(subject.report(Reconciled((), snapshot)), verification=found)
