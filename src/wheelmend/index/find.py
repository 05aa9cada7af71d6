"""Turns a selection into wheels, or into an error that says what the channel does hold."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain

from packaging.version import Version

from wheelmend.errors import NoMatchError
from wheelmend.index.locate import named_variants, place_outside, variant_for
from wheelmend.index.no_match import no_match
from wheelmend.index.outside import outside_wheel
from wheelmend.index.page import PageError
from wheelmend.index.read import FoundFile, Reader
from wheelmend.index.selection import (
    ALL_VARIANTS,
    Selection,
    Selections,
    is_named,
    on_platform,
)
from wheelmend.installers.choice import outranking, runs_on
from wheelmend.site.channel import Channel, Location
from wheelmend.site.file_name import SIGNATURE, file_name
from wheelmend.site.site import Site
from wheelmend.spelling import counted, some, words
from wheelmend.threads import in_parallel
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import TOP_LEVEL

_SELECTIONS_AT_ONCE = 4


@dataclass(frozen=True)
class Matches:
    """What a selection stands for."""

    wheels: list[FoundFile]
    dead: list[Location]
    """The wheels that have a link, but are not in the primary store."""


def reader_for(site: Site) -> Reader:
    """The primary store or, without access to it, the public URL."""
    if site.can_read_primary:  # A fix of a local file starts without either.
        from wheelmend.index.read_stores import StoreReader

        return StoreReader(site)
    from wheelmend.index.read_public import PublicReader

    return PublicReader(site)


def find_wheels(
    site: Site, selections: Selections, *, allow_holes: bool = False
) -> list[FoundFile]:
    """Finds the selected wheels for a command that only reads. A path or URL needs no store."""
    reader = cache(lambda: reader_for(site))

    def look(selection: Selection) -> Matches:
        if outside := outside_wheel(site, selection):
            return Matches([outside], [])
        return _on_channel(reader(), replace(selection, elsewhere=True, as_shown=True), allow_holes)

    return live_wheels(site, _together(site, selections, list(map(look, selections))))


def live_wheels(site: Site, matches: Matches) -> list[FoundFile]:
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


def without_outranked(site: Site, wheels: list[FoundFile]) -> list[FoundFile]:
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


def match(reader: Reader, selections: Selections, *, allow_holes: bool = False) -> Matches:
    """Finds the wheels that the selections stand for.

    Unless `allow_holes`, each variant × Python that was asked for must exist. A wheel from a path
    or a URL gets the location where it would be published.
    """

    def look(selection: Selection) -> Matches:
        if outside := outside_wheel(reader.site, selection):
            location = place_outside(reader, selection, outside)
            return Matches([replace(outside, location=location)], [])
        return _on_channel(reader, selection, allow_holes)

    return _together(reader.site, selections, in_parallel(look, selections, _SELECTIONS_AT_ONCE))


def _together(site: Site, selections: Selections, found: list[Matches]) -> Matches:
    """Applies the filters, and names each pattern that matched nothing."""
    wheels: dict[tuple[str, str], FoundFile] = {}
    dead: dict[str, Location] = {}
    seen: list[Location] = []
    for selection, matches in zip(selections, found, strict=True):
        matched = [*(each.location for each in matches.wheels), *matches.dead]
        kept = {at for at in matched if selection.has_platform(at) and not selection.leaves_out(at)}
        if not (kept or selection.wheel):
            raise _all_left_out(f"{selection.package} {selection.version}")
        seen += matched
        wheels |= {(w.location.key, w.outside): w for w in matches.wheels if w.location in kept}
        dead |= {each.key: each for each in matches.dead if each in kept}
    if not (wheels or dead):
        raise _all_left_out("--wheel")
    _warn_of_idle_patterns(site, selections, seen)
    return Matches(list(wheels.values()), list(dead.values()))


def _warn_of_idle_patterns(site: Site, selections: Selections, seen: list[Location]) -> None:
    projects = {at.file.project for at in seen}
    asked = {("" if s.wheel else s.package, p) for s in selections for p in s.platforms}
    idle = [
        (f"--platform {pattern}", f" of {project}" * (bool(project) and len(projects) > 1))
        for project, pattern in sorted(asked)
        if not _is_any_on((at for at in seen if project in ("", at.file.project)), pattern)
    ]
    idle += [
        (f"--exclude {pattern}", "")
        for pattern in sorted({p for each in selections for p in each.excludes})
        if not any(is_named(at.filename, pattern) for at in seen)
    ]
    for flag, whose in idle:
        site.reporter.warn(f"{flag} matches none of the selected wheels{whose}.")


def _all_left_out(what: str) -> NoMatchError:
    return NoMatchError(
        f"Every wheel of {what} is left out.",
        "Loosen --exclude or --platform, or take it out of the selection.",
    )


def _on_channel(reader: Reader, selection: Selection, allow_holes: bool) -> Matches:
    site = reader.site
    channel = site.channel(selection.require_channel(site))
    if selection.wheel:
        return _by_name(reader, channel, selection)
    locations = _without_strays(reader, _locations(reader, channel, selection, allow_holes))
    _warn_of_unnamed(reader, locations)
    found = in_parallel(reader.lookup, locations)
    dead = [each for each, wheel in zip(locations, found, strict=True) if wheel is None]
    return Matches([_ranked(reader, each) for each in found if each], dead)


def _warn_of_unnamed(reader: Reader, locations: list[Location]) -> None:
    """Of the links that seem to be of these versions."""
    one_of_each = {(at.variant, at.file): at for at in locations}.values()
    with suppress(PageError):
        pages = [(page, at.file.version) for at in one_of_each for page in reader.own_pages(at)]
        names = {link.entry.filename for page, version in pages for link in page.links(version)}
        if unnamed := sorted(name for name in names if name and not file_name(name)):
            reader.site.reporter.warn(
                f"Passing over {counted(len(unnamed), 'listed file')} whose name is not that of a "
                f"wheel or an sdist, such as {unnamed[0][:255]}."
            )


def _without_strays(reader: Reader, locations: list[Location]) -> list[Location]:
    """Of two files of one name in one variant, it passes over the one that has no link."""
    present, kept = {(each.variant, each.key) for each in locations}, []
    for location in locations:
        keys = (link.key for _, link in reader.links_in_place_of(location))
        if listed := next((key for key in keys if (location.variant, key) in present), None):
            reader.site.reporter.warn(
                f"Passing over {location.key}, which has no link: installers take {listed}."
            )
        else:
            kept.append(location)
    return kept


def _ranked(reader: Reader, wheel: FoundFile) -> FoundFile:
    version, links = wheel.location.file.version, reader.links_to(wheel.location)
    winners = [
        outranking(link.entry, (each.entry for each in page.links(version)))
        for page, link in (links if wheel.location.is_wheel else ())
    ]
    winner = (winners[0] or "") if winners and all(winners) else ""
    is_still_taken = bool(winner) and wins_elsewhere(reader, wheel.location)
    return replace(
        wheel,
        is_yanked=any(link.entry.yanked is not None for _, link in links),
        outranked_by="" if is_still_taken else winner,
        wins_elsewhere=is_still_taken,
    )


def wins_elsewhere(reader: Reader, wheel: Location) -> bool:
    """Whether another variant of its channel lists the wheel too, with no file that outranks it."""
    project, version = reader.project(wheel), wheel.file.version
    for page, link in project.links_to(wheel.key):
        places = (each for each in project.places[page.key] if each.channel.name == wheel.channel)
        is_anothers = any(each.variant not in (wheel.variant, TOP_LEVEL) for each in places)
        if is_anothers and not outranking(link.entry, (e.entry for e in page.links(version))):
            return True
    return False


def _locations(
    reader: Reader, channel: Channel, selection: Selection, allow_holes: bool
) -> list[Location]:
    version, typed = Version(selection.version), wanted_variants(reader.site, selection)
    if typed and (channel.has_variants or selection.variants):
        variants = named_variants(reader, channel, typed, selection.package, version)
    else:
        typed, variants = [], [*reader.variants(channel, selection.package, version), TOP_LEVEL]
    found = in_parallel(lambda variant: _of_version(reader, channel, selection, variant), variants)
    if typed:
        found = _with_shown(reader, channel, selection, dict(zip(variants, found, strict=True)))
        if selection.as_shown and not selection.variants:
            _warn_of_default(reader, channel, selection, variants, found)
    chosen: dict[str, Location] = {}
    problems = []
    for variant, matches in zip(variants, found, strict=True):
        lacking = _lacking_pythons(selection, matches)
        if lacking or (typed and not matches):  # Of all variants, most have no such version.
            problem = no_match(reader, channel, selection, [variant], lacking)
            if typed and not allow_holes and (matches or selection.variants):
                raise problem
            problems.append(problem)
        for location in filter(selection.has_python, matches):
            chosen.setdefault(location.key, location)
    if not chosen:
        raise problems[0] if problems else no_match(reader, channel, selection, variants, [])
    for problem in problems:
        reader.site.reporter.warn(problem.cause)
    return list(chosen.values())


def _with_shown(
    reader: Reader, channel: Channel, selection: Selection, found: dict[str, list[Location]]
) -> list[list[Location]]:
    """Adds the top level's files that a variant's pages show, where it has none of its own.

    That is judged for each platform that is named, and otherwise for the whole variant.
    """
    is_asked = selection.as_shown or selection.names_shown
    if TOP_LEVEL in found or not (is_asked and channel.settings.top_level_everywhere):
        return list(found.values())
    version, result, left = Version(selection.version), [], set[Location]()
    top = _of_version(reader, channel, selection, TOP_LEVEL)
    for variant, own in found.items():
        keys = channel.own_pages(variant, project=selection.package, version=version.public)
        linked = {k.key for page in reader.pages(keys if top else ()) for k in page.links(version)}
        shown = [at for at in top if at.key in linked]
        result.append(_filled_in(own, shown, selection) if selection.as_shown else own)
        left.update(filter(selection.has_python, shown))
    if selection.variants and all(result) and (left := left.difference(*result)):
        reader.site.reporter.warn(
            f"Passing over {counted(len(left), 'file')} of the top level that these variants "
            f"show too, such as {min(at.key for at in left)}. The variant `none` takes them."
        )
    return result


def _filled_in(own: list[Location], shown: list[Location], selection: Selection) -> list[Location]:
    unmet = [each for each in selection.platforms if not _is_any_on(own, each)]
    return [*own, *(at for at in shown if not own or any(_is_any_on([at], p) for p in unmet))]


def _is_any_on(files: Iterable[Location], platform: str) -> bool:
    return any(at.is_wheel and on_platform(at.name, platform) for at in files)


def _warn_of_default(
    reader: Reader,
    channel: Channel,
    selection: Selection,
    taken: list[str],
    found: list[list[Location]],
) -> None:
    every = [*reader.variants(channel, selection.package, Version(selection.version)), TOP_LEVEL]
    ours = replace(selection, elsewhere=False)
    others = in_parallel(
        lambda each: _of_version(reader, channel, ours, each), set(every) - {*taken}
    )
    unselected = set(chain(*others)).difference(*found)
    if left := {at.key: at.variant for at in unselected if selection.has_python(at)}:
        reader.site.reporter.warn(
            f"The site's default variants leave out {counted(len(left), 'wheel')} of "
            f"{selection.package} {selection.version}, in {some(sorted(left.values()))}. "
            "--variant all takes them too."
        )


def _of_version(
    reader: Reader, channel: Channel, selection: Selection, variant: str
) -> list[Location]:
    kinds = ("wheel", "sdist") if selection.sdists else ("wheel",)
    files = [
        at
        for at in _files(reader, channel, variant, selection.package, Version(selection.version))
        if at.file.kind in kinds and selection.has_version(at.file.version)
        if selection.has_platform(at)
    ]
    ours = [at for at in files if selection.elsewhere or not at.is_elsewhere]
    if ours and (others := [at for at in files if at not in ours and selection.has_python(at)]):
        reader.site.reporter.warn(
            f"Passing over {counted(len(others), 'file')} on other hosts, which can't be changed "
            f"or promoted, such as {others[0].key}."
        )
    return ours


def _files(
    reader: Reader, channel: Channel, variant: str, project: str, version: Version
) -> list[Location]:
    """A link to another host that has the name of one of our files may well lead to it."""
    ours = reader.files(channel, variant, project, version)
    names = {each.filename for each in ours}
    theirs = reader.elsewhere(channel, variant, project, version)
    return [*ours, *(each for each in theirs if each.filename not in names)]


def _lacking_pythons(selection: Selection, matches: list[Location]) -> list[str]:
    names = [at.name for at in matches if at.is_wheel]
    return [p for p in selection.pythons if names and not any(runs_on(n, p) for n in names)]


def _by_name(reader: Reader, channel: Channel, selection: Selection) -> Matches:
    name = WheelName.parse(selection.wheel)
    variant = variant_for(reader, channel, selection, name)
    folder = channel.folder_for(variant, name)
    usual = Location(channel.name, variant, f"{folder or ''}{name}")
    found = None if folder is None else reader.lookup(usual)
    if found and not reader.links_in_place_of(usual):
        return Matches([found], [])
    files = _files(reader, channel, variant, name.project, name.parsed_version)
    listed = [at for at in files if at.is_wheel and (selection.elsewhere or not at.is_elsewhere)]
    named = _without_strays(reader, [each for each in listed if each.name == name])
    if found and usual in named:
        return Matches([found], [])
    named = named or [each for each in listed if str(each.name).lower() == str(name).lower()]
    if len(named) == 1:
        found = reader.lookup(named[0])
        return Matches([found], []) if found else Matches([], named)
    like = replace(selection, package=name.project, version=name.version)
    raise no_match(reader, channel, like, [variant], [])


def variant_lists(reader: Reader, wheels: Iterable[Location]) -> list[FoundFile]:
    """The NAME-VERSION-variants.json files that stand beside these wheels' variant labels."""
    lists: dict[str, Location] = {}
    for at in (each for each in wheels if each.is_wheel and each.name.label):
        links = (link for page in reader.own_pages(at) for link in page.links(at.file.version))
        wanted = at.file._replace(kind="variants")
        for key in (link.key for link in links if link.key and file_name(link.key) == wanted):
            lists.setdefault(key, Location(at.channel, at.variant, key))
    return list(filter(None, in_parallel(reader.lookup, lists.values())))


def signatures(reader: Reader, files: Iterable[Location]) -> list[FoundFile]:
    """The GPG signatures that these files' links announce."""
    ours = (at for at in files if not at.is_elsewhere)
    signed = (at for at in ours if any(link.entry.is_signed for _, link in reader.links_to(at)))
    keys = (Location(at.channel, at.variant, at.key + SIGNATURE) for at in signed)
    return list(filter(None, map(reader.lookup, keys)))


def sdists_left(reader: Reader, taken: Sequence[Location]) -> list[str]:
    """The sdists on offer that are of these files' releases, but not among them."""
    keys, left = {at.key for at in taken}, set[str]()
    for at in {(each.variant, each.file): each for each in taken}.values():
        for link in (k for page in reader.own_pages(at) for k in page.links(at.file.version)):
            name = file_name(link.entry.filename)
            is_left = link.file_key not in keys and link.entry.yanked is None
            if is_left and name and name.kind == "sdist" and name.release == at.file.release:
                left.add(link.entry.filename)
    return sorted(left)
