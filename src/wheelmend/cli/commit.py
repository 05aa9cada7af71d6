"""`wheelmend commit`."""

from argparse import ArgumentParser, Namespace

from wheelmend.cli import options, site_options
from wheelmend.cli.report import render
from wheelmend.cli.view import Output
from wheelmend.operations import steps
from wheelmend.operations.repackage import Repackage
from wheelmend.progress import Reporter


def add_arguments(parser: ArgumentParser) -> None:
    options.add_run(parser)
    options.add_request(parser)
    options.add_sidecar_watch(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Makes a staged run live."""
    site = site_options.site_from(args, reporter)
    what = options.run_from(args) or Repackage(options.request_from(args, site))
    checks = steps.Checks(sidecar_watch=args.sidecar_watch)
    return render("Committed", steps.commit(site, what, checks), site)
