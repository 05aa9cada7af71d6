"""A proxy between wheelmend and the S3 server. It counts, delays, injects faults, and plays R2."""

import re
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qs, unquote, urlsplit

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError

from tests.support.direct import connection_to
from tests.support.s3 import KEY_ID, SECRET
from tests.support.web import QuietHandler, serving

OBJECT_WRITES = ("PutObject", "CompleteMultipartUpload", "DeleteObject")


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_after: int | None = None
    """Breaks the connection after this much of the body."""


HANG_UP = Answer(0)


def error(status, code):
    body = f"<Error><Code>{code}</Code><Message>injected</Message></Error>"
    return Answer(status, body.encode(), {"Content-Type": "application/xml"})


@dataclass
class Request:
    upstream: str
    store: str
    method: str
    target: str
    headers: dict
    body: bytes
    sent: int = 0
    received: int = 0
    arrived: float = 0
    answered: float = 0

    def __post_init__(self):
        url = urlsplit(self.target)
        self.bucket, _, self.key = unquote(url.path)[1:].partition("/")
        self.query = {name: each[0] for name, each in parse_qs(url.query, True).items()}

    @property
    def operation(self):
        if "partNumber" in self.query:
            return "UploadPartCopy" if "x-amz-copy-source" in self.headers else "UploadPart"
        if "uploadId" in self.query:
            names = {"GET": "ListParts", "POST": "CompleteMultipartUpload"}
            return names.get(self.method, "AbortMultipartUpload")
        if "uploads" in self.query:
            return "CreateMultipartUpload" if self.is_write else "ListMultipartUploads"
        named = {"list-type": "ListObjects", "versions": "ListObjectVersions"}
        named |= {"acl": "GetObjectAcl", "tagging": "GetObjectTagging"}
        named |= {"object-lock": "GetBucketObjectLockConfiguration"}
        plain = f"{self.method.capitalize()}Object"
        return next((name for word, name in named.items() if word in self.query), plain)

    @property
    def is_write(self):
        return self.method not in ("GET", "HEAD")

    def forward(self, method=None, **changed_headers):
        """Sends it on. With any change, it is signed again."""
        headers, body = self.headers, self.body
        if method or changed_headers:
            body = b"" if method else body
            kept = {name: value for name, value in headers.items() if name.startswith("x-amz-copy")}
            kept |= {name.replace("_", "-"): value for name, value in changed_headers.items()}
            again = AWSRequest(method or self.method, self.upstream + self.target, kept, body)
            S3SigV4Auth(Credentials(KEY_ID, SECRET), "s3", "us-east-1").add_auth(again)
            headers = dict(again.headers)
        with connection_to(self.upstream) as connection:
            connection.request(method or self.method, self.target, body or None, headers)
            response = connection.getresponse()
            answer = Answer(response.status, response.read(), dict(response.getheaders()))
            if body and answer.status >= 300:  # The server may have left the body unread.
                connection.close()
            return answer


class R2Rules:
    """What R2 refuses and MinIO does not."""

    FORBIDDEN = re.compile(
        r"x-amz-(acl|grant-|tagging|copy-source-if-|checksum-|trailer|sdk-check)"
    )

    def __init__(self):
        self.violations = []
        self._part_sizes = {}
        self._next_write = {}
        self.seconds_between_writes = 1

    def __call__(self, request, send):
        forbidden = [name for name in request.headers if self.FORBIDDEN.match(name)]
        if forbidden or request.query.keys() & {"acl", "tagging"}:
            self.violations.append((request.operation, request.key, forbidden))
            return error(501, "NotImplemented")
        sizes = self._part_sizes.setdefault(request.query.get("uploadId"), {})
        if "partNumber" in request.query:
            first, _, last = request.headers.get("x-amz-copy-source-range", "")[6:].partition("-")
            copied = int(last) - int(first) + 1 if last else 0
            sizes[int(request.query["partNumber"])] = len(request.body) or copied
        completing = request.operation == "CompleteMultipartUpload"
        if completing and len(sizes) > 1:
            *others, last = (sizes[number] for number in sorted(sizes))
            if len(set(others)) > 1 or last > others[0]:
                self.violations.append((request.operation, request.key, sizes))
                return error(400, "InvalidPart")
        writes = request.operation in OBJECT_WRITES
        if writes and time.monotonic() < self._next_write.get(request.key, 0):
            return error(429, "TooManyRequests")
        answer = send()
        if writes and answer.status < 300:
            self._next_write[request.key] = time.monotonic() + self.seconds_between_writes
        if completing and answer.status == 412:
            request.forward("DELETE")
        return answer


class ReadThrough:
    """R2 in front of S3, as Cloudflare's Sippy documents it.

    HEAD and GET of a key that R2 lacks are answered from S3, and a GET also copies the object in.
    Every other request sees only what R2 really holds.
    """

    def __init__(self, release):
        self.release = release
        self.copied = []
        """The keys that came into R2 this way."""

    def __call__(self, request):
        if request.bucket != self.release.buckets["r2"]:
            return request.forward()
        is_conditional = request.operation in OBJECT_WRITES and "if-match" in request.headers
        if is_conditional and request.key not in self.release.keys("r2", request.key):
            return error(412, "PreconditionFailed")  # MinIO would write.
        answer = request.forward()
        if answer.status != 404 or request.operation not in ("HeadObject", "GetObject"):
            return answer
        on_s3 = request.target.replace(request.bucket, self.release.buckets["s3"], 1)
        kept = {n: v for n, v in request.headers.items() if n.startswith(("range", "if-"))}
        answer = replace(request, target=on_s3).forward(request.method, **kept)
        if request.method == "GET" and answer.status < 300:
            self.copy_in(request.key)
        return answer

    def copy_in(self, key):
        """What any user's download does. Only user metadata comes along; the ETag may differ."""
        client, buckets = self.release.client, self.release.buckets
        with suppress(ClientError):  # S3 lacks it, or R2 has it by now.
            source = client.get_object(Bucket=buckets["s3"], Key=key)
            data = source["Body"].read()
            self.release.put(key, data, ["r2"], Metadata=source["Metadata"], IfNoneMatch="*")
            self.copied.append(key)


class Wire(ExitStack):
    """One proxy for each store. `intercept(request, send)` may return an Answer of its own."""

    def __init__(self, upstream):
        super().__init__()
        self.requests = []
        self.intercept = None
        self.delay = 0
        self.bytes_per_second = None
        self.r2_rules = R2Rules()
        self.observers = []
        """Each is called with a request and the store's own answer, whatever the client gets."""
        self._forward_to_r2 = Request.forward
        self._faults = []
        self.urls = {
            store: self.enter_context(serving(self._handler(upstream, store)))
            for store in ("s3", "r2")
        }

    def once(self, matches, act):
        """Calls `act(request, send)` on the first request that matches. Returns an event."""
        fired, lock = threading.Event(), threading.Lock()

        def intercept(request, send):
            with lock:
                if fired.is_set() or not matches(request):
                    return None
                fired.set()
            return act(request, send)

        self.intercept = intercept
        self._faults.append((fired, matches.__code__))
        return fired

    def unfired(self):
        """Where the conditions of `once` that no request has met are written."""
        waiting = (code for fired, code in self._faults if not fired.is_set())
        return [f"{code.co_filename}:{code.co_firstlineno}" for code in waiting]

    def reads_through(self, release):
        """From now on, R2 reads through to the release's S3 bucket. Returns the ReadThrough."""
        self._forward_to_r2 = ReadThrough(release)
        return self._forward_to_r2

    def writes(self):
        return [request for request in self.requests if request.is_write]

    def wait_until_idle(self):
        """A killed client's last requests may still be on their way to the server."""
        time.sleep(0.05)
        while not all(request.answered for request in self.requests):
            time.sleep(0.01)

    def _answer(self, request):
        def send():
            if request.store == "r2":
                answer = self.r2_rules(request, lambda: self._forward_to_r2(request))
            else:
                answer = request.forward()
            for observe in self.observers:
                observe(request, answer)
            return answer

        request.arrived = time.monotonic()
        self.requests.append(request)
        if self.delay:
            time.sleep(self.delay)
        try:
            answer = (self.intercept and self.intercept(request, send)) or send()
        finally:
            request.answered = time.monotonic()
        request.sent, request.received, request.body = len(request.body), len(answer.body), b""
        return answer

    def _handler(self, upstream, store):
        wire = self

        class Handler(QuietHandler):
            def relay(self):
                headers = {name.lower(): value for name, value in self.headers.items()}
                headers.pop("expect", None)
                body = self.rfile.read(int(headers.get("content-length", 0)))
                answer = wire._answer(
                    Request(upstream, store, self.command, self.path, headers, body)
                )
                self.close_connection = answer is HANG_UP or answer.cut_after is not None
                if answer is HANG_UP:
                    return
                self.send_response_only(answer.status)
                sent = {name.lower(): value for name, value in answer.headers.items()}
                if self.command != "HEAD" or "content-length" not in sent:
                    sent["content-length"] = len(answer.body)
                for name in sent.keys() - {"transfer-encoding", "connection"}:
                    self.send_header(name, sent[name])
                self.end_headers()
                if self.command != "HEAD":
                    self.send_body(memoryview(answer.body)[: answer.cut_after])

            def send_body(self, body):
                step = 1 << 20
                for start in range(0, len(body), step):
                    if wire.bytes_per_second:
                        time.sleep(len(body[start : start + step]) / wire.bytes_per_second)
                    self.wfile.write(body[start : start + step])

            do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

        return Handler
