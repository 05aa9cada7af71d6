"""`wait-for-indexer`: an indexer that read the bucket before a commit writes old hashes back.

Given a run, it looks after that run's sidecars while it waits.
"""

import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from datetime import UTC, datetime, timedelta

from github.Workflow import Workflow

from wheelmend.cli import options, site_options
from wheelmend.cli.view import Output
from wheelmend.errors import ConflictError, StoreError, UsageError
from wheelmend.github.api import ApiError, github_api
from wheelmend.operations import refresh as refreshing
from wheelmend.operations.settling import POLL_SECONDS, Checks
from wheelmend.progress import Reporter
from wheelmend.site.manage_v2 import HOURLY_WORKFLOW, REPOSITORY
from wheelmend.spelling import counted

_LONGEST_POLL = 30
_REMEDY = "Once it has ended, run `wheelmend refresh` and `wheelmend verify` for this run."


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a time such as 2026-07-07T12:00:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)


def add_arguments(parser: ArgumentParser) -> None:
    """Declares the command's arguments."""
    parser.add_argument("--committed-at", type=_moment, default=datetime.now(UTC))
    parser.add_argument("--indexer-wait", type=options.count, default=1800)
    options.add_run(parser)
    options.add_sidecar_watch(parser)
    site_options.add_site(parser)


def _unfinished(workflow: Workflow, committed_at: datetime) -> list[str]:
    # A run can show as queued while some of its jobs work, and a rerun keeps its creation date.
    recent = workflow.get_runs(created=f">={committed_at - timedelta(days=1):%Y-%m-%d}")
    return sorted(
        {
            run.html_url
            for run in (*recent, *workflow.get_runs(status="in_progress"))
            if run.status != "completed" and run.run_started_at <= committed_at
        }
    )


class _Wait:
    """Asks GitHub ever less often, however often it is asked itself."""

    def __init__(self, committed_at: datetime, seconds: int, reporter: Reporter) -> None:
        self._committed_at, self._reporter = committed_at, reporter
        self._next_look, self._pause = time.monotonic(), 1
        self._deadline, self._is_over = self._next_look + seconds, False
        self.running: list[str] | None = None
        """None if GitHub would not tell."""

    def goes_on(self) -> bool:
        if not self._is_over and time.monotonic() >= self._next_look:
            self.running = self._look()
            self._is_over = not self.running or time.monotonic() >= self._deadline
            if self.running and not self._is_over:
                self._reporter.note(f"Waiting for {', '.join(self.running)}")
            self._next_look = min(time.monotonic() + self._pause, self._deadline)
            self._pause = min(2 * self._pause, _LONGEST_POLL)
        return not self._is_over

    def _look(self) -> list[str] | None:
        try:
            with github_api(f"tell whether {HOURLY_WORKFLOW} is running", _REMEDY) as client:
                workflow = client.get_repo(REPOSITORY).get_workflow(HOURLY_WORKFLOW)
                return _unfinished(workflow, self._committed_at)
        except ApiError as error:
            self._reporter.warn(str(error))
            return None


def _watch_sidecars(args: Namespace, reporter: Reporter, wait: _Wait) -> None:
    """A failure here is a warning, since the wait itself still has to be made."""
    site, checks = site_options.site_from(args, reporter), Checks(sidecar_watch=args.sidecar_watch)
    try:
        report = refreshing.refresh(site, args.run, checks, is_busy=wait.goes_on)
    except (StoreError, ConflictError) as error:
        reporter.warn(f"The sidecars were not watched to the end. {error}")
        return
    for failure in report.purge.failures if report.purge else ():
        reporter.warn(f"A CDN purge failed. {failure}")


def run(args: Namespace, reporter: Reporter) -> Output:
    """Waits for the indexer's workflow runs that began before the commit to end."""
    wait = _Wait(args.committed_at, args.indexer_wait, reporter)
    if args.run:
        _watch_sidecars(args, reporter, wait)
    elif args.sidecar_watch:
        raise UsageError(
            "sidecar-watch has no sidecars to watch.",
            "Set the input run too, so that it knows which run's sidecars to watch.",
        )
    while wait.goes_on():
        time.sleep(POLL_SECONDS)
    if (running := wait.running) is None:
        return Output("Hourly indexer", ["Its state is unknown."], {"running": None})
    if running:
        reporter.warn(
            f"{', '.join(running)} began before the commit and is still running after "
            f"{args.indexer_wait} s, so it may write old hashes back. {_REMEDY}"
        )
    text = (
        f"{counted(len(running), 'run') if running else 'No run'} of {HOURLY_WORKFLOW} from "
        f"before the commit {'are' if len(running) > 1 else 'is'} still running."
    )
    return Output("Hourly indexer", [text], {"running": running})
