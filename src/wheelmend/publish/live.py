"""What the stores hold right now, and what their links should therefore say."""

import base64
import hashlib
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from wheelmend.errors import BadWheelError, VerificationError
from wheelmend.index import layout
from wheelmend.index.layout import Place
from wheelmend.index.page import Link, Page
from wheelmend.publish.catalog import BucketCatalog
from wheelmend.publish.records import Item, Receipt
from wheelmend.publish.request import require_published_hash
from wheelmend.publish.site import Site
from wheelmend.store.bucket import Bucket
from wheelmend.store.config import MIRROR, PRIMARY
from wheelmend.store.objects import Stored
from wheelmend.threads import in_parallel
from wheelmend.wheel.source import sha256_of
from wheelmend.wheel.status import Status
from wheelmend.wheel.wheel import Wheel

# A directory, or a read-ahead, takes tens of megabytes.
_WHEELS_OPEN = 2
_few_wheels_open = threading.Semaphore(_WHEELS_OPEN)


@dataclass(frozen=True)
class Target:
    """A wheel whose sidecars and links are looked after, and what a run expects of it."""

    place: Place
    owns_links: bool = False
    sha256: str | None = None
    metadata: bytes | None = None
    removed: bool = False
    wants_sidecar: bool = True


def targets_of(receipts: Iterable[tuple[Item, Receipt | None]]) -> list[Target]:
    targets = []
    for item, receipt in receipts:
        if item.status == Status.NOT_APPLICABLE:
            continue
        original = item.original
        targets.append(
            Target(
                item.place,
                item.owns_links,
                receipt.sha256 if receipt else original.sha256 if original else None,
                base64.b64decode(receipt.metadata) if receipt else None,
                removed=original is not None and original.sha256 is None,
                wants_sidecar=original is None or original.had_sidecar,
            )
        )
    return targets


@dataclass(frozen=True)
class Copy:
    """One wheel in one store."""

    stored: Stored | None
    sidecar: tuple[bytes, Stored] | None
    sha256: str | None = None
    metadata: bytes | None = None
    """None where the wheel is absent or can't be read."""


Copies = dict[str, Copy]


def serving(copies: Copies, page_store: str, host: str) -> Copy | None:
    """The copy that a link leads to. A relative link stays in the store of its page.

    None where that is the mirror, and the mirror is left alone.
    """
    store = MIRROR if host == layout.MIRROR_HOST else PRIMARY if host else page_store
    return copies.get(store)


def link_faults(link: Link, place: Place, copy: Copy, sidecar: bytes | None) -> list[str]:
    faults = []
    # Nightly links have no fragment, and manage_v2 writes none without a published checksum.
    needs_fragment = place.channel != "nightly" and copy.stored and copy.stored.sha256
    if link.sha256 != copy.sha256 and (link.sha256 is not None or needs_fragment):
        faults.append(f"has #sha256={link.sha256 or '(none)'}, not {copy.sha256}")
    wanted = None if sidecar is None else hashlib.sha256(sidecar).hexdigest()
    if wanted is None and link.metadata_sha256:
        faults.append("announces a sidecar that does not exist")
    elif wrong := set(link.metadata_sha256) - {wanted, None}:
        faults.append(f"has the metadata hash {wrong.pop()}, not {wanted}")
    return faults


@dataclass(frozen=True)
class PageSet:
    """One page in every store that has it, and the targets that belong on it."""

    key: str
    targets: list[Target]
    copies: dict[str, tuple[Page, Stored]]

    def lists(self, target: Target) -> bool:
        return any(page.links_to(target.place.key) for page, _ in self.copies.values())


class Observer:
    def __init__(self, site: Site, targets: Sequence[Target]) -> None:
        self._site, self._targets = site, targets
        self._metadata = {each.sha256: each.metadata for each in targets if each.metadata}
        self._hashes: dict[tuple[str, str, str], str] = {}

    def pages(self) -> list[PageSet]:
        belonging: dict[str, list[Target]] = {}
        for target in self._targets:
            for key in self._page_keys(target.place):
                belonging.setdefault(key, []).append(target)
        wanted = [(key, store) for key in belonging for store in self._site.stores]
        sets = {key: PageSet(key, targets, {}) for key, targets in belonging.items()}
        answers = in_parallel(lambda each: each[1].get(each[0]), wanted)
        for (key, store), found in zip(wanted, answers, strict=True):
            if found:
                sets[key].copies[store.store] = (Page(key, found[0]), found[1])
        return list(sets.values())

    def _page_keys(self, place: Place) -> list[str]:
        """The top-level page lists every variant, and a top-level wheel is on every page."""
        project, variants = place.name.project, [place.variant, layout.TOP_LEVEL]
        if place.variant == layout.TOP_LEVEL:
            variants[1:] = BucketCatalog(self._site).variants(place.channel, project)
        return [layout.page_key(place.channel, variant, project) for variant in variants]

    def wheels(self) -> dict[Place, Copies]:
        def look(target: Target) -> tuple[Place, Copies]:
            stores = self._site.stores
            return target.place, {each.store: self._copy(each, target.place) for each in stores}

        return dict(in_parallel(look, self._targets))

    def _copy(self, store: Bucket, place: Place) -> Copy:
        stored, sidecar = store.head(place.key), store.get(place.sidecar_key)
        if stored is None:
            return Copy(None, sidecar)
        with _few_wheels_open:
            sha256 = stored.sha256 or self.rehash(store, stored)
            if sha256 not in self._metadata:
                try:
                    self._metadata[sha256] = Wheel(store.open(stored), place.name).core_metadata()
                except BadWheelError:
                    return Copy(stored, sidecar, sha256)
        return Copy(stored, sidecar, sha256, self._metadata[sha256])

    def false_claims(
        self, pages: list[PageSet], wheels: dict[Place, Copies]
    ) -> dict[Place, VerificationError]:
        """A link may be right and the checksum wrong: rehash where no run vouches for a change."""
        doubted = set()
        for each in pages:
            for target in each.targets:
                stored = wheels[target.place][PRIMARY].stored
                if not stored or stored.native_sha256 or stored.sha256 in (None, target.sha256):
                    continue
                links = (
                    link for page, _ in each.copies.values() for link in page.links_to(stored.key)
                )
                if any(link.sha256 not in (None, stored.sha256) for link in links):
                    doubted.add(target.place)
        errors = {}

        def check(place: Place) -> None:
            primary, stored = self._site.primary, wheels[place][PRIMARY].stored
            assert stored is not None
            try:
                actual = self.rehash(primary, stored)
                require_published_hash(primary.url(place.key), stored.sha256, actual, ())
            except VerificationError as error:
                errors[place] = error

        in_parallel(check, doubted, _WHEELS_OPEN)
        return errors

    def rehash(self, store: Bucket, stored: Stored) -> str:
        identity = (store.store, stored.key, stored.etag)
        if identity not in self._hashes:
            self._hashes[identity] = sha256_of(store.open(stored), self._site.reporter)
        return self._hashes[identity]
