"""The purge APIs of CloudFront and Cloudflare on loopback, and the mirror's own public host."""

import json
import re
import time
from contextlib import ExitStack, suppress
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

from botocore.exceptions import ClientError

from tests.support.web import QuietHandler, serving
from wheelmend.site.load import BUILTIN

DISTRIBUTION, ZONE, TOKEN = "E2DUMMY", "0123456789abcdef0123456789abcdef", "dummy-purge-token"
_XML = {"Content-Type": "text/xml"}


class MirrorHost(ExitStack):
    """Serves R2 through a cache. With a ReadThrough, a download first pulls the file in."""

    def __init__(self, release, through=None):
        super().__init__()
        self.edge, self.downloads = {}, []
        host = self

        class Handler(QuietHandler):
            def do_GET(self):
                key = unquote(urlsplit(self.path).path)[1:]
                key += "index.html" if key.endswith("/") else ""
                host.downloads.append(key)
                kept = host.edge.get(self.path)
                if kept is None:
                    if through and key not in release.keys("r2", key):
                        through.copy_in(key)
                    with suppress(ClientError):
                        kept = release.get(key, "r2")
                        host.edge |= {} if key.endswith(".html") else {self.path: kept}
                if kept is None:
                    return self.answer(404)
                if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                    start, stop = int(wanted[1]), min(int(wanted[2]) + 1, len(kept))
                    served = {"Content-Range": f"bytes {start}-{stop - 1}/{len(kept)}"}
                    return self.answer(206, kept[start:stop], served)
                return self.answer(
                    200, kept, {"Content-Type": "text/html"} if ".html" in key else {}
                )

            do_HEAD = do_GET

        self.url = self.enter_context(serving(Handler))


class PurgeApis(ExitStack):
    """CloudFront is in front of the release's public URL, and Cloudflare of the mirror's host."""

    def __init__(self, release, mirror_host):
        super().__init__()
        self.release, self.mirror_host = release, mirror_host
        self.batches = {"cloudfront": [], "cloudflare": []}
        self.refusals = {"cloudfront": [], "cloudflare": []}
        """Statuses and error codes with which the next requests to purge are answered."""
        self.looks_until_done = 0
        """How often an invalidation shows as in progress. The edge is purged only after that."""
        self.on_look = lambda: None
        self._looks, self._next_batch, self.throttled = {}, 0, 0
        self.url = self.enter_context(serving(self._handler()))

    def purged(self, service):
        return sorted(each for batch in self.batches[service] for each in batch)

    def finish(self):
        """Each invalidation, from now on, is done at the next look."""
        self.looks_until_done, self._looks = 0, dict.fromkeys(self._looks, 1)

    def site_file(self, path, cdns=("cloudfront", "cloudflare"), endpoint=None):
        """Writes PyTorch's site, with the release's buckets and hosts and these CDNs."""
        text = BUILTIN.read_text()
        for theirs, ours in {
            "https://download.pytorch.org": self.release.public_url,
            '"d21usjoq99fcb9.cloudfront.net"': "",
            "download-r2.pytorch.org": self.mirror_host.url,
            '"s3://pytorch"': f'"s3://{self.release.buckets["s3"]}"',
            "s3://pytorch-downloads": f"s3://{self.release.buckets['r2']}",
        }.items():
            assert theirs in text
            text = text.replace(theirs, ours)
        keys = {
            "cloudfront": f'id = "{DISTRIBUTION}"',
            "cloudflare": f'id = "{ZONE}"\nhosts = "{self.mirror_host.url}"',
        }
        for kind in cdns:
            text += f'\n[[cdns]]\nkind = "{kind}"\n{keys[kind]}\n'
            text += f'endpoint = "{endpoint or self.url}"\n'
        path.write_text(text)
        return path

    def _cloudflare(self, path, authorization, body):
        urls = json.loads(body)["files"]
        status, code = 200, None
        if self.refusals["cloudflare"]:
            status, code = self.refusals["cloudflare"].pop(0)
        elif (authorization, path) != (f"Bearer {TOKEN}", f"/zones/{ZONE}/purge_cache"):
            status, code = 401, "Authentication error"
        elif len(urls) > 100:
            status, code = 400, "Too many files"
        else:
            self.batches["cloudflare"].append(urls)
            for url in urls:
                self.mirror_host.edge.pop(url.removeprefix(self.mirror_host.url), None)
        errors = [{"code": 10000, "message": code}] if code else []
        return status, json.dumps({"success": not code, "errors": errors}).encode(), {}

    def _cloudfront(self, method, path, body):
        batches, refusal = self.batches["cloudfront"], None
        if f"/distribution/{DISTRIBUTION}/" not in path:
            refusal = 404, "NoSuchDistribution"
        elif method == "POST":
            paths = [each.text for each in ElementTree.fromstring(body).findall(".//{*}Path")]
            in_progress = sum(len(batches[number]) for number in self._looks)
            if self.refusals["cloudfront"]:
                refusal = self.refusals["cloudfront"].pop(0)
            elif len(paths) > 150 or time.monotonic() < self._next_batch:
                refusal = 400, "Throttling"
                self.throttled += 1
            elif len(paths) + in_progress > 3000:
                refusal = 400, "TooManyInvalidationsInProgress"
            else:
                self._next_batch = time.monotonic() + 0.9 * (len(paths) == 150)
                number = len(batches)
                self._looks[number] = self.looks_until_done + 1
                batches.append(paths)
        else:
            number = int(path.rpartition("/I")[2])
            self.on_look()
            self._looks[number] -= 1
            if not self._looks[number]:
                del self._looks[number]
                self.release.purge(*batches[number])
        if refusal:
            error = f"<ErrorResponse><Error><Code>{refusal[1]}</Code></Error></ErrorResponse>"
            return refusal[0], error.encode(), _XML
        status = "InProgress" if number in self._looks else "Completed"
        answer = f"<Invalidation><Id>I{number}</Id><Status>{status}</Status></Invalidation>"
        return 201 if method == "POST" else 200, answer.encode(), _XML

    def _handler(self):
        apis = self

        class Handler(QuietHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if self.path.startswith("/zones/"):
                    self.answer(*apis._cloudflare(self.path, self.headers["Authorization"], body))
                else:
                    self.answer(*apis._cloudfront(self.command, self.path, body))

            do_POST = do_GET

        return Handler
