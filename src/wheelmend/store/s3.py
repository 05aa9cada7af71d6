"""A store in a bucket of S3, of R2, or of a server that speaks their protocol."""

import base64
import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from botocore.exceptions import BotoCoreError
from urllib3.exceptions import HTTPError

from wheelmend.errors import AccessError, StoreError
from wheelmend.progress import Advance, Reporter
from wheelmend.stalls import waiting_for
from wheelmend.store import s3_parts
from wheelmend.store.address import BucketAddress
from wheelmend.store.base import Document, Features, Listing, MissingError, Pending, Revision, Store
from wheelmend.store.parts import PartDigests
from wheelmend.store.ranged import BODY_CHUNK, BrokenReadError, RangedSource
from wheelmend.store.s3_client import ConcurrentWriteError, NoAclsError, connect, explained
from wheelmend.store.traits import CHECKSUM_KEY, Traits, access_only, with_lock_of
from wheelmend.wheel import limits
from wheelmend.wheel.splice import Spliced

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_HEADERS = (
    "CacheControl",
    "ContentDisposition",
    "ContentEncoding",
    "ContentLanguage",
    "ContentType",
)
_AWS_HEADERS = ("ServerSideEncryption", "SSEKMSKeyId", "StorageClass")
_ARCHIVES = ("GLACIER", "DEEP_ARCHIVE")
_RETAINED_UNTIL = "ObjectLockRetainUntilDate"
_PUBLIC_READ: Traits = {"ACL": "public-read"}
_EVERYONE = 'uri="http://acs.amazonaws.com/groups/global/AllUsers"'
_GRANT_ARGUMENTS = {
    "READ": "GrantRead",
    "READ_ACP": "GrantReadACP",
    "WRITE_ACP": "GrantWriteACP",
    "FULL_CONTROL": "GrantFullControl",
}
_FEATURES = {
    "s3": Features(
        acls_and_tags=True, conditional_copy_and_delete=True, native_sha256=True, parts=True
    ),
    "r2": Features(parts=True),
}


def _condition(replacing: Revision | None) -> dict[str, Any]:
    return {"IfMatch": replacing.etag} if replacing else {"IfNoneMatch": "*"}


def _traits_in(answer: Any, names: Sequence[str]) -> Traits:
    """Without an archive's class, in which a new file could not be read."""
    traits = {name: answer[name] for name in names if answer.get(name)}
    if traits.get("StorageClass") in _ARCHIVES:
        del traits["StorageClass"]
    if answer.get("ObjectLockLegalHoldStatus") == "ON":
        traits["ObjectLockLegalHoldStatus"] = "ON"
    if until := answer.get(_RETAINED_UNTIL):
        traits |= {"ObjectLockMode": answer["ObjectLockMode"], _RETAINED_UNTIL: until.isoformat()}
    return traits


def _without_past_retention(traits: Traits) -> Traits:
    """S3 refuses a date that has passed."""
    until = traits.get(_RETAINED_UNTIL)
    if until and datetime.fromisoformat(until) <= datetime.now(UTC):
        return {n: its for n, its in traits.items() if n not in ("ObjectLockMode", _RETAINED_UNTIL)}
    return traits


def _is_archived(answer: Any) -> bool:
    """For an entry of a listing too."""
    is_restored = 'ongoing-request="false"' in answer.get("Restore", "")
    return "ArchiveStatus" in answer or (
        answer.get("StorageClass") in _ARCHIVES and not is_restored
    )


def _traits_of_acl(acl: Any) -> Traits:
    """Turns the answer to GetObjectAcl into the traits that give a new file the same ACL."""
    grants = []
    for grant in acl["Grants"]:
        grantee = grant["Grantee"]
        who = f'uri="{grantee["URI"]}"' if "URI" in grantee else f'id="{grantee.get("ID", "")}"'
        grants.append((who, grant["Permission"]))
    others = set(grants) - {(f'id="{acl["Owner"].get("ID", "")}"', "FULL_CONTROL")}
    if not others:
        return {}
    if others == {(_EVERYONE, "READ")}:
        return _PUBLIC_READ
    return {
        argument: ", ".join(grantees)
        for permission, argument in _GRANT_ARGUMENTS.items()
        if (grantees := [who for who, granted in grants if granted == permission])
    }


class Bucket(Store):
    """A store in an S3 bucket. A pending file is an open multipart upload on its own key."""

    def __init__(
        self, address: BucketAddress, vault: "BucketAddress | Bucket", *, is_mirror: bool
    ) -> None:
        """A store is given its vault's address, and the vault is then given the store."""
        super().__init__()
        self.address, self.name, self.features = address, address.name, _FEATURES[address.vendor]
        self._is_mirror, self._reads_through = is_mirror, False
        self.is_vault = isinstance(vault, Bucket)
        if isinstance(vault, Bucket):
            self.client: S3Client = vault.client
            self._live, self._vault = vault, self
        else:
            self.client = connect(address)
            self._live, self._vault = self, Bucket(vault, self, is_mirror=is_mirror)

    @property
    def vault(self) -> "Bucket":
        return self._vault

    def holding(self, file: Revision | Pending) -> "Bucket":
        return self._vault if file.in_vault else self._live

    def url(self, key: str) -> str:
        return f"{self.name}://{self.address.bucket}/{self.address.prefix}{key}"

    def explained(self, key: str) -> AbstractContextManager[None]:
        """Wraps a call of `client` about this key, so that a failure becomes a clear error."""
        return explained(self.address, self.url(key))

    def object(self, key: str) -> dict[str, Any]:
        """The boto3 arguments that name a key."""
        return {"Bucket": self.address.bucket, "Key": self.address.prefix + key}

    def upload(self, pending: Pending) -> dict[str, Any]:
        """The boto3 arguments that name an open upload."""
        return self.holding(pending).object(pending.key) | {"UploadId": pending.id}

    def _with_checksums(self, key: str) -> dict[str, Any]:
        return self.object(key) | (
            {"ChecksumMode": "ENABLED"} if self.features.native_sha256 else {}
        )

    def _describe(self, key: str, answer: Any) -> Revision:
        metadata = {name.lower(): value for name, value in answer.get("Metadata", {}).items()}
        native = answer.get("ChecksumSHA256", "")
        is_full = len(native) == 44 and answer.get("ChecksumType") != "COMPOSITE"
        claimed = metadata.get(CHECKSUM_KEY) or metadata.get(f"x-amz-meta-{CHECKSUM_KEY}", "")
        sha256 = base64.b64decode(native).hex() if is_full else claimed.strip().lower()
        names = _HEADERS + _AWS_HEADERS if self.address.vendor == "s3" else _HEADERS
        return Revision(
            key,
            answer["ContentLength"],
            answer["ETag"],
            sha256 if re.fullmatch(r"[0-9a-f]{64}", sha256) else None,
            is_full,
            bool(answer.get("TagCount")),
            _traits_in(answer, names) | {"Metadata": metadata},
            self.is_vault,
            _is_archived(answer),
        )

    def _may_hold(self, key: str) -> bool:
        # A mirror may answer HEAD and GET from the primary, and a GET may copy the file in.
        # Only a listing tells what it holds itself.
        return not self._is_mirror or key in self.listing(key, limit=1).files

    def possibly_held(self, keys: Sequence[str]) -> list[str]:
        prefix = os.path.commonprefix(keys)  # noqa: RUF071 - a prefix may end within a name
        listed = self.listing(prefix).files if self._is_mirror else keys
        return [key for key in keys if key in listed]

    def head(self, key: str) -> Revision | None:
        return self.head_as_served(key) if self._may_hold(key) else None

    def head_as_served(self, key: str) -> Revision | None:
        try:
            with self.explained(key):
                return self._describe(key, self.client.head_object(**self._with_checksums(key)))
        except MissingError:
            return None
        except StoreError:
            # The answer to a HEAD has no body. A GET says whether credentials expired.
            if self._may_hold(key):
                with suppress(MissingError), self.explained(key):
                    self.client.get_object(**self.object(key), Range="bytes=0-0")["Body"].close()
            raise

    def reads_through(self, key: str) -> bool:
        self._reads_through = self._reads_through or self.head_as_served(key) is not None
        return self._reads_through

    def get(self, key: str) -> Document | None:
        return self.get_as_served(key) if self._may_hold(key) else None

    def get_as_served(self, key: str) -> Document | None:
        try:
            with self.explained(key):
                answer = self.client.get_object(**self._with_checksums(key))
        except MissingError:
            return None
        revision = self._describe(key, answer)
        with answer["Body"] as body:
            limits.require_within(
                limits.MAX_MEMBER_IN_MEMORY, revision.size, f"The size of {self.url(key)}"
            )
            with suppress(BotoCoreError, HTTPError), waiting_for(self.url(key)):
                return Document(body.read(), revision)
        return Document(self.open(revision).read(0, revision.size), revision)

    def open(self, revision: Revision) -> "_BucketFile":
        return _BucketFile(self.holding(revision), revision)

    def age(self, key: str) -> float | None:
        with suppress(MissingError), self.explained(key):
            answer = self.client.head_object(**self.object(key))
            # A server that sends no Date gives every file the age 0.
            if now := answer["ResponseMetadata"]["HTTPHeaders"].get("date"):
                return (parsedate_to_datetime(now) - answer["LastModified"]).total_seconds()
            return 0
        return None

    def listing(
        self, prefix: str, delimiter: str = "/", limit: int | None = None, after: str = ""
    ) -> Listing:
        found, root = Listing({}, [], {}), self.address.prefix
        grouping: dict[str, Any] = {"Delimiter": delimiter} if delimiter else {}
        grouping |= {"StartAfter": root + after} if after else {}
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.address.bucket,
            Prefix=root + prefix,
            PaginationConfig={"PageSize": min(limit or 1000, 1000)},
            **grouping,
        )
        with self.explained(prefix):
            for page in pages:
                for entry in page.get("Contents", []):
                    key = entry["Key"].removeprefix(root)
                    size, etag = entry["Size"], entry.get("ETag", "")
                    found.files[key] = Revision(
                        key, size, etag, in_vault=self.is_vault, is_archived=_is_archived(entry)
                    )
                    found.times[key] = entry["LastModified"].timestamp()
                groups = page.get("CommonPrefixes", [])
                found.groups.extend(entry["Prefix"].removeprefix(root) for entry in groups)
                if limit and len(found.files) + len(found.groups) >= limit:
                    break
        return found

    def put(self, key: str, data: bytes, traits: Traits, replacing: Revision | None) -> None:
        arguments: Traits = with_lock_of({}, traits) | _condition(replacing) | {"Body": data}
        if self.features.native_sha256:  # Indexers read a sidecar's hash from this.
            arguments["ChecksumAlgorithm"] = "SHA256"
            arguments["ChecksumSHA256"] = base64.b64encode(hashlib.sha256(data).digest()).decode()
        else:
            md5 = hashlib.md5(data, usedforsecurity=False)
            arguments["ContentMD5"] = base64.b64encode(md5.digest()).decode()
        with self._writing(key):
            self._create(self.client.put_object, key, arguments)

    def _create(self, call: Callable[..., Any], key: str, arguments: Traits) -> Any:
        """A bucket with ACLs turned off refuses even the default one, and is public by policy."""
        with suppress(NoAclsError), self.explained(key):
            return call(**self.object(key), **arguments)
        rest = {name: arguments[name] for name in arguments.keys() - access_only(arguments)}
        with self.explained(key):
            return call(**self.object(key), **rest)

    def delete(self, revision: Revision) -> None:
        holder = self.holding(revision)
        conditions = _condition(revision) if self.features.conditional_copy_and_delete else {}
        with (
            holder._writing(revision.key),
            suppress(MissingError),
            holder.explained(revision.key),
        ):
            self.client.delete_object(**holder.object(revision.key), **conditions)

    def prepare(self, key: str, traits: Traits) -> Pending:
        answer = self._create(
            self.client.create_multipart_upload, key, _without_past_retention(traits)
        )
        return Pending(key, answer["UploadId"], in_vault=self.is_vault)

    def fill_with_copy(self, pending: Pending, source: Revision, advance: Advance) -> Pending:
        return s3_parts.fill_with_copy(self, pending, source, advance)

    def fill_with_wheel(
        self,
        pending: Pending,
        wheel: Spliced,
        digests: PartDigests,
        donor: Revision | None,
        reporter: Reporter,
    ) -> Pending:
        return s3_parts.fill_with_wheel(self, pending, wheel.segments, digests, donor, reporter)

    def send_part(self, pending: Pending, index: int, body: bytes, md5: bytes) -> str:
        with self.explained(pending.key):
            return self.client.upload_part(
                **self.upload(pending),
                PartNumber=index + 1,
                Body=body,
                ContentMD5=base64.b64encode(md5).decode(),
            )["ETag"]

    def is_ready(self, pending: Pending) -> bool:
        with suppress(MissingError), self.explained(pending.key):
            return bool(self.client.list_parts(**self.upload(pending), MaxParts=1).get("Parts"))
        return False

    def publish(self, pending: Pending, replacing: Revision | None) -> None:
        parts: Any = [
            {"PartNumber": n, "ETag": etag} for n, etag in enumerate(pending.part_etags, 1)
        ]
        try:
            with self.holding(pending)._writing(pending.key), self.explained(pending.key):
                self.client.complete_multipart_upload(
                    **self.upload(pending),
                    MultipartUpload={"Parts": parts},
                    **_condition(replacing),
                )
        except ConcurrentWriteError:
            self.discard(pending)  # It would be refused for ever.
            raise

    def discard(self, pending: Pending) -> None:
        with suppress(MissingError), self.holding(pending).explained(pending.key):
            self.client.abort_multipart_upload(**self.upload(pending))

    def default_access(self) -> Traits:
        return _PUBLIC_READ if self.features.acls_and_tags and self.address.public_read else {}

    def with_access_and_tags(self, revision: Revision, reporter: Reporter) -> Revision:
        if not self.features.acls_and_tags:
            return revision
        key = revision.key
        try:
            with self.explained(key):
                access = _traits_of_acl(self.client.get_object_acl(**self.object(key)))
        except AccessError as error:
            if not self.address.public_read:  # A guess could expose the file, or hide it.
                remedy = 'Grant s3:GetObjectAcl, or give the store "public-read = true".'
                raise AccessError(error.cause, remedy) from None
            reporter.warn(
                f"These credentials can't read ACLs in {self.address.bucket}; writing public-read "
                "instead. Grant s3:GetObjectAcl to keep any other ACL."
            )
            access = _PUBLIC_READ
        if not revision.has_tags:
            return revision.with_traits(access)
        with self.explained(key):
            tags = self.client.get_object_tagging(**self.object(key))["TagSet"]
        tagging = urlencode({tag["Key"]: tag["Value"] for tag in tags})
        return revision.with_traits(access | {"Tagging": tagging})


class _BucketFile(RangedSource):
    def __init__(self, bucket: Bucket, revision: Revision) -> None:
        self.label, self.size = bucket.url(revision.key), revision.size
        self._bucket, self._revision = bucket, revision

    def _request(self, start: int, stop: int) -> Iterator[bytes]:
        key = self._revision.key
        with self._bucket.explained(key):
            answer = self._bucket.client.get_object(
                **self._bucket.object(key),
                Range=f"bytes={start}-{stop - 1}",
                IfMatch=self._revision.etag,
            )
        with answer["Body"] as body:
            try:
                while chunk := body.read(BODY_CHUNK):
                    yield chunk
            except (BotoCoreError, HTTPError):
                raise BrokenReadError from None
