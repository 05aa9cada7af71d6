"""What a folder on this machine adds to the probes."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from wheelmend.errors import WheelmendError, from_os_error
from wheelmend.store.base import Pending, Revision, Store
from wheelmend.store.probes import names
from wheelmend.store.probes.place import Place, Probes
from wheelmend.store.probes.rehearsal import Rehearsal
from wheelmend.store.probes.results import Concern
from wheelmend.store.traits import Traits


class _FolderPlace(Place):
    def __init__(self, store: Store, folder: str, stop: threading.Event) -> None:
        super().__init__(store, folder, stop)
        paths = (Path(self.label), Path(store.vault.url("pending")))
        # Unlike Path.exists, lexists raises no error for a folder that is closed to us.
        self.new_folders = {p for at in paths for p in (at, *at.parents) if not os.path.lexists(p)}

    def own_probes(self, *, is_thorough: bool) -> tuple[Probes, Probes]:
        return {} if self.store.is_vault else {"access": self._owner}, {}

    def _owner(self) -> str:
        """Gives a file the owner and the group of a wheel."""
        if not (wheel := self.wheel):
            return f"No owner was tried in {self.label}, where there is no wheel to take one from."
        wanted = {name: wheel.traits[name] for name in ("Owner", "Group")}
        if not wanted.items() <= self.head(self.put("owner", b"", None, **wanted)).traits.items():
            raise Concern(
                f"A file in {self.label} could not be given the owner and the group of the wheels.",
                "Run wheelmend as their owner, or make sure that the web server can read them "
                "anyway.",
            )
        return "A new file can be given the owner and the group of the wheels."

    def _private(self, traits: Traits) -> Traits:
        return traits | {"Mode": 0o600}

    def _fill(self, pending: Pending, source: Revision) -> Pending:
        return self.store.fill_with_copy(pending, source, lambda _: None)

    def _uploads(self) -> Iterator[Pending]:
        """The vault holds those of all places."""
        vault = self.store
        with suppress(WheelmendError):  # Then nothing could be written there either.
            for key in vault.listing("pending/").files if vault.is_vault else ():
                if (name := names.PROBE_FILE.search(key)) and names.is_abandoned(name):
                    yield Pending(name[0], Path(key).stem, in_vault=True)

    def _delete(self, key: str, listed: Revision | None) -> None:
        # The store's `delete` would also take a folder that was there, empty, before.
        try:
            if os.path.lexists(path := Path(self.store.url(key))):
                path.unlink()
        except OSError as error:
            raise from_os_error(error) from None


class FolderRehearsal(Rehearsal):
    """The probes of a folder, where a write also makes folders and a lock."""

    places: Sequence[_FolderPlace]

    def _place(self, store: Store, folder: str) -> Place:
        return _FolderPlace(store, folder, self._stop)

    def finish(self) -> None:
        """Removes the new folders that are empty. The lock stays if a run now uses the vault."""
        if not self.places:
            return
        vault = Path(self.places[0].label)
        with suppress(OSError):
            if all(path.name == "lock" or path.is_dir() for path in vault.rglob("*")):
                (vault / "lock").unlink()
        for folder in sorted({p for each in self.places for p in each.new_folders}, reverse=True):
            with suppress(OSError):
                folder.rmdir()
