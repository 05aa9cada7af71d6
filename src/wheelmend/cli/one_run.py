"""The flags and steps of a command that plans and carries out one run, as `promote` does."""

from argparse import ArgumentParser, Namespace

from wheelmend.cli import options, site_options
from wheelmend.cli.report import render
from wheelmend.cli.view import Output
from wheelmend.errors import UsageError
from wheelmend.operations import steps
from wheelmend.operations.planning import Operation
from wheelmend.site.site import Site


def add_arguments(parser: ArgumentParser) -> None:
    """Declares the flags that such commands share."""
    add = parser.add_argument
    add("--dry-run", action="store_true", help="say what would happen; write nothing")
    add("--save", action="store_true", help="only record the run, for `stage` and `commit`")
    options.add_verification(parser)
    options.add_sidecar_watch(parser)
    site_options.add_site(parser)


def carry_out(args: Namespace, site: Site, operation: Operation, title: str) -> Output:
    """Plans, saves or carries out the operation, as the flags ask.

    `title` heads the result of a run that was carried out.
    """
    if args.dry_run and args.save:
        raise UsageError(
            "--save writes a record, but --dry-run must write nothing.", "Take one of them out."
        )
    if args.dry_run or args.save:
        report = steps.plan(site, operation, save=args.save)
        return render("Plan" if args.save else "Dry run", report, site, operation.name)
    checks = steps.Checks(
        rehash=args.rehash, cdn_wait=args.cdn_wait, sidecar_watch=args.sidecar_watch
    )
    return render(title, steps.carry_out(site, operation, checks), site, operation.name)
