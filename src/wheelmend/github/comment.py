"""The one comment on a tracking issue or pull request."""

import os
import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote

from github import Github, GithubException
from github.NamedUser import NamedUser
from github.Organization import Organization

from wheelmend.errors import UsageError
from wheelmend.github.api import github_api

_ISSUE = re.compile(
    r"(?:(?:https?://[^/\s]+/)?(?P<repository>[\w.-]+/[\w.-]+)(?:#|/issues/|/pull/)|#)?"
    r"(?P<number>[1-9]\d{0,9})(?:[/#?]\S*)?",
    re.ASCII,
)


@dataclass(frozen=True)
class TrackingComment:
    """A comment on an issue or a pull request, which later steps find by `key` and rewrite."""

    repository: str
    number: int
    key: str

    @classmethod
    def as_typed(cls, issue: str, key: str) -> Self:
        """Parses the input comment-on: a number, `owner/repo#number` or a URL."""
        match = _ISSUE.fullmatch(issue)
        repository = match and (match["repository"] or os.environ.get("GITHUB_REPOSITORY"))
        if not (match and repository):
            raise UsageError(
                f"The input comment-on is {issue!r}, which names no issue or pull request.",
                "Give its number, owner/repo#number, or its URL.",
            )
        return cls(repository, int(match["number"]), key)

    def update(self, markdown: str) -> None:
        """Rewrites the comment, or posts it if there is none yet."""
        marker = marker_for(self.key)
        body = f"{marker}\n{markdown}"
        with github_api(
            f"comment on {self.repository}#{self.number}",
            "Check comment-on, and that the token may write issues and pull requests there.",
        ) as client:
            issue = client.get_repo(self.repository).get_issue(self.number)
            login = own_login(client)
            for comment in issue.get_comments():
                if is_own(comment.user, login) and comment.body.startswith(marker):
                    comment.edit(body)
                    return
            issue.create_comment(body)


def marker_for(key: str) -> str:
    """The hidden marker by which a comment is found. The key is quoted, so it can't end it."""
    return f"<!-- wheelmend:{quote(key.lower())[:200] or 'default'} -->"


def is_own(author: NamedUser | Organization, login: str | None) -> bool:
    """Whether we wrote a comment. The marker alone proves nothing, since anyone can paste it."""
    return author.login == login if login else author.type == "Bot"


def own_login(client: Github) -> str | None:
    """The token's user name. None for a workflow's or an app's token, which writes as a bot."""
    try:
        return client.get_user().login
    except GithubException as error:
        if error.status != 403 or "rate limit" in str(error).lower():
            raise
        return None
