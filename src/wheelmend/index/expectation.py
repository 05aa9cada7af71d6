"""Where a wheel is listed, and what the index should therefore hold for it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from wheelmend.index.entry import Entry
from wheelmend.index.page import Link, Page
from wheelmend.site.channel import Location
from wheelmend.store.traits import Traits

Reach = Literal["required", "wanted"]
"""Whether it is an error or a warning if installers always take another file than this one."""


class Mention(Struct, frozen=True):
    """A project's or a variant's name on the list above its page."""

    page: str
    name: str
    below: str
    """The page that the name leads to. It is listed for as long as that exists."""


class EmptiedPage(Struct, frozen=True):
    """One store's copy of a page that a run deletes with its last link."""

    data: bytes
    """The page without its links."""
    traits: Traits


class PageSet(Struct, frozen=True):
    """The pages that can list one wheel, and the form of their links. Run records keep it."""

    own: tuple[str, ...]
    """Those that its variant's users install from. A new wheel's are made if they are missing."""
    shared: tuple[str, ...] = ()
    """Further pages that a new wheel is added to, if they exist."""
    others: tuple[str, ...] = ()
    """Pages that may link to it too. A renamed wheel is added to those that list its original."""
    hashes: bool | None = None
    """This and the next three are the channel's settings of the same name."""
    sidecars: bool = False
    links_from_root: bool = False
    cache_control: str = ""
    hashed: tuple[str, ...] = ()
    """Where `hashes` is unset: the pages on which a link needs one, as its neighbours have."""
    empty: tuple[str, ...] = ()
    """Those that existed with no link before the run, and so stay when its links go."""
    states_python: bool = False
    """Whether a new link has requires-python even if the one beside it does not."""
    above: tuple[Mention, ...] = ()
    wave: int | None = None
    """In a release, links are added in rising order of this, once all its wheels are live."""
    spellings: dict[str, tuple[bytes, ...]] = {}
    """By page: the wheel's links as they were written before the run, for its rollback."""
    emptied: dict[str, dict[str, EmptiedPage]] = {}
    """By page, then by store: what a rollback starts from, if the run deletes the page."""

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.own, *self.shared, *self.others)))

    def with_spellings(self, links: Iterable[tuple[Page, Link]]) -> Self:
        """Also remembers how these links are written."""
        spellings = dict(self.spellings)
        for page, link in links:
            known = (page.spelling(link), *spellings.get(page.key, ()))
            spellings[page.key] = tuple(dict.fromkeys(known))
        return replace(self, spellings=spellings)


class Yank(Struct, frozen=True):
    """Sets what every entry of a wheel says about a yank."""

    reason: str | None
    """None takes the yank away."""
    by_page: dict[str, str | None] = {}
    """For a rollback: what each page said before, in place of `reason`."""

    def on(self, page_key: str) -> str | None:
        return self.by_page.get(page_key, self.reason)


class IndexState(Struct, frozen=True):
    """Some of a wheel's entries and sidecars, as each store had them. Run records keep it."""

    etag: str | None
    """Of the primary's wheel at the time. None if there was none."""
    entries: dict[str, dict[str, tuple[Entry, ...]]]
    """By store, then by page."""
    sidecars: dict[str, bytes | None]
    """By store. None where there was none."""


@dataclass(frozen=True)
class Expectation:
    """What should be true of one wheel. Its sidecars and links follow whatever bytes are live."""

    location: Location
    pages: PageSet
    sha256: str | None = None
    """The hash that a run wrote, or brought back."""
    metadata: bytes | None = None
    """The METADATA of the wheel with that hash, if it is known without reading the wheel."""
    removed: bool = False
    kept_in: tuple[str, ...] = ()
    """The mirrors that keep a removed wheel."""
    unlisted: bool = False
    """Whether its links are to go now, ahead of its removal."""
    owns_links: bool = False
    """Whether links are added and removed with the wheel, and not just corrected."""
    original_key: str | None = None
    """The wheel that it was made from, whose links its own are to be like."""
    python_changed: bool = False
    """Whether the run changed its Requires-Python."""
    reach: Reach | None = None
    yank: Yank | None = None
    """None leaves each entry as it is."""
    had_sidecar: bool | None = None
    """For a rollback: whether the wheel that comes back had one."""
    restored: dict[str, Entry] = field(default_factory=dict)
    """For a rollback, or a removal that fails: the entries that the wheel had, by page."""
    index_state: IndexState | None = None
    """For the rollback of `check --fix`: what is put back, while the wheel is the same."""
