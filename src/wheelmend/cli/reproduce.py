"""`wheelmend reproduce`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from wheelmend.cli.view import Block, Code, Output, Table
from wheelmend.disk import user_path
from wheelmend.errors import UsageError, VerificationError
from wheelmend.operations.reproduce import Repeated, Reproduction, reproduce
from wheelmend.progress import Reporter

_MOST_ROWS = 50


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("url", metavar="URL", help="the wheel's link, with or without its #sha256")
    add("--original", type=user_path, metavar="FILE", help="a copy of a source that is not public")
    add("--work-dir", type=user_path, help="a folder for the downloads; default: the system's")


def run(args: Namespace, reporter: Reporter) -> Output:
    """Checks a changed wheel against its record. It needs no site file and no credentials."""
    if args.original and not args.original.is_file():
        raise UsageError(f"There is no file {args.original}.", "Correct --original.")
    if args.work_dir:
        args.work_dir.mkdir(parents=True, exist_ok=True)
    found = reproduce(args.url, args.original, args.work_dir, reporter)
    source, outcome = found.steps[0].step.source, _outcome(found)
    data = {
        "url": found.url,
        "sha256": found.sha256,
        "source": {
            "filename": source.name,
            "sha256": source.digest.sha256,
            "from": found.came_from,
        },
        "steps": list(map(_json, found.steps)),
        "steps_left_out": found.steps_left_out,
        "outcome": outcome,
        "differences": [{"member": name, "problem": its} for name, its in found.differences],
    }
    error = None
    for member, problem in found.differences[:1]:
        error = VerificationError(
            f"The wheel is not what its record gives: {member} {problem}.",
            "Do not trust this wheel, and tell whoever published it.",
        )
    return Output("Reproduce", list(_blocks(found, outcome)), data, error)


def _outcome(found: Reproduction) -> str:
    if found.differences:
        return "differs"
    return "equal" if found.sha256 == found.reproduced_sha256 else "recompressed"


def _json(done: Repeated) -> dict[str, Any]:
    step = done.step
    return {
        "filename": step.result.name,
        "recipes": done.recipes,
        "changes": done.changes,
        "members": [{"path": path, "change": how} for path, how in done.members],
        "diffs": [{"path": path, "diff": diff} for path, diff in done.diffs],
        "time": step.time,
        "wheelmend": step.wheelmend,
        "workflow_run": step.workflow_run or None,
    }


def _member_lines(done: Repeated) -> Iterator[str]:
    yield "Members, apart from RECORD:" + " none" * (not done.members)
    shown = {path for path, diff in done.diffs if diff.startswith("---")}
    for path, how in done.members:
        yield f"{path}: {how}" + " (no diff shown)" * (path not in shown)


def _blocks(found: Reproduction, outcome: str) -> Iterator[Block]:
    source = found.steps[0].step.source
    lines = [
        f"Source: {source.name}",
        f"from: {found.came_from}",
        f"sha256: {source.digest.sha256}",
    ]
    if found.steps_left_out:
        lines.append(
            "It is itself a changed wheel. The record's steps before it were not repeated."
        )
    yield "\n".join(lines)
    for done in found.steps:
        step = done.step
        said = ", ".join(
            filter(None, (step.time, f"wheelmend {step.wheelmend}", step.workflow_run))
        )
        facts = [f"recipes: {', '.join(done.recipes)}", f"unchecked: {' '.join(said.split())}"]
        yield "\n".join([f"To {step.result.name}", *facts, *(f"change: {c}" for c in done.changes)])
        yield "\n".join(_member_lines(done))
        yield from (Code(path, diff) for path, diff in done.diffs)
    if found.differences:
        rows = [list(each) for each in found.differences[:_MOST_ROWS]]
        more = len(found.differences) - len(rows)
        yield Table(
            ["member", "difference"], rows + [["", f"and {more:,} more; see --json"]] * bool(more)
        )
        return
    how = "byte for byte" if outcome == "equal" else "but for the compression, as with another zlib"
    yield (
        f"The published wheel is that source with these changes, {how}. Its SHA-256 is "
        f"{found.sha256}. Whether the source and the changes are to be trusted is for you to judge."
    )
