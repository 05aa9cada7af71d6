"""What a withdrawal means for users: what they get in its place, and what no longer installs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest

from msgspec.structs import replace
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmend.errors import BadWheelError
from wheelmend.index.entry import Entry
from wheelmend.index.find import sdists_left
from wheelmend.index.goal import Yank
from wheelmend.index.page import Link
from wheelmend.index.read import Reader
from wheelmend.installers.choice import runs_beside, satisfies
from wheelmend.installers.question import parsed
from wheelmend.operations.check.releases import newest_of
from wheelmend.operations.installing import gate
from wheelmend.operations.release import links_for, requirements_in
from wheelmend.site.channel import Channel, Location
from wheelmend.site.file_name import file_name
from wheelmend.threads import DIRECTORIES_AT_ONCE, in_parallel
from wheelmend.transaction.changes import Change
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.name import WheelName, public_of
from wheelmend.wheel.variant import TOP_LEVEL
from wheelmend.wheel.wheel import Wheel

MOST_SEARCHED = 2000


@dataclass(frozen=True)
class Fallback:
    """What an installer takes in place of one withdrawn wheel, when no version is asked for."""

    filename: str
    variant: str
    version: str | None
    """None if nothing is left for that wheel's systems."""


@dataclass(frozen=True)
class Dependent:
    """A wheel that stays, with a requirement that only a withdrawn wheel meets."""

    filename: str
    variant: str
    requirement: str


@dataclass(frozen=True)
class Consequences:
    """The consequences of one withdrawal."""

    fallbacks: tuple[Fallback, ...] = ()
    dependents: tuple[Dependent, ...] = ()


def consequences_of(
    reader: Reader, withdrawn: Sequence[Location], changes: Sequence[Change]
) -> Consequences:
    """Works out what users get once these wheels are withdrawn, and warns of what would fail.

    The wheels must all be of one channel, whose pages still list them.
    """
    if not withdrawn:
        return Consequences()
    channel, keys = reader.site.channel(withdrawn[0].channel), {each.key for each in withdrawn}

    @cache
    def links(variant: str, project: str) -> list[Link]:
        return links_for(reader, channel, variant, project)

    def sdists(variant: str, project: str) -> Iterator[Entry]:
        """As if built: installers take one on any system that its requires-python allows."""
        for page in reader.pages(channel.own_pages(variant, project=project)):
            for link in (each for each in page.links() if each.file_key not in keys):
                name = file_name(link.entry.filename)
                if name and (name.project, name.kind) == (project, "sdist"):
                    yield replace(link.entry, filename=f"any-{name.version}-py2.py3-none-any.whl")

    for filename in sdists_left(reader, withdrawn):
        reader.site.reporter.warn(
            f"{filename} is not withdrawn, since it is not a wheel, so installers may build that "
            "version from it. --sdists takes it too."
        )
    withdrawn = [each for each in withdrawn if each.is_wheel]
    if not withdrawn:
        return Consequences()

    @cache
    def left(variant: str, project: str) -> list[Entry]:
        """In the order in which installers prefer them."""
        kept = (link.entry for link in links(variant, project) if link.file_key not in keys)
        return sorted([*kept, *sdists(variant, project)], key=_preference, reverse=True)

    def fallback(wheel: Location) -> Fallback:
        usable = (each for each in left(wheel.variant, wheel.name.project) if each.yanked is None)
        best = next((each for each in usable if runs_beside(wheel.name, each)), None)
        version = WheelName.parse(best.filename).version if best else None
        return Fallback(wheel.filename, wheel.variant, version)

    yanked = {each.key for each in changes if isinstance(each.links, Yank)}
    if at := next((e for e in withdrawn if e.key in yanked and _outranks(e, left)), None):
        reader.site.reporter.warn(
            f"Where {at.name.project}=={at.name.version} is asked for, uv still takes "
            f"{at.filename}, since its build tag is the highest. To stop that, withdraw it with "
            "--remove, or roll back its run."
        )

    projects, requires = {each.name.project for each in withdrawn}, dict[Location, set[str]]()

    def dependents(wheel: Location) -> list[Dependent]:
        found = []
        metadata = _metadata(reader, wheel)
        # Also those of extras, which another project may ask for.
        named = filter(None, map(parsed, MetadataFields.parse(metadata).values("Requires-Dist")))
        requires[wheel] = {canonicalize_name(each.name) for each in named}
        for each in requirements_in(metadata, wheel.name):
            if (project := canonicalize_name(each.name)) in projects:
                gone = (k.entry for k in links(wheel.variant, project) if k.file_key in keys)
                is_met = satisfies(left(wheel.variant, project), each, wheel.name)
                if not is_met and satisfies(gone, each, wheel.name):
                    text = f"{each.name}{each.specifier}"
                    found.append(Dependent(wheel.filename, wheel.variant, text))
        return found

    others = _other_wheels(reader, channel, withdrawn)
    found = in_parallel(dependents, others, DIRECTORIES_AT_ONCE)
    if users := _newest_users(requires, projects):
        gate.report(reader.site, gate.of_withdrawal(reader, changes, users))
    return Consequences(tuple(map(fallback, withdrawn)), tuple(d for each in found for d in each))


def _newest_users(requires: dict[Location, set[str]], projects: set[str]) -> list[Location]:
    """The newest release of each project that may need these, however indirectly."""
    needed = set(projects)
    while more := {at.file.project for at, its in requires.items() if its & needed} - needed:
        needed |= more
    users = [at for at in requires if at.file.project in needed - projects]
    versions: dict[tuple[str, str], set[Version]] = {}
    for at in users:
        versions.setdefault((at.variant, at.file.project), set()).add(public_of(at.file.version))
    newest = {place: newest_of(its) for place, its in versions.items()}
    return [at for at in users if public_of(at.file.version) in newest[at.variant, at.file.project]]


def _outranks(at: Location, left: Callable[[str, str], list[Entry]]) -> bool:
    """Whether a lower build of the wheel stays on offer."""
    offered = (each for each in left(at.variant, at.name.project) if each.yanked is None)
    names = (WheelName.parse(each.filename) for each in offered if at.name.build)
    alike = (n for n in names if (n.parsed_version, n.tags) == (at.file.version, at.name.tags))
    return any(each.build_order < at.name.build_order for each in alike)


def _preference(entry: Entry) -> tuple[object, ...]:
    version = WheelName.parse(entry.filename).parsed_version
    return not version.is_prerelease, version


def _other_wheels(
    reader: Reader, channel: Channel, withdrawn: Sequence[Location]
) -> list[Location]:
    """Those that are listed beside the withdrawn ones; past a limit, each project's newest."""
    variants, keys = {each.variant for each in withdrawn}, {each.key for each in withdrawn}
    if TOP_LEVEL in variants and channel.settings.top_level_everywhere:
        variants.update(reader.variants(channel, withdrawn[0].name.project))
    for at in withdrawn:  # Another variant's page may link to the file.
        places = reader.project(at).places_of(at.key)
        variants.update(
            p.variant for p in places if p.channel is channel and p.variant != TOP_LEVEL
        )
    projects = {each.name.project for each in withdrawn}

    def newest_first(variant: str, project: str) -> list[Location]:
        if projects == {project}:
            return []
        listed = (link.key for link in links_for(reader, channel, variant, project))
        wheels = [Location(channel.name, variant, k) for k in listed if k and k not in keys]
        return sorted(wheels, key=lambda each: each.name.parsed_version, reverse=True)

    pairs = [(v, project) for v in sorted(variants) for project in reader.projects(channel, v)]
    by_project = in_parallel(lambda pair: newest_first(*pair), pairs)
    in_turns = (wheel for turn in zip_longest(*by_project) for wheel in turn if wheel)
    by_key: dict[str, Location] = {}
    for wheel in in_turns:  # One that several variants show is judged on its own.
        if wheel.key not in by_key or channel.variant_at(wheel.key) == wheel.variant:
            by_key[wheel.key] = wheel
    wheels = list(by_key.values())
    if len(wheels) > MOST_SEARCHED:
        reader.site.reporter.warn(
            f"Of {len(wheels):,} other wheels, only the {MOST_SEARCHED:,} newest were searched "
            "for pins."
        )
    return wheels[:MOST_SEARCHED]


def _metadata(reader: Reader, wheel: Location) -> bytes:
    if sidecar := reader.get(wheel.sidecar_key, reader.primary):
        return sidecar.data
    with suppress(BadWheelError):
        if found := reader.lookup(wheel):
            return Wheel(found.open(), wheel.name).core_metadata()
    return b""
