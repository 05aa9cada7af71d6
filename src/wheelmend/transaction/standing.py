"""What a command may still ask of the index, once later runs have changed the same files."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from wheelmend.index.goal import Correct, FileState, Goal, Restore, sets_yanks
from wheelmend.index.state import Snapshot
from wheelmend.index.write import Announce, look_if_in_line, reconcile
from wheelmend.spelling import counted
from wheelmend.transaction.events import Action, Deed
from wheelmend.transaction.history import History
from wheelmend.transaction.lease import Leases
from wheelmend.transaction.records import Run


def projects_of(goals: Iterable[Goal]) -> set[str]:
    """The projects whose leases it takes to write these goals."""
    return {each.location.file.project for each in goals}


def batches(goals: Sequence[Goal]) -> list[list[Goal]]:
    """Those that are written under one hold. A run over a channel takes a project at a time."""
    by_project: dict[str, list[Goal]] = {}
    is_routine = all(each.before.has_faults or each.is_retired for each in goals)
    for goal in goals:
        by_project.setdefault(goal.location.file.project if is_routine else "", []).append(goal)
    return [by_project[name] for name in sorted(by_project)] or [[]]


def passive(goal: Goal) -> Goal:
    """Its sidecars and links only follow whatever file is live."""
    return replace(goal, links=Correct(), before=FileState(), wrote=None, reach=None)


class Standing:
    """A command's goals. One that a later run has overridden is passive, so it can't undo that."""

    def __init__(self, history: History, goals: Sequence[Goal], run: Run | None = None) -> None:
        """With no run, the command counts as coming after all that the history has so far."""
        self._history, self._site, self._asked, self._run = history, history.site, goals, run
        history.read(projects_of(goals))
        latest = (history.of(name).latest_moment for name in projects_of(goals))
        self._moment = run.moment if run else max(latest, default="")
        self._overridden = self._find_overridden()

    @property
    def goals(self) -> list[Goal]:
        return [passive(g) if g.location.key in self._overridden else g for g in self._asked]

    @property
    def own_goals(self) -> list[Goal]:
        """Those that still are the command's to verify."""
        return [each for each in self._asked if each.location.key not in self._overridden]

    def look_again(self, goals: Sequence[Goal] = ()) -> bool:
        """Whether another of its goals has been overridden since the last look."""
        self._history.read_again(projects_of(goals or self._asked), save=False)
        before, self._overridden = self._overridden, self._find_overridden()
        return not self._overridden <= before

    def _find_overridden(self) -> set[str]:
        run_id, by_run = self._run.id if self._run else "", dict[str, list[Goal]]()
        undone = set(self._run.restored if self._run else ())
        for goal in self._asked:
            project = self._history.of(goal.location.file.project)
            at_key = project.at(goal.location.key)
            undone |= {p.key for p in at_key if p.event.run == run_id and p.deed.is_undone}
            later = project.since(self._moment, run_id, at_key)
            for event, _ in [each for each in later if self._overrides(each.deed, goal)][-1:]:
                by_run.setdefault(f"Run {event.run} ({event.operation})", []).append(goal)
        for later_run, (first, *others) in by_run.items():
            more = f" and {counted(len(others), 'other file')}" if others else ""
            self._site.reporter.warn(
                f"{later_run} has changed {first.location.key}{more} since. That change stays."
            )
        return undone | {each.location.key for goals in by_run.values() for each in goals}

    def _overrides(self, later: Deed, goal: Goal) -> bool:
        if sets_yanks(goal.links) and not goal.before.has_faults:
            return not (later.action == Action.MENDED or (later.before and later.after))
        return later.action != Action.MENDED or isinstance(goal.links, Restore)

    def bring_in_line(self, announce: Announce | None = None) -> Snapshot:
        """Reconciles the index. It takes no lease if there is nothing to write."""
        return look_if_in_line(self._site, self.goals) or self.reconcile(None, announce=announce)

    def reconcile(
        self, known: Snapshot | None, only: Iterable[str] = (), announce: Announce | None = None
    ) -> Snapshot:
        """Reconciles all its projects, or `only` these, under their leases."""
        wanted = set(only) or projects_of(self._asked)
        for batch in batches([g for g in self._asked if g.location.file.project in wanted]):
            with Leases(self._site, projects := projects_of(batch)):
                self.look_again(batch)
                goals = [each for each in self.goals if each.location.file.project in projects]
                pages = known.pages if known and only else None
                known = reconcile(self._site, goals, pages, announce).added_to(known)
        assert known is not None
        return known
