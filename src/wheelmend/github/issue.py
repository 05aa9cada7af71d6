"""The one open issue that holds a channel's findings."""

import os
from dataclasses import dataclass
from typing import Self

from wheelmend.errors import UsageError
from wheelmend.github.api import github_api
from wheelmend.github.comment import is_own, marker_for, own_login

_LONGEST_TITLE = 256


@dataclass(frozen=True)
class FindingsIssue:
    """The issue for a check's findings. It is found by a marker, so people may retitle it."""

    repository: str
    title: str

    @classmethod
    def as_typed(cls, title: str, command: str) -> Self:
        """Reads the input `issue`, which only the command check takes."""
        if command != "check":
            raise UsageError(
                f"The command {command} does not take the input issue.", "Use comment-on."
            )
        if not (repository := os.environ.get("GITHUB_REPOSITORY")):
            raise UsageError("The input issue needs GITHUB_REPOSITORY.", "Set it to OWNER/NAME.")
        return cls(repository, " ".join(title.split())[:_LONGEST_TITLE])

    def update(self, markdown: str, *, has_findings: bool) -> None:
        """Opens, rewrites or closes the issue.

        A closed one is never reopened: new findings get a new issue.
        """
        marker = marker_for(f"issue {self.title}")
        body = f"{marker}\n{markdown}"
        with github_api(
            f"keep the issue in {self.repository} up to date",
            "Check that the repository has issues, and that the token may write them.",
        ) as client:
            repository, login = client.get_repo(self.repository), own_login(client)
            for issue in repository.get_issues(state="open"):
                if (issue.body or "").startswith(marker) and is_own(issue.user, login):
                    issue.edit(body=body, state="open" if has_findings else "closed")
                    return
            if has_findings:
                repository.create_issue(self.title, body)
