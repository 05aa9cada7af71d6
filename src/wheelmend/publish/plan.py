"""Works out what a request would change, from each wheel's directory."""

import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from wheelmend.errors import ConflictError, StoreError, UsageError
from wheelmend.fixes.apply import Mended
from wheelmend.index.layout import Place
from wheelmend.publish.catalog import Catalog, Found, PublicCatalog
from wheelmend.publish.find import find_wheels
from wheelmend.publish.records import Item
from wheelmend.publish.request import Request, require_published_hash
from wheelmend.publish.site import Site
from wheelmend.store.objects import Stored, etag_of
from wheelmend.threads import DIRECTORIES_AT_ONCE, in_parallel
from wheelmend.wheel.source import Source, sha256_of
from wheelmend.wheel.splice import splice
from wheelmend.wheel.status import Status
from wheelmend.wheel.wheel import Wheel


def plan(site: Site, request: Request, catalog: Catalog) -> list[tuple[Found, Item]]:
    found = request.candidates(find_wheels(site, request.selection, catalog))
    items = in_parallel(
        lambda each: _plan_one(site, request, catalog, each), found, DIRECTORIES_AT_ONCE
    )
    # A selection can hold both a wheel and its earlier reissue, which is then planned once.
    reissues = {item.place for item in items if item.source != item.place}
    planned = [
        (wheel, item)
        for wheel, item in zip(found, items, strict=True)
        if wheel.outside or item.source != item.place or item.place not in reissues
    ]
    for place, count in Counter(item.place for _, item in planned).items():
        if count > 1:
            raise ConflictError(
                f"{count} of the selected wheels would all become {place.key}.",
                "Narrow the selection to one of them.",
            )
    return planned


def require_release_consent(request: Request, items: list[Item]) -> None:
    overwrites = [item for item in items if item.status == Status.WOULD_FIX and item.etag]
    if overwrites and request.selection.channel == "release" and not request.overwrite_release:
        raise UsageError(
            f"Overwriting {overwrites[0].place.key} would break every lock file that has its hash.",
            "Pass --build-tag 1 to reissue it beside the original, or --overwrite-release.",
        )


def _plan_one(site: Site, request: Request, catalog: Catalog, found: Found) -> Item:
    mended = request.mend(site, found.place, found.open())
    place = found.place.renamed(mended.wheel.name)
    item = Item(
        place,
        mended.status,
        mended.changes,
        mended.reason,
        source=found.place,
        source_etag=etag_of(found.stored),
        source_sha256=found.sha256,
        owns_links=place != found.place or bool(request.build_tag and place.name.build),
    )
    if mended.status == Status.NOT_APPLICABLE:
        return item
    live = found if place == found.place and not found.outside else catalog.lookup(place)
    item = replace(item, etag=etag_of(live.stored) if live else None)
    if live and place != found.place:
        _require_same_reissue(mended.wheel, live.open())
        item = _already_there(item, live, f"reissued as {place.filename}")
    elif found.outside:
        namesake = live if place == found.place else catalog.lookup(found.place)
        item = _from_outside(site, request, item, found, mended, namesake)
    elif request.accepted_sha256 and item.status == Status.ALREADY_FIXED:
        actual = sha256_of(found.open(), site.reporter)
        if actual != found.sha256 and actual in request.accepted_sha256:
            item = replace(item, status=Status.WOULD_FIX, changes=("correct the checksum",))

    if item.status == Status.WOULD_FIX and place.channel == "test":
        _warn_if_promoted(site, catalog, place)
    if isinstance(catalog, PublicCatalog) or site.mirror is None:
        return item
    primary = live.stored if live else None
    if primary is None and place != found.place and (taken := site.mirror.head(place.key)):
        _require_same_reissue(mended.wheel, site.mirror.open(taken))
    if primary and primary.sha256 is None and item.status == Status.ALREADY_FIXED:
        primary = replace(primary, sha256=sha256_of(site.primary.open(primary), site.reporter))
    return replace(item, mirror=mirror_state(site, place, primary, request.rehash))


def _already_there(item: Item, live: Found, reason: str) -> Item:
    return replace(
        item,
        status=Status.ALREADY_FIXED,
        changes=(),
        reason=reason,
        source_etag=item.etag,
        source_sha256=live.sha256,
    )


def _fingerprint(wheel: Wheel, path: str) -> tuple[tuple[int, int], int]:
    known = wheel.size_and_crc(path)
    if known is None:  # A patched library has to be made to be compared.
        size = crc = 0
        for chunk in wheel.chunks(path):
            size, crc = size + len(chunk), zlib.crc32(chunk, crc)
        known = size, crc
    return known, wheel.entries[path].mode & 0o111


def _require_same_reissue(planned: Wheel, source: Source) -> None:
    published = Wheel(source, planned.name)
    if planned.entries.keys() != published.entries.keys() or any(
        _fingerprint(planned, path) != _fingerprint(published, path)
        for path in planned.entries.keys() - {f"{planned.dist_info}/RECORD"}
    ):
        raise ConflictError(
            f"{source.label} exists already, with other content.",
            "Choose another version, tag or --build-tag; a renamed wheel replaces nothing.",
        )


def _from_outside(
    site: Site, request: Request, item: Item, found: Found, mended: Mended, namesake: Found | None
) -> Item:
    """Only its hash ties a file from elsewhere to the published wheel of the same name."""
    spliced = splice(mended.wheel, (), site.reporter)
    label, accepted = mended.wheel.archive.source.label, request.accepted_sha256
    require_published_hash(label, found.sha256, spliced.old_sha256, accepted)
    published = None
    if namesake:
        published = namesake.sha256 or sha256_of(namesake.open(), site.reporter)
        if published == spliced.sha256:
            return _already_there(item, namesake, "the published wheel has these bytes")
        if published == spliced.old_sha256:
            return replace(item, source_etag=etag_of(namesake.stored), source_sha256=published)
    require_published_hash(label, published, spliced.old_sha256, accepted)
    return replace(
        item,
        status=Status.WOULD_FIX,
        changes=item.changes or ("publish as it is",),
        reason="",
        outside=found.outside,
        source_sha256=spliced.old_sha256,
        owns_links=item.owns_links or namesake is None,
    )


def mirror_state(site: Site, place: Place, primary: Stored | None, rehash: bool = False) -> str:
    if site.mirror is None:
        return ""
    copy = site.mirror.head(place.key)
    if copy is None:
        site.mirror.listing(place.key)  # Unlike a HEAD, this fails if the bucket is misspelt.
        return "missing" if primary else "same"
    if primary is None or primary.size != copy.size:
        return "differs"
    if rehash and copy.sha256 not in (None, sha256_of(site.mirror.open(copy), site.reporter)):
        return "corrupt"
    if None in (primary.sha256, copy.sha256):
        return "unknown"
    return "same" if primary.sha256 == copy.sha256 else "differs"


def _warn_if_promoted(site: Site, catalog: Catalog, place: Place) -> None:
    promoted = replace(place, channel="release")
    with suppress(StoreError):  # A role for the test channel need not see the release channel.
        if catalog.lookup(promoted):
            site.reporter.warn(
                f"{promoted.key} was already promoted, and stays as it is. "
                "Fix it too with --channel release."
            )
