"""Makes one staged file live, in one store after the other."""

from contextlib import suppress

from msgspec.structs import replace

from wheelmend.errors import ConflictError
from wheelmend.index.state import Snapshot
from wheelmend.store.base import MissingError, Revision, Store, etag_of
from wheelmend.transaction.backup import changed_since_plan
from wheelmend.transaction.building import Patcher
from wheelmend.transaction.changes import Change, CopyOf, Patched
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import Receipt, Run
from wheelmend.transaction.stage import Stager


class Swapper:
    """Makes one change live in each store, and keeps track of those that still wait."""

    def __init__(
        self, ledger: Ledger, run: Run, change: Change, receipt: Receipt, patch: Patcher
    ) -> None:
        self._stager = Stager(ledger, run, change, patch)
        self._reporter, self._primary = ledger.site.reporter, ledger.site.primary
        self.change, self._receipt = change, receipt
        self._stores = [store for store in ledger.site.stores if store.name in receipt.swaps]
        self.waiting = list(self._stores)

    def _is_new(self, live: Revision | None) -> bool:
        if live is None:
            return self._receipt.sha256 is None
        return (live.sha256, live.size) == (self._receipt.sha256, self._receipt.size)

    def _was_pulled_in(self, mirror: Store, live: Revision) -> bool:
        """Whether a download has copied the primary's wheel into a mirror that reads through."""
        receipt, old = self._receipt, self._receipt.swaps[self._primary.name].before
        if live.size not in (old and old.size, receipt.size):
            return False
        if old and live.etag == old.etag:
            return True
        sha256 = live.sha256 or mirror.rehash(live, self._reporter)
        return sha256 in (old and old.sha256, receipt.replaced_sha256, receipt.sha256)

    def _still_waits(self, store: Store, written: bool = False) -> bool:
        swap, live = self._receipt.swaps[store.name], store.head(self.change.key)
        unchanged = etag_of(live) == etag_of(swap.before)
        # A corrupt copy can claim the right hash, so there only a new ETag proves the swap.
        if self._is_new(live) and (written or not unchanged or not self._is_new(swap.before)):
            return False
        if unchanged:
            return swap.writes
        removing = self._receipt.sha256 is None
        may_pull = store is not self._primary and (swap.before is None or removing)
        if not (live and may_pull and self._was_pulled_in(store, live)):
            raise changed_since_plan(store, self.change.key)
        swap = replace(swap, before=live, remove=removing)
        self._receipt = replace(self._receipt, swaps=self._receipt.swaps | {store.name: swap})
        return True

    def lost_files(self) -> list[Store]:
        """Returns the stores whose pending file is gone.

        Raises ConflictError if a live file has changed.
        """
        waiting = [store for store in self.waiting if self._still_waits(store)]
        # Until the primary has let a wheel go, a mirror can pull it in.
        if not (self._primary in waiting and self._receipt.sha256 is None):
            self.waiting = waiting
        # A copy of a wheel that has been rebuilt since would hide the rebuild.
        content, source = self.change.content, self._receipt.source
        is_copy = isinstance(content, Patched | CopyOf) and content.source.key != self.change.key
        waits = is_copy and self._primary in waiting
        if waits and source and etag_of(self._primary.head(source.key)) != source.etag:
            raise changed_since_plan(self._primary, source.key)
        pending = ((store, self._receipt.swaps[store.name].pending) for store in waiting)
        return [store for store, file in pending if file and not store.is_ready(file)]

    def notice_copies(self, snapshot: Snapshot) -> None:
        """Marks the mirrors that hold a removed wheel again, so that it is removed once more.

        A download that began before the removal can copy the wheel into a mirror after it.
        """
        copies = snapshot.copies.get(self.change.key)
        if copies and self._receipt.sha256 is None and not copies[self._primary.name].file:
            holders = (store for store in self._stores if copies[store.name].file)
            self.waiting = [store for store in holders if store.name not in self.change.kept_in]

    def restage(self, stores: list[Store]) -> None:
        """Stages the change again in the stores that lost its pending file."""
        filename = self.change.location.filename
        self._reporter.note(f"An upload of {filename} is gone; staging it again.")
        self._receipt = self._stager.restage(self._receipt, stores)

    def go_live(self) -> None:
        """Publishes in each waiting store. It stops at one that did not take the file."""
        # The primary goes first: of two runs, only the one that wins there touches a mirror.
        while self.waiting:
            store = self.waiting[0]
            swap, written = self._receipt.swaps[store.name], False
            # These two also follow a lost reply to a write that succeeded, so a look decides.
            with suppress(ConflictError, MissingError):
                if swap.pending:
                    store.publish(swap.pending, swap.before)
                elif swap.remove and swap.before:
                    store.delete(swap.before)
                written = True
            if self._still_waits(store, written):
                return
            self.waiting.pop(0)
