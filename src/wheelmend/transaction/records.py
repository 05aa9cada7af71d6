"""What a run keeps in the primary's vault. docs/publishing.md describes the layout.

Every later release must read what this one wrote: add fields with defaults, and rename none.
"""

import re
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from wheelmend.index.goal import Goal, Wrote
from wheelmend.store.base import Pending, Revision
from wheelmend.store.traits import Traits
from wheelmend.transaction.changes import Backup, Change

FORMAT = 3
UNREAD = "unread"
"""Stands for the hash of a file that has none published, and whose bytes were not read."""
_NotEmpty = Meta(min_length=1)


class State(StrEnum):
    """Where a run stands."""

    PLANNED = "planned"
    COMMITTING = "committing"
    COMMITTED = "committed"
    CONFLICTED = "conflicted"
    ABORTED = "aborted"
    ROLLED_BACK = "rolled-back"

    @property
    def is_open(self) -> bool:
        return self in (State.PLANNED, State.COMMITTING)


class SavedRecipe(Struct, frozen=True):
    """A recipe as text. The transaction keeps it for other jobs, and never reads it."""

    text: str
    files: dict[str, str]
    """The SHA-256 of each attachment, by its path in the recipe."""
    public_text: str = ""
    """For a provenance record: without its comments and local paths."""


class Run(Struct, frozen=True):
    """One operation on a site, from its plan to its end."""

    id: str
    created: str
    stores: Annotated[dict[str, str], _NotEmpty]
    """Where each store is, by name. The primary is first."""
    changes: tuple[Change, ...]
    operation: str = "repackage"
    command: dict[str, Any] = field(default_factory=dict)
    """What was asked for. The id ends in a hash of it, by which a rerun finds the run."""
    started_by: str = ""
    workflow_run: str = ""
    """The URL of the GitHub workflow run that began it."""
    state: State = State.PLANNED
    recipes: tuple[SavedRecipe, ...] = ()
    build_tag: str = ""
    accepted_sha256: tuple[str, ...] = ()
    undoes: str | None = None
    began_commit: bool = False
    restored: tuple[str, ...] = ()
    """The keys whose change has been rolled back."""
    ended_as: State = State.COMMITTED
    """The state that it returns to if its rollback is rolled back."""
    pruned: bool = False
    unpurged: tuple[str, ...] = ()
    """The keys that it wrote, or may have, and that the site's CDNs have yet to drop."""
    unconfirmed: bool = False
    """For a rollback: whether its command has yet to succeed, purge and verification included."""
    went_live: str = ""
    """When its commit began, spelled as in an id. Formats 1 and 2 did not keep that."""
    cascade: dict[str, tuple[str, ...]] = {}
    """For a rollback: the later runs that it undoes too, each with its keys."""
    planned_after: str | None = None
    """The moment of the last event that its plan knew of."""
    is_scheduled: bool = False
    overwrites_release: bool = False
    """Whether it had consent to change what an immutable channel has released."""
    listed: dict[str, bool] | None = None
    """What its plan saw of the releases that it promotes or withdraws: whether a key was yanked."""

    def __post_init__(self) -> None:
        if not datetime.fromisoformat(self.created).tzinfo:
            raise ValueError("the time has no zone")
        datetime.fromisoformat(self.moment)

    @property
    def primary(self) -> str:
        return next(iter(self.stores))

    @property
    def moment(self) -> str:
        """Its place among the runs. A saved one may go live long after it got its id."""
        return self.went_live or self.id.partition("-")[0]

    @property
    def projects(self) -> set[str]:
        return {each.location.file.project for each in self.changes}

    @property
    def recipe_names(self) -> tuple[str, ...]:
        if "recipes" in self.command:
            return tuple(
                str(r["name"] if isinstance(r, dict) else r) for r in self.command["recipes"]
            )
        names = (re.search(r"""(?m)^name\s*=\s*["'](.*?)["']""", r.text) for r in self.recipes)
        return tuple(name[1] if name else "?" for name in names)

    def undone(self, keys: Iterable[str]) -> dict[str, set[str]]:
        """For a rollback: which of these keys it undoes, of which run."""
        ours = set(keys)
        later = {run_id: ours.intersection(its) for run_id, its in self.cascade.items()}
        return {self.undoes: ours} | later if self.undoes else {}


def moment_of(time: datetime) -> str:
    """A time in UTC, spelled so that it sorts as text."""
    return f"{time:%Y%m%dT%H%M%S}.{time.microsecond // 1000:03}Z"


class Swap(Struct, frozen=True):
    """One wheel in one store. With neither `pending` nor `remove`, it stays as it is."""

    before: Revision | None
    backup: Revision | None = None
    donor: Revision | None = None
    """A file of the store from which unchanged parts are copied."""
    traits: Traits = field(default_factory=dict)
    pending: Pending | None = None
    remove: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.traits.get("Metadata", {}), dict):
            raise ValueError("Metadata is not a table")

    @property
    def writes(self) -> bool:
        return self.remove or self.pending is not None


class Receipt(Struct, frozen=True):
    """Proof that one change is staged."""

    swaps: Annotated[dict[str, Swap], _NotEmpty]
    """By store."""
    replaced_sha256: str | None
    """The true hash of what the primary held; of a retired file, the published one or UNREAD.

    None where the key did not exist.
    """
    had_sidecar: bool
    sha256: str | None = None
    """None where the key is to be removed."""
    size: int = 0
    source: Revision | None = None
    """What was read, on the primary. None for a path or a URL."""
    source_sha256: str | None = None
    metadata: bytes = b""
    """The new wheel's METADATA, so that commit need not open the wheel."""
    python_changed: bool = False
    """Whether its Requires-Python may differ from that of the wheel it replaces or is made from."""
    mended: tuple[str, ...] = ()
    """The faults in the ZIP structure that the splice mended, in words."""
    record: bytes | None = None
    """The new wheel's provenance record."""
    replaced_record: bytes | None = None

    @property
    def writes(self) -> bool:
        return any(swap.writes for swap in self.swaps.values())


class PendingNote(Struct, frozen=True):
    """Written as soon as a pending file is begun, so that it can be discarded if its job dies."""

    store: str
    pending: Pending


Staged = tuple[Change, Receipt | None]
"""A change, with its receipt if it has one."""


def goals_of(staged: Iterable[Staged]) -> list[Goal]:
    """What the index should hold once these changes are live."""
    return [
        Goal(
            change.location,
            change.pages,
            change.links,
            change.before,
            _wrote(change, receipt),
            change.removes,
            change.kept_in,
            reach=change.reach,
        )
        for change, receipt in staged
        if change.pages
    ]


def _wrote(change: Change, receipt: Receipt | None) -> Wrote | None:
    metadata, python_changed = (
        (receipt.metadata, receipt.python_changed) if receipt else (b"", False)
    )
    if isinstance(backup := change.content, Backup):
        return Wrote(
            backup.sha256, metadata, True, python_changed, backup.had_sidecar, backup.record
        )
    if not (receipt and receipt.sha256):
        return None
    is_new = receipt.sha256 != (receipt.replaced_sha256 or receipt.source_sha256)
    return Wrote(receipt.sha256, metadata, is_new, python_changed, record=receipt.record)
