"""Remembers the files that were sound, so that the next `check` need not read them again.

An entry counts only while every store lists the file and its sidecar with the same ETag, size and
time, and its links say the same. Who may read a file is never kept.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from wheelmend import __version__
from wheelmend.operations.check.scope import Scope

_DIGEST = 16


class Facts(msgspec.Struct, frozen=True, array_like=True):
    """What `check` keeps of a file's bytes."""

    metadata: bytes
    """A wheel's essential fields. Empty if they are not known."""
    is_hashed: bool
    is_opened: bool


class _Stored(msgspec.Struct, array_like=True):
    facts: list[Facts]
    files: dict[str, tuple[bytes, int]]
    """By key: a fingerprint, and a place in `facts`, which many wheels share."""


def default_folder() -> Path:
    """In the user's cache folder."""
    named = os.environ.get("XDG_CACHE_HOME", "")
    return (
        Path(named) if Path(named).is_absolute() else Path("~/.cache").expanduser()
    ) / "wheelmend"


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=_DIGEST).digest()


class ProjectCache:
    """One project's entries, in one file. A file that is damaged counts as empty."""

    def __init__(self, folder: Path, scope: Scope, project: str) -> None:
        site = scope.site
        stores = [str(each.address) for each in site.settings]
        whose = [__version__, stores, site.file.indexer, scope.channel.name, project]
        whose += ["index"] * scope.generates
        self._path = folder / "check" / _digest(msgspec.msgpack.encode(whose)).hex()
        self._entries: dict[str, tuple[bytes, Facts]] = {}
        with suppress(OSError, msgspec.MsgspecError, ValueError, IndexError):
            data = self._path.read_bytes()
            if _digest(data[_DIGEST:]) == data[:_DIGEST]:
                stored = msgspec.msgpack.decode(data[_DIGEST:], type=_Stored)
                self._entries = {k: (f, stored.facts[n]) for k, (f, n) in stored.files.items()}
        self._as_read = dict(self._entries)

    @staticmethod
    def fingerprint(all_that_counts: object) -> bytes:
        return _digest(msgspec.msgpack.encode(all_that_counts))

    def get(self, key: str, fingerprint: bytes) -> Facts | None:
        known, facts = self._entries.get(key, (b"", None))
        return facts if known == fingerprint else None

    def set(self, key: str, fingerprint: bytes, facts: Facts | None) -> None:
        """None forgets the file, which has a fault."""
        if facts:
            self._entries[key] = fingerprint, facts
        else:
            self._entries.pop(key, None)

    def save(self, gone: Iterable[str] = ()) -> None:
        """Raises OSError. Of two checks that save at once, the later wins."""
        for key in gone:
            del self._entries[key]
        if self._entries == self._as_read:
            return
        places: dict[Facts, int] = {}
        entries = list(self._entries.items())  # After a signal, other threads may still add some.
        files = {k: (f, places.setdefault(its, len(places))) for k, (f, its) in entries}
        data = msgspec.msgpack.encode(_Stored(list(places), files))
        self._path.parent.mkdir(parents=True, exist_ok=True)
        new = self._path.with_suffix(f".{os.getpid()}")
        new.write_bytes(_digest(data) + data)
        new.replace(self._path)

    @property
    def keys(self) -> list[str]:
        return list(self._entries)
