"""Which pages of the target channel are to list a promoted wheel, and in what form."""

from collections.abc import Iterable

from msgspec.structs import replace

from wheelmend.index.catalog import Catalog
from wheelmend.index.expectation import PageSet
from wheelmend.index.pages_above import mentions_of
from wheelmend.index.placing import pages_for
from wheelmend.site.channel import Location, placeholders
from wheelmend.wheel.variant import TOP_LEVEL


def promoted_pages(
    catalog: Catalog, source: Location, location: Location, promoted_variants: Iterable[str]
) -> PageSet:
    """The pages that are to list a promoted wheel.

    One that the target channel lacks is created if the matching page of the source channel lists
    the wheel.
    """
    origin, target = (catalog.site.channel(each.channel) for each in (source, location))
    pages, name = pages_for(catalog, location, other_channels=False), location.name
    variants = [TOP_LEVEL]
    if location.variant == TOP_LEVEL and target.settings.top_level_everywhere:
        existing = catalog.variants(target, name.project, name.parsed_version)
        variants += sorted({*existing, *promoted_variants})
    own = dict.fromkeys(pages.own)
    for variant in variants:
        counterparts = catalog.pages(origin.own_pages(variant, **placeholders(source.name)))
        if any(page.links_to(source.key) for page in counterparts):
            own |= dict.fromkeys(target.own_pages(variant, **placeholders(name)))

    # A page with links has a form of its own. A new one takes after the source's.
    found = catalog.own_pages(location)
    beside = [link for page in found for link in page.links(name.parsed_version)]
    beside = beside or [link for page in found if (link := page.any_wheel_link())]
    models = [link.entry for link in beside or (link for _, link in catalog.links_to(source))]
    return replace(
        pages,
        own=tuple(own),
        shared=tuple(key for key in pages.shared if key not in own),
        sidecars=pages.sidecars or any(each.metadata_hashes for each in models),
        states_python=any(each.requires_python for each in models),
        above=mentions_of(target, list(own)),
    )
