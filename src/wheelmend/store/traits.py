"""What a copy of a file does not inherit, and so has to be given."""

from typing import Any

CHECKSUM_KEY = "checksum-sha256"
_LOCK = "ObjectLock"

Traits = dict[str, Any]
"""In a bucket: content headers, metadata, ACL, tags, encryption and lock, as boto3 arguments. In
a folder: the file's `Mode`, `Owner` and `Group`. Run records keep them."""


def access_only(traits: Traits) -> Traits:
    """The traits that say who may read the file."""
    kept = ("ACL", "Grant", "Mode", "Owner", "Group")
    return {name: value for name, value in traits.items() if name.startswith(kept)}


def portable(traits: Traits) -> Traits:
    """The traits that mean the same in another store."""
    kept = ("Content", "CacheControl", "Metadata")
    return {name: value for name, value in traits.items() if name.startswith(kept)}


def with_checksum(traits: Traits, sha256: str) -> Traits:
    """The traits, with this SHA-256 as the file's published checksum."""
    metadata = dict(traits.get("Metadata", {}))
    metadata.pop(f"x-amz-meta-{CHECKSUM_KEY}", None)
    return traits | {"Metadata": metadata | {CHECKSUM_KEY: sha256}}


def encryption_of(traits: Traits) -> Traits:
    """The traits that put another file under the same KMS key. Empty if there is none."""
    names = ("ServerSideEncryption", "SSEKMSKeyId") if "SSEKMSKeyId" in traits else ()
    return {name: traits[name] for name in names if name in traits}


def with_lock_of(model: Traits, traits: Traits) -> Traits:
    """The traits, with the model's retention and legal hold in place of their own."""
    lock = {name: value for name, value in model.items() if name.startswith(_LOCK)}
    return {name: value for name, value in traits.items() if not name.startswith(_LOCK)} | lock
