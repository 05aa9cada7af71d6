"""What the commands return. Terminal, JSON and job summary are renderings of these."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from wheelmend.site.channel import Location
from wheelmend.wheel.status import Status

if TYPE_CHECKING:
    from wheelmend.index.purge import Purge
    from wheelmend.index.verify import Verification


@dataclass(frozen=True)
class WheelResult:
    """What became of one wheel, or would."""

    location: Location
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
    size: int | None = None
    """In bytes. Until a changed wheel is staged, that of the wheel it starts from."""
    diffs: tuple[tuple[str, str], ...] = ()
    """In a plan or a dry run: the path and unified diff of each text member that changes."""
    source_variant: str | None = None
    """For a wheel that is renamed for an output folder: the variant that it was taken from."""


@dataclass(frozen=True)
class Report:
    """The result of a command that works on published wheels."""

    wheels: tuple[WheelResult, ...]
    run_id: str | None = None
    state: str | None = None
    refreshed: tuple[str, ...] = ()
    """The sidecars and pages that were written."""
    verification: "Verification | None" = None
    can_undo: bool = False
    operation: str = ""
    """The name of the run's operation."""
    purge: "Purge | None" = None
    unseen: tuple[str, ...] = ()
    """What a plan could not take into account, in sentences."""

    @property
    def has_failures(self) -> bool:
        """Whether a purge or the verification failed, so that the command will be run again."""
        purge, verification = self.purge, self.verification
        return bool((purge and purge.failures) or (verification and verification.mismatches))
