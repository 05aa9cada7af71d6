"""The probes that only a bucket gets. Each returns what it saw, or raises an error."""

import hashlib
import os
from contextlib import suppress

from msgspec.structs import replace

from wheelmend.errors import AccessError, StoreError
from wheelmend.operations.doctor.names import FIRST
from wheelmend.operations.doctor.place import Place
from wheelmend.operations.doctor.results import Concern
from wheelmend.progress import SILENT, Reporter
from wheelmend.store import s3_inspection, s3_parts
from wheelmend.store.base import Pending, Store
from wheelmend.store.s3 import Bucket
from wheelmend.wheel.limits import MIB

_SMALLEST_PART = 5 * MIB


def bucket_of(store: Store) -> Bucket:
    """The store, which must be a bucket."""
    assert isinstance(store, Bucket)
    return store


def _md5(data: bytes) -> bytes:
    return hashlib.md5(data, usedforsecurity=False).digest()


def require_aborting(place: Place) -> None:
    """Asks with an upload that does not exist, so that none is opened that would have to stay."""
    try:
        place.store.discard(Pending(place.key("upload"), "none", in_vault=place.store.is_vault))
    except AccessError:
        raise
    except StoreError:
        pass  # Some servers object to the form of the id.


def abort(place: Place) -> str:
    """Opens an upload, and drops it."""
    place.discard(place.prepare("upload", {}))
    return "An open upload can be dropped."


def part_checksum(place: Place) -> str:
    """Sends a part with the MD5 of other bytes."""
    pending = place.prepare("parts", {})
    if s3_inspection.send_part(bucket_of(place.store), pending, 0, place.data, _md5(b"")):
        raise StoreError(
            f"A part with a wrong Content-MD5 was accepted in {place.label}.",
            "Use a server that checks it, or run `wheelmend verify --rehash` after every run.",
        )
    return "A part with a wrong MD5 is refused."


def copied_part_etag(source: Place, target: Place) -> str:
    """Puts a file together as staging does: from a range of a backup, and a part that is sent."""
    bucket, data = bucket_of(target.store), os.urandom(_SMALLEST_PART + 2)
    donor = source.head(source.put("large", data))
    pending = target.prepare("parts", {})
    copied = s3_parts.copy_part(bucket, pending, 0, donor, range(1, len(data) - 1))
    sent = s3_inspection.send_part(bucket, pending, 1, target.data, _md5(target.data))
    target.publish(replace(pending, part_etags=(copied, sent or "")), None)
    whole = target.head(pending.key)
    seam = bucket.open(whole).read(_SMALLEST_PART - 8, whole.size)
    if seam != data[-9:-1] + target.data:
        raise StoreError(
            f"A file that was put together from parts in {target.label} has other bytes.",
            "Use a server that copies ranges.",
        )
    if copied.strip('"') != _md5(data[1:-1]).hex():
        raise Concern(
            f"The ETag of a part that was copied in {target.label} is not its MD5, as with KMS "
            "encryption. A run will upload each wheel whole.",
            "Allow for the time and the traffic.",
        )
    return "A copied part's ETag is its MD5, so unchanged parts need no upload."


def checksum(place: Place, is_needed: bool) -> str:
    """Looks for the store's own SHA-256 of a small file, where indexers read a sidecar's hash."""
    first = place.head(place.key(FIRST))
    if not (first.native_sha256 and first.sha256 == hashlib.sha256(place.data).hexdigest()):
        raise (StoreError if is_needed else Concern)(
            f"The store does not report its own SHA-256 of a file in {place.label}.",
            "If the site's indexer reads the sidecars' hashes from the store, use a server that "
            "reports them.",
        )
    return "The store keeps a sidecar's SHA-256."


class _Warnings(Reporter):
    def __init__(self) -> None:
        self.messages: list[str] = []

    def warn(self, message: str) -> None:
        self.messages.append(message)


def access(place: Place) -> str:
    """Opens an upload with a wheel's ACL. It is never completed, so nothing becomes public."""
    warnings, model = _Warnings(), place.wheel or place.head(place.key(FIRST))
    traits = place.store.access_like(replace(model, has_tags=False), warnings)
    place.prepare("upload", traits or place.store.default_access())
    if warnings.messages:
        raise Concern(warnings.messages[0], "")
    return "ACLs can be read, and a new file can be given that of a wheel."


def tags(place: Place) -> str:
    """Writes a tag, and reads it back."""
    wheel = place.wheel
    try:
        tagged = place.head(place.put("tags", place.data, Tagging="wheelmend=doctor"))
        kept = place.store.with_access_and_tags(tagged, SILENT).traits.get("Tagging")
    except StoreError as error:
        if wheel and wheel.has_tags:
            raise
        raise Concern(
            f"{error.cause} That matters only to wheels with tags.", error.remedy
        ) from None
    if kept != "wheelmend=doctor":
        raise Concern(
            f"A tag in {place.label} can't be seen, so a fixed wheel would lose its tags.",
            "If wheels have tags, grant s3:GetObjectTagging.",
        )
    return "Tags can be written and read."


def versioning(place: Place) -> str:
    """Tells whether the bucket keeps what is deleted."""
    if s3_inspection.is_versioned(bucket_of(place.store), place.key(FIRST)):
        raise Concern(
            f"Old versions are kept in {place.label}: prune frees no space, and of two uploads to "
            "one key the one that began last wins.",
            "Let a lifecycle rule expire old versions, and do not upload a wheel while it is "
            "being fixed.",
        )
    return "The bucket keeps no old versions."


def reads_through(mirror: Store, written: list[Place]) -> str:
    """Asks the mirror for files that only the primary has. A HEAD copies nothing in."""
    answered = {place.store.is_vault for place in written if _answers(bucket_of(mirror), place)}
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


def _answers(mirror: Bucket, place: Place) -> bool:
    key = bucket_of(place.store).object(place.key(FIRST))["Key"]
    if place.store.is_vault and not key.startswith(mirror.address.prefix):
        return False
    key = key.removeprefix(mirror.address.prefix) if place.store.is_vault else place.key(FIRST)
    with suppress(AccessError):  # The probe "read" tells of that.
        return mirror.head_as_served(key) is not None
    return False
