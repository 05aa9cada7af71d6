"""`wheelmend stage`."""

from argparse import ArgumentParser, Namespace

from wheelmend.cli import options, site_options
from wheelmend.cli.report import render
from wheelmend.cli.view import Output
from wheelmend.index.outside import wheels_as_typed
from wheelmend.operations import steps
from wheelmend.operations.repackage import Repackage
from wheelmend.progress import Reporter


def add_arguments(parser: ArgumentParser) -> None:
    options.add_run(parser)
    options.add_request(parser)
    options.add_smoke(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Backs up and prepares wheels, without making them live."""
    site = site_options.site_from(args, reporter)
    if run_id := options.run_from(args, "wheel"):
        report = steps.stage(site, run_id, wheels_as_typed(args.wheel), args.smoke)
    else:
        report = steps.stage(site, Repackage(options.request_from(args, site)), smoke=args.smoke)
    return render("Staged", report, site)
