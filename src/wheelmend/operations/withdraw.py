"""Plans a withdrawal: a yank on every link of some wheels, or their removal."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from wheelmend.errors import NoMatchError, UsageError
from wheelmend.index.catalog import Catalog, FoundWheel, StoreCatalog
from wheelmend.index.expectation import PageSet, Yank
from wheelmend.index.find import live_wheels, match
from wheelmend.index.pages_above import mentions_of
from wheelmend.index.placing import pages_for
from wheelmend.index.selection import Selections, spelled
from wheelmend.operations import guards
from wheelmend.operations.fallout import Fallout, fallout_of
from wheelmend.operations.mirrors import mirror_states
from wheelmend.operations.operation import Operation
from wheelmend.site import manage_v2
from wheelmend.site.channel import Location
from wheelmend.site.site import Site
from wheelmend.store.base import etag_of
from wheelmend.threads import in_parallel
from wheelmend.transaction.changes import Absent, Change
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import State
from wheelmend.wheel.status import Status

MAX_REASON = 500


def yanks_of(catalog: Catalog, location: Location, pages: PageSet) -> list[tuple[str, str | None]]:
    """The page and the yank's reason for each link to the wheel."""
    found = catalog.pages(list(pages.keys))
    return [(page.key, link.entry.yanked) for page in found for link in page.links_to(location.key)]


class Withdraw(Operation):
    """Yanks the selected wheels, or removes them with a backup."""

    name = "withdraw"

    def __init__(
        self, selections: Selections, reason: str, remove: bool, overwrite_release: bool = False
    ) -> None:
        self._selections, self._reason = selections, " ".join(reason.split())
        self._remove, self._overwrite_release = remove, overwrite_release
        if not (0 < len(self._reason) <= MAX_REASON and self._reason.isprintable()):
            raise UsageError(
                f"The reason must be printable text of 1 to {MAX_REASON} characters.",
                "Say in a sentence what is wrong with the wheels. Installers show it to users.",
            )
        self.fallout = Fallout()
        """What the last plan means for users."""

    def command(self) -> dict[str, Any]:
        selection = spelled(self._selections)
        return {"selection": selection, "reason": self._reason, "remove": self._remove}

    def require_consent(self, site: Site, changes: Sequence[Change]) -> None:
        erases_yanks = site.file.erases_yanks or manage_v2.erases_yanks(site)
        if erases_yanks and not self._remove:
            raise UsageError(
                f"This site's indexer ({site.file.indexer or site.origin}) erases yanks at its "
                "next run, so the wheels would come back unnoticed. The indexer is the program "
                "that writes the index pages.",
                "Pass --remove to take them away, with a backup.",
            )
        if not self._overwrite_release:
            remedy = "Pass --overwrite-release" + (
                "" if erases_yanks else ", or leave --remove out"
            )
            guards.refuse_overwriting_immutable(site, changes, f"{remedy}.")

    def plan(self, catalog: Catalog) -> list[Change]:
        site = catalog.site
        guards.require_published(site, self._selections, self.name)
        try:
            found = live_wheels(site, match(catalog, self._selections))
        except NoMatchError:
            if removed := self._removed_before(catalog):
                return removed
            raise
        selected = {each.location.key for each in found}
        for location in (each.location for each in found):
            for page, link in catalog.links_in_place_of(location):
                if link.key not in selected:
                    consequence = "installers would go on taking it"
                    raise guards.stand_in_error(page, link, location, consequence)
        plan_one = self._removal if self._remove else self._yank
        changes = in_parallel(lambda each: plan_one(catalog, each), found)
        withdrawn = [each.location for each in changes if each.status != Status.NOT_APPLICABLE]
        self.fallout = fallout_of(catalog, withdrawn)
        return changes

    def _yank(self, catalog: Catalog, found: FoundWheel) -> Change:
        location, pages = found.location, pages_for(catalog, found.location)
        if not (yanks := yanks_of(catalog, location, pages)):
            reason = "no page links to it, so only --remove withdraws it"
            return Change(location, Status.NOT_APPLICABLE, reason=reason, sha256=found.sha256)
        yank = Yank(self._reason)
        change = Change(location, Status.WOULD_FIX, sha256=found.sha256, pages=pages, yank=yank)
        if all(reason == self._reason for _, reason in yanks):
            return replace(change, status=Status.ALREADY_FIXED, reason="it is yanked already")
        return replace(change, notes=(f"yank, with the reason: {self._reason}",))

    def _removal(self, catalog: Catalog, found: FoundWheel) -> Change:
        site, location, live = catalog.site, found.location, found.revision
        pages = pages_for(catalog, location)
        listing = [page for page, _ in yanks_of(catalog, location, pages)]
        return Change(
            location,
            Status.WOULD_FIX,
            Absent(),
            (f"remove, with the reason: {self._reason}",),
            etag=etag_of(live),
            sha256=found.sha256,
            replaces=True,
            mirrors=mirror_states(site, location.key, live) if live else {},
            pages=replace(pages, above=mentions_of(site.channel(location.channel), listing)),
            owns_links=True,
            size=live.size if live else None,
        )

    def _removed_before(self, catalog: Catalog) -> list[Change]:
        """The same command again finds no wheel, but it finds its earlier run."""
        if not (self._remove and isinstance(catalog, StoreCatalog)):
            return []
        site = catalog.site
        run = Ledger(site).newest_run(self.fingerprints(site))
        if not run or run.state != State.COMMITTED:
            return []
        if any(in_parallel(site.primary.head, (each.key for each in run.changes))):
            return []
        reason = f"run {run.id} removed it"
        return [
            Change(
                each.location,
                Status.ALREADY_FIXED,
                Absent(),
                reason=reason,
                pages=each.pages,
                owns_links=True,
            )
            for each in run.changes
        ]
