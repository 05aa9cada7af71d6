"""On a channel whose variants all show the top level, what a promotion has them show besides."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelmend.index.read import Reader
from wheelmend.operations import listing
from wheelmend.site.channel import Channel, Location
from wheelmend.threads import in_parallel
from wheelmend.transaction.changes import Change, state_of
from wheelmend.wheel.status import Status
from wheelmend.wheel.variant import TOP_LEVEL

_BEFORE_THE_RELEASE = -1


def missing_links(
    reader: Reader,
    channel: Channel,
    wheels: Iterable[tuple[Change, list[Requirement]]],
    planned: Sequence[Change],
) -> list[Change]:
    """Lists the top level's earlier wheels on the variants that gain these.

    They are those of the same release, such as a reissue, and those that the new ones require.
    """
    if not channel.settings.top_level_everywhere:
        return []
    coming, lacking = {each.key for each in planned}, defaultdict[Location, set[str]](set)
    asked = {
        (variant, requirement)
        for change, requirements in wheels
        for variant in _gaining(reader, channel, change)
        for requirement in (_own_release(change.location), *requirements)
    }
    for variant, requirement in asked:
        for at in _unshown(reader, channel, variant, requirement):
            if at.key not in coming:
                lacking[at].add(variant)
    changes = in_parallel(lambda each: _listing(reader, *each), lacking.items())
    return sorted(filter(None, changes), key=lambda each: each.key)


def _own_release(at: Location) -> Requirement:
    return Requirement(f"{at.file.project}=={at.file.version.public}")


def _gaining(reader: Reader, channel: Channel, change: Change) -> set[str]:
    """The variants whose own pages are to list the wheel."""
    at, pages = change.location, change.pages.own if change.pages else ()
    source = reader.project(change.made_from or at).places.values()
    variants = {at.variant, *(place.variant for places in source for place in places)}
    keys = {each: channel.own_pages(each, **at.placeholders) for each in variants - {TOP_LEVEL}}
    return {variant for variant, own in keys.items() if not {*own}.isdisjoint(pages)}


def _unshown(
    reader: Reader, channel: Channel, variant: str, requirement: Requirement
) -> Iterator[Location]:
    project = canonicalize_name(requirement.name)
    # A page that exists is its owner's, or an indexer's, to keep.
    pages = reader.pages(channel.own_pages(variant, project=project))
    for at in () if pages else reader.wheels(channel, TOP_LEVEL, project):
        if not at.is_elsewhere and requirement.specifier.contains(at.file.version, True):
            yield at


def _listing(reader: Reader, at: Location, variants: set[str]) -> Change | None:
    if not ((links := reader.links_to(at)) and (found := reader.lookup(at))):
        return None
    places = [at, *(Location(at.channel, each, at.key) for each in sorted(variants))]
    pages, adding = listing.as_published(reader, places, links[0][1].entry, _BEFORE_THE_RELEASE)
    notes = (f"list it on {', '.join(sorted(variants))}",)
    return Change(at, Status.WOULD_FIX, state_of(found), None, adding, pages, notes)
