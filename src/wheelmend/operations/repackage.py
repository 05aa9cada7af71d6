"""Plans a fix: works out what recipes would change, from each wheel's directory."""

import dataclasses
import zlib
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from wheelmend.errors import ConflictError, require_published_hash
from wheelmend.fixes.apply import Mended
from wheelmend.index import page_sets
from wheelmend.index.find import live_wheels, match
from wheelmend.index.goal import FileState
from wheelmend.index.locate import place_renamed
from wheelmend.index.read import FoundFile, Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.selection import projects_in, spelled
from wheelmend.operations import guards, listing, lost_fixes, release, steps, warnings
from wheelmend.operations.installing import gate
from wheelmend.operations.installing.offers import Draft
from wheelmend.operations.local import fix_one, warn_of_warming
from wheelmend.operations.mirrors import mirror_states
from wheelmend.operations.patching import recipe_digests, spelled_out
from wheelmend.operations.planning import Operation
from wheelmend.operations.recipe_scope import warn_of_idle_recipes
from wheelmend.operations.request import Request
from wheelmend.operations.results import Report, WheelResult
from wheelmend.operations.used_names import UsedNames
from wheelmend.site.site import Site
from wheelmend.store.base import etag_of
from wheelmend.threads import DIRECTORIES_AT_ONCE, in_parallel
from wheelmend.transaction import format1
from wheelmend.transaction.changes import Change, CopyOf, External, MirrorState, Patched, state_of
from wheelmend.transaction.history import History
from wheelmend.wheel.source import Source, sha256_of
from wheelmend.wheel.splice import splice
from wheelmend.wheel.status import Status
from wheelmend.wheel.wheel import Wheel


class Repackage(Operation):
    """Applies recipes to the selected wheels, in place or under a new name."""

    name = "repackage"
    reach = "required"

    def __init__(self, request: Request) -> None:
        self.request, self.recipes = request, request.recipes
        self.build_tag, self.accepted_sha256 = request.build_tag, request.accepted_sha256
        self.overwrites_release, self._names = request.overwrite_release, UsedNames()
        self.inputs: dict[str, FoundFile] = {}
        """The wheel that each change of the last plan is made from, by the change's key."""

    def command(self) -> dict[str, Any]:
        return {
            "selection": spelled(self.request.selections),
            "recipes": recipe_digests(self.recipes),
            "build-tag": self.build_tag,
        }

    def fingerprints(self, site: Site) -> list[str]:
        first, *others = self.request.selections
        if others or first.platforms or first.excludes:  # Format 1 had no such command.
            return super().fingerprints(site)
        recipes, stores = list(map(spelled_out, self.recipes)), len(site.stores)
        earlier = format1.fingerprint(first, recipes, self.build_tag, stores)
        return [*super().fingerprints(site), earlier]

    def require_consent(self, reader: Reader, changes: Sequence[Change]) -> None:
        if not self.request.overwrite_release:
            remedy = (
                "Pass --build-tag 1 to reissue it beside the original, or --overwrite-release. "
                "If the wheel has a build tag already, pass a higher one."
            )
            guards.refuse_overwriting_immutable(reader, changes, remedy)
            self._names.refuse_other_bytes()

    def plan(self, reader: Reader, history: History) -> list[Change]:
        site, self._names = reader.site, UsedNames()
        history.read_settled(projects_in(self.request.selections))
        matches = match(reader, self.request.selections)
        found = self.request.candidates(site, live_wheels(site, matches), history)
        notes = _Notes(history, self._names)

        def change_of(wheel: FoundFile) -> Change:
            mended = self.request.mend(site, wheel, wheel.open())
            if (change := self._change(reader, wheel, mended)).writes_primary:
                notes.take(wheel, mended, change)
            return change

        changes = in_parallel(change_of, found, DIRECTORIES_AT_ONCE)
        outcomes = [(w.location, c.status) for w, c in zip(found, changes, strict=True)]
        warn_of_idle_recipes(site.reporter, self.recipes, outcomes)
        # A selection can hold both a wheel and its earlier reissue, which is then planned once.
        reissues = {change.key for change in changes if change.made_from}
        planned = [
            (wheel, change)
            for wheel, change in zip(found, changes, strict=True)
            if wheel.outside or change.made_from or change.key not in reissues
        ]
        self.inputs = {change.key: wheel for wheel, change in planned}
        dead = [
            Change(
                each,
                Status.NOT_APPLICABLE,
                pages=page_sets.pages_for(reader, each),
                reason="its link is dead",
            )
            for each in matches.dead
            if each.key not in self.inputs
        ]
        changes = [change for _, change in planned]
        warnings.of_other_copies(reader, changes)
        warnings.of_lost_attestations(reader, changes)
        notes.warn(reader, changes)
        return changes + dead

    def _change(self, reader: Reader, found: FoundFile, mended: Mended) -> Change:
        site, source = reader.site, found.location
        if mended.status == Status.NOT_APPLICABLE:
            if found.outside and not reader.lookup(source):
                site.reporter.warn(
                    f"No recipe applies to {source.filename}, so it is not published. `wheelmend "
                    "publish` puts a wheel on a channel as it is."
                )
            return Change(
                source, mended.status, FileState(sha256=found.sha256), reason=mended.reason
            )
        location = place_renamed(reader, site.channel(source.channel), source, mended.wheel.name)
        is_renamed = location != source
        live = reader.lookup(location) if is_renamed or found.outside else found
        change = Change(
            location,
            mended.status,
            state_of(live),
            Patched(source, etag_of(found.revision), found.sha256),
            notes=mended.changes,
            reason=mended.reason,
            made_from=source if is_renamed else None,
            size=mended.wheel.archive.source.size,
        )
        if live and is_renamed:
            _require_same_reissue(mended.wheel, live.open())
            change = _already_there(change, f"reissued as {location.filename}")
        elif found.outside:
            namesake = reader.lookup(source) if is_renamed else live
            change = self._from_outside(site, change, found, mended, namesake)
        elif change.status == Status.ALREADY_FIXED:
            change = self._with_checksum_corrected(
                site, _already_there(change, change.reason), found
            )
        if change.status == Status.WOULD_FIX and self.diffs is not None:
            self.diffs[change.key] = mended.diffs
        change = self._with_pages(reader, change)
        if isinstance(reader, StoreReader):
            change = replace(change, mirrors=self._mirrors(site, change, mended.wheel, live))
        return change

    def _with_checksum_corrected(self, site: Site, change: Change, found: FoundFile) -> Change:
        if self.accepted_sha256:
            actual = sha256_of(found.open(), site.reporter)
            if actual != found.sha256 and actual in self.accepted_sha256:
                return replace(change, status=Status.WOULD_FIX, notes=("correct the checksum",))
        return change

    def _with_pages(self, reader: Reader, change: Change) -> Change:
        location = change.location
        if change.made_from:
            pages, links = listing.as_renamed(reader, location, change.made_from)
        elif (self.build_tag and location.name.build) or not change.before.exists:
            pages, links = listing.as_new(reader, location)
        else:
            return replace(change, pages=page_sets.pages_for(reader, location))
        missing = set(pages.own) - {page.key for page in reader.pages(pages.own)}
        return replace(
            change,
            pages=page_sets.with_lists(reader, location, pages, sorted(missing)),
            links=links,
        )

    def _mirrors(
        self, site: Site, change: Change, new: Wheel, live: FoundFile | None
    ) -> dict[str, MirrorState]:
        for mirror in site.mirrors if change.made_from and not live else ():
            if taken := mirror.head(change.key):
                _require_same_reissue(new, mirror.open(taken))
        settle, revision = change.status == Status.ALREADY_FIXED, live.revision if live else None
        return mirror_states(site, change.key, revision, settle=settle, rehash=self.request.rehash)

    def _from_outside(
        self,
        site: Site,
        change: Change,
        found: FoundFile,
        mended: Mended,
        namesake: FoundFile | None,
    ) -> Change:
        """Only its hash ties a file from elsewhere to the published wheel of the same name."""
        spliced = splice(mended.wheel, (), site.reporter)
        label, accepted = mended.wheel.archive.source.label, self.accepted_sha256
        published = namesake.sha256 if namesake else None
        # A link's hash may be that of the good file which is to replace a damaged one.
        if namesake and not (namesake.revision.sha256 if namesake.revision else published):
            published = sha256_of(namesake.open(), site.reporter)
            before = change.before if change.made_from else replace(change.before, sha256=published)
            change = replace(change, before=before)
        # The URL may be the published wheel's own, whose fragment a fix has outdated.
        if published == spliced.sha256:
            return _already_there(change, "the published wheel has these bytes")
        require_published_hash(label, found.sha256, spliced.old_sha256, accepted)
        if namesake and published == spliced.old_sha256:
            content = Patched(namesake.location, etag_of(namesake.revision), published)
            return replace(change, content=content)
        require_published_hash(label, published, spliced.old_sha256, accepted)
        return replace(
            change,
            status=Status.WOULD_FIX,
            content=External(found.outside, found.location, spliced.old_sha256),
            notes=change.notes or ("publish as it is",),
            reason="",
        )


class _Notes:
    """What has to be said of the changed wheels, gathered while each is open."""

    def __init__(self, history: History, names: UsedNames) -> None:
        self._history, self._site, self._names = history, history.site, names
        self._fixes, self._lost = lost_fixes.LostFixes(history), list[lost_fixes.LostFix]()
        self._old_fields, self._new_fields = dict[str, bytes](), dict[str, bytes]()

    def take(self, found: FoundFile, mended: Mended, change: Change) -> None:
        reporter, wheel = self._site.reporter, mended.wheel
        if not change.before.exists:
            self._names.note(self._history, change, lambda: splice(wheel, (), reporter).sha256)
        if found.is_yanked and change.made_from and change.made_from.file == change.location.file:
            reporter.warn(f"{found.location.key} is yanked, so {change.key} will be too.")
        if found.revision and not found.outside:
            self._lost += self._fixes.of(found.location, lambda: wheel)
        if mended.original:
            old, new = map(release.essentials_of, (mended.original, wheel))
            if _requires(old) != _requires(new):
                self._old_fields[change.key], self._new_fields[change.key] = old, new

    def warn(self, reader: Reader, changes: Sequence[Change]) -> None:
        self._names.warn(self._history)
        lost_fixes.warn(self._site, self._lost)
        if self._new_fields:
            verdict = gate.of_fix(reader, Draft(changes, self._new_fields), self._old_fields)
            gate.report(self._site, verdict)


def _requires(fields: bytes) -> list[bytes]:
    return [line for line in fields.splitlines() if line.startswith(b"Requires-")]


def _already_there(change: Change, reason: str) -> Change:
    content = CopyOf(change.location, change.before.etag, change.before.sha256)
    return replace(change, status=Status.ALREADY_FIXED, content=content, notes=(), reason=reason)


def _member_summary(wheel: Wheel, path: str) -> tuple[tuple[int, int], int]:
    known = wheel.size_and_crc(path)
    if known is None:  # A patched library has to be made to be compared.
        size = crc = 0
        for chunk in wheel.chunks(path):
            size, crc = size + len(chunk), zlib.crc32(chunk, crc)
        known = size, crc
    return known, wheel.entries[path].mode & 0o111


def _require_same_reissue(planned: Wheel, source: Source) -> None:
    published = Wheel(source, planned.name)
    if planned.entries.keys() != published.entries.keys() or any(
        _member_summary(planned, path) != _member_summary(published, path)
        for path in planned.entries.keys() - {f"{planned.dist_info}/RECORD"}
    ):
        raise ConflictError(
            f"{source.label} exists already, with other content.",
            "Choose another version, tag or --build-tag; a renamed wheel replaces nothing.",
        )


def dry_run(site: Site, request: Request) -> Report:
    """Plans the fixes and computes the new hashes, without writing anything."""
    operation = Repackage(request)
    report = steps.plan(site, operation)
    changing = (each for each in report.wheels if each.status == Status.WOULD_FIX)
    warn_of_warming(site, (operation.inputs[each.location.key] for each in changing))

    def hashed(planned: WheelResult) -> WheelResult:
        if planned.status != Status.WOULD_FIX:
            return planned
        done = fix_one(site, request, operation.inputs[planned.location.key])
        changes = tuple(dict.fromkeys((*planned.changes, *done.changes)))
        return dataclasses.replace(
            planned, changes=changes, old_sha256=done.old_sha256, sha256=done.sha256
        )

    return dataclasses.replace(report, wheels=tuple(map(hashed, report.wheels)))
