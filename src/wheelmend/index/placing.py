"""Decides where on a channel a wheel belongs, and which pages can list it."""

from collections.abc import Sequence
from contextlib import suppress

from packaging.version import Version

from wheelmend.errors import AccessError, UsageError
from wheelmend.index.catalog import Catalog, FoundWheel
from wheelmend.index.expectation import PageSet
from wheelmend.index.outside import is_url, location_of_url, one_variant
from wheelmend.index.page import PageError
from wheelmend.index.selection import Selection
from wheelmend.site.channel import Channel, Location, placeholders
from wheelmend.threads import in_parallel
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import TOP_LEVEL, variant_as_typed


def named_variants(
    catalog: Catalog, channel: Channel, typed: Sequence[str], project: str, version: Version
) -> list[str]:
    """The channel's own spelling of variants that were typed in any letter case."""
    if not channel.has_variants and (named := [w for w in typed if w.lower() != TOP_LEVEL]):
        raise UsageError(
            f"The {channel.name} channel has no variants, so it has no {named[0]}.",
            'Leave --variant out, or put {variant} in the channel\'s "pages".',
        )
    existing = [] if channel.variant_pattern else catalog.variants(channel, project, version)

    def spelled(word: str) -> str:
        alike = [
            each for each in existing if each.lower() in (word.lower(), variant_as_typed(word))
        ]
        if word in existing or len(alike) == 1:
            return word if word in existing else alike[0]
        if alike:
            raise UsageError(
                f"The variant {word} could be {' or '.join(alike)}.", "Spell it as one of them."
            )
        return (
            variant_as_typed(word) if channel.variant_pattern or word.lower() == TOP_LEVEL else word
        )

    return sorted(set(map(spelled, typed)))


def variant_for(catalog: Catalog, channel: Channel, selection: Selection, name: WheelName) -> str:
    """The variant of one named wheel: the flag's, the label's, or the one that has that name."""
    project, version = name.project, name.parsed_version
    if typed := one_variant(selection):
        return named_variants(catalog, channel, [typed], project, version)[0]
    if channel.variant_pattern or not channel.has_variants:
        return channel.variant_named_by(name) or TOP_LEVEL
    variants = catalog.variants(channel, project, version)

    def has_it(variant: str) -> bool:
        return any(each.name == name for each in catalog.wheels(channel, variant, project, version))

    fitting = [v for v, has in zip(variants, in_parallel(has_it, variants), strict=True) if has]
    fitting = fitting or [each for each in variants if each.lower() == version.local]
    if len(fitting) == 1:
        return fitting[0]
    if not fitting and (has_it(TOP_LEVEL) or not variants):
        return TOP_LEVEL
    raise UsageError(
        f"{name} does not say which variant of the {channel.name} channel it belongs to.",
        f"Pass --variant with one of {', '.join(fitting or [*variants, TOP_LEVEL])}.",
    )


def place_outside(catalog: Catalog, selection: Selection, wheel: FoundWheel) -> Location:
    """Where a wheel from a path or a URL is to be published."""
    site, name = catalog.site, wheel.location.name
    channel = site.channel(selection.require_channel(site))
    on_site = location_of_url(site, wheel.outside) if is_url(wheel.outside) else None
    if on_site and on_site.channel != channel.name and selection.channel_is_default:
        raise UsageError(
            f"The wheel's URL is on the {on_site.channel} channel, but the default channel is "
            f"{channel.name}.",
            f"Pass --channel {on_site.channel} to fix it there, or --channel {channel.name} to "
            "publish a copy.",
        )
    variant = wheel.location.variant
    if not channel.variant_pattern:
        url_tells = on_site and on_site.variant != TOP_LEVEL and not one_variant(selection)
        variant = variant if url_tells else variant_for(catalog, channel, selection, name)
    return place(catalog, channel, variant, name)


def place_renamed(
    catalog: Catalog | None, channel: Channel, old: Location, name: WheelName
) -> Location:
    """Where a wheel goes that a fix may have renamed. With no catalog, by its name alone."""
    if name == old.name:
        return old
    relabelled = name.parsed_version.local != old.name.parsed_version.local
    variant = (channel.variant_named_by(name) if relabelled else None) or old.variant
    if not channel.variant_pattern and old.variant.lower() == old.name.parsed_version.local:
        variant = name.parsed_version.local or variant  # Here the labels name the variants.
    folder = channel.folder_for(variant, name)
    if variant == old.variant and channel.folder_for(variant, old.name) != old.folder:
        folder = old.folder
    if catalog is None:
        return Location(channel.name, variant, f"{folder or ''}{name}")
    return place(catalog, channel, variant, name, old.folder if folder is None else folder)


def place(
    catalog: Catalog, channel: Channel, variant: str, name: WheelName, folder: str | None = None
) -> Location:
    """Chooses a wheel's location: the channel's folder for wheels, if the site file names one.

    Otherwise it is where a wheel of that name already is, or else `folder`, or else beside the
    project's other wheels.
    """
    folder = channel.folder_for(variant, name) if folder is None else folder
    if channel.wheels and folder is not None:
        return Location(channel.name, variant, f"{folder}{name}")
    others = catalog.wheels(channel, variant, name.project, name.parsed_version)
    for namesake in (each for each in others if each.name == name):
        return namesake
    if folder is None:
        others = others or catalog.all_wheels(channel, variant, name.project, name.parsed_version)
        if not others:
            raise UsageError(
                f"{catalog.site.origin} does not say where a new wheel of the {channel.name} "
                f"channel goes, and it has no other {name.project} wheel to put {name} beside.",
                'Give the channel a "wheels" key in the site file, such as "packages".',
            )
        folder = others[-1].folder
    return Location(channel.name, variant, f"{folder}{name}")


def pages_for(catalog: Catalog, location: Location, *, other_channels: bool = True) -> PageSet:
    """The pages that can list a wheel: its channel's, and others that link to it now."""
    site, channel = catalog.site, catalog.site.channel(location.channel)
    name, settings = location.name, channel.settings
    values = placeholders(name) | {"folder": location.folder.rstrip("/")}

    def possible(channel: Channel) -> list[str]:
        variants = [location.variant, TOP_LEVEL]
        # Without folders of their own, any wheel may be on any variant's page.
        if location.variant == TOP_LEVEL or not (channel.wheels and channel.wheels.has("variant")):
            variants += catalog.variants(channel, name.project, name.parsed_version)
        return [key for variant in variants for key in channel.all_pages(variant, **values)]

    def linking(channel: Channel) -> list[str]:
        with suppress(AccessError, PageError):  # A role need not see the other channels.
            pages = catalog.pages(possible(channel))
            return [page.key for page in pages if page.links_to(location.key)]
        return []

    own = channel.own_pages(location.variant, **values)
    everywhere = location.variant == TOP_LEVEL and settings.top_level_everywhere
    mine = possible(channel)
    shared = mine if everywhere else channel.all_pages(location.variant, **values)
    others = [each for each in site.channels.values() if each is not channel and other_channels]
    elsewhere = [key for keys in in_parallel(linking, others) for key in keys]
    return PageSet(
        tuple(own),
        tuple(key for key in dict.fromkeys(shared) if key not in own),
        tuple(key for key in dict.fromkeys(mine + elsewhere) if key not in (*own, *shared)),
        settings.hashes,
        settings.sidecars,
        settings.links_from_root,
        settings.cache_control,
    )
