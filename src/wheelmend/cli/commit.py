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


def run(args: Namespace, reporter: Reporter) -> Output:
    site = site_options.site_from(args, reporter)
    return render(
        "Committed",
        steps.commit(site, options.run_from(args) or Repackage(options.request_from(args, site))),
        site,
    )
