"""What later steps and jobs need to know, so that a workflow has nothing to work out."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from wheelmend.cli.report import undo_command
from wheelmend.cli.view import Output
from wheelmend.errors import UsageError
from wheelmend.operations.results import WheelResult
from wheelmend.site import manage_v2
from wheelmend.transaction.records import State
from wheelmend.wheel.status import Status

MOST_JOBS = 256


def _matrix(wheels: Sequence[WheelResult]) -> list[dict[str, str]]:
    # A wheel that an earlier attempt staged is listed again, so that it can't miss a smoke test.
    chosen = [w.location for w in wheels if w.needs_staging or w.status == Status.WOULD_FIX]
    if len(chosen) > MOST_JOBS:
        raise UsageError(
            f"{len(chosen)} wheels need staging, and a matrix holds at most {MOST_JOBS} jobs.",
            "Narrow the inputs rocm or python, and make several runs.",
        )
    cells = Counter((each.variant, each.name.interpreter) for each in chosen)
    jobs = []
    for each in chosen:
        variant, python = each.variant, each.name.interpreter
        name = f"{variant}, Python {python}"
        if cells[variant, python] > 1:
            name += f", {each.name.platform}"
        jobs.append({"name": name, "wheel": each.key, "variant": variant, "python": python})
    return jobs


def _wheel(wheel: WheelResult) -> dict[str, str | None]:
    return {
        "filename": wheel.location.filename,
        "key": wheel.location.key,
        "status": wheel.status,
        "old_sha256": wheel.old_sha256,
        "sha256": wheel.sha256,
    }


def outputs_of(command: str, output: Output) -> dict[str, str]:
    """Those of a command that reports on wheels being fixed; none for any other."""
    report, site = output.report, output.site
    if not (report and site):
        return {}
    outputs = {
        "run": report.run_id or "",
        "state": report.state or "",
        "undo": undo_command(report, site) or "",
        "wheels": json.dumps(list(map(_wheel, report.wheels))),
    }
    outputs |= manage_v2.workflow_outputs(site, [each.location.key for each in report.wheels])
    if command == "plan":
        jobs = _matrix(report.wheels)
        outputs |= {"matrix": json.dumps({"include": jobs}), "matrix-size": str(len(jobs))}
    if command in ("commit", "repackage", "rollback") and report.state == State.COMMITTED:
        outputs["committed-at"] = datetime.now(UTC).isoformat(timespec="seconds")
    return outputs
