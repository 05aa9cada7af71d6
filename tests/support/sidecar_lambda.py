"""A stand-in for the lambda that writes `<key>.metadata` for each new wheel in PyTorch's S3."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from botocore.exceptions import ClientError


class SidecarLambda:
    """Reacts to each wheel that goes live on S3 through `wire`. It never touches R2.

    There is one attempt for each of `delays`, that many seconds after the event or the attempt
    before. An attempt deletes the sidecar, and spends `download` seconds on the wheel. All but the
    last then time out. The last writes the sidecar anew, unless `rewrites` is false.
    """

    def __init__(self, release, wire, delays=(0, 0.2, 0.4), download=0.1, rewrites=True):
        self.release, self.wire = release, wire
        self.delays, self.download, self.rewrites = delays, download, rewrites
        self.deleted = []
        """The sidecar's key, once for each attempt so far."""
        self.gaps = []
        """The seconds for which each deleted sidecar was gone, until it came back by `wire`."""
        self._gone_since = {}
        self._stopped = threading.Event()
        self._pool = ThreadPoolExecutor(max_workers=64)
        self._calls = []

    def __enter__(self):
        self.wire.observers.append(self._observe)
        return self

    def __exit__(self, *_):
        self.wire.observers.remove(self._observe)
        self._stopped.set()
        self.wait()
        self._pool.shutdown()

    def wait(self):
        """Returns once every attempt has been made."""
        for call in self._calls:
            call.result()

    def _observe(self, request, answer):
        creates = request.operation in ("PutObject", "CompleteMultipartUpload")
        if creates and request.store == "s3" and answer.status == 200:
            self.gaps += [time.monotonic() - at for at in self._gone_since.pop(request.key, ())]
        is_wheel = request.bucket == self.release.buckets["s3"] and request.key.endswith(".whl")
        if creates and is_wheel and answer.status == 200:
            self._calls.append(self._pool.submit(self._handle, request.key))

    def _handle(self, key):
        for delay in self.delays:
            if self._stopped.wait(delay):
                return
            self.release.delete(f"{key}.metadata", ["s3"])
            self._gone_since.setdefault(f"{key}.metadata", [time.monotonic()])
            self.deleted.append(f"{key}.metadata")
            if self._stopped.wait(self.download):
                return
        if self.rewrites:
            with suppress(ClientError):  # The wheel may be gone by now.
                self.release.put_sidecar(key, self.release.get(key), ["s3"])
