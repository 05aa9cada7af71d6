"""`wheelmend publish`."""

import os
from argparse import ArgumentParser, Namespace

from wheelmend.cli import gate_options, one_run, options, site_options
from wheelmend.cli.view import Output
from wheelmend.errors import NoMatchError, UsageError
from wheelmend.index.incoming import Incoming, files_at
from wheelmend.index.other_index import files_on, index_as_typed
from wheelmend.index.selection import Selection, Selections
from wheelmend.operations.linking import LinksOnly
from wheelmend.operations.planning import Operation
from wheelmend.operations.publish import Publish, Wishes
from wheelmend.progress import Reporter
from wheelmend.site.channel import Channel, Location
from wheelmend.site.file_name import SIGNATURE
from wheelmend.site.site import Site

_ONLY_FOR_AN_INDEX = ("package", "version", "selection", "links-only")
_NOT_FOR_LINKS = (
    "recipe",
    "strict",
    "replace",
    "overwrite-release",
    "audit",
    "check",
    "like",
    "rehash",
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="*",
        default=[],
        metavar="PATH",
        help="wheels, sdists, their folders, or s3://BUCKET/PREFIX",
    )
    options.add_selection(
        parser, default="the one that a file's local label names", named_wheels=False
    )
    options.add_from_index(parser)
    add("--links-only", action="store_true", help="with --from-index: list its files; copy none")
    add("--sdists", action="store_true", help="with --from-index: take the sdists too")
    options.add_recipes(parser, default="none, so the files stay equal byte for byte")
    options.add_strict(parser)
    add("--replace", action="store_true", help="let other bytes take a name that is in use")
    add(
        "--overwrite-release",
        action="store_true",
        help="with --replace: do so on an immutable channel too, which breaks users' lock files",
    )
    gate_options.add_arguments(parser)
    one_run.add_arguments(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Puts files on a channel, or lists those of another index there."""
    _require_one_source(args)
    site = site_options.site_from(args, reporter)
    where = Selection.as_typed(
        site,
        variants=args.variant,
        pythons=args.python,
        channel=args.channel,
        platforms=args.platform,
        excludes=args.exclude,
        may_be_open=True,
    )
    target = site.channel(where.require_channel(site))
    return one_run.carry_out(args, site, _operation(args, site, where, target), "Published")


def _require_one_source(args: Namespace) -> None:
    # A flag that takes a list also gets the paths that follow it.
    for flag in (
        f for f in ("variant", "python", "platform") if not (args.paths or args.from_index)
    ):
        values = getattr(args, flag)
        args.paths = [each for each in values[1:] if "/" in each or os.path.lexists(each)]
        setattr(args, flag, [each for each in values if each not in args.paths])
    if any(map(str.strip, args.paths)) == bool(args.from_index):
        raise UsageError(
            "publish takes either paths or --from-index.",
            "Name the files, as in `wheelmend publish dist`, or else the index and --package.",
        )
    idle = () if args.from_index else _ONLY_FOR_AN_INDEX
    for flag in (each for each in idle if getattr(args, each.replace("-", "_"))):
        raise UsageError(
            f"--{flag} has no effect without --from-index.",
            "Take it out: the paths say which files are published.",
        )
    for flag in (
        f for f in _NOT_FOR_LINKS if args.links_only and getattr(args, f.replace("-", "_"))
    ):
        raise UsageError(
            f"--{flag} has no effect with --links-only, which reads no file.",
            "Take one of them out.",
        )


def _operation(args: Namespace, site: Site, where: Selection, target: Channel) -> Operation:
    if args.links_only:
        return LinksOnly(index_as_typed(args.from_index), _on_the_index(args, site), target)
    audit, check = gate_options.waivers_from(args)
    recipes, like = options.recipes_from(args), options.like_from(args)
    wishes = Wishes(
        target, where.variants, recipes, args.replace, args.overwrite_release, audit, check, like
    )
    if args.from_index:
        entries = files_on(site, index_as_typed(args.from_index), _on_the_index(args, site))
        files = [Incoming(each.filename, each.url, each) for each in entries]
    else:
        files = [each for each in files_at(site, args.paths) if _is_wanted(where, each)]
    if not files:
        raise NoMatchError("Every file is left out.", "Loosen --exclude, --platform or --python.")
    if args.save and any(site.full_urls.get(f.origin, f.origin) != f.origin for f in files):
        raise UsageError(
            "A file's URL has a query or a password, which a saved run must not keep.",
            "Leave --save out, or put the login into ~/.netrc.",
        )
    return Publish(files, wishes)


def _is_wanted(where: Selection, file: Incoming) -> bool:
    at = Location("", "", file.filename.removesuffix(SIGNATURE))
    return where.has_python(at) and where.has_platform(at) and not where.leaves_out(at)


def _on_the_index(args: Namespace, site: Site) -> Selections:
    """A list of links is a project's whole page, with its sdists."""
    args.wheel, args.sdists = [], args.sdists or args.links_only
    selections = options.selections_from(args, site, on_an_index=True)
    if not (args.links_only or all(each.version for each in selections)):
        raise UsageError(
            "Only --links-only takes a project without its version.",
            "Name each as in --package NAME==VERSION.",
        )
    return selections
