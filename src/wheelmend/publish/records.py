"""What a run keeps in the bucket. docs/publishing.md describes the format.

Every later release must read what this one wrote: add fields with defaults, and rename none.
"""

import base64
import dataclasses
import json
import types
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from wheelmend.errors import StoreError, UsageError
from wheelmend.index.layout import Place
from wheelmend.store.config import PRIMARY
from wheelmend.store.objects import Stored, Traits, Upload
from wheelmend.wheel.status import Status

FORMAT = 1
T = TypeVar("T")


class RecordError(StoreError):
    """A record is damaged, or of a later format."""


class State(StrEnum):
    PLANNED = "planned"
    COMMITTING = "committing"
    COMMITTED = "committed"
    CONFLICTED = "conflicted"
    ABORTED = "aborted"
    ROLLED_BACK = "rolled-back"

    @property
    def is_open(self) -> bool:
        return self in (State.PLANNED, State.COMMITTING)


@dataclass(frozen=True)
class Original:
    """What a rollback brings back."""

    sha256: str | None
    """None where the key did not exist."""
    backups: dict[str, Stored]
    traits: dict[str, Traits]
    had_sidecar: bool
    may_replace: tuple[str, ...]
    """The hashes that the undone run found or wrote. Any other is a later change."""


@dataclass(frozen=True)
class Item:
    """One wheel of a plan."""

    place: Place
    status: Status
    changes: tuple[str, ...] = ()
    reason: str = ""
    etag: str | None = None
    """Of the primary's object at `place`, when the plan was made."""
    source: Place | None = None
    source_etag: str | None = None
    source_sha256: str | None = None
    outside: str = ""
    """The path or URL of the input, where that is not on the channel."""
    original: Original | None = None
    mirror: str = ""
    """`same`, `missing`, `differs`, `corrupt` or `unknown`; empty without a mirror."""
    owns_links: bool = False
    """Whether links are added and removed with the wheel, and not just refreshed."""

    @property
    def needs_staging(self) -> bool:
        lagging = self.status == Status.ALREADY_FIXED and self.mirror not in ("", "same")
        return self.status == Status.WOULD_FIX or lagging


@dataclass(frozen=True)
class SavedRecipe:
    text: str
    files: dict[str, str]
    """The SHA-256 of each attachment, by its path in the recipe."""


@dataclass(frozen=True)
class Run:
    id: str
    created: str
    buckets: dict[str, str]
    items: tuple[Item, ...]
    state: State = State.PLANNED
    recipes: tuple[SavedRecipe, ...] = ()
    build_tag: str = ""
    accepted_sha256: tuple[str, ...] = ()
    undoes: str | None = None
    began_commit: bool = False
    pruned: bool = False


@dataclass(frozen=True)
class Swap:
    """One wheel in one store. With neither an upload nor `remove`, it stays as it is."""

    before: Stored | None
    backup: Stored | None = None
    donor: Stored | None = None
    traits: Traits = field(default_factory=dict)
    upload: Upload | None = None
    remove: bool = False

    @property
    def writes(self) -> bool:
        return self.remove or self.upload is not None


@dataclass(frozen=True)
class Receipt:
    """Proof that one wheel is staged."""

    swaps: dict[str, Swap]
    replaced_sha256: str | None
    """The true hash of what the primary held; None where the key did not exist."""
    had_sidecar: bool
    sha256: str | None = None
    """None where the key is to be removed."""
    size: int = 0
    source: Stored | None = None
    source_sha256: str | None = None
    metadata: str = ""
    """The new wheel's METADATA in base64, so that commit need not open the wheel."""
    mended: tuple[str, ...] = ()


@dataclass(frozen=True)
class OpenUpload:
    """Noted as soon as an upload begins, so that it can be dropped if its job dies."""

    store: str
    upload: Upload


def encode(record: Run | Receipt | OpenUpload) -> bytes:
    return json.dumps({"format": FORMAT, **dataclasses.asdict(record)}, indent=1).encode()


def decode(cls: type[T], data: bytes, where: str) -> T:
    try:
        document = json.loads(data)
        if document["format"] > FORMAT:
            raise RecordError(
                f"{where} has format {document['format']}; this wheelmend reads up to {FORMAT}.",
                "Upgrade wheelmend.",
            )
        record: T = _decoded(cls, document)
    except (ValueError, TypeError, KeyError, RecursionError, UsageError) as error:
        raise RecordError(
            f"{where} is not a readable record ({type(error).__name__}).",
            "Restore it from the bucket's version history; docs/publishing.md has the layout.",
        ) from None
    return record


_hints = cache(get_type_hints)


def _is_sound(part: object) -> bool:
    """What the steps rely on, beyond the types. It may raise in place of saying no."""
    match part:
        case Place():
            return bool(part.home_page)
        case Run():
            return PRIMARY in part.buckets and bool(datetime.fromisoformat(part.created).tzinfo)
        case Receipt():
            base64.b64decode(part.metadata, validate=True)
            return PRIMARY in part.swaps
        case Stored() | Swap():
            return isinstance(part.traits.get("Metadata", {}), dict)
    return True


def _decoded(hint: Any, value: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return value
    if origin is types.UnionType:
        return None if value is None else _decoded(arguments[0], value)
    if origin is tuple:
        return tuple(_decoded(arguments[0], each) for each in _decoded(list, value))
    if origin is dict:
        return {key: _decoded(arguments[1], each) for key, each in _decoded(dict, value).items()}
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        known = _hints(hint).keys() & _decoded(dict, value).keys()
        part = hint(**{name: _decoded(_hints(hint)[name], value[name]) for name in known})
        if not _is_sound(part):
            raise ValueError(part)
        return part
    if issubclass(hint, StrEnum):
        return hint(value)
    if not isinstance(value, hint):
        raise TypeError(value)
    return value
