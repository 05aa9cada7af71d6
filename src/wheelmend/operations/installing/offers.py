"""A channel as installers see it: as it is, or as a plan would leave it."""

import threading
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urljoin, urlsplit

from wheelmend.errors import BadWheelError, NoMatchError, WheelmendError
from wheelmend.index.entry import Entry, requires_python_of
from wheelmend.index.goal import Add, Yank
from wheelmend.index.links import installers_url, page_url
from wheelmend.index.name_list import NameList, mentions_of
from wheelmend.index.page import Link, Page, PageError
from wheelmend.index.read import Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.installers.question import Candidate, Gap, GapError, Kind, essentials
from wheelmend.site.channel import Channel, Location
from wheelmend.site.file_name import file_name
from wheelmend.store import http
from wheelmend.store.base import ArchivedError
from wheelmend.threads import DIRECTORIES_AT_ONCE, Once
from wheelmend.transaction.changes import Change
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.source import Source
from wheelmend.wheel.variant import TOP_LEVEL
from wheelmend.wheel.wheel import Wheel

_few_wheels_open = threading.Semaphore(DIRECTORIES_AT_ONCE)


@dataclass(frozen=True)
class Draft:
    """What a plan would change, and what is known without reading."""

    changes: Sequence[Change] = ()
    metadata: Mapping[str, bytes] = field(default_factory=dict)
    """By key: each wheel's essential fields, as they will be."""
    asked_for: Container[str] = ()
    """The keys of the files whose URLs are judged elsewhere."""


class Offers:
    """Each page and each file's metadata is read once. Any thread may call any method."""

    def __init__(self, reader: Reader, channel: Channel, draft: Draft, *, keep: bool) -> None:
        """`keep` is whether the reader may keep the pages. A whole channel has too many."""
        self.reader, self.channel, self._draft, self._keep = reader, channel, draft, keep
        self._changes = {each.key: each for each in draft.changes}
        self._once = Once()
        self._silent_hosts: set[str] = set()
        self._hosts_without_head: set[str] = set()

    def index_of(self, variant: str) -> "VariantIndex":
        """Where variants have no pages of their own, they share one index."""
        return VariantIndex(self, variant if self.channel.has_variant_pages else TOP_LEVEL)

    def page_keys(self, variant: str, project: str) -> list[str]:
        keys = self.channel.own_pages(variant, project=project)
        if any(each.has("version") for each in self.channel.pages):
            found = self.reader.page_keys(self.channel, project, [variant], ())
            keys += [key for key, its in found.items() if its == variant and key not in keys]
        return keys

    def files(self, variant: str, project: str) -> Sequence[Candidate]:
        return self._once((variant, project), lambda: self._read_files(variant, project))

    def _read_files(self, variant: str, project: str) -> list[Candidate]:
        reader, keys, found = self.reader, self.page_keys(variant, project), dict[str, Candidate]()
        for key in reversed(keys):  # Of a page's encodings, the first counts.
            read = reader.stored if self._keep or self.channel.is_flat(key) else reader.page_now
            if held := read(key, reader.primary):
                links = held.page.by_project.get(project, ())
                found |= {each.filename: each for each in self._as_drafted(held.page, links)}
        for change in self._joining(keys, project):
            found.setdefault(change.location.filename, self._new(change))
        return [each for each in found.values() if _is_installable(each.filename)]

    def _joining(self, page_keys: list[str], project: str) -> Iterator[Change]:
        for change in self._draft.changes:
            if isinstance(change.links, Add) and change.location.file.project == project:
                joins = (*(change.pages.own if change.pages else ()), *change.links.join)
                yield from [change] * (not set(page_keys).isdisjoint(joins))

    def _as_drafted(self, page: Page, links: Sequence[Link]) -> Iterator[Candidate]:
        base = urljoin(page_url(self.reader.site.public_url, page.key), page.base)
        for link in links:
            entry, change = link.entry, self._changes.get(link.file_key or "")
            yanked, python = entry.yanked, entry.requires_python
            if change and isinstance(change.links, Yank):
                yanked = change.links.reason
            if self.channel.is_flat(page.key):  # With --find-links, uv knows no yanks.
                yanked = None
            if change and change.writes_primary and change.key in self._draft.metadata:
                python = python and requires_python_of(self._draft.metadata[change.key])
            if not (change and change.removes):
                url = entry.url
                with suppress(ValueError):
                    url = urljoin(base, url)
                has_sidecar = bool(entry.metadata_hashes)
                yield Candidate(
                    entry.filename,
                    python,
                    yanked,
                    link.key,
                    url,
                    has_sidecar,
                    page.key,
                    link.file_key,
                )

    def _new(self, change: Change) -> Candidate:
        assert isinstance(change.links, Add)
        at, told = change.location, change.links.source or Entry("", "")
        python, has_sidecar = told.requires_python, bool(told.metadata_hashes)
        if at.is_elsewhere:
            return Candidate(
                at.filename, python, told.yanked, None, told.url, has_sidecar, "", at.key
            )
        if python and change.key in self._draft.metadata:  # A recipe may change it.
            python = requires_python_of(self._draft.metadata[change.key])
        return Candidate(at.filename, python, told.yanked, at.key, file_key=at.key)

    def metadata(self, file: Candidate) -> bytes:
        """Raises GapError."""

        def read() -> bytes | GapError:
            try:
                return essentials(self._read_metadata(file))
            except GapError as gap:
                return gap
            except (BadWheelError, NoMatchError, ArchivedError) as error:
                return GapError(Kind.BROKEN, _clause(file, f"can't be had: {error.cause}"))

        if (known := self._draft.metadata.get(file.key or "")) is not None:
            return known
        if isinstance(found := self._once(file.key or file.url, read), GapError):
            raise GapError(*found.gap)
        return found

    def metadata_of_listed(self, at: Location) -> bytes:
        """Raises GapError. It reads no page for what is known already."""
        known = self._draft.metadata.get(at.key)
        return self.index_of(at.variant).metadata_at(at) if known is None else known

    def require_served(self, file: Candidate) -> None:
        """Raises GapError if its link, or the sidecar that this announces, gives a refusal."""
        is_judged = file.key in self._changes or file.key in self._draft.asked_for
        if not is_judged and (gap := self._once(("served", file.url), lambda: self._refusal(file))):
            raise GapError(*gap)

    def _refusal(self, file: Candidate) -> Gap | None:
        reader, public_url = self.reader, self.reader.site.public_url
        if file.key and not public_url:
            is_lost = file.has_sidecar and not reader.get(f"{file.key}.metadata", reader.primary)
            return Gap(Kind.BROKEN, _clause(file, "has lost its sidecar")) if is_lost else None
        unreached = Gap(Kind.UNSEEN, f"{(host := _host_of(file.url))} can't be reached")
        if host in self._silent_hosts | self._hosts_without_head:
            return None if file.key else unreached
        try:
            for url in (file.url, *[_sidecar_url(file)] * file.has_sidecar):
                http.require_served(url, is_foreign=file.key is None)
        except NoMatchError as error:
            # Users may have credentials for another host, or for a site that shows us no page.
            if isinstance(error, http.ForbiddenError) and not self._is_public(file):
                return Gap(Kind.UNSEEN, f"{host} forbids {file.filename}")
            return Gap(Kind.BROKEN, _clause(file, f"can't be had: {error.cause}"))
        except WheelmendError:
            self._hosts_without_head.add(host)
            return None if file.key else unreached
        return None

    def _is_public(self, file: Candidate) -> bool:
        """Whether it is a file of this site, on a page that anyone may read."""
        with suppress(WheelmendError):
            url = installers_url(self.reader.site.public_url, file.page)
            return bool(file.key and http.start_of_page(url))
        return False

    def _read_metadata(self, file: Candidate) -> bytes:
        if file.key is None:
            return self._from_elsewhere(file)
        if not isinstance(self.reader, StoreReader):
            return self._over_http(file, is_foreign=False)
        primary = self.reader.site.primary
        if not (live := primary.head(file.key)):
            raise GapError(Kind.BROKEN, _clause(file, f"is not at {file.key}"))
        if live.is_archived:
            raise ArchivedError(file.key)
        sidecar = primary.get(f"{file.key}.metadata") if file.has_sidecar else None
        return sidecar.data if sidecar else _metadata_in(primary.open(live), file)

    def _from_elsewhere(self, file: Candidate) -> bytes:
        if not (host := _host_of(file.url)):
            raise GapError(Kind.UNSEEN, f"the link to {file.filename} is not HTTP or HTTPS")
        if host not in self._silent_hosts:
            try:
                return self._over_http(file, is_foreign=True)
            except http.ForbiddenError:  # Users may have credentials for that host.
                raise GapError(Kind.UNSEEN, f"{host} forbids {file.filename}") from None
            except (BadWheelError, NoMatchError):
                raise
            except WheelmendError:
                self._silent_hosts.add(host)
        raise GapError(Kind.UNSEEN, f"{host} can't be reached")

    def _over_http(self, file: Candidate, *, is_foreign: bool) -> bytes:
        if file.has_sidecar:
            return http.document(_sidecar_url(file), is_foreign=is_foreign).data
        source = http.open_url(file.url, self.reader.site.work_dir, is_foreign=is_foreign)
        return _metadata_in(source, file)

    def stores_lacking(self, variant: str, project: str) -> list[str]:
        """The stores that lack the project's page, while another has it."""
        reader = self.reader
        is_written = any(self._joining(self.page_keys(variant, project), project))
        if is_written or not isinstance(reader, StoreReader):
            return []

        def look() -> list[str]:
            for key in self.page_keys(variant, project)[:1]:
                stores = reader.site.stores
                lacking = [each for each in stores if not each.head(key)]
                if len(lacking) < len(stores):
                    unserved = (s for s in lacking if s is stores[0] or not s.reads_through(key))
                    return [each.name for each in unserved]
            return []

        return self._once(("stores", variant, project), look)

    def is_on_the_list(self, variant: str, project: str) -> bool:
        """Whether the variant's list of projects names it."""
        for key in self.page_keys(variant, project)[:1]:
            for mention in list(mentions_of(self.channel, key))[:1]:
                with suppress(PageError):
                    held = self.reader.stored(mention.page, self.reader.primary, is_list=True)
                    page = held.page if held else None
                    return isinstance(page, NameList) and bool(page.links_named(mention.name))
        return False


@dataclass(frozen=True)
class VariantIndex:
    """One variant's part of the offers."""

    offers: Offers
    variant: str

    def files(self, project: str) -> Sequence[Candidate]:
        return self.offers.files(self.variant, project)

    def metadata(self, file: Candidate) -> bytes:
        return self.offers.metadata(file)

    def require_served(self, file: Candidate) -> None:
        self.offers.require_served(file)

    def metadata_at(self, at: Location) -> bytes:
        """Raises GapError, also if the wheel is not listed."""
        for file in (each for each in self.files(at.file.project) if each.file_key == at.key):
            return self.metadata(file)
        raise GapError(Kind.UNSEEN, f"no page of its variant lists {at.filename}")


def _host_of(url: str) -> str:
    """Empty unless the URL is HTTP or HTTPS."""
    with suppress(ValueError):
        scheme, host, *_ = urlsplit(url)
        return host.rpartition("@")[2] if scheme in ("http", "https") else ""
    return ""


def _sidecar_url(file: Candidate) -> str:
    path, mark, query = file.url.partition("?")
    return f"{path}.metadata{mark}{query}"


def _is_installable(filename: str) -> bool:
    name = file_name(filename)
    return name is not None and name.kind in ("wheel", "sdist")


def _clause(file: Candidate, problem: str) -> str:
    """It names the project by itself too, by which the chain to it is found."""
    name = (
        WheelName.parse(file.filename)
        if file.filename.endswith(".whl")
        else file_name(file.filename)
    )
    assert name is not None
    return f"The wheel of {name.project} {name.version} {problem.removesuffix('.')}"


def _metadata_in(source: Source, file: Candidate) -> bytes:
    with _few_wheels_open:
        return Wheel(source, WheelName.parse(file.filename)).core_metadata()
