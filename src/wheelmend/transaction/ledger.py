"""Run records in the primary's vault, where any job or laptop can pick them up."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial

from msgspec.structs import replace

from wheelmend.errors import ConflictError, NoMatchError, StoreError, UsageError
from wheelmend.index.goal import Correct
from wheelmend.site.site import Site, StoreSettings
from wheelmend.spelling import counted
from wheelmend.store.address import FolderAddress
from wheelmend.store.base import MissingError, Pending, Revision, Store, etag_of
from wheelmend.store.traits import Traits, encryption_of
from wheelmend.threads import Once, in_parallel
from wheelmend.transaction import codec, starter
from wheelmend.transaction.changes import Change
from wheelmend.transaction.codec import Record
from wheelmend.transaction.records import PendingNote, Receipt, Run, Staged, State, moment_of

LAST = "last"
_RUN_ID = re.compile(r"\d{8}T\d{6}\.\d{3}Z-[0-9a-f]{8}")
_JSON: Traits = {"ContentType": "application/json"}
_UPDATE_TRIES = 5


class Ledger:
    """Reads and writes the records of a site's runs."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._vault = site.primary.vault
        self._last_read: tuple[Run, Revision] | None = None
        self._staged_receipts: dict[str, Receipt] = {}
        """Those that `staged` read last. A receipt's hashes never change."""
        self.once = Once()
        """For what all the changes of a run ask alike."""
        self._folders_in = cache(
            lambda key: [group.split("/")[-2] for group in site.primary.listing(key).groups]
        )

    def _read(self, cls: type[Record], key: str) -> tuple[Record, Revision] | None:
        if not (found := self._vault.get(key)):
            return None
        return codec.decode(cls, found.data, self._vault.url(key), self._folders_in), found.revision

    def _create(self, key: str, data: bytes, traits: Traits = _JSON) -> bool:
        """False if the key exists, which is also what a retry after a lost reply finds."""
        with suppress(ConflictError):
            self._vault.put(key, data, traits, None)
            return True
        return False

    def _where(self, store: StoreSettings) -> str:
        """A folder is recorded as seen from the vault, so that the two can be moved together."""
        vault = self.site.settings[0].vault
        if isinstance(store.address, FolderAddress) and isinstance(vault, FolderAddress):
            return os.path.relpath(store.address.path, vault.path)
        return str(store.address)

    def stores_here(self) -> dict[str, str]:
        """Where each store that this command reaches is, as a run records it."""
        reached = [store.name for store in self.site.stores]
        return {each.name: self._where(each) for each in self.site.settings if each.name in reached}

    @property
    def primary_here(self) -> str:
        return self._where(self.site.settings[0])

    def ids(self, after: str = "") -> list[str]:
        """The ids of all recorded runs, or of those after this one, newest first."""
        past_its_files = f"runs/{after}0" if after else ""  # A zero sorts after a slash.
        folders = self._vault.listing("runs/", after=past_its_files).groups
        names = (folder.split("/")[-2] for folder in folders)
        return sorted(filter(_RUN_ID.fullmatch, names), reverse=True)

    def find(self, run_id: str) -> Run | None:
        found = self._read(Run, f"runs/{run_id}/run.json")
        return found[0] if found else None

    def as_it_is_now(self, run: Run) -> Run | None:
        """The run's current record. It is read again only if it has changed."""
        key, last = f"runs/{run.id}/run.json", self._last_read
        if not (last and last[1].key == key and etag_of(self._vault.head(key)) == last[1].etag):
            last = self._last_read = self._read(Run, key)
        return last[0] if last else None

    def named(self, name: str) -> Run:
        """Finds a run by its id, by a part that no other id has, or by the word `last`."""
        part = name.strip().lower()
        whole = part[:20].upper() + part[20:]
        if _RUN_ID.fullmatch(whole):
            run = self.find(whole)
        elif part == LAST:
            run = self._last()
        else:
            fitting = [run_id for run_id in self.ids() if part and part in run_id.lower()]
            if len(fitting) > 1:
                raise UsageError(
                    f"{name!r} is part of {len(fitting)} ids, such as {' and '.join(fitting[:2])}.",
                    "Give more of the id. The ids of runs of the same command differ only in "
                    "their time.",
                )
            run = self.find(fitting[0]) if fitting else None
        if run is None:
            which = "yet" if part == LAST else repr(name.strip())
            raise NoMatchError(
                f"There is no run {which} in {self._vault.url('runs/')}.",
                "`wheelmend runs` lists them. Pass the --config, --bucket and --backup-* flags "
                "of that run.",
            )
        if run.id != whole:
            self.site.reporter.note(f"{name.strip()} is run {run.id}, a {run.operation} run.")
        return run

    def _last(self) -> Run | None:
        """A person who says `last` does not mean the nightly check that has run since."""
        passed_over, last = [], None
        for run in (each for each in map(self.find, self.ids()) if each and self.owns(each)):
            if starter.is_scheduled() or not run.is_scheduled:
                last = run
                break
            passed_over.append(run)
        if passed_over:
            self.site.reporter.warn(
                f"`last` passes over {counted(len(passed_over), 'run')} that a schedule started, "
                f"the newest being {passed_over[0].id}. To name such a run, give its id."
            )
        return last

    def load(self, name: str, *, to_publish: bool = False) -> Run:
        """Finds a run as `named` does, and checks that this command reaches its stores."""
        return self.require_reach(self.named(name), to_publish=to_publish)

    def require_reach(self, run: Run, *, to_publish: bool = False) -> Run:
        """Raises an error unless this command reaches the very stores that the run had.

        This keeps a flag, or an edit of the site file, from pointing a run at another store.
        """
        here = self.stores_here()
        may_leave_out = self.site.flags.no_r2 and not (to_publish and run.state.is_open)
        for name, where in run.stores.items():
            is_primary = name == run.primary
            left_out = may_leave_out and name not in here and not is_primary
            same_role = is_primary == (name == self.site.primary.name)
            if not (left_out or (here.get(name) == where and same_role)):
                raise UsageError(
                    f"Run {run.id} works on the store {name} at {where}, which this command does "
                    "not reach.",
                    "Use the same site file, store flags and credentials as that run.",
                )
        self.site.reporter.run_id = run.id
        return run

    def newest_run(
        self, fingerprints: Sequence[str], among: Sequence[str] | None = None
    ) -> Run | None:
        """The newest run of the command with these fingerprints, if there is one."""
        ids = self.ids() if among is None else among
        same_command = (run_id for run_id in ids if run_id.endswith(tuple(fingerprints)))
        return next((run for run in map(self.find, same_command) if run and self.owns(run)), None)

    def readable(self, ids: Iterable[str], *, warn: bool = True) -> list[Run]:
        """These runs, without any that can't be read, since that must not hold up the others."""

        def read(run_id: str) -> Run | None:
            try:
                return self.find(run_id)
            except codec.RecordError as error:
                if warn:
                    self.site.reporter.warn(str(error))
                return None

        return list(filter(None, in_parallel(read, ids)))

    def owns(self, run: Run) -> bool:
        """Whether the run is this site's. Several sites can share one vault, and so a ledger."""
        return run.stores[run.primary] == self.primary_here

    def draft(self, fingerprint: str, changes: Sequence[Change]) -> Run:
        """A run with a new id, which is not recorded yet."""
        now = datetime.now(UTC)
        run_id = f"{moment_of(now)}-{fingerprint}"
        return Run(run_id, now.isoformat(timespec="seconds"), self.stores_here(), tuple(changes))

    def record(self, run: Run, attachments: Iterable[bytes] = ()) -> None:
        """Stores a new run, after the files that its recipes bring along."""
        like = encryption_of(self._first_file_of(run))
        for data in attachments:
            self._create(f"runs/{run.id}/files/{hashlib.sha256(data).hexdigest()}", data, like)
        self._create(f"runs/{run.id}/run.json", codec.encode(run), _JSON | like)
        self.site.reporter.run_id = run.id

    def _first_file_of(self, run: Run) -> Traits:
        """The traits of the first that it starts from, in a store that may encrypt it."""
        primary = self.site.primary
        sources = (c.made_from or c.location for c in run.changes if c.made_from or c.before.exists)
        key = next((each.key for each in sources if not each.is_elsewhere), None)
        found = primary.head(key) if key and primary.features.acls_and_tags else None
        return found.traits if found else {}

    def attachment(self, run: Run, sha256: str) -> bytes:
        """A file that one of the run's recipes brings along."""
        key = f"runs/{run.id}/files/{sha256}"
        found = self._vault.get(key)
        if not found or hashlib.sha256(found.data).hexdigest() != sha256:
            raise StoreError(
                f"{self._vault.url(key)} is missing or damaged.",
                f"Run `wheelmend abort {run.id}`, and start again.",
            )
        return found.data

    def _rewrite(self, cls: type[Record], key: str, change: Callable[[Record], Record]) -> Record:
        for _ in range(_UPDATE_TRIES):
            if not (found := self._read(cls, key)):
                break
            if (changed := change(found[0])) == found[0]:
                return changed
            with suppress(ConflictError, MissingError):
                traits = _JSON | encryption_of(found[1].traits)
                self._vault.put(key, codec.encode(changed), traits, found[1])
                return changed
        raise ConflictError(
            f"The record {self._vault.url(key)} is gone or keeps changing.",
            "Find out who else works on that run, then try again.",
        )

    def update(self, run: Run, change: Callable[[Run], Run]) -> Run:
        """Applies `change` to the run as it is now, so that no other writer's change is lost."""
        return self._rewrite(Run, f"runs/{run.id}/run.json", change)

    def close(self, run: Run, state: State, only_from: State | None = None) -> Run:
        """Ends an open run and discards its pending files."""
        run = self.end(run, state, only_from)
        self.discard_pending(run)
        return run

    def end(self, run: Run, state: State, only_from: State | None = None) -> Run:
        """One that has ended keeps its state."""

        def ended(run: Run) -> Run:
            may_end = run.state.is_open and only_from in (None, run.state)
            return replace(run, state=state) if may_end else run

        return self.update(run, ended)

    def discard_pending(self, run: Run) -> None:
        """Does nothing while the run is open."""
        if not run.state.is_open:
            in_parallel(self._discard, self._vault.listing(f"runs/{run.id}/uploads/").files)

    def mark_undone(
        self, undone: Mapping[str, set[str]], is_undone: bool = True, seen: tuple[str, ...] = ()
    ) -> None:
        """Records that these keys of these runs were rolled back.

        Undoing a rollback brings back the runs that it undid, and so on down the chain.
        """
        for run_id, keys in undone.items():
            if run_id not in seen and (run := self.find(run_id)):
                self.update(run, partial(_with_restored, keys, is_undone))
                self.mark_undone(run.undone(keys), not is_undone, (*seen, run_id))

    def _receipt_key(self, run: Run, change: Change) -> str:
        folder = f"{change.receipt_folder}/{change.location.variant}".lstrip("/")
        return f"runs/{run.id}/receipts/{folder}/{change.location.filename}.json"

    def receipt(self, run: Run, change: Change) -> Receipt | None:
        """The change's receipt. None if it is not staged, or needs no staging."""
        key = self._receipt_key(run, change)
        found = self._read(Receipt, key) if change.needs_staging else None
        if found and run.primary not in found[0].swaps:
            raise codec.unreadable(self._vault.url(key), "it lacks the primary store")
        return found[0] if found else None

    def _known_receipt(self, run: Run, change: Change) -> Receipt | None:
        known = self._staged_receipts.get(self._receipt_key(run, change))
        return known or self.receipt(run, change)

    def staged(self, run: Run, *, anew: bool = True) -> list[Staged]:
        """Each change of the run, with its receipt. Unless read anew, its pending files may be old.

        One that changed only links, and was rolled back, no longer asks anything of them.
        """
        undone = set(run.restored)
        changes = (
            replace(each, links=Correct()) if each.key in undone and not each.content else each
            for each in run.changes
        )
        receipt = self.receipt if anew else self._known_receipt
        staged = in_parallel(lambda change: (change, receipt(run, change)), changes)
        self._staged_receipts = {self._receipt_key(run, c): r for c, r in staged if r}
        return staged

    def hashed(self, run: Run) -> list[Staged]:
        """Each change, with the receipt that tells which bytes it made live, if it did."""

        def with_receipt(change: Change) -> Staged:
            is_live = run.began_commit and change.writes_primary
            return change, self._known_receipt(run, change) if is_live else None

        return in_parallel(with_receipt, run.changes, workers=8)

    def add_receipt(self, run: Run, change: Change, receipt: Receipt) -> Receipt:
        """The receipt that counts: of two jobs that stage one wheel, the first to finish wins."""
        swap = receipt.swaps[run.primary]
        like = encryption_of(swap.before.traits if swap.before else swap.traits)
        if self._create(self._receipt_key(run, change), codec.encode(receipt), _JSON | like):
            return receipt
        return self.receipt(run, change) or self.add_receipt(run, change, receipt)

    def replace_receipt(self, run: Run, change: Change, receipt: Receipt) -> None:
        self._rewrite(Receipt, self._receipt_key(run, change), lambda _: receipt)

    def prepare(self, run: Run, store: Store, key: str, traits: Traits) -> Pending:
        """Begins a pending file, which is discarded at the latest when the run ends."""
        pending = store.prepare(key, traits)
        name = hashlib.sha256(f"{store.name} {pending.id}".encode()).hexdigest()[:16]
        note = codec.encode(PendingNote(store.name, pending))
        self._create(f"runs/{run.id}/uploads/{name}.json", note)
        return pending

    def _discard(self, note_key: str) -> None:
        if found := self._read(PendingNote, note_key):
            for store in self.site.stores:
                if store.name == found[0].store:
                    store.discard(found[0].pending)
                    self._vault.delete(found[1])


def _with_restored(keys: set[str], is_undone: bool, run: Run) -> Run:
    changed = {change.key for change in run.changes if change.needs_run}
    restored = (set(run.restored) | keys if is_undone else set(run.restored) - keys) & changed
    ended_as = run.ended_as if run.state == State.ROLLED_BACK else run.state
    state = State.ROLLED_BACK if restored == changed else ended_as
    return replace(run, state=state, restored=tuple(sorted(restored)), ended_as=ended_as)
