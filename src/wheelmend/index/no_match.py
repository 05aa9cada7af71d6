"""The error for a selection that matches nothing. It says what the channel does hold."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from packaging.version import Version

from wheelmend.errors import NoMatchError
from wheelmend.index.read import Reader
from wheelmend.index.selection import Selection
from wheelmend.site.channel import Channel, Location
from wheelmend.site.file_name import wheel_name
from wheelmend.spelling import some
from wheelmend.wheel.variant import TOP_LEVEL

_MOST_LISTED = 12
_CHECK_THE_FLAGS = "Check --package, --version, --variant, --python and --channel."


def _some(values: Iterable[str]) -> str:
    return some(values, _MOST_LISTED)


def no_match(
    reader: Reader, channel: Channel, selection: Selection, variants: list[str], pythons: list[str]
) -> NoMatchError:
    """`pythons` are those that were asked for, and that no wheel of these variants runs on."""
    package, version = selection.package, Version(selection.version)
    values = {"project": package, "version": version.public}
    page_keys = [key for variant in variants for key in channel.own_pages(variant, **values)]
    files = (reader.files(channel, v, package, version, of_any_version=True) for v in variants)
    wheels = [at for each in files for at in each if at.is_wheel]
    holds, remedy = (
        _for_other_systems(selection, wheels)
        or _off_the_site(reader, selection, page_keys)
        or _at_the_top_level(reader, channel, selection, variants)
        or _other_versions(reader, channel, selection, wheels)
    )
    wanted = selection.wheel or f"{package} {selection.version}"
    wanted += f" for Python {', '.join(pythons)}" if pythons else ""
    wanted += f" on {', '.join(selection.platforms)}" if selection.platforms else ""
    folder = channel.wheels and channel.wheels.fill(variant=variants[-1], **values)
    where = reader.where + (folder or "".join(page_keys[-1:])).rstrip("/")
    if len(variants) > 1:
        where = f"any variant of the {channel.name} channel"
    return NoMatchError(f"No wheel matches {wanted} in {where}. {holds}", remedy)


def _for_other_systems(selection: Selection, wheels: list[Location]) -> tuple[str, str] | None:
    if not (same_version := [at for at in wheels if selection.has_version(at.file.version)]):
        return None
    if fitting := list(filter(selection.has_platform, same_version)):
        pythons = _some(at.name.interpreter for at in fitting)
        return f"It holds that version for {pythons}.", _CHECK_THE_FLAGS
    return (
        f"It holds that version for {_some(at.name.platform for at in same_version)}.",
        "Check --platform, whose patterns must match a whole tag, as `win*` does.",
    )


def _off_the_site(reader: Reader, selection: Selection, keys: list[str]) -> tuple[str, str] | None:
    hosts = [
        urlsplit(link.entry.url).netloc.rpartition("@")[2] or link.entry.url
        for page in reader.pages(keys)
        for link in page.links(Version(selection.version))
        if not link.key and (name := wheel_name(link.entry.filename))
        if selection.has_version(name.parsed_version)
    ]
    remedy = (
        'If one of the site\'s stores serves that address, name it in "public-url" or "hosts" '
        "in the site file. A file on another host can't be changed or promoted, but `wheelmend "
        "publish` can copy it."
    )
    holds = f"The links to that version lead off the site, to {_some(hosts)}."
    return (holds, remedy) if hosts else None


def _at_the_top_level(
    reader: Reader, channel: Channel, selection: Selection, variants: list[str]
) -> tuple[str, str] | None:
    if TOP_LEVEL in variants or not channel.settings.top_level_everywhere:
        return None
    wheels = reader.wheels(channel, TOP_LEVEL, selection.package, Version(selection.version))
    holds = "That version lies at the top level, which all variants share."
    is_there = any(selection.has_version(at.file.version) for at in wheels)
    return (holds, "To select it there, pass --variant none.") if is_there else None


def _other_versions(
    reader: Reader, channel: Channel, selection: Selection, wheels: list[Location]
) -> tuple[str, str]:
    site, package = reader.site, selection.package
    if newest_first := sorted(wheels, key=lambda at: at.file.version, reverse=True):
        versions = _some(at.name.version for at in newest_first)
        return f"It holds {package} {versions}.", _CHECK_THE_FLAGS
    holds = f"It holds no {package} wheel at all"
    if channel.has_variants:
        others = _some(reader.variants(channel, package, Version(selection.version)))
        holds += f"; the {channel.name} channel has {others or 'no variant folder'}"
    layout = "An index that is not laid out as PyTorch's needs a site file: see --config."
    if site.path:
        layout = f'Check "pages" in {site.origin} too.'
    return f"{holds}.", f"{_CHECK_THE_FLAGS} {layout}"
