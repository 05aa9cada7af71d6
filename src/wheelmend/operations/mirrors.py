"""Compares the mirrors' copies of a wheel with the primary's."""

from wheelmend.site.site import Site
from wheelmend.store.base import Revision, Store
from wheelmend.transaction.changes import MirrorState


def mirror_states(
    site: Site, key: str, primary: Revision | None, *, settle: bool = False, rehash: bool = False
) -> dict[str, MirrorState]:
    """How each mirror's copy compares with the primary's, by the mirror's name.

    `settle` hashes the copies that have no checksum; `rehash` also hashes those that have one.
    """

    def state(mirror: Store) -> MirrorState:
        copy = mirror.head(key)
        if copy is None:
            if primary is None:
                return MirrorState.SAME
            return MirrorState.READS_THROUGH if mirror.reads_through(key) else MirrorState.MISSING
        if primary is None or primary.size != copy.size:
            return MirrorState.DIFFERS
        if rehash and copy.sha256 not in (None, mirror.rehash(copy, site.reporter)):
            return MirrorState.CORRUPT
        ours, theirs = primary.sha256, copy.sha256
        if settle:
            ours = ours or site.primary.rehash(primary, site.reporter)
            # A bucket's copy is given the checksum that it lacks. No indexer looks for a folder's.
            if not (theirs or (primary.sha256 and mirror.features.parts)):
                theirs = mirror.rehash(copy, site.reporter)
        if None in (ours, theirs):
            return MirrorState.UNKNOWN
        return MirrorState.SAME if ours == theirs else MirrorState.DIFFERS

    return {mirror.name: state(mirror) for mirror in site.mirrors}
