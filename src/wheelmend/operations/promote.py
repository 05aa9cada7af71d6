"""Plans a promotion: copies of wheels on another channel, which replace nothing."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.version import Version

from wheelmend.audit.waivers import Waiver
from wheelmend.errors import UsageError, VerificationError, require_published_hash
from wheelmend.fixes.apply import Mended, apply_recipes
from wheelmend.fixes.recipe import Recipe
from wheelmend.index.find import (
    live_wheels,
    match,
    sdists_left,
    signatures,
    variant_lists,
    wanted_variants,
)
from wheelmend.index.locate import named_variants, place, place_renamed
from wheelmend.index.read import FoundFile, Reader
from wheelmend.index.selection import Selection, Selections, projects_in, spelled
from wheelmend.operations import (
    guards,
    listing,
    lost_fixes,
    over_links,
    release,
    top_level,
    warnings,
)
from wheelmend.operations.arriving import Arrival, is_yanked
from wheelmend.operations.check.findings import Waivers
from wheelmend.operations.installing import gate
from wheelmend.operations.installing.offers import Draft
from wheelmend.operations.installing.previous import previous_wheels
from wheelmend.operations.linking import dependency_links
from wheelmend.operations.patching import recipe_digests
from wheelmend.operations.planning import Operation
from wheelmend.operations.recipe_scope import warn_of_idle_recipes
from wheelmend.operations.used_names import UsedNames
from wheelmend.site.channel import Channel, Location
from wheelmend.site.site import Site
from wheelmend.store.base import etag_of
from wheelmend.threads import DIRECTORIES_AT_ONCE, in_parallel
from wheelmend.transaction.changes import Change, CopyOf, Patched
from wheelmend.transaction.history import History
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.source import sha256_of
from wheelmend.wheel.splice import splice
from wheelmend.wheel.status import Status
from wheelmend.wheel.variant import TOP_LEVEL
from wheelmend.wheel.wheel import Wheel

_PROMOTION = Arrival(
    "promoted",
    "A promotion replaces nothing. Leave the wheel out with --exclude, or take the one that is "
    "there away with `wheelmend withdraw --remove`.",
)


@dataclass(frozen=True)
class _Planned:
    change: Change
    requirements: list[Requirement] = field(default_factory=list)
    recipes_status: Status | None = None
    metadata: bytes = b""
    """The essential fields of the promoted wheel."""
    lost: list[lost_fixes.LostFix] = field(default_factory=list)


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
        check_waivers: Waivers | None = None,
        overwrite_release: bool = False,
        like: Version | None = None,
    ) -> None:
        """With either kind of waivers, even none, an error of that kind refuses the plan."""
        if any(each.channel == target.name for each in selections):
            raise UsageError(
                f"--from and --to both name the {target.name} channel.", "Name two channels."
            )
        self._selections, self._target, self.recipes = selections, target, recipes
        self._audit_waivers, self._check_waivers = audit_waivers, check_waivers
        self.overwrites_release, self._names, self._like = overwrite_release, UsedNames(), like
        self._new_sha256: dict[str, Callable[[], str]] = {}

    def command(self) -> dict[str, Any]:
        return {
            "selection": spelled(self._selections),
            "to": self._target.name,
            "recipes": recipe_digests(self.recipes),
        }

    def require_consent(self, reader: Reader, changes: Sequence[Change]) -> None:
        if not self.overwrites_release:
            self._names.refuse_other_bytes()

    def plan(self, reader: Reader, history: History) -> list[Change]:
        site, self._names, self._history = reader.site, UsedNames(), history
        history.read_settled(projects_in(self._selections))
        self._lost_fixes = lost_fixes.LostFixes(history)
        guards.require_published(site, self._selections, self.name)
        as_shown = [dataclasses.replace(each, as_shown=True) for each in self._selections]
        selected = live_wheels(site, match(reader, as_shown))
        wheels = self._with_reissues(reader, [each for each in selected if each.location.is_wheel])
        planned = in_parallel(lambda each: self._plan(reader, each), wheels, DIRECTORIES_AT_ONCE)
        changes = [each.change for each in planned]
        sdists = [each for each in selected if not each.location.is_wheel]
        others = self._with_companions(reader, sdists, changes)
        changes += in_parallel(lambda each: self._plan_copy(reader, each), others)
        for filename in sdists_left(reader, [each.location for each in (*wheels, *others)]):
            site.reporter.warn(
                f"{filename} is not promoted, since it is not a wheel. --sdists takes it too."
            )
        self._names.warn(history)
        warnings.of_lost_attestations(reader, changes)
        waves = release.link_waves({each.change.location: each.requirements for each in planned})
        variants = {each.location.variant for each in changes}
        changes = in_parallel(lambda each: self._listed(reader, each, variants, waves), changes)
        needs = [(each.change, each.requirements) for each in planned]
        listed = [(its, each.requirements) for each, its in zip(planned, changes, strict=False)]
        changes += top_level.missing_links(reader, self._target, listed, changes)
        changes += dependency_links(reader, history, needs, changes)
        changes = [change for each in changes for change in self._over_links(reader, each)]
        over_links.warn_of_higher_links(reader, changes)
        if wheels:
            self._judge_release(reader, wheels, planned, changes)
        return changes

    def _over_links(self, reader: Reader, change: Change) -> list[Change]:
        """Of a file that is there already, a link to an unknown host may be the site's own."""
        if change.before.exists or change.key not in self._new_sha256:
            return [change]
        return over_links.in_place_of_links(reader, change, self._new_sha256[change.key])

    def _judge_release(
        self, reader: Reader, found: list[FoundFile], planned: list[_Planned], changes: list[Change]
    ) -> None:
        site = reader.site
        outcomes = [(w.location, p.recipes_status) for w, p in zip(found, planned, strict=True)]
        warn_of_idle_recipes(site.reporter, self.recipes, outcomes)
        release.warn_of_holes(reader, [each.change.location for each in planned])
        draft = Draft(changes, {each.change.key: each.metadata for each in planned})
        verdict = gate.of_promotion(reader, draft, self._selections, self._like)
        ascending = sorted(
            zip(found, planned, strict=True), key=lambda e: e[0].location.name.build_order
        )
        winning = {
            _identity(wheel.location): (wheel.location, its.lost) for wheel, its in ascending
        }
        verdict.findings += release.forgotten(self._history, list(winning.values()))
        gate.report(site, verdict, self._check_waivers)
        if self._audit_waivers is not None:
            old = previous_wheels(reader, [each.change.location for each in planned], self._like)
            release.require_sound(site, found, self.recipes, self._audit_waivers, old)

    def _with_companions(
        self, reader: Reader, sdists: list[FoundFile], changes: list[Change]
    ) -> list[FoundFile]:
        """The sdists, and the files that have to go with them or with the wheels."""
        made = [(each.made_from, each) for each in changes if each.made_from]
        same_version = (source for source, change in made if change.location.file == source.file)
        if sdists and any(c.location.file.release != source.file.release for source, c in made):
            raise UsageError(
                "The recipes give the wheels another version, which they can't give an sdist.",
                "Leave --sdists out.",
            )
        copied = [source for source, change in made if not isinstance(change.content, Patched)]
        signed = signatures(reader, [*copied, *(each.location for each in sdists)])
        found = [*sdists, *variant_lists(reader, same_version), *signed]
        return [f for f in found if not any(s.leaves_out(f.location) for s in self._selections)]

    def _listed(
        self, reader: Reader, change: Change, variants: set[str], waves: dict[str, int]
    ) -> Change:
        location, source = change.location, change.made_from
        assert source is not None
        if location.file.kind == "signature":
            return change
        asking = (s for s in self._selections if source.file.project in projects_in((s,)))
        named = [self._variants_of(reader, each, source) for each in asking]

        def may_gain(variant: str) -> bool:
            if location.variant == TOP_LEVEL and self._target.settings.top_level_everywhere:
                existing = reader.variants(self._target, *location.file[:2])
                return variant in variants.union(existing, *named)
            return any(not each or variant in each for each in named)

        pages, links = listing.as_promoted(reader, location, source, may_gain)
        links = replace(links, wave=waves.get(location.file.project, 0))
        return replace(change, pages=pages, links=links)

    def _variants_of(self, reader: Reader, selection: Selection, source: Location) -> list[str]:
        """As the source channel spells them. Empty means all."""
        channel, typed = (
            reader.site.channel(source.channel),
            wanted_variants(reader.site, selection),
        )
        if not (typed and channel.has_variants):
            return []
        return named_variants(reader, channel, typed, source.file.project, source.file.version)

    def _with_reissues(self, reader: Reader, found: list[FoundFile]) -> list[FoundFile]:
        """A wheel that is named by itself must not go out without the build that mends it."""
        named = {str(WheelName.parse(each.wheel)) for each in self._selections if each.wheel}
        found = _without_yanked_reissues(found, named)
        wheels = {each.location.key: each for each in found}
        releases = {(w.location.channel, w.location.variant, *w.location.file[:2]) for w in found}
        builds = {_identity(w.location): w.location.name for w in found}
        for channel, variant, project, version in sorted(releases):
            for other in reader.wheels(reader.site.channel(channel), variant, project, version):
                ours = builds.get(_identity(other))
                if not ours or other.key in wheels or other.name.build_order <= ours.build_order:
                    continue
                if is_yanked(reader, other):
                    reader.site.reporter.warn(f"{other.key} is yanked, so it is not promoted.")
                elif not named or any(each.leaves_out(other) for each in self._selections):
                    reader.site.reporter.warn(
                        f"{ours} is promoted without its reissue, {other.name}."
                    )
                elif reissue := reader.lookup(other):
                    wheels[other.key] = reissue
        return list(wheels.values())

    def _plan(self, reader: Reader, found: FoundFile) -> _Planned:
        site, source = reader.site, found.location
        wheel = Wheel(found.open(), source.name, site.work_dir)
        mended = apply_recipes(wheel, self.recipes, source.variant, reporter=site.reporter)
        change = self._plan_copy(reader, found, mended)
        if self.diffs is not None:
            self.diffs[change.key] = mended.diffs
        lost = self._lost_fixes.of(source, lambda: mended.wheel)
        metadata = release.essentials_of(mended.wheel)
        requirements = release.requirements_in(metadata, mended.wheel.name)
        return _Planned(change, requirements, mended.status, metadata, lost)

    def _plan_copy(self, reader: Reader, found: FoundFile, mended: Mended | None = None) -> Change:
        site, source, target = reader.site, found.location, self._target
        _check_source(reader, found)
        renamed = source
        if mended:
            renamed = place_renamed(None, site.channel(source.channel), source, mended.wheel.name)
        variant = renamed.variant if target.has_variants else TOP_LEVEL
        is_patched = mended is not None and mended.status == Status.WOULD_FIX
        change = Change(
            place(reader, target, variant, renamed.filename),
            Status.WOULD_FIX,
            content=(Patched if is_patched else CopyOf)(
                source, etag_of(found.revision), found.sha256
            ),
            notes=(
                f"promote from the {source.channel} channel",
                *(mended.changes if mended else ()),
            ),
            made_from=source,
            size=(mended.wheel.archive.source if mended else found.open()).size,
            only_creates=True,
        )
        new_sha256 = cache(lambda: _new_sha256(site, found, mended.wheel if mended else None))
        if any(reader.links_in_place_of(change.location)):  # It keeps the wheel's directory alive.
            self._new_sha256[change.key] = new_sha256
        change = _PROMOTION.at_target(reader, change, new_sha256)
        if change.writes_primary or not reader.links_to(change.location):
            self._names.note(self._history, change, new_sha256)
        return change


def _identity(location: Location) -> tuple[object, ...]:
    """What a wheel and its reissues share."""
    name = location.name
    return location.variant, name.project, name.parsed_version, name.tags, name.label


def _without_yanked_reissues(found: list[FoundFile], named: set[str]) -> list[FoundFile]:
    """A yank is not copied, so on the target these would outrank the build that was tested."""
    ascending = sorted(found, key=lambda each: each.location.name.build_order)
    best = {_identity(w.location): w.location.name.build_order for w in reversed(ascending)}
    best |= {
        _identity(w.location): w.location.name.build_order for w in ascending if not w.is_yanked
    }
    return [
        each
        for each in found
        if each.location.filename in named
        or each.location.name.build_order <= best[_identity(each.location)]
    ]


def _check_source(reader: Reader, found: FoundFile) -> None:
    source, warn = found.location, reader.site.reporter.warn
    links = reader.links_to(source)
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
    for page, link in reader.links_in_place_of(source):
        if link.entry.sha256 is None:
            warn(f"{page.key} links to another {source.filename}, but {source.key} is promoted.")
        elif link.entry.sha256 != (found.sha256 or sha256_of(found.open(), reader.site.reporter)):
            raise guards.stand_in_error(page, link, source, "other bytes were tested")
    if is_yanked(reader, source):
        warn(f"{source.key} is yanked. The promoted wheel will not be.")


def _new_sha256(site: Site, found: FoundFile, new: Wheel | None) -> str:
    if not (new and new.edited):
        return found.sha256 or sha256_of(found.open(), site.reporter)
    spliced = splice(new, (), site.reporter)
    require_published_hash(new.archive.source.label, found.sha256, spliced.old_sha256, ())
    return spliced.sha256
