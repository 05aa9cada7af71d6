"""One writer at a time: a lease on each project, kept in the primary's vault.

docs/memory.md describes the times below, and what a lease can't prevent.
"""

import atexit
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath
from typing import Self

import msgspec
from msgspec.structs import replace

from wheelmend import stalls, stopping
from wheelmend.errors import ConflictError, ExitStatus, StoreError, WheelmendError
from wheelmend.site.site import Site
from wheelmend.store.base import DeniedError, MissingError, Revision, Store, etag_of
from wheelmend.threads import in_background, in_parallel
from wheelmend.transaction import starter

SECONDS_TO_EXPIRE = 40.0
SECONDS_TO_RENEW = 10.0
SECONDS_OF_TRUST = 2.0
"""For how long a holder writes without looking at its lease. Whoever takes one over waits this."""
SECONDS_TO_WAIT = 300.0
_SECONDS_BETWEEN_LOOKS = 1.0
_SECONDS_TO_LET_GO = 1.0


class LeaseError(WheelmendError):
    """Another command writes the project. Unlike a conflict, this does not end a run."""

    exit_status = ExitStatus.CONFLICT


class LeaseLostError(LeaseError):
    """Another command has taken a lease from this one."""


class Holder(msgspec.Struct, frozen=True):
    """What a lease's file says. It has no token while the lease is free."""

    token: str = ""
    run: str = ""
    started_by: str = ""
    workflow_run: str = ""
    renewals: int = 0
    """It makes each renewal's bytes, and so its ETag, differ."""

    @classmethod
    def this_command(cls, run_id: str = "") -> "Holder":
        return cls(secrets.token_hex(16), run_id, starter.user(), starter.workflow_run())

    def __str__(self) -> str:
        who = ", ".join(filter(None, (self.started_by, self.workflow_run)))
        return (f"run {self.run}" if self.run else "another command") + f" ({who})" * bool(who)


class Lease:
    """One lease, as one would-be holder sees it. Every write to it is conditional."""

    def __init__(self, vault: Store, key: str, holder: Holder) -> None:
        self._vault, self._key, self._ours = vault, key, holder
        self._revision: Revision | None = None
        self._unchanged_since = self.renewed = -math.inf
        self.displaced = False
        """Whether it was taken from a holder that may still be writing."""

    def holder(self) -> Holder:
        """Reads who holds it. A damaged file counts as held, and so expires."""
        found = self._vault.get(self._key)
        revision = found.revision if found else None
        if etag_of(revision) != etag_of(self._revision):
            self._unchanged_since = time.monotonic()
        self._revision = revision
        try:
            return msgspec.json.decode(found.data, type=Holder) if found else Holder()
        except (msgspec.MsgspecError, ValueError):
            return Holder("unknown")

    def _write(self, holder: Holder) -> None:
        began, data = time.monotonic(), msgspec.json.encode(holder)
        with suppress(ConflictError, MissingError):  # A lost reply ends so too. A look decides.
            self._vault.put(self._key, data, {"ContentType": "application/json"}, self._revision)
            self.renewed = began

    def _has_expired(self) -> bool:
        """Watching it stay unchanged covers a file whose time lies in the future."""
        watched = time.monotonic() - self._unchanged_since
        return max(watched, self._vault.age(self._key) or 0) >= SECONDS_TO_EXPIRE

    def live_holder(self) -> Holder | None:
        """Whoever else holds it, unless it has expired."""
        other = self.holder()
        return None if other.token in ("", self._ours.token) or self._has_expired() else other

    def take(self, *, takes_over: bool = False) -> Holder | None:
        """Tries once, and returns whoever holds it instead."""
        if other := self.live_holder():
            if not (takes_over and other.run == self._ours.run):
                return other
            self.displaced = True
        self._write(self._ours)
        return self.taken_by()

    def taken_by(self) -> Holder | None:
        """None for as long as it is ours."""
        holder = self.holder()
        return None if holder.token == self._ours.token else holder

    def renew(self) -> Holder | None:
        """Returns whoever holds it instead."""
        if not (other := self.taken_by()):
            self._ours = replace(self._ours, renewals=self._ours.renewals + 1)
            self._write(self._ours)
        return other or self.taken_by()

    def release(self) -> None:
        """It writes where it could delete, since R2 has no conditional deletion."""
        if not self.taken_by():
            self._write(Holder())


def _lease_on(site: Site, project: str, holder: Holder) -> Lease:
    return Lease(site.primary.vault, f"leases/{project}.json", holder)


def _wait_for(
    site: Site, project: str, in_the_way: Callable[[], Holder | None], deadline: float
) -> None:
    waited_for = None
    while other := in_the_way():
        if time.monotonic() > deadline:
            raise LeaseError(
                f"{project} was still being written by {other} after {SECONDS_TO_WAIT:.0f} s.",
                "Wait for that to end, or end its run with `wheelmend abort`. Then run the same "
                "command again.",
            )
        if other.token not in ("", waited_for):
            site.reporter.note(f"Waiting for {other}, which is writing {project}.")
        waited_for = other.token
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        stopping.raise_if_cancelled()


def lease_stamps(site: Site) -> set[tuple[str, str, float]]:
    """Each project that was ever written, with what changes whenever its lease does."""
    with suppress(StoreError):
        found = site.primary.vault.listing("leases/")
        stamps = ((key, file.etag, found.times[key]) for key, file in found.files.items())
        return {(PurePosixPath(key).stem, etag, when) for key, etag, when in stamps}
    return set()


def wait_until_free(site: Site, projects: Iterable[str]) -> None:
    """It takes no lease, and after the usual wait it goes on all the same."""
    deadline = time.monotonic() + SECONDS_TO_WAIT
    with suppress(StoreError, LeaseError):
        for project in sorted(projects):
            _wait_for(site, project, _lease_on(site, project, Holder()).live_holder, deadline)


class Leases:
    """Holds some projects for as long as its `with` block lasts, and guards each write in it."""

    def __init__(
        self, site: Site, projects: Iterable[str], run_id: str = "", *, takes_over: bool = False
    ) -> None:
        """With `takes_over`, it does not wait for another command of the same run."""
        self._site, self._takes_over = site, takes_over
        holder = Holder.this_command(run_id)
        self._wanted = {name: _lease_on(site, name, holder) for name in sorted(set(projects))}
        self._held: dict[str, Lease] = {}
        self._confirmed, self._confirming = -math.inf, threading.Lock()
        self._loss: LeaseLostError | None = None
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._renew_on_progress, daemon=True).start()
        try:
            self._take_all()
        except BaseException:
            self.__exit__()
            raise
        for store in self._site.stores:
            store.before_write = self._require_held
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if stopping.requested.is_set():  # The last duty still writes under these leases.
            atexit.register(lambda: wait([in_background(self._release)], _SECONDS_TO_LET_GO))
            return
        for store in self._site.stores:
            store.before_write = None
        self._release()

    def _take_all(self) -> None:
        deadline = time.monotonic() + SECONDS_TO_WAIT
        for project, lease in self._wanted.items():
            try:
                attempt = partial(lease.take, takes_over=self._takes_over)
                _wait_for(self._site, project, attempt, deadline)
            except DeniedError as error:
                self._site.reporter.warn(
                    f"Going on without the lease on {project}, so another wheelmend could write "
                    f"at the same time. {error}"
                )
            else:
                self._held[project] = lease
        if any(each.displaced for each in self._held.values()):
            time.sleep(SECONDS_OF_TRUST)
        self._confirmed = min((each.renewed for each in self._held.values()), default=math.inf)

    def _release(self) -> None:
        """After a stop, a lease may be ours although the answer to its write never came."""
        leases = self._wanted if stopping.requested.is_set() else self._held
        with suppress(StoreError):  # Then they expire.
            in_parallel(Lease.release, leases.values())

    def _renew_on_progress(self) -> None:
        """A holder that waits for one answer only lets its leases expire."""
        since = time.monotonic()
        while not self._ended.wait(SECONDS_TO_RENEW):
            if stalls.last_answer() > since:
                with suppress(WheelmendError, KeyboardInterrupt):
                    self.confirm()
                since = time.monotonic()

    def confirm(self) -> None:
        """Raises LeaseLostError unless all are still ours. It renews those that are due."""
        began = time.monotonic()

        def confirm_one(project: str) -> None:
            lease = self._held[project]
            is_due = began - lease.renewed > SECONDS_TO_RENEW / 2 and not self._ended.is_set()
            if other := lease.renew() if is_due else lease.taken_by():
                taker = other if other.token else "another command"
                self._loss = LeaseLostError(
                    f"The lease on {project} was taken over by {taker}.",
                    "Run the same command again.",
                )

        in_parallel(confirm_one, list(self._held))
        if self._loss:
            raise self._loss
        self._confirmed = began

    def _require_held(self) -> None:
        if self._loss:
            raise self._loss
        if time.monotonic() - self._confirmed < SECONDS_OF_TRUST:
            return
        # Threads share one look, but do not queue behind one that has stalled.
        is_first = self._confirming.acquire(timeout=_SECONDS_BETWEEN_LOOKS)
        try:
            if time.monotonic() - self._confirmed >= SECONDS_OF_TRUST:
                self.confirm()
        finally:
            if is_first:
                self._confirming.release()


def revoke(site: Site, projects: Iterable[str], run_id: str) -> None:
    """Frees the leases of a run, and waits until their holder must have noticed."""

    def is_held(project: str) -> bool:
        with suppress(DeniedError):
            return _lease_on(site, project, Holder()).holder().run == run_id
        return False

    names = sorted(projects)
    held = [name for name, is_its in zip(names, in_parallel(is_held, names), strict=True) if is_its]
    with Leases(site, held, run_id, takes_over=True):
        pass
