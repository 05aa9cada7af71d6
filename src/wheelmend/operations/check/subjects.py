"""The files of one project that `check` looks at, each with what should be true of it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product

from wheelmend.audit.findings import Severity
from wheelmend.index import page_sets
from wheelmend.index.entry import as_upload_time
from wheelmend.index.goal import AsFound, Form, Goal, PageSet
from wheelmend.index.name_list import Mention, mentions_of
from wheelmend.index.page import PageError
from wheelmend.index.project import PagePlace, Project
from wheelmend.index.read import Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.state import Linked
from wheelmend.index.want_form import LIKE_A_FILE
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.check.listed import ListedReader
from wheelmend.operations.check.pins import Needed
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.used_names import unlisting_of, yank_of
from wheelmend.site.channel import Location, is_url_key
from wheelmend.site.file_name import file_name, wheel_name
from wheelmend.site.patterns import is_plain_key
from wheelmend.transaction.history import History
from wheelmend.wheel.variant import TOP_LEVEL


@dataclass(frozen=True, slots=True)
class Subject:
    """One file to check."""

    location: Location
    variants: tuple[str, ...]
    """Where variants have no folders of their own, a wheel can be in several."""
    links: Linked
    goal: Goal
    new_pages: Mapping[str, tuple[str, str]]
    """The pages that are to list it for a reason of their own: a check, and words that say why."""

    @property
    def is_offered(self) -> bool:
        return any(link.entry.yanked is None for _, link in self.links)


def pages_of(scope: Scope, reader: Reader, name: str, folders: Iterable[str] = ()) -> Project:
    """The project's pages on the channel. They are large, so the reader keeps only flat ones."""
    channel, places = scope.channel, {}
    found = reader.page_keys(channel, name, scope.named_variants, scope.versions)
    for pattern, folder, variant in product(channel.pages, folders, {TOP_LEVEL, *found.values()}):
        if pattern.has("folder") and (
            key := pattern.fill(variant=variant, project=name, folder=folder)
        ):
            found.setdefault(key, variant)
    for key, variant in found.items():
        if variant == TOP_LEVEL or scope.has_variant(variant) or not channel.has_variant_folders:
            places[key] = [PagePlace(channel, variant)]
    project = reader.read(places, keep=False)
    for (_, key), error in project.unreadable.items():
        if not isinstance(error, PageError):
            raise error
        project.pages.pop(key, None)
    return project


def all_projects(scope: Scope, reader: Reader, history: History) -> tuple[set[str], list[Finding]]:
    """The channel's projects, and a finding for each flat page that can't be read."""
    flat = Subjects(scope, reader, history, "")
    listed = {name for page in flat.project.each_page() for name in page.by_project}
    own = reader.all_projects(scope.channel, scope.named_variants)
    return (own | listed) - {""}, flat.unreadable()


class Subjects:
    """Reads one project. Few are held at once."""

    def __init__(
        self,
        scope: Scope,
        reader: Reader,
        history: History,
        name: str,
        needed: Needed | None = None,
    ) -> None:
        self._history, self._needed = history, needed or {}
        self._scope, self._channel, self._reader, self.name = scope, scope.channel, reader, name
        self.misplaced: dict[str, str] = {}
        """By the key of a page under another spelling: where installers look for it."""
        self._mentioned: set[str] = set()
        self.unlisted: dict[str, str] = {}
        """By key: the run that took the links of a file which `index` would otherwise list."""
        self._read(())
        if any(pattern.has("folder") for pattern in self._channel.pages):
            self._read({key.rpartition("/")[0] for key in self._keys()})
        for key in self.project.pages if name else ():
            if (proper := self._normalized(key)) != key:
                self.misplaced[key] = proper

    def _normalized(self, key: str) -> str:
        for pattern in self._channel.pages:
            if (values := pattern.match(key)) and "project" in values:
                return pattern.fill(**values | {"project": self.name}) or key
        return key

    def _read(self, folders: Iterable[str]) -> None:
        self.project = pages_of(self._scope, self._reader, self.name, folders)
        self.links: dict[str, Linked] = {}
        """By the key that they lead to."""
        self.elsewhere: dict[str, Linked] = {}
        """The same, for the files on other hosts."""
        self.unnamed: set[str] = set()
        """The files of the site whose names tell no project and version."""
        for page in self.project.each_page():
            for link in page.by_project.get(self.name, ()):
                if key := link.file_key:
                    (self.links if link.key else self.elsewhere).setdefault(key, []).append(
                        (page, link)
                    )
            others = (link.entry.filename for link in page.by_project.get("", ()) if link.key)
            self.unnamed.update(filter(LIKE_A_FILE.search, others))
        self.held = self._reader.held(self.name, self.links)
        """The keys of its files in the stores, and of those that only a sidecar is left of."""

    def unreadable(self) -> list[Finding]:
        return [
            Finding("page-unreadable", Severity.ERROR, self._reader.url(*at), error.cause, at[1:])
            for at, error in self.project.unreadable.items()
        ]

    def _is_ours(self, key: str) -> bool:
        """Whether a wheel that has no link here can only be this channel's."""
        channel, channels = self._channel, self._scope.site.channels.values()
        if channel.wheels is None:
            return len(channels) == 1 and not channel.has_variants
        is_shared = sum(each.wheels == channel.wheels for each in channels) > 1
        return not is_shared and self._scope.site.channel_at(key) is channel

    def _keys(self, *, of_any_kind: bool = False) -> list[str]:
        stored = (k for k in self.held if (of_any_kind or k.endswith(".whl")) and is_plain_key(k))
        return sorted({*self.links, *filter(self._is_ours, stored)})

    def _links_to(self, key: str) -> Linked:
        return self.links.get(key) or self.elsewhere.get(key, [])

    def _variants(self, key: str) -> list[str]:
        listing = {self.project.places[page.key][0].variant for page, _ in self._links_to(key)}
        if self._channel.has_variant_folders and key not in self.elsewhere and self._is_ours(key):
            own = self._channel.variant_at(key) or TOP_LEVEL
            is_everywhere = own == TOP_LEVEL and self._channel.settings.top_level_everywhere
            return [own, *(() if is_everywhere else sorted(listing - {own, TOP_LEVEL}))]
        name = wheel_name(key)
        if name and not listing and (labelled := self._channel.variant_named_by(name)):
            return [labelled]
        return sorted(listing - {TOP_LEVEL}) or [TOP_LEVEL]

    def files(self, *, of_any_kind: bool) -> Iterator[tuple[Location, tuple[str, ...], Linked]]:
        """The selected ones of the files with a link, and of the wheels in the channel's folders.

        `of_any_kind` adds the other files in those folders. Each comes with its variants.
        """
        names = {key.rpartition("/")[2] for key in self.held}
        elsewhere = (key for key in self.elsewhere if key.rpartition("/")[2] not in names)
        for key in (*self._keys(of_any_kind=of_any_kind), *sorted(elsewhere)):
            if not (name := file_name(key)):
                self.unnamed.update([key.rpartition("/")[2]] * (key not in self.elsewhere))
            elif name.kind != "signature":
                at = Location(self._channel.name, TOP_LEVEL, key)
                if variants := [v for v in self._variants(key) if self._scope.selecting(at, v)]:
                    holder = self._scope.site.holder_of(key, self._channel)
                    yield Location(holder.name, variants[0], key), (*variants,), self._links_to(key)

    def selected(self) -> list[Subject]:
        return [self._subject(*each) for each in self.files(of_any_kind=self._scope.generates)]

    def _subject(self, at: Location, variants: tuple[str, ...], links: Linked) -> Subject:
        channel, generates = self._channel, self._scope.generates
        new_pages = self._new_pages(at, links)
        lacking = tuple(dict.fromkeys((*self._lacking(at, variants, links), *new_pages)))
        keys = self.project.with_twins([*(page.key for page, _ in links), *lacking])
        own = [k for k in channel.own_pages(at.variant, **at.placeholders) if k in keys]
        shared = tuple(each for each in keys if each not in own)
        pages = PageSet(
            tuple(own),
            shared,
            (),
            self._mentions(at, keys),
            Form.of(channel),
            tuple(filter(channel.is_flat, keys)),
        )
        yanked = yank_of(self._history, at) if new_pages or (generates and lacking) else None
        uploaded = self._upload_time(at.key, links)
        found = AsFound(lacking, uploaded=uploaded, yanked=yanked, generates=generates)
        return Subject(at, variants, links, Goal(at, pages, found), new_pages)

    def _lacking(self, at: Location, variants: tuple[str, ...], links: Linked) -> tuple[str, ...]:
        """The pages that are to list it too."""
        channel, project = self._channel, self.project
        if not self._scope.generates:
            is_ours = at.channel == channel.name and at.is_wheel and not at.is_elsewhere
            return project.lacking(channel, at, variants, links) if is_ours else ()
        if not links and (event := unlisting_of(self._history, at)):
            self.unlisted[at.key] = event.run
            return ()
        listing, wanted = {page.key for page, _ in links}, list[str]()
        for place in (Location(channel.name, each, at.key) for each in variants):
            own = channel.own_pages(place.variant, **at.placeholders)
            wanted += own if at.is_elsewhere else page_sets.possible_pages(self._reader, place)
        lacking = tuple(k for k in wanted if k not in listing and not self._has_namesake(k, at))
        if wanted and not (links or lacking):
            self._scope.site.reporter.warn(
                f"{at.key} is not listed, since {wanted[0]} links to another file of that name, "
                "which installers get. `wheelmend publish` puts a copy in the place of a link."
            )
        return lacking

    def _has_namesake(self, page_key: str, at: Location) -> bool:
        """Where each variant has its folder, a page may list one name once for each."""
        copies = (each.page for each in self.project.pages.get(page_key, {}).values())
        others = (link.key for page in copies for link in page.links_called(at))
        return any(
            at.is_elsewhere or not key or self._channel.variant_at(key) in (None, at.variant)
            for key in others
        )

    def _new_pages(self, at: Location, links: Linked) -> dict[str, tuple[str, str]]:
        found = {}
        listing = {page.key for page, _ in links}
        for old in sorted(listing & self.misplaced.keys()):
            if (proper := self.misplaced[old]) not in listing:
                why = f"lacks {at.filename}" if proper in self.project.pages else "is missing"
                why += f". Installers look for {self.name} there, and not at {old}"
                found[proper] = "page-misplaced", why
        for variant, user in self._needed.get(at.key, {}).items():
            why = f"does not list {at.filename}, which is in the store, and which {user} pins"
            keys = self._channel.own_pages(variant, **at.placeholders)
            for key in [each for each in keys if each in self.project.pages] or keys[:1]:
                found[key] = "dependency-unlisted", why
        return found

    def _upload_time(self, key: str, links: Linked) -> str:
        """For a link that lacks one on a page that has them: another link's, or the store's."""
        generates = self._scope.generates
        lacks = (page.has_upload_times and not link.entry.upload_time for page, link in links)
        if is_url_key(key) or not (generates or any(lacks)):
            return ""
        stamp = self._reader.stamp(key) if isinstance(self._reader, ListedReader) else None
        stored = datetime.fromtimestamp(stamp[1], UTC) if stamp else datetime.now(UTC)
        told = (link.entry.upload_time for _, link in links if not generates)
        return next(filter(None, told), as_upload_time(stored))

    def _mentions(self, at: Location, page_keys: list[str]) -> tuple[Mention, ...]:
        """A page's first file stands for it on the lists, as does one that is gone."""
        if not isinstance(self._reader, StoreReader):
            return ()
        is_gone = at.key not in self.held and not at.is_elsewhere
        keys = [each for each in page_keys if each not in self._mentioned or is_gone]
        self._mentioned.update(each for each in keys if each in self.project.pages)
        if self._channel.settings.generate:
            return tuple(m for each in keys for m in mentions_of(self._channel, each))
        return tuple(
            m for each in keys for m in page_sets.mentions(self._reader, self._channel, each)
        )
