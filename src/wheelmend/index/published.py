"""Holds a wheel's bytes to the hash that the site publishes for it."""

from collections.abc import Iterable

from wheelmend.errors import VerificationError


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
