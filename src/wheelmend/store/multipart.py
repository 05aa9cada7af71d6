"""Multipart uploads: server-side copies, and splices whose every part the store vouches for."""

import base64
import hashlib
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from wheelmend.errors import ConflictError
from wheelmend.progress import Advance, Reporter
from wheelmend.store.bucket import Bucket, condition
from wheelmend.store.client import MissingError
from wheelmend.store.objects import Stored, Traits, Upload
from wheelmend.threads import in_parallel
from wheelmend.wheel.limits import MIB
from wheelmend.wheel.segments import Segments
from wheelmend.wheel.source import Piece

# Equal parts, as R2 demands. 10,000 of them hold more than limits.MAX_WHEEL.
PART_SIZE = 8 * MIB
_BACKUP_PART_SIZE = 64 * MIB
_SMALLEST_RANGED_SOURCE = 5 * MIB + 1
_COPIES_AT_ONCE = 16
_parts_in_memory = threading.Semaphore(6)


class PartDigests:
    """A splice sink that notes the MD5 of each part: the ETag that the store must report."""

    def __init__(self) -> None:
        self._digests: list[Any] = []
        self._room = 0

    def __call__(self, piece: Piece) -> None:
        rest = memoryview(piece)
        while rest:
            if not self._room:
                self._digests.append(hashlib.md5(usedforsecurity=False))
                self._room = PART_SIZE
            taken, rest = rest[: self._room], rest[self._room :]
            self._digests[-1].update(taken)
            self._room -= len(taken)

    def __getitem__(self, index: int) -> bytes:
        return bytes(self._digests[index].digest())


def _named(upload: Upload) -> dict[str, Any]:
    return {"Bucket": upload.bucket, "Key": upload.key, "UploadId": upload.id}


def _parts(size: int, part_size: int) -> list[tuple[int, range]]:
    starts = range(0, size, part_size)
    return [
        (index, range(start, min(start + part_size, size))) for index, start in enumerate(starts)
    ]


def begin(bucket: Bucket, key: str, traits: Traits) -> Upload:
    answer = bucket.create(bucket.client.create_multipart_upload, key, traits)
    return Upload(bucket.name, key, answer["UploadId"])


def is_open(bucket: Bucket, upload: Upload) -> bool:
    with suppress(MissingError), bucket.explained(upload.key):
        return bool(bucket.client.list_parts(**_named(upload), MaxParts=1).get("Parts"))
    return False


def complete(bucket: Bucket, upload: Upload, replacing: Stored | None) -> None:
    parts: Any = [
        {"PartNumber": number, "ETag": etag} for number, etag in enumerate(upload.part_etags, 1)
    ]
    with bucket.explained(upload.key):
        bucket.client.complete_multipart_upload(
            **_named(upload), MultipartUpload={"Parts": parts}, **condition(replacing)
        )


def drop(bucket: Bucket, upload: Upload) -> None:
    with suppress(MissingError), bucket.explained(upload.key):
        bucket.client.abort_multipart_upload(**_named(upload))


def _copy_part(bucket: Bucket, upload: Upload, index: int, source: Stored, span: range) -> str:
    options: dict[str, Any] = {} if bucket.config.is_r2 else {"CopySourceIfMatch": source.etag}
    if len(span) != source.size:
        options["CopySourceRange"] = f"bytes={span.start}-{span.stop - 1}"
    with bucket.sibling(source.bucket).explained(source.key):
        answer = bucket.client.upload_part_copy(
            **_named(upload),
            PartNumber=index + 1,
            CopySource={"Bucket": source.bucket, "Key": source.key},
            **options,
        )
    return answer["CopyPartResult"]["ETag"]


def _filled(upload: Upload, fill: Callable[[int, range], str], size: int, part_size: int) -> Upload:
    etags = in_parallel(lambda part: fill(*part), _parts(size, part_size), _COPIES_AT_ONCE)
    return replace(upload, part_etags=tuple(etags))


def fill_with_copy(bucket: Bucket, upload: Upload, source: Stored, advance: Advance) -> Upload:
    def fill(index: int, span: range) -> str:
        etag = _copy_part(bucket, upload, index, source, span)
        advance(len(span))
        return etag

    return _filled(upload, fill, source.size, _BACKUP_PART_SIZE)


def fill_with_splice(
    bucket: Bucket,
    upload: Upload,
    segments: Segments,
    digests: PartDigests,
    donor: Stored | None,
    reporter: Reporter,
) -> Upload:
    """`donor` is an object in this store that probably holds the old file's bytes.

    A part copied from it counts only if its ETag is the MD5 that we computed. Any other part is
    sent with that MD5, which the store checks. So a wrong donor costs time, never bytes.
    """

    def copied(index: int, span: range) -> str | None:
        origin = segments.source_range(span.start, span.stop)
        if not (donor and origin and max(origin.stop, _SMALLEST_RANGED_SOURCE) <= donor.size):
            return None
        with suppress(ConflictError, MissingError):
            etag = _copy_part(bucket, upload, index, donor, origin)
            if etag.strip('"') == digests[index].hex():
                return etag
        reporter.warn(
            f"Parts copied for {bucket.url(upload.key)} did not have the expected MD5, "
            "so they are uploaded instead."
        )
        return None

    def sent(index: int, span: range) -> str:
        with _parts_in_memory:
            body = segments.read(span.start, span.stop)
            md5 = base64.b64encode(digests[index]).decode()
            with bucket.explained(upload.key):
                return bucket.client.upload_part(
                    **_named(upload), PartNumber=index + 1, Body=body, ContentMD5=md5
                )["ETag"]

    def fill(index: int, span: range) -> str:
        etag = copied(index, span) or sent(index, span)
        advance(len(span))
        return etag

    label = f"stage {bucket.store.upper()} {upload.key.rpartition('/')[2]}"
    with reporter.task(label, segments.size) as advance:
        return _filled(upload, fill, segments.size, PART_SIZE)
