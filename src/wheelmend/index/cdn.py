"""A site's CDNs, and the URLs under which they may have cached a key."""

from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from wheelmend.site.site import Site
from wheelmend.site.tables import CdnTable, as_url, host_of
from wheelmend.store.cdn import Cdn


def public_roots(site: Site) -> list[str]:
    """Every URL that serves a store which this command reaches, with no slash at its end."""
    hosts = (host for store in site.settings if store not in site.left_out for host in store.hosts)
    return list(dict.fromkeys(map(as_url, filter(None, (site.public_url, *hosts)))))


def urls_of(site: Site, keys: Iterable[str]) -> list[str]:
    """Every URL under which a cache may hold these keys.

    Each key counts on every host, since a mirror that reads through serves the primary's files too.
    """
    paths = {path for key in keys for path in _paths_of(key)}
    return sorted(f"{root}/{path}" for root in public_roots(site) for path in paths)


def _paths_of(key: str) -> set[str]:
    """To a cache, `+` and `%2B` are two files, and so are `torch/` and `torch/index.html`.

    A server may answer `torch/` from `index.json` or `index.v1_json` just as well.
    """
    folder, slash, name = key.rpartition("/")
    paths = [key, folder + slash] if name.startswith("index.") else [key]
    return {quote(path, safe) for path in paths for safe in ("/", "/+")}


def cdns_of(site: Site) -> list[Cdn]:
    """The site file's CDNs that serve one of this command's stores. None is connected yet."""
    roots, found = public_roots(site), []
    for table in site.file.cdns:
        hosts = set(map(host_of, table.hosts or filter(None, [site.public_url])))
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
