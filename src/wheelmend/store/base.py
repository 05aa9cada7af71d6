"""The store interface. A site has one primary store, and any number of mirrors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Self

from msgspec import Struct, field
from msgspec.structs import replace

from wheelmend.errors import AccessError, ConflictError, StoreError
from wheelmend.progress import Advance, Reporter
from wheelmend.store.parts import PartDigests
from wheelmend.store.traits import Traits, access_only
from wheelmend.wheel.source import Source, sha256_of
from wheelmend.wheel.splice import Spliced


class MissingError(StoreError):
    """There is no such file, or no such pending file."""


class DeniedError(AccessError):
    """The store knows the credentials, but does not allow them this request."""


class ArchivedError(StoreError):
    """The file has to be restored before anyone can read it."""

    def __init__(self, where: str) -> None:
        super().__init__(
            f"{where} is archived, so neither installers nor wheelmend can read it.",
            "Restore it, as with `aws s3api restore-object`, and copy it to a storage class that "
            "can be read at once.",
        )
        self.where = where


def changed_by_someone_else(where: str) -> ConflictError:
    """The error for a write whose condition failed."""
    return ConflictError(
        f"{where} was changed by someone else in the meantime.",
        "Find out who writes to it, then run the same command again.",
    )


class Revision(Struct, frozen=True):
    """One file of a store, as it was at one moment."""

    key: str
    size: int
    etag: str
    """It changes whenever the bytes do."""
    sha256: str | None = None
    """The checksum that the store publishes for the file. Nobody has checked it."""
    native_sha256: bool = False
    """Whether the store computed that checksum itself."""
    has_tags: bool = False
    traits: Traits = field(default_factory=dict)
    in_vault: bool = False
    is_archived: bool = False
    """A listing also says so of a file that has been restored for a while."""

    def __post_init__(self) -> None:
        if not isinstance(self.traits.get("Metadata", {}), dict):
            raise ValueError("Metadata is not a table")

    def with_traits(self, more: Traits) -> Self:
        return replace(self, traits=self.traits | more)


def etag_of(revision: Revision | None) -> str | None:
    """The file's ETag, or None if there is no file."""
    return revision.etag if revision else None


class Pending(Struct, frozen=True):
    """A file that nobody can read yet: an open upload in a bucket, or a temporary file."""

    key: str
    id: str
    part_etags: tuple[str, ...] = ()
    """What the store answered for each part. Empty until the file is filled."""
    in_vault: bool = False


class Document(NamedTuple):
    """A small file, read whole."""

    data: bytes
    revision: Revision


class Listing(NamedTuple):
    """What a store holds under a prefix."""

    files: dict[str, Revision]
    """By key. A listing tells only size and ETag."""
    groups: list[str]
    """The keys that go on past the delimiter, each cut off after it."""
    times: dict[str, float]
    """When each file was written, in seconds since 1970, by the store's clock."""


@dataclass(frozen=True)
class Features:
    """What a kind of store can do."""

    acls_and_tags: bool = False
    conditional_copy_and_delete: bool = False
    native_sha256: bool = False
    parts: bool = False
    """Whether files are put together from parts, each of which the store checks by its MD5."""


class Store(ABC):
    """Files by key. Any thread may call any method."""

    name: str
    features: Features
    is_vault: bool

    def __init__(self) -> None:
        self._hashes: dict[tuple[str, str], str] = {}
        self.journal: set[str] = set()
        """The keys that were written or deleted, or may have been, since `take_journal`."""
        self.before_write: Callable[[], None] | None = None
        """Called before each write that users could see. It may raise an error to prevent it."""

    @contextmanager
    def _writing(self, key: str) -> Iterator[None]:
        """Wraps a write. One that fails is journaled too, since only its reply may be lost."""
        if self.before_write:
            self.before_write()
        try:
            yield
        finally:
            self.journal.add(key)

    def take_journal(self) -> list[str]:
        """Empties the journal. Other threads may go on adding to it."""
        return [self.journal.pop() for _ in range(len(self.journal))]

    @property
    @abstractmethod
    def vault(self) -> "Store":
        """Where this store's backups and run records lie."""

    @abstractmethod
    def url(self, key: str) -> str:
        """How messages name the file."""

    @abstractmethod
    def head(self, key: str) -> Revision | None:
        """Looks up a file that this store itself holds, not one it would fetch from another."""

    @abstractmethod
    def get(self, key: str) -> Document | None:
        """Like `head`, but also reads the bytes. It is meant for small files."""

    def possibly_held(self, keys: Sequence[str]) -> list[str]:
        """Those of the keys that are safe to read as served. They should share a long prefix."""
        return list(keys)

    def head_as_served(self, key: str) -> Revision | None:
        """Looks up a file with one plain request, which a mirror may answer from the primary.

        Use it for a key that was just listed.
        """
        return self.head(key)

    def get_as_served(self, key: str) -> Document | None:
        """Like `head_as_served`, with the bytes."""
        return self.get(key)

    @abstractmethod
    def open(self, revision: Revision) -> Source:
        """The bytes of a file or of a backup. Reading raises ConflictError if it has changed."""

    @abstractmethod
    def age(self, key: str) -> float | None:
        """The seconds since a file was written, by the store's own clock. None if it is gone."""

    @abstractmethod
    def listing(
        self, prefix: str, delimiter: str = "/", limit: int | None = None, after: str = ""
    ) -> Listing:
        """The keys that start with `prefix`, and sort after `after`.

        With an empty delimiter, none are grouped.
        """

    @abstractmethod
    def put(self, key: str, data: bytes, traits: Traits, replacing: Revision | None) -> None:
        """Writes a small file, if the key still holds `replacing` (or nothing, for None).

        Raises ConflictError or MissingError otherwise.
        """

    @abstractmethod
    def delete(self, revision: Revision) -> None:
        """Deletes a file. It is no error if the file is already gone."""

    @abstractmethod
    def prepare(self, key: str, traits: Traits) -> Pending:
        """Begins a file, which is then filled, and published or discarded."""

    @abstractmethod
    def fill_with_copy(self, pending: Pending, source: Revision, advance: Advance) -> Pending:
        """Fills a backup with a live file of the same store."""

    @abstractmethod
    def fill_with_wheel(
        self,
        pending: Pending,
        wheel: Spliced,
        digests: PartDigests,
        donor: Revision | None,
        reporter: Reporter,
    ) -> Pending:
        """Fills a pending file with a new wheel.

        `donor` is a file of this store that probably holds the old bytes, so that unchanged parts
        can be copied from it. A wrong donor only costs time.
        """

    @abstractmethod
    def is_ready(self, pending: Pending) -> bool:
        """Whether a filled file can still be published: not expired, published or discarded."""

    @abstractmethod
    def publish(self, pending: Pending, replacing: Revision | None) -> None:
        """Makes the file live in one step, on the same condition as `put`."""

    @abstractmethod
    def discard(self, pending: Pending) -> None:
        """Drops a pending file. It is no error if the file is already gone."""

    @abstractmethod
    def default_access(self) -> Traits:
        """Who may read a new file, if there is no file beside it to copy that from."""

    def send_part(self, pending: Pending, index: int, body: bytes, md5: bytes) -> str:
        """Where `features.parts`: adds one part to a pending file, and returns the part's ETag."""
        raise NotImplementedError

    def with_access_and_tags(self, revision: Revision, reporter: Reporter) -> Revision:
        """Completes the traits with what `head` does not tell."""
        return revision

    def access_like(self, neighbour: Revision | None, reporter: Reporter) -> Traits:
        """The traits that let a new file be read by whoever may read its neighbour."""
        if neighbour is None:
            return self.default_access()
        return access_only(self.with_access_and_tags(neighbour, reporter).traits)

    def reads_through(self, key: str) -> bool:
        """Whether users get an answer for a key that the primary holds and this mirror lacks."""
        return False

    def require_writable(self, key: str) -> None:  # noqa: B027 - most stores take any key
        """Raises an error if writing to the key would change something outside the store."""

    def require_permission(self, key: str) -> None:  # noqa: B027 - a bucket can't be asked
        """Raises an error if a write to the key is sure to be denied."""

    def is_symbolic_link(self, key: str) -> bool:
        return False

    def is_alias(self, alias: str, key: str) -> bool:
        """Whether writing to `key` also changes what `alias` holds."""
        return False

    def holding(self, file: Revision | Pending) -> "Store":
        """This store or its vault, whichever the file is in."""
        return self.vault if file.in_vault else self

    def rehash(self, revision: Revision, reporter: Reporter) -> str:
        """The true SHA-256 of a file. Each revision is read only once."""
        identity = (revision.key, revision.etag)
        if identity not in self._hashes:
            name = "".join(revision.key.rpartition("/")[2].partition(".whl")[:2])
            label = f"{self.name.upper()}{' backup' * revision.in_vault} {name}"
            self._hashes[identity] = sha256_of(self.open(revision), reporter, label)
        return self._hashes[identity]
