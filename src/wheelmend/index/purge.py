"""Purges the URLs of some keys from a site's CDNs, and lists those that none of them covers."""

import time
from collections.abc import Container, Iterable
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from wheelmend.errors import StoreError
from wheelmend.index.goal import Goal
from wheelmend.index.state import Snapshot
from wheelmend.site.site import Site
from wheelmend.site.tables import CdnTable, as_url, host_of
from wheelmend.spelling import counted
from wheelmend.store.cdn import Cdn


def _public_urls(site: Site) -> list[str]:
    """A flag may name another URL to verify at, but users still come through the file's CDN."""
    return list(filter(None, (site.public_url, site.file.public_url if site.file.cdns else "")))


def public_roots(site: Site) -> list[str]:
    """Every URL that serves a store which this command reaches, with no slash at its end."""
    hosts = (host for store in site.settings if store not in site.left_out for host in store.hosts)
    return list(dict.fromkeys(map(as_url, filter(None, (*_public_urls(site), *hosts)))))


def urls_of(site: Site, keys: Iterable[str], as_linked: Iterable[str] = ()) -> list[str]:
    """Every URL under which a cache may hold these keys. `as_linked` are from `linked_paths`.

    Each key counts on every host, since a mirror that reads through serves the primary's files too.
    """
    paths = {path for key in keys for path in _paths_of(key)}.union(as_linked)
    for name, real in site.second_names.items():
        paths |= {quote(name) + rest for p in paths if (rest := p.removeprefix(quote(real))) != p}
    return sorted(f"{root}/{path}" for root in public_roots(site) for path in paths)


def _paths_of(key: str) -> set[str]:
    """To a cache, `+` and `%2B` are two files, and so are `torch/` and `torch/index.html`.

    A server may answer `torch/` from `index.json` or `index.v1_json` just as well.
    """
    folder, slash, name = key.rpartition("/")
    paths = [key, folder + slash] if name.startswith("index.") else [key]
    return {quote(path, safe) for path in paths for safe in ("/", "/+")}


def linked_paths(snapshot: Snapshot, wheel: Goal, keys: Container[str]) -> set[str]:
    """The wheel and its sidecar, if among the keys, as its links spell them, such as with `%2b`."""
    key, paths = wheel.location.key, set()
    endings = [end for end in ("", ".metadata", ".wheelmend") if key + end in keys]
    for page_key in wheel.pages.keys if endings else ():
        for page, _ in snapshot.pages[page_key].values():
            url = f"http://host/{quote(page_key)}"
            for link in page.links_to(key):
                segments = urlsplit(page.url_of(link, url)).path.split("/")
                paths.add("/".join(segments[-1 - key.count("/") :]))
    return {path + end for path in paths for end in endings}


def cdns_of(site: Site) -> list[Cdn]:
    """The site file's CDNs that serve one of this command's stores. None is connected yet."""
    roots, found = public_roots(site), []
    for table in site.file.cdns:
        hosts = set(map(host_of, table.hosts or _public_urls(site)))
        served = (urlsplit(root) for root in roots if host_of(root) in hosts)
        if origins := list(dict.fromkeys(f"{url.scheme}://{url.netloc}" for url in served)):
            found.append(_client(table, origins))
    return found


def _client(table: CdnTable, origins: list[str]) -> Cdn:
    endpoint = table.endpoint.strip().rstrip("/")
    if table.kind == "cloudfront":
        from wheelmend.store.cloudfront import CloudFront

        return CloudFront(table.id.strip().upper(), origins, endpoint)
    from wheelmend.store.cloudflare import Cloudflare

    credentials = table.credentials.strip().upper().rstrip("_")
    return Cloudflare(table.id.strip().lower(), origins, endpoint, credentials)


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
        waits = []
        for cdn, steps in list(under_way.items()):
            try:
                waits.append(next(steps) or pause)
            except StopIteration:
                del under_way[cdn]
            except StoreError as error:
                failures[cdn] = str(error)
                del under_way[cdn]
        if not under_way or time.monotonic() >= deadline:
            break
        time.sleep(min(waits))
        pause = min(1.5 * pause, _LONGEST_PAUSE)
    for cdn in under_way:
        failures[cdn] = f"{cdn.name} has not finished the purge. See the service's status page."
    pending = {url for cdn in failures for url in urls[cdn]}
    purged = tuple(url for url in foreseen.pending if url not in pending)
    return Purge(purged, tuple(sorted(pending)), foreseen.manual, tuple(failures.values()))
