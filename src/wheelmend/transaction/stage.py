"""Prepares one change in every store, up to a pending file on its live key."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import filterfalse

from msgspec.structs import replace

from wheelmend.errors import ConflictError
from wheelmend.store.base import MissingError, Revision, Store, etag_of
from wheelmend.store.traits import Traits, access_only, portable, with_checksum, with_lock_of
from wheelmend.threads import ahead, in_parallel
from wheelmend.transaction.backup import back_up, changed_since_plan, later_change
from wheelmend.transaction.building import Builder, NewWheel, PartStream, Patcher, Prepared
from wheelmend.transaction.changes import (
    Absent,
    Backup,
    Change,
    CopyOf,
    External,
    MirrorState,
    Patched,
)
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.recording import record_at, record_for
from wheelmend.transaction.records import Receipt, Run, State, Swap
from wheelmend.wheel.splice import describe_mended

_DOWNLOADS_IN_FLIGHT = 3
_FILES_IN_FLIGHT = 12


def require_not_given_up(run: Run) -> Run:
    """Raises ConflictError unless the run is open or committed."""
    if not run.state.is_open and run.state != State.COMMITTED:
        raise ConflictError(f"Run {run.id} is {run.state}.", "Start again from the plan.")
    return run


def stage(
    ledger: Ledger,
    run: Run,
    changes: Sequence[Change],
    patch: Patcher,
    *,
    patch_again: bool = False,
) -> None:
    """Stages what has no receipt yet. With `patch_again`, `patch` also sees the other wheels."""

    def stage_one(change: Change, in_flight: int = 1) -> None:
        stager = Stager(ledger, run, change, patch)
        stager.builder.in_flight = in_flight
        if receipt := ledger.receipt(run, change):
            if patch_again:
                stager.builder.patched(receipt.source)
            return
        try:
            stager.stage()
        except (ConflictError, MissingError) as error:
            _stop_if_ended(ledger, run)  # An abort takes the pending files away.
            if not ledger.receipt(run, change):  # A second job on the run may have overtaken us.
                if isinstance(error, ConflictError):
                    ledger.close(run, State.CONFLICTED, only_from=State.PLANNED)
                raise
        _stop_if_ended(ledger, run)

    wanted = [change for change in changes if change.needs_staging]
    ledger.site.reporter.show_warnings()  # There is still time to stop.
    plain = list(filter(_is_plain, wanted))
    if in_flight := min([len(plain), *map(_most_in_flight, plain)]):
        in_parallel(lambda change: stage_one(change, in_flight), plain, in_flight)
    for change in filterfalse(_is_plain, wanted):
        stage_one(change)


def _is_plain(change: Change) -> bool:
    """Whether it only moves bytes. A recipe may need much memory, and scratch disk."""
    is_patched = isinstance(change.content, Patched | External) and not change.is_verbatim
    return (change.only_creates and not is_patched) or isinstance(change.content, Absent)


def _most_in_flight(change: Change) -> int:
    """By the memory that each takes. A read from a store or a URL runs ahead."""
    is_local = isinstance(change.content, External) and change.content.path_or_url.startswith("/")
    return _FILES_IN_FLIGHT if is_local or change.is_retired else _DOWNLOADS_IN_FLIGHT


def _stop_if_ended(ledger: Ledger, run: Run) -> None:
    now = ledger.as_it_is_now(run)
    if now and not now.state.is_open:
        require_not_given_up(ledger.close(now, now.state))


class Stager:
    """Stages one change."""

    def __init__(self, ledger: Ledger, run: Run, change: Change, patch: Patcher) -> None:
        self._ledger, self._run, self._change, self._site = ledger, run, change, ledger.site
        self.builder = Builder(ledger, run, change, patch)

    def restage(self, receipt: Receipt, stores: list[Store]) -> Receipt:
        """Fills new pending files in place of lost ones, with the very same bytes."""
        new = self.builder.build(receipt.source)
        if new.spliced.sha256 != receipt.sha256:
            raise ConflictError(
                f"Staging {self._change.location.filename} again gives other bytes than before.",
                "Start again from the plan, with one version of wheelmend for all steps.",
            )
        swaps = in_parallel(
            lambda store: (store.name, self._fill(store, receipt.swaps[store.name], new)), stores
        )
        receipt = replace(receipt, swaps=receipt.swaps | dict(swaps))
        self._ledger.replace_receipt(self._run, self._change, receipt)
        return receipt

    def stage(self) -> None:
        """Prepares the change in every store of the run, without making anything live."""
        with ExitStack() as stack:
            for store in (each for each in self._site.stores if each.name in self._run.stores):
                if stream := self._stream_to(store):
                    self.builder.streams[store.name] = stack.enter_context(stream)
            self._stage()

    def _stream_to(self, store: Store) -> PartStream | None:
        """For a copy that the store can't make itself. An upload begins with its checksum."""
        change, content, primary = self._change, self._change.content, self._site.primary
        if not (change.only_creates and change.is_verbatim and store.features.parts):
            return None
        if self.builder.hashed_by_the_plan:
            return None
        assert isinstance(content, CopyOf | External)
        traits: Traits = {}
        if isinstance(content, CopyOf):
            is_at_hand = store is primary or store.head(content.source.key)
            if not (source := None if is_at_hand else primary.head(content.source.key)):
                return None
            traits = portable(source.traits)
        if not content.sha256 or (store is not primary and store.head(change.key)):
            return None
        traits |= self._access_of_its_page(store)
        begun_with = with_checksum(traits, content.sha256)
        pending = self._ledger.prepare(self._run, store, change.key, begun_with)
        return PartStream(store, pending, traits, content.sha256)

    def _stage(self) -> None:
        change, primary = self._change, self._site.primary
        live, sidecar = in_parallel(primary.head, (change.key, change.location.sidecar_key))
        if etag_of(live) != change.before.etag:
            raise changed_since_plan(primary, change.key)
        live = live and primary.with_access_and_tags(live, self._site.reporter)
        had_sidecar = bool(sidecar) or any(each.metadata_hashes for each in change.before.entries)
        stores = [store for store in self._site.stores if store.name in self._run.stores]

        def back_up_and_hash(store: Store) -> Prepared | None:
            if store is primary:
                return self.builder.prepare(live)
            # Only a head start: the mirror's swap finds this backup, or makes it.
            if change.writes_primary and (copy := store.head(change.key)):
                back_up(self._ledger, self._run, store, change.location, copy)
            return None

        [prepared] = filter(None, in_parallel(back_up_and_hash, stores))
        _stop_if_ended(self._ledger, self._run)
        traits = self._primary_traits(live, prepared.new)

        def swap_in(store: Store) -> tuple[str, Swap]:
            if store is primary:
                return store.name, self._primary_swap(live, prepared, traits)
            return store.name, self._mirror_swap(store, prepared.new, portable(traits))

        receipt = Receipt(dict(in_parallel(swap_in, stores)), prepared.live_sha256, had_sidecar)
        if new := prepared.new:
            receipt = replace(
                receipt,
                sha256=new.spliced.sha256,
                size=new.spliced.segments.size,
                source=new.source,
                source_sha256=new.spliced.old_sha256,
                metadata=new.metadata,
                python_changed=new.python_changed,
                mended=describe_mended(new.spliced.mended),
            )
        if self._site.has_provenance and change.location.is_wheel:
            record = record_for(self._ledger, self._run, change, new.spliced) if new else None
            replaced = record_at(self._ledger, change.key) if live else None
            receipt = replace(receipt, record=record, replaced_record=replaced)
        self._ledger.add_receipt(self._run, change, receipt)

    def _access_of_its_page(self, store: Store) -> Traits:
        """For a wheel that has no other wheel to take its access from."""
        if access := store.default_access():
            return access
        pages = self._change.pages
        keys = pages.keys if pages and store.features.acls_and_tags else ()

        def look() -> Traits:
            page = next(filter(None, ahead(store.head, keys, 2)), None)
            return store.access_like(page, self._site.reporter)

        return self._ledger.once((store.name, keys), look)

    def _primary_traits(self, live: Revision | None, new: NewWheel | None) -> Traits:
        if isinstance(content := self._change.content, Backup):
            return content.traits.get(self._site.primary.name, {})
        model = live or (new.source if new else None)
        primary = self._site.primary
        if model and self._change.only_creates and primary.features.acls_and_tags:
            # The channel that it comes from may be a private one.
            access = self._access_of_its_page(primary) or access_only(model.traits)
            kept = model.traits.keys() - access_only(model.traits).keys()
            return {name: model.traits[name] for name in kept} | access
        return model.traits if model else self._access_of_its_page(primary)

    def _primary_swap(self, live: Revision | None, prepared: Prepared, traits: Traits) -> Swap:
        swap = Swap(live, prepared.backup)
        if not self._change.writes_primary:
            return swap
        if prepared.new is None:
            return replace(swap, remove=live is not None)
        if stream := self.builder.streams.get(self._site.primary.name):
            return replace(swap, traits=stream.traits, pending=stream.finish())
        swap = replace(swap, donor=prepared.new.source, traits=traits)
        return self._fill(self._site.primary, swap, prepared.new)

    def _mirror_swap(self, mirror: Store, new: NewWheel | None, traits: Traits) -> Swap:
        """A mirror is never read: each part that it copies is held to the primary's bytes."""
        change = self._change
        live, stream = mirror.head(change.key), self.builder.streams.get(mirror.name)
        has = (live.sha256, live.size) if live else None
        wanted = (new.spliced.sha256, new.spliced.segments.size) if new else None
        is_corrupt = change.mirrors.get(mirror.name) == MirrorState.CORRUPT
        if (has == wanted and not is_corrupt) or mirror.name in change.kept_in:
            return Swap(live)
        if live:
            self._require_replaceable(mirror, live, new)
            live = mirror.with_access_and_tags(live, self._site.reporter)
        elif new and stream and stream.sha256 == new.spliced.sha256:
            return Swap(None, traits=stream.traits, pending=stream.finish())
        backup = live and back_up(self._ledger, self._run, mirror, change.location, live)
        if new is None:
            return Swap(live, backup, remove=True)
        return self._fill(mirror, self._with_donor(mirror, Swap(live, backup, backup, traits)), new)

    def _require_replaceable(self, mirror: Store, live: Revision, new: NewWheel | None) -> None:
        change, reporter = self._change, self._site.reporter
        only = new.spliced.sha256 if new and change.only_creates else None
        if only and (live.sha256 or mirror.rehash(live, reporter)) != only:
            raise changed_since_plan(mirror, live.key)
        if change.may_replace and live.sha256 not in (None, *change.may_replace):
            raise later_change(mirror, live.key, self._run.undoes)

    def _with_donor(self, mirror: Store, swap: Swap) -> Swap:
        """Also with the headers that the mirror's new copy gets, given the primary's."""
        content = self._change.content
        if isinstance(content, Backup):
            traits = content.traits.get(mirror.name) or swap.traits | self._access_of_its_page(
                mirror
            )
            return replace(swap, donor=content.backups.get(mirror.name, swap.backup), traits=traits)
        if swap.before:
            return replace(swap, traits=swap.before.traits)
        if isinstance(content, Patched | CopyOf) and content.source.key != self._change.key:
            swap = replace(swap, donor=mirror.head(content.source.key))
        return replace(swap, traits=swap.traits | self._access_of_its_page(mirror))

    def _fill(self, store: Store, swap: Swap, new: NewWheel) -> Swap:
        # A lock stays with its key: it goes to no copy, and only a rollback brings it back.
        restored = swap.traits if isinstance(self._change.content, Backup) else {}
        traits = with_lock_of(swap.before.traits if swap.before else restored, swap.traits)
        traits = with_checksum(traits, new.spliced.sha256)
        pending = self._ledger.prepare(self._run, store, self._change.key, traits)
        reporter = self._site.reporter
        pending = store.fill_with_wheel(pending, new.spliced, new.digests, swap.donor, reporter)
        return replace(swap, pending=pending)
