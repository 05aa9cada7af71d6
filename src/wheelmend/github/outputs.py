"""What later steps and jobs need to know, so that a workflow has nothing to work out."""

import json
from argparse import Namespace
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from wheelmend.errors import UsageError
from wheelmend.index.layout import CHANNELS
from wheelmend.publish.records import State
from wheelmend.publish.site import DEFAULT_BUCKET
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.status import Status

MOST_JOBS = 256
_WHEEL_FIELDS = ("filename", "key", "status", "old_sha256", "sha256")


def _matrix(wheels: list[dict[str, Any]]) -> list[dict[str, str]]:
    # A wheel that an earlier attempt staged is listed again, so that it can't miss a smoke test.
    chosen = [
        each for each in wheels if each["needs_staging"] or each["status"] == Status.WOULD_FIX
    ]
    if len(chosen) > MOST_JOBS:
        raise UsageError(
            f"{len(chosen)} wheels need staging, and a matrix holds at most {MOST_JOBS} jobs.",
            "Narrow the inputs rocm or python, and make several runs.",
        )
    cells = Counter((each["variant"], each["python"]) for each in chosen)
    jobs = []
    for each in chosen:
        variant, python = each["variant"], each["python"]
        name = f"{variant}, Python {python}"
        if cells[variant, python] > 1:
            name += f", {WheelName.parse(each['filename']).platform}"
        jobs.append({"name": name, "wheel": each["key"], "variant": variant, "python": python})
    return jobs


def _indexer(args: Namespace, keys: list[str]) -> dict[str, str]:
    if args.bucket != DEFAULT_BUCKET:
        return {
            "indexer-skip-reason": f"manage_v2 is skipped: it always writes to the bucket "
            f"{DEFAULT_BUCKET}, and this run works on {args.bucket}. "
            "wheelmend refreshes the links itself."
        }
    holding = (
        prefix for prefix in CHANNELS.values() for key in keys if key.startswith(f"{prefix}/")
    )
    return {
        "indexer-prefix": max(holding, key=len, default=""),
        "indexer-r2-bucket": args.r2_bucket,
    }


def outputs_of(command: str, args: Namespace, data: dict[str, Any]) -> dict[str, str]:
    """Those of a command that reports on wheels being fixed; none for any other."""
    if "run" not in data:
        return {}
    wheels = data["wheels"]
    outputs = {name: data[name] or "" for name in ("run", "state", "undo")}
    outputs["wheels"] = json.dumps(
        [{name: each[name] for name in _WHEEL_FIELDS} for each in wheels]
    )
    outputs |= _indexer(args, [each["key"] for each in wheels])
    if command == "plan":
        jobs = _matrix(wheels)
        outputs |= {"matrix": json.dumps({"include": jobs}), "matrix-size": str(len(jobs))}
    if command in ("commit", "repackage", "rollback") and data["state"] == State.COMMITTED:
        outputs["committed-at"] = datetime.now(UTC).isoformat(timespec="seconds")
    return outputs
