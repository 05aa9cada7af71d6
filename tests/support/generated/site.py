"""A running site of some layout: its stores, its hosts and its site file."""

import os
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

import tomli_w

from tests.support.generated.crawler import Crawl
from tests.support.generated.hosts import Cache, Origin, handler_for
from tests.support.generated.layout import CHANNELS
from tests.support.generated.stores import BucketStore, FolderStore
from tests.support.release import Release
from tests.support.web import serving

PROJECT, NEIGHBOUR, NEWCOMER = "demo-pkg", "demo", "newcomer"


@dataclass(frozen=True)
class Seen:
    """What the crawler found."""

    files: frozenset
    """In the primary."""
    faults: frozenset
    """Each is a kind and a place, in any store or in the cache."""
    stored: tuple
    """Each store's bytes, by key."""

    def wheels(self, indexes, version):
        """Those of the project that the steps work on."""
        return sorted(
            (
                file
                for file in self.files
                if file.index in indexes and file.project == PROJECT and file.is_wheel
                if file.version.public == version
            ),
            key=str,
        )


class Site(ExitStack):
    def __init__(self, layout, folder, server=None):
        super().__init__()
        self.layout, self.prefix = layout, "/pypi" * layout.prefix
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        variables = {"CLOUDFLARE_API_TOKEN": "dummy-token"}
        if layout.bucket:
            buckets = self.enter_context(Release(server))
            stores = [BucketStore(server, name) for name in buckets.buckets.values()]
            variables |= buckets.environment()
        else:
            (self.folder / "www").mkdir()
            stores = [FolderStore(self.folder / "www" / name) for name in ("main", "mirror")]
        self.enter_context(patch.dict(os.environ, variables))
        self.stores = stores[: 1 + layout.mirror]
        self.origins = [Origin(store, self.prefix, layout.page_names) for store in self.stores]
        self.roots = list(map(self._serve, self.origins))
        self.cache = Cache(self.origins[0])
        self.url = self.cache.url = self._serve(self.cache) if layout.cache else self.roots[0]
        self.config = self.folder / "www" / "site.toml"
        self.config.parent.mkdir(exist_ok=True)
        self.config.write_text(tomli_w.dumps(self._site_file()))

    def _serve(self, source):
        return self.enter_context(serving(handler_for(source))) + self.prefix

    def _site_file(self):
        layout = self.layout
        document = {"public-url": self.url} if layout.names_public_url else {}
        document["stores"] = [{"name": "main", "url": self.stores[0].url}]
        if layout.mirror:
            mirror = {"name": "mirror", "url": self.stores[1].url, "hosts": self.roots[1]}
            document["stores"].append(mirror)
        document["channels"] = {channel: self._channel(channel) for channel in CHANNELS}
        document["channels"]["test"]["promotes-to"] = "stable"
        document["channels"]["stable"]["immutable"] = layout.immutable
        if layout.cache == "named":
            document["cdns"] = [{"kind": "cloudflare", "id": "0" * 32, "endpoint": self.url}]
        return document

    def _channel(self, channel):
        layout, variant = self.layout, "{variant}" if self.layout.variants else ""
        folders = [f"{channel}/{variant}".rstrip("/"), *[channel] * layout.top_page]
        names = layout.page_names.values()
        table = {"pages": [f"{each}/{{project}}/{name}" for each in folders for name in names]}
        table |= {"generate": True} if layout.generates else {}
        table |= {"provenance": True} if layout.provenance else {}
        return table | ({"wheels": layout.folder(channel, variant)} if layout.names_wheels else {})

    def stored(self):
        return tuple(store.files() for store in self.stores)

    def crawl(self):
        """In each store, and then through the cache."""
        with ExitStack() as stack:
            stored = tuple(stack.enter_context(store.at_rest()) for store in self.stores)
            return Seen(*self._files_and_faults(), stored)

    def _files_and_faults(self):
        layout = self.layout
        indexes = [index for channel in CHANNELS for index in layout.all_indexes(channel)]
        what = (indexes, (PROJECT, NEIGHBOUR, NEWCOMER), list(layout.page_names))
        past_cache = {urlsplit(self.url).netloc: urlsplit(self.roots[0]).netloc}
        primary, *mirrors = (Crawl(root, *what, past_cache) for root in self.roots)
        others = [("stores disagree", mirror) for mirror in mirrors]
        others += [("stale cache", Crawl(self.url, *what, {}))] if layout.cache else []
        faults = set(primary.faults)
        for kind, other in others:
            faults |= {(kind, str(file)) for file in other.files ^ primary.files}
            faults |= {
                (kind, f"{fault}: {where}") for fault, where in other.faults - primary.faults
            }
        return primary.files, frozenset(faults)
