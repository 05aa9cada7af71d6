"""`check --fix`: one run that mends a channel's findings, and changes no wheel's bytes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from wheelmend.errors import NoMatchError
from wheelmend.index.read import Reader
from wheelmend.index.selection import spelled
from wheelmend.operations import steps
from wheelmend.operations.check.examine import Options
from wheelmend.operations.check.examiner import Purpose
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.check.mending import Mend
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.check.survey import Survey, survey
from wheelmend.operations.planning import Operation
from wheelmend.operations.results import Report
from wheelmend.site.site import Site
from wheelmend.transaction.changes import Change
from wheelmend.transaction.history import History
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import State


@dataclass(frozen=True)
class Fixing:
    """What `--fix` did, or would do."""

    report: Report
    mended: list[Finding]
    overwrites: int
    """Of the primary's wheels, each with the same bytes."""
    mirror_copies: int
    bytes_to_move: int
    """The size of each wheel that is written, once for each store."""


class CheckFix(Operation):
    """The operation behind `check --fix`. It plans its changes from a survey of the channel."""

    name = "check"
    _may_be_empty = False

    def __init__(self, scope: Scope, options: Options, purpose: Purpose) -> None:
        self._scope, self._options, self._purpose = scope, options, purpose
        self.found = Survey()

    def command(self) -> dict[str, Any]:
        waivers = [list(pair) for pair in self._options.waivers.pairs]
        return {"selection": spelled(self._scope.selections), "waive": waivers}

    def plan(self, reader: Reader, history: History) -> list[Change]:
        look = partial(survey, self._scope, self._options, self._purpose, history=history)
        try:
            self.found = look(may_be_empty=self._may_be_empty)
        except NoMatchError:
            if not self._has_dropped_links(reader.site):
                raise
            self.found = look(may_be_empty=True)
        self.found.mends = self._one_of_each_name(self.found.mends)
        corrected = (m.change.before.sha256 for m in self.found.mends if m.corrects_checksum)
        self.accepted_sha256 = tuple(filter(None, corrected))
        return [each.change for each in self.found.mends]

    def _has_dropped_links(self, site: Site) -> bool:
        """Whether this command's last run may be why the selection has nothing left."""
        run = Ledger(site).newest_run(self.fingerprints(site))
        changes = run.changes if run and run.state == State.COMMITTED else ()
        return any(not change.before.exists for change in changes)

    def _one_of_each_name(self, mends: list[Mend]) -> list[Mend]:
        """A run can change only one file of a name in a variant. That must not stop the rest."""
        first: dict[tuple[str, str], Mend] = {}
        for mend in sorted(mends, key=lambda m: not m.is_listed):
            at = mend.change.location
            if (taken := first.setdefault((at.variant, at.filename), mend)) is not mend:
                self._scope.site.reporter.warn(
                    f"{at.key} has the same file name as {taken.change.key}, so it is left for "
                    "the next `wheelmend check --fix`."
                )
        return sorted(first.values(), key=lambda mend: mend.change.key)


def fix(
    scope: Scope, options: Options, checks: steps.Checks, *, dry_run: bool
) -> tuple[Survey, Fixing]:
    """Mends the channel. After a real run it surveys again, to show what is left."""
    site, operation = scope.site, CheckFix(scope, options, "dry-run" if dry_run else "fix")
    report = steps.plan(site, operation) if dry_run else steps.carry_out(site, operation, checks)
    before = now = operation.found
    if dry_run:
        keys = {each.change.key for each in before.mends}
        mended = [each for each in before.findings if each.fixable and each.about[0] in keys]
    else:
        # It looks as closely as the first, so that what was left in doubt is still said to be.
        has_acted = before.mends or (report.purge and report.purge.purged)
        now = survey(scope, options, "fix", may_be_empty=True) if has_acted else before
        left = {(each.check, each.where, each.about) for each in now.findings}
        mended = [
            f for f in before.findings if f.fixable and (f.check, f.where, f.about) not in left
        ]
    return now, Fixing(
        _of_caches_only(report),
        mended,
        sum(each.change.writes_primary for each in before.mends),
        sum(each.mirror_copies for each in before.mends),
        sum(each.size * (each.change.writes_primary + each.mirror_copies) for each in before.mends),
    )


def _of_caches_only(report: Report) -> Report:
    """The new survey speaks for the stores, and knows what is waived. The report adds the CDN."""
    if not (checked := report.verification):
        return report
    public = tuple(m for m in checked.mismatches if m.where.startswith(("http://", "https://")))
    return replace(report, verification=replace(checked, mismatches=public))
