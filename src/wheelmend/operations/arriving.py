"""What `promote` and `publish` share: a file comes to a key, and replaces nothing unasked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from wheelmend.errors import ConflictError
from wheelmend.index.goal import FileState
from wheelmend.index.read import FoundFile, Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.operations import guards
from wheelmend.operations.mirrors import mirror_states
from wheelmend.site.channel import Location
from wheelmend.store.base import Store, etag_of
from wheelmend.transaction.changes import Change, CopyOf, MirrorState
from wheelmend.wheel.source import sha256_of
from wheelmend.wheel.status import Status


@dataclass(frozen=True)
class Arrival:
    """How one command brings its files."""

    participle: str
    """Such as `promoted`."""
    remedy: str
    """For a name that is taken."""
    may_replace: bool = False

    def at_target(self, reader: Reader, change: Change, new_sha256: Callable[[], str]) -> Change:
        """The change, given what the stores hold. Raises ConflictError if any has other bytes."""
        site, key = reader.site, change.key
        _check_links(reader, change.location, new_sha256)
        live = reader.lookup(change.location)
        mirrors = site.mirrors if isinstance(reader, StoreReader) else []
        taken = _hashes_at(reader, key, live, mirrors)
        if not taken:
            return replace(change, mirrors={mirror.name: MirrorState.SAME for mirror in mirrors})
        sha256, revision = new_sha256(), live.revision if live else None
        others = {url: actual for url, actual in taken.items() if actual != sha256}
        for url, actual in () if self.may_replace else others.items():
            raise ConflictError(
                f"{url} exists already, with other bytes: its SHA-256 is {actual}, and the "
                f"{self.participle} file's would be {sha256}.",
                self.remedy,
            )
        states = mirror_states(site, key, revision, settle=True) if mirrors else {}
        if not live:
            states = states if others else dict.fromkeys(states, MirrorState.SAME)
            return replace(change, mirrors=states, only_creates=not others)
        before = FileState(True, etag_of(revision), taken[reader.where + key])
        change = replace(change, before=before, mirrors=states, only_creates=not others)
        if before.sha256 != sha256:
            return replace(change, notes=(*change.notes, "replace the file that has its name"))
        return replace(
            change,
            status=Status.ALREADY_FIXED,
            content=CopyOf(change.location, before.etag, sha256),
            notes=(),
            reason=f"it is {self.participle} already",
        )


def _hashes_at(
    reader: Reader, key: str, live: FoundFile | None, mirrors: Sequence[Store]
) -> dict[str, str]:
    """By URL, for each store that has the key."""
    reporter, found = reader.site.reporter, {}
    if live:
        stated = live.revision.sha256 if live.revision else live.sha256
        found[reader.where + key] = stated or sha256_of(live.open(), reporter)
    for mirror in mirrors:
        if copy := mirror.head(key):
            found[mirror.url(key)] = copy.sha256 or mirror.rehash(copy, reporter)
    return found


def is_yanked(reader: Reader, location: Location) -> bool:
    """Whether a link on its own pages is."""
    return any(link.entry.yanked is not None for _, link in reader.links_to(location))


def _check_links(reader: Reader, target: Location, new_sha256: Callable[[], str]) -> None:
    """A link of that file name may be there already, and is not replaced."""
    site = reader.site
    if is_yanked(reader, target):
        site.reporter.warn(
            f"{target.key} is yanked, and stays so. To offer it again, roll back the run that "
            "yanked it, or take the yank off its links."
        )
    for page, link in reader.links_in_place_of(target):
        if link.key and site.channel_at(link.key):
            continue  # Where each variant has its folder, a page may list one name once for each.
        if link.entry.sha256 is None:
            site.reporter.warn(
                f"{page.key} links to another {target.filename}, which installers may take in "
                f"place of {target.key}."
            )
        elif link.entry.sha256 != new_sha256():
            raise guards.stand_in_error(page, link, target, "installers may take other bytes")
