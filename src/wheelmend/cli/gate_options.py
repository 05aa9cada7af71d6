"""The flags with which `promote` and `publish` refuse a release."""

from argparse import ArgumentParser, Namespace

from wheelmend.audit.findings import Check
from wheelmend.audit.waivers import Waiver, split_waivers
from wheelmend.cli import options
from wheelmend.errors import UsageError
from wheelmend.operations.check.findings import REMEDIES, Waivers


def add_arguments(parser: ArgumentParser) -> None:
    """Declares --audit, --check, --like and --waive."""
    add = parser.add_argument
    add("--audit", action="store_true", help="refuse if the audit finds an error")
    add(
        "--check",
        action="store_true",
        help="refuse if the release would not install, or has lost a platform or a fix",
    )
    options.add_like(parser)
    options.add_waive(parser)


def waivers_from(args: Namespace) -> tuple[list[Waiver] | None, Waivers | None]:
    """Those of the audit and those of the check. None for one that is not asked for."""
    if args.waive and not (args.audit or args.check):
        raise UsageError("--waive has no effect without --audit or --check.", "Add one of them.")
    waived = list(split_waivers(args.waive, "--waive", [*Check, *REMEDIES]))
    args.waive = [f"{check}:{glob}" for check, glob in waived if check in list(Check)]
    return (
        options.waivers_from(args) if args.audit else None,
        Waivers(tuple(waived)) if args.check else None,
    )
