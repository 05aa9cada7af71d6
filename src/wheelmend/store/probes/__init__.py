"""What `doctor` puts a store through. No other command imports this package."""

import threading

from wheelmend.store.address import Address, BucketAddress
from wheelmend.store.probes.bucket import BucketRehearsal
from wheelmend.store.probes.folder import FolderRehearsal
from wheelmend.store.probes.rehearsal import Rehearsal


def rehearsal_of(address: Address, stop: threading.Event, *, needs_checksums: bool) -> Rehearsal:
    """`stop` ends all writing. `needs_checksums`: whether an indexer reads the store's SHA-256."""
    if isinstance(address, BucketAddress):
        return BucketRehearsal(address, stop, needs_checksums)
    return FolderRehearsal(address.name, stop)
