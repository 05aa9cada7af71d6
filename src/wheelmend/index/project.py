"""Every page of one project, and from them where each of its files is listed, and should be."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from wheelmend.errors import WheelmendError
from wheelmend.index.page import Link, Page
from wheelmend.index.state import Linked, Pages, links_on, twins_of
from wheelmend.site.channel import Channel, Location
from wheelmend.site.file_name import file_name
from wheelmend.wheel.variant import TOP_LEVEL


class PagePlace(NamedTuple):
    """Whose page a key is."""

    channel: Channel
    variant: str


Places = dict[str, list[PagePlace]]
"""By page. Channels can share one."""


@dataclass(frozen=True)
class Project:
    """Its pages on some or all channels and variants, in every encoding and store."""

    pages: Pages
    """Only those that exist."""
    places: Places
    unreadable: dict[tuple[str, str], WheelmendError]
    """By store and key. A page there may link to anything."""

    def with_more(self, more: "Project") -> "Project":
        return Project(
            self.pages | more.pages, self.places | more.places, self.unreadable | more.unreadable
        )

    def is_flat(self, page_key: str) -> bool:
        return self.places[page_key][0].channel.is_flat(page_key)

    def each_page(self) -> Iterator[Page]:
        return (each.page for held in self.pages.values() for each in held.values())

    def links_to(self, key: str) -> Linked:
        return links_on(self.pages, self.pages, key)

    def with_twins(self, page_keys: Iterable[str]) -> list[str]:
        """These pages, and those that exist of their other encodings."""
        keys = list(dict.fromkeys(page_keys))
        return list(dict.fromkeys([*keys, *(t for key in keys for t in twins_of(key, self.pages))]))

    def places_of(self, key: str) -> list[PagePlace]:
        """The channels and variants whose pages link to a file."""
        pages = dict.fromkeys(page.key for page, _ in self.links_to(key))
        return [
            place for page in pages if not self._is_anyones(page) for place in self.places[page]
        ]

    def _is_anyones(self, page_key: str) -> bool:
        """A page beside the files is on no channel in particular, if several have such pages."""
        channels = {each.channel.name: each.channel for each in self.places[page_key]}.values()
        values = (each.page_at(page_key) or {} for each in channels)
        return len(channels) > 1 and all("folder" in each for each in values)

    def namesakes(self, location: Location) -> set[str]:
        """The other files of this name that any page links to."""
        links = (link for page in self.each_page() for link in page.links_called(location))
        return {link.key for link in links if link.key} - {location.key}

    def showing(self, channel: Channel, location: Location, variant: str) -> list[str]:
        """The channel's existing pages that show the files of a variant."""
        if variant == TOP_LEVEL and channel.settings.top_level_everywhere:
            return [k for k in self.pages if any(p.channel is channel for p in self.places[k])]
        return [k for k in channel.all_pages(variant, **location.placeholders) if k in self.pages]

    def lacking(
        self, channel: Channel, wheel: Location, variants: Iterable[str], links: Linked
    ) -> tuple[str, ...]:
        """The pages that list the wheel's version, but not the wheel."""
        ours, listing = wheel.file, {page.key for page, _ in links}

        def is_of_its_version(link: Link) -> bool:
            theirs = file_name(link.entry.filename)
            if not links:  # Listing it must not bring back a withdrawn version.
                return theirs == ours and link.entry.yanked is None
            if theirs and channel.has_variant_folders:  # Then labels may share a page.
                return theirs.kind == "wheel" and theirs.release == ours.release
            return theirs == ours

        def lacks(key: str) -> bool:
            there = [k for each in self.pages[key].values() for k in each.page.links(ours.version)]
            is_named = any(link.entry.filename == wheel.filename for link in there)
            return not is_named and any(map(is_of_its_version, there))

        showing = (key for variant in variants for key in self.showing(channel, wheel, variant))
        return tuple(key for key in dict.fromkeys(showing) if key not in listing and lacks(key))
