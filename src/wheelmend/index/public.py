"""Follows the public index as pip does, and compares what it serves with the primary store."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urljoin

from wheelmend.errors import ConflictError, NoMatchError
from wheelmend.index.encodings import read_page
from wheelmend.index.entry_rules import corrected
from wheelmend.index.expectation import Expectation
from wheelmend.index.links import page_url
from wheelmend.index.restoring import state_to_restore
from wheelmend.index.snapshot import Copy, Snapshot
from wheelmend.site.site import Site
from wheelmend.store.http import fetch, open_url
from wheelmend.threads import in_parallel
from wheelmend.wheel.directory import TAIL
from wheelmend.wheel.source import sha256_of

_GRACE_SECONDS = 10
LONGEST_DEFAULT_WAIT = 900


@dataclass(frozen=True)
class Mismatch:
    """A file or URL that is not as it should be."""

    where: str
    problem: str


class PublicCheck:
    """Compares what the public URL serves with the stores.

    It remembers which files were fresh, so that it can be repeated cheaply.
    """

    def __init__(
        self, site: Site, snapshot: Snapshot, expected: Sequence[Expectation], rehash: bool
    ) -> None:
        self._site, self._snapshot, self._expected, self._rehash = site, snapshot, expected, rehash
        self._fresh: set[str] = set()
        self._max_age = 0

    def until_fresh(self, wait: int | None, is_outdated: Callable[[], bool]) -> list[Mismatch]:
        """Waits until nothing is stale, and returns what still is when the time is up.

        Without `wait`, it waits for as long as a stale page may be cached.
        """
        started, pause = time.monotonic(), 1.0
        while stale := self.stale():
            allowed = min(self._max_age + _GRACE_SECONDS, LONGEST_DEFAULT_WAIT)
            left = (allowed if wait is None else wait) - (time.monotonic() - started)
            if left <= 0 or is_outdated():
                break
            self._site.reporter.note(f"{stale[0].where} is stale; waiting up to {left:.0f} s.")
            time.sleep(min(pause, left))
            pause = min(2 * pause, 30)
        return stale

    def stale(self) -> list[Mismatch]:
        """Looks once, and returns the files that are stale."""
        files: dict[str, Copy] = {}
        stale = [found for key in self._snapshot.pages for found in self._check_page(key, files)]
        urls = [url for url in files if url not in self._fresh]
        workers = 1 if self._rehash else 8
        problems = in_parallel(lambda url: self._file_problem(url, files[url]), urls, workers)
        for url, problem in zip(urls, problems, strict=True):
            if problem:
                stale.append(Mismatch(url, problem))
            else:
                self._fresh.add(url)
        return stale

    def _check_page(self, key: str, files: dict[str, Copy]) -> Iterator[Mismatch]:
        snapshot, primary = self._snapshot, self._snapshot.stores[0]
        wheels = [each for each in self._expected if key in each.pages.keys]
        # A rollback of `check --fix` brings faults back on purpose.
        wheels = [each for each in wheels if not state_to_restore(snapshot, each)]
        if not any(each.removed or snapshot.links_to(each.location.key, key) for each in wheels):
            return
        url = page_url(self._site.public_url, key)
        data, max_age = fetch(url) or (b"", 0)
        page, problems = read_page(key, data, primary, snapshot.hosts), []
        for wheel in wheels:
            filename, copy = wheel.location.filename, snapshot.copies[wheel.location.key][primary]
            links = page.links_to(wheel.location.key)
            if bool(links) != bool(snapshot.links_to(wheel.location.key, key)):
                problems.append(f"{'still lists' if links else 'does not list'} {filename}")
            for link in links if copy.wheel else ():
                _, faults = corrected(link.entry, wheel, copy, page)
                problems += [f"the link to {filename} {fault}" for _, fault in faults]
                target = urljoin(urljoin(url, page.base), link.entry.url)
                # A mirror would fetch what it lacks from the primary, and keep it.
                store = link.destination.store if link.destination else primary
                reads_through = store in snapshot.reading_through
                own = snapshot.copies[wheel.location.key][store] if reads_through else copy
                if own.wheel:
                    files[target] = copy
                if link.entry.metadata_hashes and copy.sidecar and own.sidecar:
                    files[f"{target}.metadata"] = copy
        if problems:
            self._max_age = max(self._max_age, max_age)
        yield from (Mismatch(url, problem) for problem in problems)

    def _file_problem(self, url: str, copy: Copy) -> str | None:
        if url.endswith(".metadata") and copy.sidecar:
            served = fetch(url)
            return None if served and served[0] == copy.sidecar.data else "is not the live sidecar"
        assert copy.wheel is not None
        try:
            public = open_url(url, self._site.work_dir)
            # The directory's end holds RECORD's CRC, which any fix changes.
            tail = (max(0, public.size - TAIL), public.size)
            same = public.size == copy.wheel.size
            same = same and public.read(*tail) == self._site.primary.open(copy.wheel).read(*tail)
            if same and self._rehash:
                same = sha256_of(public, self._site.reporter) == copy.sha256
        except NoMatchError:
            return "is not served"
        except ConflictError:  # Edges that disagree among themselves.
            same = False
        return None if same else "serves other bytes than the live wheel"
