"""What an operation asks of the transaction: a list of changes, each to one key in every store."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct, field

from wheelmend.index.goal import Correct, Drop, FileState, Links, PageSet, Reach, changes_listing
from wheelmend.index.read import FoundFile
from wheelmend.site.channel import Location
from wheelmend.store.base import Revision, etag_of
from wheelmend.store.traits import Traits
from wheelmend.wheel.status import Status


class _Content(Struct, frozen=True, tag_field="kind", tag=str.lower):
    pass


class Patched(_Content, frozen=True):
    """A wheel of the site, with the run's recipes applied."""

    source: Location
    etag: str | None
    """The source's on the primary, when the plan was made."""
    sha256: str | None
    """The source's published hash."""


class CopyOf(_Content, frozen=True):
    """A wheel of the site, byte for byte. A copy onto itself fills mirrors, or adds a checksum."""

    source: Location
    etag: str | None
    sha256: str | None


class External(_Content, frozen=True):
    """A file from a path or a URL, with the run's recipes applied unless it goes `as_it_is`."""

    path_or_url: str
    source: Location
    """Where it would be published under its own name."""
    sha256: str | None
    as_it_is: bool = False


class Backup(_Content, frozen=True):
    """The wheel that an earlier run replaced."""

    sha256: str
    backups: dict[str, Revision]
    """By store."""
    traits: dict[str, Traits]
    had_sidecar: bool
    record: bytes | None = None


class Absent(_Content, frozen=True):
    """Nothing: the key is removed."""

    kept_in: tuple[str, ...] = ()
    """The mirrors that keep their copy."""


Content = Patched | CopyOf | External | Backup | Absent


class MirrorState(StrEnum):
    """How a mirror's copy compares with the primary's."""

    SAME = "same"
    READS_THROUGH = "reads-through"
    MISSING = "missing"
    DIFFERS = "differs"
    CORRUPT = "corrupt"
    UNKNOWN = "unknown"

    @property
    def lags(self) -> bool:
        return self not in (MirrorState.SAME, MirrorState.READS_THROUGH)


class Change(Struct, frozen=True, omit_defaults=True):
    """One file of a plan: what it was, and in `content` and `links` what it is to be."""

    location: Location
    status: Status
    """Only `would-fix` writes to the primary. An `already-fixed` wheel may still need a mirror."""
    before: FileState = FileState()
    """When the plan was made. A mirror's copy is looked at in staging, since any download can
    change a mirror that reads through."""
    content: Content | None = None
    """What the key is to hold. None leaves it as it is."""
    links: Links = Correct()
    pages: PageSet | None = None
    """None if its links are not looked after."""
    notes: tuple[str, ...] = ()
    """What changes, in words."""
    reason: str = ""
    """Why nothing does."""
    mirrors: dict[str, MirrorState] = field(default_factory=dict)
    made_from: Location | None = None
    """The file that this one is a renamed or promoted form of."""
    size: int | None = None
    """Of the file that it starts from."""
    reach: Reach | None = None
    may_replace: tuple[str, ...] | None = None
    """For a rollback: the hashes that the undone run found or wrote. Any other came later."""
    only_creates: bool = False
    """Whether other bytes at the key are a conflict in a mirror too."""
    receipt_folder: str = ""
    """Keeps apart the receipts of a run that changes files of one name on several channels."""
    may_have_record: bool = False
    """Whether the site keeps provenance records."""
    unrecorded: tuple[int, ...] = ()
    """The positions of the run's recipes that are for other wheels, and stay out of its record."""

    def __post_init__(self) -> None:
        self.location.file  # noqa: B018 - a stored record may name anything

    @property
    def key(self) -> str:
        return self.location.key

    @property
    def removes(self) -> bool:
        return isinstance(self.content, Absent) or isinstance(self.links, Drop)

    @property
    def is_retired(self) -> bool:
        return isinstance(self.links, Drop) and self.links.is_retired

    @property
    def is_verbatim(self) -> bool:
        """Whether it is another file, byte for byte."""
        content = self.content
        return isinstance(content, CopyOf) or (isinstance(content, External) and content.as_it_is)

    @property
    def kept_in(self) -> tuple[str, ...]:
        return self.content.kept_in if isinstance(self.content, Absent) else ()

    @property
    def relists(self) -> bool:
        """Whether it may add or drop links, and with them pages."""
        return self.removes or changes_listing(self.links)

    @property
    def writes_primary(self) -> bool:
        return self.status == Status.WOULD_FIX and self.content is not None

    @property
    def needs_staging(self) -> bool:
        lagging = any(state.lags for state in self.mirrors.values())
        return self.writes_primary or (self.content is not None and lagging)

    @property
    def needs_run(self) -> bool:
        """Whether there is anything to record, and later to undo."""
        return self.needs_staging or self.status == Status.WOULD_FIX

    @property
    def keys_to_write(self) -> tuple[str, ...]:
        """Every key that this change may write. A sidecar or page that is right is left alone."""
        if not self.needs_run:
            return ()
        has_sidecar = self.location.is_wheel and (self.needs_staging or bool(self.before.sidecars))
        files = [self.key] * self.needs_staging + [self.location.sidecar_key] * has_sidecar
        files += [self.location.record_key] * self.may_have_record
        pages = self.pages or PageSet()
        linking = [key for key in pages.keys if self.before.on(key, "").links]
        return (*files, *pages.lists, *(linking if linking and not self.relists else pages.keys))

    @property
    def old_sha256(self) -> str | None:
        """The published hash of the file that it starts from."""
        if isinstance(self.content, Patched | CopyOf | External):
            return self.content.sha256
        return self.before.sha256

    @property
    def gist(self) -> tuple[object, ...]:
        """What decides the change's result. Two plans that agree in it can share staged files."""
        corrupt = {name for name, state in self.mirrors.items() if state == MirrorState.CORRUPT}
        before, pages = self.before, self.pages or PageSet()
        faulty = {
            (key, store): [link.entry for link in state.links]
            for key in (pages.of_channel if before.has_faults else ())
            for store, state in before.pages.get(key, {}).items()
        }
        work = (self.content, self.needs_staging, corrupt, faulty, before.sidecars, before.records)
        is_of_these_bytes = self.content or before.has_faults or (self.needs_run and self.made_from)
        etag = before.etag if is_of_these_bytes else None
        own = () if before.has_faults else pages.own
        return self.location, self.status, etag, own, work if self.needs_run else ()


def state_of(live: FoundFile | None) -> FileState:
    """A change's `before`, as far as the file itself goes. Planning adds the pages."""
    return FileState(True, etag_of(live.revision), live.sha256) if live else FileState()


def keys_to_write(changes: Iterable[Change]) -> frozenset[str]:
    """Every key that these changes may write."""
    return frozenset(key for change in changes for key in change.keys_to_write)
