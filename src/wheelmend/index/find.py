"""Turns a selection into wheels, or into an error that says what the channel does hold."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from urllib.parse import urlsplit

from packaging.version import Version

from wheelmend.errors import NoMatchError
from wheelmend.index.catalog import Catalog, FoundWheel, PublicCatalog, StoreCatalog, wheel_name
from wheelmend.index.outside import outside_wheel
from wheelmend.index.placing import named_variants, place_outside, variant_for
from wheelmend.index.selection import (
    ALL_VARIANTS,
    Selection,
    Selections,
    is_named,
    on_platform,
    runs_on,
)
from wheelmend.site.channel import Channel, Location
from wheelmend.site.site import Site
from wheelmend.spelling import words
from wheelmend.threads import in_parallel
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import TOP_LEVEL

_MOST_LISTED = 12
_SELECTIONS_AT_ONCE = 4


@dataclass(frozen=True)
class Matches:
    """What a selection stands for."""

    wheels: list[FoundWheel]
    dead: list[Location]
    """The wheels that have a link, but are not in the primary store."""


def catalog_for_reading(site: Site) -> Catalog:
    """The primary store or, without access to it, the public URL."""
    return StoreCatalog(site) if site.can_read_primary else PublicCatalog(site)


def find_wheels(
    site: Site, selections: Selections, *, allow_holes: bool = False
) -> list[FoundWheel]:
    """Finds the selected wheels for a command that only reads. A path or URL needs no store."""
    catalog = cache(lambda: catalog_for_reading(site))

    def look(selection: Selection) -> Matches:
        if outside := outside_wheel(site, selection):
            return Matches([outside], [])
        return _on_channel(catalog(), selection, allow_holes)

    return live_wheels(site, _together(site, selections, list(map(look, selections))))


def live_wheels(site: Site, matches: Matches) -> list[FoundWheel]:
    """The matched wheels that exist. A dead link is a warning, or an error if none exists."""
    for location in matches.dead:
        problem = f"The index links to {location.key}, which is not in the store."
        if not matches.wheels:
            raise NoMatchError(
                problem,
                "If the wheel is gone, `wheelmend check --fix` drops the link. If it is there "
                'under another key, correct "public-url" or "hosts" in the site file.',
            )
        site.reporter.warn(problem)
    return matches.wheels


def without_outranked(site: Site, wheels: list[FoundWheel]) -> list[FoundWheel]:
    """Passes over each wheel that no installer takes, because it takes another of these."""
    present = {(each.location.variant, each.location.filename) for each in wheels}
    kept = []
    for wheel in wheels:
        if (wheel.location.variant, wheel.outranked_by) in present:
            site.reporter.note(
                f"Passing over {wheel.location.filename}: installers take {wheel.outranked_by}."
            )
        else:
            kept.append(wheel)
    return kept


def wanted_variants(site: Site, selection: Selection) -> list[str]:
    """The variants that were typed, or the site's default ones. Empty means all."""
    typed = list(selection.variants) or words(site.file.defaults.variants)
    return [] if ALL_VARIANTS in map(str.lower, typed) else typed


def match(catalog: Catalog, selections: Selections, *, allow_holes: bool = False) -> Matches:
    """Finds the wheels that the selections stand for.

    Unless `allow_holes`, each variant × Python that was asked for must exist. A wheel from a path
    or a URL gets the location where it would be published.
    """

    def look(selection: Selection) -> Matches:
        if outside := outside_wheel(catalog.site, selection):
            location = place_outside(catalog, selection, outside)
            return Matches([replace(outside, location=location)], [])
        return _on_channel(catalog, selection, allow_holes)

    return _together(catalog.site, selections, in_parallel(look, selections, _SELECTIONS_AT_ONCE))


def _together(site: Site, selections: Selections, found: list[Matches]) -> Matches:
    """Applies the filters, and names each pattern that matched nothing."""
    wheels: dict[tuple[str, str], FoundWheel] = {}
    dead: dict[str, Location] = {}
    seen: list[WheelName] = []
    for selection, matches in zip(selections, found, strict=True):
        names = [*(each.location.name for each in matches.wheels), *(d.name for d in matches.dead)]
        kept = {n for n in names if selection.has_platform(n) and not selection.leaves_out(n)}
        if not (kept or selection.wheel):
            raise _all_left_out(f"{selection.package} {selection.version}")
        seen += names
        wheels |= {
            (w.location.key, w.outside): w for w in matches.wheels if w.location.name in kept
        }
        dead |= {each.key: each for each in matches.dead if each.name in kept}
    if not (wheels or dead):
        raise _all_left_out("--wheel")

    def warn_if_idle(flag: str, globs: set[str], fits: Callable[[WheelName, str], bool]) -> None:
        for pattern in sorted(globs):
            if not any(fits(name, pattern) for name in seen):
                site.reporter.warn(f"{flag} {pattern} matches none of the selected wheels.")

    warn_if_idle("--platform", {p for each in selections for p in each.platforms}, on_platform)
    warn_if_idle("--exclude", {p for each in selections for p in each.excludes}, is_named)
    return Matches(list(wheels.values()), list(dead.values()))


def _all_left_out(what: str) -> NoMatchError:
    return NoMatchError(
        f"Every wheel of {what} is left out.",
        "Loosen --exclude or --platform, or take it out of the selection.",
    )


def _on_channel(catalog: Catalog, selection: Selection, allow_holes: bool) -> Matches:
    site = catalog.site
    channel = site.channel(selection.require_channel(site))
    if selection.wheel:
        return _by_name(catalog, channel, selection)
    locations = _without_strays(catalog, _locations(catalog, channel, selection, allow_holes))
    found = in_parallel(catalog.lookup, locations)
    dead = [each for each, wheel in zip(locations, found, strict=True) if wheel is None]
    return Matches([_ranked(catalog, each) for each in found if each], dead)


def _without_strays(catalog: Catalog, locations: list[Location]) -> list[Location]:
    """Of two files of one name in one variant, it passes over the one that has no link."""
    present, kept = {(each.variant, each.key) for each in locations}, []
    for location in locations:
        keys = (link.key for _, link in catalog.links_in_place_of(location))
        if listed := next((key for key in keys if (location.variant, key) in present), None):
            catalog.site.reporter.warn(
                f"Passing over {location.key}, which has no link: installers take {listed}."
            )
        else:
            kept.append(location)
    return kept


def _ranked(catalog: Catalog, wheel: FoundWheel) -> FoundWheel:
    from wheelmend.installers.choice import outranking  # A fix of a local file starts without it.

    version, links = wheel.location.name.parsed_version, catalog.links_to(wheel.location)
    winners = [
        outranking(link.entry, (each.entry for each in page.links(version))) for page, link in links
    ]
    return replace(
        wheel,
        is_yanked=any(link.entry.yanked is not None for _, link in links),
        outranked_by=(winners[0] or "") if winners and all(winners) else "",
    )


def _locations(
    catalog: Catalog, channel: Channel, selection: Selection, allow_holes: bool
) -> list[Location]:
    version, typed = Version(selection.version), wanted_variants(catalog.site, selection)
    if typed and (channel.has_variants or selection.variants):
        variants = named_variants(catalog, channel, typed, selection.package, version)
    else:
        typed, variants = [], [*catalog.variants(channel, selection.package, version), TOP_LEVEL]

    def of_version(variant: str, thorough: bool = False) -> list[Location]:
        look = catalog.all_wheels if thorough else catalog.wheels
        listed = look(channel, variant, selection.package, version)
        return [
            each
            for each in listed
            if selection.has_version(each.name) and selection.has_platform(each.name)
        ]

    by_variant = dict(zip(variants, in_parallel(of_version, variants), strict=True))
    for variant in variants if typed or not any(by_variant.values()) else ():
        by_variant[variant] = by_variant[variant] or of_version(variant, thorough=True)
    if not typed:  # All variants are meant, and most have no such version.
        by_variant = {variant: found for variant, found in by_variant.items() if found}

    chosen: dict[str, Location] = {}
    problems = []
    for variant, matches in by_variant.items():
        lacking = [p for p in selection.pythons if not any(runs_on(m.name, p) for m in matches)]
        if lacking or not matches:
            problem = _no_match(catalog, channel, selection, [variant], lacking if matches else [])
            if typed and not allow_holes and (matches or selection.variants):
                raise problem
            problems.append(problem)
        for location in matches:
            if selection.has_python(location.name):
                chosen.setdefault(location.key, location)
    if not chosen:
        raise problems[0] if problems else _no_match(catalog, channel, selection, variants, [])
    for problem in problems:
        catalog.site.reporter.warn(problem.cause)
    return list(chosen.values())


def _by_name(catalog: Catalog, channel: Channel, selection: Selection) -> Matches:
    name = WheelName.parse(selection.wheel)
    variant = variant_for(catalog, channel, selection, name)
    folder = channel.folder_for(variant, name)
    usual = Location(channel.name, variant, f"{folder or ''}{name}")
    found = None if folder is None else catalog.lookup(usual)
    if found and not catalog.links_in_place_of(usual):
        return Matches([found], [])
    listed = catalog.wheels(channel, variant, name.project, name.parsed_version)
    named = _without_strays(catalog, [each for each in listed if each.name == name])
    if found and usual in named:
        return Matches([found], [])
    named = named or [each for each in listed if str(each.name).lower() == str(name).lower()]
    if len(named) == 1:
        found = catalog.lookup(named[0])
        return Matches([found], []) if found else Matches([], named)
    like = replace(selection, package=name.project, version=name.version)
    raise _no_match(catalog, channel, like, [variant], [])


def _some(values: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(values))
    more = f" and {len(distinct) - _MOST_LISTED} more" if len(distinct) > _MOST_LISTED else ""
    return ", ".join(distinct[:_MOST_LISTED]) + more


def _no_match(
    catalog: Catalog,
    channel: Channel,
    selection: Selection,
    variants: list[str],
    pythons: list[str],
) -> NoMatchError:
    site, package, version = catalog.site, selection.package, Version(selection.version)
    names = [
        each.name
        for variant in variants
        for each in catalog.all_wheels(channel, variant, package, version)
    ]
    values = {"project": package, "version": version.public}
    page_keys = [key for variant in variants for key in channel.own_pages(variant, **values)]
    foreign = [
        urlsplit(link.entry.url).netloc.rpartition("@")[2] or link.entry.url
        for page in catalog.pages(page_keys)
        for link in page.links(version)
        if not link.key
        and (name := wheel_name(link.entry.filename))
        and selection.has_version(name)
    ]
    remedy = "Check --package, --version, --variant, --python and --channel."
    same_version = [name for name in names if selection.has_version(name)]
    if same_version and not any(map(selection.has_platform, same_version)):
        holds = f"It holds that version for {_some(name.platform for name in same_version)}."
        remedy = "Check --platform, whose patterns must match a whole tag, as `win*` does."
    elif same_version := list(filter(selection.has_platform, same_version)):
        holds = f"It holds that version for {_some(name.interpreter for name in same_version)}."
    elif foreign:
        holds = f"The links to that version lead off the site, to {_some(foreign)}."
        remedy = (
            'If one of the site\'s stores serves that address, name it in "public-url" or "hosts" '
            "in the site file."
        )
    elif names:
        newest_first = sorted(names, key=lambda name: name.parsed_version, reverse=True)
        holds = f"It holds {package} {_some(name.version for name in newest_first)}."
    else:
        holds = f"It holds no {package} wheel at all"
        if channel.has_variants:
            others = _some(catalog.variants(channel, package, version)) or "no variant folder"
            holds += f"; the {channel.name} channel has {others}"
        holds += "."
        remedy += (
            f' Check "pages" in {site.origin} too.'
            if site.path
            else " An index that is not laid out as PyTorch's needs a site file: see --config."
        )
    wanted = selection.wheel or f"{package} {selection.version}"
    limits = f" for Python {', '.join(pythons)}" if pythons else ""
    if selection.platforms:
        limits += f" on {', '.join(selection.platforms)}"
    folder = channel.wheels and channel.wheels.fill(variant=variants[-1], **values)
    where = catalog.where + (folder or "".join(page_keys[-1:])).rstrip("/")
    if len(variants) > 1:
        where = f"any variant of the {channel.name} channel"
    return NoMatchError(f"No wheel matches {wanted}{limits} in {where}. {holds}", remedy)
