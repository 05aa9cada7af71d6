"""`wheelmend verify`."""

from argparse import ArgumentParser, Namespace

from wheelmend.cli import options, site_options
from wheelmend.cli.report import render
from wheelmend.cli.view import Output
from wheelmend.operations import upkeep
from wheelmend.progress import Reporter


def add_arguments(parser: ArgumentParser) -> None:
    options.add_run(parser)
    options.add_selection(parser)
    options.add_verification(parser)
    site_options.add_site(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    site = site_options.site_from(args, reporter)
    subject = options.run_from(args) or options.selections_from(args, site)
    return render("Verification", upkeep.verify(site, subject, args.rehash, args.cdn_wait), site)
