"""A boto3 client that retries as S3 and R2 need, and its failures in wheelmend's terms."""

import logging
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

import boto3
import botocore.session
from botocore import UNSIGNED, exceptions
from botocore.config import Config
from botocore.loaders import Loader
from botocore.utils import parse_timestamp

from wheelmend import __version__
from wheelmend.errors import AccessError, ConflictError, StoreError, UsageError, WheelmendError
from wheelmend.stalls import waiting_for
from wheelmend.store.address import BucketAddress
from wheelmend.store.base import ArchivedError, DeniedError, MissingError, changed_by_someone_else
from wheelmend.threads import REQUESTS_AT_ONCE

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_log = logging.getLogger(__name__)
_SERVICE_MODELS = Loader()  # Shared, since parsing them is most of what a client costs.
_ATTEMPTS = 6
_ANSWER_WITH_AN_ETAG = ("GetObject", "HeadObject", "PutObject", "UploadPart")
_EXPIRED = ("ExpiredToken", "TokenRefreshRequired", "RequestExpired", "ExpiredRequest")
_REJECTED = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "Unauthorized")


class ConcurrentWriteError(ConflictError):
    """Another write to the key was under way. An upload that meets this must start again."""


class NoAclsError(StoreError):
    """The bucket has ACLs turned off."""


def _time_of(text: Any) -> datetime:
    """botocore's own parser takes longer than all else in a listing."""
    with suppress(ValueError, TypeError, AttributeError):
        if text.endswith("Z"):
            return datetime.fromisoformat(text)
        if text.endswith(" GMT"):
            return parsedate_to_datetime(text)
    return parse_timestamp(text)


def new_session() -> boto3.Session:
    """A session with boto3's own credentials. Sessions can't be shared between threads."""
    session = botocore.session.get_session()
    session.register_component("data_loader", _SERVICE_MODELS)
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_time_of)
    return boto3.Session(botocore_session=session)


def connect(address: BucketAddress) -> "S3Client":
    """Makes a client. It sends no request yet."""
    label, arguments = address.name.upper(), address.client_arguments()
    try:
        session = new_session()
        if not address.credentials and session.get_credentials() is None:
            raise AccessError(
                "There are no AWS credentials.",
                "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE. plan, "
                "--dry-run and a local --output-dir need no credentials if they can read the "
                "site through --public-url.",
            )
        client: S3Client = session.client(
            "s3",
            config=Config(
                retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
                max_pool_connections=2 * REQUESTS_AT_ONCE,
                connect_timeout=10,
                read_timeout=120,
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
                s3={"payload_signing_enabled": False},  # Each file's bytes come with a checksum.
                user_agent_extra=f"wheelmend/{__version__}",
            ),
            **arguments,
        )
    except exceptions.BotoCoreError as error:
        raise AccessError(
            f"The {label} credentials can't be used: {error}.",
            "Set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a valid AWS_PROFILE.",
        ) from None
    except ValueError:
        variable = f"{address.credentials or 'AWS'}_ENDPOINT_URL"
        raise UsageError(
            f"The {label} endpoint is not a URL.", f"Set {variable} to https://HOST, or unset it."
        ) from None
    client.meta.events.register("needs-retry.s3", _delay_before_retry)  # type: ignore[arg-type]
    if _log.isEnabledFor(logging.DEBUG):
        _log_requests(client.meta.events, address.name)
    return client


def _log_requests(events: Any, store: str) -> None:
    """Names only the call and the key: the endpoint can hold an account id."""

    def before(params: Any, model: Any, context: Any, **_: Any) -> None:
        key = params.get("Key") or params.get("Prefix", "")
        part = f" {params.get('Range') or params.get('PartNumber') or ''}".rstrip()
        context["logged"] = f"{model.name} {store}://{params.get('Bucket')}/{key}{part}"
        context["began"] = time.monotonic()

    def after(context: Any, http_response: Any = None, **_: Any) -> None:
        answer = http_response.status_code if http_response else "no answer"
        milliseconds = 1000 * (time.monotonic() - context["began"])
        _log.debug("%s: %s in %.0f ms", context["logged"], answer, milliseconds)

    events.register("before-parameter-build.s3", before)
    events.register("after-call.s3", after)
    events.register("after-call-error.s3", after)


def is_aws() -> bool:
    """Whether boto3's own settings lead to AWS itself, and to no other endpoint."""
    try:
        unsigned = Config(signature_version=UNSIGNED)
        endpoint = new_session().client("s3", config=unsigned).meta.endpoint_url
    except (exceptions.BotoCoreError, ValueError):
        return False
    return endpoint.endswith(".amazonaws.com")


def _delay_before_retry(response: Any, attempts: int, operation: Any, **_: Any) -> float | None:
    """Covers two answers that botocore takes as final."""
    if response is None:
        return None
    http, parsed = response
    if http.status_code == 200 and operation.name in _ANSWER_WITH_AN_ETAG and "ETag" not in parsed:
        http.status_code = 500  # An error in a body, behind a status of 200.
        return 0.1 * attempts if attempts < _ATTEMPTS else None
    if http.status_code == 429 and attempts < _ATTEMPTS:
        return 1 + random.random()  # R2 takes one write a second to one key.
    return None


@contextmanager
def explained(address: BucketAddress, where: str) -> Iterator[None]:
    """Turns boto3's failures at the file `where` into errors with a cause and a remedy."""
    try:
        with waiting_for(where):
            yield
    except exceptions.ClientError as error:
        raise _from_answer(error, address, where) from None
    except exceptions.ParamValidationError:
        raise UsageError(f"{where} is not a valid location.", "Check the bucket's name.") from None
    except exceptions.BotoCoreError as error:
        # botocore's own text can hold the endpoint, and with it the R2 account id.
        raise StoreError(
            f"No answer about {where} ({type(error).__name__}).",
            "Check the endpoint, the credentials and the network; then run the same command again.",
        ) from None


def _from_answer(
    error: exceptions.ClientError, address: BucketAddress, where: str
) -> WheelmendError:
    code = error.response.get("Error", {}).get("Code", "")
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    label, call = address.name.upper(), f"{error.operation_name} on {where}"
    if code in _EXPIRED:
        return AccessError(
            f"The {label} credentials expired before {call}.",
            "Renew them and run the same command again: it carries on where it stopped.",
        )
    if code in _REJECTED or status == 401:
        variables = (
            f"the {address.credentials}_* variables"
            if address.credentials
            else "the AWS credentials"
        )
        return AccessError(f"{label} rejects the credentials ({code}).", f"Check {variables}.")
    if code == "InvalidObjectState":
        return ArchivedError(where)
    if status == 403:
        return DeniedError(
            f"Access denied: {call}.",
            "Grant it to these credentials; examples/iam-policy.json in wheelmend's repository "
            "lists all that is needed.",
        )
    if code == "NoSuchBucket":
        return StoreError(f"The bucket of {where} does not exist.", f"Check {address.setting}.")
    if code == "AccessControlListNotSupported":
        return NoAclsError(f"{call} failed: the bucket has no ACLs.", "Use a bucket policy.")
    if code == "NotImplemented":
        return StoreError(
            f"{label} does not implement {call} as wheelmend sends it.",
            "Trying again will not help. wheelmend needs conditional writes and part copies; "
            'docs/sites.md says which stores have them. One with no ACLs needs kind = "r2".',
        )
    if code == "BadDigest":
        return StoreError(
            f"{call} was refused: the bytes that arrived were not those that were hashed.",
            "See that nothing writes to the source file, then run the same command again.",
        )
    if status == 404:
        return MissingError(f"{call} found nothing ({code}).", "Run the same command again.")
    if status in (409, 412):
        conflict = changed_by_someone_else(where)
        return ConcurrentWriteError(conflict.cause, conflict.remedy) if status == 409 else conflict
    return StoreError(
        f"{call} failed with HTTP {status} ({code or 'no error code'}).",
        "Run the same command again: it carries on where it stopped.",
    )
