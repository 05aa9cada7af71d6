"""From an operation to a plan that may be carried out, and from that to a recorded run."""

from collections.abc import Sequence

from msgspec.structs import replace

from wheelmend.errors import UsageError
from wheelmend.index.catalog import Catalog, StoreCatalog
from wheelmend.index.encodings import read_page
from wheelmend.index.expectation import EmptiedPage
from wheelmend.index.find import catalog_for_reading
from wheelmend.index.links import Hosts
from wheelmend.index.page import Edit
from wheelmend.index.placing import pages_for
from wheelmend.operations import guards, starter
from wheelmend.operations.audience import warn_of_other_copies
from wheelmend.operations.labels import warn_of_stray_labels
from wheelmend.operations.operation import Operation
from wheelmend.operations.patching import saved
from wheelmend.site.site import Site
from wheelmend.threads import in_parallel
from wheelmend.transaction.changes import Absent, Change
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import Run, State, expectations


def preview(site: Site, operation: Operation) -> list[Change]:
    """The plan, with or without credentials. What would stop a real run is a warning."""
    catalog = catalog_for_reading(site)
    changes = _plan(catalog, operation, is_preview=True)
    try:
        operation.require_consent(site, changes)
        guards.require_publishable(catalog, changes)
    except UsageError as refusal:
        site.reporter.warn(f"A real run would refuse. {refusal}")
    return changes


def plan_to_publish(site: Site, operation: Operation) -> list[Change]:
    """The plan, with every page that links to its wheels. Raises an error if it must not go on."""
    catalog = StoreCatalog(site)
    site.mirrors  # noqa: B018 - wrong credentials stop the command before the long work
    changes = _plan(catalog, operation, is_preview=False)
    operation.require_consent(site, changes)
    changes = in_parallel(lambda change: _with_entries(catalog, change), changes)
    guards.require_publishable(catalog, changes)
    return _with_emptied_pages(catalog, changes)


def _plan(catalog: Catalog, operation: Operation, *, is_preview: bool) -> list[Change]:
    def with_reach(change: Change) -> Change:
        if operation.reach is None or change.content is None or isinstance(change.content, Absent):
            return change
        return replace(change, reach=operation.reach if change.writes_primary else "wanted")

    changes = list(map(with_reach, operation.plan(catalog)))
    guards.require_distinct(changes)
    if not operation.undoes:
        warn_of_stray_labels(catalog.site, changes)
    if operation.warns_of_copies:  # A plan keeps to a few requests a wheel.
        warn_of_other_copies(catalog, changes, everywhere=not is_preview)
    return changes


def _with_entries(catalog: Catalog, change: Change) -> Change:
    if change.pages is None or change.index_before:
        return change
    pages = change.pages
    linked = change.location if change.replaces else None
    if (source := change.made_from) and source.folder == change.location.folder:
        linked = linked or (source if source.name.version == change.location.name.version else None)
    if linked and linked.channel in catalog.site.channels:
        more = pages_for(catalog, linked).keys
        pages = replace(pages, others=(*pages.others, *(k for k in more if k not in pages.keys)))
    found = catalog.pages(list(pages.keys))
    if empty := [page.key for page in found if not page.positions()]:
        pages = replace(pages, empty=(*pages.empty, *empty))
    links = [(page, link) for page in found for link in page.links_to(change.key)]
    entries = {page.key: link.entry for page, link in links}
    return replace(change, pages=pages.with_spellings(links), entries_before=entries)


def _with_emptied_pages(catalog: Catalog, changes: list[Change]) -> list[Change]:
    """Keeps what a rollback needs of the pages that lose their last link, and so are deleted."""
    site, hosts = catalog.site, Hosts.of(catalog.site)
    leaving = {
        wheel.location.key: wheel.pages.spellings
        for wheel in expectations([(change, None) for change in changes if change.needs_run])
        if wheel.removed
    }

    def copies_of(key: str) -> dict[str, EmptiedPage]:
        page, copies = catalog.page(key), {}
        if page and any(k and k.key not in leaving for k in map(page.link_at, page.positions())):
            return {}
        for store in site.stores:
            if held := store.get(key):
                page = read_page(key, held.data, store.name, hosts)
                data = page.render(Edit(link, None) for link in page.links() if link.key in leaving)
                if not read_page(key, data, store.name, hosts).positions():
                    revision = store.with_access_and_tags(held.revision, site.reporter)
                    copies[store.name] = EmptiedPage(data, revision.traits)
        return copies

    keys = sorted({key for listing in leaving.values() for key in listing})
    found = dict(zip(keys, in_parallel(copies_of, keys), strict=True))

    def with_its_pages(change: Change) -> Change:
        own = {key: found[key] for key in leaving.get(change.key, ()) if found[key]}
        if not (own and change.pages):
            return change
        return replace(change, pages=replace(change.pages, emptied=change.pages.emptied | own))

    return list(map(with_its_pages, changes))


def begin(
    ledger: Ledger, operation: Operation, changes: Sequence[Change], earlier: Run | None
) -> Run:
    """Records the plan as a run. `earlier` is the command's open run, which may serve instead."""
    site = ledger.site
    run = replace(
        ledger.draft(operation.fingerprints(site)[0], changes),
        operation=operation.name,
        command=operation.command(),
        started_by=starter.user(),
        workflow_run=starter.workflow_run(),
        recipes=tuple(map(saved, operation.recipes)),
        build_tag=operation.build_tag,
        accepted_sha256=operation.accepted_sha256,
        undoes=operation.undoes,
        unconfirmed=operation.undoes is not None,
    )
    if earlier and _gist(earlier) != _gist(run):
        earlier = ledger.close(earlier, State.ABORTED, only_from=State.PLANNED)
        earlier = earlier if earlier.state.is_open else None
    if earlier:
        site.reporter.note(f"Carrying on with run {earlier.id}.")
        return earlier
    ledger.record(run, (file.data for each in operation.recipes for file in each.attachments))
    site.reporter.note(f"Began run {run.id}.")
    return run


def _gist(run: Run) -> object:
    return [change.gist for change in run.changes], run.accepted_sha256
