"""What runs did to a project's files, and what of that is still in force. It does no I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from wheelmend.index.goal import Add, Restore, sets_yanks
from wheelmend.site.channel import Location
from wheelmend.transaction.changes import Backup, Change
from wheelmend.transaction.records import Receipt, Run, Staged, State


class Action(StrEnum):
    """What a run did to a file."""

    FIXED = "fixed"
    REISSUED = "reissued"
    """Under any other name: with a build tag, a label, or other tags."""
    ADDED = "added"
    PROMOTED = "promoted"
    LISTED = "listed"
    UNLISTED = "unlisted"
    YANKED = "yanked"
    UNYANKED = "unyanked"
    REMOVED = "removed"
    RESTORED = "restored"
    MENDED = "mended"
    """Only its links, sidecars, checksum or mirrors were put right."""


class Deed(Struct, frozen=True, omit_defaults=True):
    """One file's part in an event."""

    location: Location
    action: Action
    before: str | None = None
    """The SHA-256 of the bytes that it replaced or removed."""
    after: str | None = None
    source: Location | None = None
    source_sha256: str | None = None
    """Of the bytes that it started from, or that it only listed."""
    is_undone: bool = False

    @property
    def changes_bytes(self) -> bool:
        return self.before != self.after

    @property
    def sets_yank(self) -> bool:
        return self.action in (Action.YANKED, Action.UNYANKED)

    @property
    def sets_listing(self) -> bool:
        return self.action in (Action.LISTED, Action.UNLISTED)


class Event(Struct, frozen=True, omit_defaults=True):
    """One run, as far as it concerns one project. It is worked out from the run's records."""

    run: str
    moment: str
    operation: str
    state: State
    began_commit: bool
    primary: str
    """Where the run's primary store is, since sites can share a vault."""
    deeds: tuple[Deed, ...] = ()
    undoes: tuple[str, ...] = ()
    started_by: str = ""
    workflow_run: str = ""
    reason: str = ""
    recipes: tuple[str, ...] = ()
    was_finished: bool = False
    """Whether all of it went live, even if it has been undone since."""


class Past(NamedTuple):
    """A deed, with its event."""

    event: Event
    deed: Deed

    def __hash__(self) -> int:
        return hash((self.event.run, self.key))  # Not of the event, which has all its deeds.

    @property
    def key(self) -> str:
        return self.deed.location.key


def events_of(run: Run, staged: Iterable[Staged]) -> dict[str, Event]:
    """By project."""
    deeds, undone = defaultdict[str, list[Deed]](list), set(run.restored)
    for change, receipt in staged:
        its = deeds[change.location.file.project]
        if change.needs_run:
            its.append(_deed(change, receipt, change.key in undone))
    ended_as = run.ended_as if run.state == State.ROLLED_BACK else run.state
    return {
        project: Event(
            run.id,
            run.moment,
            run.operation,
            run.state,
            run.began_commit,
            run.stores[run.primary],
            tuple(its),
            tuple(run.undone(())),
            run.started_by,
            run.workflow_run,
            str(run.command.get("reason", "")),
            run.recipe_names,
            ended_as == State.COMMITTED,
        )
        for project, its in deeds.items()
    }


def _deed(change: Change, receipt: Receipt | None, is_undone: bool) -> Deed:
    at, source = change.location, change.made_from
    if not (receipt and change.writes_primary):
        listed = change.before.sha256 if isinstance(change.links, Add) else None
        return Deed(at, _action(change), None, None, source, listed, is_undone)
    before, after = receipt.replaced_sha256, receipt.sha256
    action = Action.MENDED if before == after else _action(change)
    return Deed(at, action, before, after, source, receipt.source_sha256, is_undone)


def _action(change: Change) -> Action:
    links = change.links
    if change.before.has_faults or not (change.writes_primary or change.content is None):
        return Action.MENDED
    if sets_yanks(links):
        entries = links.state.entries if isinstance(links, Restore) else None
        is_lifted = entries is not None and all(each.yanked is None for each in entries)
        return Action.UNYANKED if is_lifted else Action.YANKED
    if change.removes:
        return Action.REMOVED
    if change.content is None:
        is_listed = isinstance(links, Add) or (isinstance(links, Restore) and _gains_links(change))
        return Action.LISTED if is_listed else Action.UNLISTED
    if isinstance(change.content, Backup):
        return Action.RESTORED
    if source := change.made_from:
        return Action.REISSUED if source.channel == change.location.channel else Action.PROMOTED
    return Action.FIXED if change.before.exists else Action.ADDED


def _gains_links(change: Change) -> bool:
    assert isinstance(change.links, Restore)
    return len(change.links.state.entries) > len(change.before.entries)


class ProjectHistory:
    """A project's events, in the order in which they went live."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        in_order = sorted(events, key=lambda each: (each.moment, each.run))
        self.events = {each.run: each for each in in_order}
        self._named, self._made_from = defaultdict[str, list[Past]](list), defaultdict(list)
        for event in (each for each in in_order if each.began_commit):
            for deed in event.deeds:
                self._named[deed.location.filename].append(Past(event, deed))
                if deed.source and deed.source.key != deed.location.key:
                    self._made_from[deed.source.key].append(Past(event, deed))

    @property
    def latest_moment(self) -> str:
        return max((each.moment for each in self.events.values() if each.began_commit), default="")

    def named(self, filename: str) -> list[Past]:
        """All that went live, or may have, under this file name on any channel."""
        return self._named.get(filename, [])

    def at(self, key: str) -> list[Past]:
        """The same, for one key."""
        return [each for each in self.named(key.rpartition("/")[2]) if each.key == key]

    def made_from(self, key: str) -> list[Past]:
        """The reissues and promoted copies of a file."""
        return self._made_from.get(key, [])

    def lineage(self, at: Location, sha256: str | None) -> list[Past]:
        """The deeds that made these bytes, those that made their source, and so on."""
        found, key = list[Past](), at.key
        while made := [e for e in self.at(key) if e.deed.after == sha256 and e.deed.source_sha256]:
            # A rollback or a mending only puts back what was made before it.
            makers = [e for e in made if not e.event.undoes and e.deed.changes_bytes]
            if not makers or makers[-1] in found:
                break
            found.append(past := makers[-1])
            key, sha256 = (past.deed.source or past.deed.location).key, past.deed.source_sha256
        return found

    def since(self, moment: str, run_id: str, among: Iterable[Past]) -> list[Past]:
        """Those deeds that came after a run, and are in force.

        The rollback of that run does not count. Nor does that of a later one, which cancels it.
        """

        def cancels(event: Event) -> bool:
            undone = list(self._undone_by(event))
            is_later = bool(undone) and all(each.moment > moment for each in undone)
            return is_later or any(each.run == run_id for each in undone)

        later = (each for each in among if each.event.moment > moment and each.event.run != run_id)
        return [each for each in later if not (each.deed.is_undone or cancels(each.event))]

    def _undone_by(self, event: Event) -> Iterator[Event]:
        """The runs that it undid, and those that they did, and so on."""
        waiting, seen = list(event.undoes), set[str]()
        while waiting:
            if (run_id := waiting.pop()) not in seen and (undone := self.events.get(run_id)):
                seen.add(run_id)
                waiting += undone.undoes
                yield undone
