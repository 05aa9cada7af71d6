"""Plans retention: a withdrawal of the versions that a policy selects, but for those in use."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from packaging.specifiers import SpecifierSet

from wheelmend.errors import StoreError
from wheelmend.index.goal import Drop
from wheelmend.index.read import Reader
from wheelmend.index.selection import Selections
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.retention.needs import needed
from wheelmend.operations.retention.stock import File, Release, Stock
from wheelmend.operations.withdraw import Withdraw
from wheelmend.threads import in_parallel
from wheelmend.transaction.changes import Change
from wheelmend.transaction.history import History


@dataclass(frozen=True)
class Policy:
    """A version goes only if every condition that is given selects it."""

    ranges: Mapping[str, SpecifierSet] = field(default_factory=dict)
    """By project."""
    older_than_days: int | None = None
    keep_last: int | None = None

    def in_words(self) -> str:
        ranges = (f"{name}{its}" for name, its in sorted(self.ranges.items()) if its)
        age = [f"older than {self.older_than_days} days"] * (self.older_than_days is not None)
        count = [f"not among the newest {self.keep_last}"] * (self.keep_last is not None)
        return ", ".join([*ranges, *age, *count])


class Retire(Withdraw):
    """Like a withdrawal, but it reads no file, and it is no error if nothing is left to go."""

    _drop = Drop(is_retired=True)

    def __init__(
        self, selections: Selections, policy: Policy, reason: str, remove: bool, consent: bool
    ) -> None:
        super().__init__(selections, reason, remove, consent)
        self._policy = policy
        self.spared: dict[Release, str] = {}
        """Why the last plan keeps versions that the policy selects."""

    def command(self) -> dict[str, Any]:
        return super().command() | {"retention": self._policy.in_words()}

    def plan(self, reader: Reader, history: History) -> list[Change]:
        site, first = reader.site, self._selections[0]
        scope = Scope(site, site.channel(first.require_channel(site)), self._selections)
        history.read_settled(scope.projects or ())
        stock = Stock(scope, history)
        chosen, self.spared = self._chosen_and_newest(stock, scope.projects)
        history.read_settled({each.project for each in chosen})

        def going() -> list[File]:
            return stock.files_of(chosen - self.spared.keys())

        self.spared |= dict(_linked_from_other_channels(reader, going()))
        while more := dict(needed(stock, going())):
            self.spared |= more
        self.spared = {r: why for r, why in sorted(self.spared.items()) if r in chosen}
        for release in (r for r in self.spared if self._policy.ranges.get(r.project)):
            site.reporter.warn(
                f"{release.project} {release.version} is in the range, but stays on offer. To "
                f"withdraw it, name it: --package {release.project}=={release.version}."
            )
            break
        # An earlier yank keeps its reason.
        wanted = (each.at for each in going() if self._remove or each.is_offered)
        found = in_parallel(reader.lookup, wanted)
        changes = self._withdrawn(reader, list(filter(None, found)))
        return [each for each in changes if each.needs_run]

    def _chosen_and_newest(
        self, stock: Stock, named: Collection[str] | None
    ) -> tuple[set[Release], dict[Release, str]]:
        """What the policy selects, and why each variant's newest versions stay in any case."""
        lines = [its for its in stock.by_index() if not named or its[0].project in named]
        chosen = {r for its in lines for r in self._selected_of(stock, its)}
        # A stranger's higher versions, which are only linked to, do not push our own out.
        own = [[r for r in its if stock.holds(r)] for its in lines]
        chosen -= {r for its in own for r in {*its} - {*self._selected_of(stock, its)}}
        return chosen, {r: why for its in (*own, *lines) if its for r, why in _newest(stock, its)}

    def _selected_of(self, stock: Stock, releases: list[Release]) -> Iterator[Release]:
        """`releases` are those of one project and variant, the newest first."""
        policy, days = self._policy, self._policy.older_than_days
        listed = [each for each in releases if any(f.entry for f in stock.releases[each])]
        kept = listed[: policy.keep_last or 0]
        cutoff = datetime.now(UTC) - timedelta(min(days or 0, 100_000))
        for release in releases:
            files, in_range = stock.releases[release], policy.ranges.get(release.project)
            is_old = days is None or all(each.time and each.time < cutoff for each in files)
            is_in_range = all(
                (in_range or SpecifierSet()).contains(each.at.file.version, True) for each in files
            )
            is_kept = bool(kept) and release.version >= kept[-1].version
            if is_old and is_in_range and not is_kept:
                yield release


def _newest(stock: Stock, releases: list[Release]) -> Iterator[tuple[Release, str]]:
    offered = [each for each in releases if any(f.is_offered for f in stock.releases[each])]
    finals = [each for each in offered if not each.version.is_prerelease]
    yield from ((each, "it is the newest final release that is not yanked") for each in finals[:1])
    yield from ((each, "it is the newest version that is not yanked") for each in offered[:1])
    yield releases[0], "it is the newest version"


def _linked_from_other_channels(reader: Reader, going: list[File]) -> Iterator[tuple[Release, str]]:
    for file in (each for each in going if not each.at.is_elsewhere):
        at, project = file.at, reader.project(file.at)
        for (store, key), error in project.unreadable.items():
            raise StoreError(
                f"Nothing goes, since {reader.url(store, key)} may link to these files, and can't "
                f"be read. {error.cause}",
                error.remedy,
            )
        linking = [each.channel.name for each in project.places_of(at.key)]
        linking += [each.channel for each in reader.second_names_of(at)]
        for name in sorted(set(linking) - {at.channel})[:1]:
            yield from ((each, f"the {name} channel links to it") for each in file.releases)
