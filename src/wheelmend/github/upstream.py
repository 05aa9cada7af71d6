"""Whether a pull request's change is in a branch."""

import re
from dataclasses import dataclass
from enum import StrEnum

from github.PullRequest import PullRequest
from github.Repository import Repository

from wheelmend.github.api import ApiError, github_api
from wheelmend.progress import Reporter

MOST_COMMITS = 5000
_UNDOING = re.compile(r'\b(?:Revert|Back out) "')


class Presence(StrEnum):
    """Whether a branch has a pull request's change."""

    IN_BRANCH = "in-branch"
    NOT_IN_BRANCH = "not-in-branch"
    REVERTED = "reverted"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Upstream:
    """The answer for one pull request and one branch, with the evidence for it."""

    pull_request: str
    branch: str
    status: Presence
    evidence: str
    commit: str | None = None


def look_up(pull_request: str, branch: str, reporter: Reporter) -> Upstream:
    """Looks for `owner/repo#123` in the branch. A failure of the API is only a warning."""
    name, _, number = pull_request.partition("#")
    try:
        with github_api(
            f"look for {pull_request} in {branch}",
            "Check the recipe's upstream and --branch; GITHUB_TOKEN raises the rate limit.",
        ) as client:
            repository = client.get_repo(name)
            found = _search(repository, repository.get_pull(int(number)), branch)
    except ApiError as error:
        reporter.warn(str(error))
        return Upstream(pull_request, branch, Presence.UNKNOWN, error.cause)
    return Upstream(pull_request, branch, *found)


def _search(
    repository: Repository, pull: PullRequest, branch: str
) -> tuple[Presence, str, str | None]:
    """Looks for the change in the branch's history.

    A merge bot may close a pull request that it lands, and a cherry-pick has a new id, so the pull
    request itself can't tell.
    """
    state = "merged" if pull.merged else pull.state
    history = repository.get_commits(sha=branch, since=pull.created_at)
    for read, commit in enumerate(history):
        if read == MOST_COMMITS:
            evidence = f"{state}; not among the branch's newest {MOST_COMMITS:,} commits"
            return Presence.UNKNOWN, evidence, None
        # Newest first, so the first commit about it is the one that counts.
        if presence := _effect(commit.sha, commit.commit.message, pull):
            subject = commit.commit.message.partition("\n")[0]
            return presence, f"{state}; {commit.sha[:12]} {subject}", commit.sha
    return Presence.NOT_IN_BRANCH, f"{state}; no commit since it was opened carries it", None


def _effect(sha: str, message: str, pull: PullRequest) -> Presence | None:
    """None for a commit that merely mentions the pull request, as a follow-up does."""
    subject, _, body = message.partition("\n")
    before, found, _ = subject.partition(f"(#{pull.number})")
    if found:
        # In `Revert "A (#1)" (#2)`, #1 is undone and #2 lands. Undoing twice lands it again.
        opened = before.count(' "')
        still_open = opened - (before.count('"') - opened)
        undone = len(_UNDOING.findall(before)[: max(still_open, 0)]) % 2
        return Presence.REVERTED if undone else Presence.IN_BRANCH

    reference = rf"(?:#{pull.number}|{re.escape(pull.html_url)})\b"
    landed = rf"^Merge pull request {reference}|^Pull Request resolved: {reference}"
    landed += rf"|^\* (?!Revert ).* \(#{pull.number}\)$"  # One commit of a squashed cherry-pick.
    landed += rf"|\b(?:cherry.?pick(?:ed)?|backport|reland)(?: of| from|:|\])? {reference}"
    reverted = rf"^Revert(?:s|ed) (?:[\w.-]+/[\w.-]+)?{reference}"
    if pull.merged:
        landed += rf"|cherry picked from commit {pull.merge_commit_sha}"
        reverted += rf"|^This reverts commit {pull.merge_commit_sha}"
    flags = re.IGNORECASE | re.MULTILINE
    if re.search(reverted, body, flags):
        return Presence.REVERTED
    if re.search(landed, message, flags) or (pull.merged and sha == pull.merge_commit_sha):
        return Presence.REVERTED if len(_UNDOING.findall(subject)) % 2 else Presence.IN_BRANCH
    return None
