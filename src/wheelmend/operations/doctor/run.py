"""Runs the rehearsals of all stores at once, within a minute, and cleans up however they end."""

import threading
from collections.abc import Collection
from concurrent.futures import Future, wait
from functools import partial

from wheelmend.errors import StoreError
from wheelmend.operations.doctor import names, public_probes
from wheelmend.operations.doctor.rehearsal import Rehearsal, in_background
from wheelmend.operations.doctor.results import Concern, Probe, Status
from wheelmend.site.channel import Channel
from wheelmend.site.site import Site

SECONDS_TO_PROBE = 42.0
SECONDS_TO_CLEAN = 12.0
# A cancelled job has seven seconds for these two.
_SECONDS_FOR_LAST_REQUESTS = 2.0
_SECONDS_TO_CLEAN_IF_INTERRUPTED = 4.0


class _Doctor:
    def __init__(self, site: Site, channels: list[Channel]) -> None:
        self._site, self._channels = site, channels
        self._stop, self._primary_is_probed = threading.Event(), threading.Event()
        self._folders = list(dict.fromkeys(r for each in channels for r in sorted(each.roots)))
        self._further_folders: list[str] = []
        self._stores = [Rehearsal(site, each, self._folders, self._stop) for each in site.settings]
        self._work: dict[Future[object], Rehearsal] = {}
        self._interruption: KeyboardInterrupt | None = None

    def run(self) -> list[Probe]:
        try:
            self._start()
            wait(self._work, SECONDS_TO_PROBE)
        except KeyboardInterrupt as error:
            self._interruption = error
        self._stop.set()
        for store in (store for future, store in self._work.items() if not future.done()):
            cause = f"The probes did not end within {SECONDS_TO_PROBE:.0f} s, so some are missing."
            remedy = "Check the network, the store's endpoint and the public URL."
            store.results.add_error("time", StoreError(cause, remedy))
        self._clean_up()

        probes = [probe for store in self._stores for probe in store.results.probes()]
        if self._interruption:
            for probe in probes:
                if probe.name == "clean-up" and probe.status != Status.OK:
                    self._site.reporter.warn(probe.message)
            raise self._interruption
        for future in filter(Future.done, self._work):
            future.result()  # Raises what no probe expected.
        return probes

    def _start(self) -> None:
        primary, *mirrors = self._stores
        self._work[in_background(self._probe_primary)] = primary
        purge = partial(public_probes.purge, self._site, primary.results)
        self._work[in_background(purge)] = primary
        for mirror in mirrors:
            if self._site.flags.no_r2:
                mirror.results.skip("connection", "--no-r2 leaves the mirrors alone")
            else:
                self._work[in_background(partial(self._probe_mirror, mirror))] = mirror

    def _probe_primary(self) -> None:
        site, primary = self._site, self._stores[0]
        try:
            primary.connect()
            if not primary.store:
                return
            primary.probe_places()
            examples = public_probes.find_examples(
                site, self._channels, primary.places, primary.results
            )
            self._further_folders = public_probes.further_folders(examples, self._folders)
            primary.probe_further(self._further_folders)
        finally:
            self._primary_is_probed.set()
        public_probes.follow_examples(site, examples, primary.results)
        if site.public_url and (vault := primary.places[0]) in primary.written:
            probe = partial(public_probes.private_backups, site, vault)
            primary.results.attempt("private-backups", probe)

    def _probe_mirror(self, mirror: Rehearsal) -> None:
        mirror.connect()
        mirror.probe_places()
        # A primary that stalls must not make its mirrors late too.
        self._primary_is_probed.wait(SECONDS_TO_PROBE / 2)
        mirror.probe_further(self._further_folders)
        mirror.probe_reading_through(self._stores[0])

    def _wait(self, futures: Collection[Future[object]], seconds: float) -> None:
        """A first signal shortens the wait, and a second one ends the clean-up."""
        if not self._interruption:
            try:
                wait(futures, seconds)
                return
            except KeyboardInterrupt as error:
                self._interruption = error
        wait(futures, min(seconds, _SECONDS_TO_CLEAN_IF_INTERRUPTED))

    def _clean_up(self) -> None:
        self._wait(self._work, _SECONDS_FOR_LAST_REQUESTS)
        places = [(store, place) for store in self._stores for place in store.places]
        stalled = [place for _, place in places if place.is_writing]
        cleaning = [in_background(partial(store.clean, place)) for store, place in places]
        self._wait(cleaning, SECONDS_TO_CLEAN)
        for future, (store, place) in zip(cleaning, places, strict=True):
            if future.done():
                future.result()
            if place in stalled or not future.done():
                concern = Concern(
                    "The store did not answer in time, so files or uploads may be left at "
                    f"{place.label}{place.stem}*.",
                    f"A doctor that starts {names.ABANDONED_AFTER} s after this one removes them.",
                )
                store.results.add_error("clean-up", concern)
        for store in self._stores:
            if store.new_folders:
                store.new_folders.remove()


def doctor(site: Site, channels: list[Channel]) -> list[Probe]:
    """The result of each probe on each store. After a signal it cleans up, then raises."""
    return _Doctor(site, channels).run()
