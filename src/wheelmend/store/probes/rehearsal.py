"""The probes that every store gets, and their order. Each kind of store adds its own."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from wheelmend.errors import AccessError, ConflictError, StoreError
from wheelmend.store.base import DeniedError, MissingError, Pending, Revision, Store
from wheelmend.store.probes.names import FIRST
from wheelmend.store.probes.place import Place, Probes, Stopped
from wheelmend.store.probes.results import Concern, Results
from wheelmend.store.traits import CHECKSUM_KEY, Traits

_WRONG_ETAG = f'"{"0" * 32}"'
_USE_ANOTHER = (
    "Use a server that honours If-Match and If-None-Match, or make sure that only one program "
    "writes at once."
)


def detached(work: Callable[[], object]) -> "Future[object]":
    """Runs on a thread that the process never waits for, since a store may not answer."""
    future = Future[object]()

    def run() -> None:
        try:
            future.set_result(work())
        except Stopped:
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Rehearsal(ABC):
    """The probes of one store: among its backups, and in each folder that it is given."""

    def __init__(self, name: str, stop: threading.Event) -> None:
        self.results, self._stop = Results(name), stop
        self.places: Sequence[Place] = ()
        """That among the backups comes first. Empty until the store has answered."""

    @abstractmethod
    def _place(self, store: Store, folder: str) -> Place:
        """A place of this kind, in the store or in its vault."""

    def connect(self, open_store: Callable[[], Store], folders: list[str]) -> None:
        """Sets `places`, unless the store can't be used at all."""
        self.results.attempt("connection", lambda: self._connection(open_store(), folders))

    def _connection(self, store: Store, folders: list[str]) -> str:
        live = [self._place(store, folder) for folder in folders]
        with suppress(DeniedError):  # The store knows the credentials. The probe "list" tells more.
            _listing(live[0])
        self.places = [self._place(store.vault, ""), *live]
        return f"The store answers. Doctor probes {', '.join(each.label for each in self.places)}."

    def probe_places(self) -> None:
        """Probes all of the store's places at the same time."""
        for future in [detached(partial(self._probe, place)) for place in self.places]:
            future.result()

    def probe_further(self, folders: list[str]) -> None:
        """Probes folders that were not known at the start."""
        for folder in folders if self.places else ():
            place = self._place(self.places[1].store, folder)
            self.places = [*self.places, place]
            self._probe(place)

    def probe_reading_through(self, primary: "Rehearsal") -> None:  # noqa: B027 - few kinds can
        """Tests whether this mirror reads through. The primary must hold doctor's files by now."""

    def clean(self, place: Place) -> None:
        """Cleans one place, and notes how that went."""
        self.results.attempt("clean-up", place.clean, place.label)

    def finish(self) -> None:  # noqa: B027 - most kinds have nothing of the sort
        """After the places are cleaned: removes what they shared. It never waits for a server."""

    def _probe(self, place: Place) -> None:
        def attempt(name: str, probe: Callable[[], str]) -> bool:
            place.require_running()
            return self.results.attempt(name, probe, place.label)

        def is_allowed(name: str, require: Callable[[], None]) -> bool:
            try:
                require()
            except StoreError as error:
                return self.results.add_error(name, error, place.label)
            return True

        def skip(reason: str, *groups: Probes) -> None:
            for name in (name for group in groups for name in group):
                self.results.skip(name, reason, place.label)

        with_files, with_uploads = self._probes_for(place)
        attempt("list", partial(_listing, place))
        may_abort = is_allowed("abort", place.require_aborting)
        if not may_abort:
            with_uploads.pop("abort")
            skip("doctor could not drop its uploads there", with_uploads)
            with_uploads = {}
        if is_locked := place.keeps_all_it_gets():
            self.results.add_error("object-lock", _retains(place), place.label)
        if is_locked or not is_allowed("delete", partial(_require_deleting, place)):
            with_files = {n: its for n, its in with_files.items() if is_locked or n != "delete"}
            if may_abort:
                attempt("write", partial(_write_nothing, place))
            else:
                with_files["write"] = partial(_write, place)
            skip("doctor could not delete its files there", with_files, with_uploads)
        elif not attempt("write", partial(_write, place)):
            skip("doctor can't write there", with_files, with_uploads)
        else:
            place.can_write = True
            passed = {
                name for name, probe in (with_files | with_uploads).items() if attempt(name, probe)
            }
            place.can_upload = "upload" in passed

    def _probes_for(self, place: Place) -> tuple[Probes, Probes]:
        """Those that need only files, and those that open uploads."""
        # Permissions differ from folder to folder. What the server can do does not.
        is_thorough = place in self.places[:2]
        with_files: Probes = {"read": partial(_read, place), "delete": partial(_delete, place)}
        with_uploads: Probes = {"upload": partial(_upload, place)}
        if is_thorough:
            with_files["conditional-write"] = partial(_conditional_write, place)
            with_uploads["conditional-complete"] = partial(_conditional_complete, place)
            with_uploads["plus-in-key"] = partial(_plus_in_key, place)
        more_files, more_uploads = place.own_probes(is_thorough=is_thorough)
        return with_files | more_files, with_uploads | more_uploads


def _retains(place: Place) -> Concern:
    return Concern(
        f"A default retention keeps every version of every file in {place.label}, so doctor "
        "writes none. A run's backups, records and pages will be kept in the same way.",
        "To rehearse in full, run doctor on a bucket with the same settings and no retention.",
    )


def _listing(place: Place) -> str:
    """Lists the place."""
    place.sample  # noqa: B018 - it sends the request
    return "Files can be listed."


def _require_deleting(place: Place) -> None:
    """Asks with a file that does not exist, so that nothing is written that would have to stay."""
    place.require_running()
    with suppress(ConflictError):
        place.store.delete(
            Revision(place.key("absent"), 0, _WRONG_ETAG, in_vault=place.store.is_vault)
        )


def _write(place: Place) -> str:
    """Writes the file that the other probes read and copy."""
    place.put(FIRST, place.data)
    return "Files can be written."


def _write_nothing(place: Place) -> str:
    """Tests the permission to write by opening an upload and dropping it.

    It is for a place where a file could not be deleted again.
    """
    place.discard(place.prepare("upload", {}))
    return "Files can be written."


def _read(place: Place) -> str:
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


def _upload(place: Place) -> str:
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


def _delete(place: Place) -> str:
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


def _conditional_write(place: Place) -> str:
    """Writes over a file with two wrong conditions, then with the right one."""
    _conditions(place, "write", lambda replacing: place.put("write", place.data, replacing))
    return "A write with a wrong condition is refused."


def _conditional_complete(place: Place) -> str:
    """Does what `_conditional_write` does, for pending files.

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


def _plus_in_key(place: Place) -> str:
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
