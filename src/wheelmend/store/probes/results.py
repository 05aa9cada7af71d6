"""What the probes of one store found, place by place."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from wheelmend.errors import WheelmendError


class Status(StrEnum):
    """How a probe ended."""

    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


class Concern(WheelmendError):
    """A probe found something that is worth a warning, but that a run can live with."""


@dataclass(frozen=True)
class Outcome:
    """How one probe ended in one place."""

    name: str
    status: Status | None
    """None if the probe was not tried."""
    place: str
    text: str
    remedy: str = ""


class Results:
    """Collects the outcomes on one store. Any thread may call it."""

    def __init__(self, store: str) -> None:
        self.store = store
        self.outcomes: list[Outcome] = []

    def attempt(self, name: str, probe: Callable[[], str], place: str = "") -> bool:
        """Runs a probe, which returns what it saw or raises. Returns False if it failed."""
        try:
            self.outcomes.append(Outcome(name, Status.OK, place, probe()))
        except WheelmendError as error:
            return self.add_error(name, error, place)
        return True

    def add_error(self, name: str, error: WheelmendError, place: str = "") -> bool:
        """Returns True if it is only a warning."""
        status = Status.WARNING if isinstance(error, Concern) else Status.FAILED
        self.outcomes.append(Outcome(name, status, place, error.cause, error.remedy))
        return status == Status.WARNING

    def skip(self, name: str, reason: str, place: str = "") -> None:
        """Notes that a probe was not tried, so that it can't be taken to have passed."""
        self.outcomes.append(Outcome(name, None, place, reason))
