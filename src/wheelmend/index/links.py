"""Which file of which store a link leads to."""

import posixpath
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

from wheelmend.site.patterns import is_plain_key
from wheelmend.site.site import Site
from wheelmend.store.address import BucketAddress

_ANY_HOST = "*"


class Destination(NamedTuple):
    """A file of one of the site's stores."""

    store: str
    key: str


class _Root(NamedTuple):
    host: str
    path: str
    """With a slash at each end."""
    store: str


def _host_and_path(url: str) -> tuple[str, str]:
    parts = urlsplit(url if "//" in url else f"//{url}")
    host = parts.netloc.lower().rpartition("@")[2].removesuffix(":443").removesuffix(":80")
    return host, unquote(parts.path)


@dataclass(frozen=True)
class Hosts:
    """The URLs under which the site's stores are served."""

    roots: tuple[_Root, ...] = ()
    own_paths: tuple[str, ...] = ("/",)
    """Where a store's root may be on the host of its own pages. The first is the likeliest."""
    served_at: tuple[_Root, ...] = ()
    """The same, from the `hosts` of the stores that the public URL does not serve."""
    second_names: tuple[tuple[str, str], ...] = ()
    """The folders that are symbolic links, with the real ones."""

    @classmethod
    def of(cls, site: Site) -> "Hosts":
        """Collects the URLs that the site file and the flags give for each store."""
        primary = site.settings[0]
        public = list(filter(None, (site.flags.public_url, site.file.public_url)))
        named = [(url, primary.name) for url in public]
        named += [(host, store.name) for store in site.settings for host in store.hosts]
        if site.path is None and not public:  # --bucket alone says nothing about its hosts.
            named.append((_ANY_HOST, primary.name))
        roots = []
        for url, store in named:
            host, path = _host_and_path(url)
            roots.append(_Root(host, f"{path.rstrip('/')}/", store))
        prefix = primary.address.prefix if isinstance(primary.address, BucketAddress) else ""
        own_paths = (roots[0].path,) if public else (f"/{prefix}", "/")
        roots.sort(key=lambda root: (root.host == _ANY_HOST, -len(root.path)))
        served_at = (root for root in roots if root.store != primary.name or not public)
        return cls(tuple(roots), own_paths, tuple(served_at), tuple(site.second_names.items()))

    def follow(self, store: str, page_key: str, base: str, url: str) -> Destination | None:
        """The file that a link leads to.

        None if it leaves the site. A link with no host stays in the store of its page.
        """
        # The page is put deep down, so that one `..` too many is not lost at the root.
        above = "/-" * 40
        try:
            page = f"http://{_ANY_HOST}{above}{quote(self.own_paths[0] + page_key)}"
            host, path = _host_and_path(urljoin(urljoin(page, base), url))
        except ValueError:
            return None
        if host != _ANY_HOST:
            roots = [root for root in self.roots if root.host in (host, _ANY_HOST)]
        elif path.startswith("/-/"):
            roots = [_Root(host, above + self.own_paths[0], store)]
        else:
            roots = [_Root(host, each, store) for each in self.own_paths]
            roots += [root for root in self.served_at if root.store == store]
            roots.sort(key=lambda root: -len(root.path))
        for root in roots:
            if path.startswith(root.path):
                key = self.real_key(path.removeprefix(root.path))
                return Destination(root.store, key) if is_plain_key(key) else None
        return None

    def real_key(self, key: str) -> str:
        """The key by which wheelmend knows a file that may lie in a folder with a second name."""
        for name, real in self.second_names:
            if key.startswith(name):
                return real + key.removeprefix(name)
        return key

    def first_url(self, page_key: str, key: str, from_root: bool) -> str:
        """A link to `key` for a page that has no other link to take the form from."""
        if from_root:
            return quote(self.own_paths[0] + key)
        return quote(posixpath.relpath(f"/{key}", posixpath.dirname(f"/{page_key}")))


def url_as_key(url: str) -> str | None:
    """What stands for the key of a file on another host: its URL, with no password or query."""
    with suppress(ValueError):
        scheme, (host, path) = urlsplit(url).scheme, _host_and_path(url)
        if scheme in ("http", "https") and is_plain_key(host + path):
            return f"{scheme}://{host}{path}"
    return None


def url_like(model_url: str, model_key: str, key: str) -> str:
    """A link to `key` in the form of another link: on its host, or just as relative."""
    parts = urlsplit(model_url)
    step = quote(posixpath.relpath(f"/{key}", posixpath.dirname(f"/{model_key}")))
    path = posixpath.normpath(posixpath.join(posixpath.dirname(parts.path), step))
    return parts._replace(path=path, query="").geturl()


def page_url(public_url: str, key: str) -> str:
    """The URL at which installers ask for a page."""
    folder, slash, name = key.rpartition("/")
    return f"{public_url}/{quote(folder + slash if name == 'index.html' else key)}"


def installers_url(public_url: str, key: str) -> str:
    """The same, for a page in any encoding, which the server chooses among."""
    folder, slash, name = key.rpartition("/")
    return f"{public_url}/{quote(folder + slash if name.startswith('index.') else key)}"


def escaped_url(url: str) -> str:
    """S3 reads a raw plus in a path as a space. pip escapes it first, and uv does not."""
    path, mark, query = url.partition("?")
    return path.replace("+", "%2B") + mark + query
