"""`wheelmend refresh`."""

from argparse import ArgumentParser, Namespace

from wheelmend.cli import options, site_options
from wheelmend.cli.report import render
from wheelmend.cli.view import Output
from wheelmend.operations import refresh as refreshing
from wheelmend.operations.settling import Checks
from wheelmend.progress import Reporter


def add_arguments(parser: ArgumentParser) -> None:
    options.add_run(parser)
    options.add_selection(parser)
    options.add_sidecar_watch(parser)
    site_options.add_site(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Makes links and sidecars match the live wheels."""
    site = site_options.site_from(args, reporter)
    subject = options.run_from(args) or options.selections_from(args, site)
    checks = Checks(sidecar_watch=args.sidecar_watch)
    return render("Refreshed", refreshing.refresh(site, subject, checks), site)
