"""`wheelmend diff`."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from typing import Any

from wheelmend.binary.properties import LISTS_OF_LIBRARIES
from wheelmend.cli import options, site_options
from wheelmend.cli.view import Block, Code, Output, Table
from wheelmend.diff import Change, Difference, compare
from wheelmend.errors import UsageError
from wheelmend.index.find import find_wheels
from wheelmend.index.selection import Selection
from wheelmend.progress import Reporter
from wheelmend.site.site import Site
from wheelmend.wheel.wheel import Wheel

_LINES_SHOWN = 200


def add_arguments(parser: ArgumentParser) -> None:
    for side in ("old", "new"):
        parser.add_argument(
            side, metavar=side.upper(), help="a path, a URL, or a file name on the channel"
        )
    parser.add_argument(
        "--rehash",
        action="store_true",
        help="read the members that seem equal, and trust no RECORD",
    )
    options.add_selection(parser, wheel=False)
    site_options.add_site(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Compares two wheels member by member."""
    site = site_options.site_from(args, reporter)
    old, new = _open(site, args, args.old), _open(site, args, args.new)
    comparison = compare(old, new, rehash=args.rehash)
    differences = comparison.differences
    blocks: list[Block] = []
    if differences:
        rows = [[each.status, each.path, "\n".join(_details(each))] for each in differences]
        blocks.append(Table(["status", "member", "change"], rows))
    blocks += [Code(each.path, _shortened(each.text)) for each in differences if each.text]
    tally = Counter(each.status for each in differences) | Counter(unchanged=comparison.unchanged)
    summary = ", ".join(f"{number:,} {status}" for status, number in sorted(tally.items()))
    blocks.append(f"{summary}." if differences else f"No member differs; {summary}.")
    data = {
        "old": str(old.name),
        "new": str(new.name),
        "members": [_json(each) for each in differences],
        "unchanged": comparison.unchanged,
    }
    return Output(f"{old.name} against {new.name}", blocks, data)


def _open(site: Site, args: Namespace, given: str) -> Wheel:
    if not given.strip():
        raise UsageError("diff needs two wheels, and one is empty.", "Give both OLD and NEW.")
    selection = Selection.as_typed(site, variants=args.variant, channel=args.channel, wheel=given)
    [found] = find_wheels(site, [selection])
    return Wheel(found.open(), found.location.name, site.work_dir)


def _details(difference: Difference) -> list[str]:
    old, new = difference.old, difference.new
    details = []
    if old and new and old.filename != new.filename:
        details.append(f"was in {old.filename.partition('/')[0]}")
    if difference.content_differs:
        details.append(" → ".join(f"{each.file_size:,}" for each in (old, new) if each) + " bytes")
    return [*details, *map(_described, difference.changes), *filter(None, [difference.remark])]


def _described(change: Change) -> str:
    if change.what not in LISTS_OF_LIBRARIES:
        return f"{change.what}: {change.old or '(none)'} → {change.new or '(none)'}"
    old, new = (change.old or "").split(), (change.new or "").split()
    moves = [f"-{name}" for name in old if name not in new]
    moves += [f"+{name}" for name in new if name not in old]
    return f"{change.what}: {' '.join(moves) or 'in another order'}"


def _shortened(text: str) -> str:
    lines = text.replace("\r", "\\r").split("\n")  # It may be all that differs.
    more = len(lines) - 1 - _LINES_SHOWN
    rest = [f"and {more:,} more lines; see --json"] if more > 0 else []
    return "\n".join(lines[:_LINES_SHOWN] + rest)


def _json(difference: Difference) -> dict[str, Any]:
    old, new = difference.old, difference.new
    return {
        "path": difference.path,
        "status": difference.status,
        "old_path": old and old.filename,
        "old_size": old and old.file_size,
        "new_size": new and new.file_size,
        "changes": [change._asdict() for change in difference.changes],
        "diff": difference.text,
        "remark": difference.remark or None,
    }
