"""Which pages are to list a new file, and which lists change with them."""

from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urljoin

from msgspec.structs import replace

from wheelmend.index import page_sets
from wheelmend.index.entry import Entry
from wheelmend.index.find import signatures
from wheelmend.index.goal import Add, PageSet
from wheelmend.index.links import page_url
from wheelmend.index.outside import is_url
from wheelmend.index.read import Reader
from wheelmend.index.state import Linked
from wheelmend.site.channel import Location
from wheelmend.wheel.variant import TOP_LEVEL


def as_new(reader: Reader, location: Location) -> tuple[PageSet, Add]:
    """Its variant's own pages, and those of the channel's others that show such files."""
    channel, pages = reader.site.channel(location.channel), page_sets.pages_for(reader, location)
    showing = reader.project(location).showing(channel, location, location.variant)
    possible = page_sets.possible_pages(reader, location)
    join = [key for key in dict.fromkeys((*possible, *showing)) if key not in pages.own]
    return replace(pages, shared=tuple(dict.fromkeys((*join, *pages.shared)))), Add(tuple(join))


def as_published(
    reader: Reader, places: Sequence[Location], source: Entry | None, wave: int
) -> tuple[PageSet, Add]:
    """For one file on these variants, with the lists above its pages."""
    found = [as_new(reader, each) for each in places]
    own = dict.fromkeys(key for pages, _ in found for key in pages.own)
    shared = dict.fromkeys(key for pages, _ in found for key in pages.shared if key not in own)
    join = dict.fromkeys(key for _, adding in found for key in adding.join if key not in own)
    flat = dict.fromkeys(key for pages, _ in found for key in pages.flat)
    pages = replace(found[0][0], own=tuple(own), shared=tuple(shared), flat=tuple(flat))
    return page_sets.with_lists(reader, places[0], pages, own), Add(tuple(join), None, source, wave)


def as_renamed(reader: Reader, location: Location, original: Location) -> tuple[PageSet, Add]:
    """Also the pages that list its original. Another channel's get it only if it is a reissue."""
    (pages, adding), theirs = as_new(reader, location), page_sets.pages_for(reader, original)
    is_reissue = (original.folder, original.file) == (location.folder, location.file)
    shared = theirs.of_channel if original.variant == location.variant else ()
    pages = replace(
        pages,
        shared=tuple(k for k in dict.fromkeys((*pages.shared, *shared)) if k not in pages.own),
        foreign=tuple(dict.fromkeys((*pages.foreign, *(theirs.foreign if is_reissue else ())))),
    )
    return pages, replace(adding, original=original.key)


def as_promoted(
    reader: Reader, location: Location, source: Location, may_gain: Callable[[str], bool]
) -> tuple[PageSet, Add]:
    """Also the counterparts of the pages that list its source, on the variants that may gain it."""
    target, (pages, adding) = reader.site.channel(location.channel), as_new(reader, location)
    places = reader.project(source).places_of(source.key)
    variants = {each.variant for each in places if each.channel.name == source.channel}
    own = dict.fromkeys(pages.own)
    for variant in sorted(variants):
        if variant == TOP_LEVEL or (location.variant == source.variant and may_gain(variant)):
            own |= dict.fromkeys(target.own_pages(variant, **location.placeholders))

    # A page with links has a form of its own. A new one takes after the source's.
    found = reader.own_pages(location)
    told = reader.links_to(source) or reader.links_in_place_of(source)
    beside = [link for page in found for link in page.links(location.file.version)]
    beside = beside or [link for page in found if (link := page.any_wheel_link)]
    models = beside or [link for _, link in told]
    is_announced = any(link.entry.metadata_hashes for link in models)
    form = replace(pages.form, sidecars=pages.form.sidecars or is_announced)
    shared = tuple(key for key in pages.shared if key not in own)
    pages = replace(pages, own=tuple(own), shared=shared, form=form)
    entry = _said_of(reader, source, told) if told else None
    return page_sets.with_lists(reader, location, pages, own), replace(adding, source=entry)


def _said_of(reader: Reader, source: Location, links: Linked) -> Entry:
    """All that any of its links says of a file, as far as that holds on another page."""

    def said(field: str) -> Any:
        return next(filter(None, (getattr(link.entry, field) for _, link in links)), None)

    attested = next((page for page, link in links if link.entry.provenance), links[0][0])
    url = urljoin(page_url(reader.site.public_url, attested.key), said("provenance") or "")
    provenance = url if said("provenance") and is_url(url) else None
    entry = Entry("", "", requires_python=said("requires_python"))
    return entry.with_origin(said("upload_time"), provenance, bool(signatures(reader, [source])))


def with_lists_above(reader: Reader, location: Location, pages: PageSet) -> PageSet:
    """For a file that goes, since a page goes with its last link."""
    linking = dict.fromkeys(page.key for page, _ in reader.project(location).links_to(location.key))
    ours = (key for key in linking if key in pages.keys or not location.is_elsewhere)
    return page_sets.with_lists(reader, location, pages, ours)
