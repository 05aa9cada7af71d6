"""Anonymous reads over HTTP: index pages, and wheels by range."""

import logging
import netrc
import os
import re
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import requests
from requests.adapters import HTTPAdapter, Retry
from requests.auth import HTTPBasicAuth
from requests.utils import get_auth_from_url

from wheelmend import __version__
from wheelmend.errors import AccessError, ConflictError, NoMatchError, StoreError
from wheelmend.stalls import waiting_for, watched
from wheelmend.store.ranged import BODY_CHUNK, BrokenReadError, RangedSource
from wheelmend.threads import REQUESTS_AT_ONCE
from wheelmend.wheel import limits
from wheelmend.wheel.source import LocalFile, Source

_log = logging.getLogger(__name__)
_TIMEOUTS = (10, 60)
_CONTENT_RANGE = re.compile(r"bytes[ =](\d{1,18})-(\d{1,18})/(\d{1,18}|\*)", re.IGNORECASE)
_TRIES_FOR_A_RANGE = 3
_AS_INSTALLERS_ASK = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.1, "
    "text/html; q=0.01"
)
MAX_DOCUMENT = 128 * limits.MIB


def shown(url: str) -> str:
    """The URL without the parts that can hold a secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class ForbiddenError(NoMatchError):
    """HTTP 403. A CDN in front of S3 also answers so for a key that does not exist."""


def is_off_limits(address: str) -> bool:
    """Whether it is link-local, or where EC2 hands out credentials over IPv6."""
    ip = ip_address(address.partition("%")[0])
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return ip.is_link_local or ip == ip_address("fd00:ec2::254")


class _WaryAdapter(HTTPAdapter):
    """For URLs that a page names. Each redirect comes through here too."""

    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> Any:
        with suppress(socket.gaierror):  # A proxy may know the name.
            found = socket.getaddrinfo(urlsplit(request.url or "").hostname, None)
            if any(is_off_limits(str(each[4][0])) for each in found):
                raise requests.exceptions.InvalidURL
        return super().send(request, *args, **kwargs)


def login_for(url: str) -> tuple[str, ...]:
    """The URL's, or its host's in .netrc. That file's `default` would go to any host."""
    login: tuple[str, ...] = get_auth_from_url(url)
    with suppress(OSError, ValueError, KeyError, netrc.NetrcParseError):
        if not any(login):
            hosts = netrc.netrc(Path(os.environ.get("NETRC", "~/.netrc")).expanduser()).hosts
            login = hosts[urlsplit(url).hostname or ""][::2]
    return login if any(login) else ()


def _with_own_login(request: requests.PreparedRequest) -> requests.PreparedRequest:
    login = login_for(request.url or "")
    return HTTPBasicAuth(*(each.encode() for each in login))(request) if login else request


class _WarySession(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        self.auth = _with_own_login

    def rebuild_auth(self, redirect: requests.PreparedRequest, answer: requests.Response) -> None:
        old, new = answer.request.url or "", redirect.url or ""
        if self.should_strip_auth(old, new):  # type: ignore[no-untyped-call]
            redirect.headers.pop("Authorization", None)
            if new.startswith("https:") or not old.startswith("https:"):
                _with_own_login(redirect)


@cache
def _session(is_foreign: bool) -> requests.Session:
    session = _WarySession() if is_foreign else requests.Session()
    adapter = _WaryAdapter if is_foreign else HTTPAdapter
    retry = Retry(
        total=1 if is_foreign else 4,
        backoff_factor=0.2,
        status_forcelist=(429, 500, 502, 503, 504),
        raise_on_status=False,
        respect_retry_after_header=False,
    )
    for scheme in ("http://", "https://"):
        session.mount(scheme, adapter(max_retries=retry, pool_maxsize=REQUESTS_AT_ONCE))
    session.headers["User-Agent"] = f"wheelmend/{__version__}"
    return session


def _get(
    url: str,
    byte_range: str = "",
    method: str = "GET",
    *,
    is_foreign: bool = False,
    accept: str = "",
) -> requests.Response:
    headers = {"Range": f"bytes={byte_range}", "Accept-Encoding": "identity"} if byte_range else {}
    headers |= {"Accept": accept} if accept else {}
    try:
        with waiting_for(shown(url)):
            response = _session(is_foreign).request(
                method, url, headers=headers, timeout=_TIMEOUTS, stream=True
            )
    except (requests.RequestException, ValueError) as error:  # The latter for a malformed host.
        raise StoreError(
            f"Can't reach {shown(url)} ({type(error).__name__}).",
            "Check the URL and the network, then try again.",
        ) from None
    status, milliseconds = response.status_code, 1000 * response.elapsed.total_seconds()
    _log.debug(
        "%s %s: %s in %.0f ms", method, f"{shown(url)} {byte_range}".strip(), status, milliseconds
    )
    if status in (200, 206):
        return response
    response.close()
    cause = f"{shown(url)} answered HTTP {status}."
    if status in (403, 404):
        refusal = ForbiddenError if status == 403 else NoMatchError
        raise refusal(cause, "Check that the file exists and is public.")
    if status == 401:
        remedy = "Put that host's login into ~/.netrc; or download the file, and pass its path."
        raise AccessError(cause, remedy)
    raise StoreError(cause, "Check the URL, or try again later.")


def _body(response: requests.Response, limit: int) -> Iterator[bytes]:
    size = 0
    with response:
        try:
            for chunk in response.iter_content(BODY_CHUNK):
                size += len(chunk)
                limits.require_within(limit, size, f"The size of {shown(response.url)}")
                yield chunk
        except requests.RequestException:
            raise BrokenReadError from None


def _whole_body(response: requests.Response, limit: int) -> Iterator[bytes]:
    try:
        yield from watched(shown(response.url), _body(response, limit))
    except BrokenReadError:
        raise StoreError(f"Reading {shown(response.url)} broke off.", "Try again.") from None


class Served(NamedTuple):
    """A small document."""

    data: bytes
    max_age: int
    """The seconds for which caches may keep it."""
    content_type: str


def document(url: str, *, is_foreign: bool = False, limit: int = MAX_DOCUMENT) -> Served:
    """Raises NoMatchError if it is absent or forbidden."""
    response = _get(url, is_foreign=is_foreign)
    max_age = re.search(r"max-age=(\d{1,9})", response.headers.get("Cache-Control", ""))
    data, content_type = (
        b"".join(_whole_body(response, limit)),
        response.headers.get("Content-Type", ""),
    )
    return Served(data, int(max_age[1]) if max_age else 0, content_type)


def index_page(url: str) -> tuple[bytes, str]:
    """Another index's page, as an installer gets it, and the URL that its links start at."""
    response = _get(url, is_foreign=True, accept=_AS_INSTALLERS_ASK)
    return b"".join(_whole_body(response, MAX_DOCUMENT)), response.url


def fetch(url: str) -> Served | None:
    """Like `document`, but None if it is absent."""
    with suppress(NoMatchError):
        return document(url)
    return None


def _served_range(response: requests.Response) -> tuple[range, int | None] | None:
    """The bytes that a 206 holds, and the size of the file if it tells that."""
    served = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", "").strip())
    if response.status_code != 206 or not served:
        return None
    return range(int(served[1]), int(served[2]) + 1), None if served[3] == "*" else int(served[3])


def _etag(response: requests.Response) -> str | None:
    # A cache may mark the same tag as weak.
    return response.headers.get("ETag", "").removeprefix("W/") or None


def _odd_answer(url: str, asked: str, response: requests.Response) -> StoreError:
    served = response.headers.get("Content-Range")
    return StoreError(
        f"The server of {shown(url)} was asked for {asked}, and answered HTTP "
        f"{response.status_code} with {f'the range {served[:80]!r}' if served else 'no range'}.",
        "Try again later; or download the file yourself, and pass its path.",
    )


def headers_of(url: str) -> Mapping[str, str]:
    """A HEAD puts the file in no cache. Raises NoMatchError if the file is absent."""
    with _get(url, method="HEAD") as response:
        return response.headers


def require_served(url: str, *, is_foreign: bool = False) -> None:
    """Raises NoMatchError if an installer would not get the file."""
    try:
        _get(url, method="HEAD", is_foreign=is_foreign).close()
    except ForbiddenError:  # Some hosts forbid only the HEAD, and installers do without it.
        _get(url, "0-0", is_foreign=is_foreign).close()


def start_of_page(url: str) -> Served:
    """Asks as an installer does. Raises NoMatchError if the page is absent."""
    with _get(url, accept=_AS_INSTALLERS_ASK) as response:
        start = next(_whole_body(response, MAX_DOCUMENT), b"")
        return Served(start, 0, response.headers.get("Content-Type", ""))


class _HttpFile(RangedSource):
    def __init__(self, url: str, size: int, etag: str | None, is_foreign: bool) -> None:
        self._is_foreign = is_foreign
        self.label, self.size = unquote(shown(url)), size
        self._url, self._etag = url, etag

    def _request(self, start: int, stop: int) -> Iterator[bytes]:
        for _ in range(_TRIES_FOR_A_RANGE):  # A cache that misses may send the whole file, once.
            response = _get(self._url, f"{start}-{stop - 1}", is_foreign=self._is_foreign)
            span, size = _served_range(response) or (range(0), None)
            is_retagged = self._etag and _etag(response) not in (None, self._etag)
            if is_retagged or size not in (None, self.size):
                response.close()
                raise ConflictError(
                    f"{self.label} changed while it was being read.", "Run the same command again."
                )
            # A server may send less than was asked for. The caller then asks for the rest.
            is_usable = span and span.start == start and span.stop <= stop
            if is_usable and response.headers.get("Content-Length") in (None, str(len(span))):
                return _body(response, len(span))
            response.close()
        raise _odd_answer(self._url, f"bytes {start}-{stop - 1}", response)


def open_url(url: str, work_dir: Path | None = None, *, is_foreign: bool = False) -> Source:
    """Reads by range where the server can do that, and else downloads the file.

    `is_foreign` is for a URL that the user did not name. It may lead to no link-local address.
    """
    response = _get(url, "0-0", is_foreign=is_foreign)
    span, size = _served_range(response) or (None, None)
    if span == range(1) and size:
        b"".join(_whole_body(response, 1))  # A drained connection can be used again.
        return _HttpFile(url, size, _etag(response), is_foreign)
    if response.status_code == 206:  # Without the size, the end of the file can't be asked for.
        response.close()
        if (response := _get(url, is_foreign=is_foreign)).status_code == 206:
            response.close()
            raise _odd_answer(url, "the whole file", response)
    return _saved(_whole_body(response, limits.MAX_WHEEL), url, work_dir)


def chunks_of(url: str) -> Iterator[bytes]:
    """A whole file of a stranger's, in one request."""
    return _whole_body(_get(url, is_foreign=True), limits.MAX_WHEEL)


def download(url: str, work_dir: Path | None) -> Source:
    """The same as a temporary file, so that its server can't give other bytes a second time."""
    return _saved(chunks_of(url), url, work_dir)


def _saved(chunks: Iterator[bytes], url: str, work_dir: Path | None) -> Source:
    with tempfile.TemporaryFile(dir=work_dir, prefix="wheelmend-") as file:
        file.writelines(chunks)
        file.flush()
        return LocalFile(file.fileno(), unquote(shown(url)))
