"""Sizes past which a wheel is refused before any work is spent on it."""

from wheelmend.errors import LimitError

MIB = 1 << 20
GIB = 1 << 30

MAX_WHEEL = 64 * GIB
MAX_MEMBERS = 500_000
MAX_RECORD_LINES = 2 * MAX_MEMBERS
MAX_METADATA_FIELDS = 100_000
MAX_LINES_PATCHED = 1_000_000
MAX_DIRECTORY = 128 * MIB
MAX_MEMBER_IN_MEMORY = 128 * MIB
MAX_MEMBER_STREAMED = 8 * GIB


def require_within(limit: int, actual: int, what: str) -> None:
    """Raises LimitError, which starts with `what`, if `actual` is past the limit."""
    if actual > limit:
        raise LimitError(
            f"{what} is {actual:,}, past wheelmend's limit of {limit:,}.",
            "Check that this is the wheel you meant: real ones stay far below the limit.",
        )
