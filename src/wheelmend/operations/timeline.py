"""What happened to a project or a release, in order, and what of it is in force now."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from packaging.version import Version

from wheelmend.errors import StoreError
from wheelmend.index.read_stores import StoreReader
from wheelmend.site.channel import Location
from wheelmend.threads import in_parallel
from wheelmend.transaction.events import Action, Deed, Event, Past, ProjectHistory
from wheelmend.transaction.history import History
from wheelmend.wheel.name import public_of

IN_FORCE = "in force"


@dataclass(frozen=True)
class Happening:
    """What one run did to some files."""

    event: Event
    action: Action
    files: tuple[Location, ...]
    now: tuple[str, ...]
    """For each file, what has become of that."""

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(self.event.moment)

    @property
    def outcome(self) -> str:
        counts = Counter(self.now)
        return ", ".join(f"{n} {what}" if len(counts) > 1 else what for what, n in counts.items())


def timeline(
    history: History, project: str, version: Version | None, limit: int
) -> list[Happening]:
    """The oldest first, of the newest `limit` runs. 0 takes all."""
    known = history.of(project)
    if not history.is_in_reach:
        raise StoreError(
            f"The history of {project} can't be read.", "Use credentials that can read the vault."
        )

    def is_meant(at: Location) -> bool:
        theirs = at.file.version
        return version in (None, theirs, public_of(theirs))

    alike: dict[tuple[str, Action], list[Past]] = {}
    for event in known.events.values():
        for deed in (each for each in event.deeds if is_meant(each.location)):
            alike.setdefault((event.run, deed.action), []).append(Past(event, deed))
    shown = list(dict.fromkeys(run for run, _ in alike))[-limit:]
    reader = StoreReader(history.site)
    return [
        Happening(
            known.events[run],
            action,
            tuple(each.deed.location for each in deeds),
            tuple(in_parallel(lambda each: _now(reader, known, each), deeds)),
        )
        for (run, action), deeds in alike.items()
        if run in shown
    ]


def _now(reader: StoreReader, project: ProjectHistory, past: Past) -> str:
    event, deed = past
    if not event.began_commit:
        return "not live yet" if event.state.is_open else "never went live"
    if deed.is_undone:
        undoing = (p.event for p in project.at(past.key) if event.run in p.event.undoes)
        return "".join(["rolled back", *[f" by {each.run}" for each in undoing][-1:]])
    if not event.was_finished:
        return f"may be partly live ({event.state})"
    if deed.action == Action.MENDED:
        return "done"
    later = project.since(event.moment, event.run, project.at(past.key))
    for other, its in reversed(later):
        if _takes_the_place_of(deed, its):
            return f"{its.action} by {other.run}"
    return _outside_change(reader, project, past) or IN_FORCE


def _takes_the_place_of(deed: Deed, later: Deed) -> bool:
    if later.action == Action.REMOVED or (deed.sets_yank and later.sets_yank):
        return True
    if deed.action == Action.RESTORED and later.changes_bytes:
        return True
    if deed.sets_listing and later.sets_listing:
        return deed.location == later.location
    # A rollback brings a file back with the yank that it had.
    return later.changes_bytes and later.before is None and later.action != Action.RESTORED


def _outside_change(reader: StoreReader, project: ProjectHistory, past: Past) -> str | None:
    """What only the site itself can tell."""
    deed, site = past.deed, reader.site
    later = [each.deed for each in project.at(past.key) if each.event.moment > past.event.moment]
    if deed.sets_yank and deed.location.channel in site.channels:
        links = reader.project(deed.location).links_to(past.key)
        yanked = {link.entry.yanked is not None for _, link in links}
        return None if (deed.action == Action.YANKED) in yanked else "changed by someone else"
    if not deed.changes_bytes:
        return None
    known = {deed.after}
    for its in (each for each in later if each.changes_bytes):
        if its.before in known:
            known.add(its.after)
    if not (live := site.primary.head(past.key)):
        return None if None in known else "deleted by someone else"
    sha256 = live.sha256 or site.primary.rehash(live, site.reporter)
    return None if sha256 in known else "overwritten by someone else"
