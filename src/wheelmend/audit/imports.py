"""Follows the imports of Mach-O and PE files through a wheel.

On both systems, the folders that a file searches also serve the libraries that it brings in.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator

from wheelmend.audit.findings import Check, Finding, FixTable, Severity, Verdict
from wheelmend.audit.loader import require_few
from wheelmend.audit.subject import Subject
from wheelmend.audit.suppliers import stem_of
from wheelmend.binary.elf.search import installed_path
from wheelmend.binary.native import Image
from wheelmend.binary.platforms import Machine, image_for
from wheelmend.binary.system_libraries import is_part_of_system
from wheelmend.spelling import some

_PLUGIN = re.compile(r"(?i)/(plugins|qml)/.*\.(dll|dylib)$")

Candidates = Callable[[str, str, tuple[str, ...]], Iterable[str]]
"""From a library's name, its user's path and the folders to search: the paths that are tried."""


class Imports:
    """Which imports of one machine's binaries lead to a file of the wheel."""

    def __init__(
        self,
        subject: Subject,
        machine: Machine,
        folders_of: Callable[[str, Image], Iterable[str]],
        candidates: Candidates,
    ) -> None:
        images = ((path, image_for(native, machine)) for path, native in subject.natives.items())
        self.images = {path: image for path, image in images if image}
        require_few(len(self.images), sum(len(_names(each)) for each in self.images.values()))
        # Neither system's usual file system tells cases apart.
        self._installed = {installed_path(path).lower(): path for path in self.images}
        self._folders = {path: tuple(folders_of(path, each)) for path, each in self.images.items()}
        self._candidates = candidates
        self._found: set[tuple[str, str]] = set()
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._named_in_python = subject.named_in_python
        self._loaded_by_others: set[str] = set()
        self._unsupplied = {
            path: [name for name in _names(image) if not is_part_of_system(name, image)]
            for path, image in self.images.items()
        }
        for path in self.images:
            self._by_name[_file_name(path)].append(path)
        self._brought_in = {path: self._load(path) for path in self.images}

    def _load(self, root: str) -> tuple[str, ...]:
        seen = {root}
        loaded: set[str] = set()
        queue: deque[tuple[str, tuple[str, ...]]] = deque([(root, ())])
        while queue:
            path, inherited = queue.popleft()
            folders = tuple(dict.fromkeys(self._folders[path] + inherited))
            for name in self._unsupplied[path]:
                if name in loaded and not name.startswith("@loader_path"):
                    self._found.add((path, name))
                elif found := self._find(name, path, folders):
                    self._found.add((path, name))
                    self._loaded_by_others.add(found)
                    loaded.add(name)
                    if found not in seen:
                        seen.add(found)
                        queue.append((found, folders))
        return tuple(seen)

    def _find(self, name: str, user: str, folders: tuple[str, ...]) -> str | None:
        if not self.bundled(name):
            return None
        tried = (
            self._installed.get(each.lower()) for each in self._candidates(name, user, folders)
        )
        return next(filter(None, tried), None)

    def bundled(self, name: str) -> list[str]:
        """The wheel's files with this library's file name, wherever they lie."""
        return self._by_name.get(_file_name(name), [])

    def may_be_loaded_first(self, name: str) -> bool:
        """Whether other code of the wheel loads or names this bundled library."""
        is_imported = not self._loaded_by_others.isdisjoint(self.bundled(name))
        return is_imported or stem_of(name) in self._named_in_python

    def lacking_below(self, root: str) -> Iterator[str]:
        """The imports that lead nowhere, of this file and of those that it brings in."""
        for path in self._brought_in[root]:
            yield from (name for name in self._unsupplied[path] if (path, name) not in self._found)

    def findings(
        self,
        judge: Callable[[str, str], Verdict | None],
        cure: Callable[[str, str], FixTable | None] = lambda path, name: None,
    ) -> Iterator[Finding]:
        """Reports the imports that lead nowhere, as `judge` and `cure` see each file and name."""
        for path in self.images:
            verdicts: dict[Verdict, list[str]] = defaultdict(list)
            for name in self._unsupplied[path]:
                if (path, name) not in self._found and (verdict := judge(path, name)):
                    verdicts[self._softened(verdict, path, name)].append(name)
            for (severity, reason), names in verdicts.items():
                message = f"needs {some(names, 12)}: {reason}"
                fixes = tuple(filter(None, (cure(path, name) for name in names)))
                fixes = fixes if len(fixes) == len(names) else ()
                yield Finding(Check.MISSING_LIBRARY, severity, path, message, fixes)

    def _softened(self, verdict: Verdict, path: str, name: str) -> Verdict:
        severity, reason = verdict
        if name not in self.images[path].needed:
            milder = Severity.WARNING if severity == Severity.ERROR else Severity.NOTE
            return milder, f"{reason}; the file loads without it, but can't call into it"
        is_plugin = _PLUGIN.search(path) and path not in self._loaded_by_others
        if is_plugin and severity == Severity.ERROR:
            return Severity.WARNING, f"{reason}; it is a plugin, so the rest may work without it"
        return verdict


def _names(image: Image) -> tuple[str, ...]:
    return image.needed + image.optional


def _file_name(path: str) -> str:
    return path.rpartition("/")[2].lower()
