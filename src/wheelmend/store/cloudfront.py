"""Purges a CloudFront distribution, by invalidations."""

import time
import uuid
from collections.abc import Generator, Iterator, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from botocore import exceptions
from botocore.config import Config

from wheelmend.errors import AccessError, StoreError
from wheelmend.store.cdn import Cdn
from wheelmend.store.s3_client import new_session

BATCH = 150
"""The most paths that CloudFront takes in a second."""
SECONDS_A_BATCH = 1.0
_BUSY = ("TooManyInvalidationsInProgress", "Throttling")


class CloudFront(Cdn):
    """Purges URLs from a CloudFront distribution, with boto3's own credentials."""

    def __init__(self, distribution: str, origins: Sequence[str], endpoint: str) -> None:
        super().__init__(f"CloudFront {distribution}", origins)
        self._distribution, self._endpoint = distribution, endpoint

    @cached_property
    def _client(self) -> Any:
        retries: Any = {"mode": "standard", "total_max_attempts": 3}
        config = Config(retries=retries, connect_timeout=10, read_timeout=30)
        return new_session().client(
            "cloudfront", endpoint_url=self._endpoint or None, config=config
        )

    def purge(self, urls: Sequence[str]) -> Iterator[float | None]:
        # All hosts of a distribution share one cache.
        paths = list(dict.fromkeys(urlsplit(url).path for url in urls))
        under_way, due = [], 0.0
        for start in range(0, len(paths), BATCH):
            while (left := due - time.monotonic()) > 0:
                yield left
            items = paths[start : start + BATCH]
            batch = {
                "Paths": {"Quantity": len(items), "Items": items},
                "CallerReference": f"wheelmend-{uuid.uuid4()}",
            }
            made = yield from self._call("create_invalidation", InvalidationBatch=batch)
            under_way.append(made["Id"])
            due = time.monotonic() + SECONDS_A_BATCH
        for each in under_way:
            while True:
                now = yield from self._call("get_invalidation", Id=each)
                if now["Status"].lower() == "completed":
                    break
                yield None

    def _call(self, method: str, **arguments: Any) -> Generator[None, None, Any]:
        """Returns the invalidation, after waiting for as long as the service is busy."""
        while True:
            try:
                call = getattr(self._client, method)
                return call(DistributionId=self._distribution, **arguments)["Invalidation"]
            except exceptions.ClientError as error:
                if error.response.get("Error", {}).get("Code") not in _BUSY:
                    raise self._refusal(error) from None
            except (exceptions.BotoCoreError, ValueError, KeyError) as error:
                raise StoreError(
                    f"No answer from {self.name} ({type(error).__name__}).",
                    'Check the AWS credentials, the network, and "endpoint" under [[cdns]].',
                ) from None
            yield

    def _refusal(self, error: exceptions.ClientError) -> StoreError:
        code = error.response.get("Error", {}).get("Code") or "no error code"
        cause = f"{self.name} refused {error.operation_name} ({code})."
        if error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") in (401, 403):
            return AccessError(
                cause,
                "The AWS credentials must be valid, and allow cloudfront:CreateInvalidation and "
                "cloudfront:GetInvalidation on the distribution.",
            )
        if code == "NoSuchDistribution":
            return StoreError(cause, 'Correct "id" under [[cdns]] in the site file.')
        return StoreError(cause, "Try again later.")
