"""A plan with the new hashes, for which each wheel that would change is read whole."""

from dataclasses import replace

from wheelmend.operations import steps
from wheelmend.operations.local import fix_one, warn_of_warming
from wheelmend.operations.repackage import Repackage
from wheelmend.operations.request import Request
from wheelmend.operations.results import Report, WheelResult
from wheelmend.site.site import Site
from wheelmend.wheel.status import Status


def dry_run(site: Site, request: Request) -> Report:
    """Plans the fixes and computes the new hashes, without writing anything."""
    operation = Repackage(request)
    report = steps.plan(site, operation)
    changing = (each for each in report.wheels if each.status == Status.WOULD_FIX)
    warn_of_warming(site, (operation.inputs[each.location.key] for each in changing))

    def hashed(planned: WheelResult) -> WheelResult:
        if planned.status != Status.WOULD_FIX:
            return planned
        done = fix_one(site, request, operation.inputs[planned.location.key])
        changes = done.changes or planned.changes
        return replace(planned, changes=changes, old_sha256=done.old_sha256, sha256=done.sha256)

    return replace(report, wheels=tuple(map(hashed, report.wheels)))
