"""Purges a Cloudflare zone, by URL."""

import os
import re
from collections.abc import Iterator, Sequence

import msgspec
import requests

from wheelmend.errors import AccessError, StoreError
from wheelmend.store.cdn import Cdn

API = "https://api.cloudflare.com/client/v4"
BATCH = 100
"""The most URLs in one request, on every plan."""
_ATTEMPTS = 3
_TIMEOUTS = (10, 30)


class _Problem(msgspec.Struct):
    code: int = 0
    message: str = ""


class _Answer(msgspec.Struct):
    success: bool = False
    errors: list[_Problem] | None = None


class Cloudflare(Cdn):
    """Purges URLs from a Cloudflare zone. A purge that is accepted needs no waiting for."""

    def __init__(self, zone: str, origins: Sequence[str], endpoint: str, credentials: str) -> None:
        super().__init__(f"Cloudflare zone {zone}", origins)
        self._url = f"{endpoint or API}/zones/{zone}/purge_cache"
        self._variable = f"{credentials or 'CLOUDFLARE'}_API_TOKEN"

    @property
    def _token(self) -> str:
        return os.environ.get(self._variable, "").strip()

    def require_secrets(self) -> None:
        if not re.fullmatch(r"[!-~]+", self._token):
            problem = "holds more than a token" if self._token else "is not set"
            raise AccessError(
                f"{self.name} can't be purged: {self._variable} {problem}.",
                "Set it to an API token with the Cache Purge permission for that zone.",
            )

    def purge(self, urls: Sequence[str]) -> Iterator[None]:
        self.require_secrets()
        for start in range(0, len(urls), BATCH):
            failures = 0
            while error := self._request(urls[start : start + BATCH]):
                failures += not isinstance(error, _RateLimitError)
                if failures == _ATTEMPTS:
                    raise error
                yield

    def check_credentials(self) -> None:
        self.require_secrets()
        if error := self._request(self._probe_urls):
            raise error

    def _authorized(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        # As a plain header, the token would lose to an entry in ~/.netrc.
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _request(self, urls: Sequence[str]) -> StoreError | None:
        """Returns a failure that may pass, and raises one that will not."""
        try:
            response = requests.post(
                self._url,
                json={"files": list(urls)},
                auth=self._authorized,
                timeout=_TIMEOUTS,
                allow_redirects=False,
            )
        except requests.RequestException as error:
            return StoreError(
                f"No answer from {self.name} ({type(error).__name__}).",
                'Check the network, and "endpoint" under [[cdns]].',
            )
        try:
            answer = msgspec.json.decode(response.content, type=_Answer)
        except msgspec.DecodeError:
            answer = _Answer()
        status = response.status_code
        if status == 200 and answer.success:
            return None
        said = "".join(f", {each.code}: {each.message}" for each in (answer.errors or [])[:1])
        said = said.replace(self._token, "***")[:200]
        cause = f"{self.name} refused the purge (HTTP {status}{said})."
        if status == 429 or status >= 500:
            return (_RateLimitError if status == 429 else StoreError)(cause, "Try again later.")
        if status in (401, 403):
            raise AccessError(
                cause, f"{self._variable} needs the Cache Purge permission for that zone."
            )
        raise StoreError(cause, f'Check {self._variable}, and "id" and "hosts" under [[cdns]].')


class _RateLimitError(StoreError):
    pass
