"""Which probes one store gets, and in what order."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from wheelmend.errors import AccessError, StoreError
from wheelmend.operations.doctor import bucket_probes, store_probes
from wheelmend.operations.doctor.clean_up import CleanUp, NewFolders
from wheelmend.operations.doctor.place import Place, Stopped
from wheelmend.operations.doctor.results import Results
from wheelmend.site import manage_v2
from wheelmend.site.site import Site, StoreSettings
from wheelmend.store.address import BucketAddress
from wheelmend.store.base import DeniedError, Store
from wheelmend.store.folder import Folder

_Probes = dict[str, Callable[[Place], str]]
_PASS_BY_NAME = (
    "A called workflow gets only the secrets that its caller passes by name, and gets an "
    "environment's secrets only if its input `environment` names that environment."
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


class Rehearsal:
    """The probes of one store: among its backups, and in each folder of the channels."""

    def __init__(
        self, site: Site, settings: StoreSettings, folders: list[str], stop: threading.Event
    ) -> None:
        self.settings, self.results = settings, Results(settings.name)
        self._site, self._folders, self._stop = site, folders, stop
        self.store: Store | None = None
        """Set once the store has answered."""
        self.places: list[Place] = []
        """That among the backups comes first."""
        self.written: list[Place] = []
        """The places that hold a file of doctor's."""
        self.new_folders: NewFolders | None = None

    def connect(self) -> None:
        """Sets `store` and `places`, unless the store can't be used at all."""
        is_bucket = isinstance(self.settings.address, BucketAddress)
        if not is_bucket or self.results.attempt("secrets", self._secrets):
            self.results.attempt("connection", self._connection)

    def _open(self) -> Store:
        if self.settings is self._site.settings[0]:
            return self._site.primary
        return self.settings.connect(is_mirror=True)

    def _secrets(self) -> str:
        address = self.settings.address
        assert isinstance(address, BucketAddress)
        try:
            self._open()
        except AccessError as error:
            cause, remedy = error.cause, error.remedy
            if self.settings.missing_secrets:
                cause = f"These secrets have not arrived: {', '.join(address.secrets)}."
            elif not address.credentials:
                usual = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
                if unset := [name for name in usual if not os.environ.get(name, "").strip()]:
                    cause += f" These secrets have not arrived: {', '.join(unset)}."
                    remedy = "Set them, or AWS_PROFILE. In a workflow, give the input aws-role."
            if address.credentials and os.environ.get("GITHUB_ACTIONS"):
                remedy += f" {_PASS_BY_NAME}"
            raise AccessError(cause, remedy) from None
        return f"The {address.credentials or 'AWS'} credentials have arrived."

    def _connection(self) -> str:
        store = self._open()
        places = [Place(store, folder, self._stop) for folder in self._folders]
        with suppress(DeniedError):  # The store knows the credentials. The probe "list" tells more.
            store_probes.listing(places[0])
        places.insert(0, Place(store.vault, "", self._stop))
        if isinstance(store, Folder):
            self.new_folders = NewFolders(store)
            for place in places:
                self.new_folders.expect(place)
        self.store, self.places = store, places
        return f"The store answers. Doctor probes {', '.join(each.label for each in places)}."

    def probe_places(self) -> None:
        """Probes all of the store's places at the same time."""
        for future in [detached(partial(self._probe, place)) for place in self.places]:
            future.result()
        if self.store and self.store.features.parts:
            self._probe_large_copy()

    def probe_further(self, folders: list[str]) -> None:
        """Probes folders that the site file does not name."""
        if self.store:
            for place in (Place(self.store, folder, self._stop) for folder in folders):
                self.places.append(place)
                if self.new_folders:
                    self.new_folders.expect(place)
                self._probe(place)

    def _probe(self, place: Place) -> None:
        def attempt(name: str, probe: Callable[[Place], str]) -> bool:
            place.require_running()
            return self.results.attempt(name, partial(probe, place), place.label)

        def is_allowed(name: str, require: Callable[[Place], None]) -> bool:
            try:
                require(place)
            except StoreError as error:
                return self.results.add_error(name, error, place.label)
            return True

        def skip(reason: str, *groups: _Probes) -> None:
            for name in (name for group in groups for name in group):
                self.results.skip(name, reason, place.label)

        with_files, with_uploads = self._probes_for(place)
        attempt("list", store_probes.listing)
        may_abort = True
        if place.store.features.parts:
            may_abort = is_allowed("abort", bucket_probes.require_aborting)
        if not may_abort:
            with_uploads.pop("abort")
            skip("doctor could not drop its uploads there", with_uploads)
            with_uploads = {}
        if not is_allowed("delete", store_probes.require_deleting):
            with_files.pop("delete")
            if may_abort:
                attempt("write", store_probes.write_nothing)
            else:
                with_files["write"] = store_probes.write
            skip("doctor could not delete its files there", with_files, with_uploads)
        elif not attempt("write", store_probes.write):
            skip("doctor can't write there", with_files, with_uploads)
        else:
            self.written.append(place)
            passed = {
                name for name, probe in (with_files | with_uploads).items() if attempt(name, probe)
            }
            place.can_upload = "upload" in passed

    def _probes_for(self, place: Place) -> tuple[_Probes, _Probes]:
        """Those that need only files, and those that open uploads."""
        features, is_live = place.store.features, not place.store.is_vault
        # Permissions differ from folder to folder. What the server can do does not.
        is_thorough = place in self.places[:2]
        with_files: _Probes = {"read": store_probes.read, "delete": store_probes.delete}
        with_uploads: _Probes = {"upload": store_probes.upload}
        if is_thorough:
            with_files["conditional-write"] = store_probes.conditional_write
            with_uploads["conditional-complete"] = store_probes.conditional_complete
            with_uploads["plus-in-key"] = store_probes.plus_in_key
        if not features.parts:
            return with_files | ({"access": store_probes.owner} if is_live else {}), with_uploads

        with_uploads["abort"] = bucket_probes.abort
        if features.acls_and_tags:
            with_files["versioning"] = bucket_probes.versioning
        if features.acls_and_tags and is_live:
            with_files["tags"] = bucket_probes.tags
            with_uploads["access"] = bucket_probes.access
        if is_thorough and is_live:
            with_uploads["part-checksum"] = bucket_probes.part_checksum
            if features.conditional_copy_and_delete:
                with_files["conditional-delete"] = store_probes.conditional_delete
            if features.native_sha256:
                is_primary = self.settings is self._site.settings[0]
                is_needed = is_primary and manage_v2.needs_native_checksums(self._site)
                with_files["checksum"] = partial(bucket_probes.checksum, is_needed=is_needed)
        return with_files, with_uploads

    def _probe_large_copy(self) -> None:
        # From the backups to a channel, as in a run. If either is closed, within the other.
        if usable := [place for place in self.places if place.can_upload][:2]:
            probe = partial(bucket_probes.copied_part_etag, usable[0], usable[-1])
            self.results.attempt("copied-part-etag", probe, usable[-1].label)
        else:
            self.results.skip("copied-part-etag", "no upload worked")

    def probe_reading_through(self, primary: "Rehearsal") -> None:
        """Tests whether this mirror reads through. The primary must hold doctor's files by now."""
        if not (self.store and self.store.features.parts):
            return
        if primary.store and not primary.store.features.parts:
            return
        if not any(not place.store.is_vault for place in primary.written):
            self.results.skip("reads-through", "doctor could not write to the primary")
            return
        self.results.attempt(
            "reads-through", partial(bucket_probes.reads_through, self.store, primary.written)
        )

    def clean(self, place: Place) -> None:
        """Cleans one place, and notes how that went."""
        self.results.attempt("clean-up", CleanUp(place).run, place.label)
