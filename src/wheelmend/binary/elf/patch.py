"""Edits of one ELF file, queued until its new bytes are needed."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from wheelmend.binary.elf.dynamic import Dynamic, MalformedElfError, read_file
from wheelmend.disk import require_room
from wheelmend.errors import FixError

if TYPE_CHECKING:
    from auditwheel.patcher import ElfPatcher

_CHUNK = 4 << 20
_REMEDY = (
    "Nothing was changed. Try a newer patchelf (pip install --upgrade patchelf), or supply a "
    "rebuilt library with add-file."
)
_PATH_LOCK = threading.Lock()


@dataclass(frozen=True)
class PatchedElf:
    """An ELF file with queued edits, which patchelf makes when its bytes are read."""

    open_chunks: Callable[[], Iterator[bytes]]
    size: int
    label: str
    work_dir: Path | None
    before: Dynamic
    after: Dynamic
    """Added NEEDED entries come first, as patchelf leaves them; replaced ones keep their place."""

    def with_search_path(self, path: str) -> Self:
        if path == ":".join(self.after.search_path):
            return self
        if self.before.runpath is None:
            return self._with(replace(self.after, rpath=path or None))
        return self._with(replace(self.after, rpath=None, runpath=path or None))

    def with_needed(self, name: str) -> Self:
        if name in self.after.needed:
            return self
        return self._with(replace(self.after, needed=(name, *self.after.needed)))

    def with_replaced(self, old: str, new: str) -> Self:
        needed = tuple(new if name == old else name for name in self.after.needed)
        return self._with(replace(self.after, needed=needed))

    def without_executable_stack(self) -> Self:
        return self._with(replace(self.after, executable_stack=False))

    def is_as_found(self) -> bool:
        """Whether the edits have undone each other."""
        return self.before == self.after

    def _with(self, after: Dynamic) -> Self:
        return replace(self, after=after)

    def chunks(self) -> Iterator[bytes]:
        """Yields the patched file. Each call patches afresh, to keep one file at a time on disk."""
        patchelf = _find_patchelf()
        folder = self.work_dir or Path(tempfile.gettempdir())
        # Once for the file, and once for what is made of it while the file is still there.
        require_room(folder, 2 * self.size, f"patching {self.label}")
        with tempfile.TemporaryDirectory(prefix="wheelmend-", dir=folder) as scratch:
            path = Path(scratch, "library").absolute()
            with path.open("wb") as file:
                file.writelines(self.open_chunks())
            try:
                self._patch(path, patchelf)
            except subprocess.CalledProcessError as error:
                said = (error.stderr or "").strip() or f"exit status {error.returncode}"
                raise FixError(f"patchelf failed on {self.label}: {said}.", _REMEDY) from None
            self._check(path)
            with path.open("rb") as file:
                yield from iter(partial(file.read, _CHUNK), b"")

    def _patch(self, path: Path, patchelf: Path) -> None:
        before, after = self.before, self.after

        def run(*arguments: str) -> None:
            command = [str(patchelf), *arguments, str(path)]
            subprocess.run(command, check=True, capture_output=True, errors="replace")

        added = len(after.needed) - len(before.needed)
        pairs = dict(zip(before.needed, after.needed[added:], strict=True)).items()
        patcher = _auditwheel_patcher(patchelf)
        patcher.replace_needed(path, *((old, new) for old, new in pairs if old != new))
        new_path = (before.rpath, before.runpath) != (after.rpath, after.runpath)
        if new_path and after.rpath is not None:
            patcher.set_rpath(path, after.rpath)
        elif new_path and (after.runpath is None or before.rpath is not None):
            # Also for an RPATH that a RUNPATH overrides: patchelf would leave it half overwritten.
            patcher.clear_rpath(path)
        patcher.apply_updates()

        # auditwheel's patcher has none of these, and turns a RUNPATH into an RPATH.
        if before.executable_stack != after.executable_stack:
            run("--clear-execstack")
        if new_path and after.runpath is not None:
            run("--set-rpath", after.runpath)
        for name in reversed(after.needed[:added]):
            run("--add-needed", name)

    def _check(self, path: Path) -> None:
        """patchelf has been known to exit 0 and leave a file that can't be loaded."""
        try:
            with path.open("rb") as file:
                found = read_file(file, self.label)
        except MalformedElfError as error:
            raise FixError(f"patchelf damaged {self.label}: {error.problem}.", _REMEDY) from None
        for name in (field.name for field in fields(Dynamic) if field.compare):
            actual, wanted = getattr(found, name), getattr(self.after, name)
            if actual != wanted:
                raise FixError(
                    f"patchelf left {self.label} with {name} {actual!r}, not {wanted!r}.", _REMEDY
                )


def _find_patchelf() -> Path:
    """The one that was installed with wheelmend comes first, whether or not it is on PATH."""
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    folders = [*(sysconfig.get_path("scripts", scheme) for scheme in schemes), *os.get_exec_path()]
    found = shutil.which("patchelf", path=os.pathsep.join(folders))
    if not found:
        raise FixError("This fix needs patchelf, which is not installed.", "pip install patchelf")
    return Path(found)


def _auditwheel_patcher(patchelf: Path) -> "ElfPatcher":
    from auditwheel.patcher import ElfPatcher

    # auditwheel takes no path: it looks on PATH, once, when the patcher is made.
    with _PATH_LOCK:
        search_path = os.environ.get("PATH", os.defpath)
        os.environ["PATH"] = f"{patchelf.parent}{os.pathsep}{search_path}"
        try:
            return ElfPatcher.get_patcher("patchelf")
        except ValueError as error:
            raise FixError(f"{patchelf} can't be used: {error}", _REMEDY) from None
        finally:
            os.environ["PATH"] = search_path
