"""Shares out a run's wheels among the jobs that stage them."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence

from wheelmend.operations.results import WheelResult
from wheelmend.site.channel import Location
from wheelmend.wheel.limits import MIB

MOST_JOBS = 256
# At 10 MB/s a job needs a quarter of the hour that its AWS session lasts.
BYTES_A_JOB = 8192 * MIB
# A wheel costs requests whatever its size. This also keeps a job's list within one variable.
_BYTES_A_WHEEL = 16 * MIB

Job = dict[str, str]


def staging_jobs(wheels: Sequence[WheelResult], *, one_wheel_each: bool) -> list[Job]:
    """With `one_wheel_each`, wheels share a job only if there are more than a matrix holds."""
    if one_wheel_each and len(wheels) <= MOST_JOBS:
        return _one_each([each.location for each in wheels])
    shares = _by_bytes(wheels)
    return [
        _job(f"part {number} of {len(shares)}: {_described(share)}", [w.location for w in share])
        for number, share in enumerate(shares, 1)
    ]


def _job(name: str, wheels: Sequence[Location]) -> Job:
    return {
        "name": name,
        "wheel": "\n".join(each.key for each in wheels),
        "variant": ", ".join(sorted({each.variant for each in wheels})),
        "python": ", ".join(sorted({each.python for each in wheels})),
    }


def _one_each(wheels: Sequence[Location]) -> list[Job]:
    """A name says no more than it takes to tell the jobs apart."""
    cells = Counter((each.file.project, each.variant, each.python) for each in wheels)
    has_several_projects = len({project for project, _, _ in cells}) > 1
    jobs = []
    for each in wheels:
        project, python = each.file.project, each.python
        words = [project] * has_several_projects + [each.variant, f"Python {python}"]
        words += [each.name.platform if each.is_wheel else each.filename] * (
            cells[project, each.variant, python] > 1
        )
        jobs.append(_job(", ".join(words), [each]))
    return jobs


def _weight(wheel: WheelResult) -> int:
    return (wheel.size or 0) + _BYTES_A_WHEEL


def _by_bytes(wheels: Sequence[WheelResult]) -> list[list[WheelResult]]:
    """The largest wheel first, and each to the job that has the least so far."""
    count = min(MOST_JOBS, len(wheels), math.ceil(sum(map(_weight, wheels)) / BYTES_A_JOB))
    shares: list[list[WheelResult]] = [[] for _ in range(count)]
    loads = [(0, index) for index in range(count)]
    for wheel in sorted(wheels, key=lambda each: (-_weight(each), each.location.key)):
        load, index = loads[0]
        shares[index].append(wheel)
        heapq.heapreplace(loads, (load + _weight(wheel), index))
    return shares


def _described(share: Sequence[WheelResult]) -> str:
    megabytes = sum(each.size or 0 for each in share) / 1e6
    return f"{len(share)} wheel{'s' * (len(share) > 1)}, {megabytes:,.0f} MB"
