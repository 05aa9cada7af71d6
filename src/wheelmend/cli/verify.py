"""`wheelmend verify`."""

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
    options.add_verification(parser)
    parser.add_argument(
        "--refresh",
        action="store_true",
        help="first refresh, and put back a sidecar that is deleted during the check",
    )
    site_options.add_site(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Checks that the stores, the index and the public URL agree."""
    site = site_options.site_from(args, reporter)
    subject = options.run_from(args) or options.selections_from(args, site)
    checks = Checks(rehash=args.rehash, cdn_wait=args.cdn_wait)
    if args.refresh:
        return render(
            "Verification", refreshing.refresh(site, subject, checks, verifying=True), site
        )
    return render("Verification", refreshing.verify(site, subject, checks), site)
