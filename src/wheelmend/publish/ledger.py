"""Run records on the primary store, where any job or laptop can pick them up."""

import hashlib
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeVar

from wheelmend.errors import ConflictError, NoMatchError, StoreError, UsageError
from wheelmend.fixes.recipe import Recipe, parse_recipe
from wheelmend.publish import records
from wheelmend.publish.records import Item, OpenUpload, Receipt, Run, SavedRecipe, State
from wheelmend.publish.site import Site
from wheelmend.store import multipart
from wheelmend.store.bucket import Bucket, condition
from wheelmend.store.config import PRIMARY
from wheelmend.store.objects import Stored, Traits, Upload
from wheelmend.threads import in_parallel

T = TypeVar("T")
_RUN_ID = re.compile(r"\d{8}T\d{6}\.\d{3}Z-[0-9a-f]{8}")
_JSON: Traits = {"ContentType": "application/json"}
_UPDATE_TRIES = 5


class Ledger:
    def __init__(self, site: Site) -> None:
        self.site = site
        self._bucket = site.primary.sibling(site.primary.config.backup_bucket)
        self._root = f"{site.primary.config.backup_prefix}runs/"

    def _read(self, cls: type[T], key: str) -> tuple[T, Stored] | None:
        found = self._bucket.get(key)
        return (records.decode(cls, found[0], self._bucket.url(key)), found[1]) if found else None

    def _create(self, key: str, record: Run | Receipt) -> bool:
        """False if the key exists, which is also what a retry after a lost reply finds."""
        with suppress(ConflictError):
            self._bucket.put(key, records.encode(record), _JSON, **condition(None))
            return True
        return False

    def ids(self) -> list[str]:
        """Newest first."""
        names = (folder.split("/")[-2] for folder in self._bucket.listing(self._root)[1])
        return sorted(filter(_RUN_ID.fullmatch, names), reverse=True)

    def find(self, run_id: str) -> Run | None:
        found = self._read(Run, f"{self._root}{run_id}/run.json")
        return found[0] if found else None

    def load(self, run_id: str, *, to_publish: bool = False) -> Run:
        """Also checks that this site has the stores that the run had."""
        run_id = run_id.strip()
        run_id = run_id[:20].upper() + run_id[20:].lower()
        run = self.find(run_id) if _RUN_ID.fullmatch(run_id) else None
        if run is None:
            raise NoMatchError(
                f"There is no run {run_id!r} in {self._bucket.url(self._root)}.",
                "`wheelmend runs` lists them; pass the --bucket and --backup-* flags of that run.",
            )
        here = {store.store: store.name for store in self.site.stores}
        for store, bucket in run.buckets.items():
            left_out = (
                store not in here and self.site.no_r2 and not (to_publish and run.state.is_open)
            )
            if here.get(store) != bucket and not left_out:
                raise UsageError(
                    f"Run {run.id} works on {store}://{bucket}, which this command does not reach.",
                    "Use the same --bucket, --r2-bucket and R2_* variables as that run.",
                )
        return run

    def open_run(self, fingerprint: str) -> Run | None:
        """The unfinished run of the same command."""
        same_command = (run_id for run_id in self.ids() if run_id.endswith(fingerprint))
        newest = next((run for run in map(self.find, same_command) if run and self.owns(run)), None)
        return newest if newest and newest.state.is_open else None

    def owns(self, run: Run) -> bool:
        """Several buckets can share one --backup-bucket, and with it this ledger."""
        return run.buckets[PRIMARY] == self.site.primary.name

    def begin(
        self, fingerprint: str, items: Sequence[Item], recipes: Sequence[Recipe] = (), **more: Any
    ) -> Run:
        """Records a plan, or returns the unfinished run that it would repeat."""
        if earlier := self.open_run(fingerprint):
            same = replace(earlier, items=tuple(items), **more) == earlier
            if same or self.close(earlier, State.ABORTED, only_from=State.PLANNED).began_commit:
                self.site.reporter.note(f"Carrying on with run {earlier.id}.")
                return self.load(earlier.id, to_publish=True)
        now = datetime.now(UTC)
        run_id = f"{now:%Y%m%dT%H%M%S}.{now.microsecond // 1000:03}Z-{fingerprint}"
        buckets = {store.store: store.name for store in self.site.stores}
        saved = tuple(self._save(run_id, recipe) for recipe in recipes)
        created = now.isoformat(timespec="seconds")
        run = Run(run_id, created, buckets, tuple(items), recipes=saved, **more)
        self._create(f"{self._root}{run_id}/run.json", run)
        self.site.reporter.note(f"Began run {run_id}.")
        return run

    def update(self, run: Run, change: Callable[[Run], Run]) -> Run:
        """Applies `change` to the run as it is now, so that no other writer's change is lost."""
        key = f"{self._root}{run.id}/run.json"
        for _ in range(_UPDATE_TRIES):
            if not (found := self._read(Run, key)):
                break
            if (changed := change(found[0])) == found[0]:
                return changed
            with suppress(ConflictError):
                self._bucket.put(key, records.encode(changed), _JSON, **condition(found[1]))
                return changed
        raise ConflictError(
            f"The record of run {run.id} is gone or keeps changing.",
            "Find out who else works on it, then try again.",
        )

    def close(self, run: Run, state: State, only_from: State | None = None) -> Run:
        """Ends an open run and drops its uploads. One that has ended keeps its state."""

        def ended(run: Run) -> Run:
            may_end = run.state.is_open and only_from in (None, run.state)
            return replace(run, state=state) if may_end else run

        run = self.update(run, ended)
        if not run.state.is_open:
            in_parallel(self._drop, self._bucket.listing(f"{self._root}{run.id}/uploads/")[0])
        return run

    def _save(self, run_id: str, recipe: Recipe) -> SavedRecipe:
        files = {}
        for file in recipe.attachments:
            files[file.path] = hashlib.sha256(file.data).hexdigest()
            self._bucket.put(f"{self._root}{run_id}/files/{files[file.path]}", file.data, {})
        return SavedRecipe(recipe.text, files)

    def recipes(self, run: Run) -> list[Recipe]:
        def attachment(sha256: str) -> bytes:
            key = f"{self._root}{run.id}/files/{sha256}"
            found = self._bucket.get(key)
            if not found or hashlib.sha256(found[0]).hexdigest() != sha256:
                raise StoreError(
                    f"{self._bucket.url(key)} is missing or damaged.",
                    f"Run `wheelmend abort {run.id}`, and start again.",
                )
            return found[0]

        def parse(saved: SavedRecipe) -> Recipe:
            return parse_recipe(saved.text, run.id, lambda path: attachment(saved.files[path]))

        return list(map(parse, run.recipes))

    def _receipt_key(self, run: Run, item: Item) -> str:
        return f"{self._root}{run.id}/receipts/{item.place.variant}/{item.place.filename}.json"

    def receipt(self, run: Run, item: Item) -> Receipt | None:
        found = self._read(Receipt, self._receipt_key(run, item)) if item.needs_staging else None
        return found[0] if found else None

    def receipts(self, run: Run) -> list[tuple[Item, Receipt | None]]:
        return in_parallel(lambda item: (item, self.receipt(run, item)), run.items)

    def add_receipt(self, run: Run, item: Item, receipt: Receipt) -> Receipt:
        """The receipt that counts: of two jobs that stage one wheel, the first to finish wins."""
        if self._create(self._receipt_key(run, item), receipt):
            return receipt
        return self.receipt(run, item) or self.add_receipt(run, item, receipt)

    def replace_receipt(self, run: Run, item: Item, receipt: Receipt) -> None:
        self._bucket.put(self._receipt_key(run, item), records.encode(receipt), _JSON)

    def begin_upload(self, run: Run, bucket: Bucket, key: str, traits: Traits) -> Upload:
        upload = multipart.begin(bucket, key, traits)
        name = hashlib.sha256(f"{bucket.store} {upload.id}".encode()).hexdigest()[:16]
        note = records.encode(OpenUpload(bucket.store, upload))
        self._bucket.put(f"{self._root}{run.id}/uploads/{name}.json", note, _JSON)
        return upload

    def _drop(self, note_key: str) -> None:
        if found := self._read(OpenUpload, note_key):
            for store in self.site.stores:
                if store.store == found[0].store:
                    multipart.drop(store, found[0].upload)
                    self._bucket.delete(found[1])
