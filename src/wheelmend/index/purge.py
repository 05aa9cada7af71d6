"""Purges keys from a site's CDNs, and lists the URLs that none of them covers."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from wheelmend.errors import StoreError
from wheelmend.index.cdn import cdns_of, urls_of
from wheelmend.site.site import Site
from wheelmend.spelling import counted

LONGEST_WAIT = 900
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 5


@dataclass(frozen=True)
class Purge:
    """Which stale URLs were purged, which still have to be, and which no CDN covers."""

    purged: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()
    """Those of the site's CDNs that are not purged yet: in a plan, or after a failure."""
    manual: tuple[str, ...] = ()
    """Those on hosts for which the site file names no CDN."""
    failures: tuple[str, ...] = ()
    """Each is a cause and its remedy."""

    def followed_by(self, later: "Purge") -> "Purge":
        """The combined result of this purge and a later one."""
        pending = {*self.pending, *later.pending} - set(later.purged)
        return Purge(
            tuple(sorted({*self.purged, *later.purged} - pending)),
            tuple(sorted(pending)),
            tuple(sorted({*self.manual, *later.manual})),
            tuple(dict.fromkeys(self.failures + later.failures)) if pending else (),
        )


def foresee(site: Site, keys: Iterable[str], as_linked: Iterable[str] = ()) -> Purge:
    """What `purge` would be asked to do. It sends no request."""
    cdns, urls = cdns_of(site), urls_of(site, keys, as_linked)
    covered = {url for url in urls for cdn in cdns if cdn.serves(url)}
    manual = tuple(url for url in urls if url not in covered)
    return Purge(pending=tuple(sorted(covered)), manual=manual)


def purge(
    site: Site, keys: Iterable[str], *, as_linked: Iterable[str] = (), wait: bool = True
) -> Purge:
    """Drives all CDNs side by side. One that fails is in the result, and stops no other."""
    foreseen = foresee(site, keys, as_linked)
    urls = {cdn: list(filter(cdn.serves, foreseen.pending)) for cdn in cdns_of(site)}
    under_way = {cdn: cdn.purge(its) for cdn, its in urls.items() if its}
    for cdn in under_way:
        site.reporter.note(f"Purging {counted(len(urls[cdn]), 'URL')} from {cdn.name}.")
    failures = {}
    deadline, pause = time.monotonic() + (LONGEST_WAIT if wait else 0), _FIRST_PAUSE
    while True:
        for cdn, steps in list(under_way.items()):
            try:
                next(steps)
            except StopIteration:
                del under_way[cdn]
            except StoreError as error:
                failures[cdn] = str(error)
                del under_way[cdn]
        if not under_way or time.monotonic() >= deadline:
            break
        time.sleep(pause)
        pause = min(1.5 * pause, _LONGEST_PAUSE)
    for cdn in under_way:
        failures[cdn] = f"{cdn.name} has not finished the purge. See the service's status page."
    pending = {url for cdn in failures for url in urls[cdn]}
    purged = tuple(url for url in foreseen.pending if url not in pending)
    return Purge(purged, tuple(sorted(pending)), foreseen.manual, tuple(failures.values()))
