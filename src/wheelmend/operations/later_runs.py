"""Which later runs built on a run, and so keep its rollback from being true."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from wheelmend.errors import ConflictError
from wheelmend.site.channel import Location
from wheelmend.spelling import counted
from wheelmend.transaction.events import Action, Past, ProjectHistory
from wheelmend.transaction.history import History

_MOST_NAMED = 10


class Weight(IntEnum):
    """What a later deed means for a rollback."""

    ASIDE = 0
    """It stays, with a warning, unless the rollback cascades."""
    BLOCKS = 1
    """The rollback has to cascade."""
    STANDS = 2
    """Only a rollback of its own undoes it."""


class Later(NamedTuple):
    """A deed that built on the run."""

    past: Past
    weight: Weight
    why_it_stands: str = ""


@dataclass(frozen=True)
class Chain:
    """All that built on some files of a run, the oldest first."""

    run_id: str
    later: Sequence[Later]

    @property
    def keys_by_run(self) -> dict[str, tuple[str, ...]]:
        keys: dict[str, tuple[str, ...]] = {}
        for past, *_ in self.later:
            keys[past.event.run] = (*keys.get(past.event.run, ()), past.key)
        return keys

    def without(self, undone: Mapping[str, Sequence[str]]) -> "Chain":
        """What is left once these keys of these runs are undone."""
        left = (e for e in self.later if e.past.key not in undone.get(e.past.event.run, ()))
        return Chain(self.run_id, list(left))

    def require_none(self, but: Weight | None) -> None:
        """Raises ConflictError, which names the runs, if any deed weighs more than this."""
        if all(but is not None and each.weight <= but for each in self.later):
            return
        cause = f"Later runs built on run {self.run_id}: {self.in_words()}."
        for each in (each for each in reversed(self.later) if each.weight == Weight.STANDS):
            raise ConflictError(
                f"{cause} Nothing was changed.",
                f"Roll back the later run first: {each.past.event.run}. --cascade does not, since "
                f"{each.why_it_stands}. Or name the other wheels with --wheel.",
            )
        raise ConflictError(
            f"{cause} Nothing was changed.",
            "Pass --cascade to undo that too. Or roll back the later run first, or name the other "
            "wheels with --wheel.",
        )

    def in_words(self) -> str:
        """Each run, with what it did."""
        first = {each.past.event.run: each.past for each in reversed(self.later)}
        parts = []
        for run_id, (_, *others) in self.keys_by_run.items():
            more = f" and {counted(len(others), 'other file')}" if others else ""
            parts.append(f"{run_id} {first[run_id].deed.action} {first[run_id].key}{more}")
        rest = f"; and {len(parts) - _MOST_NAMED} more" if parts[_MOST_NAMED:] else ""
        return "; ".join(parts[:_MOST_NAMED]) + rest


def later_runs(history: History, run_id: str, files: Iterable[Location]) -> Chain:
    """A mending builds on nothing, and nothing builds on it."""
    found: dict[tuple[str, str], Later] = {}
    for at in files:
        project = history.of(at.file.project)
        for past in (each for each in project.at(at.key) if each.event.run == run_id):
            for later in _Walk(history, project).built_on(past, Weight.BLOCKS):
                found.setdefault((later.past.event.run, later.past.key), later)
    # A record that was deleted can't be rolled back, so it must not block for ever.
    recorded = set(filter(history.ledger.find, {run for run, _ in found}))
    in_order = sorted(found.values(), key=lambda each: (each.past.event.moment, each.past.key))
    return Chain(run_id, [each for each in in_order if each.past.event.run in recorded])


class _Walk:
    def __init__(self, history: History, project: ProjectHistory) -> None:
        self._site, self._project = history.site, project

    def _since(self, past: Past, among: Iterable[Past]) -> list[Past]:
        return self._project.since(past.event.moment, past.event.run, among)

    def built_on(self, past: Past, weight: Weight) -> list[Later]:
        """`weight` is that of `past` itself. Nothing that builds on it blocks more."""
        deed, same_file = past.deed, self._since(past, self._project.at(past.key))
        if deed.action == Action.MENDED:
            return []
        if deed.action == Action.REMOVED and deed.location.is_elsewhere:
            return list(self._withdrawals_of_its_copy(past))
        rewrites = [each for each in same_file if each.deed.changes_bytes]
        if deed.sets_yank:
            removals = [each for each in rewrites[-1:] if each.deed.after is None]
            yanks = [each for each in same_file if each.deed.sets_yank]
            return [_weighed(each, weight) for each in (*yanks, *removals)]
        if deed.sets_listing:
            return [*self._listings(past, same_file, rewrites), *self._made_from(past, weight)]
        if not deed.changes_bytes or (rewrites and rewrites[-1].deed.after == deed.before):
            return self._made_from(past, weight) if deed.after else []
        found = [*self._rewrites(past, rewrites, weight), *self._releases(same_file)]
        return found + self._made_from(past, weight)

    def _withdrawals_of_its_copy(self, past: Past) -> Iterable[Later]:
        """The link to another host that comes back would offer that file again."""
        at = past.deed.location
        for each in self._since(past, self._project.named(at.filename)):
            copy, is_withdrawal = each.deed.location, bool(each.event.reason)
            if is_withdrawal and copy.channel == at.channel and not copy.is_elsewhere:
                yield _weighed(each, Weight.STANDS)

    def _listings(self, past: Past, same_file: list[Past], rewrites: list[Past]) -> Iterable[Later]:
        if rewrites and rewrites[-1].deed.after is None:
            is_relisting = past.deed.action == Action.UNLISTED
            yield from [_weighed(rewrites[-1], Weight.STANDS)] * is_relisting
            return
        place = past.deed.location.channel, past.deed.location.variant
        for each in (each for each in same_file if each.deed.sets_listing):
            if (each.deed.location.channel, each.deed.location.variant) == place:
                yield Later(each, Weight.STANDS, "that run decides whether the file is listed")

    def _rewrites(self, past: Past, rewrites: list[Past], weight: Weight) -> Iterable[Later]:
        ours = {past.deed.before, past.deed.after}
        for each in rewrites:
            if each.deed.before not in ours:
                yield Later(each, Weight.STANDS, "someone else's upload would be lost")
            elif each.deed.after is None and each is not rewrites[-1]:
                yield Later(each, weight)  # A later run has brought the file back already.
            else:
                yield _weighed(each, weight)
            ours.add(each.deed.after)

    def _releases(self, same_file: list[Past]) -> Iterable[Later]:
        """Where channels share a folder, a promotion releases the very same file."""
        for each in (each for each in same_file if each.deed.action == Action.LISTED):
            channel = self._site.channels.get(each.deed.location.channel)
            if channel and channel.settings.immutable:
                yield Later(each, Weight.STANDS, "an immutable channel now has that very file")

    def _made_from(self, past: Past, weight: Weight) -> list[Later]:
        """A step in between may be undone or removed, while what was made from it is still live."""
        found = []
        for made in filter(self._is_from(past), self._project.made_from(past.key)):
            is_beside = made.deed.location.channel == past.deed.location.channel
            its = min(
                weight, Weight.BLOCKS if is_beside or past.deed.sets_listing else Weight.ASIDE
            )
            if self._since(past, [made]) and any(s.head(made.key) for s in self._site.stores):
                found += [_weighed(made, its), *self.built_on(made, its)]
            else:
                found += self._made_from(made, its)
        return found

    def _is_from(self, past: Past) -> Callable[[Past], bool]:
        event, deed = past
        hashes = {deed.after}
        for _, later in (e for e in self._project.at(past.key) if e.event.moment > event.moment):
            if later.source_sha256 in hashes and later.action == Action.FIXED:
                hashes.add(later.after)

        def is_from_it(made: Past) -> bool:
            source, at = made.deed.source, made.deed.location
            if made.event.moment <= event.moment or not (source and made.deed.changes_bytes):
                return False
            if not deed.sets_listing:
                return made.deed.source_sha256 in hashes
            # A reissue is listed wherever its original is, on any channel that shares the folder.
            is_reissue = (at.folder, at.file) == (source.folder, source.file)
            return is_reissue or source.channel == deed.location.channel

        return is_from_it


def _weighed(past: Past, weight: Weight) -> Later:
    if past.deed.sets_yank or past.deed.after is None:
        return Later(past, Weight.STANDS, "it never makes a withdrawn file installable")
    if past.event.state.is_open:
        return Later(past, Weight.STANDS, "that run is not finished")
    if past.event.undoes:
        return Later(past, Weight.STANDS, "that run is itself a rollback")
    return Later(past, weight)
