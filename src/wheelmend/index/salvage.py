"""The last seconds of a process that was told to stop while it changed an index."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass

from wheelmend import stalls, stopping
from wheelmend.index.compare import differences
from wheelmend.index.goal import Goal
from wheelmend.index.read_stores import StoreReader
from wheelmend.site.site import Site
from wheelmend.store.base import Store
from wheelmend.threads import in_background

# Seconds before the deadline.
_MENDING_ENDS, _STALLED_MENDING_ENDS, _LOOKING_ENDS = 2.0, 3.0, 1.1
# Seconds to wait for a swap or for an answer, before going on without it.
_PATIENCE = 1.0
_TICK = 0.01
_MOST_NAMED = 20


@dataclass(frozen=True)
class _Attempt:
    started: float
    is_whole: bool
    """False if it leaves the mirrors out."""
    swapping: frozenset[str]
    succeeded: Future[bool]


class Salvage:
    """Brings the index in line with what is live, or names what it could not."""

    def __init__(
        self, site: Site, goals: Sequence[Goal], mend: Callable[[Sequence[Store]], bool]
    ) -> None:
        """`mend` reconciles these stores, and tells whether it could write everything."""
        self._site, self._goals, self._mend = site, goals, mend
        self._swapping: set[str] = set()

    @contextmanager
    def swapping(self, key: str) -> Iterator[None]:
        """Wraps the writes that make a wheel live. After a stop none begin, but they may end."""
        self._swapping.add(key)
        try:
            stopping.raise_if_cancelled()
            yield
        finally:
            self._swapping.discard(key)

    def run(self) -> None:
        """Mends the index. It prints only at its end, since the output may be what is stuck."""
        patient_until = time.monotonic() + _PATIENCE
        while self._swapping and time.monotonic() < patient_until:
            time.sleep(_TICK)
        is_in_line = self._mend_in_time()
        swapping = sorted(self._swapping.copy())
        stale, unseen = ([], []) if is_in_line else self._look()
        if not (stale or unseen or swapping):
            self._site.reporter.note("The index is in line with what is live.")
        for urls, problem in (
            (stale, "Still stale"),
            (unseen, "Could not be checked, and may be stale"),
            (swapping, "May still go live, which would leave its links stale"),
        ):
            if urls:
                more = f" and {len(urls) - _MOST_NAMED} more" if urls[_MOST_NAMED:] else ""
                self._site.reporter.warn(f"{problem}: {', '.join(urls[:_MOST_NAMED])}{more}.")

    def _begin(self, is_whole: bool) -> _Attempt:
        stores = self._site.stores if is_whole else [self._site.primary]
        started, swapping = time.monotonic(), frozenset(self._swapping)
        return _Attempt(started, is_whole, swapping, in_background(lambda: self._mend(stores)))

    def _mend_in_time(self) -> bool:
        """Attempts may overlap, since each write is conditional."""
        attempts = [self._begin(is_whole=True)]
        while stopping.seconds_left(but_for=_MENDING_ENDS):
            for each in attempts:
                if each.is_whole and not each.swapping and each.succeeded.done():
                    return not each.succeeded.exception() and each.succeeded.result()
            last = attempts[-1]
            if last.succeeded.done():
                if not last.is_whole or last.swapping != self._swapping:
                    attempts.append(self._begin(is_whole=True))
            elif any(each.since > last.started for each in stalls.longer_than(_PATIENCE)):
                if not stopping.seconds_left(but_for=_STALLED_MENDING_ENDS):
                    break  # One more attempt would only take the time that the look needs.
                # It may be one bad connection, or a mirror, for which the primary need not wait.
                attempts.append(self._begin(is_whole=not (last.is_whole and self._site.mirrors)))
            time.sleep(_TICK)
        return False

    def _look(self) -> tuple[list[str], list[str]]:
        """The files that are stale, and the pages of the stores that gave no answer."""
        site, stores = self._site, {store.name: store for store in self._site.stores}

        def stale_in(some: Sequence[Store]) -> list[str]:
            found = differences(StoreReader(site).look(self._goals, some), self._goals)
            # A wheel that has yet to go live is not stale, so only what has a cure counts.
            return sorted({stores[each.store].url(each.key) for each in found if each.cure})

        whole = in_background(lambda: stale_in(site.stores))
        primary = in_background(lambda: stale_in([site.primary])) if site.mirrors else whole
        wait([whole, primary], stopping.seconds_left(but_for=_LOOKING_ENDS))
        stale: list[str] = []
        silent: Sequence[Store] = site.stores
        for look, others in ((primary, site.mirrors), (whole, [])):
            if look.done() and not look.exception():
                stale, silent = look.result(), others
        pages = sorted({key for each in self._goals for key in each.pages.keys})
        return stale, [store.url(key) for store in silent for key in pages]
