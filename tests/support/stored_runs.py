"""Puts back into a Release what a released wheelmend left in its buckets."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class StoredRun:
    command: list
    """The command that made the newest run, without the store flags."""
    runs: list
    """As `wheelmend runs --json` listed them."""
    before: dict
    """The SHA-256 of each wheel by its key, before the newest run."""
    after: dict
    """The same, once the released wheelmend had finished that run."""
    upload_keys: set

    @property
    def id(self):
        return self.runs[0]["id"]


def restore(path, release, folder, uploads_expired=False):
    """The command's own files go into `folder`.

    Bytes and ETags are the stored ones. Only the bucket names and the ids of open uploads, which
    the server chooses, are replaced in the records.
    """
    saved = json.loads(Path(path).read_text())
    blobs = {name: base64.b64decode(text) for name, text in saved["blobs"].items()}
    renamed = {name: release.buckets[store] for store, name in saved["buckets"].items()}
    for name, text in saved["files"].items():
        Path(folder, name).write_text(text)
    for each in saved["uploads"]:
        upload, _ = upload_one_part(release, each, blobs[each["blob"]])
        renamed[each["id"]] = upload["UploadId"]
        if uploads_expired:
            release.client.abort_multipart_upload(**upload)
    for each in saved["objects"]:
        if "json" in each:
            text = json.dumps(each["json"], indent=1)
            for old, new in renamed.items():
                text = text.replace(f'"{old}"', f'"{new}"')
            headers = {"ContentType": "application/json", "ChecksumAlgorithm": "SHA256"}
            release.put(each["key"], text.encode(), [each["store"]], **headers)
        else:
            put_with_its_etag(release, each, blobs[each["blob"]])
    return StoredRun(
        *(saved[name] for name in ("command", "runs", "before", "after")),
        upload_keys={each["key"] for each in saved["uploads"]},
    )


def upload_one_part(release, saved, data):
    where = {"Bucket": release.buckets[saved["store"]], "Key": saved["key"]}
    opened = release.client.create_multipart_upload(**where, **saved["headers"])
    upload = where | {"UploadId": opened["UploadId"]}
    return upload, release.client.upload_part(**upload, PartNumber=1, Body=data)["ETag"]


def put_with_its_etag(release, saved, data):
    if saved["etag"].endswith('-1"'):
        upload, etag = upload_one_part(release, saved, data)
        parts = {"Parts": [{"PartNumber": 1, "ETag": etag}]}
        release.client.complete_multipart_upload(**upload, MultipartUpload=parts)
    else:
        native = {"ChecksumAlgorithm": "SHA256"} if "ChecksumSHA256" in saved["headers"] else {}
        release.put(saved["key"], data, [saved["store"]], **saved["headers"], **native)
    assert release.head(saved["key"], saved["store"])["ETag"] == saved["etag"]
