"""What an operation asks of the transaction: a list of changes, each to one key in every store."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct, field

from wheelmend.errors import UsageError
from wheelmend.index.entry import Entry
from wheelmend.index.expectation import IndexState, PageSet, Reach, Yank
from wheelmend.site.channel import Location
from wheelmend.store.base import Revision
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
    """A wheel from a path or a URL, with the run's recipes applied."""

    path_or_url: str
    source: Location
    """Where it would be published under its own name."""
    sha256: str | None


class Backup(_Content, frozen=True):
    """The wheel that an earlier run replaced."""

    sha256: str
    backups: dict[str, Revision]
    """By store."""
    traits: dict[str, Traits]
    had_sidecar: bool


class Absent(_Content, frozen=True):
    """Nothing: the key is removed."""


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


class Change(Struct, frozen=True):
    """One wheel of a plan."""

    location: Location
    status: Status
    """Only `would-fix` writes to the primary. An `already-fixed` wheel may still need a mirror."""
    content: Content | None = None
    """What the key is to hold. None leaves it as it is."""
    notes: tuple[str, ...] = ()
    """What changes, in words."""
    reason: str = ""
    """Why nothing does."""
    etag: str | None = None
    """Of what the primary held at the key when the plan was made. A mirror's is taken at staging,
    since any download can change a mirror that reads through."""
    sha256: str | None = None
    """The published hash of that."""
    replaces: bool = False
    """Whether the key held anything. Without credentials this is known, but the ETag is not."""
    may_replace: tuple[str, ...] | None = None
    """For a rollback: the hashes that the undone run found or wrote. Any other came later."""
    mirrors: dict[str, MirrorState] = field(default_factory=dict)
    made_from: Location | None = None
    """The wheel that this one is a renamed or promoted form of."""
    pages: PageSet | None = None
    """None if its links are not looked after."""
    owns_links: bool = False
    """Whether links are added and removed with the wheel, and not just corrected."""
    reach: Reach | None = None
    yank: Yank | None = None
    size: int | None = None
    """Of the wheel that it starts from."""
    only_creates: bool = False
    """Whether other bytes at the key are a conflict in a mirror too."""
    kept_in: tuple[str, ...] = ()
    """For a removal: the mirrors that keep their copy."""
    entries_before: dict[str, Entry] = field(default_factory=dict)
    """By page, as the primary had them."""
    entries_after: dict[str, Entry] = field(default_factory=dict)
    """For a rollback: the undone change's `entries_before`."""
    index_before: IndexState | None = None
    """For a change that keeps the wheel's bytes: the entries and sidecars that it rewrites."""
    index_after: IndexState | None = None
    """For a rollback: the undone change's `index_before`."""

    def __post_init__(self) -> None:
        try:
            self.location.name  # noqa: B018 - a stored record may name anything
        except UsageError as error:
            raise ValueError(error.cause) from None

    @property
    def key(self) -> str:
        return self.location.key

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
        files: tuple[str, ...] = (self.key, self.location.sidecar_key) if self.needs_staging else ()
        if self.index_before and self.index_before.sidecars and not files:
            files = (self.location.sidecar_key,)
        has_links = self.entries_before and not self.owns_links
        above = (each.page for each in self.pages.above) if self.pages else ()
        return (
            *files,
            *above,
            *(self.entries_before if has_links else self.pages.keys if self.pages else ()),
        )

    @property
    def old_sha256(self) -> str | None:
        """The published hash of the wheel that it starts from."""
        if isinstance(self.content, Patched | CopyOf | External):
            return self.content.sha256
        return self.sha256

    @property
    def gist(self) -> tuple[object, ...]:
        """What decides the change's result. Two plans that agree in it can share staged files."""
        corrupt = {name for name, state in self.mirrors.items() if state == MirrorState.CORRUPT}
        work = (
            (self.content, self.needs_staging, corrupt, self.index_before) if self.needs_run else ()
        )
        return self.location, self.status, self.etag, self.pages and self.pages.own, *work


def keys_to_write(changes: Iterable[Change]) -> frozenset[str]:
    """Every key that these changes may write."""
    return frozenset(key for change in changes for key in change.keys_to_write)
