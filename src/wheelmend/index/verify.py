"""Checks that wheels, sidecars and pages agree in every store and at the public URL."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

from wheelmend.errors import StoreError
from wheelmend.index.compare import differences
from wheelmend.index.goal import Goal
from wheelmend.index.links import page_url
from wheelmend.index.public import Mismatch, PublicCheck
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.state import Snapshot
from wheelmend.site.site import Site


@dataclass(frozen=True)
class Verification:
    """The result of `verify`."""

    checked: tuple[str, ...]
    mismatches: tuple[Mismatch, ...]
    purge: tuple[str, ...]
    """The public URLs that still serve something old."""


def verify(
    site: Site,
    goals: Sequence[Goal],
    snapshot: Snapshot,
    *,
    rehash: bool = False,
    cdn_wait: int | None = None,
    is_outdated: Callable[[], bool] = lambda: False,
) -> Verification:
    """Judges the snapshot, then compares the public URL with it. It writes nothing.

    It stops waiting for caches once `is_outdated` says that of the snapshot.
    """
    if rehash:
        everything = list(product(snapshot.copies, site.stores))
        snapshot = StoreReader(site).rehashed(snapshot, everything)
    stores, mismatches = {store.name: store for store in site.stores}, []
    wrong_at_origin = set()
    for each in differences(snapshot, goals):
        where = stores[each.store].url(each.key)
        if each.severity == "error":
            mismatches.append(Mismatch(where, each.problem))
            if each.store == site.primary.name:
                wrong_at_origin.add(page_url(site.public_url, each.key))
        elif each.check == "outranked":
            site.reporter.warn(f"On {each.key}, {each.problem}.")
        elif each.severity == "warning":
            site.reporter.warn(
                f"{each.key if each.key in snapshot.pages else where} {each.problem}."
            )

    checked = [store.url("") for store in site.stores]
    purge: list[str] = []
    if site.public_url:
        checked.append(site.public_url)
        # While the stores themselves disagree, waiting for caches can't help.
        wait = 0 if mismatches else cdn_wait
        try:
            stale = PublicCheck(site, snapshot, goals, rehash).until_fresh(wait, is_outdated)
        except StoreError as error:  # The report of what went live must still reach the user.
            mismatches.append(Mismatch(site.public_url, f"not checked. {error.cause.rstrip('.')}"))
        else:
            mismatches += stale
            urls = dict.fromkeys(mismatch.where for mismatch in stale)
            purge = [url for url in urls if url not in wrong_at_origin]
    return Verification(tuple(checked), tuple(mismatches), tuple(purge))
