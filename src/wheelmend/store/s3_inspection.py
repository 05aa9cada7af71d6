"""Requests to a bucket that only `doctor` sends."""

import base64
from typing import NamedTuple

from botocore.exceptions import ClientError

from wheelmend.store.base import Pending
from wheelmend.store.s3 import Bucket


class StoredVersion(NamedTuple):
    """A version of a file, or the mark that its deletion left."""

    key: str
    id: str


def open_uploads(bucket: Bucket, key: str) -> list[Pending]:
    """The open uploads on one key. MinIO finds none by a shorter prefix."""
    named = bucket.object(key)
    with bucket.explained(key):
        answer = bucket.client.list_multipart_uploads(Bucket=named["Bucket"], Prefix=named["Key"])
    uploads = answer.get("Uploads", [])
    return [Pending(key, each["UploadId"], in_vault=bucket.is_vault) for each in uploads]


def is_versioned(bucket: Bucket, key: str) -> bool:
    """Whether the bucket keeps what is deleted. A file tells that without a further permission."""
    with bucket.explained(key):
        return bucket.client.head_object(**bucket.object(key)).get("VersionId", "null") != "null"


def versions(bucket: Bucket, prefix: str) -> list[StoredVersion]:
    """Lists the versions and delete markers of all keys that start with `prefix`."""
    root = bucket.address.prefix
    pages = bucket.client.get_paginator("list_object_versions").paginate(
        Bucket=bucket.address.bucket, Prefix=root + prefix
    )
    with bucket.explained(prefix):
        return [
            StoredVersion(each["Key"].removeprefix(root), each["VersionId"])
            for page in pages
            for each in (*page.get("Versions", []), *page.get("DeleteMarkers", []))
        ]


def delete_version(bucket: Bucket, version: StoredVersion) -> None:
    """Deletes one version of a file for good."""
    with bucket.explained(version.key):
        bucket.client.delete_object(**bucket.object(version.key), VersionId=version.id)


def send_part(bucket: Bucket, pending: Pending, index: int, body: bytes, md5: bytes) -> str | None:
    """Returns the part's ETag, or None if the store says that `md5` is not that of the body."""
    with bucket.explained(pending.key):
        try:
            return bucket.client.upload_part(
                **bucket.upload(pending),
                PartNumber=index + 1,
                Body=body,
                ContentMD5=base64.b64encode(md5).decode(),
            )["ETag"]
        except ClientError as error:
            if error.response.get("Error", {}).get("Code") in ("BadDigest", "InvalidDigest"):
                return None
            raise
