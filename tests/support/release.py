"""A published release in two buckets, with index pages in manage_v2's format and a CDN in front."""

import base64
import hashlib
import re
import shutil
import uuid
import zipfile
from contextlib import ExitStack, suppress
from io import BytesIO
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit
from xml.etree import ElementTree

from boto3.s3.transfer import TransferConfig
from botocore.exceptions import ClientError

from tests.support.direct import ask
from tests.support.libraries import broken_torch_files
from tests.support.s3 import KEY_ID, SECRET
from tests.support.web import QuietHandler, serving
from tests.support.wheels import sha256, torch_name, wheel_bytes

NO_CACHE = "no-cache,no-store,must-revalidate"
STORES = ("s3", "r2")


def metadata_of(wheel):
    with zipfile.ZipFile(BytesIO(wheel) if isinstance(wheel, bytes) else wheel) as archive:
        return archive.read(next(n for n in archive.namelist() if n.endswith("-info/METADATA")))


class Release(ExitStack):
    """Talks to the server directly, so that nothing it does is counted or disturbed."""

    def __init__(self, server, buckets=None, channel="whl/test"):
        super().__init__()
        self.server, self.client, self.channel = server, server.client, channel
        unique = uuid.uuid4().hex[:12]
        self.buckets = dict(zip(STORES, buckets or (f"s3-{unique}", f"r2-{unique}"), strict=True))
        self.cached = {}
        """Bodies that the CDN serves in place of the live ones, by key."""
        self.cdn_caches = False
        """Whether the CDN keeps what it has served, unless the object says no-store."""
        self.edge = {}
        """What it has kept, by the exact path: `+` and `%2B` are two entries."""
        self.link_host = ""
        for bucket in self.buckets.values():
            self.client.create_bucket(Bucket=bucket)
        self.callback(self._empty)
        self.public_url = self.enter_context(serving(self._cdn()))

    def _ask(self, method, key, store="s3", **options):
        return ask(self.server.url, method, self.buckets[store], key, **options)

    def _empty(self):
        for store, bucket in self.buckets.items():
            keys = self.keys(store)
            for upload in self._uploads_on([key for key in keys if key.endswith(".whl")], store):
                self.client.abort_multipart_upload(Bucket=bucket, **upload)
            for key in keys:
                self.delete(key, [store])

    def environment(self, urls=None):
        urls = urls or dict.fromkeys(STORES, self.server.url)
        return {
            "AWS_ENDPOINT_URL": urls["s3"],
            "R2_ENDPOINT_URL": urls["r2"],
            "R2_ACCESS_KEY_ID": KEY_ID,
            "R2_SECRET_ACCESS_KEY": SECRET,
            "R2_BUCKET_NAME": self.buckets["r2"],
        }

    @property
    def flags(self):
        return ["--bucket", self.buckets["s3"], "--public-url", self.public_url]

    def url(self, key, store="s3"):
        """As wheelmend names it."""
        return f"{store}://{self.buckets[store]}/{key}"

    def keys(self, store="s3", prefix=""):
        keys, query = [], {"list-type": "2", "prefix": prefix}
        while True:
            with self._ask("GET", "", store, query=query) as answer:
                page = ElementTree.fromstring(answer.read())
            keys += [key.text for key in page.iterfind("{*}Contents/{*}Key")]
            if not (token := page.findtext("{*}NextContinuationToken")):
                return keys
            query["continuation-token"] = token

    def wheel_keys(self, store="s3"):
        return [key for key in self.keys(store) if key.endswith(".whl")]

    def open_uploads(self, store="s3", also=()):
        """On the wheels' keys, and on the keys in `also`."""
        return self._uploads_on(sorted({*self.wheel_keys(store), *also}), store)

    def _uploads_on(self, keys, store):
        uploads = []
        for key in keys:  # MinIO lists only by a whole key.
            with self._ask("GET", "", store, query={"uploads": "", "prefix": key}) as answer:
                uploads += ElementTree.fromstring(answer.read()).iterfind("{*}Upload")
        return [{n: each.findtext(f"{{*}}{n}") for n in ("Key", "UploadId")} for each in uploads]

    def get(self, key, store="s3"):
        with self._ask("GET", key, store) as answer:
            return answer.read()

    def claimed_hash(self, key, store="s3"):
        with self._ask("HEAD", key, store) as answer:
            return answer.headers["x-amz-meta-checksum-sha256"]

    def head(self, key, store="s3"):
        return self.client.head_object(Bucket=self.buckets[store], Key=key, ChecksumMode="ENABLED")

    def put(self, key, data, stores=STORES, **arguments):
        for store in stores:
            acl = {"ACL": "public-read"} if store == "s3" else {}
            self.client.put_object(
                Bucket=self.buckets[store], Key=key, Body=data, **acl | arguments
            )

    def delete(self, key, stores=STORES):
        for store in stores:
            with self._ask("DELETE", key, store):
                pass

    def put_wheel(self, key, wheel, stores=STORES, checksum=True, sidecar=True, **arguments):
        """`wheel` is bytes or a path; `checksum` is true, false, or the hash to claim."""
        claimed = {"checksum-sha256": sha256(wheel) if checksum is True else checksum}
        arguments["Metadata"] = arguments.get("Metadata", {}) | (claimed if checksum else {})
        if isinstance(wheel, Path):
            parts = TransferConfig(multipart_chunksize=64 << 20)
            for store in stores:
                self.client.upload_file(wheel, self.buckets[store], key, arguments, Config=parts)
        else:
            self.put(key, wheel, stores, **arguments)
        if sidecar:
            self.put_sidecar(key, wheel, stores)

    def put_sidecar(self, key, wheel, stores=STORES):
        metadata = metadata_of(wheel)
        native = base64.b64encode(hashlib.sha256(metadata).digest()).decode()
        self.put(
            f"{key}.metadata",
            metadata,
            stores,
            ChecksumAlgorithm="SHA256",
            ChecksumSHA256=native,
        )

    def publish_broken(self, variants=("rocm7.2",), pythons=("py3-none",), more=(), **arguments):
        """Returns the wheels' bytes by key."""
        wheels = {}
        for variant in variants:
            for python in pythons:
                name = torch_name(variant, python)
                key = f"{self.channel}/{variant}/{name}"
                wheels[key] = wheel_bytes(name, broken_torch_files() | dict(more))
                self.put_wheel(key, wheels[key], **arguments)
        self.write_index()
        return wheels

    def pages(self, store="s3"):
        """The pages as manage_v2 would write them now, from what the objects claim."""
        keys = set(self.keys(store, f"{self.channel}/"))
        lines = {}
        wheels = sorted((key for key in keys if key.endswith(".whl")), key=quote)
        folders = {key.rpartition("/")[0] for key in wheels}
        for key in wheels:
            folder, _, filename = key.rpartition("/")
            claimed = self.claimed_hash(key, store)
            fragment = f"#sha256={claimed}" if claimed and "nightly" not in self.channel else ""
            attributes = ""
            if f"{key}.metadata" in keys:
                value = f'"sha256={sha256(self.get(f"{key}.metadata", store))}"'
                attributes = f" data-dist-info-metadata={value} data-core-metadata={value}"
            href = f"{self.link_host}/{quote(key)}{fragment}"
            project = filename.split("-")[0].replace("_", "-")
            for each in folders if folder == self.channel else {folder, self.channel}:
                line = f'    <a href="{href}"{attributes}>{filename}</a><br/>\n'
                lines.setdefault(f"{each}/{project}/index.html", []).append(line)
        return {
            key: f"<!DOCTYPE html>\n<html>\n  <body>\n    <h1>Links for {key.split('/')[-2]}</h1>\n"
            f"{''.join(links)}  </body>\n</html>\n".encode()
            for key, links in lines.items()
        }

    def write_index(self, pages=None):
        for key, page in (pages or self.pages()).items():
            self.put(key, page, ContentType="text/html", CacheControl=NO_CACHE)

    def snapshot(self):
        """All that users can see: each key's hash and headers, in both stores."""
        seen = {}
        for store in self.buckets:
            for key in self.keys(store, "whl/"):
                with self._ask("GET", key, store) as answer:
                    digest = hashlib.file_digest(answer, "sha256").hexdigest()
                metadata = {
                    name.lower().removeprefix("x-amz-meta-"): value
                    for name, value in answer.getheaders()
                    if name.lower().startswith("x-amz-meta-")
                }
                headers = map(answer.getheader, ("Content-Type", "Cache-Control"))
                seen[store, key] = (digest, *headers, metadata)
        return seen

    def assert_agreement(self):
        wheels = {key: self.get(key) for key in self.wheel_keys()}
        assert list(wheels) == self.wheel_keys("r2")
        for key, data in wheels.items():
            assert self.get(key, "r2") == data, f"{key} differs between the stores"
            assert {self.claimed_hash(key, store) for store in STORES} == {sha256(data)}
            assert {self.get(f"{key}.metadata", store) for store in STORES} == {metadata_of(data)}
        for store in STORES:
            for key, page in self.pages(store).items():
                assert self.get(key, store).decode() == page.decode()

    def purge(self, *urls):
        """Drops these URLs from the CDN, each only as it is spelled."""
        for url in urls:
            self.edge.pop(url.removeprefix(self.public_url), None)

    def _keep_at_edge(self, path, key):
        with suppress(ClientError):
            answer = self.client.get_object(Bucket=self.buckets["s3"], Key=key)
            data = answer["Body"].read()
            if "no-store" not in answer.get("CacheControl", ""):
                headers = {"Content-Type": answer["ContentType"], "ETag": answer["ETag"]}
                self.edge[path] = (data, headers)

    def _cdn(self):
        release = self

        class Handler(QuietHandler):
            def do_GET(self):
                key = unquote(urlsplit(self.path).path)[1:]
                key += "index.html" if key.endswith("/") else ""
                wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
                if key in release.cached:
                    return self.from_cache(
                        wanted, release.cached[key], {"Content-Type": "text/html"}
                    )
                if release.cdn_caches and self.command == "GET" and self.path not in release.edge:
                    release._keep_at_edge(self.path, key)  # All of it, even for a range.
                if kept := release.edge.get(self.path):
                    return self.from_cache(wanted, *kept)
                if not key:
                    return self.answer(403)
                ranged = {"Range": wanted[0]} if wanted else {}
                try:
                    with release._ask(self.command, key, headers=ranged) as answer:
                        return self.relay(answer)
                except ClientError:
                    return self.answer(403)

            def relay(self, answer):
                self.send_response(answer.status)
                for name in ("content-type", "content-length", "content-range", "etag"):
                    if name in answer.headers:
                        self.send_header(name, answer.headers[name])
                self.end_headers()
                if self.command == "GET":
                    shutil.copyfileobj(answer, self.wfile, 1 << 20)

            def from_cache(self, wanted, data, headers):
                if not wanted:
                    return self.answer(200, data, headers)
                start, stop = int(wanted[1]), min(int(wanted[2]) + 1, len(data))
                served = {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}"}
                return self.answer(206, data[start:stop], headers | served)

            do_HEAD = do_GET

        return Handler
