"""The reading half of staging: what a wheel is made from, and the proof of its bytes."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import Self

from msgspec.structs import replace

from wheelmend import stopping
from wheelmend.errors import (
    BadWheelError,
    ConflictError,
    StoreError,
    require_published_hash,
    wrong_download,
)
from wheelmend.index.entry import requires_python_of, same_specifier
from wheelmend.index.outside import open_outside
from wheelmend.store.base import Pending, Revision, Store
from wheelmend.store.parts import HashedFile, PartDigests
from wheelmend.store.ranged import RangedSource
from wheelmend.store.traits import Traits
from wheelmend.threads import Pool
from wheelmend.transaction.backup import back_up, changed_since_plan, later_change, require_faithful
from wheelmend.transaction.changes import Absent, Backup, Change, CopyOf, External, Patched
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import UNREAD, Run
from wheelmend.wheel.segments import Segments
from wheelmend.wheel.source import LocalFile, Source
from wheelmend.wheel.splice import Spliced, splice, verbatim
from wheelmend.wheel.wheel import Wheel

_PARTS_AT_ONCE = 6
_parts_in_memory = threading.Semaphore(_PARTS_AT_ONCE)
_files_being_read = threading.Semaphore(3)
"""More files than that are in flight, so that some are read while others wait for an answer."""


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


Patcher = Callable[[Wheel, Change], Wheel]
"""Applies a run's recipes to the wheel that a change is made from."""

_FIND_A_COPY = (
    "Restore it from a mirror's backup, or from the store's version history or another copy if "
    "there is one."
)


@dataclass(frozen=True)
class NewWheel:
    """A wheel that is hashed, and can be read again in any order."""

    source: Revision | None
    """On the primary; None for a path or a URL."""
    spliced: Spliced
    digests: PartDigests
    metadata: bytes
    python_changed: bool = False


@dataclass(frozen=True)
class Prepared:
    """The result of backing up the primary's live wheel and hashing the new one."""

    backup: Revision | None
    live_sha256: str | None
    new: NewWheel | None
    """None where the key is to be removed."""


class Builder:
    """Makes the new wheel of one change."""

    def __init__(self, ledger: Ledger, run: Run, change: Change, patch: Patcher) -> None:
        self._ledger, self._run, self._change, self._patch = ledger, run, change, patch
        self._site, self._primary = ledger.site, ledger.site.primary
        self.in_flight = 1
        """How many wheels are being staged at once. They share one read-ahead's memory."""
        self.streams: dict[str, PartStream] = {}
        """By store: the uploads that get a copied wheel's parts while it is hashed."""

    def prepare(self, live: Revision | None) -> Prepared:
        """Makes any backup, and builds the new wheel. `live` is what the primary holds now."""
        change, content = self._change, self._change.content
        if live and not change.writes_primary:  # Only mirrors will be written.
            new = self._build_checked(live)
            return Prepared(None, new.spliced.old_sha256, new)
        if live is None:
            return Prepared(None, None, self._build_from_elsewhere())
        backup = back_up(self._ledger, self._run, self._primary, change.location, live)
        if change.is_retired and backup.size == live.size:  # The store's own copy is trusted.
            return Prepared(backup, live.sha256 or change.before.sha256 or UNREAD, None)
        if not (isinstance(content, Patched | CopyOf) and content.source.key == change.key):
            return Prepared(backup, self._hash_backup(live, backup), self._build_from_elsewhere())
        try:
            new = self.build(backup)
        except BadWheelError:
            self._hash_backup(live, backup)  # It may be the copy that is bad, not the wheel.
            raise
        self._require_faithful(live, backup, new.spliced.old_sha256, self._run.accepted_sha256)
        return Prepared(backup, new.spliced.old_sha256, new)

    def patched(self, source: Revision | None) -> tuple[Wheel, Wheel] | None:
        """The wheel before and after the run's recipes. None if the change applies none."""
        content = self._change.content
        if self._change.is_verbatim or not isinstance(content, Patched | External):
            return None
        wheel = Wheel(self._open(source), content.source.name, self._site.work_dir)
        return wheel, self._patch(wheel, self._change)

    @cached_property
    def hashed_by_the_plan(self) -> HashedFile | None:
        """None if the file has been touched since. Then a new hash tells whether it changed."""
        content = self._change.content
        files = self._site.hashed_files
        if not (isinstance(content, External) and (hashed := files.get(content.path_or_url))):
            return None
        is_untouched = LocalFile(Path(content.path_or_url)).opened_as == hashed.opened_as
        return hashed if is_untouched else None

    def _open(self, source: Revision | None) -> Source:
        if source:
            return self._primary.open(source)
        assert isinstance(self._change.content, External)
        return open_outside(self._site, self._change.content.path_or_url)

    def build(self, source: Revision | None) -> NewWheel:
        """Builds and hashes the new wheel, reading the source once."""
        digests, reporter = (
            PartDigests([each.send for each in self.streams.values()]),
            self._site.reporter,
        )
        sinks = [digests] if any(store.features.parts for store in self._site.stores) else []
        if wheels := self.patched(source):
            metadata, same_python = wheels[1].core_metadata(), False
            with suppress(BadWheelError):
                old, new = map(requires_python_of, (wheels[0].core_metadata(), metadata))
                same_python = source is not None and same_specifier(old, new)
            spliced = splice(wheels[1], sinks, reporter)
            return NewWheel(source, spliced, digests, metadata, not same_python)
        opened, metadata = self._open(source), b""
        if isinstance(opened, RangedSource):
            opened.ranges_ahead //= self.in_flight
        with _files_being_read:
            stopping.raise_if_cancelled()
            with suppress(BadWheelError):  # A copy is made even of what is no sound wheel.
                if self._change.location.is_wheel:
                    metadata = Wheel(opened, self._change.location.name).core_metadata()
            if hashed := self.hashed_by_the_plan:
                whole = Segments(opened, [range(opened.size)])
                spliced, digests = Spliced(whole, hashed.sha256, hashed.sha256), hashed.digests
            else:
                spliced = verbatim(opened, sinks, reporter)
                digests.flush()
        return NewWheel(source, spliced, digests, metadata, python_changed=source is None)

    def _require_faithful(
        self, live: Revision, backup: Revision, sha256: str, accepted: tuple[str, ...]
    ) -> None:
        published = live.sha256 or self._change.before.sha256
        require_faithful(self._site, live, published, backup, sha256, accepted)

    def _hash_backup(self, live: Revision, backup: Revision) -> str:
        sha256, may_replace = (
            self._primary.rehash(backup, self._site.reporter),
            self._change.may_replace,
        )
        # For a rollback or a removal the true hash decides, whatever the metadata claims.
        is_trusted = may_replace is not None or isinstance(self._change.content, Absent)
        accepted = (sha256,) if is_trusted else self._run.accepted_sha256
        self._require_faithful(live, backup, sha256, accepted)
        if may_replace is not None and sha256 not in may_replace:
            raise later_change(self._primary, live.key, self._run.undoes)
        return sha256

    def _build_from_elsewhere(self) -> NewWheel | None:
        primary = self._primary
        match self._change.content:
            case Backup(backups=backups):
                key = backups[primary.name].key
                if backup := primary.vault.head(key):
                    return self._build_checked(backup)
                raise StoreError(f"The backup {primary.vault.url(key)} is gone.", _FIND_A_COPY)
            case External():
                return self._build_checked(None)
            case Patched(source=location, etag=etag) | CopyOf(source=location, etag=etag):
                source = primary.head(location.key)
                if source is None or source.etag != etag:
                    raise changed_since_plan(primary, location.key)
                return self._build_checked(
                    primary.with_access_and_tags(source, self._site.reporter)
                )
        return None

    def _build_checked(self, source: Revision | None) -> NewWheel:
        content, new = self._change.content, self.build(source)
        actual = new.spliced.old_sha256
        label = self._primary.holding(source).url(source.key) if source else ""
        if isinstance(content, Backup) and actual != content.sha256:
            cause = f"{label} has SHA-256 {actual}, not the original's {content.sha256}."
            raise ConflictError(cause, _FIND_A_COPY)
        if isinstance(content, External) and content.as_it_is and actual != content.sha256:
            raise wrong_download(content.path_or_url, content.sha256 or "", actual)
        if isinstance(content, Patched | CopyOf | External):
            label = content.path_or_url if isinstance(content, External) else label
            require_published_hash(label, content.sha256, actual, self._run.accepted_sha256)
        return new
