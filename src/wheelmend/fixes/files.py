"""The `add-file` and `remove-file` fixes."""

import posixpath
import zlib

from msgspec.structs import replace

from wheelmend.binary.fit import objections
from wheelmend.binary.formats import format_of
from wheelmend.binary.native import Format
from wheelmend.decoding import Texts
from wheelmend.errors import FixError
from wheelmend.fixes.attachment import Attachment
from wheelmend.fixes.base import Fix, Outcome, already_fixed, nothing_to_remove, would_fix
from wheelmend.fixes.members import (
    DIST_INFO,
    clean_path,
    is_pattern,
    listed,
    matching,
    no_such,
    require_identity_kept,
    require_installable,
    require_ordinary,
    resolved_path,
)
from wheelmend.fixes.top_level import gone_names, without_names
from wheelmend.spelling import words
from wheelmend.wheel.edits import Edit, Put, Remove
from wheelmend.wheel.wheel import Wheel


class AddFile(Fix):
    """Adds a file, or a folder. A library or program must suit the wheel's platform tag."""

    path: str
    """Its name inside the wheel, which may start with `*.dist-info/`."""
    source: Attachment
    """The file or folder to add, by its path from the recipe's folder."""
    executable: bool | None = None
    """By default, true for ELF, Mach-O and `#!` files; a replaced file keeps its mode."""
    overwrite: bool = False
    """Whether to replace a file of that name that has other content."""
    external: Texts = Texts()
    """Libraries that it needs and that another package supplies, such as `libcuda.so.1`."""

    def __post_init__(self) -> None:
        path, is_folder = clean_path(self.path), self.source.files is not None
        if not self.source.path:
            raise ValueError('"source" is empty')
        if (path.endswith("/") and not is_folder) or is_pattern(path.removeprefix(DIST_INFO)):
            wanted = "folder" if is_folder else "file"
            raise ValueError(f'"path" is {self.path!r}, but must be the name of one {wanted}')

    def plan(self, wheel: Wheel) -> Outcome:
        target, source = resolved_path(wheel, self.path), self.source
        sources = {target: source}
        if source.files is not None:
            sources = {
                posixpath.join(target, name): Attachment(posixpath.join(source.path, name), data)
                for name, data in source.files.items()
            }
        supplied = {path.rpartition("/")[2] for path in (*wheel.entries, *sources)}
        supplied.update(words(self.external))
        parts = [self._plan_file(wheel, path, file, supplied) for path, file in sources.items()]
        parts = [part for part in parts if part.edits]
        if not parts:
            return already_fixed(f"{target} is there")
        changes = listed([part.notes[0] for part in parts], f"add {target} (from {source.path})")
        outcome = would_fix((part.edits[0] for part in parts), *changes)
        return replace(outcome, protects=tuple(each for part in parts for each in part.protects))

    def _plan_file(
        self, wheel: Wheel, path: str, source: Attachment, supplied: set[str]
    ) -> Outcome:
        require_installable(wheel, path)
        data = source.data
        present = path in wheel and not wheel.is_symlink(path)
        same = (
            present
            and wheel.size_and_crc(path) == (len(data), zlib.crc32(data))
            and wheel.read(path) == data
        )
        require_ordinary(wheel, path, allowed=("METADATA", "WHEEL") if same or not present else ())
        if same and self.executable in (None, wheel.is_executable(path)):
            return already_fixed(f"{path} is there")
        require_identity_kept(wheel, path, None, data)
        _require_suitable(wheel, path, source, supplied)
        executable = self.executable
        if executable is None and not present:
            executable = data.startswith(b"#!") or format_of(data) in (Format.ELF, Format.MACH_O)
        mode = None if executable is None else 0o755 if executable else 0o644
        outcome = would_fix(
            [Put(path, data, mode)],
            f"{'replace' if present else 'add'} {path} (from {source.path})",
        )
        if same or not present or self.overwrite:
            return outcome
        # The file may differ only because a later fix of this recipe edited it on an earlier run.
        clash = FixError(
            f"{wheel.name} already holds {path}, with other content than {source.path}.",
            "To replace it, set overwrite = true.",
        )
        return replace(outcome, protects=((path, clash),))


def _require_suitable(wheel: Wheel, path: str, source: Attachment, supplied: set[str]) -> None:
    if problems := objections(source.data, source.path, wheel.name.platform, supplied, path):
        raise FixError(
            f"{source.path} does not suit {wheel.name}: {'; '.join(problems)}.",
            "Take the file from the image that the wheel was built in. Add the libraries "
            "that it needs in an earlier fix, or list them under `external`.",
        )


class RemoveFile(Fix):
    """Removes files."""

    path: str
    """A file, a folder, or a pattern."""
    update_top_level: bool = False
    """Whether to drop the names that are then gone from `top_level.txt` too."""

    def __post_init__(self) -> None:
        clean_path(self.path)

    def plan(self, wheel: Wheel) -> Outcome:
        paths = matching(wheel, self.path)
        for path in paths:
            require_ordinary(wheel, path)
        edits: list[Edit] = list(map(Remove, paths))
        changes = listed([f"remove {path}" for path in paths], f"remove {clean_path(self.path)}")
        if self.update_top_level and (gone := gone_names(rest := wheel.with_edits(edits))):
            # Also names that went earlier, so that the key mends what a run without it left.
            edits.append(without_names(rest, gone))
            changes.append(f"remove {', '.join(gone)} from top_level.txt")
        return would_fix(edits, *changes) if edits else nothing_to_remove(no_such(wheel, self.path))
