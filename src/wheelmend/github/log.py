"""The step's log, where no text may turn into a workflow command and no secret may show."""

import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from actions_toolkit import core

from wheelmend.cli.terminal import LineReporter
from wheelmend.cli.view import Annotation, printable

# A site file chooses what the names of its stores' variables start with.
_SECRET_VARIABLE = re.compile(
    r"\w+_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|API_TOKEN)|(?!AWS_)\w+_ACCOUNT_ID"
    r"|GITHUB_TOKEN|GH_TOKEN|INPUT_GITHUB-TOKEN"
)
# A placeholder such as "test" would otherwise blank out half of the report.
_SHORTEST_SECRET = 8
_ANNOTATIONS_A_SEVERITY = 10
_ANNOTATORS = {"error": core.error, "warning": core.warning, "note": core.notice}


def _secrets() -> list[str]:
    names = filter(_SECRET_VARIABLE.fullmatch, os.environ)
    words = {word for name in names for word in os.environ[name].split()}
    return sorted((word for word in words if len(word) >= _SHORTEST_SECRET), key=len, reverse=True)


def mask_secrets() -> None:
    """Tells the runner to hide each secret in the log."""
    # Only a runner swallows the command. In any other log it would print the secret.
    if os.environ.get("GITHUB_ACTIONS") == "true":
        for secret in _secrets():
            core.set_secret(secret)


def redacted(text: str) -> str:
    """Replaces each secret with ***, for comments and files, which the runner does not mask."""
    for secret in _secrets():
        text = text.replace(secret, "***")
    return text


def _inert(text: str) -> str:
    """Defuses workflow commands. The runner obeys `::` at a line's start, and `##[` anywhere."""
    text = printable(redacted(text)).replace("##[", r"##\[")
    return re.sub(r"(?m)^([ \t]*)::", r"\1\\::", text)


class InertStream(io.StringIO):
    """Stands in for standard error, so that a warning or a crash can't act as a command."""

    def write(self, text: str) -> int:
        print(_inert(text), end="")
        return len(text)


class ActionLog(LineReporter):
    """Reports to the step's log."""

    def note(self, message: str) -> None:
        with self._lock:
            core.info(_inert(message))

    def _show_warning(self, message: str) -> None:
        core.warning(_inert(message), title="wheelmend")

    @contextmanager
    def group(self, title: str) -> Iterator[None]:
        core.start_group(_inert(title))
        try:
            yield
        finally:
            core.end_group()  # type: ignore[no-untyped-call]

    def annotate(self, annotations: Iterable[Annotation]) -> None:
        """Raises the first ten annotations of each severity, which is all that GitHub shows."""
        shown: Counter[str] = Counter()
        for each in annotations:
            shown[each.severity] += 1
            if shown[each.severity] <= _ANNOTATIONS_A_SEVERITY:
                _ANNOTATORS[each.severity](_inert(each.message), title=_inert(each.title))
