"""Records of format 1, which knew only PyTorch's site. They are upgraded as they are read."""

import hashlib
import json
import re
from collections.abc import Callable
from typing import Any, Literal, TypeVar, cast

import msgspec
from msgspec import Struct

from wheelmend.index.goal import Add, Correct, FileState, Form, Links, PageSet, Restore
from wheelmend.index.selection import Selection
from wheelmend.site.channel import Location
from wheelmend.store.base import Revision
from wheelmend.store.traits import Traits
from wheelmend.transaction import changes, records
from wheelmend.transaction.changes import Change, Content, MirrorState
from wheelmend.transaction.records import SavedRecipe, State
from wheelmend.wheel.status import Status
from wheelmend.wheel.variant import TOP_LEVEL, variant_as_typed

T = TypeVar("T")
_PRIMARY, _MIRROR = "s3", "r2"
_FOLDERS = {"test": "whl/test/", "nightly": "whl/nightly/", "release": "whl/"}
_VARIANT = re.compile(r"rocm\d+(\.\d+)+|cu\d+|cpu|xpu")
_IN_VAULT = re.compile(r"backups/\d{8}T[\d.]+Z-\w+/[^/]+\.bak\Z")


def fingerprint(selection: Selection, recipes: list[list[str]], build_tag: str, stores: int) -> str:
    """The end of the id that format 1 gave a run.

    A recipe counts as its text, followed by the hashes of its files.
    """
    variants = sorted(set(map(variant_as_typed, selection.variants)))
    chosen = (selection.package, selection.version, variants, selection.pythons, selection.channel)
    return _hashed((*chosen, selection.wheel), recipes, build_tag, stores)


def rollback_fingerprint(run_id: str, keys: list[str]) -> str:
    """The end of the id that format 1 gave a rollback of these keys."""
    return _hashed("rollback", run_id, keys)


def _hashed(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:8]


def _as_today(fields: dict[str, Any]) -> dict[str, Any]:
    """A file or an upload had the vault's prefix in its key, and `pending` was called `upload`."""
    key = fields.get("key") if {"etag", "id"} & fields.keys() else None
    if isinstance(key, str) and (backup := _IN_VAULT.search(key)):
        return fields | {"key": backup[0], "in_vault": True}
    return fields | (
        {"pending": fields["upload"]} if isinstance(fields.get("upload"), dict) else {}
    )


class _Place(Struct):
    channel: Literal["test", "nightly", "release"]
    variant: str
    filename: str

    def _folder(self, variant: str) -> str:
        return _FOLDERS[self.channel] + ("" if variant == TOP_LEVEL else f"{variant}/")

    def upgraded(self) -> Location:
        return Location(self.channel, self.variant, self._folder(self.variant) + self.filename)

    def pages(self, folders_in: Callable[[str], list[str]]) -> PageSet:
        shared = [TOP_LEVEL]
        if self.variant == TOP_LEVEL:
            shared = list(filter(_VARIANT.match, folders_in(_FOLDERS[self.channel])))
        project = self.upgraded().name.project
        own, *others = (f"{self._folder(v)}{project}/index.html" for v in (self.variant, *shared))
        caching = "no-cache,no-store,must-revalidate"
        if self.channel == "release":
            caching = "max-age=600, public, must-revalidate"
        return PageSet(
            (own,), tuple(others), form=Form(self.channel != "nightly", True, True, caching)
        )


class _Original(Struct):
    sha256: str | None
    backups: dict[str, Revision]
    traits: dict[str, Traits]
    had_sidecar: bool
    may_replace: tuple[str, ...]


class _Item(Struct):
    place: _Place
    status: Status
    changes: tuple[str, ...] = ()
    reason: str = ""
    etag: str | None = None
    source: _Place | None = None
    source_etag: str | None = None
    source_sha256: str | None = None
    outside: str = ""
    original: _Original | None = None
    mirror: str = ""
    owns_links: bool = False

    def _content(self) -> Content | None:
        source = (self.source or self.place).upgraded()
        if original := self.original:
            if original.sha256 is None:
                return changes.Absent()
            return changes.Backup(
                original.sha256, original.backups, original.traits, original.had_sidecar
            )
        if self.status == Status.NOT_APPLICABLE:
            return None
        if self.status != Status.WOULD_FIX:
            return changes.CopyOf(self.place.upgraded(), self.etag, self.source_sha256)
        if self.outside:
            return changes.External(self.outside, source, self.source_sha256)
        return changes.Patched(source, self.source_etag, self.source_sha256)

    def upgraded(self, folders_in: Callable[[str], list[str]]) -> Change:
        source = self.source.upgraded() if self.source and self.source != self.place else None
        pages, links = self.place.pages(folders_in), cast(Links, Correct())
        if self.original:
            links = Restore(FileState(), relists=self.owns_links)
        elif self.owns_links:
            links = Add(pages.shared, source.key if source else None)
        sha256 = None if self.outside or source else self.source_sha256
        return Change(
            self.place.upgraded(),
            self.status,
            FileState(self.etag is not None, self.etag, sha256),
            self._content(),
            links,
            None if self.status == Status.NOT_APPLICABLE else pages,
            self.changes,
            self.reason,
            {_MIRROR: MirrorState(self.mirror)} if self.mirror else {},
            source,
            may_replace=self.original.may_replace if self.original else None,
        )


class _Run(Struct):
    id: str
    created: str
    buckets: dict[str, str]
    items: tuple[_Item, ...]
    state: State = State.PLANNED
    recipes: tuple[SavedRecipe, ...] = ()
    build_tag: str = ""
    accepted_sha256: tuple[str, ...] = ()
    undoes: str | None = None
    began_commit: bool = False
    pruned: bool = False

    def upgraded(self, folders_in: Callable[[str], list[str]]) -> records.Run:
        if _PRIMARY not in self.buckets:
            raise ValueError("it names no primary store")
        names = sorted(self.buckets, key=lambda name: name != _PRIMARY)
        upgraded = tuple(item.upgraded(folders_in) for item in self.items)
        is_undone = self.state == State.ROLLED_BACK
        return records.Run(
            self.id,
            self.created,
            {name: f"s3://{self.buckets[name]}" for name in names},
            upgraded,
            "rollback" if self.undoes else "repackage",
            state=self.state,
            recipes=self.recipes,
            build_tag=self.build_tag,
            accepted_sha256=self.accepted_sha256,
            undoes=self.undoes,
            began_commit=self.began_commit,
            restored=tuple(each.key for each in upgraded if is_undone and each.needs_run),
            pruned=self.pruned,
        )


def upgrade(cls: type[T], data: bytes, folders_in: Callable[[str], list[str]]) -> T:
    """Raises ValueError, or one of msgspec's errors, if the record is damaged."""
    document = json.loads(data, object_hook=_as_today)
    if cls is records.Run:
        return cast(T, msgspec.convert(document, _Run).upgraded(folders_in))
    return msgspec.convert(document, cls)
