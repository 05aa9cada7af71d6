"""A release in two folders, for the publishing tests that hold in any kind of store."""

import re
import stat
from contextlib import ExitStack
from pathlib import Path

from tests.support.release import STORES, Release, metadata_of
from tests.support.web import serve_folder
from tests.support.wheels import sha256
from wheelmend.site.load import BUILTIN


def files_in(folder):
    """Each file's bytes and mode, by its path inside the folder."""
    files = (path for path in sorted(Path(folder).rglob("*")) if path.is_file())
    return {
        str(path.relative_to(folder)): (path.read_bytes(), stat.S_IMODE(path.stat().st_mode))
        for path in files
    }


class FolderRelease(Release):
    """PyTorch's layout and store names, so that a test reads the same for both kinds of store."""

    def __init__(self, root):
        ExitStack.__init__(self)
        self.root, self.channel, self.link_host = Path(root), "whl/test", ""
        for store in STORES:
            (self.root / store).mkdir(parents=True)
        self.public_url = self.enter_context(serve_folder(self.root / "s3"))
        text = BUILTIN.read_text().replace("https://download.pytorch.org", self.public_url)
        text = text.replace("s3://pytorch-downloads", "r2").replace("s3://pytorch", "s3")
        self.config = self.root / "site.toml"
        self.config.write_text(
            re.sub(r"(?m)^(indexer|kind|credentials|public-read) = .*\n", "", text)
        )

    def environment(self, urls=None):
        return {}

    @property
    def flags(self):
        return ["--config", self.config]

    def url(self, key, store="s3"):
        return str(self._path(key, store))

    def _path(self, key, store):
        if key.startswith("wheelmend/"):
            return self.root / f".{store}.{key}"
        return self.root / store / key

    def keys(self, store="s3", prefix=""):
        kept = [f"wheelmend/{key}" for key in files_in(self._path("wheelmend/", store))]
        kept = [key for key in kept if key.startswith(("wheelmend/runs", "wheelmend/backups"))]
        return [key for key in (*kept, *files_in(self.root / store)) if key.startswith(prefix)]

    def open_uploads(self, store="s3", also=()):
        return sorted(self._path("wheelmend/pending", store).glob("*.traits"))

    def get(self, key, store="s3"):
        return self._path(key, store).read_bytes()

    def claimed_hash(self, key, store="s3"):
        """An indexer of a folder hashes the files."""
        return sha256(self._path(key, store))

    def head(self, key, store="s3"):
        metadata = {"checksum-sha256": self.claimed_hash(key, store)}
        return {"Metadata": metadata, "ETag": self._path(key, store).stat().st_ino}

    def put(self, key, data, stores=STORES, **arguments):
        for path in (self._path(key, store) for store in stores):
            path.parent.mkdir(parents=True, exist_ok=True)
            (new := path.with_name("new")).write_bytes(data)
            new.chmod(0o644)
            new.replace(path)

    def put_sidecar(self, key, wheel, stores=STORES):
        self.put(f"{key}.metadata", metadata_of(wheel), stores)

    def delete(self, key, stores=STORES):
        for store in stores:
            self._path(key, store).unlink()

    def snapshot(self):
        return {
            (store, key): (sha256(data), mode)
            for store in STORES
            for key, (data, mode) in files_in(self.root / store).items()
        }


class FolderWatch:
    """Stands in for the proxy where a test only asks whether anything was written."""

    def __init__(self, root):
        self.requests, self.root, self.urls, self._before = self, root, None, None

    def _stamps(self):
        return {(path, path.stat().st_ctime_ns) for path in self.root.rglob("*") if path.is_file()}

    def clear(self):
        self._before = self._stamps()

    def writes(self):
        """Since `requests.clear()`; without that, any run's record."""
        if self._before is None:
            return sorted(self.root.glob(".*.wheelmend/runs/*"))
        return sorted(self._stamps() ^ self._before)
