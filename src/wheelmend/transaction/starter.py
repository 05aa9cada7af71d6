"""Who or what starts a run, for its record."""

import getpass
import os
from contextlib import suppress


def user() -> str:
    """The GitHub user in a workflow, else the login name. Empty if there is neither."""
    with suppress(KeyError, OSError):
        on_github = os.environ.get("GITHUB_TRIGGERING_ACTOR") or os.environ.get("GITHUB_ACTOR")
        return on_github or getpass.getuser()
    return ""


def workflow_run() -> str:
    """The URL of this GitHub workflow run. Empty outside one."""
    names = ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID")
    server, repository, run = (os.environ.get(name) for name in names)
    return f"{server}/{repository}/actions/runs/{run}" if run else ""


def is_scheduled() -> bool:
    """Whether a schedule started this GitHub workflow run."""
    return os.environ.get("GITHUB_EVENT_NAME") == "schedule"
