"""`wheelmend plan`."""

from argparse import ArgumentParser, Namespace

from wheelmend.cli import options, site_options
from wheelmend.cli.report import render
from wheelmend.cli.view import Output
from wheelmend.operations import steps
from wheelmend.operations.repackage import Repackage
from wheelmend.progress import Reporter


def add_arguments(parser: ArgumentParser) -> None:
    options.add_request(parser)
    add = parser.add_argument
    add("--save", action="store_true", help="record the plan as a run, for `stage --run`")
    add("--rehash", action="store_true", help="read the mirror's wheels in full to find corruption")


def run(args: Namespace, reporter: Reporter) -> Output:
    """Says what a fix would change, and with --save records that as a run."""
    site = site_options.site_from(args, reporter)
    return render(
        "Plan", steps.plan(site, Repackage(options.request_from(args, site)), save=args.save), site
    )
