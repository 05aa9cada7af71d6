"""Works out what glibc's loader would do with each binary of a wheel, without running any."""

import posixpath
from collections import defaultdict, deque
from dataclasses import dataclass, field

from wheelmend.audit.scan import Binary
from wheelmend.binary.elf.search import folder_named_by, installed_folder, installed_path
from wheelmend.wheel import limits

MAX_BINARIES = 2_000
MAX_NEEDED = 20_000


@dataclass
class Load:
    """What loading one binary brings into a process."""

    folders: dict[Binary, tuple[str, ...]] = field(default_factory=dict)
    """Each bundled binary, in load order, with the folders that it searches."""
    names: dict[str, Binary | None] = field(default_factory=dict)
    """What each name stands for; None for a library from outside the wheel."""


class Loader:
    def __init__(self, binaries: list[Binary]) -> None:
        limits.require_within(MAX_BINARIES, len(binaries), "The number of programs and libraries")
        needed = sum(len(binary.dynamic.needed) for binary in binaries)
        limits.require_within(MAX_NEEDED, needed, "The number of NEEDED entries")
        self.binaries = binaries
        self._installed = {installed_path(binary.path): binary for binary in binaries}
        self._own_folders = {binary: _own_folders(binary) for binary in binaries}
        self._occupied = {installed_folder(binary.path) for binary in binaries}
        self.by_name: dict[str, list[Binary]] = defaultdict(list)
        self.loads_with: dict[Binary, list[Load]] = defaultdict(list)
        """Every load that holds a binary: its own, and those of all that need it."""
        self._alone: dict[Binary, Load] = {}
        for binary in binaries:
            self.by_name[binary.name].append(binary)
            self._alone[binary] = load = self._load(binary)
            for loaded in load.folders:
                self.loads_with[loaded].append(load)

    def find(self, name: str, folders: tuple[str, ...], user: Binary) -> Binary | None:
        if "/" in name:
            candidates = [folder_named_by(name, user.path) or ""]
        else:
            candidates = [posixpath.join(folder, name) for folder in folders]
        for found in filter(None, map(self._installed.get, candidates)):
            if found.architecture == user.architecture:
                return found
        return None

    def _load(self, root: Binary) -> Load:
        load = Load()
        queue: deque[tuple[Binary, tuple[str, ...]]] = deque([(root, ())])
        while queue:
            binary, inherited = queue.popleft()
            if binary in load.folders:
                continue
            own = tuple(f for f in self._own_folders[binary] if f in self._occupied)
            # RPATH also serves the libraries further down; RUNPATH neither gives nor takes.
            if binary.dynamic.runpath is None:
                own = inherited = tuple(dict.fromkeys(own + inherited))
            load.folders[binary] = own
            if binary.dynamic.soname:
                load.names.setdefault(binary.dynamic.soname, binary)
            for name in binary.dynamic.needed:
                if name not in load.names:
                    found = load.names[name] = self.find(name, own, binary)
                    if found:
                        queue.append((found, inherited))
        return load

    def provider(self, binary: Binary, name: str) -> Binary | None:
        """The bundled library that the name stands for, alone or with any binary that needs it."""
        for load in (self._alone[binary], *self.loads_with[binary]):
            if found := load.names.get(name) or self.find(name, load.folders[binary], binary):
                return found
        return None

    def alone(self, binary: Binary) -> Load:
        return self._alone[binary]

    def is_needed(self, binary: Binary) -> bool:
        return len(self.loads_with[binary]) > 1

    def reaches(self, binary: Binary, other: Binary) -> bool:
        return installed_folder(other.path) in self._alone[binary].folders[binary]

    def searches_other_packages(self, binary: Binary) -> bool:
        package = installed_path(binary.path.partition("/")[0])
        return any(
            folder not in self._occupied and not f"{folder}/".startswith(f"{package}/")
            for folder in self._own_folders[binary]
        )


def _own_folders(binary: Binary) -> list[str]:
    entries = binary.dynamic.search_path
    return [folder for entry in entries if (folder := folder_named_by(entry, binary.path))]
