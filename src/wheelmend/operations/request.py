"""What the user asked `repackage` for, and its first step: recipes applied to a wheel."""

from dataclasses import dataclass

from wheelmend.fixes.apply import Mended, apply_recipes
from wheelmend.fixes.recipe import Recipe
from wheelmend.index.catalog import FoundWheel
from wheelmend.index.selection import Selections
from wheelmend.site.channel import Location
from wheelmend.site.site import Site
from wheelmend.wheel.source import Source
from wheelmend.wheel.wheel import Wheel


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

    def mend(self, site: Site, location: Location, source: Source) -> Mended:
        wheel = Wheel(source, location.name, site.work_dir)
        return apply_recipes(wheel, self.recipes, location.variant, self.build_tag)

    def candidates(self, found: list[FoundWheel]) -> list[FoundWheel]:
        """For a reissue, only the build that installers choose today."""
        if not self.build_tag:
            return found
        newest = {}
        for wheel in sorted(found, key=lambda wheel: wheel.location.name.build_order):
            name = wheel.location.name
            newest[wheel.location.variant, name.project, name.version, name.tags] = wheel
        return list(newest.values())
