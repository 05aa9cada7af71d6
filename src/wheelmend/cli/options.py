"""Flags that several commands share, and the values they stand for."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from wheelmend.cli.site_options import add_site
from wheelmend.disk import user_path
from wheelmend.errors import UsageError
from wheelmend.fixes.recipe import AppliesTo, Recipe, builtin_names, load_recipe
from wheelmend.index.outside import wheels_as_typed
from wheelmend.index.selection import Selection, Selections, pinned_packages, version_as_typed
from wheelmend.operations.request import Request
from wheelmend.site.site import Site
from wheelmend.spelling import words

if TYPE_CHECKING:
    from wheelmend.audit.waivers import Waiver

RUN_HELP = "a run's id, a unique part of it, or `last`"
_SETTLED_BY_RUN = (
    *("package", "version", "variant", "python", "channel", "wheel"),
    *("platform", "exclude", "selection"),
    *("recipe", "strict", "build-tag", "overwrite-release", "accept-sha256"),
)


def named(text: str) -> str:
    """Refuses an empty value, so that an unset variable in a script can't widen a selection."""
    if not words([text]):
        raise ArgumentTypeError("it is empty; give a value, or leave the flag out")
    return text


def _word(text: str) -> str:
    return text.strip().lower()


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, _word(text), re.ASCII):
            raise ArgumentTypeError(f"{text!r} is not {expected}")
        return _word(text)

    return check


def count(text: str) -> int:
    """Parses a flag's value as a whole number of 0 or more."""
    return int(_matching(r"\d{1,9}", "a whole number of 0 or more")(text))


def add_selection(
    parser: ArgumentParser,
    *,
    wheel: bool = True,
    named_wheels: bool = True,
    channel: bool = True,
    default: str = "the site's",
) -> None:
    """Declares the flags that select wheels.

    Without `wheel`, the command names its wheels itself, and the flags only say where they are.
    """
    add = parser.add_argument_group("which wheels").add_argument
    add_list = partial(add, type=named, nargs="+", action="extend", default=[])
    # The site has the defaults. Without them here, run_from can tell what was given.
    if wheel:
        add_list("--package", help="projects, each as NAME or NAME==VERSION")
    else:
        add("--package", type=named, help="the project")
    add("--version", type=named, help="the version of each project that is named without one")
    add_list(
        "--variant",
        "--rocm",
        help=f"index folders, `none` for the top level, or `all`; default: {default}",
    )
    add_list("--python", help="such as 3.12 3.14t; default: all")
    if channel:
        add("--channel", type=named, help="one that `wheelmend site` lists; default: the site's")
    if wheel:
        add_list("--platform", metavar="GLOB", help="only these platform tags, such as 'win*'")
        add_list("--exclude", metavar="GLOB", help="not these file names, such as '*cp315*'")
        add("--selection", type=named, metavar="FILE", help="a TOML file of [[select]] tables")
    if wheel and named_wheels:
        add_list("--wheel", help="paths, URLs, or file names on the channel")


def add_from_index(parser: ArgumentParser) -> None:
    """Declares --from-index."""
    parser.add_argument(
        "--from-index",
        type=named,
        metavar="URL",
        help="make the selection on this index, as named to pip; logins come from .netrc",
    )


def wheels_from(args: Namespace, site: Site) -> Selections:
    """Like `selections_from`, for a command that can also read the wheels of another index."""
    if not getattr(args, "from_index", None):
        return selections_from(args, site)
    from wheelmend.index.other_index import as_named_wheels, index_as_typed

    selections = selections_from(args, site, on_an_index=True)
    if args.wheel or not all(each.version for each in selections):
        raise UsageError(
            "--from-index needs each project's version, and takes no wheel by name.",
            "Name each as in --package NAME==VERSION.",
        )
    return tuple(as_named_wheels(site, index_as_typed(args.from_index), selections))


def selections_from(
    args: Namespace,
    site: Site,
    *,
    whole_release: bool = False,
    whole_channel: bool = False,
    on_an_index: bool = False,
) -> Selections:
    """The selections that the flags stand for.

    With `whole_release`, all variants are the default, and the project and version must be named.
    With `whole_channel`, a project or a version that is left out stands for all.
    `on_an_index` takes none of the site's defaults, which are about its own projects.
    """
    variants = ["all"] if whole_release or whole_channel else []
    select = partial(Selection.as_typed, site, channel=args.channel)
    sdists = getattr(args, "sdists", False)
    select = partial(select, may_be_open=whole_channel or on_an_index, sdists=sdists)
    if on_an_index and not (args.package or args.selection):
        raise UsageError("--from-index needs a project.", "Pass --package, or --selection.")
    if args.selection:
        return _from_file(args, select, variants)
    select = partial(
        select,
        variants=args.variant or variants,
        pythons=args.python,
        platforms=args.platform,
        excludes=args.exclude,
    )
    pins = _pins(args.package, args.version) or [("", args.version or "")]
    if wheels := wheels_as_typed(args.wheel):
        return tuple(select(*pins[0], wheel=wheel) for wheel in wheels)
    if whole_release and not all(package and version for package, version in pins):
        raise UsageError(
            "This command has no default project or version.",
            "Name each as in --package NAME==VERSION, or pass --selection or --wheel.",
        )
    return tuple(dict.fromkeys(select(*pin) for pin in pins))


def _pins(packages: Sequence[str], version: str | None) -> list[tuple[str, str]]:
    pins = pinned_packages(packages)
    if version and pins and all(own not in ("", version.strip()) for _, own in pins):
        raise UsageError(
            f"The version {version} has no effect, since each package is named with another.",
            "Take one of the two out.",
        )
    return [(package, own or version or "") for package, own in pins]


def _spelt(flag: str) -> str:
    return "--variant (or --rocm)" if flag == "variant" else f"--{flag}"


def _from_file(
    args: Namespace, select: Callable[..., Selection], variants: Sequence[str]
) -> Selections:
    from wheelmend.index.selection_file import read_lines

    lines = read_lines(user_path(args.selection.strip()))
    is_open = {
        "package": not all(each.package for each in lines.values()),
        "version": not all(each.version or "==" in each.package for each in lines.values()),
    }
    for flag in ("package", "version", "variant", "python", "platform", "wheel"):
        if getattr(args, flag) and not is_open.get(flag):
            raise UsageError(
                f"{_spelt(flag)} has no effect beside --selection, whose file already says which "
                "wheels to take.",
                "Take one of the two out. Beside a selection file there can be --exclude, and "
                "--package and --version for what the file leaves out.",
            )
    selections = []
    for where, line in lines.items():
        try:
            own = ([line.package], line.version)
            pins = (
                _pins(*own) if line.package else _pins(args.package, line.version or args.version)
            )
            pins = [(package, version or args.version or "") for package, version in pins]
            if not (pins and all(version for _, version in pins)):
                raise UsageError(
                    "It needs a package and a version.",
                    "Give it both, or pass --package and --version.",
                )
            selections += [
                select(
                    *pin,
                    variants=line.variants or variants,
                    pythons=line.pythons,
                    platforms=line.platforms,
                    excludes=[*line.excludes, *args.exclude],
                )
                for pin in pins
            ]
        except UsageError as error:
            raise UsageError(f"{where}: {error.cause}", error.remedy) from None
    return tuple(dict.fromkeys(selections))


def add_recipes(parser: ArgumentParser, default: str = "the site's") -> None:
    """Declares --recipe. `default` is what its help text gives as the default."""
    parser.add_argument(
        "--recipe",
        type=named,
        action="append",
        default=[],
        help=f"a built-in name or a TOML file; repeatable; default: {default}",
    )


def recipes_from(args: Namespace, default: Sequence[str] = ()) -> tuple[Recipe, ...]:
    """Loads the recipes that --recipe names, or else the `default` ones."""
    names: list[str] = []
    for given in args.recipe:
        is_one_path = user_path(given.strip()).is_file()
        names += [given.strip()] if is_one_path else words([given])
    recipes = tuple(map(load_recipe, dict.fromkeys(names or default)))
    return tuple(map(Recipe.strictly, recipes)) if getattr(args, "strict", False) else recipes


def add_strict(parser: ArgumentParser) -> None:
    """Declares --strict, which `recipes_from` reads."""
    parser.add_argument(
        "--strict",
        action="store_true",
        help="refuse unless every part of every fix applies, or is applied already",
    )


def add_like(parser: ArgumentParser) -> None:
    """Declares --like."""
    parser.add_argument(
        "--like",
        type=named,
        metavar="VERSION",
        help="the release to compare with, for completeness; default: the one before",
    )


def like_from(args: Namespace) -> Version | None:
    """Without its local label, which differs from variant to variant."""
    return Version(Version(version_as_typed(args.like.strip())).public) if args.like else None


def add_waive(parser: ArgumentParser) -> None:
    """Declares --waive."""
    parser.add_argument(
        "--waive",
        action="append",
        default=[],
        metavar="CHECK[:GLOB]",
        help="accept a check's findings, in the members or wheels that match; repeatable",
    )


def waivers_from(args: Namespace) -> "list[Waiver]":
    """The waivers from --waive, together with those in the recipes."""
    from wheelmend.audit.waivers import parse_waivers

    waivers = parse_waivers(args.waive, "--waive", AppliesTo())
    for recipe in recipes_from(args):
        info = recipe.info
        waivers += parse_waivers(info.waive, f'Recipe {info.name}, "waive"', info.applies_to)
    return waivers


def default_recipes(site: Site) -> list[str]:
    """The site's default recipes. A path is taken to start at the site file's folder."""
    folder = site.path.parent if site.path else Path()
    names = map(str.strip, site.file.defaults.recipes)
    return [n if n.lower() in builtin_names() else str(folder / user_path(n)) for n in names]


def add_request(parser: ArgumentParser) -> None:
    """Declares the flags that say which wheels to fix, and how."""
    add_selection(parser)
    add_recipes(parser)
    add_strict(parser)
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
        help="replace wheels on an immutable channel, which breaks users' lock files, and hides "
        "the wheels from `uv --exclude-newer` with an earlier date, even after a rollback",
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


def request_from(args: Namespace, site: Site) -> Request:
    """The request that the flags stand for. Raises UsageError if there is no recipe."""
    selections = wheels_from(args, site)
    if not (recipes := recipes_from(args, default_recipes(site))):
        raise UsageError(
            f"No recipe is named, and {site.origin} has no default one.",
            "Pass --recipe with a TOML file, or with a name that `wheelmend recipes` lists."
            + " To put a wheel on a channel as it is, use `wheelmend publish`." * bool(args.wheel),
        )
    return Request(
        selections,
        recipes,
        args.build_tag,
        args.overwrite_release,
        tuple(args.accept_sha256),
        getattr(args, "rehash", False),
        getattr(args, "smoke", False),
    )


def add_verification(parser: ArgumentParser) -> None:
    """Declares --rehash and --cdn-wait."""
    parser.add_argument(
        "--rehash", action="store_true", help="read the live wheels in full and check their hashes"
    )
    parser.add_argument(
        "--cdn-wait",
        type=count,
        metavar="SECONDS",
        help="how long to wait for caches at the public URL; default: the pages' max-age plus 10",
    )


def add_sidecar_watch(parser: ArgumentParser) -> None:
    """Declares --sidecar-watch."""
    parser.add_argument(
        "--sidecar-watch",
        type=count,
        default=0,
        metavar="SECONDS",
        help="keep restoring deleted .metadata sidecars for this long; default: 0",
    )


def add_smoke(parser: ArgumentParser) -> None:
    """Declares --smoke."""
    parser.add_argument(
        "--smoke",
        action="store_true",
        help="first load the libraries that the recipes name, in a child process",
    )


def add_run(parser: ArgumentParser) -> None:
    """Declares --run."""
    parser.add_argument(
        "--run", type=str.strip, metavar="RUN", help=f"{RUN_HELP}, in place of a selection"
    )


def run_from(args: Namespace, *narrowing: str) -> str:
    """The value of --run, if any. A selection beside it would be ignored, so it is refused."""
    if args.run is None:
        return ""
    if not args.run:  # An unset variable in a script must not select the default release.
        raise UsageError("--run is empty.", "Give an id that `wheelmend runs` lists.")
    for flag in _SETTLED_BY_RUN:
        if flag not in narrowing and getattr(args, flag.replace("-", "_"), None):
            raise UsageError(
                f"{_spelt(flag)} has no effect beside --run, because the run has already recorded "
                "that choice.",
                "Take one of the two out.",
            )
    return str(args.run)
