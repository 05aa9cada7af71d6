"""Puts back a whole site of tests/publish/format-2, and reads what it serves without wheelmend.

Each file there is one story: the states of a site in their order, each with the files that differ
from the state before. A path starts with its store's name, or with the name of a folder's vault.
"""

import base64
import json
import os
import re
import stat
from contextlib import ExitStack
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from unittest.mock import patch
from urllib.parse import unquote, urlsplit

from tests.support.programs import wheelmend
from tests.support.release import STORES, Release
from tests.support.stored_runs import put_with_its_etag, upload_one_part
from tests.support.web import QuietHandler, serving
from tests.support.wheels import sha256

FIXTURES = Path(__file__).parents[1] / "publish/format-2"


@cache
def load(name):
    return json.loads((FIXTURES / f"{name}.json").read_bytes())


def blob(name):
    saved = load("blobs")[name]
    return saved["text"].encode() if "text" in saved else base64.b64decode(saved["base64"])


def is_served(path):
    return not re.match(r"\.|\w+/wheelmend/", path)


def _changed(files, changes):
    """None stands for a file that is gone, and "fields" for those of a record that have changed."""
    files = dict(files)
    for path, saved in changes.items():
        if saved is None:
            del files[path]
        elif "fields" in saved:
            files[path] = files[path] | {"json": files[path]["json"] | saved["fields"]}
        else:
            files[path] = saved
    return files


class StoredSite(ExitStack):
    """One state of a story. Commands must run in `folder`, which gets the site file and recipes.

    Bytes are the stored ones. In the records, only what a machine or a server chooses is replaced.
    """

    def __init__(self, story, state, folder):
        super().__init__()
        self.story, self.folder, self.files = load(story), Path(folder).resolve(), {}
        for name, each in self.story["states"].items():
            self.files = _changed(self.files, each["files"])
            if name == state:
                break
        self.name = f"{story}-{state}"
        self.saved = self.story["states"][state]
        self.runs = self.saved["runs"]
        """As `wheelmend runs --json` listed them, newest first."""
        self.id = self.runs[0]["id"]
        self._renamed = {"$FOLDER": str(self.folder)}

    def _translated(self, text):
        for old, new in self._renamed.items():
            text = text.replace(old, new)
        return text

    def _bytes(self, saved):
        if "json" in saved:
            text = json.dumps(saved["json"], indent=1, ensure_ascii=False)
            return self._translated(text).encode()
        return blob(saved["blob"])

    def _write_inputs(self):
        for name, saved in self.story["inputs"].items():
            data = blob(saved)
            if name == "site.toml":
                data = self._translated(data.decode()).encode()
            (self.folder / name).write_bytes(data)

    def run(self, command, *args, expect=0):
        flags = map(self._translated, self.story["flags"])
        return wheelmend(command, *flags, "--json", *args, expect=expect).json

    def served(self):
        """What installers and web servers see of each file, in every store."""
        return {path: _meaning(path, *file) for path, file in self.read_served().items()}

    def served_after(self, outcome):
        """The same, of what the released wheelmend left."""
        first, *_ = self.story["states"].values()
        files = _changed(first["files"], self.story["served"][outcome["served"]])
        return {
            path: _meaning(path, blob(saved["blob"]), self._traits(saved))
            for path, saved in files.items()
            if is_served(path)
        }


class StoredFolders(StoredSite):
    """Two folders, with a CDN in front of the mirror."""

    def restore(self):
        self.purged = set()
        """The keys that the CDN was told to drop."""
        self._renamed["$CDN"] = self.enter_context(serving(self._purge_api()))
        self.enter_context(patch.dict(os.environ, CLOUDFLARE_API_TOKEN="dummy-token"))
        for trait, own in {"Owner": os.geteuid(), "Group": os.getegid()}.items():
            self._renamed[f'"{trait}": 0'] = f'"{trait}": {own}'
        self._write_inputs()

        # An ETag holds an inode, which can't be chosen. So each file is made first, and then
        # whatever names an ETag is translated: records, backups' names and checksums' names.
        wheels = {path: saved for path, saved in self.files.items() if "etag" in saved}
        for path, saved in wheels.items():
            status = self._write(path, saved).stat()
            etag = f"{status.st_ino:x}-{status.st_size:x}-{status.st_mtime_ns:x}"
            self._renamed[saved["etag"]] = etag
            self._renamed[saved["etag"].replace("-", "")] = etag.replace("-", "")
        for path, saved in wheels.items():
            (self.folder / path).rename(self.folder / self._translated(path))
            old = f"{path.partition('/')[2]} {saved['etag']}"
            self._renamed[sha256(old.encode())] = sha256(self._translated(old).encode())
        for path in self.files.keys() - wheels.keys():
            self._write(self._translated(path), self.files[path])

    def _write(self, path, saved):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(self._bytes(saved))
        file.chmod(int(self._traits(saved), 8))
        return file

    def _traits(self, saved):
        return saved.get("mode", "644")

    def read_served(self):
        files = (file for store in ("main", "mirror") for file in (self.folder / store).rglob("*"))
        return {
            str(file.relative_to(self.folder)): (file.read_bytes(), f"{stat.S_IMODE(mode):o}")
            for file in files
            if stat.S_ISREG(mode := file.stat().st_mode)
        }

    def backups(self):
        return sorted(self.folder.glob(".*.wheelmend/backups/*/*"))

    def pending(self):
        """Apart from a page that a killed command was writing, of which no record knows."""
        records = json.dumps([saved.get("json") for saved in self.files.values()])
        return [
            file
            for file in self.folder.glob(".*.wheelmend/pending/*")
            if file.stem in records or str(file.relative_to(self.folder)) not in self.files
        ]

    def lose_pending(self):
        for file in self.pending():
            file.unlink()

    def _purge_api(self):
        purged = self.purged

        class Handler(QuietHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                purged.update(unquote(urlsplit(url).path)[1:] for url in body["files"])
                self.answer(200, b'{"success": true}')

        return Handler


class StoredBuckets(StoredSite):
    """A primary on S3, and a mirror on R2."""

    def restore(self, server):
        self.release = release = self.enter_context(Release(server))
        self.enter_context(patch.dict(os.environ, release.environment()))
        self._renamed |= {f"format-2-{store}": name for store, name in release.buckets.items()}
        self._write_inputs()
        self._uploads = []
        for saved in self.saved["uploads"]:
            upload, _ = upload_one_part(release, saved, blob(saved["blob"]))
            self._renamed[saved["id"]] = upload["UploadId"]
            self._uploads.append(upload)
        for path, saved in self.files.items():
            store, _, key = path.partition("/")
            if "etag" in saved:
                put_with_its_etag(release, saved | {"store": store, "key": key}, self._bytes(saved))
            else:
                release.put(key, self._bytes(saved), [store], **saved["headers"])

    def _traits(self, saved):
        headers = saved["headers"]
        return [headers.get(name) or None for name in ("ContentType", "CacheControl", "Metadata")]

    def read_served(self):
        files = {}
        for store, bucket in self.release.buckets.items():
            for key in self.release.keys(store, "whl/"):
                answer = self.release.client.get_object(Bucket=bucket, Key=key)
                files[f"{store}/{key}"] = answer["Body"].read(), self._traits({"headers": answer})
        return files

    def backups(self):
        return [(s, key) for s in STORES for key in self.release.keys(s, "wheelmend/backups/")]

    def pending(self):
        keys = {upload["Key"] for upload in self._uploads}
        return [each for store in STORES for each in self.release.open_uploads(store, also=keys)]

    def lose_pending(self):
        for upload in self._uploads:
            self.release.client.abort_multipart_upload(**upload)


class _Page(HTMLParser):
    """Each link with all its attributes, and the comments, which stand for the rest of a page."""

    def __init__(self, text):
        super().__init__()
        self.found = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        if tag == "a":
            self.found.append(dict(attrs))

    def handle_comment(self, data):
        self.found.append({"comment": data})


def _meaning(path, data, traits):
    """A later release may lay a page out in another way, so pages count by what they say."""
    if path.endswith(".html"):
        return sorted(_Page(data.decode()).found, key=lambda link: link.get("href", "")), traits
    if path.endswith(".json"):
        files = (file | {"upload-time": None} for file in json.loads(data)["files"])
        return sorted(files, key=lambda file: file["url"]), traits
    return sha256(data), traits if path.endswith(".whl") else None  # No record has a sidecar's.
