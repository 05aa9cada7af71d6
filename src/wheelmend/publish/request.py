"""What the user asked for, and its first step: recipes applied to the wheels that were found."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import astuple, dataclass

from wheelmend.errors import VerificationError
from wheelmend.fixes.apply import Mended, apply_recipes
from wheelmend.fixes.recipe import Recipe
from wheelmend.index.layout import Place
from wheelmend.publish.catalog import Found
from wheelmend.publish.selection import Selection
from wheelmend.publish.site import Site
from wheelmend.wheel.directory import Fault
from wheelmend.wheel.source import Source
from wheelmend.wheel.wheel import Wheel


@dataclass(frozen=True)
class Request:
    selection: Selection
    recipes: tuple[Recipe, ...]
    build_tag: str = ""
    overwrite_release: bool = False
    accepted_sha256: tuple[str, ...] = ()
    rehash: bool = False
    smoke: bool = False

    def fingerprint(self, site: Site) -> str:
        """Equal for equal commands, so that a rerun finds the run that it is to finish."""
        recipes = [
            [recipe.text, *(hashlib.sha256(file.data).hexdigest() for file in recipe.attachments)]
            for recipe in self.recipes
        ]
        return fingerprint(astuple(self.selection), recipes, self.build_tag, len(site.stores))

    def mend(self, site: Site, place: Place, source: Source) -> Mended:
        wheel = Wheel(source, place.name, site.work_dir)
        return apply_recipes(wheel, self.recipes, place.variant, self.build_tag)

    def candidates(self, found: list[Found]) -> list[Found]:
        """For a reissue, only the build that installers choose today."""
        if not self.build_tag:
            return found
        newest = {}
        for wheel in sorted(found, key=lambda wheel: wheel.place.name.build_order):
            name = wheel.place.name
            newest[wheel.place.variant, name.version, name.tags] = wheel
        return list(newest.values())


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:8]


def require_published_hash(
    label: str, published: str | None, actual: str, accepted: Iterable[str]
) -> None:
    if published not in (None, actual) and actual not in accepted:
        raise VerificationError(
            f"Hash mismatch: {label} has SHA-256 {actual}, but the published one is {published}.",
            "It was left as it is. If `wheelmend audit` finds these bytes sound and they are the "
            f"right ones, run `wheelmend repackage` with --accept-sha256 {actual}.",
        )


def describe_mended(faults: Iterable[Fault]) -> tuple[str, ...]:
    counts: dict[str, int] = {}
    for fault in faults:
        counts[fault.problem] = counts.get(fault.problem, 0) + 1
    return tuple(f"mend ZIP structure: {problem} ({count:,}×)" for problem, count in counts.items())
