"""Anonymous reads over HTTP: index pages, and wheels by range."""

import logging
import re
import tempfile
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import requests
from requests.adapters import HTTPAdapter, Retry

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
MAX_DOCUMENT = 128 * limits.MIB


def shown(url: str) -> str:
    """The URL without the parts that can hold a secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@cache
def _session() -> requests.Session:
    session = requests.Session()
    retry = Retry(
        total=4,
        backoff_factor=0.2,
        status_forcelist=(429, 500, 502, 503, 504),
        raise_on_status=False,
        respect_retry_after_header=False,
    )
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry, pool_maxsize=REQUESTS_AT_ONCE))
    session.headers["User-Agent"] = f"wheelmend/{__version__}"
    return session


def _get(url: str, byte_range: str = "", method: str = "GET") -> requests.Response:
    headers = {"Range": f"bytes={byte_range}", "Accept-Encoding": "identity"} if byte_range else {}
    try:
        with waiting_for(shown(url)):
            response = _session().request(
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
        # A CDN in front of S3 answers 403 for a key that does not exist.
        raise NoMatchError(cause, "Check that the file exists and is public.")
    if status == 401:
        raise AccessError(cause, "Download the file yourself, and pass its path.")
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


def fetch(url: str) -> tuple[bytes, int] | None:
    """A small document and the seconds for which caches may keep it, or None if it is absent."""
    try:
        response = _get(url)
    except NoMatchError:
        return None
    max_age = re.search(r"max-age=(\d{1,9})", response.headers.get("Cache-Control", ""))
    return b"".join(_whole_body(response, MAX_DOCUMENT)), int(max_age[1]) if max_age else 0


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
    """Gets a URL's headers with a HEAD, which puts the file in no cache.

    Raises NoMatchError if the file is absent.
    """
    with _get(url, method="HEAD") as response:
        return response.headers


class _HttpFile(RangedSource):
    def __init__(self, url: str, size: int, etag: str | None) -> None:
        self.label, self.size = unquote(shown(url)), size
        self._url, self._etag = url, etag

    def _request(self, start: int, stop: int) -> Iterator[bytes]:
        for _ in range(_TRIES_FOR_A_RANGE):  # A cache that misses may send the whole file, once.
            response = _get(self._url, f"{start}-{stop - 1}")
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


def open_url(url: str, work_dir: Path | None = None) -> Source:
    """Reads by range where the server can do that, and else downloads the file."""
    response = _get(url, "0-0")
    span, size = _served_range(response) or (None, None)
    if span == range(1) and size:
        b"".join(_whole_body(response, 1))  # A drained connection can be used again.
        return _HttpFile(url, size, _etag(response))
    if response.status_code == 206:  # Without the size, the end of the file can't be asked for.
        response.close()
        if (response := _get(url)).status_code == 206:
            response.close()
            raise _odd_answer(url, "the whole file", response)
    with tempfile.TemporaryFile(dir=work_dir, prefix="wheelmend-") as download:
        download.writelines(_whole_body(response, limits.MAX_WHEEL))
        download.flush()
        return LocalFile(download.fileno(), unquote(shown(url)))
