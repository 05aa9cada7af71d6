"""Tells a stale reissue: one whose original has been rebuilt, and which now hides that build."""

from dataclasses import dataclass, replace

from wheelmend.site.channel import Location
from wheelmend.transaction.history import History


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
    """Finds stale reissues."""

    def __init__(self, history: History) -> None:
        self._history, self._site = history, history.site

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
            run_id, original, made_from_sha256 = origin
            sha256, project = self._sha256(original), self._history.of(original.file.project)
            fixed_from = (each.deed.source_sha256 for each in project.lineage(original, sha256))
            if sha256 and made_from_sha256 not in (sha256, *fixed_from):
                return StaleReissue(reissue, original, run_id)
            current = original  # Also past a reissue that has gone since.
        return None

    def _origin(self, reissue: Location) -> tuple[str, Location, str | None] | None:
        """It may have been fixed in place since, so its hash only chooses among several runs."""
        name, fitting = reissue.name, []
        # By file name, which a promotion keeps.
        for event, deed in reversed(self._history.of(name.project).named(reissue.filename)):
            source = deed.source.name if deed.source and deed.after else name
            if replace(source, build=name.build) == name and source.build_order < name.build_order:
                original = Location(reissue.channel, reissue.variant, f"{reissue.folder}{source}")
                if deed.after == self._sha256(reissue):
                    return event.run, original, deed.source_sha256
                if deed.location.key == reissue.key and not deed.is_undone:
                    fitting.append((event.run, original, deed.source_sha256))
        return fitting[0] if fitting else None
