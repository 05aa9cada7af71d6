"""Fills a multipart upload: by copies on the server, and by parts that the store checks."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from wheelmend.errors import ConflictError
from wheelmend.progress import Advance, Reporter
from wheelmend.store.base import MissingError, Pending, Revision
from wheelmend.store.parts import PART_SIZE, PartDigests
from wheelmend.threads import in_parallel
from wheelmend.wheel.limits import MIB
from wheelmend.wheel.segments import Segments

if TYPE_CHECKING:
    from wheelmend.store.s3 import Bucket

_BACKUP_PART_SIZE = 64 * MIB
_SMALLEST_RANGED_SOURCE = 5 * MIB + 1
_COPIES_AT_ONCE = 16
_parts_in_memory = threading.Semaphore(12)


def copy_part(bucket: "Bucket", pending: Pending, index: int, source: Revision, span: range) -> str:
    """Copies a range of a file or a backup of the same store. Returns the part's ETag."""
    options: dict[str, Any] = {}
    if bucket.features.conditional_copy_and_delete:
        options["CopySourceIfMatch"] = source.etag
    if len(span) != source.size:
        options["CopySourceRange"] = f"bytes={span.start}-{span.stop - 1}"
    holder = bucket.holding(source)
    options["CopySource"] = holder.object(source.key)
    with holder.explained(source.key):
        answer = bucket.client.upload_part_copy(
            **bucket.upload(pending),
            PartNumber=index + 1,
            **options,
        )
    return answer["CopyPartResult"]["ETag"]


def _filled(pending: Pending, fill: Callable[[int, range], str], size: int, step: int) -> Pending:
    spans = (range(start, min(start + step, size)) for start in range(0, size, step))
    etags = in_parallel(lambda part: fill(*part), enumerate(spans), _COPIES_AT_ONCE)
    return replace(pending, part_etags=tuple(etags))


def fill_with_copy(
    bucket: "Bucket", pending: Pending, source: Revision, advance: Advance
) -> Pending:
    """Copies a whole file on the server."""

    def fill(index: int, span: range) -> str:
        etag = copy_part(bucket, pending, index, source, span)
        advance(len(span))
        return etag

    return _filled(pending, fill, source.size, _BACKUP_PART_SIZE)


def fill_with_wheel(
    bucket: "Bucket",
    pending: Pending,
    segments: Segments,
    digests: PartDigests,
    donor: Revision | None,
    reporter: Reporter,
) -> Pending:
    """Fills an upload with a new wheel, copying unchanged parts from `donor`.

    A copied part counts only if its ETag is the MD5 that we computed. Any other part is sent with
    that MD5, which the store checks.
    """

    def copied(index: int, span: range) -> str | None:
        origin = segments.source_range(span.start, span.stop)
        if not (donor and origin):
            return None
        if origin != range(donor.size) and max(origin.stop, _SMALLEST_RANGED_SOURCE) > donor.size:
            return None
        with suppress(ConflictError, MissingError):
            etag = copy_part(bucket, pending, index, donor, origin)
            if etag.strip('"') == digests[index].hex():
                return etag
        reporter.warn(
            f"Parts copied for {bucket.url(pending.key)} did not have the expected MD5, "
            "so they are uploaded instead."
        )
        return None

    def sent(index: int, span: range) -> str:
        with _parts_in_memory:
            body = segments.read(span.start, span.stop)
            return bucket.send_part(pending, index, body, digests[index])

    def fill(index: int, span: range) -> str:
        etag = copied(index, span) or sent(index, span)
        advance(len(span))
        return etag

    label = f"stage {bucket.name.upper()} {pending.key.rpartition('/')[2]}"
    with reporter.task(label, segments.size) as advance:
        return _filled(pending, fill, segments.size, PART_SIZE)
