"""Follows every link of every page over HTTP. It shares no code with wheelmend."""

import hashlib
import json
import re
import zipfile
from collections import Counter
from dataclasses import dataclass, field, replace
from http.client import HTTPConnection
from io import BytesIO
from urllib.parse import unquote, urljoin, urlsplit

from packaging.version import Version

from tests.support.generated.pages import TYPES, Link, links_on, names_on

RECENTLY = "recently"
"""Stands for any upload time but the owner's own, since each page is written at another moment."""


@dataclass(frozen=True)
class File:
    """A link, and what it leads to."""

    index: str
    project: str
    key: str
    """The link's path below the site's root."""
    link: Link
    """Without its URL and size, which differ between stores and encodings."""
    data: bytes | None = field(repr=False)

    @property
    def name(self):
        return self.link.filename

    @property
    def channel(self):
        return self.index.partition("/")[0]

    @property
    def is_wheel(self):
        return self.name.endswith(".whl")

    @property
    def version(self):
        return version_of(self.name)

    def member(self, ending):
        with zipfile.ZipFile(BytesIO(self.data)) as wheel:
            return wheel.read(next(name for name in wheel.namelist() if name.endswith(ending)))

    def __str__(self):
        return f"{self.name} on {self.index}"


def version_of(filename):
    return Version(re.match(r"[^-]+-(.+?)(-|\.tar\.gz)", filename)[1])


class Crawl:
    """One host, as its users see it. `faults` has what would fail or mislead an installer."""

    def __init__(self, root, indexes, projects, encodings, detours):
        """`detours` sends requests for one host to another, so as to get past a cache."""
        self.faults, self._root, self._detours = set(), root, detours
        self._connections, self._answers = {}, {}
        try:
            found = [
                {file for index in indexes for file in self._index(index, projects, encoding)}
                for encoding in encodings
            ]
        finally:
            for connection in self._connections.values():
                connection.close()
        self.files = frozenset(found[0])
        self.faults |= {("encodings disagree", str(file)) for file in found[0] ^ found[-1]}

    def _get(self, url, accept="*/*"):
        if (url, accept) not in self._answers:
            parts = urlsplit(url)
            assert parts.hostname == "127.0.0.1", url
            host = self._detours.get(parts.netloc, parts.netloc)
            connection = self._connections.setdefault(host, HTTPConnection(host))
            connection.request("GET", parts.path, headers={"Accept": accept})
            answer = connection.getresponse()
            data, kind = answer.read(), answer.headers["Content-Type"]
            is_wanted = answer.status == 200 and accept in ("*/*", kind)
            self._answers[url, accept] = data if is_wanted else None
        return self._answers[url, accept]

    def _index(self, index, projects, encoding):
        listed = self._get(f"{self._root}/{index}/", TYPES[encoding])
        names = set(names_on(listed, encoding)) if listed else set()
        for project in sorted({*projects, *names}):
            url = f"{self._root}/{index}/{project}/"
            page = self._get(url, TYPES[encoding])
            if listed and bool(page) != (project in names):
                self.faults.add(("wrong list of projects", f"{project} on {index}"))
            if page and project in projects:
                yield from self._page(index, project, url, page, encoding)

    def _page(self, index, project, url, page, encoding):
        links = links_on(page, encoding)
        counts = Counter(link.filename for link in links)
        document = json.loads(page) if encoding == "json" else {}
        has_sizes = document and document["meta"]["api-version"] != "1.0"
        for link in links:
            target = urljoin(url, link.url)
            key = unquote(urlsplit(target).path).removeprefix(f"{urlsplit(self._root).path}/")
            key = key.replace("test/latest/", "test/cu130/")  # It is one file under two names.
            uploaded = RECENTLY if (link.uploaded or "") > "2021" else link.uploaded
            uploaded = uploaded and uploaded.replace(".000000Z", "Z")
            said = replace(link, url="", size=None, uploaded=uploaded)
            file = File(index, project, key, said, self._get(target))
            faults = {"listed twice"} if counts[link.filename] > 1 else set()
            faults |= self._faults_of(file, target)
            if has_sizes and file.data and link.size != len(file.data):
                faults.add("wrong size" if link.size else "no size")
            if has_sizes and file.version not in map(Version, document["versions"]):
                faults.add("version not listed")
            self.faults |= {(fault, str(file)) for fault in faults}
            yield file

    def _faults_of(self, file, target):
        if file.data is None:
            return {"dead link"}
        link, digest, faults = file.link, hashlib.sha256(file.data).hexdigest(), set()
        if link.sha256 not in (None, digest):
            faults.add("wrong hash")
        if link.provenance and not link.provenance.endswith(f"/{digest}/{file.name}"):
            faults.add("void attestation")
        if link.metadata:
            sidecar = self._get(f"{target}.metadata")
            is_announced = link.metadata in ("true", hashlib.sha256(sidecar or b"").hexdigest())
            if sidecar != file.member("/METADATA") or not is_announced:
                faults.add("wrong sidecar")
        return faults
