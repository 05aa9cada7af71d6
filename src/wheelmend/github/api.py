"""A PyGithub client that never waits long, and its failures in wheelmend's terms."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from github import Auth, Consts, Github, GithubException, GithubRetry
from requests import RequestException

from wheelmend.errors import WheelmendError

# A secondary rate limit asks for a minute. The primary one can ask for an hour.
_LONGEST_PAUSE = 90
_RATE_LIMITED = (403, 429)


class ApiError(WheelmendError):
    """A request to GitHub failed. It is only a warning, since publishing never needs GitHub."""


class _BoundedRetry(GithubRetry):
    def is_retry(self, method: str, status_code: int, has_retry_after: bool = False) -> bool:
        # A POST that was answered with a 5xx may have worked, and a second would comment twice.
        return status_code in _RATE_LIMITED or super().is_retry(method, status_code)

    def sleep(self, response: Any = None) -> None:
        seconds = (response and self.get_retry_after(response)) or self.get_backoff_time()
        if seconds > _LONGEST_PAUSE:
            message = f"rate limit exceeded for another {seconds / 60:.0f} minutes"
            raise GithubException(response.status, {"message": message})
        time.sleep(seconds)


def _token() -> str:
    return (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN", "")).strip()


@contextmanager
def github_api(purpose: str, remedy: str) -> Iterator[Github]:
    """Yields a GitHub client, and turns its failures into ApiError.

    `purpose` completes the sentence "Could not ...".
    """
    token = _token()
    try:
        with Github(
            auth=Auth.Token(token) if token else None,
            base_url=os.environ.get("GITHUB_API_URL", "").rstrip("/") or Consts.DEFAULT_BASE_URL,
            retry=_BoundedRetry(total=3, backoff_factor=0.25, allowed_methods={"GET", "PATCH"}),
            per_page=100,
            seconds_between_requests=None,
            lazy=True,
        ) as client:
            yield client
    except GithubException as error:
        said = error.data.get("message") if isinstance(error.data, dict) else None
        answer = f"{error.status} ({said})" if said else error.status
        raise ApiError(f"Could not {purpose}: GitHub answered {answer}.", remedy) from None
    except (
        RequestException,
        AssertionError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        # PyGithub meets a proxy's page or a bad URL with any of these. They can quote the token.
        raise ApiError(
            f"Could not {purpose}: no usable answer from GitHub ({type(error).__name__}).", remedy
        ) from None
