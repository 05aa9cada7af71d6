"""`wheelmend check`."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from wheelmend.audit.findings import Severity
from wheelmend.cli import options, report, site_options
from wheelmend.cli.view import Annotation, Block, Output, Table
from wheelmend.disk import user_path
from wheelmend.errors import FindingsError, UsageError
from wheelmend.operations.check.cache import default_folder
from wheelmend.operations.check.examine import Options
from wheelmend.operations.check.findings import Finding, Waivers
from wheelmend.operations.check.fix import Fixing, fix
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.check.survey import Survey, survey
from wheelmend.operations.settling import Checks
from wheelmend.progress import Reporter
from wheelmend.site.site import Site
from wheelmend.spelling import counted

_ROWS_A_CHECK = 10


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--fix",
        action="store_true",
        help="repair the faults that need no new wheel, in one run that can be rolled back",
    )
    add("--dry-run", action="store_true", help="with --fix: count what it would write")
    add(
        "--overwrite-release",
        action="store_true",
        help="with --fix: store checksums on an immutable channel too, which gives the wheels new "
        "upload times",
    )
    add(
        "--waive",
        action="append",
        default=[],
        metavar="CHECK[:GLOB]",
        help="accept a check's findings, in the wheels, pages or projects that match; repeatable",
    )
    options.add_like(parser)
    add("--no-resolve", action="store_true", help="do not ask uv whether the releases install")
    add_cache(parser)
    options.add_verification(parser)
    options.add_sidecar_watch(parser)
    options.add_selection(parser, default="all")
    site_options.add_site(parser)


def add_cache(parser: ArgumentParser) -> None:
    """Declares --cache-dir and --no-cache."""
    add = parser.add_argument
    add(
        "--cache-dir",
        type=user_path,
        metavar="DIR",
        help="where to remember sound files; default: in the user's cache folder",
    )
    add("--no-cache", action="store_true", help="read every file anew, and remember nothing")


def cache_from(args: Namespace) -> Path | None:
    """The folder that those two stand for."""
    if args.no_cache and args.cache_dir:
        raise UsageError("--cache-dir has no effect with --no-cache.", "Take one of them out.")
    return None if args.no_cache else args.cache_dir or default_folder()


def run(args: Namespace, reporter: Reporter) -> Output:
    """Checks a channel, and with --fix mends what it can."""
    how = Options(
        Waivers.as_typed(args.waive),
        args.rehash,
        args.overwrite_release,
        not args.no_resolve,
        options.like_from(args),
        cache_from(args),
    )
    for flag in () if args.fix else ("overwrite-release", "cdn-wait", "sidecar-watch"):
        if getattr(args, flag.replace("-", "_")):
            raise UsageError(f"--{flag} has no effect without --fix.", "Add --fix, or take it out.")
    site = site_options.site_from(args, reporter)
    selections = options.selections_from(args, site, whole_channel=True)
    scope = Scope(site, site.channel(selections[0].require_channel(site)), selections)
    if not args.fix:
        return _render(scope, survey(scope, how))
    checks = Checks(cdn_wait=args.cdn_wait, sidecar_watch=args.sidecar_watch)
    found, fixing = fix(scope, how, checks, dry_run=args.dry_run)
    return _with_fixing(_render(scope, found), fixing, site, args.dry_run)


def json_of(finding: Finding) -> dict[str, Any]:
    """As `--json` shows it."""
    names = ("check", "severity", "where", "message", "remedy", "fixable")
    return {name: getattr(finding, name) for name in names}


def _groups(findings: list[Finding]) -> Iterator[list[Finding]]:
    """Findings that share a severity, a check and a remedy."""

    def kind(finding: Finding) -> tuple[int, str, str]:
        return list(Severity).index(finding.severity), finding.check, finding.remedy

    return (list(alike) for _, alike in groupby(sorted(findings, key=kind), kind))


def blocks_of(findings: list[Finding]) -> list[Block]:
    """A remedy and a table for each kind of finding."""
    return [block for alike in _groups(findings) for block in _blocks(alike)]


def _blocks(alike: list[Finding]) -> Iterator[Block]:
    first, rows = alike[0], [[each.where, each.message] for each in alike[:_ROWS_A_CHECK]]
    if len(alike) > _ROWS_A_CHECK:
        rows.append(["", f"and {len(alike) - _ROWS_A_CHECK:,} more; see --json"])
    yield f"{first.check}: {counted(len(alike), first.severity)}. {first.remedy}"
    yield Table(["where", "finding"], rows)


def _render(scope: Scope, found: Survey) -> Output:
    tally, groups = Counter(each.severity for each in found.findings), list(_groups(found.findings))
    counts = ", ".join(counted(tally[severity], severity) for severity in Severity)
    checked = f"{counted(found.wheels, 'wheel')} of {counted(found.projects, 'project')}"
    blocks = blocks_of(found.findings)
    blocks += [f"Not seen: {each}" for each in found.unseen]
    blocks.append(f"{checked} on {scope.channel.name}: {counts}, {len(found.waived):,} waived.")
    data = {
        "findings": list(map(json_of, found.findings)),
        "waived": list(map(json_of, found.waived)),
        "channel": scope.channel.name,
        "checked": {"wheels": found.wheels, "projects": found.projects},
        "unseen": found.unseen,
    }
    error = None
    if errors := [each for each in found.findings if each.severity == Severity.ERROR]:
        fixable = sum(each.fixable for each in errors)
        error = FindingsError(
            f"The check found {counted(len(errors), 'error')}.",
            (f"`wheelmend check --fix` mends {fixable:,} of them. " if fixable else "")
            + "Each finding names its remedy, and can be accepted with --waive CHECK[:GLOB].",
        )
    annotations = [
        Annotation(
            first.severity, f"{first.check} ({1 + len(rest):,})", f"{first.where}: {first.message}"
        )
        for first, *rest in groups
    ]
    return Output("Check", blocks, data, error, annotations)


def _with_fixing(output: Output, fixing: Fixing, site: Site, dry_run: bool) -> Output:
    of_run = report.render(output.title, fixing.report, site)
    tally = sorted(Counter(each.check for each in fixing.mended).items())
    what = ", ".join(f"{number:,} {check}" for check, number in tally) or "nothing"
    blocks: list[Block] = [f"{'Would mend' if dry_run else 'Mended'} {what}."]
    if fixing.mended:
        blocks.append(
            f"{counted(fixing.overwrites, 'overwrite')} on the primary, {fixing.mirror_copies:,} "
            f"to copy to mirrors, {counted(fixing.bytes_to_move, 'byte')} to move."
        )
    if fixing.overwrites:
        blocks.append(
            "An overwritten wheel keeps its bytes, but gets a new upload time, which hides it from "
            "`uv --exclude-newer` with an earlier date. A rollback does not bring that time back."
        )
    blocks += report.purge_blocks(fixing.report, site, is_plan=dry_run)
    if fixing.report.verification and fixing.report.verification.mismatches:
        blocks += report.verification_blocks(fixing.report.verification)
    if fixing.report.run_id:
        blocks.append(f"Run {fixing.report.run_id} is {fixing.report.state}.")
    blocks += report.undo_blocks(fixing.report, site)
    cost = {
        "mended": list(map(json_of, fixing.mended)),
        "overwrites": fixing.overwrites,
        "mirror_copies": fixing.mirror_copies,
        "bytes_to_move": fixing.bytes_to_move,
    }
    return replace(
        of_run,
        blocks=[*output.blocks, *blocks],
        data=output.data | {"fix": cost} | of_run.data,
        error=of_run.error or output.error,
        annotations=output.annotations,
    )
