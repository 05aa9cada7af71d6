"""`wheelmend index`."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from wheelmend.audit.findings import Severity
from wheelmend.cli import check, one_run, options, site_options
from wheelmend.cli.view import Block, Output, Table, abridged
from wheelmend.errors import FindingsError
from wheelmend.index.selection import ALL_VARIANTS, Selection
from wheelmend.operations.check.findings import Waivers
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.index import Index
from wheelmend.progress import Reporter
from wheelmend.spelling import counted, some, words


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--channel", type=options.named, help="one with generate = true; default: the site's")
    add(
        "--package",
        type=options.named,
        nargs="+",
        action="extend",
        default=[],
        help="only these projects; default: all",
    )
    options.add_waive(parser)
    check.add_cache(parser)
    one_run.add_arguments(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Writes a channel's pages from the files that it holds."""
    site = site_options.site_from(args, reporter)
    selections = [
        Selection.as_typed(site, name, None, [ALL_VARIANTS], (), args.channel, may_be_open=True)
        for name in words(args.package) or [""]
    ]
    scope = Scope(site, site.channel(selections[0].require_channel(site)), selections)
    waivers, cache = Waivers.as_typed(args.waive), None if args.rehash else check.cache_from(args)
    operation = Index(scope, waivers, cache, dry_run=args.dry_run, rehash=args.rehash)
    output = one_run.carry_out(args, site, operation, "Indexed")
    found = operation.found
    mending = {each.change.key for each in found.mends}
    left = [each for each in found.findings if not (each.fixable and each.about[0] in mending)]
    errors = [each for each in left if each.severity == Severity.ERROR]
    blocks = [*_losses(operation.losses), *check.blocks_of(left), *output.blocks]
    blocks += [f"Not seen: {each}" for each in found.unseen]
    data = {
        "findings": list(map(check.json_of, left)),
        "taken_over": [{"page": key, "loses": its} for key, its in operation.losses.items()],
        "unseen": found.unseen,
    }
    error = FindingsError(
        f"{counted(len(errors), 'error')} can't be mended by writing pages.",
        "The rest is not held up. Each finding names its remedy, and can be accepted with --waive.",
    )
    failure = output.error or (error if errors else None)
    return replace(output, blocks=blocks, data=output.data | data, error=failure)


def _losses(by_page: dict[str, list[str]]) -> list[Block]:
    if not by_page:
        return []
    pages: dict[str, list[str]] = {}
    for key, lost in by_page.items():
        for each in lost:
            pages.setdefault(each, []).append(key)
    heading = f"Taking over {counted(len(by_page), 'page')}. A rollback brings each back as it was."
    rows = [[what, some(keys)] for what, keys in pages.items()]
    if not rows:
        return [f"{heading} Nothing is lost."]
    return [heading, *abridged(Table(["lost", "from"], rows))]
