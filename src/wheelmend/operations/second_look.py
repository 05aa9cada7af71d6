"""Just before a run goes live, under its leases: does all that its plan relied on still hold?

Each swap checks its own file's bytes. This checks what no swap would notice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from wheelmend.errors import ConflictError, UsageError
from wheelmend.index.goal import Add, AsFound, Yank
from wheelmend.index.read import Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.operations import guards, over_links, warnings
from wheelmend.operations.later_runs import Weight, later_runs
from wheelmend.operations.reissues import Reissues
from wheelmend.operations.used_names import released_under, removal_of
from wheelmend.site.channel import Location
from wheelmend.site.file_name import file_name, wheel_name
from wheelmend.site.site import Site
from wheelmend.store.base import etag_of
from wheelmend.threads import in_parallel
from wheelmend.transaction.backup import changed_since_plan
from wheelmend.transaction.changes import Change, Patched
from wheelmend.transaction.events import Action, Deed, Event
from wheelmend.transaction.history import History
from wheelmend.transaction.records import Receipt, Run, Staged, State
from wheelmend.wheel.status import Status

_PLAN_AGAIN = "Nothing went live. Plan the change again, as a new run."


def _judged_file(change: Change) -> Location | None:
    """The file that a promotion or a reissue was planned from, or a withdrawal for."""
    if change.before.has_faults:
        return None
    if change.removes or isinstance(change.links, Yank):
        return change.location
    is_published = change.only_creates or isinstance(change.content, Patched)
    return change.made_from if is_published else None


def listed(reader: Reader, changes: Sequence[Change]) -> dict[str, bool]:
    """By key: whether each listed file is yanked, of the releases of those files."""
    judged = {at.key: at for at in map(_judged_file, changes) if at}
    found: dict[str, bool] = {}
    for release, at in {each.file.release: each for each in judged.values()}.items():
        project = reader.project(at)
        for page in project.each_page():
            channels = {place.channel.name for place in project.places[page.key]}
            for link in page.links(at.file.version):
                key = link.file_key
                if not (key and (name := file_name(key)) and name.release == release):
                    continue
                # A file that channels share is judged by its links on the channel that was named.
                if key not in judged or judged[key].channel in channels:
                    found[key] = found.get(key, False) or link.entry.yanked is not None
    return found


def second_look(history: History, run: Run, staged: list[Staged], reader: StoreReader) -> None:
    """Ends the run as conflicted, and raises ConflictError, if its plan no longer holds."""
    guards.require_mirrors(reader, [each for each in run.changes if each.needs_run])
    try:
        if run.undoes:
            later = later_runs(history, run.undoes, [each.location for each in run.changes])
            later.without(run.cascade).require_none(
                None if run.command.get("cascade") else Weight.ASIDE
            )
        elif any(isinstance(c.links, AsFound) and c.links.generates for c in run.changes):
            for event, deed in _deeds_since_plan(history, run):  # It writes whole pages.
                raise _outdated(run, f"run {event.run} has {deed.action} {deed.location.key}")
        elif not any(each.before.has_faults for each in run.changes):
            _require_same_footing(history, run, staged, reader)
    except ConflictError:
        history.ledger.close(run, State.CONFLICTED, only_from=State.PLANNED)
        raise


def _outdated(run: Run, news: str) -> ConflictError:
    return ConflictError(f"Since run {run.id} was planned, {news}.", _PLAN_AGAIN)


def _deeds_since_plan(history: History, run: Run) -> Iterator[tuple[Event, Deed]]:
    """What other runs have done to its projects, on its channel."""
    channels = {each.location.channel for each in run.changes}
    for event in (each for name in run.projects for each in history.of(name).events.values()):
        if event.began_commit and event.moment > (run.planned_after or "") and event.run != run.id:
            yield from ((event, each) for each in event.deeds if each.location.channel in channels)


def _require_same_footing(
    history: History, run: Run, staged: list[Staged], reader: StoreReader
) -> None:
    for key in filter(None, in_parallel(lambda each: _overtaken(run, reader, *each), staged)):
        raise changed_since_plan(reader.site.primary, key)
    found = (_news_of_releases(history, run, reader), _names_taken(history, run, staged))
    for news in chain(
        *found, _news_for_retention(history, run, reader), _news_for_links(run, reader)
    ):
        raise _outdated(run, news)
    if run.operation in ("publish", "promote"):
        for news in over_links.news_for_copies(reader, staged):
            raise _outdated(run, news)
        over_links.warn_of_higher_links(reader, run.changes)
    try:
        guards.require_publishable(reader, run.changes)
    except UsageError as refusal:
        raise ConflictError(
            f"The site has changed since run {run.id} was planned. {refusal.cause}",
            f"{_PLAN_AGAIN} {refusal.remedy}",
        ) from None
    fixed = (c.location for c in run.changes if run.operation == "repackage" and c.before.exists)
    for stale in filter(None, map(Reissues(history).stale, fixed)):
        reader.site.reporter.warn(f"{stale.problem} {stale.remedy}")
    if withdrawn := [each for each in run.changes if each.removes or isinstance(each.links, Yank)]:
        warnings.of_other_channels(reader, withdrawn)
        _warn_of_newcomers(run, reader, withdrawn)


def _warn_of_newcomers(run: Run, reader: Reader, withdrawn: list[Change]) -> None:
    """The command may have meant the whole release."""
    for at in {each.location.file.release: each.location for each in withdrawn}.values():
        now, project = (
            listed(reader, [c for c in withdrawn if c.location == at]),
            reader.project(at),
        )
        new = (k for k in sorted(now) if run.listed and k not in run.listed and not now[k])
        ours = [k for k in new if any(p.channel.name == at.channel for p in project.places_of(k))]
        if ours:
            more = f" and {len(ours) - 1:,} more" if ours[1:] else ""
            reader.site.reporter.warn(
                f"{ours[0]}{more} came after run {run.id} was planned, so installers still get "
                "that. Run the same command again to withdraw it too."
            )


def _news_of_releases(history: History, run: Run, reader: Reader) -> Iterator[str]:
    if (then := run.listed) is None:
        return
    now = listed(reader, run.changes)
    judged = [(change, at) for change in run.changes if (at := _judged_file(change))]
    planned = {key for change, at in judged for key in (change.key, at.key)}
    # One that was yanked, and no longer is, is as new to installers as one that has appeared.
    new = sorted({k for k, yanked in now.items() if k not in then or then[k] > yanked} - planned)
    for change, at in judged:
        yield from _news_of_links(change, at.key, then.get(at.key), now.get(at.key))
        offered = (key for key in new if not (change.only_creates and now[key]))
        for key in (key for key in offered if _is_reissue(history, key, at)):
            yield f"{at.key} was reissued as {key.rpartition('/')[2]}"


def _news_for_retention(history: History, run: Run, reader: Reader) -> Iterator[str]:
    """It may have counted on a version that has gone since, or on no other link or need."""
    if not ("retention" in run.command and run.changes):
        return
    from wheelmend.operations.retention.newcomers import new_needs  # It loads all of `check`.

    yield from new_needs(history, run)
    channel = run.changes[0].location.channel
    for event, deed in _deeds_since_plan(history, run):
        if deed.action in (Action.REMOVED, Action.UNLISTED, Action.YANKED) and not deed.is_undone:
            yield f"run {event.run} has {deed.action} {deed.location.key}"
    for at in (each.location for each in run.changes if not each.location.is_elsewhere):
        linking = {each.channel.name for each in reader.project(at).places_of(at.key)}
        for name in linking - {channel}:
            yield f"the {name} channel has come to link to {at.key}"


def _news_for_links(run: Run, reader: Reader) -> Iterator[str]:
    """No stranger's files are listed beside the channel's own."""
    adding = (c.location for c in run.changes if c.needs_run and isinstance(c.links, Add))
    for name, project in {(at.channel, at.file.project) for at in adding if at.is_elsewhere}:
        if held := reader.any_file(reader.site.channel(name), project):
            yield f"the {name} channel has come to hold {held}"


def _news_of_links(
    change: Change, key: str, was_yanked: bool | None, is_yanked: bool | None
) -> Iterator[str]:
    """None stands for a file with no link."""
    if was_yanked is not None and is_yanked is None:
        yield f"{key} was taken off its pages"
    elif change.only_creates and change.needs_run and is_yanked and not was_yanked:
        yield f"{key} was yanked"
    elif isinstance(change.links, Yank) and not (change.needs_run or is_yanked):
        yield f"the yank of {key} was taken away"


def _is_reissue(history: History, key: str, of: Location) -> bool:
    made = history.of(of.file.project).made_from(of.key)
    is_by_a_run = any(each.key == key and each.deed.location.channel == of.channel for each in made)
    return is_by_a_run or _is_higher_build(key, of)


def _is_higher_build(key: str, of: Location) -> bool:
    name = wheel_name(key)
    if not (name and of.is_wheel and key == of.folder + str(name)):
        return False
    return replace(name, build=of.name.build) == of.name and name.build_order > of.name.build_order


def _names_taken(history: History, run: Run, staged: list[Staged]) -> Iterator[str]:
    for change, receipt in (e for e in staged if e[0].needs_run and isinstance(e[0].links, Add)):
        removal = removal_of(history, change.location)
        if removal and run.planned_after is not None and removal.moment > run.planned_after:
            yield f"run {removal.run} has removed {change.key}, with the reason: {removal.reason}"
        released = released_under(history, change)
        sha256 = receipt.sha256 if receipt else change.before.sha256
        is_added = change.content is None or not change.before.exists
        if is_added and released and sha256 not in released and not run.overwrites_release:
            yield f"other bytes were released as {change.key}"


def _overtaken(run: Run, reader: StoreReader, change: Change, new: Receipt | None) -> str | None:
    """A key whose change since the plan would have stopped it, and that no swap would notice."""
    at, site = change.location, reader.site
    if at.is_elsewhere:
        return None
    if not change.needs_run:  # The report will still vouch for what was done already.
        is_done = change.status == Status.ALREADY_FIXED and change.before.exists
        return at.key if is_done and not _is_as_found(site, change) else None
    if page := _page_with_a_stand_in(reader, change, new):
        return page
    if change.content is None and isinstance(change.links, Add):
        return None if etag_of(site.primary.head(at.key)) == change.before.etag else at.key
    if not (change.writes_primary and change.before.exists):
        return None
    second_names = {other.key for other in reader.second_names_of(at)}
    unplanned = second_names - {each.key for each in run.changes} if second_names else ()
    return min(unplanned, default=None) or _newly_released_on(reader, change)


def _is_as_found(site: Site, change: Change) -> bool:
    live, found = site.primary.head(change.key), change.before
    if live is None or live.etag == found.etag:
        return live is not None
    return (live.sha256 or site.primary.rehash(live, site.reporter)) == found.sha256


def _page_with_a_stand_in(reader: StoreReader, change: Change, new: Receipt | None) -> str | None:
    at, site = change.location, reader.site
    for page, link in reader.links_in_place_of(at) if at.channel in site.channels else ():
        # A plan accepts a link that may have the same bytes, or that is another variant's.
        is_fine = link.entry.sha256 in (None, new and new.sha256) or site.channel_at(link.key or "")
        was_listed = change.before.on(page.key, "").links
        if was_listed or (new and change.only_creates and not is_fine):
            return page.key
    return None


def _newly_released_on(reader: StoreReader, change: Change) -> str | None:
    """An immutable channel's page that links to the file, if the plan had consent for none."""
    project = reader.project(change.location)
    own = reader.site.channels.get(change.location.channel)
    linking = {page.key for page, _ in project.links_to(change.key)}
    frozen = [k for k in linking if any(p.channel.settings.immutable for p in project.places[k])]
    if (own and own.settings.immutable) or any(change.before.on(k, "").links for k in frozen):
        return None
    return min(frozen, default=None)
