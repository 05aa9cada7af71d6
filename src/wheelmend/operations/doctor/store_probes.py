"""The probes that every kind of store gets. Each returns what it saw, or raises an error."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from wheelmend.errors import AccessError, ConflictError, StoreError
from wheelmend.operations.doctor.names import FIRST
from wheelmend.operations.doctor.place import Place
from wheelmend.operations.doctor.results import Concern
from wheelmend.store.base import MissingError, Pending, Revision
from wheelmend.store.traits import CHECKSUM_KEY, Traits

_WRONG_ETAG = f'"{"0" * 32}"'
_USE_ANOTHER = (
    "Use a server that honours If-Match and If-None-Match, or make sure that only one program "
    "writes at once."
)


def listing(place: Place) -> str:
    """Lists the place."""
    place.sample  # noqa: B018 - it sends the request
    return "Files can be listed."


def require_deleting(place: Place) -> None:
    """Asks with a file that does not exist, so that nothing is written that would have to stay."""
    place.require_running()
    with suppress(ConflictError):
        place.store.delete(
            Revision(place.key("absent"), 0, _WRONG_ETAG, in_vault=place.store.is_vault)
        )


def write(place: Place) -> str:
    """Writes the file that the other probes read and copy."""
    place.put(FIRST, place.data)
    return "Files can be written."


def write_nothing(place: Place) -> str:
    """Tests the permission to write by opening an upload and dropping it.

    It is for a place where a file could not be deleted again.
    """
    place.discard(place.prepare("upload", {}))
    return "Files can be written."


def read(place: Place) -> str:
    """Reads a range of doctor's file, and the end of a real wheel."""
    if place.store.open(place.head(place.key(FIRST))).read(8, 24) != place.data[8:24]:
        raise StoreError(
            f"A range of a file in {place.label} came back with other bytes than were written.",
            "Check any proxy or cache between wheelmend and the store.",
        )
    if (wheel := place.wheel) and wheel.size:  # It may have another owner, or another key.
        place.store.open(wheel).read(wheel.size - 1, wheel.size)
    return "Files can be read, by range too."


def _copy_of_first(place: Place, purpose: str, traits: Traits) -> Pending:
    return place.copy(purpose, place.head(place.key(FIRST)), traits)


def upload(place: Place) -> str:
    """Copies a file by way of a pending one, as a backup, a commit and a rollback do."""
    store = place.store
    metadata = {"Metadata": {CHECKSUM_KEY: "0" * 64}} if store.features.parts else {}
    pending = _copy_of_first(place, "upload", metadata)
    # A commit asks this only of wheels.
    if not (store.is_vault or store.is_ready(pending)):
        raise StoreError(
            f"An upload in {place.label} was gone as soon as it was filled.",
            "Use a server that keeps open uploads, and lists their parts.",
        )
    place.publish(pending, None)
    copy = place.head(pending.key)
    if store.open(copy).read(0, copy.size) != place.data:
        raise StoreError(f"A copy in {place.label} has other bytes.", "Check the store.")
    if metadata and copy.traits["Metadata"].get(CHECKSUM_KEY) != "0" * 64:
        raise StoreError(
            f"An upload in {place.label} lost its metadata, which holds a wheel's checksum.",
            "Use a server that keeps user metadata.",
        )
    return "A file can be copied to a pending one, and that can be made live."


def delete(place: Place) -> str:
    """Deletes a file, and looks for it."""
    key = place.put("delete", place.data)
    place.store.delete(place.head(key))
    if place.store.head_as_served(key):
        raise StoreError(
            f"A file in {place.label} is still there after it was deleted.", "Check the store."
        )
    place.written.discard(key)
    return "Files can be deleted."


def _is_refused(request: Callable[[], object]) -> bool:
    try:
        request()
    except (ConflictError, MissingError):
        return True
    return False


def _conditions(place: Place, purpose: str, write: Callable[[Revision | None], object]) -> None:
    key = place.put(purpose, os.urandom(len(place.data)))
    there = place.head(key)
    wrong = {"If-Match": replace(there, etag=_WRONG_ETAG), "If-None-Match": None}
    for header, replacing in wrong.items():
        if not _is_refused(partial(write, replacing)) or place.head(key).etag != there.etag:
            raise StoreError(
                f"A file in {place.label} was replaced although its {header} did not hold.",
                _USE_ANOTHER,
            )
    if _is_refused(lambda: write(there)) or place.head(key).etag == there.etag:
        raise StoreError(
            f"A file in {place.label} was not replaced although its If-Match held.", _USE_ANOTHER
        )


def conditional_write(place: Place) -> str:
    """Writes over a file with two wrong conditions, then with the right one."""
    _conditions(place, "write", lambda replacing: place.put("write", place.data, replacing))
    return "A write with a wrong condition is refused."


def conditional_complete(place: Place) -> str:
    """Does what `conditional_write` does, for pending files.

    R2 drops one whose condition fails, so each try has its own.
    """
    _conditions(
        place,
        "complete",
        lambda replacing: place.publish(_copy_of_first(place, "complete", {}), replacing),
    )
    return "A pending file with a wrong condition does not go live."


def conditional_delete(place: Place) -> str:
    """Deletes a file with a wrong condition."""
    there = place.head(place.put("keep", place.data))
    if not _is_refused(lambda: place.store.delete(replace(there, etag=_WRONG_ETAG))):
        raise Concern(
            f"A file in {place.label} was deleted although its If-Match did not hold.",
            "Make sure that no one uploads a wheel while it is being removed.",
        )
    return "A deletion with a wrong condition is refused."


def plus_in_key(place: Place) -> str:
    """Writes, lists and copies a file with a plus sign in its key."""
    store, key = place.store, place.put("1+1", place.data)
    with suppress(AccessError):  # The probe "list" tells of that.
        if key not in store.listing(place.folder + place.stem).files:
            raise StoreError(
                f"A key with + in {place.label} is listed under another name.",
                "Check that nothing between wheelmend and the store turns + into a space.",
            )
    place.copy("1+1", place.head(key), {})
    return "A key with + can be written, listed and copied."


def owner(place: Place) -> str:
    """Gives a file in a folder the owner and the group of a wheel."""
    if not (wheel := place.wheel):
        return f"No owner was tried in {place.label}, where there is no wheel to take one from."
    wanted = {name: wheel.traits[name] for name in ("Owner", "Group")}
    if not wanted.items() <= place.head(place.put("owner", b"", None, **wanted)).traits.items():
        raise Concern(
            f"A file in {place.label} could not be given the owner and the group of the wheels.",
            "Run wheelmend as their owner, or make sure that the web server can read them anyway.",
        )
    return "A new file can be given the owner and the group of the wheels."
