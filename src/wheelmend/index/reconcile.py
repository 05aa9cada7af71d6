"""Brings sidecars and pages in line with the live wheels. It writes only what differs."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from wheelmend import stopping
from wheelmend.errors import ConflictError, StoreError, WheelmendError
from wheelmend.index.differences import Difference, PageCure, SidecarCure, differences
from wheelmend.index.encodings import read_page
from wheelmend.index.expectation import Expectation
from wheelmend.index.link_order import in_waves, without_early_links
from wheelmend.index.pages_above import update_pages_above
from wheelmend.index.published import hash_mismatch
from wheelmend.index.salvage import Salvage
from wheelmend.index.snapshot import Observer, Pages, Snapshot
from wheelmend.site.site import Site
from wheelmend.store.base import Document, MissingError, Revision, Store
from wheelmend.store.traits import CHECKSUM_KEY, with_checksum
from wheelmend.threads import in_parallel

_ROUNDS = 10
Announce = Callable[[set[str]], None]


def reconcile(
    site: Site,
    expected: Sequence[Expectation],
    pages: Pages | None = None,
    announce: Announce | None = None,
) -> Snapshot:
    """Rewrites sidecars and links until they match the live wheels, and returns its last look.

    A failure is raised only after everything else is done. `pages` may hold pages that were read
    earlier. `announce` is told of the keys before they are written.
    """
    with stopping.last_duty(salvage_for(site, expected).run):
        return _reconcile(site, expected, pages, announce)


def unlist(site: Site, leaving: Sequence[Expectation]) -> None:
    """Removes the links to these wheels. After a stop, the caller's salvage puts them back."""
    _reconcile(site, [replace(each, unlisted=True) for each in leaving], None)


def salvage_for(site: Site, expected: Sequence[Expectation]) -> Salvage:
    """What to do for these wheels if the process is told to stop."""

    def mend(stores: Sequence[Store]) -> bool:
        reconciler = _Reconciler(site, expected)
        snapshot = reconciler.until_settled(stores, None)
        if not reconciler.failures:
            update_pages_above(site, expected, snapshot)
        return not reconciler.failures

    return Salvage(site, expected, mend)


def _reconcile(
    site: Site,
    expected: Sequence[Expectation],
    pages: Pages | None,
    announce: Announce | None = None,
) -> Snapshot:
    reconciler = _Reconciler(site, expected, announce)
    try:
        snapshot = reconciler.until_settled(site.stores, pages)
    except StoreError:
        if site.mirrors:  # If it is a mirror that can't be read, the primary need not stay stale.
            reconciler.until_settled([site.primary], None)
        raise
    if reconciler.failures:
        raise next(iter(reconciler.failures.values()))
    update_pages_above(site, expected, snapshot)
    return snapshot


class _Reconciler:
    def __init__(
        self, site: Site, expected: Sequence[Expectation], announce: Announce | None = None
    ) -> None:
        self._announce = announce
        self._site, self._expected, self._observer = site, expected, Observer(site, expected)
        self._stores = {store.name: store for store in site.stores}
        self.failures: dict[tuple[str, str], WheelmendError] = {}

    def until_settled(self, stores: Sequence[Store], pages: Pages | None) -> Snapshot:
        """Looks again after each round of writes, since a wheel may have changed meanwhile."""
        for _ in range(_ROUNDS):
            snapshot = self._with_doubts_settled(self._observer.snapshot(stores, pages))
            found = self._due(snapshot)
            curable = [d for d in found if d.cure and (d.store, d.key) not in self.failures]
            if not (curable or pages):
                for each in found:
                    if each.check == "link-unchecked":
                        self._site.reporter.warn(f"{each.key} {each.problem}.")
                return snapshot
            pages, sidecars = None, [d for d in curable if isinstance(d.cure, SidecarCure)]
            if not self._all([(d, partial(self._write_sidecar, snapshot, d)) for d in sidecars]):
                continue
            by_page: dict[tuple[str, str], list[Difference]] = {}
            for each in self._due(snapshot) if sidecars else found:
                if isinstance(each.cure, PageCure) and (each.store, each.key) not in self.failures:
                    by_page.setdefault((each.store, each.key), []).append(each)
            failures = len(self.failures)
            for wave in in_waves(list(by_page.values())):
                writes = [(ds[0], partial(self._write_page, snapshot, ds)) for ds in wave]
                if not self._all(writes) or len(self.failures) > failures:
                    break
        raise ConflictError(
            f"{self._stores[curable[0].store].url(curable[0].key)} keeps being rewritten by "
            "someone else.",
            "Wait for the indexer, or whatever else writes there, to finish, then run `wheelmend "
            "refresh`.",
        )

    def _due(self, snapshot: Snapshot) -> list[Difference]:
        found, sees_all = (
            differences(snapshot, self._expected),
            len(snapshot.stores) == len(self._stores),
        )
        return without_early_links(found, self.failures, sees_all)

    def _with_doubts_settled(self, snapshot: Snapshot) -> Snapshot:
        """A link may be right and the checksum wrong: rehash where no run vouches for a change."""
        primary, doubted = self._site.primary, []
        for wheel in (each for each in self._expected if not each.unlisted):
            key = wheel.location.key
            live = snapshot.copies[key][primary.name].wheel
            if live and not live.native_sha256 and live.sha256 not in (None, wheel.sha256):
                links = (link for page in wheel.pages.keys for link in snapshot.links_to(key, page))
                if any(link.entry.sha256 not in (None, live.sha256) for link in links):
                    doubted.append((key, primary))
        snapshot = self._observer.rehashed(snapshot, doubted)
        for key, _ in doubted:
            copy = snapshot.copies[key][primary.name]
            if copy.true_sha256 and copy.sha256 and copy.true_sha256 != copy.sha256:
                error = hash_mismatch(primary.url(key), copy.sha256, copy.true_sha256)
                self.failures[primary.name, key] = error
        return snapshot

    def _all(self, writes: Sequence[tuple[Difference, Callable[[], None]]]) -> bool:
        """False if someone else got to one of the files first."""

        def attempt(difference: Difference, write: Callable[[], None]) -> bool:
            try:
                write()
            except (ConflictError, MissingError):
                return False  # It may be our own write, whose reply was lost.
            except StoreError as error:
                self.failures[difference.store, difference.key] = error
            return True

        if self._announce:
            self._announce({difference.key for difference, _ in writes})
        return all(in_parallel(lambda each: attempt(*each), writes))

    def _write_sidecar(self, snapshot: Snapshot, difference: Difference) -> None:
        """Also notes the result in the snapshot, for the links that are written next."""
        assert isinstance(difference.cure, SidecarCure)
        store, key, data = self._stores[difference.store], difference.key, difference.cure.data
        copies = snapshot.copies[difference.wheel.location.key]
        copy = copies[store.name]
        old = copy.sidecar.revision if copy.sidecar else None
        if data is None:
            assert old is not None
            store.delete(old)
            copies[store.name] = replace(copy, sidecar=None)
            return
        traits = store.access_like(copy.wheel or old, self._site.reporter)
        if old:
            traits |= old.traits
            if CHECKSUM_KEY in old.traits.get("Metadata", {}):
                traits = with_checksum(traits, hashlib.sha256(data).hexdigest())
        store.put(key, data, traits, old)
        written = Revision(key, len(data), "", native_sha256=True)
        copies[store.name] = replace(copy, sidecar=Document(data, written))

    def _write_page(self, snapshot: Snapshot, found: list[Difference]) -> None:
        store, key, settings = self._stores[found[0].store], found[0].key, found[0].wheel.pages
        cures = [(d.cure, d.wheel.pages) for d in found if isinstance(d.cure, PageCure)]
        edits = [
            replace(cure.edit, spellings=pages.spellings.get(key, ()))
            for cure, pages in cures
            if cure.edit
        ]
        page, old = cures[0][0].page, snapshot.pages[key].get(store.name)
        data = page.render(edits)
        removes = key not in settings.empty and any(edit.entry is None for edit in edits)
        if removes and not read_page(key, data, store.name, page.hosts).positions():
            if old:
                store.delete(old.revision)
            return
        if old:
            traits = store.with_access_and_tags(old.revision, self._site.reporter).traits
        elif emptied := settings.emptied.get(key, {}).get(store.name):
            traits = emptied.traits
        else:
            wheel = snapshot.copies[found[0].wheel.location.key][store.name].wheel
            traits = store.default_access() or store.access_like(wheel, self._site.reporter)
            traits = traits | {"ContentType": page.content_type}
            traits |= {"CacheControl": settings.cache_control} if settings.cache_control else {}
        if CHECKSUM_KEY in traits.get("Metadata", {}):
            traits = with_checksum(traits, hashlib.sha256(data).hexdigest())
        store.put(key, data, traits, old.revision if old else None)
