"""Plain requests to the S3 server, at a tenth of the cost of boto3's."""

import hashlib
import hmac
import http.client
import time
from collections import defaultdict
from contextlib import contextmanager
from urllib.parse import quote, urlencode, urlsplit

from botocore.exceptions import ClientError

from tests.support.s3 import KEY_ID, SECRET

_idle_connections = defaultdict(list)


@contextmanager
def connection_to(url):
    """An idle one if there is any, since a new connection costs as much as a small request."""
    try:
        connection, idle_since = _idle_connections[url].pop()
        if time.monotonic() - idle_since > 5:  # The server may be about to close it.
            connection.close()
    except IndexError:
        connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=600)
    yield connection
    _idle_connections[url].append((connection, time.monotonic()))


def _signed(method, path, query, host):
    """The headers of AWS Signature Version 4."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    scope, payload = f"{now[:8]}/us-east-1/s3/aws4_request", "UNSIGNED-PAYLOAD"
    headers = {"host": host, "x-amz-content-sha256": payload, "x-amz-date": now}
    lines, names = [f"{name}:{value}" for name, value in headers.items()], ";".join(headers)
    request = "\n".join([method, path, query, *lines, "", names, payload])
    text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    signature = f"AWS4{SECRET}".encode()
    for part in (*scope.split("/"), text):
        signature = hmac.digest(signature, part.encode(), "sha256")
    proof = f"Credential={KEY_ID}/{scope}, SignedHeaders={names}, Signature={signature.hex()}"
    return headers | {"authorization": f"AWS4-HMAC-SHA256 {proof}"}


@contextmanager
def ask(url, method, bucket, key="", query=(), headers=()):
    """Yields the response. A refusal raises what boto3 would."""
    path = quote(f"/{bucket}/{key}" if key else f"/{bucket}")
    query = urlencode(sorted(dict(query).items()), quote_via=quote)
    headers = dict(headers) | _signed(method, path, query, urlsplit(url).netloc)
    with connection_to(url) as connection:
        connection.request(method, f"{path}?{query}" if query else path, headers=headers)
        response = connection.getresponse()
        if response.status < 300:
            yield response
        rest = response.read()
    if response.status >= 300:
        error = {"Code": str(response.status), "Message": rest.decode()}
        raise ClientError({"Error": error}, f"{method} {path}")
