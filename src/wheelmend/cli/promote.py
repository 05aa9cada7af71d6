"""`wheelmend promote`."""

from argparse import ArgumentParser, Namespace
from functools import partial

from wheelmend.cli import gate_options, one_run, options, site_options
from wheelmend.cli.view import Output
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
    gate_options.add_arguments(parser)
    add(
        "--overwrite-release",
        action="store_true",
        help="let other bytes take a name that an immutable channel has released before",
    )
    add("--sdists", action="store_true", help="promote the version's sdists too")
    one_run.add_arguments(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Copies a release from one channel to another."""
    audit_waivers, check_waivers = gate_options.waivers_from(args)
    site = site_options.site_from(args, reporter)
    operation = Promote(
        options.selections_from(args, site, whole_release=True),
        site.channel(args.to.strip().lower()),
        options.recipes_from(args),
        audit_waivers,
        check_waivers,
        args.overwrite_release,
        options.like_from(args),
    )
    return one_run.carry_out(args, site, operation, "Promoted")
