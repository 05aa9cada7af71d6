"""What the commands return. Terminal, JSON and job summary are renderings of these."""

from dataclasses import dataclass, field

from wheelmend.index.layout import Place
from wheelmend.wheel.status import Status


@dataclass(frozen=True)
class WheelResult:
    place: Place
    status: Status | None
    """None where no recipe was consulted, as in a plain `verify`."""
    changes: tuple[str, ...] = ()
    reason: str = ""
    old_sha256: str | None = None
    sha256: str | None = None
    """None until the new wheel has been hashed."""
    renamed_from: str | None = None
    output: str | None = None
    stores: dict[str, str] = field(default_factory=dict)
    """The wheel's state in each store."""
    needs_staging: bool = False


@dataclass(frozen=True)
class Mismatch:
    where: str
    problem: str


@dataclass(frozen=True)
class Verification:
    checked: tuple[str, ...]
    mismatches: tuple[Mismatch, ...]
    purge: tuple[str, ...]
    """The public URLs that still serve something old."""


@dataclass(frozen=True)
class Report:
    wheels: tuple[WheelResult, ...]
    run_id: str | None = None
    state: str | None = None
    refreshed: tuple[str, ...] = ()
    """The sidecars and pages that were written."""
    verification: Verification | None = None
    can_undo: bool = False
