"""`wheelmend prune`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from wheelmend.cli import options, site_options
from wheelmend.cli.view import Block, Output, Table
from wheelmend.operations.runs import prune
from wheelmend.progress import Reporter
from wheelmend.spelling import counted


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--older-than",
        type=options.count,
        required=True,
        metavar="DAYS",
        help="delete the backups of ended runs that began at least this many days ago; those runs "
        "can't be rolled back afterwards",
    )
    parser.add_argument("--dry-run", action="store_true", help="list the backups; delete nothing")
    site_options.add_site(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Deletes the backups of old runs."""
    backups = prune(site_options.site_from(args, reporter), args.older_than, args.dry_run)
    rows = [[each.location, f"{each.size / 1e6:,.1f} MB"] for each in backups]
    blocks: list[Block] = [Table(["backup", "size"], rows)] if rows else []
    blocks.append(
        f"{'Would delete' if args.dry_run else 'Deleted'} {counted(len(backups), 'backup')}."
    )
    data = list(map(asdict, backups))
    return Output("Prune", blocks, {"backups": data, "deleted": not args.dry_run})
