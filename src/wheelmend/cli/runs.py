"""`wheelmend runs`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmend.cli import options, site_options
from wheelmend.cli.report import render
from wheelmend.cli.view import Output, Table
from wheelmend.errors import UsageError
from wheelmend.index.selection import pinned_packages, version_as_typed
from wheelmend.operations.runs import list_runs, one_run
from wheelmend.operations.timeline import IN_FORCE, Happening, timeline
from wheelmend.progress import Reporter
from wheelmend.site.channel import Location
from wheelmend.site.site import Site
from wheelmend.spelling import counted
from wheelmend.transaction.history import History
from wheelmend.transaction.records import Run


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "run",
        nargs="?",
        type=options.named,
        metavar="RUN",
        help=f"{options.RUN_HELP}, to show in full",
    )
    parser.add_argument(
        "--package",
        metavar="NAME[==VERSION]",
        help="show what happened to this project or release, and what of it is in force",
    )
    parser.add_argument(
        "--limit", type=options.count, default=50, help="0 for all; default: %(default)s"
    )
    site_options.add_site(parser)


def _selection(run: Run) -> str:
    """What the run turned out to cover, which a record of any format tells."""
    locations = [each.location for each in run.changes if each.needs_run]
    locations = locations or [each.location for each in run.changes]
    return _releases(locations)


def _releases(locations: Sequence[Location]) -> str:
    releases = dict.fromkeys(f"{at.file.project} {at.file.version.public}" for at in locations)
    variants, channels = (
        {getattr(at, part) for at in locations} for part in ("variant", "channel")
    )
    more = f" and {len(releases) - 3} more" if len(releases) > 3 else ""
    within = f" ({', '.join(sorted(variants))})" if variants - {"none"} else ""
    return f"{', '.join([*releases][:3])}{more}{within} on {', '.join(sorted(channels))}"


def _what(run: Run) -> str:
    count = sum(change.needs_run for change in run.changes)
    parts = [f"{run.operation} {count} wheel{'' if count == 1 else 's'} of {_selection(run)}"]
    parts += [f"with {', '.join(run.recipe_names)}"] * bool(run.recipes)
    parts += [f"as build {run.build_tag}"] * bool(run.build_tag)
    parts += [f"undoing {', '.join(run.undone(()))}"] * bool(run.undoes)
    return ", ".join(parts)


def _state(run: Run) -> str:
    is_partly = run.restored and run.state != "rolled-back"
    return ", ".join(
        [run.state, *["partly rolled back"] * bool(is_partly), *["pruned"] * run.pruned]
    )


def _json(run: Run) -> dict[str, Any]:
    return {
        "id": run.id,
        "state": run.state,
        "created": run.created,
        "wheels": [change.key for change in run.changes if change.needs_run],
        "undoes": run.undoes,
        "pruned": run.pruned,
        "operation": run.operation,
        "recipes": run.recipe_names,
        "selection": _selection(run),
        "command": run.command,
        "started_by": run.started_by or None,
        "workflow_run": run.workflow_run or None,
        "scheduled": run.is_scheduled,
        "cascade": list(run.cascade),
    }


def _release(text: str) -> tuple[str, Version | None]:
    pins = pinned_packages([text])
    if len(pins) != 1:
        raise UsageError(
            f"--package {text!r} is not one project.", "Write it as NAME or NAME==VERSION."
        )
    [(name, version)] = pins
    return canonicalize_name(name), Version(version_as_typed(version)) if version else None


def _happening_json(happening: Happening) -> dict[str, Any]:
    event = happening.event
    files = zip(happening.files, happening.now, strict=True)
    return {
        "run": event.run,
        "time": happening.time.isoformat(),
        "operation": event.operation,
        "action": happening.action,
        "started_by": event.started_by or None,
        "workflow_run": event.workflow_run or None,
        "reason": event.reason or None,
        "recipes": event.recipes,
        "undoes": event.undoes,
        "files": [
            {"key": at.key, "channel": at.channel, "in_force": now == IN_FORCE, "now": now}
            for at, now in files
        ],
    }


def _happening_row(happening: Happening) -> list[str]:
    event, files = happening.event, happening.files
    what = f"{happening.action} {counted(len(files), 'file')} of {_releases(files)}"
    why = [event.reason, *(f"recipe {name}" for name in event.recipes)]
    why += [f"undoes {', '.join(event.undoes)}"] * bool(event.undoes)
    when = [f"{happening.time:%Y-%m-%d %H:%M} UTC", event.run]
    when += [f"by {event.started_by}"] * bool(event.started_by)
    lines = (when, [what, *why, event.workflow_run], [happening.outcome])
    return ["\n".join(filter(None, each)) for each in lines]


def _of_package(site: Site, text: str, limit: int) -> Output:
    (project, version), history = _release(text), History(site)
    happenings, title = (
        timeline(history, project, version, limit),
        f"{project} {version or ''}".strip(),
    )
    ids = dict.fromkeys(each.event.run for each in reversed(happenings))
    data = {
        "runs": list(map(_json, history.ledger.readable(ids))),
        "history": list(map(_happening_json, happenings)),
    }
    table = Table(["when", "what", "now"], list(map(_happening_row, happenings)))
    return Output(f"Runs of {title}", [table if ids else f"No run has changed {title}."], data)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Lists the recorded runs, or shows one in full."""
    site = site_options.site_from(args, reporter)
    if args.package is not None:
        if args.run:
            raise UsageError("--package can't be used with a run's id.", "Take one of them out.")
        return _of_package(site, args.package, args.limit)
    if args.run:
        found, report = one_run(site, args.run)
        facts = {
            "state": _state(found),
            "what": _what(found),
            "started": " by ".join(filter(None, (found.created, found.started_by))),
            "workflow run": found.workflow_run,
            "stores": ", ".join(found.stores),
        }
        heading = "\n".join([f"Run {found.id}", *(f"{k}: {v}" for k, v in facts.items() if v)])
        shown = render("Run", report, site)
        data = {"runs": [_json(found) | {"details": shown.data["wheels"]}]}
        return replace(shown, blocks=[heading, *shown.blocks], data=data, report=None)
    runs = list_runs(site, args.limit or None)
    rows = [
        [each.id, _state(each), each.started_by, f"{_what(each)}\n{each.workflow_run}".strip()]
        for each in runs
    ]
    table = Table(["run", "state", "by", "what"], rows)
    return Output(
        "Runs", [table if runs else "There are no runs."], {"runs": list(map(_json, runs))}
    )
