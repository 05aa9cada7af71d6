"""Prepares one wheel in every store, up to an open upload on its live key."""

import base64
from dataclasses import replace

from wheelmend.errors import ConflictError
from wheelmend.publish.backup import back_up, changed_meanwhile
from wheelmend.publish.ledger import Ledger
from wheelmend.publish.origin import Built, Origin, Secured, later_change
from wheelmend.publish.records import Item, Receipt, Run, Swap
from wheelmend.publish.request import describe_mended
from wheelmend.store import multipart
from wheelmend.store.bucket import Bucket
from wheelmend.store.config import PRIMARY
from wheelmend.store.objects import Stored, Traits, etag_of, portable, with_checksum
from wheelmend.threads import in_parallel
from wheelmend.wheel.status import Status


class Stager:
    def __init__(self, ledger: Ledger, run: Run, item: Item, *, smoke: bool = False) -> None:
        self._ledger, self._run, self._item, self._smoke = ledger, run, item, smoke
        self._site = ledger.site
        self._origin = Origin(ledger, run, item, smoke)

    def stage(self) -> Receipt:
        ledger, run, item = self._ledger, self._run, self._item
        if receipt := ledger.receipt(run, item):
            if self._smoke and item.source and item.status == Status.WOULD_FIX:
                self._origin.wheel(receipt.source)  # Whoever staged it may have skipped the test.
            return receipt
        try:
            return ledger.add_receipt(run, item, self._stage())
        except ConflictError:
            # A second job on the same run may have overtaken this one.
            if receipt := ledger.receipt(run, item):
                return receipt
            raise

    def restage(self, receipt: Receipt, stores: list[Bucket]) -> Receipt:
        """Fills new uploads in place of lost ones, with the very same bytes."""
        built = self._origin.build(receipt.source)
        if built.spliced.sha256 != receipt.sha256:
            raise ConflictError(
                f"Staging {self._item.place.filename} again gives other bytes than were staged.",
                "Start again from the plan, with one version of wheelmend for all steps.",
            )
        swaps = in_parallel(
            lambda store: (store.store, self._fill(store, receipt.swaps[store.store], built)),
            stores,
        )
        receipt = replace(receipt, swaps=receipt.swaps | dict(swaps))
        self._ledger.replace_receipt(self._run, self._item, receipt)
        return receipt

    def _stage(self) -> Receipt:
        place, primary = self._item.place, self._site.primary
        live = primary.head(place.key)
        if etag_of(live) != self._item.etag:
            raise changed_meanwhile(primary, place.key)
        live = live and primary.with_access_and_tags(live, self._site.reporter)
        had_sidecar = primary.head(place.sidecar_key) is not None
        stores = [store for store in self._site.stores if store.store in self._run.buckets]

        def secure(store: Bucket) -> Secured | None:
            if store is primary:
                return self._origin.secure(live)
            # Only a head start: the mirror's swap finds this backup, or makes it.
            if self._item.status == Status.WOULD_FIX and (copy := store.head(place.key)):
                back_up(self._ledger, self._run, store, place, copy)
            return None

        [secured] = filter(None, in_parallel(secure, stores))
        traits = self._primary_traits(live, secured.built)

        def swap_in(store: Bucket) -> tuple[str, Swap]:
            if store is primary:
                return store.store, self._primary_swap(live, secured, traits)
            return store.store, self._mirror_swap(store, secured.built, portable(traits))

        receipt = Receipt(dict(in_parallel(swap_in, stores)), secured.live_sha256, had_sidecar)
        if not (built := secured.built):
            return receipt
        return replace(
            receipt,
            sha256=built.spliced.sha256,
            size=built.spliced.segments.size,
            source=built.source,
            source_sha256=built.spliced.old_sha256,
            metadata=base64.b64encode(built.metadata).decode(),
            mended=describe_mended(built.spliced.mended),
        )

    def _primary_traits(self, live: Stored | None, built: Built | None) -> Traits:
        if original := self._item.original:
            return original.traits.get(PRIMARY, {})
        model = live or (built.source if built else None)
        return model.traits if model else self._site.primary.public_access()

    def _primary_swap(self, live: Stored | None, secured: Secured, traits: Traits) -> Swap:
        swap = Swap(live, secured.backup)
        if self._item.status != Status.WOULD_FIX:
            return swap
        if secured.built is None:
            return replace(swap, remove=live is not None)
        swap = replace(swap, donor=secured.built.source, traits=traits)
        return self._fill(self._site.primary, swap, secured.built)

    def _mirror_swap(self, mirror: Bucket, built: Built | None, traits: Traits) -> Swap:
        """The mirror is never read: each part that it copies is held to the primary's bytes."""
        item, original = self._item, self._item.original
        live = mirror.head(item.place.key)
        has = (live.sha256, live.size) if live else None
        wanted = (built.spliced.sha256, built.spliced.segments.size) if built else None
        if has == wanted and item.mirror != "corrupt":
            return Swap(live)
        if original and live and live.sha256 not in (None, *original.may_replace):
            raise later_change(mirror, live.key, self._run.undoes)
        backup = live and back_up(self._ledger, self._run, mirror, item.place, live)
        if built is None:
            return Swap(live, backup, remove=True)
        if original:
            donor = original.backups.get(mirror.store, backup)
            traits = original.traits.get(mirror.store, traits)
        else:
            renamed = item.source and item.source != item.place
            donor = backup or (mirror.head(item.source.key) if item.source and renamed else None)
            traits = live.traits if live else traits
        return self._fill(mirror, Swap(live, backup, donor, traits), built)

    def _fill(self, store: Bucket, swap: Swap, built: Built) -> Swap:
        traits = with_checksum(swap.traits, built.spliced.sha256)
        upload = self._ledger.begin_upload(self._run, store, self._item.place.key, traits)
        upload = multipart.fill_with_splice(
            store, upload, built.spliced.segments, built.digests, swap.donor, self._site.reporter
        )
        return replace(swap, upload=upload)
