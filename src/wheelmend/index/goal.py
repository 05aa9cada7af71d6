"""What the index is to say of a file, and what it said before. Run records keep all but `Goal`."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from wheelmend.index.entry import Entry
from wheelmend.index.name_list import Mention
from wheelmend.index.page import Written
from wheelmend.site.channel import Channel, Location
from wheelmend.store.traits import Traits

Reach = Literal["required", "wanted"]
"""Whether it is an error or a warning if installers always take another file than this one."""


class Form(Struct, frozen=True, omit_defaults=True):
    """How a channel writes its links and pages. These are its settings of the same names."""

    hashes: bool | None = None
    sidecars: bool = False
    links_from_root: bool = False
    cache_control: str = ""
    generate: bool = False

    @classmethod
    def of(cls, channel: Channel) -> "Form":
        table = channel.settings
        hashes, sidecars = (True, True) if table.generate else (table.hashes, table.sidecars)
        return cls(hashes, sidecars, table.links_from_root, table.cache_control, table.generate)


class PageSet(Struct, frozen=True, omit_defaults=True):
    """The pages that list one file, or are to."""

    own: tuple[str, ...] = ()
    """Those that its variant's users install from."""
    shared: tuple[str, ...] = ()
    """Its channel's other pages."""
    foreign: tuple[str, ...] = ()
    """Those of other channels."""
    above: tuple[Mention, ...] = ()
    form: Form = Form()
    flat: tuple[str, ...] = ()
    """Those for all projects, which users name by their URLs. They stay even with no link."""

    @property
    def of_channel(self) -> tuple[str, ...]:
        return (*self.own, *self.shared)

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.own, *self.shared, *self.foreign)))

    @property
    def lists(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.page for each in self.above))


class Blank(Struct, frozen=True):
    """A page to start from, with its headers."""

    data: bytes
    traits: Traits


NO_PAGE = Blank(b"", {})


class PageState(Struct, frozen=True, omit_defaults=True):
    """What one store's copy of a page had for one file."""

    links: tuple[Written, ...] = ()
    blank: Blank | None = None
    """If it had no links but those of one run: the page without them."""
    whole: Blank | None = None
    """If the run changed its form: all of it. NO_PAGE if it was lacking, and the run made it."""

    def nth(self, index: int) -> Written | None:
        """The link that stood in this place among the file's, or else the last."""
        return self.links[: index + 1][-1] if self.links else None


class FileState(Struct, frozen=True, omit_defaults=True):
    """A file on the primary, with its links, at one moment."""

    exists: bool = False
    """Without credentials this is known, but the ETag is not."""
    etag: str | None = None
    sha256: str | None = None
    """The published hash."""
    pages: dict[str, dict[str, PageState]] = {}
    """By page, then by store, the primary first. A store that is left out had the primary's."""
    sidecars: dict[str, bytes | None] = {}
    """By store. None where there was none."""
    has_faults: bool = False
    """Whether it holds just the faulty parts that a run mends. They come back as they were."""
    records: dict[str, bytes | None] = {}
    """Like `sidecars`, for the provenance record."""

    def on(self, page: str, store: str) -> PageState:
        """A mirror that lacked the links gets the primary's, unless that fault is to come back."""
        by_store = self.pages.get(page, {})
        own = by_store.get(store, PageState())
        if self.has_faults or own.links:
            return own
        return next((each for each in by_store.values() if each.links), None) or by_store.get(
            store, next(iter(by_store.values()), own)
        )

    @property
    def entries(self) -> list[Entry]:
        """From every page and store, without those of the lists."""
        states = (state for by_store in self.pages.values() for state in by_store.values())
        return [link.entry for state in states for link in state.links if not link.is_name]


class _Links(Struct, frozen=True, omit_defaults=True, tag_field="kind", tag=str.lower):
    pass


class Correct(_Links, frozen=True):
    """The links that the file has are made to describe it."""


class AsFound(_Links, frozen=True):
    """For a file that no run speaks for: it is also held to what the rest of the channel shows."""

    lacking: tuple[str, ...] = ()
    """The pages that list its version, and so are to list it too."""
    escapes: bool = False
    """Whether a raw plus in its links keeps it from being served."""
    uploaded: str = ""
    """The upload time for a link that has none, among links that have one."""
    retyped: tuple[str, ...] = ()
    """The pages that are stored, and so served, with the wrong content type."""
    yanked: str | None = None
    """The reason of a withdrawal that is in force, for a new link."""
    generates: bool = False
    """Whether its pages are taken over. `uploaded` is then always the store's time."""


class Add(_Links, frozen=True):
    """The file is also listed on its own pages, which are made if they are missing."""

    join: tuple[str, ...] = ()
    """Further pages that are to list it, if they exist."""
    original: str | None = None
    """The key of the wheel that it is a renamed form of. It goes wherever that is listed."""
    source: Entry | None = None
    """What another channel says of the file that it is made from."""
    wave: int | None = None
    """In a release, links are added in rising order of this, once all its files are live."""


class Yank(_Links, frozen=True):
    """Every link to the file is yanked."""

    reason: str


class Drop(_Links, frozen=True):
    """The links go, once the file is gone or is about to be."""

    is_retired: bool = False
    """Whether retention removes it, and so never reads it."""


class Restore(_Links, frozen=True):
    """The links get back what an earlier run changed, and keep whatever else has changed since."""

    state: FileState
    relists: bool = False
    """Whether that run added or dropped links."""
    yanks: bool = False
    """Whether it set their yanks."""
    wave: int | None = None


Links = Correct | AsFound | Add | Yank | Drop | Restore


@dataclass(frozen=True)
class Wrote:
    """The bytes that a run has written, or brought back."""

    sha256: str
    metadata: bytes | None = None
    """Their METADATA, if it is known without reading the wheel."""
    is_new: bool = False
    """Whether they differ from those that they replace, or were made from."""
    python_changed: bool = False
    had_sidecar: bool | None = None
    """For a rollback: whether the wheel that comes back had one."""
    record: bytes | None = None
    """Their provenance record."""


@dataclass(frozen=True)
class Goal:
    """What should be true of one file. Its sidecars and links follow whatever bytes are live."""

    location: Location
    pages: PageSet
    links: Links = field(default_factory=Correct)
    before: FileState = field(default_factory=FileState)
    wrote: Wrote | None = None
    removed: bool = False
    kept_in: tuple[str, ...] = ()
    """The mirrors that keep a removed file."""
    unlisted: bool = False
    """Whether its links are to go now, ahead of its removal."""
    reach: Reach | None = None

    @property
    def sha256(self) -> str | None:
        return self.wrote.sha256 if self.wrote else None

    @property
    def generates(self) -> bool:
        return isinstance(self.links, AsFound) and self.links.generates

    def takes_over(self, page: str) -> bool:
        """Whether that page or list is to be generated. Another channel's may link to the file."""
        return self.generates and (page in self.pages.of_channel or page in self.pages.lists)

    @property
    def is_retired(self) -> bool:
        return isinstance(self.links, Drop) and self.links.is_retired

    @property
    def wave(self) -> int | None:
        return self.links.wave if isinstance(self.links, Add | Restore) else None

    @property
    def restored(self) -> FileState | None:
        """What its links come back from: in a rollback, or if its removal fails."""
        if self.removed:
            return self.before
        return self.links.state if isinstance(self.links, Restore) else None

    @property
    def relists(self) -> bool:
        """Whether links are added and dropped with the file, and not just corrected."""
        return self.removed or changes_listing(self.links)


def changes_listing(links: Links) -> bool:
    """Whether it adds or drops links."""
    if isinstance(links, AsFound):
        return bool(links.lacking)
    return isinstance(links, Add | Drop) or (isinstance(links, Restore) and links.relists)


def sets_yanks(links: Links) -> bool:
    """Whether it decides which links are yanked."""
    return isinstance(links, Yank) or (isinstance(links, Restore) and links.yanks)
