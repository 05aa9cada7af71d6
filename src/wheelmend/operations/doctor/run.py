"""Runs the rehearsals of all stores at once, within a minute, and cleans up however they end."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial

from wheelmend import stopping
from wheelmend.errors import StoreError
from wheelmend.operations.doctor import lease_probe, public_probes
from wheelmend.operations.doctor.report import Probe, report
from wheelmend.site import manage_v2
from wheelmend.site.channel import Channel
from wheelmend.site.site import Site, StoreSettings
from wheelmend.store.probes import names, rehearsal_of
from wheelmend.store.probes.place import Place
from wheelmend.store.probes.rehearsal import Rehearsal, detached
from wheelmend.store.probes.results import Concern, Status

SECONDS_TO_PROBE = 42.0
SECONDS_TO_CLEAN = 12.0
_SECONDS_FOR_LAST_REQUESTS = 2.0
_SECONDS_TO_REPORT = 1.5


class _Doctor:
    def __init__(self, site: Site, channels: list[Channel]) -> None:
        self._site, self._channels = site, channels
        self._stop, self._primary_is_probed = threading.Event(), threading.Event()
        self._folders = list(dict.fromkeys(r for each in channels for r in sorted(each.roots)))
        self._further_folders: list[str] = []
        primary, *mirrors = (each.address for each in site.settings)
        needs_checksums = manage_v2.needs_native_checksums(site)
        self._stores = [rehearsal_of(primary, self._stop, needs_checksums=needs_checksums)]
        self._stores += [rehearsal_of(each, self._stop, needs_checksums=False) for each in mirrors]
        self._work: dict[Future[object], Rehearsal] = {}
        self._cleaning: dict[Place, Future[object]] = {}
        self._stalled: list[Place] | None = None

    def run(self) -> list[Probe]:
        try:
            self._start()
            for future in wait(self._work, SECONDS_TO_PROBE).not_done:
                self._work[future].results.add_error("time", _too_late())
            self._clean_up(lambda: SECONDS_TO_CLEAN)
        except KeyboardInterrupt:
            self._clean_up(lambda: stopping.seconds_left(but_for=_SECONDS_TO_REPORT))
            for probe in self._probes():
                if probe.name == "clean-up" and probe.status != Status.OK:
                    self._site.reporter.warn(probe.message)
            raise
        for future in filter(Future.done, [*self._work, *self._cleaning.values()]):
            future.result()  # Raises what no probe expected.
        return self._probes()

    def _probes(self) -> list[Probe]:
        return [probe for store in self._stores for probe in report(store.results)]

    def _start(self) -> None:
        primary, *mirrors = self._stores
        self._work[detached(self._probe_primary)] = primary
        purge = partial(public_probes.purge, self._site, primary.results)
        self._work[detached(purge)] = primary
        for mirror, settings in zip(mirrors, self._site.settings[1:], strict=True):
            if self._site.flags.no_r2:
                mirror.results.skip("connection", "--no-r2 leaves the mirrors alone")
            else:
                self._work[detached(partial(self._probe_mirror, mirror, settings))] = mirror

    def _probe_primary(self) -> None:
        site, primary = self._site, self._stores[0]
        try:
            primary.connect(lambda: site.primary, self._folders)
            if not primary.places:
                return
            primary.probe_places()
            if (vault := primary.places[0]).can_write:
                primary.results.attempt("lease", partial(lease_probe.lease, vault), vault.label)
            else:
                primary.results.skip("lease", "doctor can't write there", vault.label)
            examples = public_probes.find_examples(
                site, self._channels, primary.places, primary.results
            )
            self._further_folders = public_probes.further_folders(examples, self._folders)
            primary.probe_further(self._further_folders)
        finally:
            self._primary_is_probed.set()
        public_probes.follow_examples(site, examples, primary.results)
        if site.public_url and vault.can_write:
            probe = partial(public_probes.private_backups, site, vault)
            primary.results.attempt("private-backups", probe)

    def _probe_mirror(self, mirror: Rehearsal, settings: StoreSettings) -> None:
        mirror.connect(partial(settings.connect, is_mirror=True), self._folders)
        mirror.probe_places()
        # A primary that stalls must not make its mirrors late too.
        self._primary_is_probed.wait(SECONDS_TO_PROBE / 2)
        mirror.probe_further(self._further_folders)
        mirror.probe_reading_through(self._stores[0])

    def _clean_up(self, seconds: Callable[[], float]) -> None:
        """If a signal cuts it short, it can be called again, and carries on."""
        self._stop.set()
        if self._stalled is None:
            wait(self._work, _SECONDS_FOR_LAST_REQUESTS)
            self._stalled = [p for store in self._stores for p in store.places if p.is_writing]
        places = [(store, place) for store in self._stores for place in store.places]
        for store, place in places:
            if place not in self._cleaning:
                self._cleaning[place] = detached(partial(store.clean, place))
        wait(self._cleaning.values(), seconds())
        for store, place in places:
            if place in self._stalled or not self._cleaning[place].done():
                store.results.add_error("clean-up", _may_be_left(place))
        for store in self._stores:
            store.finish()


def _too_late() -> StoreError:
    return StoreError(
        f"The probes did not end within {SECONDS_TO_PROBE:.0f} s, so some are missing.",
        "Check the network, the store's endpoint and the public URL.",
    )


def _may_be_left(place: Place) -> Concern:
    return Concern(
        "The store did not answer in time, so files or uploads may be left at "
        f"{place.label}{place.stem}*.",
        f"To remove them, run `wheelmend doctor` again at least {names.ABANDONED_AFTER} s after "
        "this one began.",
    )


def doctor(site: Site, channels: list[Channel]) -> list[Probe]:
    """The result of each probe on each store. After a signal it cleans up, then raises."""
    return _Doctor(site, channels).run()
