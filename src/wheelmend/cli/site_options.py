"""The flags that say which site a command works on, and their variables."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from wheelmend.disk import user_path
from wheelmend.errors import UsageError
from wheelmend.progress import Reporter
from wheelmend.site.flags import StoreFlags
from wheelmend.site.load import load_site, site_file_here
from wheelmend.site.patterns import is_plain_key
from wheelmend.site.site import Site
from wheelmend.site.tables import public_url_as_typed


def _bucket(text: str) -> str:
    return text.strip().removeprefix("s3://").rstrip("/")


def _prefix(text: str) -> str:
    if not is_plain_key(prefix := text.strip().strip("/")):
        raise ArgumentTypeError("it must be a folder, such as wheelmend/")
    return f"{prefix}/"


def _url(text: str) -> str:
    try:
        return public_url_as_typed(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _path(text: str) -> str:
    if not text.strip():  # An unset variable in a script must not select another site.
        raise ArgumentTypeError("it is empty; give a site file, or leave the flag out")
    return text.strip()


def _switch(text: str) -> bool:
    if (word := text.strip().lower()) not in ("true", "false", "1", "0"):
        raise ArgumentTypeError("it must be true or false")
    return word in ("true", "1")


_FLAGS: dict[str, tuple[Callable[[str], Any], str, str]] = {
    "config": (_path, "FILE", "the site file; default: ./wheelmend.toml, else PyTorch's site"),
    "public-url": (_url, "URL", "where users fetch from, or `none`"),
    "bucket": (_bucket, "BUCKET", "the primary store's bucket"),
    "backup-bucket": (
        _bucket,
        "BUCKET",
        "the bucket for backups and run records; default: the one that holds the wheels",
    ),
    "backup-prefix": (
        _prefix,
        "PREFIX",
        "the folder for backups and run records; default: wheelmend/",
    ),
    "r2-bucket": (_bucket, "BUCKET", "the mirror's bucket"),
    "no-r2": (_switch, "", "leave the mirrors alone"),
    "r2-backup-bucket": (
        _bucket,
        "BUCKET",
        "the bucket for the mirror's backups; default: the one that holds its wheels",
    ),
    "r2-backup-prefix": (
        _prefix,
        "PREFIX",
        "the folder for the mirror's backups; default: wheelmend/",
    ),
}


def add_site(parser: ArgumentParser) -> None:
    """Declares the flags that choose the site and its stores."""
    about = "These override the site file.\nEach has a variable, such as WHEELMEND_CONFIG."
    add = parser.add_argument_group("site and stores", about).add_argument
    for flag, (parse, metavar, summary) in _FLAGS.items():
        if parse is _switch:
            add(f"--{flag}", action="store_true", help=summary)
        else:
            add(f"--{flag}", type=parse, metavar=metavar, help=summary)
    parser.add_argument(
        "--work-dir", type=user_path, help="a folder for temporary files; default: the system's"
    )
    parser.set_defaults(looks_for_site_file=True)


def _value(args: Namespace, flag: str) -> Any:
    """The flag's, else its variable's. A workflow passes an input that is not set as empty."""
    name = flag.replace("-", "_")
    if (given := getattr(args, name)) not in (None, False):
        return given
    variable = f"WHEELMEND_{name.upper()}"
    if not (text := os.environ.get(variable, "").strip()):
        return None
    try:
        return _FLAGS[flag][0](text)
    except ArgumentTypeError as error:
        raise UsageError(
            f"{variable} can't be used: {error}.", "Correct it, or unset it."
        ) from None


def site_from(args: Namespace, reporter: Reporter) -> Site:
    """Loads the site, with the flags and their variables applied over the site file."""
    if args.work_dir:
        args.work_dir.mkdir(parents=True, exist_ok=True)
    values = {flag.replace("-", "_"): _value(args, flag) for flag in _FLAGS}
    path = user_path(named) if (named := values.pop("config")) else None
    if path is None and args.looks_for_site_file:
        path = site_file_here()
    if path and not args.config:
        reporter.note(f"Using the site file {path.resolve()}.")
    site = load_site(path, StoreFlags(**values), args.work_dir, reporter)
    return replace(site, is_dry_run=getattr(args, "dry_run", False))
