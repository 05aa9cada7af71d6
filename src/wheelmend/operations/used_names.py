"""A name that is free may have been withdrawn, or released with other bytes, before."""

from collections.abc import Callable

from wheelmend.errors import UsageError
from wheelmend.site.channel import Location
from wheelmend.spelling import counted
from wheelmend.transaction.events import Action, Event, Past
from wheelmend.transaction.history import History


def _under_its_name(history: History, at: Location) -> list[Past]:
    named = history.of(at.file.project).named(at.filename)
    place = (at.channel, at.variant)
    return [
        each for each in named if (each.deed.location.channel, each.deed.location.variant) == place
    ]


def released_under(history: History, at: Location) -> dict[str, str]:
    """Each SHA-256 that an immutable channel has had under this name, with a run that tells.

    Those that were rolled back count too, since a lock file may have them.
    """
    channel = history.site.channels.get(at.channel)
    past = _under_its_name(history, at) if channel and channel.settings.immutable else ()
    return {h: each.event.run for each in past for h in (each.deed.before, each.deed.after) if h}


class UsedNames:
    """Collects what the history says of the names that a plan would add."""

    def __init__(self) -> None:
        self._withdrawn: dict[str, tuple[Event, set[str]]] = {}
        self._released: dict[str, str] = {}

    def note(self, history: History, at: Location, new_sha256: Callable[[], str]) -> None:
        """`new_sha256` may read the whole wheel, so it is called only for a released name."""
        in_force = [each for each in _under_its_name(history, at) if not each.deed.is_undone]
        for event, deed in [each for each in in_force if each.deed.action != Action.MENDED][-1:]:
            if deed.action == Action.REMOVED and event.reason:
                self._withdrawn.setdefault(event.run, (event, set()))[1].add(at.key)
        if (released := released_under(history, at)) and new_sha256() not in released:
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
                "Give the new wheel another version or a higher build tag, or pass "
                "--overwrite-release.",
            )
