"""`wait-for-indexer`: an indexer that read the bucket before a commit writes old hashes back."""

import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from datetime import UTC, datetime, timedelta

from github.Workflow import Workflow

from wheelmend.cli import options
from wheelmend.cli.view import Output
from wheelmend.github.api import ApiError, github_api
from wheelmend.progress import Reporter
from wheelmend.site.manage_v2 import HOURLY_WORKFLOW, REPOSITORY

_LONGEST_POLL = 30
_REMEDY = "Once it has ended, run `wheelmend refresh` and `wheelmend verify` for this run."


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a time such as 2026-07-07T12:00:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--committed-at", type=_moment, default=datetime.now(UTC))
    parser.add_argument("--indexer-wait", type=options.count, default=1800)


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


def run(args: Namespace, reporter: Reporter) -> Output:
    deadline, pause = time.monotonic() + args.indexer_wait, 1
    try:
        with github_api(f"tell whether {HOURLY_WORKFLOW} is running", _REMEDY) as client:
            workflow = client.get_repo(REPOSITORY).get_workflow(HOURLY_WORKFLOW)
            while (running := _unfinished(workflow, args.committed_at)) and (
                left := deadline - time.monotonic()
            ) > 0:
                reporter.note(f"Waiting for {', '.join(running)}")
                time.sleep(min(pause, left))
                pause = min(2 * pause, _LONGEST_POLL)
    except ApiError as error:
        reporter.warn(str(error))
        return Output("Hourly indexer", ["Its state is unknown."], {"running": None})
    if running:
        reporter.warn(
            f"{', '.join(running)} began before the commit and is still running after "
            f"{args.indexer_wait} s, so it may write old hashes back. {_REMEDY}"
        )
    text = (
        f"{len(running) or 'No'} run(s) of {HOURLY_WORKFLOW} from before the commit still running."
    )
    return Output("Hourly indexer", [text], {"running": running})
