"""`wheelmend rollback`."""

from argparse import ArgumentParser, Namespace

from wheelmend.cli import options, site_options
from wheelmend.cli.report import render
from wheelmend.cli.view import Output
from wheelmend.operations import steps
from wheelmend.operations.rollback import rollback
from wheelmend.progress import Reporter
from wheelmend.spelling import words


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help=options.RUN_HELP)
    add(
        "--wheel",
        type=options.named,
        action="append",
        default=[],
        help="undo only this file name; repeatable",
    )
    add("--cascade", action="store_true", help="also undo the later runs that built on this one")
    add("--dry-run", action="store_true", help="say what would be restored; write nothing")
    options.add_verification(parser)
    options.add_sidecar_watch(parser)
    site_options.add_site(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Undoes a run, or some of its wheels."""
    site = site_options.site_from(args, reporter)
    checks = steps.Checks(
        rehash=args.rehash, cdn_wait=args.cdn_wait, sidecar_watch=args.sidecar_watch
    )
    report = rollback(
        site, args.run, words(args.wheel), checks, dry_run=args.dry_run, cascade=args.cascade
    )
    return render("Rollback, dry run" if args.dry_run else "Rollback", report, site, "rollback")
