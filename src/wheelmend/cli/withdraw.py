"""`wheelmend withdraw`."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from dataclasses import asdict, replace

from wheelmend.cli import one_run, options, retention, site_options
from wheelmend.cli.view import Block, Output, Table, abridged
from wheelmend.cli.wheels_view import variant_in_words
from wheelmend.errors import UsageError
from wheelmend.operations.consequences import Consequences
from wheelmend.operations.withdraw import Withdraw
from wheelmend.progress import Reporter
from wheelmend.wheel.name import WheelName


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--reason",
        metavar="TEXT",
        help="why the wheels are withdrawn; installers show it for a yank. Retention needs none",
    )
    add("--remove", action="store_true", help="take the wheels away, with a backup; default: yank")
    add(
        "--overwrite-release",
        action="store_true",
        help="remove wheels from an immutable channel, which breaks users' lock files",
    )
    options.add_selection(parser, default="all")
    add("--sdists", action="store_true", help="withdraw the version's sdists too")
    about = "These, or a range as in --package 'demo<2', select old versions.\nOne goes only if "
    about += "all that are given select it, and it is not in use."
    add = parser.add_argument_group("retention", about).add_argument
    add("--older-than", type=options.count, metavar="DAYS", help="by its newest file's upload time")
    add("--keep-last", type=options.count, metavar="N", help="not each variant's newest N")
    one_run.add_arguments(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Yanks or removes wheels, and shows what that means for users."""
    site = site_options.site_from(args, reporter)
    if policy := retention.policy_from(args):
        return retention.run(args, site, policy)
    if args.reason is None:
        raise UsageError("A withdrawal needs --reason.", "Say what is wrong with the wheels.")
    selections = options.selections_from(args, site, whole_release=True)
    operation = Withdraw(selections, args.reason, args.remove, args.overwrite_release)
    output = one_run.carry_out(args, site, operation, "Withdrawn")
    blocks = [*output.blocks, *_blocks(operation.consequences, args.remove)]
    return replace(output, blocks=blocks, data=output.data | asdict(operation.consequences))


def _blocks(consequences: Consequences, is_removal: bool) -> list[Block]:
    tally = Counter(
        (WheelName.parse(each.filename).project, each.variant, each.version or "nothing")
        for each in consequences.fallbacks
    )
    blocks: list[Block] = []
    if tally:
        rows = [
            [project, variant_in_words(variant), version, str(count)]
            for (project, variant, version), count in tally.items()
        ]
        blocks += [
            "Where no version is asked for, installers fall back from the withdrawn wheels:",
            *abridged(Table(["project", "variant", "falls back to", "withdrawn wheels"], rows)),
        ]
    if consequences.dependents:
        rows = [
            [each.filename, variant_in_words(each.variant), each.requirement]
            for each in consequences.dependents
        ]
        outcome = "no longer install" if is_removal else "install only with pip, by an exact pin"
        blocks += [
            f"These wheels require a withdrawn one, and {outcome}:",
            *abridged(Table(["wheel", "variant", "requires"], rows)),
        ]
    return blocks
