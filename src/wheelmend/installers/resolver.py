"""Asks uv whether releases install, from indexes that are served to it on loopback."""

import re
import secrets
import tempfile
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from wheelmend.errors import WheelmendError
from wheelmend.installers import uv
from wheelmend.installers.question import Kind, Question

_LONGEST_EXPLANATION = 700


@dataclass(frozen=True)
class Resolution:
    """What becomes of one question."""

    failure: str = ""
    """Why it does not install, in sentences."""
    chain: tuple[str, ...] = ()
    """The projects that the failure is about, the nearest to the release first."""
    installed: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    """The projects that it needs from PyPI."""
    unseen: tuple[str, ...] = ()
    """Clauses that say what could not be judged."""


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    questions: dict[str, Question]

    def handle_error(self, *_: object) -> None:
        """uv hangs up on what it had asked for in advance."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        _, token, project, filename = [*unquote(self.path).split("/"), "", "", ""][:4]
        body = None
        if question := self.server.questions.get(token):
            try:
                if filename:
                    body = question.metadata(project, filename.removesuffix(".metadata"))
                else:
                    body = question.page(project)
            except Exception as error:
                question.trouble = error
        self.send_response_only(404 if body is None else 200)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        self.wfile.write(body or b"")


class Resolver(ExitStack):
    """Any thread may ask. The server starts with the first question."""

    def __init__(self, work_dir: Path | None, seconds: float = float("inf")) -> None:
        """After `seconds`, all further questions go unanswered."""
        super().__init__()
        self._work_dir, self._deadline = work_dir, time.monotonic() + seconds
        self._server: _Server | None = None
        self._starting = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def _started(self) -> _Server:
        with self._starting:
            if self._server is None:
                folder = tempfile.TemporaryDirectory(prefix="wheelmend-uv-", dir=self._work_dir)
                self._folder = str(Path(self.enter_context(folder)).resolve())
                server = self.enter_context(_Server(("127.0.0.1", 0), _Handler))
                server.questions = {}
                threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
                self.callback(server.shutdown)
                self._server = server
        return self._server

    def ask(self, question: Question) -> Resolution:
        """Trouble with uv or with the index makes it unseen, and raises no error."""
        try:
            answer = self._call_uv(question)
            while question.hide_unasked_prereleases(answer.versions):
                answer = self._call_uv(question)
        except uv.NoAnswerError as error:
            answer, question.trouble = uv.Answer({}), question.trouble or error
        if (trouble := question.trouble) is None:
            return _resolution(question, answer)
        if not isinstance(trouble, WheelmendError | uv.NoAnswerError):
            raise trouble
        cause = trouble.cause if isinstance(trouble, WheelmendError) else str(trouble)
        return Resolution(unseen=(cause.removesuffix("."),))

    def _call_uv(self, question: Question) -> uv.Answer:
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise uv.NoAnswerError("uv ran out of time")
        try:
            server = self._started()
        except OSError as error:
            raise uv.NoAnswerError(f"uv's server could not start ({error.strerror})") from None
        # Other users of this machine can't guess it, and so can't read a private index here.
        server.questions[token := secrets.token_hex(16)] = question
        try:
            return uv.resolve(
                f"{question.project}=={question.version}",
                f"http://127.0.0.1:{server.server_port}/{token}/",
                question.machine,
                self._folder,
                pre=question.version.is_prerelease,
                seconds=seconds,
            )
        finally:
            del server.questions[token]


def _resolution(question: Question, answer: uv.Answer) -> Resolution:
    gaps = question.gaps_among(list(answer.versions))
    absent, unseen, broken = (
        tuple(each.text for each in gaps if each.kind == kind)
        for kind in (Kind.ABSENT, Kind.UNSEEN, Kind.BROKEN)
    )
    if failure := question.in_plain_words(answer.failure) or "".join(f"{e}. " for e in broken):
        words = {re.sub(r"[-_.]+", "-", w) for w in re.findall(r"[a-z0-9][\w.-]*", failure.lower())}
        chain = _chain(question, words)
        shown = failure.strip()[:_LONGEST_EXPLANATION]
        shown += "…" * (len(failure.strip()) > len(shown))
        for name in sorted(question.finals_only.intersection(chain)):
            shown += f" uv falls back on a pre-release of {name}, but pip 24 does not."
        return Resolution(shown, chain)
    required = {name for names in question.requires.values() for name in names}
    installed = tuple(name for name in answer.versions if name in required)
    return Resolution(installed=installed, absent=absent, unseen=unseen)


def _chain(question: Question, words: set[str]) -> tuple[str, ...]:
    """The projects that a failure names, and those that lead to them from the release."""
    paths: dict[str, tuple[str, ...]] = {question.project: ()}
    waiting = [question.project]
    for project in waiting:  # It grows, so this goes breadth first.
        required = question.requires.get(project, ())
        # A way that the failure names comes before any other.
        for name in sorted(required, key=lambda each: each not in words):
            if name not in paths:
                paths[name] = (*paths[project], name)
                waiting.append(name)
    return tuple(dict.fromkeys(step for name in paths if name in words for step in paths[name]))
