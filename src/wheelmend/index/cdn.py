"""A site's CDNs, and the URLs under which they may have cached a key."""

from collections.abc import Container, Iterable
from urllib.parse import quote, urljoin, urlsplit

from wheelmend.index.goal import Goal
from wheelmend.index.state import Snapshot
from wheelmend.site.site import Site
from wheelmend.site.tables import CdnTable, as_url, host_of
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
    endings = [end for end in ("", ".metadata") if key + end in keys]
    for page_key in wheel.pages.keys if endings else ():
        for page, _ in snapshot.pages[page_key].values():
            base = urljoin(f"http://host/{quote(page_key)}", page.base)
            for link in page.links_to(key):
                segments = urlsplit(urljoin(base, link.entry.url)).path.split("/")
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
