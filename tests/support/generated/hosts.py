"""What serves a generated site: a web server for each store, and a cache with a purge API."""

import json
import re
from urllib.parse import unquote, urlsplit

from tests.support.generated.pages import TYPES
from tests.support.web import QuietHandler


class Origin:
    """Serves a store below `prefix`, and a folder's URL from the page that the client prefers."""

    def __init__(self, store, prefix, page_names):
        self._store, self._prefix, self._page_names = store, prefix, page_names
        self.elsewhere = {}
        """Files that it serves from a disk which wheelmend does not see."""

    def __call__(self, path, wants_json):
        """The bytes, or None, and their type."""
        key = unquote(path).removeprefix(f"{self._prefix}/")
        if not path.startswith(f"{self._prefix}/"):
            return None, ""
        if key.endswith("/"):
            order = ("json", "html") if wants_json else ("html", "json")
            keys = [key + self._page_names[each] for each in order if each in self._page_names]
        else:
            keys = [key]
        for key in keys:
            if (data := self._store.get(key) or self.elsewhere.get(key)) is not None:
                return data, TYPES.get(key[-4:], "application/octet-stream")
        return None, ""


class Cache:
    """Keeps every answer, a 404 too, until its URL is purged in just that spelling."""

    def __init__(self, origin):
        self._origin, self.url, self.kept, self.refusals = origin, "", {}, 0

    def __call__(self, path, wants_json):
        request = (path, wants_json and path.endswith("/"))
        if (answer := self.kept.get(request)) is None:
            answer = self.kept[request] = self._origin(*request)
        return answer

    def purge(self, urls):
        for url in (url for url in urls if url.startswith(f"{self.url}/")):
            for wants_json in (False, True):
                self.kept.pop((urlsplit(url).path, wants_json), None)


def handler_for(source):
    """`source` is an Origin or a Cache. A POST purges the latter, as Cloudflare's API does."""

    class Handler(QuietHandler):
        def do_GET(self):
            wants_json = TYPES["json"] in self.headers.get("Accept", "")
            data, kind = source(urlsplit(self.path).path, wants_json)
            if data is None:
                return self.answer(404)
            if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                start, stop = int(wanted[1]), min(int(wanted[2]) + 1, len(data))
                served = {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}"}
                return self.answer(206, data[start:stop], served | {"Content-Type": kind})
            return self.answer(200, data, {"Content-Type": kind})

        do_HEAD = do_GET

        def do_POST(self):
            urls = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["files"]
            if source.refusals:
                source.refusals -= 1
                return self.answer(403, b'{"success": false, "errors": []}')
            source.purge(urls)
            return self.answer(200, b'{"success": true, "errors": []}')

    return Handler
