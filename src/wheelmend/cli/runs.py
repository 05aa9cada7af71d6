"""`wheelmend runs`."""

import re
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import Any

from wheelmend.cli import options, site_options
from wheelmend.cli.report import render
from wheelmend.cli.view import Output, Table
from wheelmend.operations.runs import list_runs, one_run
from wheelmend.progress import Reporter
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
        "--limit", type=options.count, default=50, help="0 for all; default: %(default)s"
    )
    site_options.add_site(parser)


def _recipes(run: Run) -> list[str]:
    if "recipes" in run.command:
        return [
            str(each["name"] if isinstance(each, dict) else each) for each in run.command["recipes"]
        ]
    names = (re.search(r"""(?m)^name\s*=\s*["'](.*?)["']""", each.text) for each in run.recipes)
    return [name[1] if name else "?" for name in names]


def _selection(run: Run) -> str:
    """What the run turned out to cover, which a record of any format tells."""
    locations = [each.location for each in run.changes if each.needs_run]
    locations = locations or [each.location for each in run.changes]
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
    parts += [f"with {', '.join(_recipes(run))}"] * bool(run.recipes)
    parts += [f"as build {run.build_tag}"] * bool(run.build_tag)
    parts += [f"undoing {run.undoes}"] * bool(run.undoes)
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
        "recipes": _recipes(run),
        "selection": _selection(run),
        "command": run.command,
        "started_by": run.started_by or None,
        "workflow_run": run.workflow_run or None,
    }


def run(args: Namespace, reporter: Reporter) -> Output:
    """Lists the recorded runs, or shows one in full."""
    site = site_options.site_from(args, reporter)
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
