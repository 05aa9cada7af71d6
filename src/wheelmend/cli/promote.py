"""`wheelmend promote`."""

from argparse import ArgumentParser, Namespace
from functools import partial

from wheelmend.audit.findings import Check
from wheelmend.audit.waivers import split_waivers
from wheelmend.cli import one_run, options, site_options
from wheelmend.cli.view import Output
from wheelmend.errors import UsageError
from wheelmend.operations.check.findings import REMEDIES, Waivers
from wheelmend.operations.promote import Promote
from wheelmend.progress import Reporter


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_channel = partial(add, required=True, type=options.named, metavar="CHANNEL")
    add_channel("--from", dest="channel", help="the channel that has the wheels")
    add_channel("--to", help="the channel that is to get them")
    options.add_selection(parser, channel=False, default="all")
    options.add_recipes(parser, default="none, so the wheels stay equal byte for byte")
    options.add_strict(parser)
    add("--audit", action="store_true", help="refuse if the audit finds an error")
    add(
        "--check",
        action="store_true",
        help="refuse if the release would not install, or has lost a platform or a fix",
    )
    options.add_like(parser)
    options.add_waive(parser)
    add(
        "--overwrite-release",
        action="store_true",
        help="let other bytes take a name that an immutable channel has released before",
    )
    add("--sdists", action="store_true", help="promote the version's sdists too")
    one_run.add_arguments(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Copies a release from one channel to another."""
    if args.waive and not (args.audit or args.check):
        raise UsageError("--waive has no effect without --audit or --check.", "Add one of them.")
    waived = list(split_waivers(args.waive, "--waive", [*Check, *REMEDIES]))
    args.waive = [f"{check}:{glob}" for check, glob in waived if check in list(Check)]
    site = site_options.site_from(args, reporter)
    operation = Promote(
        options.selections_from(args, site, whole_release=True),
        site.channel(args.to.strip().lower()),
        options.recipes_from(args),
        options.waivers_from(args) if args.audit else None,
        Waivers(tuple(waived)) if args.check else None,
        args.overwrite_release,
        options.like_from(args),
    )
    return one_run.carry_out(args, site, operation, "Promoted")
