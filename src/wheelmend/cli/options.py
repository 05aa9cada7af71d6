"""Flags that several commands share, and the values they stand for."""

import os
import re
from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path

from wheelmend.disk import user_path
from wheelmend.errors import UsageError
from wheelmend.fixes.recipe import DEFAULT_RECIPE, Recipe, load_recipe
from wheelmend.index.layout import CHANNELS
from wheelmend.progress import Reporter
from wheelmend.publish import selection, site
from wheelmend.publish.request import Request
from wheelmend.publish.selection import Selection
from wheelmend.publish.site import Site
from wheelmend.spelling import words

_SETTLED_BY_RUN = (
    *("package", "version", "rocm", "python", "channel", "wheel"),
    *("recipe", "build-tag", "overwrite-release", "accept-sha256"),
)


def folder(text: str) -> Path:
    return user_path(text)


def named(text: str) -> str:
    """An unset variable in a script must not widen a selection to the whole release."""
    if not words([text]):
        raise ArgumentTypeError("it is empty; give a value, or leave the flag out")
    return text


class _Once(Action):
    def __call__(self, parser: ArgumentParser, args: Namespace, value: object, *_: object) -> None:
        if getattr(args, self.dest) is not None:
            raise ArgumentError(self, "it takes one wheel; run the command once for each")
        setattr(args, self.dest, value)


def _word(text: str) -> str:
    return text.strip().lower()


def _bucket(text: str) -> str:
    return text.strip().removeprefix("s3://").rstrip("/")


def _prefix(text: str) -> str:
    prefix = text.strip().strip("/") + "/"
    if prefix == "/" or prefix.startswith("whl"):
        raise ArgumentTypeError("it must be a folder outside whl/, which the indexer scans")
    return prefix


def _url(text: str) -> str:
    url = "" if _word(text) == "none" else text.strip()
    if url and not re.fullmatch(r"https?://([\w-]+(\.[\w-]+)*|\[[\da-f:]+\])(:\d+)?/?", url):
        raise ArgumentTypeError("give the site's root, such as https://download.pytorch.org")
    return url


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, _word(text), re.ASCII):
            raise ArgumentTypeError(f"{text!r} is not {expected}")
        return _word(text)

    return check


def count(text: str) -> int:
    return int(_matching(r"\d{1,9}", "a whole number of 0 or more")(text))


def add_selection(parser: ArgumentParser, *, wheel: bool = True) -> None:
    add = parser.add_argument_group("which wheels").add_argument
    # selection_from fills in the defaults, so that run_from can tell what was given.
    add("--package", type=named, help=f"default: {selection.DEFAULT_PACKAGE}")
    add("--version", type=named, help=f"default: {selection.DEFAULT_VERSION}")
    add(
        "--rocm",
        "--variant",
        nargs="+",
        action="extend",
        default=[],
        type=named,
        metavar="VARIANT",
        help="index folders, or `none` for the top level; default: rocm7.1 rocm7.2",
    )
    add(
        "--python",
        type=named,
        nargs="+",
        action="extend",
        default=[],
        help="such as 3.12 3.14t; default: all",
    )
    add("--channel", type=_word, choices=CHANNELS, help=f"default: {selection.DEFAULT_CHANNEL}")
    if wheel:
        add(
            "--wheel",
            type=named,
            action=_Once,
            help="one wheel: a path, a URL, or a file name on the channel",
        )


def selection_from(args: Namespace, wheel: str | None = None) -> Selection:
    wheel = getattr(args, "wheel", None) or "" if wheel is None else wheel
    return Selection.as_typed(
        args.package or selection.DEFAULT_PACKAGE,
        args.version or selection.DEFAULT_VERSION,
        args.rocm,
        args.python,
        args.channel or selection.DEFAULT_CHANNEL,
        wheel,
    )


def add_site(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("stores").add_argument
    r2_bucket = os.environ.get("R2_BUCKET_NAME", "").strip() or site.DEFAULT_R2_BUCKET
    add("--bucket", type=_bucket, default=site.DEFAULT_BUCKET, help="default: %(default)s")
    add("--r2-bucket", type=_bucket, default=r2_bucket, help="default: %(default)s")
    add("--no-r2", action="store_true", help="leave the mirror alone")
    add(
        "--public-url",
        dest="given_public_url",
        type=_url,
        metavar="URL",
        help=f"where users fetch from, or `none`; default: {site.DEFAULT_PUBLIC_URL} "
        "for the bucket pytorch on AWS",
    )
    for store, what in (("", "backups and run records"), ("r2-", "R2's backups")):
        add(
            f"--{store}backup-bucket",
            type=_bucket,
            default="",
            metavar="BUCKET",
            help=f"for {what}; default: the wheels' bucket",
        )
        add(
            f"--{store}backup-prefix",
            type=_prefix,
            default=site.DEFAULT_PREFIX,
            metavar="PREFIX",
            help=f"for {what}; default: %(default)s",
        )
    parser.add_argument("--work-dir", type=folder, help="scratch space; default: the system's")


def site_from(args: Namespace, reporter: Reporter) -> Site:
    if args.work_dir:
        args.work_dir.mkdir(parents=True, exist_ok=True)
    names = [field.name for field in fields(Site) if field.name != "reporter"]
    return Site(**{name: getattr(args, name) for name in names}, reporter=reporter)


def add_recipes(parser: ArgumentParser, default: str = DEFAULT_RECIPE) -> None:
    parser.add_argument(
        "--recipe",
        type=named,
        action="append",
        default=[],
        help=f"a built-in name or a TOML file; repeatable; default: {default}",
    )


def recipes_from(
    args: Namespace, default: tuple[str, ...] = (DEFAULT_RECIPE,)
) -> tuple[Recipe, ...]:
    names: list[str] = []
    for given in args.recipe:
        is_one_path = user_path(given.strip()).is_file()
        names += [given.strip()] if is_one_path else words([given])
    return tuple(map(load_recipe, dict.fromkeys(names or default)))


def add_request(parser: ArgumentParser) -> None:
    """All that decides what a run does."""
    add_selection(parser)
    add_recipes(parser)
    add = parser.add_argument
    add(
        "--build-tag",
        type=_matching(r"(\d\w*)?", "a build tag, which starts with a digit"),
        default="",
        metavar="N",
        help="reissue beside the original under this build tag, so that lock files keep working",
    )
    add(
        "--overwrite-release",
        action="store_true",
        help="replace wheels on the release channel, which breaks users' lock files",
    )
    add(
        "--accept-sha256",
        type=_matching(r"[0-9a-f]{64}", "a SHA-256 in hex"),
        action="append",
        default=[],
        metavar="HEX",
        help="trust a wheel with this hash although the published checksum differs; repeatable",
    )
    add_site(parser)


def request_from(args: Namespace) -> Request:
    return Request(
        selection_from(args),
        recipes_from(args),
        args.build_tag,
        args.overwrite_release,
        tuple(args.accept_sha256),
        getattr(args, "rehash", False),
        getattr(args, "smoke", False),
    )


def add_verification(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--rehash", action="store_true", help="read the live wheels in full and check their hashes"
    )
    parser.add_argument(
        "--cdn-wait",
        type=count,
        metavar="SECONDS",
        help="how long to wait for caches at the public URL; default: the pages' max-age plus 10",
    )


def add_smoke(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--smoke",
        action="store_true",
        help="first load the libraries that the recipes name, in a child process",
    )


def add_run(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--run", type=str.strip, metavar="RUN", help="a run's id, in place of a selection"
    )


def run_from(args: Namespace, *narrowing: str) -> str:
    """The run's id, or nothing. Beside one, a selection would be ignored, so it is refused."""
    if args.run is None:
        return ""
    if not args.run:  # An unset variable in a script must not select the default release.
        raise UsageError("--run is empty.", "Give an id that `wheelmend runs` lists.")
    for flag in _SETTLED_BY_RUN:
        if flag not in narrowing and getattr(args, flag.replace("-", "_"), None):
            raise UsageError(
                f"--{flag} has no effect beside --run, whose record settles it.",
                "Take one of the two out.",
            )
    return str(args.run)
