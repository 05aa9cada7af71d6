"""Remembers which keys a CDN has yet to drop, so that no stop can lose a purge."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from wheelmend.errors import ConflictError
from wheelmend.store.base import Document, MissingError
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import Run


class Unpurged:
    """Remembers the keys that still have to be purged from a CDN.

    They are kept in the runs' records or, where there is no run, in a note in the vault.
    """

    def __init__(self, ledger: Ledger, runs: Sequence[Run], wheel_keys: Iterable[str]) -> None:
        """The first of `runs` takes any new keys. `wheel_keys` name the note."""
        self._ledger, self._runs, self._vault = ledger, list(runs), ledger.site.primary.vault
        wheels = "\n".join(sorted(map(ledger.site.primary.url, wheel_keys)))
        self._note_key = f"unpurged/{hashlib.sha256(wheels.encode()).hexdigest()[:16]}.txt"
        self._is_kept = bool(ledger.site.file.cdns)
        self._note: Document | None = None
        self.keys: set[str] = set()
        if self._is_kept:
            self.keys = {key for run in runs for key in run.unpurged} | self._noted()

    def _noted(self) -> set[str]:
        self._note = self._vault.get(self._note_key)
        return set(self._note.data.decode(errors="replace").splitlines() if self._note else ())

    def add(self, keys: set[str]) -> None:
        """Call it before the keys are written, so that no stop can come between."""
        self.become(self.keys | keys)

    def become(self, keys: set[str]) -> None:
        """Replaces the keys that this command knows of, and keeps any that others have added."""
        if not self._is_kept or keys == self.keys:
            return
        for index, run in enumerate(self._runs):
            if run.unpurged or (keys and index == 0):
                change = partial(_with_keys, self.keys, keys if index == 0 else set())
                self._runs[index] = self._ledger.update(run, change)
        if self._note or not self._runs:
            self._write_note(self._noted() - self.keys | (set() if self._runs else keys))
        self.keys = set(keys)

    def _write_note(self, keys: set[str]) -> None:
        old = self._note.revision if self._note else None
        # Whoever got there first is refreshing the same wheels.
        with suppress(ConflictError, MissingError):
            if keys:
                self._vault.put(self._note_key, "\n".join(sorted(keys)).encode(), {}, old)
            elif old:
                self._vault.delete(old)


def _with_keys(dropped: set[str], added: set[str], run: Run) -> Run:
    return replace(run, unpurged=tuple(sorted(set(run.unpurged) - dropped | added)))
