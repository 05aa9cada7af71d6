"""The reading half of staging: the bytes a wheel is made from, and the proof that they hold."""

from contextlib import suppress
from dataclasses import dataclass

from wheelmend.errors import BadWheelError, ConflictError, StoreError
from wheelmend.fixes.apply import apply_recipes
from wheelmend.publish.backup import back_up, changed_meanwhile, require_faithful
from wheelmend.publish.find import open_outside
from wheelmend.publish.ledger import Ledger
from wheelmend.publish.records import Item, Run
from wheelmend.publish.request import require_published_hash
from wheelmend.store.bucket import Bucket
from wheelmend.store.config import PRIMARY
from wheelmend.store.multipart import PartDigests
from wheelmend.store.objects import Stored
from wheelmend.wheel.source import sha256_of
from wheelmend.wheel.splice import Spliced, splice, verbatim
from wheelmend.wheel.status import Status
from wheelmend.wheel.wheel import Wheel


@dataclass(frozen=True)
class Built:
    source: Stored | None
    """On the primary; None for a path or a URL."""
    spliced: Spliced
    digests: PartDigests
    metadata: bytes


@dataclass(frozen=True)
class Secured:
    """The primary's live wheel is safe, and the new one is hashed."""

    backup: Stored | None
    live_sha256: str | None
    built: Built | None
    """None where the key is to be removed."""


def later_change(store: Bucket, key: str, run_id: str | None) -> ConflictError:
    return ConflictError(
        f"{store.url(key)} was changed after run {run_id}, and a rollback would overwrite that.",
        "Roll back the later run first, or name the other wheels with --wheel.",
    )


class Origin:
    def __init__(self, ledger: Ledger, run: Run, item: Item, smoke: bool = False) -> None:
        self._ledger, self._run, self._item, self._smoke = ledger, run, item, smoke
        self._site, self._primary = ledger.site, ledger.site.primary
        self._accepted = run.accepted_sha256 + (item.original.may_replace if item.original else ())

    def secure(self, live: Stored | None) -> Secured:
        item = self._item
        if live and item.status != Status.WOULD_FIX:  # Only the mirror will be written.
            built = self._build_checked(live)
            return Secured(None, built.spliced.old_sha256, built)
        if live is None:
            return Secured(None, None, self._build_from_elsewhere())
        backup = back_up(self._ledger, self._run, self._primary, item.place, live)
        if item.original or item.outside:
            live_sha256 = self._hash_backup(live, backup)
            return Secured(backup, live_sha256, self._build_from_elsewhere())
        try:
            built = self.build(backup)
        except BadWheelError:
            self._hash_backup(live, backup)  # It may be the copy that is bad, not the wheel.
            raise
        require_faithful(self._ledger, live, backup, built.spliced.old_sha256, self._accepted)
        return Secured(backup, built.spliced.old_sha256, built)

    def wheel(self, source: Stored | None) -> Wheel:
        """As the run's recipes leave it, and load-tested if that was asked for."""
        item, site = self._item, self._site
        opened = self._primary.open(source) if source else open_outside(site, item.outside)
        if item.source is None or item.status != Status.WOULD_FIX:
            return Wheel(opened, item.place.name, site.work_dir)
        recipes = self._ledger.recipes(self._run)
        wheel = Wheel(opened, item.source.name, site.work_dir)
        wheel = apply_recipes(wheel, recipes, item.source.variant, self._run.build_tag).wheel
        if self._smoke:
            from wheelmend.smoke import smoke_test

            smoke_test(wheel, recipes, site.reporter)
        return wheel

    def build(self, source: Stored | None) -> Built:
        digests, reporter = PartDigests(), self._site.reporter
        if source and self._item.original:  # An original comes back even if it is no sound wheel.
            opened, metadata = self._primary.open(source), b""
            with suppress(BadWheelError):
                metadata = Wheel(opened, self._item.place.name).core_metadata()
            return Built(source, verbatim(opened, [digests], reporter), digests, metadata)
        wheel = self.wheel(source)
        metadata = wheel.core_metadata()
        return Built(source, splice(wheel, [digests], reporter), digests, metadata)

    def _hash_backup(self, live: Stored, backup: Stored) -> str:
        sha256 = sha256_of(self._primary.open(backup), self._site.reporter)
        original = self._item.original
        # For a rollback the true hash decides, whatever the metadata claims.
        accepted = (sha256,) if original else self._accepted
        require_faithful(self._ledger, live, backup, sha256, accepted)
        if original and sha256 not in original.may_replace:
            raise later_change(self._primary, live.key, self._run.undoes)
        return sha256

    def _build_from_elsewhere(self) -> Built | None:
        item = self._item
        if item.original:
            if item.original.sha256 is None:
                return None
            return self._build_checked(self._original_backup(item.original.backups[PRIMARY]))
        if item.outside or item.source is None:
            return self._build_checked(None)
        source = self._primary.head(item.source.key)
        if source is None or source.etag != item.source_etag:
            raise changed_meanwhile(self._primary, item.source.key)
        return self._build_checked(self._primary.with_access_and_tags(source, self._site.reporter))

    def _original_backup(self, recorded: Stored) -> Stored:
        vault = self._primary.sibling(recorded.bucket)
        if backup := vault.head(recorded.key):
            return backup
        raise StoreError(
            f"The backup {vault.url(recorded.key)} is gone.",
            "Restore it from the bucket's version history, or from the mirror's backup.",
        )

    def _build_checked(self, source: Stored | None) -> Built:
        item, built = self._item, self.build(source)
        actual = built.spliced.old_sha256
        label = self._primary.sibling(source.bucket).url(source.key) if source else item.outside
        if item.original and actual != item.original.sha256:
            raise ConflictError(
                f"{label} has SHA-256 {actual}, not the original's {item.original.sha256}.",
                "Restore it from the bucket's version history, or from the mirror's backup.",
            )
        if not item.original:
            require_published_hash(label, item.source_sha256, actual, self._accepted)
        return built
