"""Backups of live wheels, made inside each store."""

import re
from collections.abc import Iterable

from wheelmend.errors import ConflictError, VerificationError, require_published_hash
from wheelmend.site.channel import Location, is_url_key
from wheelmend.site.site import Site
from wheelmend.store.base import MissingError, Revision, Store, etag_of
from wheelmend.store.traits import Traits, encryption_of
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import Run

_LONGEST_NAME = 250  # A file system allows 255 bytes.


def backup_folder(run: Run) -> str:
    """The folder that holds a run's backups, in the vault of each store."""
    return f"backups/{run.id}/"


def changed_since_plan(store: Store, key: str) -> ConflictError:
    """The error for a file that is no longer the one that the run planned for."""
    return ConflictError(
        f"{store.url(key)} was changed by someone else since this run looked at it.",
        "Find out who did; to fix the wheel as it is now, plan the change again as a new run.",
    )


def later_change(store: Store, key: str, run_id: str | None) -> ConflictError:
    """The error for a rollback that would overwrite newer work."""
    what = f"The link to {key}" if is_url_key(key) else store.url(key)
    return ConflictError(
        f"{what} was changed after run {run_id}, and a rollback would overwrite that.",
        "Roll back the later run first, if a run did that. Or name the other wheels with --wheel.",
    )


def back_up(ledger: Ledger, run: Run, store: Store, location: Location, live: Revision) -> Revision:
    """Finds the run's backup of this revision, or makes it."""
    # With the ETag in the key, a backup is never replaced by one of other bytes.
    name = f"{location.variant}.{location.filename}.{re.sub(r'[^0-9a-z]', '', live.etag)}.bak"
    vault, key = store.vault, backup_folder(run) + name[-_LONGEST_NAME:]
    if backup := vault.head(key):
        return backup
    failure: Exception = changed_since_plan(vault, key)
    try:
        if live.size:
            _copy(ledger, run, store, live, key)
        else:
            vault.put(key, b"", {}, None)
    except (ConflictError, MissingError) as error:
        failure = error  # Unless a lost reply, or a second job, has made it.
    if backup := vault.head(key):
        return backup
    raise failure


def _copy(ledger: Ledger, run: Run, store: Store, live: Revision, key: str) -> None:
    traits: Traits = {
        name: live.traits[name] for name in ("Metadata", "Mode") if name in live.traits
    }
    pending = ledger.prepare(run, store.vault, key, traits | encryption_of(live.traits))
    label = f"back up {store.name.upper()} {live.key.rpartition('/')[2]}"
    with ledger.site.reporter.task(label, live.size) as advance:
        pending = store.vault.fill_with_copy(pending, live, advance)
    if etag_of(store.head(live.key)) != live.etag:  # Not every store has a conditional copy.
        raise changed_since_plan(store, live.key)
    store.vault.publish(pending, None)


def require_faithful(
    site: Site,
    live: Revision,
    published: str | None,
    backup: Revision,
    backup_sha256: str,
    accepted: Iterable[str],
) -> None:
    """Checks the primary's backup against the published hash.

    If they differ, the error says which of the two is wrong.
    """
    if backup_sha256 == published:
        return
    primary, url = site.primary, site.primary.url(live.key)
    if primary.rehash(live, site.reporter) != backup_sha256:
        primary.delete(backup)
        raise VerificationError(
            f"The store made a faulty backup of {url}.",
            "It was discarded, and nothing else was changed. Run the same command again.",
        )
    require_published_hash(url, published, backup_sha256, accepted)
    if published is None:
        site.reporter.warn(f"{url} has no published checksum to check it against.")
