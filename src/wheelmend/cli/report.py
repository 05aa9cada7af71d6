"""Renders the report of a plan, a run or a verification."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from wheelmend.cli.view import Block, Code, Details, Output, Table, abridged
from wheelmend.cli.wheels_view import tally, wheel_blocks
from wheelmend.errors import StoreError, VerificationError, WheelmendError
from wheelmend.operations.results import Report, WheelResult
from wheelmend.site.site import Site
from wheelmend.spelling import counted, some

if TYPE_CHECKING:
    from wheelmend.index.verify import Verification

_MOST_URLS_SHOWN = 10
_MOST_FURTHER_DIFFS = 3


def undo_command(report: Report, site: Site) -> str | None:
    """The command that undoes the run in the same stores. None if there is nothing to undo."""
    if not (report.can_undo and report.run_id):
        return None
    return shlex.join(["wheelmend", "rollback", report.run_id, *site.command_words])


def undo_blocks(report: Report, site: Site) -> list[Block]:
    """Shows the command that undoes the run, if there is one."""
    undo = undo_command(report, site)
    return [Code("To undo this run", undo)] if undo else []


def _wheel_json(wheel: WheelResult) -> dict[str, Any]:
    details = asdict(wheel)
    del details["location"]
    details["diffs"] = [{"path": path, "diff": diff} for path, diff in wheel.diffs]
    location = wheel.location
    names = {"filename": location.filename, "key": location.key, "variant": location.variant}
    return names | {"python": location.python} | details


def _diff_blocks(wheels: tuple[WheelResult, ...]) -> list[Block]:
    """A diff that several wheels share is shown once."""
    holders: dict[tuple[str, str], list[str]] = {}
    for wheel in wheels:
        for diff in wheel.diffs:
            holders.setdefault(diff, []).append(wheel.location.filename)
    diffs = []
    for (path, text), names in holders.items():
        where = f"all {len(names)} wheels" if len(names) == len(wheels) > 1 else some(names, 3)
        diffs.append(Code(f"{path} in {where}", text))
    # Each path is shown, but the forms that it takes in further wheels need not be.
    first = {path: diff for (path, _), diff in reversed([*zip(holders, diffs, strict=True)])}
    if len(diffs) - len(first) <= _MOST_FURTHER_DIFFS:
        return list(diffs)
    further = [each for each in diffs if each not in first.values()]
    return [
        *reversed(first.values()),
        f"Other wheels have {len(further):,} other diffs of these files; --json has all.",
        *(Details(each.caption, each) for each in further),
    ]


def _urls(caption: str, urls: Sequence[str]) -> list[Block]:
    whole = Code(caption, "\n".join(urls))
    if len(urls) <= _MOST_URLS_SHOWN:
        return [whole]
    more = f"And {len(urls) - _MOST_URLS_SHOWN:,} more; --json has all."
    return [Code(caption, "\n".join(urls[:_MOST_URLS_SHOWN])), more, Details("All of them", whole)]


def verification_blocks(verification: "Verification") -> list[Block]:
    """Shows whether the index check passed, and each mismatch if it did not."""
    if not verification.mismatches:
        return [f"Index check passed for {', '.join(verification.checked)}."]
    rows = [[mismatch.where, mismatch.problem] for mismatch in verification.mismatches]
    blocks: list[Block] = ["Index check failed.", *abridged(Table(["where", "mismatch"], rows))]
    if verification.purge:
        blocks += _urls("Purge these URLs from the CDN", verification.purge)
    return blocks


def purge_blocks(report: Report, site: Site, *, is_plan: bool) -> list[Block]:
    """Shows what was purged from the CDNs, and what is still to be."""
    if not (purge := report.purge):
        return []
    blocks: list[Block] = [f"Purged {counted(len(purge.purged), 'URL')}."] if purge.purged else []
    if purge.failures:
        blocks += [*purge.failures, *_urls("These URLs were not purged", purge.pending)]
    elif purge.pending:
        blocks.append(f"Up to {counted(len(purge.pending), 'URL')} will be purged.")
    if purge.manual:
        blocks += _purge_by_hand(purge.manual, report.run_id, site, is_plan=is_plan)
    return blocks


def _purge_by_hand(
    urls: tuple[str, ...], run_id: str | None, site: Site, *, is_plan: bool
) -> list[Block]:
    """Lists the URLs that no CDN covers. After a run, a long list gives way to a command.

    A command that has written would find nothing to write the second time, so adding --json to it
    would list nothing. Its run's record still tells the URLs; with no run, they are all shown.
    """
    count = counted(len(urls), "URL")
    verb = "Once the run is live, purge" if is_plan else "Purge"
    advice = f"{verb} {count} from any cache, as the site names no CDN for that"
    listed = Code(advice, "\n".join(urls))
    if len(urls) <= _MOST_URLS_SHOWN or not (is_plan or run_id):
        return [listed]
    folded = Details("The URLs to purge", listed)
    if is_plan:
        return [f"{advice}. --json lists them, as purge.manual.", folded]
    verify = ["wheelmend", "verify", "--run", str(run_id), *site.command_words, "--json"]
    caption = f"{advice}. This lists all of the run's URLs, as purge.manual"
    return [Code(caption, shlex.join(verify)), folded]


def _failure(report: Report) -> WheelmendError | None:
    if report.purge and report.purge.failures:
        return StoreError(
            f"The stores are up to date, but the CDN purge failed: {report.purge.failures[0]}",
            "Installs can fail until the purge is done. Run the same command again to retry it.",
        )
    if not (report.verification and (mismatches := report.verification.mismatches)):
        return None
    purge = " A stale public URL needs a CDN purge." if report.verification.purge else ""
    return VerificationError(
        f"Verification found {counted(len(mismatches), 'mismatch', 'mismatches')}, the first at "
        f"{mismatches[0].where}: {mismatches[0].problem}.",
        "`wheelmend refresh` makes sidecars and links match the wheels, so first audit one that "
        "has changed for no known reason. `wheelmend check --fix` also fills mirrors, drops dead "
        "links, and copies a link or a yank that a page lacks. It changes no wheel." + purge,
    )


def render(title: str, report: Report, site: Site, operation: str = "repackage") -> Output:
    """Turns a report into a command's output.

    `operation` chooses the verbs if the report belongs to no run.
    """
    operation = report.operation or operation
    run = f" Run {report.run_id} is {report.state}." if report.run_id else ""
    is_plan = report.state in (None, "planned") and not (report.refreshed or report.verification)
    blocks: list[Block] = [
        *wheel_blocks(report.wheels, operation),
        *_diff_blocks(report.wheels),
        f"{tally(report.wheels, operation)}.{run}",
    ]
    if report.refreshed:
        written = len(report.refreshed)
        what = counted(written, "sidecar or index page", "sidecars and index pages")
        blocks.append(f"Wrote {what}.")
    blocks += purge_blocks(report, site, is_plan=is_plan)
    if verification := report.verification:
        blocks += verification_blocks(verification)
    blocks += [f"Not seen: {each}" for each in report.unseen]
    blocks += undo_blocks(report, site)
    data = {
        "wheels": [_wheel_json(wheel) for wheel in report.wheels],
        "run": report.run_id,
        "state": report.state,
        "refreshed": report.refreshed,
        "verification": verification and asdict(verification),
        "purge": report.purge and asdict(report.purge),
        "undo": undo_command(report, site),
    } | ({"unseen": report.unseen} if report.unseen else {})
    return Output(title, blocks, data, _failure(report), report=report, site=site)
