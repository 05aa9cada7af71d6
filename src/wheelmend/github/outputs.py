"""What later steps and jobs need to know, so that a workflow has nothing to work out."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

from wheelmend.cli.report import undo_command
from wheelmend.cli.view import Output
from wheelmend.errors import UsageError
from wheelmend.github.matrix import staging_jobs
from wheelmend.operations.results import WheelResult
from wheelmend.site import manage_v2
from wheelmend.transaction.records import State
from wheelmend.wheel.status import Status

# A job's outputs may take 1 MB, in UTF-16.
LONGEST_LIST = 450_000
_PLANNING = ("plan", "promote", "publish", "withdraw")
_COMMITTING = ("commit", "repackage", "promote", "publish", "index", "withdraw", "rollback")


def _matrix(command: str, wheels: Sequence[WheelResult]) -> dict[str, str]:
    # A wheel that an earlier attempt staged is listed again, so that it can't miss a smoke test.
    again = command != "withdraw"
    chosen = [w for w in wheels if w.needs_staging or (again and w.status == Status.WOULD_FIX)]
    jobs = staging_jobs(chosen, one_wheel_each=command == "plan")
    if len(matrix := json.dumps({"include": jobs})) > LONGEST_LIST:
        raise UsageError(
            f"{len(chosen):,} wheels need staging, and GitHub can't pass so long a list to a job.",
            "Narrow the inputs package, rocm or python, and make several runs.",
        )
    return {"matrix": matrix, "matrix-size": str(len(jobs))}


def _wheel(wheel: WheelResult) -> dict[str, str | None]:
    return {
        "filename": wheel.location.filename,
        "key": wheel.location.key,
        "status": wheel.status,
        "old_sha256": wheel.old_sha256,
        "sha256": wheel.sha256,
    }


def outputs_of(command: str, output: Output) -> dict[str, str]:
    """The step's outputs. Empty unless the command reports on wheels of a site."""
    report, site = output.report, output.site
    if not (report and site):
        return {}
    wheels = json.dumps(list(map(_wheel, report.wheels)))
    if len(wheels) > LONGEST_LIST:
        site.reporter.warn("The output wheels is left empty: it is too long. result-file has them.")
    outputs = {
        "run": report.run_id or "",
        "state": report.state or "",
        "undo": undo_command(report, site) or "",
        "wheels": wheels if len(wheels) <= LONGEST_LIST else "",
    }
    outputs |= manage_v2.workflow_outputs(site, [each.location.key for each in report.wheels])
    if command in _PLANNING and report.state != State.COMMITTED:
        outputs |= _matrix(command, report.wheels)
    if command in _COMMITTING and report.state == State.COMMITTED:
        outputs["committed-at"] = datetime.now(UTC).isoformat(timespec="seconds")
    return outputs
