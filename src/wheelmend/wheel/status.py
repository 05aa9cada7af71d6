"""What a command did to a wheel, or would do."""

from enum import StrEnum


class Status(StrEnum):
    """The `status` of a wheel in a report."""

    FIXED = "fixed"
    WOULD_FIX = "would-fix"
    ALREADY_FIXED = "already-fixed"
    NOT_APPLICABLE = "not-applicable"
