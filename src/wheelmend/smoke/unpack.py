"""Extracts the few members that loading some libraries can need."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from wheelmend.binary.elf import dynamic
from wheelmend.binary.elf.search import bare_name, installed_path, is_library_name
from wheelmend.binary.elf.symbols import read_symbols
from wheelmend.disk import require_room
from wheelmend.progress import Reporter
from wheelmend.threads import in_parallel
from wheelmend.wheel.wheel import Wheel

_AT_ONCE = 2


class Unpacked:
    """Part of a wheel, laid out as an installer would."""

    def __init__(self, wheel: Wheel, root: Path, reporter: Reporter) -> None:
        self._wheel, self._root, self._reporter = wheel, root, reporter
        self.libraries: dict[str, list[str]] = defaultdict(list)
        """Every bundled library, by its bare name."""
        for path in filter(is_library_name, wheel.files()):
            self.libraries[bare_name(path)].append(path)
        self._extracted: set[str] = set()
        self._needed: dict[str, list[str]] = {}
        self._python_callers: set[str] = set()

    def needs_python(self, members: Iterable[str]) -> bool:
        """Whether these libraries, or any that they need, call into Python.

        Only NEEDED entries count, since a library that a string names may never be loaded.
        """
        closure = list(members)
        for member in closure:
            closure += [path for path in self._needed.get(member, ()) if path not in closure]
        return not self._python_callers.isdisjoint(closure)

    def file_of(self, member: str) -> Path:
        """Where the member lies once it is extracted."""
        return self._root / installed_path(member).lstrip("/")

    def left_out(self) -> list[str]:
        """The bundled libraries that have not been extracted."""
        bundled = (path for paths in self.libraries.values() for path in paths)
        return [path for path in bundled if path not in self._extracted]

    def extract(self, members: Iterable[str]) -> None:
        """Extracts these members, and each library that they need or could pass to dlopen."""
        wanted = set(members)
        while batch := sorted(wanted - self._extracted):
            size = sum(map(self._size, batch))
            require_room(self._root, size, "the smoke test")
            with self._reporter.task("extract libraries for the smoke test", size) as advance:
                for member, names in zip(
                    batch, in_parallel(self._extract_one, batch, _AT_ONCE), strict=True
                ):
                    advance(self._size(member))
                    wanted.update(*(self.libraries.get(bare_name(name), ()) for name in names))
            self._extracted.update(batch)

    def _size(self, member: str) -> int:
        # Deferred content is a patched library: about as large as the member that it replaces.
        known = self._wheel.size_and_crc(member)
        return known[0] if known else self._wheel.entries[member].like.file_size

    def _extract_one(self, member: str) -> list[str]:
        path = self.file_of(member)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w+b") as file:
            file.writelines(self._wheel.chunks(member))
            try:
                needed = dynamic.read_file(file, member).needed
            except dynamic.MalformedElfError:
                return []  # The loader will say what it makes of the file.
            symbols = None
            with suppress(dynamic.MalformedElfError):
                symbols = read_symbols(file, member)
        self._needed[member] = [
            each for name in needed for each in self.libraries.get(bare_name(name), ())
        ]
        if symbols is None:
            return list(needed)
        if any(name.startswith(("Py", "_Py")) for name in symbols.imports):
            self._python_callers.add(member)
        return [*needed, *(mention.name for mention in symbols.mentions)]
