"""Works out what glibc's loader would do with each binary of a wheel, without running any."""

import posixpath
from collections import defaultdict, deque
from dataclasses import dataclass, field

from wheelmend.audit.scan import Binary
from wheelmend.binary.elf.search import bare_name, folder_named_by, installed_folder, installed_path
from wheelmend.wheel import limits

MAX_BINARIES = 2_000
MAX_NEEDED = 20_000


def require_few(binaries: int, needed: int) -> None:
    """Refuses a wheel with too many binaries or imports to follow each chain of them."""
    limits.require_within(MAX_BINARIES, binaries, "The number of programs and libraries")
    limits.require_within(MAX_NEEDED, needed, "The number of NEEDED entries")


def leaves_package(folder: str, member: str) -> bool:
    """Whether an installed folder lies outside the top-level package of a member."""
    return not f"{folder}/".startswith(f"{installed_path(member.partition('/')[0])}/")


@dataclass
class Load:
    """What loading one binary brings into a process."""

    folders: dict[Binary, tuple[str, ...]] = field(default_factory=dict)
    """Each bundled binary, in load order, with the folders that it searches."""
    names: dict[str, Binary | None] = field(default_factory=dict)
    """What each name stands for; None for a library from outside the wheel."""


class Loader:
    """Follows each ELF file's NEEDED entries through the wheel."""

    def __init__(self, binaries: list[Binary]) -> None:
        require_few(len(binaries), sum(len(binary.dynamic.needed) for binary in binaries))
        self.binaries = binaries
        self._installed = {installed_path(binary.path): binary for binary in binaries}
        self._own_folders = {binary: _own_folders(binary) for binary in binaries}
        self.occupied = {installed_folder(binary.path) for binary in binaries}
        """The installed folders that hold a binary."""
        sonames = (posixpath.basename(binary.dynamic.soname or "") for binary in binaries)
        self._known_names = {*sonames, *(binary.name for binary in binaries)}
        self.bare_names = {bare_name(binary.name) for binary in binaries}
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
        """The bundled library that `user` gets for a name, searching these folders."""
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
            own = tuple(f for f in self._own_folders[binary] if f in self.occupied)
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
        if posixpath.basename(name) not in self._known_names:
            return None
        for load in (self._alone[binary], *self.loads_with[binary]):
            if found := load.names.get(name) or self.find(name, load.folders[binary], binary):
                return found
        return None

    def alone(self, binary: Binary) -> Load:
        """What loading this binary first, and by itself, brings."""
        return self._alone[binary]

    def is_needed(self, binary: Binary) -> bool:
        """Whether another binary loads this one."""
        return len(self.loads_with[binary]) > 1

    def reaches(self, binary: Binary, other: Binary) -> bool:
        """Whether the binary's own search path leads to the other's folder."""
        return installed_folder(other.path) in self._alone[binary].folders[binary]

    def searches_other_packages(self, binary: Binary) -> bool:
        """Whether its search path leads to a folder that another wheel may fill."""
        return any(
            folder not in self.occupied and leaves_package(folder, binary.path)
            for folder in self._own_folders[binary]
        )


def _own_folders(binary: Binary) -> list[str]:
    entries = binary.dynamic.search_path
    return [folder for entry in entries if (folder := folder_named_by(entry, binary.path))]
