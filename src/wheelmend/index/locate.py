"""Decides where on a channel a file belongs."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, product

from packaging.version import Version

from wheelmend.errors import UsageError
from wheelmend.index.outside import is_url, location_of_url, one_variant
from wheelmend.index.read import FoundFile, Reader
from wheelmend.index.selection import ALL_VARIANTS, Selection
from wheelmend.site.channel import Channel, Location
from wheelmend.site.file_name import wheel_name
from wheelmend.threads import in_parallel
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import TOP_LEVEL, variant_as_typed


def named_variants(
    reader: Reader, channel: Channel, typed: Sequence[str], project: str, version: Version
) -> list[str]:
    """The channel's own spelling of variants that were typed in any letter case."""
    if not channel.has_variants and (named := [w for w in typed if w.lower() != TOP_LEVEL]):
        raise UsageError(
            f"The {channel.name} channel has no variants, so it has no {named[0]}.",
            'Leave --variant out, or put {variant} in the channel\'s "pages".',
        )
    existing = [] if channel.variant_pattern else reader.variants(channel, project, version)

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

    def real(variant: str) -> str:
        names = (reader.site.second_names.get(f"{root}{variant}/") for root in channel.roots)
        return next((each.split("/")[-2] for each in names if each), variant)

    return sorted({real(spelled(word)) for word in typed})


def variant_for(reader: Reader, channel: Channel, selection: Selection, name: WheelName) -> str:
    """The variant of one named wheel: the flag's, the label's, or the one that has that name."""
    project, version = name.project, name.parsed_version
    if typed := one_variant(selection):
        return named_variants(reader, channel, [typed], project, version)[0]
    if channel.variant_pattern or not channel.has_variants:
        return channel.variant_named_by(name) or TOP_LEVEL
    variants = reader.variants(channel, project, version)

    def has_it(variant: str) -> bool:
        return any(each.name == name for each in reader.wheels(channel, variant, project, version))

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


def variants_to_get(
    reader: Reader, channel: Channel, typed: Sequence[str], filename: str
) -> list[str]:
    """Where a new file goes: to the variants that were typed, or else to the one it names."""
    project, version, _ = Location(channel.name, TOP_LEVEL, filename).file
    variants = _variants_meant(reader, channel, typed, filename)
    clashes = [each for each in variants if reader.is_project_folder(channel, each)]
    if TOP_LEVEL in variants and channel.pages_in_variant_folder(project):
        clashes += [project] * (project in reader.variants(channel, project, version))
    for name in clashes:
        raise UsageError(
            f"{name} would be both a variant and a top-level project of the {channel.name} "
            "channel, and the two would share one page.",
            "Pass another --variant.",
        )
    ours = {each.root for each in channel.pages}
    pages = (channel.own_pages(v, project=project, version=version.public) for v in variants)
    for key, other in product(chain(*pages), reader.site.channels.values()):
        inner = {each.root for each in other.pages if each.root.startswith(tuple(ours))} - ours
        if key.startswith(tuple(inner)):
            raise UsageError(
                f"The page of {filename} would be {key}, among those of the {other.name} channel.",
                "Pass another --variant, or give that channel's pages a folder of their own.",
            )
    return variants


def _variants_meant(
    reader: Reader, channel: Channel, typed: Sequence[str], filename: str
) -> list[str]:
    project, version, _ = Location(channel.name, TOP_LEVEL, filename).file
    if ALL_VARIANTS in map(str.lower, typed):
        return reader.variants(channel, project, version) or [TOP_LEVEL]
    if typed:
        variants = named_variants(reader, channel, typed, project, version)
        for each in (e for e in variants if e != TOP_LEVEL and not channel.may_be_variant(e)):
            raise UsageError(
                f'{each} does not fit "variant-pattern" in {reader.site.origin}.',
                "Correct --variant, or that pattern.",
            )
        return variants
    name = wheel_name(filename) or WheelName.parse(f"any-{version}-py3-none-any.whl")
    variant = variant_for(reader, channel, Selection(channel.name), name)
    has_top_level = bool(channel.own_pages(TOP_LEVEL, project=project, version=version.public))
    is_in_doubt = version.local and channel.has_variants and not channel.variant_pattern
    if variant == TOP_LEVEL and channel.has_variants and (is_in_doubt or not has_top_level):
        raise UsageError(
            f"{filename} does not say which variant of the {channel.name} channel it belongs to.",
            "Pass --variant, with `none` for the top level.",
        )
    return [variant]


def place_outside(reader: Reader, selection: Selection, wheel: FoundFile) -> Location:
    """Where a wheel from a path or a URL is to be published."""
    site, name = reader.site, wheel.location.name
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
        variant = variant if url_tells else variant_for(reader, channel, selection, name)
    return place(reader, channel, variant, str(name))


def place_renamed(
    reader: Reader | None, channel: Channel, old: Location, name: WheelName
) -> Location:
    """Where a wheel goes that a fix may have renamed. With no reader, by its name alone."""
    if name == old.name:
        return old
    relabelled = name.parsed_version.local != old.name.parsed_version.local
    variant = (channel.variant_named_by(name) if relabelled else None) or old.variant
    if not channel.variant_pattern and old.variant.lower() == old.name.parsed_version.local:
        variant = name.parsed_version.local or variant  # Here the labels name the variants.
    folder = channel.folder_for(variant, name)
    is_borrowed = reader and reader.site.holder_of(old.key, channel) is not channel
    if variant == old.variant and channel.folder_for(variant, old.name) != old.folder:
        folder = folder if is_borrowed else old.folder  # What is made here is this channel's own.
    if reader is None:
        return Location(channel.name, variant, f"{folder or ''}{name}")
    return place(reader, channel, variant, str(name), old.folder if folder is None else folder)


def place(
    reader: Reader, channel: Channel, variant: str, filename: str, folder: str | None = None
) -> Location:
    """Chooses a file's location: the channel's folder for wheels, if the site file names one.

    Otherwise it is where a file of that name already is, or else `folder`, or else beside the
    project's other wheels. One that the channel lists in another's folder stays there.
    """
    name = Location(channel.name, variant, filename).file
    folder = channel.folder_for(variant, name) if folder is None else folder
    others = partial(reader.files, channel, variant, name.project, name.version)
    if channel.wheels and folder is not None:
        usual = Location(channel.name, variant, folder + filename)
        linked = filter(None, (link.key for _, link in reader.links_in_place_of(usual)))
        borrowed = {key for key in linked if reader.site.holder_of(key, channel) is not channel}
        return next((at for at in (others() if borrowed else ()) if at.key in borrowed), usual)
    for namesake in (each for each in others() if each.filename == filename):
        return namesake
    if folder is None:
        beside = reader.wheels(channel, variant, name.project, name.version)
        beside = beside or [at for at in others(of_any_version=True) if at.is_wheel]
        if not beside:
            raise UsageError(
                f"{reader.site.origin} does not say where a new wheel of the {channel.name} "
                f"channel goes, and it has no other {name.project} wheel to put {filename} beside.",
                'Give the channel a "wheels" key in the site file, such as "packages".',
            )
        folder = beside[-1].folder
    return Location(channel.name, variant, folder + filename)
