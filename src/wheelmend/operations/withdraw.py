"""Plans a withdrawal: a yank on every link of some wheels, or their removal."""

import dataclasses
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from wheelmend.errors import NoMatchError, UsageError
from wheelmend.index import page_sets
from wheelmend.index.find import live_wheels, match, signatures, variant_lists
from wheelmend.index.goal import Drop, FileState, Form, PageSet, Yank
from wheelmend.index.read import FoundFile, Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.selection import Selections, projects_in, spelled
from wheelmend.index.state import links_on
from wheelmend.operations import guards, warnings
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.consequences import Consequences, consequences_of
from wheelmend.operations.listing import with_lists_above
from wheelmend.operations.mirrors import mirror_states
from wheelmend.operations.planning import Operation
from wheelmend.site import manage_v2
from wheelmend.site.channel import Location
from wheelmend.site.file_name import wheel_name
from wheelmend.threads import in_parallel
from wheelmend.transaction.changes import Absent, Change, state_of
from wheelmend.transaction.history import History
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import State
from wheelmend.wheel.status import Status

MAX_REASON = 500


class Withdraw(Operation):
    """Yanks the selected wheels, or removes them with a backup."""

    name = "withdraw"
    _drop = Drop()

    def __init__(
        self, selections: Selections, reason: str, remove: bool, overwrite_release: bool = False
    ) -> None:
        self._selections = [dataclasses.replace(each, elsewhere=True) for each in selections]
        self._reason = " ".join(reason.split())
        self._remove, self.overwrites_release = remove, overwrite_release
        if not (0 < len(self._reason) <= MAX_REASON and self._reason.isprintable()):
            raise UsageError(
                f"The reason must be printable text of 1 to {MAX_REASON} characters.",
                "Say in a sentence what is wrong with the wheels. Installers show it to users.",
            )
        self.consequences = Consequences()
        """What the last plan means for users."""

    def command(self) -> dict[str, Any]:
        selection = spelled(self._selections)
        return {"selection": selection, "reason": self._reason, "remove": self._remove}

    def require_consent(self, reader: Reader, changes: Sequence[Change]) -> None:
        site = reader.site
        erases_yanks = site.file.erases_yanks or manage_v2.erases_yanks(site)
        if erases_yanks and not self._remove:
            is_released = any(reader.is_immutable(each.location) for each in changes)
            flags = "--remove and --overwrite-release" if is_released else "--remove"
            raise UsageError(
                f"This site's indexer ({site.file.indexer or site.origin}) erases yanks at its "
                "next run, so the wheels would come back unnoticed. The indexer is the program "
                "that writes the index pages.",
                f"Pass {flags} to take them away, with a backup.",
            )
        if self.overwrites_release:
            return
        remedy = "Pass --overwrite-release" + ("" if erases_yanks else ", or leave --remove out")
        guards.refuse_overwriting_immutable(reader, changes, f"{remedy}.")
        removing = [each for each in changes if each.writes_primary]
        for url, error in sorted(warnings.unread_pages(reader, removing).items()):
            raise UsageError(
                f"A page at {url} may link to these files, and can't be read. {error.cause}",
                "Make it readable, or pass --overwrite-release to remove them all the same.",
            )

    def plan(self, reader: Reader, history: History) -> list[Change]:
        site = reader.site
        history.read_settled(projects_in(self._selections))
        guards.require_published(site, self._selections, self.name)
        try:
            naming = [dataclasses.replace(each, names_shown=True) for each in self._selections]
            found = live_wheels(site, match(reader, naming))
        except NoMatchError:
            if removed := self._removed_before(reader):
                return removed
            raise
        found = [*found, *_namesakes_elsewhere(reader, found)]
        changes, selected = self._withdrawn(reader, found), {each.location.key for each in found}
        warnings.of_other_channels(reader, changes)
        withdrawn = (each.location for each in changes if each.pages and each.key in selected)
        self.consequences = consequences_of(reader, list(withdrawn), changes)
        return changes

    def _withdrawn(self, reader: Reader, found: list[FoundFile]) -> list[Change]:
        """The changes for these files, and for those that go with them."""
        selected = {each.location.key for each in found}
        for location in (each.location for each in found):
            for page, link in reader.links_in_place_of(location):
                if link.file_key not in selected:
                    consequence = "installers would go on taking it"
                    raise guards.stand_in_error(page, link, location, consequence)
        locations = [each.location for each in found]
        found = [*found, *_idle_variant_lists(reader, locations, self._remove)]
        if self._remove:
            _warn_of_files_that_stay(reader, locations)
            # A symbolic link stays, and works again after a rollback. Only the links to it go.
            second = {at.key: at for each in locations for at in reader.second_names_of(each)}
            files = [
                f for f in (*found, *signatures(reader, locations)) if f.location.key not in second
            ]
            changes = in_parallel(lambda each: self._removal(reader, each), files)
            changes += [self._unlisting(reader, at) for at in second.values()]
        else:
            changes = in_parallel(lambda each: self._yank(reader, each), found)
            warnings.of_ignored_yanks(reader, changes)
        return changes

    def _pages(self, reader: Reader, at: Location) -> PageSet:
        """Of a file on another host, only the selected variants' links are withdrawn."""
        if not at.is_elsewhere:
            return page_sets.pages_for(reader, at)
        channel, project = reader.site.channel(at.channel), reader.project(at)
        scope = Scope(reader.site, channel, self._selections)
        keys = project.with_twins(
            page.key
            for page, _ in project.links_to(at.key)
            for place in project.places[page.key]
            if place.channel is channel and scope.selecting(at, place.variant)
        )
        return page_sets.pages_for(reader, at, PageSet(tuple(keys), form=Form.of(channel)))

    def _yank(self, reader: Reader, found: FoundFile) -> Change:
        location, pages = found.location, self._pages(reader, found.location)
        if not (links := links_on(reader.project(location).pages, pages.keys, location.key)):
            if not reader.pages(pages.keys):
                raise UsageError(
                    f"There is no page {(*pages.keys, 'for it')[0]}, so a yank of "
                    f"{location.filename} would reach no one.",
                    f'Correct "pages" in {reader.site.origin}. Only --remove withdraws a wheel '
                    "that has no page.",
                )
            reason = "no page links to it, so only --remove withdraws it"
            return Change(location, Status.NOT_APPLICABLE, state_of(found), reason=reason)
        change = Change(
            location, Status.WOULD_FIX, state_of(found), None, Yank(self._reason), pages
        )
        if all(link.entry.yanked == self._reason for _, link in links):
            return replace(change, status=Status.ALREADY_FIXED, reason="it is yanked already")
        return replace(change, notes=(f"yank, with the reason: {self._reason}",))

    def _removal(self, reader: Reader, found: FoundFile) -> Change:
        location, live = found.location, found.revision
        if location.is_elsewhere:
            return replace(self._unlisting(reader, location), before=state_of(found))
        return replace(
            self._unlisting(reader, location),
            before=state_of(found),
            content=Absent(),
            mirrors=mirror_states(reader.site, location.key, live) if live else {},
            size=live.size if live else None,
        )

    def _unlisting(self, reader: Reader, location: Location) -> Change:
        pages = with_lists_above(reader, location, self._pages(reader, location))
        notes = (
            f"{'unlist' if location.is_elsewhere else 'remove'}, with the reason: {self._reason}",
        )
        return Change(location, Status.WOULD_FIX, FileState(True), None, self._drop, pages, notes)

    def _removed_before(self, reader: Reader) -> list[Change]:
        """The same command again finds no wheel, but it finds its earlier run."""
        if not (self._remove and isinstance(reader, StoreReader)):
            return []
        site = reader.site
        run = Ledger(site).newest_run(self.fingerprints(site))
        if not run or run.state != State.COMMITTED:
            return []
        if any(in_parallel(reader.lookup, (each.location for each in run.changes))):
            return []
        reason = f"run {run.id} removed it"
        done = (replace(c, status=Status.ALREADY_FIXED, reason=reason) for c in run.changes)
        return [replace(each, before=FileState(), notes=(), mirrors={}, size=None) for each in done]


def _namesakes_elsewhere(reader: Reader, found: list[FoundFile]) -> list[FoundFile]:
    """Where a page lists a file both here and on another host, installers take either."""
    selected, theirs = {each.location.key for each in found}, dict[str, Location]()
    for at in (each.location for each in found if reader.links_to(each.location)):
        for link in (k for page in reader.own_pages(at) for k in page.namesakes_elsewhere(at)):
            if link.file_key and link.file_key not in selected:
                theirs[link.file_key] = replace(at, key=link.file_key)
    return list(filter(None, map(reader.lookup, theirs.values())))


def _warn_of_files_that_stay(reader: Reader, removed: list[Location]) -> None:
    """Raises UsageError if a link to another host seems to be to a file of the store."""
    by_host = {urlsplit(at.key).netloc: at for at in removed if at.is_elsewhere}
    for host, at in by_host.items():
        path = urlsplit(at.key).path.split("/")
        tails = ("/".join(path[cut:]) for cut in range(1, len(path)))
        stored = filter(reader.site.primary.head, tails) if isinstance(reader, StoreReader) else ()
        for key in stored:
            raise UsageError(
                f"The index links to {at.key}, which is not known to be on this site, but the "
                f"store has {key}.",
                'If that host serves the store, name it in "public-url" or "hosts" in the site '
                "file. Otherwise yank the file.",
            )
        reader.site.reporter.warn(f"The files on {host} stay there. Only the links to them go.")


def _idle_variant_lists(reader: Reader, withdrawn: list[Location], remove: bool) -> list[FoundFile]:
    """The further lists of variants beside which no wheel with a variant label stays."""
    keys = {each.key for each in withdrawn}

    def is_needed(at: Location) -> bool:
        pages = (page for page, _ in reader.project(at).links_to(at.key))
        links = (link for page in pages for link in page.links(at.file.version))
        others = (link.entry for link in links if link.key not in keys)
        staying = (each for each in others if remove or each.yanked is None)
        names = filter(None, (wheel_name(each.filename) for each in staying))
        return any(name.label and name.parsed_version == at.file.version for name in names)

    others = (each for each in variant_lists(reader, withdrawn) if each.location.key not in keys)
    return [each for each in others if not is_needed(each.location)]
