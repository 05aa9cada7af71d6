"""The files of one project that `check` looks at, each with what should be true of it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product

from wheelmend.audit.findings import Severity
from wheelmend.index.goal import AsFound, Form, Goal, PageSet
from wheelmend.index.name_list import Mention
from wheelmend.index.page import PageError
from wheelmend.index.project import PagePlace, Project
from wheelmend.index.read import Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.state import Linked
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.check.listed import ListedReader
from wheelmend.operations.check.pins import Needed
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.used_names import yank_of
from wheelmend.site.channel import Location
from wheelmend.site.file_name import file_name, wheel_name
from wheelmend.site.patterns import is_plain_key
from wheelmend.transaction.history import History
from wheelmend.wheel.variant import TOP_LEVEL

_LOOKS_LIKE_A_FILE = re.compile(r"\.(?!html?$)\w+$")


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
        self.unnamed: set[str] = set()
        """The files of the site whose names tell no project and version."""
        for page in self.project.each_page():
            for link in page.by_project.get(self.name, ()):
                if link.key:
                    self.links.setdefault(link.key, []).append((page, link))
            others = (link.entry.filename for link in page.by_project.get("", ()) if link.key)
            self.unnamed.update(filter(_LOOKS_LIKE_A_FILE.search, others))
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

    def _keys(self) -> list[str]:
        wheels = (key for key in self.held if key.endswith(".whl") and is_plain_key(key))
        return sorted({*self.links, *filter(self._is_ours, wheels)})

    def _variants(self, key: str) -> list[str]:
        listing = {self.project.places[page.key][0].variant for page, _ in self.links.get(key, ())}
        if self._channel.has_variant_folders and self._is_ours(key):
            own = self._channel.variant_at(key) or TOP_LEVEL
            is_everywhere = own == TOP_LEVEL and self._channel.settings.top_level_everywhere
            return [own, *(() if is_everywhere else sorted(listing - {own, TOP_LEVEL}))]
        name = wheel_name(key)
        if name and not listing and (labelled := self._channel.variant_named_by(name)):
            return [labelled]
        return sorted(listing - {TOP_LEVEL}) or [TOP_LEVEL]

    def selected(self) -> list[Subject]:
        """Of the files with a link, and the wheels in the channel's folders."""
        found = []
        for key in self._keys():
            if not (name := file_name(key)):
                self.unnamed.add(key.rpartition("/")[2])
            elif name.kind != "signature":
                at = Location(self._channel.name, TOP_LEVEL, key)
                if variants := [v for v in self._variants(key) if self._scope.selecting(at, v)]:
                    found.append(self._subject(key, variants))
        return found

    def _subject(self, key: str, variants: list[str]) -> Subject:
        channel, links = self._channel, self.links.get(key, [])
        holder = self._scope.site.holder_of(key, channel)
        at = Location(holder.name, variants[0], key)
        is_ours = holder is channel and at.is_wheel
        lacking = self.project.lacking(channel, at, variants, links) if is_ours else ()
        new_pages = self._new_pages(at, links)
        lacking = tuple(dict.fromkeys((*lacking, *new_pages)))
        keys = self.project.with_twins([*(page.key for page, _ in links), *lacking])
        own = [k for k in channel.own_pages(at.variant, **at.placeholders) if k in keys]
        shared = tuple(each for each in keys if each not in own)
        pages = PageSet(
            tuple(own),
            shared,
            (),
            self._mentions(key, keys),
            Form.of(channel),
            tuple(filter(channel.is_flat, keys)),
        )
        yanked = yank_of(self._history, at) if new_pages else None
        found = AsFound(lacking, uploaded=self._upload_time(key, links), yanked=yanked)
        return Subject(at, tuple(variants), links, Goal(at, pages, found), new_pages)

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
        if not any(page.has_upload_times and not link.entry.upload_time for page, link in links):
            return ""
        stamp = self._reader.stamp(key) if isinstance(self._reader, ListedReader) else None
        stored = datetime.fromtimestamp(stamp[1], UTC) if stamp else datetime.now(UTC)
        told = (link.entry.upload_time for _, link in links)
        return next(filter(None, told), f"{stored:%Y-%m-%dT%H:%M:%S.%f}Z")

    def _mentions(self, key: str, page_keys: list[str]) -> tuple[Mention, ...]:
        """A page's first file stands for it on the lists, as does one that is gone."""
        if not isinstance(self._reader, StoreReader):
            return ()
        keys = [each for each in page_keys if each not in self._mentioned or key not in self.held]
        self._mentioned.update(keys)
        return tuple(m for each in keys for m in self._reader.mentions(self._channel, each))
