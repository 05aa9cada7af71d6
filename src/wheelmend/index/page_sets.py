"""Which pages a file belongs on, and which lists name those."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from wheelmend.index.goal import Form, PageSet
from wheelmend.index.name_list import Mention, NameList, mentions_of
from wheelmend.index.page import PageError
from wheelmend.index.read import Reader
from wheelmend.site.channel import Channel, Location
from wheelmend.wheel.variant import TOP_LEVEL


def pages_for(reader: Reader, location: Location, known: PageSet | None = None) -> PageSet:
    """The pages that link to a file now, with its variant's and those that are `known`."""
    if not (channel := reader.site.channels.get(location.channel)):
        return known or PageSet()
    if known is None:
        values = location.placeholders
        known = PageSet(
            tuple(channel.own_pages(location.variant, **values)),
            tuple(channel.all_pages(location.variant, **values)),
            form=Form.of(channel),
        )
    project = reader.project(location)
    # A file on another host stays there, so each link to it stands by itself.
    links = () if location.is_elsewhere else project.links_to(location.key)
    linking = project.with_twins(page.key for page, _ in links)
    others = [key for key in dict.fromkeys((*known.keys, *linking)) if key not in known.own]

    def is_shared(key: str) -> bool:
        places = project.places.get(key, ())
        return key in known.shared or any(place.channel is channel for place in places)

    foreign = tuple(key for key in others if not is_shared(key))
    flat = tuple(k for k in (*known.own, *others) if k in project.places and project.is_flat(k))
    return replace(known, shared=tuple(filter(is_shared, others)), foreign=foreign, flat=flat)


def possible_pages(reader: Reader, location: Location) -> list[str]:
    """The channel's pages that a new file belongs on, whether or not they exist."""
    channel, variants = reader.site.channel(location.channel), [location.variant]
    is_everywhere = location.variant == TOP_LEVEL and channel.settings.top_level_everywhere
    if is_everywhere and channel.settings.generate:
        variants += reader.variants(channel, *location.file[:2])
    keys = (channel.all_pages(each, **location.placeholders) for each in variants)
    return list(dict.fromkeys(key for its in keys for key in its))


def with_lists(reader: Reader, location: Location, pages: PageSet, keys: Iterable[str]) -> PageSet:
    """Adds the lists above these pages, which a run may make or delete."""
    places, own = reader.project(location).places, reader.site.channel(location.channel)
    above: list[Mention] = []
    for key in dict.fromkeys((*keys, *pages.of_channel * pages.form.generate)):
        channel = places[key][0].channel if key in pages.foreign and key in places else own
        above += mentions(reader, channel, key, bool(reader.pages([key])))
    return replace(pages, above=tuple(dict.fromkeys((*pages.above, *above))))


def mentions(reader: Reader, channel: Channel, key: str, exists: bool = True) -> Iterator[Mention]:
    """Where the lists name this page. One that leaves an existing page out may go on so."""
    for mention in mentions_of(channel, key):
        with suppress(PageError):  # The command that would write it warns of that.
            held = reader.stored(mention.page, reader.primary, is_list=True)
            page = held.page if held else None
            if exists and not (isinstance(page, NameList) and page.links_named(mention.name)):
                return
            exists = held is not None
        yield mention
