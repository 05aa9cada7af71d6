"""The steps of the transaction, as the commands and the action call them."""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from wheelmend.errors import ConflictError, NoMatchError, UsageError, WheelmendError
from wheelmend.publish import commit as committing
from wheelmend.publish import describe
from wheelmend.publish import rollback as undoing
from wheelmend.publish.catalog import BucketCatalog, Found, catalog_for_reading
from wheelmend.publish.find import find_wheels, is_url
from wheelmend.publish.ledger import Ledger
from wheelmend.publish.live import Observer, Target, targets_of
from wheelmend.publish.local import fix_one
from wheelmend.publish.plan import plan as plan_wheels
from wheelmend.publish.plan import require_release_consent
from wheelmend.publish.records import Item, Run, State
from wheelmend.publish.refresh import refresh as refresh_targets
from wheelmend.publish.request import Request, fingerprint
from wheelmend.publish.results import Report
from wheelmend.publish.selection import Selection
from wheelmend.publish.site import Site
from wheelmend.publish.stage import Stager
from wheelmend.publish.verify import verify as verify_targets
from wheelmend.wheel.status import Status


def plan(site: Site, request: Request, *, save: bool = False) -> Report:
    """With `save`, records the plan as a run for other jobs to carry on."""
    if not save:
        return Report(tuple(describe.planned(item) for _, item in _preview(site, request)))
    ledger = Ledger(site)
    run = _begin(ledger, request, _plan_to_publish(site, request))
    return describe.report_of(run, ledger.receipts(run))


def dry_run(site: Site, request: Request) -> Report:
    wheels = []
    for found, item in _preview(site, request):
        result = describe.planned(item)
        if item.status == Status.WOULD_FIX:
            hashed = fix_one(site, request, found)
            changes = hashed.changes or item.changes
            result = replace(
                result, changes=changes, old_sha256=hashed.old_sha256, sha256=hashed.sha256
            )
        wheels.append(result)
    return Report(tuple(wheels))


def repackage(site: Site, request: Request, cdn_wait: int | None = None) -> Report:
    items, ledger = _plan_to_publish(site, request), Ledger(site)
    if any(item.needs_staging for item in items) or ledger.open_run(request.fingerprint(site)):
        run = _begin(ledger, request, items)
        report = _carry_out(ledger, run, request.smoke, request.rehash, cdn_wait)
        return repackage(site, request, cdn_wait) if _left_out(run, items) else report
    return _nothing_to_stage(site, items, request.rehash, cdn_wait)


def stage(
    site: Site, run_or_request: str | Request, wheel: str = "", smoke: bool = False
) -> Report:
    """Stages a recorded run, or just its `wheel`; or first plans a request."""
    ledger = Ledger(site)
    if isinstance(run_or_request, Request):
        run = _begin(ledger, run_or_request, _plan_to_publish(site, run_or_request))
    else:
        run = committing.require_open(ledger.load(run_or_request, to_publish=True))
    items = _chosen(run, [wheel] if wheel else [])
    _stage(ledger, run, items, smoke)
    return describe.report_of(run, [(item, ledger.receipt(run, item)) for item in items])


def commit(site: Site, run_or_request: str | Request) -> Report:
    ledger = Ledger(site)
    if isinstance(run_or_request, str):
        run: Run | None = ledger.load(run_or_request, to_publish=True)
    else:
        run = ledger.open_run(run_or_request.fingerprint(site))
        run = run and ledger.load(run.id, to_publish=True)
    if run is None:
        assert isinstance(run_or_request, Request)
        items = _plan_to_publish(site, run_or_request)
        if any(item.needs_staging for item in items):
            raise WheelmendError(
                "No staged run has these flags and recipes.",
                "Run `wheelmend stage` with them first, or name the run with --run.",
            )
        written = refresh_targets(site, targets_of((item, None) for item in items))
        return Report(tuple(map(describe.planned, items)), refreshed=tuple(written))
    run, written = committing.commit(ledger, run)
    return describe.report_of(run, ledger.receipts(run), written)


def refresh(site: Site, run_or_selection: str | Selection) -> Report:
    report, targets = _subject(site, run_or_selection)
    written = refresh_targets(site, targets)
    if not report.run_id:
        wheels = Observer(site, targets).wheels()
        report = Report(tuple(describe.observed(*each) for each in wheels.items()))
    return replace(report, refreshed=tuple(written))


def verify(
    site: Site, run_or_selection: str | Selection, rehash: bool = False, cdn_wait: int | None = None
) -> Report:
    return _verified(site, *_subject(site, run_or_selection), rehash, cdn_wait)


def rollback(
    site: Site,
    run_id: str,
    wheels: Sequence[str] = (),
    *,
    dry_run: bool = False,
    rehash: bool = False,
    cdn_wait: int | None = None,
) -> Report:
    ledger = Ledger(site)
    undone = ledger.load(run_id)
    chosen = _chosen(undone, wheels)
    if not dry_run:
        if undone.state == State.COMMITTING:  # A refusal must leave it able to finish.
            undoing.plan_rollback(ledger, undone, chosen)
        undone = ledger.close(undone, State.ABORTED)  # So that no rerun carries it on.
    if not undone.began_commit:
        site.reporter.note(f"Nothing of run {undone.id} went live.")
        return describe.report_of(undone, ledger.receipts(undone))
    command = fingerprint("rollback", undone.id, [item.place.key for item in chosen])
    items = undoing.plan_rollback(ledger, undone, chosen)
    if dry_run:
        return Report(tuple(map(describe.planned, items)))
    if any(item.needs_staging for item in items) or ledger.open_run(command):
        run = ledger.begin(command, items, undoes=undone.id)
        try:
            return _carry_out(ledger, run, False, rehash, cdn_wait)
        except ConflictError:
            # Left open, it would keep its uploads, and the undone run's backups from prune.
            ledger.close(run, State.CONFLICTED, only_from=State.PLANNED)
            raise
    return _nothing_to_stage(site, items, rehash, cdn_wait)


def abort(site: Site, run_id: str, *, dry_run: bool = False) -> Report:
    ledger = Ledger(site)
    run, written = undoing.abort(ledger, ledger.load(run_id), dry_run)
    return describe.report_of(run, ledger.receipts(run), written)


def _preview(site: Site, request: Request) -> list[tuple[Found, Item]]:
    planned = plan_wheels(site, request, catalog_for_reading(site))
    try:
        require_release_consent(request, [item for _, item in planned])
    except UsageError as refusal:
        site.reporter.warn(f"A real run would refuse. {refusal}")
    return planned


def _plan_to_publish(site: Site, request: Request) -> list[Item]:
    site.require_writable(request.selection.channel)
    items = [item for _, item in plan_wheels(site, request, BucketCatalog(site))]
    require_release_consent(request, items)
    for url in (urlsplit(item.outside) for item in items if is_url(item.outside)):
        if url.query or "@" in url.netloc:
            raise UsageError(
                "The wheel's URL has a query or a password, which a run record must not keep.",
                "Download the wheel, and pass its path.",
            )
    return items


def _begin(ledger: Ledger, request: Request, items: list[Item]) -> Run:
    run = ledger.begin(
        request.fingerprint(ledger.site),
        items,
        request.recipes,
        build_tag=request.build_tag,
        accepted_sha256=request.accepted_sha256,
    )
    if left_out := _left_out(run, items):
        ledger.site.reporter.warn(
            f"Run {run.id} was interrupted and is finished first. {', '.join(left_out)} came "
            "later, and needs a run of its own."
        )
    return run


def _left_out(run: Run, items: list[Item]) -> list[str]:
    staged = {item.place for item in run.items if item.needs_staging}
    return [i.place.filename for i in items if i.needs_staging and i.place not in staged]


def _chosen(run: Run, wheels: Sequence[str]) -> list[Item]:
    def names(item: Item) -> set[str]:
        places = filter(None, (item.place, item.source))
        return {name for place in places for name in (place.key, place.filename)}

    wanted = {unquote(wheel.strip()) for wheel in wheels}
    if unknown := wanted.difference(*map(names, run.items)):
        raise NoMatchError(
            f"Run {run.id} has no wheel {min(unknown)}.",
            f"It has: {', '.join(item.place.filename for item in run.items)}.",
        )
    return [item for item in run.items if not wanted or wanted & names(item)]


def _stage(ledger: Ledger, run: Run, items: Sequence[Item], smoke: bool) -> None:
    for item in items:
        if item.needs_staging:
            Stager(ledger, run, item, smoke=smoke).stage()


def _carry_out(ledger: Ledger, run: Run, smoke: bool, rehash: bool, cdn_wait: int | None) -> Report:
    _stage(ledger, run, run.items, smoke)
    run, written = committing.commit(ledger, run)
    receipts = ledger.receipts(run)
    report = describe.report_of(run, receipts, written)
    return _verified(ledger.site, report, targets_of(receipts), rehash, cdn_wait)


def _nothing_to_stage(site: Site, items: list[Item], rehash: bool, cdn_wait: int | None) -> Report:
    targets = targets_of((item, None) for item in items)
    written = refresh_targets(site, targets)
    report = Report(tuple(map(describe.planned, items)), refreshed=tuple(written))
    return _verified(site, report, targets, rehash, cdn_wait) if targets else report


def _subject(site: Site, run_or_selection: str | Selection) -> tuple[Report, list[Target]]:
    if isinstance(run_or_selection, Selection):
        found = find_wheels(site, run_or_selection, BucketCatalog(site))
        return Report(()), [Target(wheel.place) for wheel in found]
    ledger = Ledger(site)
    run = ledger.load(run_or_selection)
    receipts = ledger.receipts(run)
    return describe.report_of(run, receipts), targets_of(receipts)


def _verified(
    site: Site, report: Report, targets: list[Target], rehash: bool, cdn_wait: int | None
) -> Report:
    verification, live = verify_targets(site, targets, rehash=rehash, cdn_wait=cdn_wait)
    wheels = report.wheels or tuple(describe.observed(*each) for each in live.items())
    return replace(report, wheels=wheels, verification=verification)
