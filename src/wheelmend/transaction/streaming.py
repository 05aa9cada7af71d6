"""Sends a wheel to a mirror while it is being hashed, so that it is read only once."""

import threading
from concurrent.futures import Future
from contextlib import suppress
from types import TracebackType
from typing import Self

from msgspec.structs import replace

from wheelmend.errors import StoreError
from wheelmend.store.base import Pending, Store
from wheelmend.store.traits import Traits
from wheelmend.threads import Pool

_PARTS_AT_ONCE = 6
_parts_in_memory = threading.Semaphore(_PARTS_AT_ONCE)


class PartStream:
    """Fills a pending file part by part. Unless it is finished, the file is discarded."""

    def __init__(self, store: Store, pending: Pending, traits: Traits, sha256: str) -> None:
        self.traits, self.sha256 = traits, sha256
        """What the pending file was begun with."""
        self._store, self._pending, self._is_finished = store, pending, False
        self._pool = Pool(_PARTS_AT_ONCE)
        self._parts: list[Future[str]] = []
        self._failure: BaseException | None = None

    def send(self, body: bytes, md5: bytes) -> None:
        """The next part. Waits while too many are on their way."""
        if self._failure:
            raise self._failure
        _parts_in_memory.acquire()
        part = self._pool.submit(self._store.send_part, self._pending, len(self._parts), body, md5)
        part.add_done_callback(self._sent)
        self._parts.append(part)

    def _sent(self, part: Future[str]) -> None:
        _parts_in_memory.release()
        self._failure = self._failure or (None if part.cancelled() else part.exception())

    def finish(self) -> Pending:
        """The filled file, once the store has taken every part."""
        etags = tuple(part.result() for part in self._parts)
        self._is_finished = True
        return replace(self._pending, part_etags=etags)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._pool.shutdown(cancel_futures=True)
        if not self._is_finished:
            with suppress(StoreError):  # The end of the run discards it too.
                self._store.discard(self._pending)
