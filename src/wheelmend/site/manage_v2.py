"""The adapter for PyTorch's indexer: s3_management/manage_v2.py in pytorch/test-infra."""

import re

from wheelmend.site.site import Site
from wheelmend.store.address import BucketAddress

NAME = "manage_v2"
REPOSITORY, HOURLY_WORKFLOW = "pytorch/test-infra", "update-s3-html.yml"
NO_NATIVE_CHECKSUM = (
    "has no native SHA-256, which crashes manage_v2, the script that writes this site's index pages"
)
_BUCKET = "pytorch"
_WRITTEN_AT = re.compile(rb"<!--TIMESTAMP (\d{1,12})-->\s*\Z")
_LONGEST_RUN = 3600  # It is started every hour.
_PREFIXES = (
    *("whl", "whl/nightly", "whl/test"),
    *("whl/variant", "whl/test/variant", "whl/preview/forge"),
)


def needs_native_checksums(site: Site) -> bool:
    """Whether the site's indexer is manage_v2, which needs the store's own SHA-256.

    It reads a sidecar's hash from there, and crashes if there is none.
    """
    return site.file.indexer == NAME


def has_read_checksum(page: bytes, sidecar_written: float) -> bool:
    """For a page that announces a sidecar: whether manage_v2 wrote it from that very sidecar.

    Then the sidecar has a native SHA-256, or manage_v2 would have crashed.
    """
    written = _WRITTEN_AT.search(page[-100:])
    return written is not None and sidecar_written < int(written[1]) - _LONGEST_RUN


def erases_yanks(site: Site) -> bool:
    """Whether the site's indexer is manage_v2, which drops yanks when it rewrites a page."""
    return site.file.indexer == NAME


def workflow_outputs(site: Site, keys: list[str]) -> dict[str, str]:
    """What a workflow needs to run manage_v2 for these wheels, or why it must not."""
    if site.file.indexer != NAME:
        return {
            "indexer-skip-reason": (
                f"No indexer is run, since {site.origin} names none that wheelmend can start. "
                "wheelmend refreshes the links itself."
            )
        }
    primary = site.settings[0].address
    if str(primary) != f"s3://{_BUCKET}":
        return {
            "indexer-skip-reason": (
                f"manage_v2 is skipped: it always writes to the bucket {_BUCKET}, and this run "
                f"works on {str(primary).removeprefix('s3://')}. (manage_v2 is the script that "
                "writes PyTorch's index pages.) wheelmend refreshes the links itself."
            )
        }
    holding = (prefix for prefix in _PREFIXES for key in keys if key.startswith(f"{prefix}/"))
    mirrors = (each.address for each in site.settings[1:])
    buckets = (m.bucket for m in mirrors if isinstance(m, BucketAddress) and m.vendor == "r2")
    return {
        "indexer-prefix": max(holding, key=len, default=""),
        "indexer-r2-bucket": next(buckets, ""),
    }
