"""Finds the stored wheels that a listed release pins, but that no page lists any more."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelmend.audit.requirements import in_force
from wheelmend.installers.choice import is_pin
from wheelmend.installers.question import parsed
from wheelmend.operations.installing.offers import Offers
from wheelmend.site.channel import Location
from wheelmend.site.file_name import file_name
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.variant import TOP_LEVEL

Needed = dict[str, dict[str, str]]
"""By key, then by the variant that is to list it: the release that pins it."""


@lru_cache(maxsize=256)
def _pins_in(metadata: bytes) -> tuple[Requirement, ...]:
    lines = MetadataFields.parse(metadata).values("Requires-Dist")
    return tuple(each for each in map(parsed, lines) if each and is_pin(each))


def has_lasting_pins(at: Location) -> bool:
    """Indexers prune what old nightlies need."""
    return at.is_wheel and not at.file.version.is_devrelease


class Pins:
    """Collects both sides while the projects are checked. Any thread may note them."""

    def __init__(self) -> None:
        self._users: dict[tuple[str, bytes, str], Location] = {}
        self._unlisted = defaultdict[str, list[Location]](list)

    def note_user(self, at: Location, variant: str, metadata: bytes) -> None:
        if has_lasting_pins(at):
            self._users[variant, metadata, at.name.platform] = at

    def note_unlisted(self, wheels: Iterable[Location]) -> None:
        for at in wheels:
            self._unlisted[at.file.project].append(at)

    def needed(self, offers: Offers) -> dict[str, Needed]:
        """By project."""
        found = defaultdict[str, Needed](dict)
        for (variant, metadata, _), user in self._users.items():
            pins = [p for p in _pins_in(metadata) if canonicalize_name(p.name) in self._unlisted]
            for pin in in_force(pins, user.name):
                project = canonicalize_name(pin.name)
                for at in self._lacking(offers, variant, project, pin):
                    by = f"{user.file.project} {user.file.version.public}"
                    found[project].setdefault(at.key, {}).setdefault(variant, by)
        return found

    def _lacking(
        self, offers: Offers, variant: str, project: str, pin: Requirement
    ) -> list[Location]:
        listed = (file_name(each.filename) for each in offers.index_of(variant).files(project))
        if any(name and pin.specifier.contains(name.version, True) for name in listed):
            return []
        shown = {variant, TOP_LEVEL} if offers.channel.settings.top_level_everywhere else {variant}
        stored = (at for at in self._unlisted[project] if at.variant in shown)
        return [at for at in stored if pin.specifier.contains(at.file.version, True)]
