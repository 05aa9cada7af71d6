"""Tells a stale reissue: one whose original has been rebuilt, and which now hides that build."""

from dataclasses import dataclass, replace
from functools import cached_property

from wheelmend.errors import AccessError
from wheelmend.operations.runs import list_runs
from wheelmend.site.channel import Location
from wheelmend.site.site import Site
from wheelmend.transaction.changes import Change
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import Run


@dataclass(frozen=True)
class StaleReissue:
    """A reissue, and the newer build that it outranks."""

    reissue: Location
    rebuilt: Location
    run_id: str
    """The run that made the reissue from the earlier build."""

    @property
    def problem(self) -> str:
        return (
            f"{self.reissue.filename} is stale: run {self.run_id} made it from an earlier build of "
            f"{self.rebuilt.filename}, and installers take it in place of the new build."
        )

    @property
    def remedy(self) -> str:
        return (
            f"Reissue the new build with --build-tag {self.reissue.name.build_order[0] + 1} and "
            "every recipe that it still needs, or withdraw the reissue."
        )


class Reissues:
    """Finds stale reissues. It reads the run records once, at the first build tag."""

    def __init__(self, site: Site) -> None:
        self._site = site

    @cached_property
    def _made(self) -> dict[str, list[tuple[Run, Change]]]:
        """By file name, which a promotion keeps. The newest first."""
        made: dict[str, list[tuple[Run, Change]]] = {}
        try:
            runs = list_runs(self._site)
        except AccessError as error:
            self._site.reporter.warn(
                "The run records could not be read, so a stale reissue would go unnoticed. "
                f"{error.cause}"
            )
            return made
        for run in (run for run in runs if run.began_commit):
            for change in (each for each in run.changes if each.writes_primary and each.made_from):
                made.setdefault(change.location.filename, []).append((run, change))
        return made

    def _sha256(self, location: Location) -> str | None:
        primary = self._site.primary
        live = primary.head(location.key)
        return (live.sha256 or primary.rehash(live, self._site.reporter)) if live else None

    def stale(self, reissue: Location) -> StaleReissue | None:
        """Tells whether the wheel's original was rebuilt after it was reissued.

        None for a sound reissue, and for any wheel that wheelmend did not reissue.
        """
        current = reissue
        while current.name.build and (origin := self._origin(current)):
            run, original, made_from_sha256 = origin
            if (sha256 := self._sha256(original)) not in (None, made_from_sha256):
                return StaleReissue(reissue, original, run.id)
            if sha256 is None:
                break
            current = original
        return None

    def _origin(self, reissue: Location) -> tuple[Run, Location, str | None] | None:
        """It may have been fixed in place since, so its hash only chooses among several runs."""
        name, fitting = reissue.name, []
        for run, change in self._made.get(reissue.filename, ()):
            assert change.made_from is not None
            source = change.made_from.name
            is_reissue = replace(source, build="") == replace(name, build="")
            receipt = Ledger(self._site).receipt(run, change) if is_reissue else None
            if receipt and source.build_order < name.build_order:
                key = reissue.folder + change.made_from.filename
                origin = (
                    run,
                    Location(reissue.channel, reissue.variant, key),
                    receipt.source_sha256,
                )
                if receipt.sha256 == self._sha256(reissue):
                    return origin
                if change.key == reissue.key and change.key not in run.restored:
                    fitting.append(origin)
        return fitting[0] if fitting else None
