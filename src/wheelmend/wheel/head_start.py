"""Hashes the start of a file in the background, while Python reads its directory and plans."""

import hashlib
from concurrent.futures import Future
from contextlib import ExitStack

from wheelmend.threads import Pool
from wheelmend.wheel.limits import MIB
from wheelmend.wheel.source import Digest, Piece, Source

# What lies within the lead is read twice, so it is short enough to stay in the page cache.
_LEAD = 1024 * MIB
_STEP = 8 * MIB


class HeadStart(ExitStack):
    """A SHA-256 of the source file, computed ahead in the background.

    Until it is copied or read, it must be fed exactly the source's bytes, since it skips those that
    it has already hashed.
    """

    def __init__(self, source: Source, lead: int = _LEAD, step: int = _STEP) -> None:
        super().__init__()
        self._source, self._step = source, step
        self._lead = min(source.size, lead)
        self._skipped = 0
        self._digest: Digest | None = None
        self._pool = Pool(2)  # One reads while the other hashes.
        self.callback(self._pool.shutdown, cancel_futures=True)
        self._checkpoints: list[Future[Digest]] = [self._pool.submit(hashlib.sha256)]
        for stop in range(step, self._lead + 1, step):
            self._checkpoints.append(self._pool.submit(self._up_to, stop, stop // step - 1))

    def update(self, piece: Piece, /) -> None:
        if self._digest is None and self._skipped + len(piece) <= self._lead:
            self._skipped += len(piece)
        else:
            self._caught_up().update(piece)

    def copy(self) -> Digest:
        return self._caught_up().copy()

    def hexdigest(self) -> str:
        return self._caught_up().hexdigest()

    def _caught_up(self) -> Digest:
        if self._digest is None:
            self._digest = self._up_to(self._skipped, self._skipped // self._step)
            self._pool.shutdown(wait=False, cancel_futures=True)
        return self._digest

    def _up_to(self, stop: int, checkpoint: int) -> Digest:
        data = self._source.read(checkpoint * self._step, stop)
        digest = self._checkpoints[checkpoint].result().copy()
        digest.update(data)
        return digest
