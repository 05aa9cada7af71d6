"""The wheels that the audit compares a promoted release with."""

from collections.abc import Sequence

from packaging.version import Version

from wheelmend.index.read import FoundFile, Reader
from wheelmend.operations.installing.completeness import on_offer, release_before
from wheelmend.operations.installing.offers import Draft, Offers
from wheelmend.site.channel import Location
from wheelmend.threads import in_parallel
from wheelmend.wheel.name import public_of


def previous_wheels(
    reader: Reader, promoted: Sequence[Location], like: Version | None
) -> list[FoundFile]:
    """For each release, those of the one before it on its new channel, or of the version `like`."""
    old: dict[str, Location] = {}
    for at in {each.file.release: each for each in promoted}.values():
        offers = Offers(reader, reader.site.channel(at.channel), Draft(), keep=True)
        listed = on_offer(offers, reader.project(at), at.file.project)
        before = like or release_before(listed, public_of(at.file.version))
        old |= {each.key: each for each in listed if public_of(each.file.version) == before}
    return list(filter(None, in_parallel(reader.lookup, old.values())))
