"""Every failure that a user can meet, with its cause, its remedy and its exit status."""

import errno
from collections.abc import Iterable
from enum import IntEnum


class ExitStatus(IntEnum):
    """The exit statuses of the command line. Scripts rely on these numbers."""

    OK = 0
    FAILED = 1
    USAGE = 2
    NO_MATCH = 3
    FINDINGS = 4
    CONFLICT = 5
    VERIFICATION = 6
    BAD_WHEEL = 7
    STORE = 8
    INTERRUPTED = 130


class WheelmendError(Exception):
    """A failure that is shown without a traceback: what went wrong, and what to do."""

    exit_status = ExitStatus.FAILED

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


class UsageError(WheelmendError):
    """A flag, an input or a configuration file is wrong."""

    exit_status = ExitStatus.USAGE


class RecipeError(UsageError):
    """The recipe itself is wrong."""


class FixError(WheelmendError):
    """The recipe is well formed, but can't be applied to this wheel."""


class NoMatchError(WheelmendError):
    """No wheel or file matches what was asked for."""

    exit_status = ExitStatus.NO_MATCH


class FindingsError(WheelmendError):
    """An audit ran to its end, and found errors."""

    exit_status = ExitStatus.FINDINGS


class ConflictError(WheelmendError):
    """Going on would overwrite someone else's change."""

    exit_status = ExitStatus.CONFLICT


class VerificationError(WheelmendError):
    """A hash, a sidecar or an index page is not what it should be."""

    exit_status = ExitStatus.VERIFICATION


class BadWheelError(WheelmendError):
    """A wheel is damaged, or is not a valid wheel."""

    exit_status = ExitStatus.BAD_WHEEL


class LimitError(BadWheelError):
    """The input is past a limit stated in wheelmend.wheel.limits."""


class StoreError(WheelmendError):
    """A store or a server failed, or refused a request."""

    exit_status = ExitStatus.STORE


class AccessError(StoreError):
    """Credentials are missing, wrong, expired or too weak."""


class InterruptError(WheelmendError):
    """A signal stopped the command."""

    exit_status = ExitStatus.INTERRUPTED

    def __init__(self) -> None:
        super().__init__("Interrupted.", "Run the same command again to finish the job.")


def from_os_error(error: OSError) -> WheelmendError:
    """Turns an operating system's error into one with a cause and a remedy."""
    where = f": {error.filename}" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return WheelmendError(
            f"The disk is full ({error.strerror}){where}.",
            "Free some space, or point --output-dir and --work-dir at a larger disk.",
        )
    return WheelmendError(
        f"{error.strerror or error}{where}.", "Check the path and its permissions."
    )


def hash_mismatch(label: str, published: str, actual: str) -> VerificationError:
    """The error for a wheel whose bytes do not have the published hash."""
    return VerificationError(
        f"Hash mismatch: {label} has SHA-256 {actual}, but the published one is {published}.",
        "It was left as it is. If `wheelmend audit` finds these bytes sound and they are the "
        f"right ones, run `wheelmend repackage` with --accept-sha256 {actual}.",
    )


def require_published_hash(
    label: str, published: str | None, actual: str, accepted: Iterable[str]
) -> None:
    """Raises VerificationError unless the hashes agree, or the user has accepted the actual one."""
    if published is not None and published != actual and actual not in accepted:
        raise hash_mismatch(label, published, actual)


def wrong_download(where: str, stated: str, actual: str) -> VerificationError:
    """The error for a file that is not what its source said."""
    return VerificationError(
        f"Hash mismatch: {where} hashes to {actual}, and not to {stated}.",
        "Nothing went live. Find out why the file has changed, then run the command again.",
    )
