"""`wheelmend repackage`."""

from argparse import ArgumentParser, Namespace

from wheelmend.cli import options, site_options
from wheelmend.cli.report import render
from wheelmend.cli.view import Output
from wheelmend.operations.local import fix_locally, output_dir_as_typed
from wheelmend.progress import Reporter


def add_arguments(parser: ArgumentParser) -> None:
    options.add_request(parser)
    options.add_from_index(parser)
    options.add_verification(parser)
    options.add_sidecar_watch(parser)
    options.add_smoke(parser)
    add = parser.add_argument
    add("--output-dir", help="write the wheels to this folder or s3://BUCKET/PREFIX; publish none")
    add("--dry-run", action="store_true", help="compute changes and new hashes; write nothing")


def run(args: Namespace, reporter: Reporter) -> Output:
    """Fixes wheels on the site, or writes fixed copies to --output-dir."""
    site = site_options.site_from(args, reporter)
    request = options.request_from(args, site)
    if args.output_dir is not None:
        output_dir = output_dir_as_typed(site, args.output_dir)
        report = fix_locally(site, request, output_dir, dry_run=args.dry_run)
        return render("Dry run" if args.dry_run else "Fixed locally", report, site)

    # Only here, so that a local fix starts quickly.
    from wheelmend.operations import steps
    from wheelmend.operations.repackage import Repackage, dry_run

    if args.dry_run:
        return render("Dry run", dry_run(site, request), site)
    checks = steps.Checks(args.smoke, args.rehash, args.cdn_wait, args.sidecar_watch)
    return render("Repackaged", steps.carry_out(site, Repackage(request), checks), site)
