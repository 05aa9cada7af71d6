"""A name that is free may have been withdrawn, or released with other bytes, before."""

from collections.abc import Callable

from wheelmend.errors import UsageError
from wheelmend.site.channel import Channel, Location
from wheelmend.site.site import Site
from wheelmend.spelling import counted
from wheelmend.transaction.changes import Change
from wheelmend.transaction.events import Action, Deed, Event, Past
from wheelmend.transaction.history import History


def _under_its_name(history: History, at: Location, channels: list[str]) -> list[Past]:
    named = history.of(at.file.project).named(at.filename)
    places = {(each, at.variant) for each in channels}
    return [e for e in named if (e.deed.location.channel, e.deed.location.variant) in places]


def _channels_of(site: Site, change: Change) -> list[Channel]:
    """A reissue also joins the pages of any other channel that lists its original."""
    own, foreign = change.location.channel, change.pages.foreign if change.pages else ()
    return [e for e in site.channels.values() if e.name == own or any(map(e.page_at, foreign))]


def released_under(history: History, change: Change) -> dict[str, str]:
    """Each SHA-256 that an immutable channel has had under this name, with a run that tells.

    Those that were rolled back count too, since a lock file may have them.
    """
    channels = _channels_of(history.site, change)
    names = [each.name for each in channels] * any(each.settings.immutable for each in channels)
    past = _under_its_name(history, change.location, names)
    # One that was cut short may never have written it. If it did, its rollback tells.
    live = (each for each in past if each.event.was_finished or not each.deed.is_undone)
    return {sha256: each.event.run for each in live for sha256 in _hashes_of(each.deed) if sha256}


def _hashes_of(deed: Deed) -> tuple[str | None, ...]:
    return (deed.source_sha256,) if deed.action == Action.LISTED else (deed.before, deed.after)


def _last_in_force(history: History, at: Location) -> Past | None:
    past = (*_under_its_name(history, at, [at.channel]), *history.of(at.file.project).at(at.key))
    in_force = (e for e in past if not e.deed.is_undone and e.deed.action != Action.MENDED)
    return max(in_force, key=lambda each: each.event.moment, default=None)


def removal_of(history: History, at: Location) -> Event | None:
    """The withdrawal that removed the file, if that is the last thing that happened to it."""
    last = _last_in_force(history, at)
    return last.event if last and last.deed.action == Action.REMOVED and last.event.reason else None


def unlisting_of(history: History, at: Location) -> Event | None:
    """The same, for any run that took its links away, a rollback too."""
    last = _last_in_force(history, at)
    return last.event if last and last.deed.action in (Action.REMOVED, Action.UNLISTED) else None


def yank_of(history: History, at: Location) -> str | None:
    """The reason of the withdrawal that yanked the file, unless that has been undone."""
    past = history.of(at.file.project).at(at.key)
    in_force = (e for e in past if e.deed.sets_yank and e.event.was_finished)
    last = max(in_force, key=lambda each: each.event.moment, default=None)
    is_yanked = last and last.deed.action == Action.YANKED and not last.deed.is_undone
    return last.event.reason if last and is_yanked else None


class UsedNames:
    """Collects what the history says of the names that a plan would add."""

    def __init__(self) -> None:
        self._withdrawn: dict[str, tuple[Event, set[str]]] = {}
        self._released: dict[str, str] = {}

    def note(self, history: History, change: Change, new_sha256: Callable[[], str]) -> None:
        """`new_sha256` may read the whole wheel, so it is called only for a released name."""
        at = change.location
        if removal := removal_of(history, at):
            self._withdrawn.setdefault(removal.run, (removal, set()))[1].add(at.key)
        if (released := released_under(history, change)) and new_sha256() not in released:
            self._released[at.key] = [*released.values()][-1]

    def warn(self, history: History) -> None:
        """Once for each withdrawal that the plan would reverse."""
        for event, keys in self._withdrawn.values():
            more = f" and {counted(len(keys) - 1, 'other file')}" if len(keys) > 1 else ""
            by = f" by {event.started_by}" if event.started_by else ""
            history.site.reporter.warn(
                f"This brings back {min(keys)}{more}, removed{by} in run {event.run}, with the "
                f"reason: {event.reason}"
            )

    def refuse_other_bytes(self) -> None:
        """Raises UsageError if other bytes would take a released name."""
        for key, run_id in sorted(self._released.items()):
            raise UsageError(
                f"{key} was released before with other bytes (see run {run_id}). New ones under "
                "that name would break every lock file that has its hash.",
                "Give the new wheel another version or a higher build tag, and leave this one out "
                "with --exclude. Or pass --overwrite-release.",
            )
