"""An `--output-dir` in a bucket. A wheel's input is noted in its object's metadata."""

from contextlib import suppress

from wheelmend.errors import UsageError, WheelmendError
from wheelmend.operations.output import Occupant, OutputDir, Splicer, in_the_way
from wheelmend.site.site import Site, StoreSettings
from wheelmend.store.address import BucketAddress
from wheelmend.store.base import Revision
from wheelmend.store.parts import PartDigests
from wheelmend.store.traits import with_checksum
from wheelmend.wheel.splice import Spliced

_INPUT_KEY = "input-sha256"


class OutputBucket(OutputDir):
    """An --output-dir in a bucket.

    An input is read once to be hashed, and once more as it is uploaded. No ACL is set.
    """

    def __init__(self, site: Site, address: BucketAddress) -> None:
        _require_outside_channels(site, address)
        self._store = StoreSettings(address, address).connect(is_mirror=False)
        self._reporter = site.reporter

    def url(self, filename: str) -> str:
        return self._store.url(filename)

    def occupant(self, filename: str) -> Occupant | None:
        live = self._store.head(filename)
        return self._described(live) if live else None

    def _described(self, live: Revision) -> Occupant:
        made_from = live.traits["Metadata"].get(_INPUT_KEY)
        ours = live.sha256 if made_from else None  # Another program's claim may be stale.
        return Occupant(
            self.url(live.key),
            live.size,
            made_from,
            lambda: ours or self._store.rehash(live, self._reporter),
        )

    def write(self, filename: str, expected_size: int, splice: Splicer) -> Spliced:
        store, digests = self._store, PartDigests()
        new = splice([digests])
        if live := store.head(filename):
            occupant = self._described(live)
            if occupant.has_bytes_of(new):
                return new
            if not occupant.gives_way_to(new):
                raise in_the_way([occupant])
        traits = with_checksum({"Metadata": {_INPUT_KEY: new.old_sha256}}, new.sha256)
        pending = store.prepare(filename, traits)
        try:
            store.publish(store.fill_with_wheel(pending, new, digests, None, self._reporter), live)
        except BaseException:
            with suppress(WheelmendError):  # The first failure is the one to report.
                store.discard(pending)
            raise
        return new


def _require_outside_channels(site: Site, output: BucketAddress) -> None:
    """A wheel written there would have no backup, no mirror and no link."""
    for address in (each.address for each in site.settings):
        if (
            isinstance(address, BucketAddress)
            and address.bucket == output.bucket
            and output.prefix.startswith(address.prefix)
            and (channel := site.channel_at(output.prefix.removeprefix(address.prefix)))
        ):
            raise UsageError(
                f"--output-dir {output} is where the {channel.name} channel keeps its wheels.",
                "To publish there, leave --output-dir out, or use `wheelmend promote`.",
            )
