"""A folder or a bucket, as the site's owner reaches it."""

import hashlib
import os
from contextlib import contextmanager
from pathlib import Path

from botocore.exceptions import ClientError

from tests.support.direct import ask


class FolderStore:
    def __init__(self, root):
        self.root, self.url = Path(root), Path(root).name
        self.root.mkdir()

    def get(self, key):
        path = self.root / key
        return path.read_bytes() if path.is_file() else None

    def put(self, key, data, content_type=None):
        (self.root / key).parent.mkdir(parents=True, exist_ok=True)
        (self.root / key).write_bytes(data)

    def delete(self, key):
        (self.root / key).unlink(missing_ok=True)

    def symlink(self, key, target):
        path = self.root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.path.relpath(self.root / target, path.parent))

    def real_key(self, key):
        return os.path.relpath(os.path.realpath(self.root / key), os.path.realpath(self.root))

    def files(self):
        """All that is served, by key."""
        paths = (Path(top, name) for top, _, names in os.walk(self.root) for name in names)
        keys = (str(path.relative_to(self.root)) for path in paths)
        return {key: self.get(key) for key in keys}

    @contextmanager
    def at_rest(self):
        yield self.files()


class BucketStore:
    def __init__(self, server, name):
        self._client, self._endpoint, self._name = server.client, server.url, name
        self.url, self._by_etag, self._resting = f"s3://{name}", {}, None

    def get(self, key):
        if self._resting is not None:
            return self._resting.get(key)
        try:
            with ask(self._endpoint, "GET", self._name, key) as response:
                return response.read()
        except ClientError:
            return None

    @contextmanager
    def at_rest(self):
        """Yields the files. While no one writes, one listing answers every `get`."""
        self._resting = self.files()
        try:
            yield self._resting
        finally:
            self._resting = None

    def put(self, key, data, content_type=None):
        checksum = {"Metadata": {"checksum-sha256": hashlib.sha256(data).hexdigest()}}
        headers = {"ContentType": content_type} if content_type else checksum
        self._client.put_object(Bucket=self._name, Key=key, Body=data, **headers)

    def delete(self, key):
        self._client.delete_object(Bucket=self._name, Key=key)

    def real_key(self, key):
        return key

    def files(self):
        pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._name)
        listed = (each for page in pages for each in page.get("Contents", ()))
        etags = {each["Key"]: each["ETag"] for each in listed}
        etags = {key: etag for key, etag in etags.items() if not key.startswith("wheelmend/")}
        for key, etag in etags.items():
            if etag not in self._by_etag:
                self._by_etag[etag] = self.get(key)
        return {key: self._by_etag[etag] for key, etag in etags.items()}
