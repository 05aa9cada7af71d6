"""Plans a promotion: copies of wheels on another channel, which replace nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace
from packaging.requirements import Requirement

from wheelmend.audit.waivers import Waiver
from wheelmend.errors import ConflictError, UsageError, VerificationError
from wheelmend.fixes.apply import apply_recipes
from wheelmend.fixes.recipe import Recipe
from wheelmend.index.catalog import Catalog, FoundWheel, StoreCatalog
from wheelmend.index.find import live_wheels, match
from wheelmend.index.placing import place, place_renamed
from wheelmend.index.published import require_published_hash
from wheelmend.index.selection import Selections, spelled
from wheelmend.operations import guards, readiness
from wheelmend.operations.mirrors import mirror_states
from wheelmend.operations.operation import Operation
from wheelmend.operations.patching import recipe_digests
from wheelmend.operations.pins import link_waves, requirements_of, warn_of_unmet_pins
from wheelmend.operations.promoted_pages import promoted_pages
from wheelmend.operations.recipe_scope import warn_of_idle_recipes
from wheelmend.site.channel import Channel, Location
from wheelmend.site.site import Site
from wheelmend.store.base import etag_of
from wheelmend.threads import DIRECTORIES_AT_ONCE, in_parallel
from wheelmend.transaction.changes import Change, CopyOf, MirrorState, Patched
from wheelmend.wheel.source import sha256_of
from wheelmend.wheel.splice import splice
from wheelmend.wheel.status import Status
from wheelmend.wheel.variant import TOP_LEVEL
from wheelmend.wheel.wheel import Wheel


@dataclass(frozen=True)
class _Planned:
    change: Change
    requirements: list[Requirement]
    recipes_status: Status


class Promote(Operation):
    """Copies the selected wheels to another channel, byte for byte unless recipes are given."""

    name = "promote"
    reach = "wanted"

    def __init__(
        self,
        selections: Selections,
        target: Channel,
        recipes: Sequence[Recipe] = (),
        audit_waivers: Sequence[Waiver] | None = None,
    ) -> None:
        """With `audit_waivers`, even empty ones, an error that the audit finds refuses the plan."""
        if any(each.channel == target.name for each in selections):
            raise UsageError(
                f"--from and --to both name the {target.name} channel.", "Name two channels."
            )
        self._selections, self._target, self.recipes = selections, target, recipes
        self._audit_waivers = audit_waivers

    def command(self) -> dict[str, Any]:
        return {
            "selection": spelled(self._selections),
            "to": self._target.name,
            "recipes": recipe_digests(self.recipes),
        }

    def plan(self, catalog: Catalog) -> list[Change]:
        site = catalog.site
        guards.require_published(site, self._selections, self.name)
        found = self._with_reissues(catalog, live_wheels(site, match(catalog, self._selections)))
        planned = in_parallel(lambda each: self._plan(catalog, each), found, DIRECTORIES_AT_ONCE)
        outcomes = [(w.location, p.recipes_status) for w, p in zip(found, planned, strict=True)]
        warn_of_idle_recipes(site.reporter, self.recipes, outcomes)
        needs = {each.change.location: each.requirements for each in planned}
        readiness.warn_of_holes(catalog, list(needs))
        warn_of_unmet_pins(catalog, needs, site.channel(found[0].location.channel))
        if self._audit_waivers is not None:
            readiness.require_sound(site, found, self.recipes, self._audit_waivers)
        waves, variants = link_waves(needs), {location.variant for location in needs}

        def with_pages(wheel: FoundWheel, change: Change) -> Change:
            pages = promoted_pages(catalog, wheel.location, change.location, variants)
            return replace(change, pages=replace(pages, wave=waves[change.location.name.project]))

        pairs = zip(found, (each.change for each in planned), strict=True)
        return in_parallel(lambda pair: with_pages(*pair), pairs, DIRECTORIES_AT_ONCE)

    def _with_reissues(self, catalog: Catalog, found: list[FoundWheel]) -> list[FoundWheel]:
        """A wheel that is named by itself must not go out without the build that mends it."""
        named = {each.wheel for each in self._selections} - {""}
        found = found if named else _without_yanked_reissues(found)
        wheels = {each.location.key: each for each in found}
        releases = {
            (at.channel, at.variant, at.name.project, at.name.parsed_version)
            for at in (each.location for each in found)
        }
        builds = {(w.location.variant, *_identity(w.location)): w.location.name for w in found}
        for channel, variant, project, version in sorted(releases):
            for other in catalog.wheels(catalog.site.channel(channel), variant, project, version):
                ours = builds.get((variant, *_identity(other)))
                if not ours or other.key in wheels or other.name.build_order <= ours.build_order:
                    continue
                if _is_yanked(catalog, other):
                    catalog.site.reporter.warn(f"{other.key} is yanked, so it is not promoted.")
                elif not named or any(each.leaves_out(other.name) for each in self._selections):
                    catalog.site.reporter.warn(
                        f"{ours} is promoted without its reissue, {other.name}."
                    )
                elif reissue := catalog.lookup(other):
                    wheels[other.key] = reissue
        return list(wheels.values())

    def _plan(self, catalog: Catalog, found: FoundWheel) -> _Planned:
        site, source, target = catalog.site, found.location, self._target
        _check_source(catalog, found)
        opened = found.open()
        wheel = Wheel(opened, source.name, site.work_dir)
        mended = apply_recipes(wheel, self.recipes, source.variant)
        name, is_patched = mended.wheel.name, mended.status == Status.WOULD_FIX
        variant = place_renamed(None, site.channel(source.channel), source, name).variant
        location = place(catalog, target, variant if target.has_variants else TOP_LEVEL, name)
        if self.diffs is not None:
            self.diffs[location.key] = mended.diffs
        change = Change(
            location,
            Status.WOULD_FIX,
            (Patched if is_patched else CopyOf)(source, etag_of(found.revision), found.sha256),
            (f"promote from the {source.channel} channel", *mended.changes),
            made_from=source,
            owns_links=True,
            size=opened.size,
            only_creates=True,
        )
        _check_target_links(catalog, location, found, mended.wheel)
        change = _against_target(catalog, change, found, mended.wheel)
        return _Planned(change, requirements_of(mended.wheel), mended.status)


def _identity(location: Location) -> tuple[object, ...]:
    """What a wheel and its reissues share."""
    name = location.name
    return name.project, name.parsed_version, name.tags


def _is_yanked(catalog: Catalog, location: Location) -> bool:
    return any(link.entry.yanked is not None for _, link in catalog.links_to(location))


def _without_yanked_reissues(found: list[FoundWheel]) -> list[FoundWheel]:
    """A yank is not copied, so on the target these would outrank the build that was tested."""
    offered = {
        (each.location.variant, *_identity(each.location)): each.location.name.build_order
        for each in sorted(found, key=lambda each: each.location.name.build_order)
        if not each.is_yanked
    }

    def would_outrank(wheel: Location) -> bool:
        order = wheel.name.build_order
        return order > offered.get((wheel.variant, *_identity(wheel)), order)

    return [each for each in found if not would_outrank(each.location)]


def _check_source(catalog: Catalog, found: FoundWheel) -> None:
    source, warn = found.location, catalog.site.reporter.warn
    links = catalog.links_to(source)
    if found.sha256 is None:
        warn(f"{source.key} has no published checksum to check it against.")
    for page, link in links:
        if link.entry.sha256 not in (None, found.sha256):
            raise VerificationError(
                f"{page.key} gives {source.filename} the SHA-256 {link.entry.sha256}, but its "
                f"checksum is {found.sha256}. It may not be the wheel that was tested.",
                f"Find out which is right. `wheelmend refresh --channel {source.channel}` updates "
                "the link to match the wheel.",
            )
    for page, link in catalog.links_in_place_of(source):
        if link.entry.sha256 is None:
            warn(f"{page.key} links to another {source.filename}, but {source.key} is promoted.")
        elif link.entry.sha256 != (found.sha256 or sha256_of(found.open(), catalog.site.reporter)):
            raise guards.stand_in_error(page, link, source, "other bytes were tested")
    if _is_yanked(catalog, source):
        warn(f"{source.key} is yanked. The promoted wheel will not be.")


def _check_target_links(catalog: Catalog, target: Location, found: FoundWheel, new: Wheel) -> None:
    """A link of that file name may be there already, and a promotion does not replace it."""
    site = catalog.site
    if _is_yanked(catalog, target):
        site.reporter.warn(
            f"{target.key} is yanked, and stays so. To offer it again, roll back the run that "
            "yanked it, or take the yank off its links."
        )
    for page, link in catalog.links_in_place_of(target):
        if link.key and site.channel_at(link.key):
            continue  # Where each variant has its folder, a page may list one name once for each.
        if link.entry.sha256 is None:
            site.reporter.warn(
                f"{page.key} links to another {target.filename}, which installers may take in "
                f"place of {target.key}."
            )
        elif link.entry.sha256 != _new_sha256(site, found, new):
            raise guards.stand_in_error(page, link, target, "installers may take other bytes")


def _against_target(catalog: Catalog, change: Change, found: FoundWheel, new: Wheel) -> Change:
    """Raises ConflictError if any store has other bytes at the key."""
    site, key = catalog.site, change.key
    live = catalog.lookup(change.location)
    mirrors = site.mirrors if isinstance(catalog, StoreCatalog) else []
    copies = {mirror: copy for mirror in mirrors if (copy := mirror.head(key))}
    taken = {m.url(key): c.sha256 or m.rehash(c, site.reporter) for m, c in copies.items()}
    if live:
        stated = live.revision.sha256 if live.revision else live.sha256
        taken = {catalog.where + key: stated or sha256_of(live.open(), site.reporter)} | taken
    if not taken:
        return replace(change, mirrors={mirror.name: MirrorState.SAME for mirror in mirrors})
    sha256 = _new_sha256(site, found, new)
    for url, actual in taken.items():
        if actual != sha256:
            raise ConflictError(
                f"{url} exists already, with other bytes: its SHA-256 is {actual}, and the "
                f"promoted wheel's would be {sha256}.",
                "A promotion replaces nothing. Leave the wheel out with --exclude, or withdraw "
                "the one that is there.",
            )
    states = (
        mirror_states(site, key, live.revision if live else None, settle=True) if mirrors else {}
    )
    if not live:
        return replace(change, mirrors=dict.fromkeys(states, MirrorState.SAME))
    etag = etag_of(live.revision)
    return replace(
        change,
        status=Status.ALREADY_FIXED,
        content=CopyOf(change.location, etag, sha256),
        notes=(),
        reason="it is promoted already",
        etag=etag,
        sha256=sha256,
        replaces=True,
        mirrors=states,
    )


def _new_sha256(site: Site, found: FoundWheel, new: Wheel) -> str:
    if found.sha256 and not new.edited:
        return found.sha256
    spliced = splice(new, (), site.reporter)
    require_published_hash(new.archive.source.label, found.sha256, spliced.old_sha256, ())
    return spliced.sha256
