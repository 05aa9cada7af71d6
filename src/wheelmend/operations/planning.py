"""What every operation has in common, and its way to a plan and then to a recorded run."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from msgspec.structs import replace

from wheelmend.errors import UsageError
from wheelmend.fixes.recipe import Recipe
from wheelmend.index.find import wins_elsewhere
from wheelmend.index.goal import Add, Reach
from wheelmend.index.read import Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.want import want
from wheelmend.operations import guards, second_look, warnings
from wheelmend.operations.patching import saved, with_records
from wheelmend.site.site import Site
from wheelmend.transaction import starter
from wheelmend.transaction.changes import Change
from wheelmend.transaction.commit import with_pages_now
from wheelmend.transaction.history import History
from wheelmend.transaction.records import Run, State, goals_of
from wheelmend.wheel.status import Status


class Operation(ABC):
    """Plans a list of changes. The functions in `steps` record, stage and commit it."""

    name: ClassVar[str]
    reach: ClassVar[Reach | None] = None
    """Whether installers must take the wheels that it writes, or a miss is only a warning."""
    recipes: Sequence[Recipe] = ()
    build_tag: str = ""
    accepted_sha256: tuple[str, ...] = ()
    overwrites_release: bool = False
    undoes: str | None = None
    cascade: Mapping[str, tuple[str, ...]] = {}
    diffs: dict[str, tuple[tuple[str, str], ...]] | None = None
    """If set, `plan` fills it with the text diffs of each change, by its key. They cost reads."""

    @abstractmethod
    def command(self) -> dict[str, Any]:
        """All that decides what it does, as JSON values."""

    @abstractmethod
    def plan(self, reader: Reader, history: History) -> list[Change]:
        """Reads, and writes nothing. It reads the history first, so no run can come between."""

    def require_consent(self, reader: Reader, changes: Sequence[Change]) -> None:  # noqa: B027
        """Raises an error if the user has to allow these changes first, and has not."""

    def fingerprints(self, site: Site) -> list[str]:
        """Hashes that are equal for equal commands, so that a rerun finds its run.

        A new run gets the first.
        """
        stores = [store.name for store in site.stores]
        spelled = json.dumps([self.name, self.command(), stores], sort_keys=True)
        return [hashlib.sha256(spelled.encode()).hexdigest()[:8]]


def preview(reader: Reader, history: History, operation: Operation) -> list[Change]:
    """The plan, with or without credentials. What would stop a real run is a warning."""
    changes = _plan(reader, history, operation)
    try:
        operation.require_consent(reader, changes)
        guards.require_publishable(reader, changes)
    except UsageError as refusal:
        reader.site.reporter.warn(f"A real run would refuse. {refusal}")
    return changes


def plan_to_publish(reader: StoreReader, history: History, operation: Operation) -> list[Change]:
    """The plan, with all that its rollback needs. Raises an error if it must not go on."""
    reader.site.mirrors  # noqa: B018 - wrong credentials stop the command before the long work
    changes = _plan(reader, history, operation)
    operation.require_consent(reader, changes)
    guards.require_publishable(reader, changes)
    return with_pages_now(reader, changes)


def _plan(reader: Reader, history: History, operation: Operation) -> list[Change]:
    def with_reach(change: Change) -> Change:
        if not (operation.reach and change.content and change.location.is_wheel) or change.removes:
            return change
        is_required = change.writes_primary and not wins_elsewhere(reader, change.location)
        return replace(change, reach=operation.reach if is_required else "wanted")

    changes = list(map(with_reach, operation.plan(reader, history)))
    changes = with_records(reader.site, operation.recipes, changes)
    guards.require_distinct(changes)
    warnings.of_unread_pages(reader, changes)
    warnings.of_unseen_labels(reader, changes)
    if not operation.undoes:
        warnings.of_stray_labels(reader.site, changes)
    return _with_listings(reader, changes) if isinstance(reader, StoreReader) else changes


def _with_listings(reader: StoreReader, changes: list[Change]) -> list[Change]:
    """A file that is there already still needs a run to gain a link, so that this can be undone."""

    def may_lack_a_link(change: Change) -> bool:
        if change.needs_run or not (change.pages and isinstance(change.links, Add)):
            return False
        project, original = reader.project(change.location), change.links.original or change.key
        linking, beside = (
            {page.key for page, _ in project.links_to(k)} for k in (change.key, original)
        )
        return not linking.issuperset((*change.pages.own, *beside.intersection(change.pages.keys)))

    if not (goals := goals_of((each, None) for each in filter(may_lack_a_link, changes))):
        return changes
    pages = reader.pages_of(goals, reader.stores, anew=False)
    state = reader.look(goals, reader.site.stores, pages)
    gaining = {
        goal.location
        for goal in goals
        if any(edit.link is None for links in want(state, goal).links for edit in links.edits)
    }
    return [
        replace(each, status=Status.WOULD_FIX, content=None, notes=("list it",), reason="")
        if each.location in gaining
        else each
        for each in changes
    ]


def begin(
    history: History,
    reader: Reader,
    operation: Operation,
    changes: Sequence[Change],
    earlier: Run | None,
) -> Run:
    """Records the plan as a run. `earlier` is the command's open run, which may serve instead."""
    site, ledger = history.site, history.ledger
    projects = {each.location.file.project for each in changes}
    run = replace(
        ledger.draft(operation.fingerprints(site)[0], changes),
        operation=operation.name,
        command=operation.command(),
        started_by=starter.user(),
        workflow_run=starter.workflow_run(),
        recipes=tuple(map(saved, operation.recipes)),
        build_tag=operation.build_tag,
        accepted_sha256=operation.accepted_sha256,
        undoes=operation.undoes,
        unconfirmed=operation.undoes is not None,
        cascade=dict(operation.cascade),
        planned_after=max((history.of(each).latest_moment for each in projects), default=""),
        is_scheduled=starter.is_scheduled(),
        overwrites_release=operation.overwrites_release,
        listed=None if operation.undoes else second_look.listed(reader, changes),
    )
    if earlier and _gist(earlier) != _gist(run):
        earlier = ledger.close(earlier, State.ABORTED, only_from=State.PLANNED)
        earlier = earlier if earlier.state.is_open else None
    if earlier:
        site.reporter.note(f"Carrying on with run {earlier.id}.")
        return ledger.update(earlier, partial(_as_planned_in, run))
    ledger.record(run, (file.data for each in operation.recipes for file in each.attachments))
    site.reporter.note(f"Began run {run.id}.")
    return run


def _as_planned_in(new: Run, run: Run) -> Run:
    """The second look is to compare with the newest plan."""
    if run.state != State.PLANNED:
        return run
    seen = {name: getattr(new, name) for name in ("listed", "planned_after", "overwrites_release")}
    return replace(run, **seen)


def _gist(run: Run) -> object:
    return [change.gist for change in run.changes], run.accepted_sha256, run.cascade
