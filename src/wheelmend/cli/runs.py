"""`wheelmend runs`."""

from argparse import ArgumentParser, Namespace

from wheelmend.cli import options, site_options
from wheelmend.cli.view import Output, Table
from wheelmend.operations.runs import list_runs
from wheelmend.progress import Reporter
from wheelmend.transaction.records import Run


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--limit", type=options.count, default=50, help="0 for all; default: %(default)s"
    )
    site_options.add_site(parser)


def _keys(run: Run) -> list[str]:
    return [change.key for change in run.changes if change.needs_run]


def _row(run: Run) -> list[str]:
    name = run.changes[0].location.name if run.changes else None
    subject = f"{name.project} {name.parsed_version.public}" if name else ""
    return [
        run.id,
        f"{run.state}, pruned" if run.pruned else run.state,
        run.changes[0].location.channel if run.changes else "",
        f"undo {run.undoes}" if run.undoes else subject,
        str(len(_keys(run))),
    ]


def run(args: Namespace, reporter: Reporter) -> Output:
    runs = list_runs(site_options.site_from(args, reporter), args.limit or None)
    table = Table(["run", "state", "channel", "what", "wheels"], list(map(_row, runs)))
    data = [
        {
            "id": each.id,
            "state": each.state,
            "created": each.created,
            "wheels": _keys(each),
            "undoes": each.undoes,
            "pruned": each.pruned,
        }
        for each in runs
    ]
    return Output("Runs", [table if runs else "There are no runs."], {"runs": data})
