"""Turns records into JSON and back."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from wheelmend.errors import StoreError, UsageError
from wheelmend.transaction import format1, format2
from wheelmend.transaction.records import FORMAT, PendingNote, Receipt, Run

Record = TypeVar("Record", Run, Receipt, PendingNote)


class RecordError(StoreError):
    """A record is damaged, or of a later format."""


def unreadable(where: str, detail: str) -> RecordError:
    """The error for a record that is damaged."""
    return RecordError(
        f"{where} is not a readable record ({detail}).",
        "Restore it from the store's version history or another copy, if there is one; "
        "docs/publishing.md has the layout.",
    )


class _Versioned(msgspec.Struct):
    format: int


def encode(record: Run | Receipt | PendingNote) -> bytes:
    """Turns a record into JSON, with the number of the current format."""
    document = {"format": FORMAT, **msgspec.to_builtins(record)}
    return msgspec.json.format(msgspec.json.encode(document), indent=1)


def decode(
    cls: type[Record],
    data: bytes,
    where: str,
    folders_in: Callable[[str], list[str]] = lambda _: [],
) -> Record:
    """Reads a record of any format.

    `folders_in` lists the primary's folders, which some runs of format 1 need.
    """
    try:
        version = msgspec.json.decode(data, type=_Versioned).format
        if version > FORMAT:
            raise RecordError(
                f"{where} has format {version}; this wheelmend reads up to {FORMAT}.",
                "Upgrade wheelmend.",
            )
        if version < 2:
            return format1.upgrade(cls, data, folders_in)
        if version == 2:
            return format2.upgrade(cls, data)
        return msgspec.json.decode(data, type=cls)
    except (msgspec.MsgspecError, ValueError, RecursionError, UsageError) as error:
        raise unreadable(where, str(error)[:200]) from None
