"""What the user asked `repackage` for, and its first step: recipes applied to a wheel."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from wheelmend.errors import ConflictError
from wheelmend.fixes.apply import Mended, apply_recipes
from wheelmend.fixes.recipe import Recipe
from wheelmend.index.find import without_outranked
from wheelmend.index.read import FoundFile
from wheelmend.index.selection import Selections
from wheelmend.site.site import Site
from wheelmend.threads import in_parallel
from wheelmend.wheel.source import Source
from wheelmend.wheel.wheel import Wheel

if TYPE_CHECKING:
    from wheelmend.transaction.history import History


@dataclass(frozen=True)
class Request:
    """Which wheels to fix, and how."""

    selections: Selections
    recipes: tuple[Recipe, ...]
    build_tag: str = ""
    overwrite_release: bool = False
    accepted_sha256: tuple[str, ...] = ()
    rehash: bool = False
    smoke: bool = False

    def mend(self, site: Site, found: FoundFile, source: Source) -> Mended:
        """Plans the recipes on one wheel.

        A build that a stale reissue hides is reissued even if it needs no fix.
        """
        location, is_hidden = found.location, bool(found.outranked_by)
        wheel = Wheel(source, location.name, site.work_dir)
        return apply_recipes(
            wheel,
            self.recipes,
            location.variant,
            self.build_tag,
            always=is_hidden,
            reporter=site.reporter,
            shows_status=True,
        )

    def candidates(
        self, site: Site, found: list[FoundFile], history: "History | None" = None
    ) -> list[FoundFile]:
        """The wheels that installers take. A new reissue is made from a stale one's rebuild."""
        current = [replace(each, outranked_by="") for each in without_outranked(site, found)]
        if self.build_tag:  # Of builds that no page lists, too, only the newest is reissued.
            newest = {}
            for wheel in sorted(
                current, key=lambda w: (not w.is_yanked, w.location.name.build_order)
            ):
                name = wheel.location.name
                newest[
                    wheel.location.variant, name.project, name.parsed_version, name.tags, name.label
                ] = wheel
            still_taken = (w for w in current if w.wins_elsewhere and w not in newest.values())
            current = [*still_taken, *newest.values()]
        if not any(each.location.name.build and each.revision for each in current):
            return current
        from wheelmend.operations.reissues import Reissues  # A local fix starts without these.
        from wheelmend.transaction.history import History

        reissues, by_key = (
            Reissues(history or History(site)),
            {each.location.key: each for each in found},
        )

        def newest_build(wheel: FoundFile) -> FoundFile:
            if not (stale := reissues.stale(wheel.location) if wheel.revision else None):
                return wheel
            if not (self.build_tag and stale.rebuilt.key in by_key):
                site.reporter.warn(f"{stale.problem} {stale.remedy}")
                return wheel
            tagged = replace(stale.reissue.name, build=self.build_tag)
            if tagged.build_order <= stale.reissue.name.build_order:
                raise ConflictError(stale.problem, stale.remedy)
            site.reporter.warn(
                f"{stale.problem} The new build is reissued, with only this command's recipes."
            )
            return replace(by_key[stale.rebuilt.key], outranked_by=wheel.location.filename)

        return in_parallel(newest_build, current)
