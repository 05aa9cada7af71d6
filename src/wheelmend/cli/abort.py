"""`wheelmend abort`."""

from argparse import ArgumentParser, Namespace

from wheelmend.cli import options, site_options
from wheelmend.cli.report import render
from wheelmend.cli.view import Output
from wheelmend.operations import runs
from wheelmend.progress import Reporter


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=options.RUN_HELP)
    parser.add_argument("--dry-run", action="store_true", help="show the run; write nothing")
    site_options.add_site(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Gives up a run that is not finished."""
    site = site_options.site_from(args, reporter)
    report = runs.abort(site, args.run, dry_run=args.dry_run)
    return render("Abort, dry run" if args.dry_run else "Aborted", report, site)
