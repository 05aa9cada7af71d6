"""What the probes found: one result for each probe and store, over all the places tried."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from wheelmend.errors import WheelmendError
from wheelmend.operations.doctor.names import PROBE_FILE


class Status(StrEnum):
    """How a probe ended."""

    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True)
class Probe:
    """The result of one probe on one store."""

    name: str
    store: str
    status: Status
    message: str


class Concern(WheelmendError):
    """A probe found something that is worth a warning, but that a run can live with."""


@dataclass(frozen=True)
class _Outcome:
    status: Status | None
    """None if the probe was not tried."""
    place: str
    text: str
    remedy: str = ""


# In the order of the report, each with what it means if the probe fails.
_STAKES = {
    "secrets": "Without them, this store can't be probed further.",
    "connection": "No command can use this store, and it can't be probed further.",
    "list": "A run can't find wheels or records, or tell a missing file from a forbidden one.",
    "write": "A run can't store sidecars, pages or its records.",
    "read": "A run can't read wheels, pages or its records.",
    "upload": "A run can't back up, stage or restore a wheel.",
    "abort": "A run that is given up would leave its uploads open.",
    "delete": "A run can't remove a wheel, undo a reissue or prune its backups.",
    "conditional-write": "A run could overwrite someone else's page, or another job's record.",
    "conditional-complete": "A commit could overwrite a wheel that someone has just uploaded.",
    "conditional-delete": "",
    "part-checksum": "A part that is damaged on its way could go live.",
    "copied-part-etag": "A run can't stage a large wheel.",
    "plus-in-key": "A wheel with a local version, such as 1.0+cpu, can't be fixed.",
    "checksum": "The indexer crashes on a sidecar for which the store keeps no SHA-256.",
    "access": "A fixed wheel can't be given the access that the original has.",
    "tags": "A wheel that has tags can't be fixed.",
    "versioning": "",
    "reads-through": "A run can't tell which files this mirror holds.",
    "pages": "A run can't keep the links right.",
    "public-url": "A run can't check what users get.",
    "cache-lifetime": "",
    "private-backups": "",
    "purge": "Caches would serve old bytes after a commit.",
    "time": "",
    "clean-up": "",
}


class Results:
    """Collects the outcomes on one store. Any thread may call it."""

    def __init__(self, store: str) -> None:
        self._store, self._lock = store, threading.Lock()
        self._outcomes: dict[str, list[_Outcome]] = {name: [] for name in _STAKES}

    def attempt(self, name: str, probe: Callable[[], str], place: str = "") -> bool:
        """Runs a probe, which returns what it saw or raises. Returns False if it failed."""
        try:
            outcome = _Outcome(Status.OK, place, probe())
        except WheelmendError as error:
            return self.add_error(name, error, place)
        self._add(name, outcome)
        return True

    def add_error(self, name: str, error: WheelmendError, place: str = "") -> bool:
        """Returns True if it is only a warning."""
        status = Status.WARNING if isinstance(error, Concern) else Status.FAILED
        self._add(name, _Outcome(status, place, error.cause, error.remedy))
        return status == Status.WARNING

    def skip(self, name: str, reason: str, place: str = "") -> None:
        """Notes that a probe was not tried, so that it can't be taken to have passed."""
        self._add(name, _Outcome(None, place, reason))

    def _add(self, name: str, outcome: _Outcome) -> None:
        with self._lock:
            self._outcomes[name].append(outcome)

    def probes(self) -> list[Probe]:
        """One result for each probe, with the worst status that it had in any place."""
        with self._lock:
            return [self._merged(name, each) for name, each in self._outcomes.items() if each]

    def _merged(self, name: str, outcomes: list[_Outcome]) -> Probe:
        def having(status: Status | None) -> list[_Outcome]:
            return sorted((o for o in outcomes if o.status == status), key=lambda o: o.place)

        failed, warned, untried = having(Status.FAILED), having(Status.WARNING), having(None)
        status = Status.FAILED if failed else Status.WARNING if warned or untried else Status.OK
        shown = failed + warned or having(Status.OK)
        sentences = [*_causes(shown, name), _STAKES[name] if failed else ""]
        sentences += [each.remedy for each in shown]
        for reason in dict.fromkeys(each.text for each in untried):
            places = ", ".join(each.place for each in untried if each.text == reason)
            sentences.append(f"Not tried{places and ' in '}{places}, since {reason}.")
        return Probe(name, self._store, status, " ".join(filter(None, dict.fromkeys(sentences))))


def _causes(outcomes: list[_Outcome], name: str) -> list[str]:
    """Sentences that differ only in their place become one, which names all those places."""
    if name == "clean-up":  # Here the files' own names matter.
        return [each.text for each in outcomes]
    places: dict[str, list[str]] = {}
    for each in outcomes:
        where = rf"{re.escape(each.place)}(?:{PROBE_FILE.pattern}|(?=[.,]?(?:\s|$)))"
        text = re.sub(where, "\0", each.text) if each.place else each.text
        places.setdefault(text, []).append(each.place)
    return [text.replace("\0", ", ".join(dict.fromkeys(found))) for text, found in places.items()]
