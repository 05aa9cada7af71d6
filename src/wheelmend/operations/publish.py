"""Plans a publication: a promotion whose files lie on no channel."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace
from packaging.version import Version

from wheelmend.audit.waivers import Waiver
from wheelmend.errors import BadWheelError, ConflictError, UsageError, wrong_download
from wheelmend.fixes.apply import Mended, apply_recipes
from wheelmend.fixes.recipe import Recipe
from wheelmend.index.entry import Entry, requires_python_of
from wheelmend.index.incoming import Incoming
from wheelmend.index.locate import place, variants_to_get
from wheelmend.index.other_index import sha256_of_entry
from wheelmend.index.outside import open_outside
from wheelmend.index.read import FoundFile, Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.selection import Selection
from wheelmend.operations import guards, listing, lost_fixes, over_links, release, warnings
from wheelmend.operations.arriving import Arrival
from wheelmend.operations.check.findings import Waivers
from wheelmend.operations.installing import gate
from wheelmend.operations.installing.offers import Draft
from wheelmend.operations.installing.previous import previous_wheels
from wheelmend.operations.patching import recipe_digests
from wheelmend.operations.planning import Operation
from wheelmend.operations.recipe_scope import warn_of_idle_recipes
from wheelmend.operations.used_names import UsedNames
from wheelmend.site.channel import Channel, Location
from wheelmend.site.file_name import SIGNATURE, project_of
from wheelmend.site.site import Site
from wheelmend.store.parts import HashedFile, PartDigests
from wheelmend.threads import DIRECTORIES_AT_ONCE, Once, in_parallel
from wheelmend.transaction.changes import Change, External
from wheelmend.transaction.history import History
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.source import LocalFile, Source, sha256_of
from wheelmend.wheel.splice import splice, verbatim
from wheelmend.wheel.status import Status
from wheelmend.wheel.variant import TOP_LEVEL
from wheelmend.wheel.wheel import Wheel
from wheelmend.wheel.whole import is_sdist, read_through

_NAME_IS_TAKEN = (
    "Give the new file another version or a build tag. Or pass --replace, which breaks the lock "
    "files that have the old hash."
)


@dataclass(frozen=True)
class Wishes:
    """How files are to be published."""

    target: Channel
    variants: tuple[str, ...] = ()
    """As typed. With none, each file's name decides."""
    recipes: Sequence[Recipe] = ()
    replace: bool = False
    overwrite_release: bool = False
    audit_waivers: Sequence[Waiver] | None = None
    check_waivers: Waivers | None = None
    """With either kind of waivers, even none, an error of that kind refuses the plan."""
    like: Version | None = None


@dataclass(frozen=True)
class _Read:
    """One file for one variant, once its recipes are applied."""

    file: Incoming
    source: Location
    """Under the name that it came with."""
    filename: str
    size: int
    source_sha256: str
    sha256: str
    notes: tuple[str, ...]
    status: Status | None
    """Of the recipes."""
    metadata: bytes
    """A wheel's essential fields."""
    diffs: tuple[tuple[str, str], ...] = ()

    @property
    def is_patched(self) -> bool:
        return self.status == Status.WOULD_FIX


class Publish(Operation):
    """Puts files on a channel, byte for byte unless recipes are given."""

    name = "publish"
    reach = "wanted"

    def __init__(self, files: Sequence[Incoming], wishes: Wishes) -> None:
        self._files, self._wishes, self._target = files, wishes, wishes.target
        self.recipes, self.overwrites_release = wishes.recipes, wishes.overwrite_release
        self._arrival = Arrival("published", _NAME_IS_TAKEN, wishes.replace)
        self._names = UsedNames()

    def command(self) -> dict[str, Any]:
        return {
            "files": sorted(each.origin for each in self._files),
            "to": self._target.name,
            "variants": sorted(self._wishes.variants),
            "recipes": recipe_digests(self.recipes),
            "replace": self._wishes.replace,
        }

    def require_consent(self, reader: Reader, changes: Sequence[Change]) -> None:
        if not self.overwrites_release:
            remedy = (
                "Give the new file another version or a build tag, or pass --overwrite-release."
            )
            # A link that gives way to a copy of its bytes breaks no lock file.
            stored = [each for each in changes if not each.location.is_elsewhere]
            guards.refuse_overwriting_immutable(reader, stored, remedy)
            self._names.refuse_other_bytes()

    def plan(self, reader: Reader, history: History) -> list[Change]:
        self._names, typed = UsedNames(), self._wishes.variants
        history.read_settled({project_of(each.filename) for each in self._files})
        sources = [
            (file, Location(self._target.name, variant, file.filename))
            for file in self._files
            for variant in variants_to_get(reader, self._target, typed, file.filename)
        ]
        once = Once()
        read = in_parallel(
            lambda each: self._read(reader, *each, once), sources, DIRECTORIES_AT_ONCE
        )
        read = _without_void_signatures(reader.site, read)
        places = in_parallel(
            lambda e: place(reader, self._target, e.source.variant, e.filename), read
        )
        by_key = defaultdict[str, list[tuple[_Read, Location]]](list)
        for each, at in zip(read, places, strict=True):
            by_key[at.key].append((each, at))
        wheels = {at: each for each, at in zip(read, places, strict=True) if at.is_wheel}
        waves = release.link_waves(
            {at: release.requirements_in(each.metadata, at.name) for at, each in wheels.items()}
        )
        changes = in_parallel(
            lambda same: self._change(reader, history, same, waves, by_key), by_key.values()
        )
        self._names.warn(history)
        warnings.of_lost_attestations(reader, [each for each in changes if each.before.exists])
        over_links.warn_of_higher_links(reader, changes)
        self._warn_of_new_variants(reader, places)

        def with_unlistings(copy: Change) -> list[Change]:
            return over_links.in_place_of_links(reader, copy, lambda: by_key[copy.key][0][0].sha256)

        changes = [change for each in changes for change in with_unlistings(each)]
        if wheels:
            self._judge(reader, history, wheels, changes)
        return changes

    def _warn_of_new_variants(self, reader: Reader, places: list[Location]) -> None:
        settings = self._target.settings
        if settings.generate and settings.top_level_everywhere and places:
            known = {TOP_LEVEL, *reader.variants(self._target, *places[0].file[:2])}
            for variant in sorted({at.variant for at in places} - known):
                reader.site.reporter.warn(
                    f"{variant} is a new variant. `wheelmend index` lists the top level's files "
                    "there."
                )

    def _sha256_of(self, reader: Reader, file: Incoming, opened: Source) -> str:
        """Staging holds the bytes to it, so a file with a published hash need not be read now."""
        site = reader.site
        if stated := file.entry and sha256_of_entry(site, file.entry):
            return stated
        will_send = isinstance(reader, StoreReader) and not (site.is_dry_run or self.recipes)
        in_parts = will_send and all(store.features.parts for store in site.stores)
        if not (in_parts and isinstance(opened, LocalFile)):
            return sha256_of(opened, site.reporter)
        sha256 = verbatim(opened, [digests := PartDigests()], site.reporter).sha256
        site.hashed_files[file.origin] = HashedFile(opened.opened_as, sha256, digests)
        return sha256

    def _read(self, reader: Reader, file: Incoming, source: Location, once: Once) -> _Read:
        site = reader.site
        opened = open_outside(site, file.origin)
        if not opened.size:
            raise BadWheelError(f"{file.origin} is empty.", "Build it again.")
        stated = once(file.origin, lambda: self._sha256_of(reader, file, opened))
        is_local_sdist = source.file.kind == "sdist" and isinstance(opened, LocalFile)
        if is_local_sdist and not (file.entry or is_sdist(file.origin)):
            raise BadWheelError(
                f"{file.origin} is damaged, or is not an sdist.",
                "Build it again, or leave it out with --exclude.",
            )
        if not source.is_wheel:
            return _Read(file, source, file.filename, opened.size, stated, stated, (), None, b"")
        mended = self._mended(site, opened, source)
        _require_own_metadata(file, mended.wheel)
        if not (file.entry and file.entry.hashes):  # Else its publisher vouches for the bytes.
            once((file.origin, "is whole"), lambda: read_through(mended.wheel))
        sha256 = stated
        if mended.status == Status.WOULD_FIX:
            spliced = splice(mended.wheel, (), site.reporter)
            if spliced.old_sha256 != stated:
                raise wrong_download(file.origin, stated, spliced.old_sha256)
            sha256 = spliced.sha256
        name, metadata = str(mended.wheel.name), release.essentials_of(mended.wheel)
        name = name if mended.wheel.name != source.name else file.filename
        told = mended.changes, mended.status, metadata, () if self.diffs is None else mended.diffs
        return _Read(file, source, name, opened.size, stated, sha256, *told)

    def _mended(self, site: Site, opened: Source, source: Location) -> Mended:
        wheel = Wheel(opened, source.name, site.work_dir)
        return apply_recipes(wheel, self.recipes, source.variant, reporter=site.reporter)

    def _change(
        self,
        reader: Reader,
        history: History,
        same: list[tuple[_Read, Location]],
        waves: dict[str, int],
        keys: Container[str],
    ) -> Change:
        """`same` has all that would get one key: several variants' file, or a file given twice."""
        read, at = same[0]
        for other, _ in (each for each in same if each[0].sha256 != read.sha256):
            raise ConflictError(
                f"{read.file.origin} and {other.file.origin} would both become {at.key}, and their "
                "bytes differ.",
                "Leave one of them out, or publish each with a --variant of its own.",
            )
        change = Change(
            at,
            Status.WOULD_FIX,
            content=External(
                read.file.origin, read.source, read.source_sha256, not read.is_patched
            ),
            notes=("publish", *read.notes),
            size=read.size,
            only_creates=True,
        )
        change = self._arrival.at_target(reader, change, lambda: read.sha256)
        if change.writes_primary or not reader.links_to(at):
            self._names.note(history, change, lambda: read.sha256)
        if self.diffs is not None and change.writes_primary:
            self.diffs[change.key] = read.diffs
        if at.file.kind == "signature":
            return change
        told = _told(reader.site, read, is_signed=at.key + SIGNATURE in keys)
        yanks = (k.entry.yanked for _, k in reader.links_in_place_of(at) if not k.entry.sha256)
        if told.yanked is None:  # A link with no hash stays, but may be to a withdrawn copy.
            told = replace(told, yanked=next((each for each in yanks if each is not None), None))
        places = list(dict.fromkeys(place for _, place in same))
        pages, links = listing.as_published(reader, places, told, waves.get(at.file.project, 0))
        return replace(change, pages=pages, links=links)

    def _judge(
        self, reader: Reader, history: History, wheels: dict[Location, _Read], changes: list[Change]
    ) -> None:
        site, wishes, fixes = reader.site, self._wishes, lost_fixes.LostFixes(history)
        outcomes = [(each.source, each.status) for each in wheels.values()]
        warn_of_idle_recipes(site.reporter, self.recipes, outcomes)
        release.warn_of_holes(reader, list(wheels))
        variants = tuple(sorted({at.variant for at in wheels}))
        projects = sorted({at.file.project for at in wheels})
        selections = [Selection(self._target.name, each, variants=variants) for each in projects]
        draft = Draft(changes, {at.key: each.metadata for at, each in wheels.items()})
        verdict = gate.of_promotion(reader, draft, selections, wishes.like)

        def opened(read: _Read) -> Source:
            return open_outside(site, read.file.origin)

        def lost(at: Location) -> list[lost_fixes.LostFix]:
            read = wheels[at]
            return fixes.of_upload(at, lambda: self._mended(site, opened(read), read.source).wheel)

        new = [c.location for c in changes if c.writes_primary and c.location in wheels]
        verdict.findings += release.forgotten(history, [(at, lost(at)) for at in new])
        gate.report(site, verdict, wishes.check_waivers)
        if wishes.audit_waivers is not None:
            found = [FoundFile(each.source, partial(opened, each)) for each in wheels.values()]
            old = previous_wheels(reader, list(wheels), wishes.like)
            release.require_sound(site, found, self.recipes, wishes.audit_waivers, old)


def _require_own_metadata(file: Incoming, wheel: Wheel) -> None:
    fields = MetadataFields.parse(wheel.core_metadata())
    project, version = ("".join(fields.values(each)[:1]) for each in ("Name", "Version"))
    if not (wheel.name.has_project(project) and wheel.name.has_version(version)):
        raise BadWheelError(
            f"The METADATA of {file.origin} is that of {project[:100]} {version[:100]}, so pip "
            "would refuse the wheel.",
            "Build it again. To give a wheel another version, use a recipe and not a rename.",
        )


def _without_void_signatures(site: Site, read: list[_Read]) -> list[_Read]:
    """Also refuses an sdist that would be left with another version than its wheels."""
    patched = [each for each in read if each.is_patched]
    moved = {
        each.source.file.release
        for each in patched
        if replace(each.source, key=each.filename).file.release != each.source.file.release
    }
    for each in (
        e for e in read if e.source.file.kind == "sdist" and e.source.file.release in moved
    ):
        raise UsageError(
            f"The recipes give the wheels another version, which they can't give {each.filename}.",
            "Name the wheels alone.",
        )
    void = {each.file.filename + SIGNATURE for each in patched}
    for name in sorted(void & {each.filename for each in read}):
        site.reporter.warn(f"{name} is left out, since it does not hold for the changed bytes.")
    return [each for each in read if each.filename not in void]


def _told(site: Site, read: _Read, *, is_signed: bool) -> Entry:
    """What its link says beyond its bytes. Here it is new, so it gets a new upload time."""
    said = read.file.entry or Entry("", "")
    if said.yanked is not None:
        site.reporter.warn(f"{read.file.origin} is yanked, so its copy will be too.")
    provenance = None if read.is_patched else said.provenance
    python = requires_python_of(read.metadata) if read.metadata else said.requires_python
    return Entry("", "", {}, python, yanked=said.yanked, provenance=provenance, is_signed=is_signed)
