"""What a bucket adds to the probes, with the requests that only they send."""

import base64
import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from botocore.exceptions import ClientError
from msgspec.structs import replace

from wheelmend.errors import AccessError, StoreError, WheelmendError
from wheelmend.progress import SILENT, Reporter
from wheelmend.store import s3_parts
from wheelmend.store.address import BucketAddress
from wheelmend.store.base import Pending, Revision, Store
from wheelmend.store.probes import names
from wheelmend.store.probes.names import FIRST
from wheelmend.store.probes.place import Place, Probes
from wheelmend.store.probes.rehearsal import Rehearsal, conditional_delete
from wheelmend.store.probes.results import Concern
from wheelmend.store.s3 import Bucket
from wheelmend.wheel.limits import MIB

_SMALLEST_PART = 5 * MIB
_PASS_BY_NAME = (
    "A called workflow gets only the secrets that its caller passes by name, and gets an "
    "environment's secrets only if its input `environment` names that environment."
)


def _md5(data: bytes) -> bytes:
    return hashlib.md5(data, usedforsecurity=False).digest()


class _Warnings(Reporter):
    def __init__(self) -> None:
        self.messages: list[str] = []

    def warn(self, message: str) -> None:
        self.messages.append(message)


class _BucketPlace(Place):
    store: Bucket

    def __init__(
        self, store: Store, folder: str, stop: threading.Event, needs_checksums: bool
    ) -> None:
        super().__init__(store, folder, stop)
        self._needs_checksums = needs_checksums

    def own_probes(self, *, is_thorough: bool) -> tuple[Probes, Probes]:
        features, is_live = self.store.features, not self.store.is_vault
        with_files: Probes = {}
        with_uploads: Probes = {"abort": self._abort}
        if features.acls_and_tags:
            with_files["versioning"] = self._versioning
        if features.acls_and_tags and is_live:
            with_files["tags"] = self._tags
            with_uploads["access"] = self._access
        if is_thorough and is_live:
            with_uploads["part-checksum"] = self._part_checksum
            if features.conditional_copy_and_delete:
                with_files["conditional-delete"] = partial(conditional_delete, self)
            if features.native_sha256:
                with_files["checksum"] = self._checksum
        return with_files, with_uploads

    def require_aborting(self) -> None:
        """Asks with an upload that does not exist, so that none is opened that has to stay."""
        try:
            self.store.discard(Pending(self.key("upload"), "none", in_vault=self.store.is_vault))
        except AccessError:
            raise
        except StoreError:
            pass  # Some servers object to the form of the id.

    def keeps_all_it_gets(self) -> bool:
        bucket = self.store
        if not bucket.features.acls_and_tags:
            return False
        # It also fails for a bucket with no such setting.
        with suppress(StoreError), bucket.explained(self.folder):
            answer = bucket.client.get_object_lock_configuration(Bucket=bucket.address.bucket)
            return "Rule" in answer["ObjectLockConfiguration"]
        return False

    def _abort(self) -> str:
        """Opens an upload, and drops it."""
        self.discard(self.prepare("upload", {}))
        return "An open upload can be dropped."

    def _part_checksum(self) -> str:
        """Sends a part with the MD5 of other bytes."""
        pending = self.prepare("parts", {})
        if self._send_part(pending, 0, self.data, _md5(b"")):
            raise StoreError(
                f"A part with a wrong Content-MD5 was accepted in {self.label}.",
                "Use a server that checks it, or run `wheelmend verify --rehash` after every run.",
            )
        return "A part with a wrong MD5 is refused."

    def _checksum(self) -> str:
        """Looks for the store's own SHA-256 of a file, where indexers read a sidecar's hash."""
        first = self.head(self.key(FIRST))
        if not (first.native_sha256 and first.sha256 == hashlib.sha256(self.data).hexdigest()):
            raise (StoreError if self._needs_checksums else Concern)(
                f"The store does not report its own SHA-256 of a file in {self.label}.",
                "If the site's indexer reads the sidecars' hashes from the store, use a server "
                "that reports them.",
            )
        return "The store keeps a sidecar's SHA-256."

    def _access(self) -> str:
        """Opens an upload with a wheel's ACL. It is never completed, so nothing becomes public."""
        warnings, model = _Warnings(), self.wheel or self.head(self.key(FIRST))
        traits = self.store.access_like(replace(model, has_tags=False), warnings)
        self.prepare("upload", traits or self.store.default_access())
        if warnings.messages:
            raise Concern(warnings.messages[0], "")
        return "ACLs can be read, and a new file can be given that of a wheel."

    def _tags(self) -> str:
        """Writes a tag, and reads it back."""
        wheel = self.wheel
        try:
            tagged = self.head(self.put("tags", self.data, Tagging="wheelmend=doctor"))
            kept = self.store.with_access_and_tags(tagged, SILENT).traits.get("Tagging")
        except StoreError as error:
            if wheel and wheel.has_tags:
                raise
            raise Concern(
                f"{error.cause} That matters only to wheels with tags.", error.remedy
            ) from None
        if kept != "wheelmend=doctor":
            raise Concern(
                f"A tag in {self.label} can't be seen, so a fixed wheel would lose its tags.",
                "If wheels have tags, grant s3:GetObjectTagging.",
            )
        return "Tags can be written and read."

    def _versioning(self) -> str:
        """Tells whether the bucket keeps what is deleted."""
        if self._is_versioned(self.key(FIRST)):
            raise Concern(
                f"Old versions are kept in {self.label}: prune frees no space, and of two uploads "
                "to one key the one that began last wins.",
                "Let a lifecycle rule expire old versions, and do not upload a wheel while it is "
                "being fixed.",
            )
        return "The bucket keeps no old versions."

    def copied_part_etag(self, source: Place) -> str:
        """Puts a file together as staging does: from a range of a backup, and a sent part."""
        bucket, data = self.store, os.urandom(_SMALLEST_PART + 2)
        donor = source.head(source.put("large", data))
        pending = self.prepare("parts", {})
        copied = s3_parts.copy_part(bucket, pending, 0, donor, range(1, len(data) - 1))
        sent = self._send_part(pending, 1, self.data, _md5(self.data))
        self.publish(replace(pending, part_etags=(copied, sent or "")), None)
        whole = self.head(pending.key)
        seam = bucket.open(whole).read(_SMALLEST_PART - 8, whole.size)
        if seam != data[-9:-1] + self.data:
            raise StoreError(
                f"A file that was put together from parts in {self.label} has other bytes.",
                "Use a server that copies ranges.",
            )
        if copied.strip('"') != _md5(data[1:-1]).hex():
            raise Concern(
                f"The ETag of a part that was copied in {self.label} is not its MD5, as with KMS "
                "encryption. A run will upload each wheel whole.",
                "Allow for the time and the traffic.",
            )
        return "A copied part's ETag is its MD5, so unchanged parts need no upload."

    def _fill(self, pending: Pending, source: Revision) -> Pending:
        # Not by the store's pool of threads: if that stalled, the process could not end.
        etag = s3_parts.copy_part(self.store, pending, 0, source, range(source.size))
        return replace(pending, part_etags=(etag,))

    def _send_part(self, pending: Pending, index: int, body: bytes, md5: bytes) -> str | None:
        """The part's ETag, or None if the store says that `md5` is not that of the body."""
        with self.store.explained(pending.key):
            try:
                return self.store.client.upload_part(
                    **self.store.upload(pending),
                    PartNumber=index + 1,
                    Body=body,
                    ContentMD5=base64.b64encode(md5).decode(),
                )["ETag"]
            except ClientError as error:
                if error.response.get("Error", {}).get("Code") in ("BadDigest", "InvalidDigest"):
                    return None
                raise

    def _is_versioned(self, key: str) -> bool:
        """A file tells that without a further permission."""
        with self.store.explained(key):
            answer = self.store.client.head_object(**self.store.object(key))
        return answer.get("VersionId", "null") != "null"

    def _uploads(self) -> Iterator[Pending]:
        for stem in self._stems:
            for purpose in names.UPLOADED:  # MinIO finds none by a shorter prefix than its key.
                key = self.folder + names.file_name(stem, purpose)
                try:
                    yield from self._uploads_on(key)
                except WheelmendError as error:
                    if stem != self.stem:  # Our own are known without a listing.
                        self._left.append(f"any open upload on {self.store.url(key)}")
                        self._error = self._error or error
                    break

    def _uploads_on(self, key: str) -> list[Pending]:
        bucket, named = self.store, self.store.object(key)
        with bucket.explained(key):
            answer = bucket.client.list_multipart_uploads(
                Bucket=named["Bucket"], Prefix=named["Key"]
            )
        uploads = answer.get("Uploads", [])
        return [Pending(key, each["UploadId"], in_vault=bucket.is_vault) for each in uploads]

    def _delete(self, key: str, listed: Revision | None) -> None:
        if file := listed or self.store.head_as_served(key):
            self.store.delete(file)

    def _remove(self, files: dict[str, Revision | None]) -> None:
        keeps_versions = self._keeps_versions(files)  # Only a file that is still there tells.
        super()._remove(files)
        if keeps_versions:
            self._delete_versions()

    def _keeps_versions(self, keys: Iterable[str]) -> bool:
        for key in keys if self.store.features.acls_and_tags else ():
            with suppress(WheelmendError):
                return self._is_versioned(key)
        return False

    def _versions(self, prefix: str) -> list[tuple[str, str]]:
        """The key and the id of each version, and of each mark that a deletion left."""
        bucket, root = self.store, self.store.address.prefix
        pages = bucket.client.get_paginator("list_object_versions").paginate(
            Bucket=bucket.address.bucket, Prefix=root + prefix
        )
        with bucket.explained(prefix):
            return [
                (each["Key"].removeprefix(root), each["VersionId"])
                for page in pages
                for each in (*page.get("Versions", []), *page.get("DeleteMarkers", []))
            ]

    def _delete_versions(self) -> None:
        bucket, start = self.store, self.folder + names.START
        try:
            for key, version in self._versions(start):
                if self._key_may_go(key):
                    with bucket.explained(key):
                        bucket.client.delete_object(**bucket.object(key), VersionId=version)
        except WheelmendError as error:
            raise Concern(
                f"Doctor's files are deleted, but the bucket keeps their old versions under "
                f"{bucket.url(start)}. {error.cause}",
                "Grant s3:ListBucketVersions, and s3:DeleteObjectVersion on those keys, and the "
                "next doctor removes them.",
            ) from None


class BucketRehearsal(Rehearsal):
    """The probes of a bucket, which needs secrets, copies ranges and may read through."""

    places: Sequence[_BucketPlace]

    def __init__(
        self, address: BucketAddress, stop: threading.Event, needs_checksums: bool
    ) -> None:
        super().__init__(address.name, stop)
        self._address, self._needs_checksums = address, needs_checksums

    def _place(self, store: Store, folder: str) -> Place:
        return _BucketPlace(store, folder, self._stop, self._needs_checksums)

    def connect(self, open_store: Callable[[], Store], folders: list[str]) -> None:
        if self.results.attempt("secrets", partial(self._secrets, open_store)):
            super().connect(open_store, folders)

    def _secrets(self, open_store: Callable[[], Store]) -> str:
        address = self._address
        try:
            open_store()
        except AccessError as error:
            cause, remedy = error.cause, error.remedy
            if address.lacks_all_secrets:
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

    def probe_places(self) -> None:
        super().probe_places()
        # From the backups to a channel, as in a run. If either is closed, within the other.
        if usable := [place for place in self.places if place.can_upload][:2]:
            probe = partial(usable[-1].copied_part_etag, usable[0])
            self.results.attempt("copied-part-etag", probe, usable[-1].label)
        elif self.places:
            self.results.skip("copied-part-etag", "no upload worked")

    def probe_reading_through(self, primary: Rehearsal) -> None:
        sources = [place for place in primary.places if isinstance(place, _BucketPlace)]
        if not self.places or (primary.places and not sources):  # It can't read from a folder.
            return
        written = [place for place in sources if place.can_write]
        if all(place.store.is_vault for place in written):
            self.results.skip("reads-through", "doctor could not write to the primary")
        else:
            probe = partial(_reads_through, self.places[1].store, written)
            self.results.attempt("reads-through", probe)


def _reads_through(mirror: Bucket, written: list[_BucketPlace]) -> str:
    """Asks the mirror for files that only the primary has. A HEAD copies nothing in."""
    answered = {place.store.is_vault for place in written if _answers(mirror, place)}
    if True in answered:
        raise Concern(
            f"{mirror.name.upper()} reads through to the primary, which a run copes with. But it "
            "also answers for the backups and run records, so its public host may serve them.",
            "Keep the backups in a bucket that the mirror can't read: set --backup-bucket, or "
            '"backups" in the site file.',
        )
    if answered:
        return "It reads through to the primary, but not to the backups. A run copes with that."
    return "It answers only with the files that it holds."


def _answers(mirror: Bucket, place: _BucketPlace) -> bool:
    key = place.store.object(place.key(FIRST))["Key"]
    if place.store.is_vault and not key.startswith(mirror.address.prefix):
        return False
    key = key.removeprefix(mirror.address.prefix) if place.store.is_vault else place.key(FIRST)
    with suppress(AccessError):  # The probe "read" tells of that.
        return mirror.head_as_served(key) is not None
    return False
