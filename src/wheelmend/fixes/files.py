"""The `add-file` and `remove-file` fixes."""

import zlib

from msgspec.structs import replace

from wheelmend.binary.fit import objections
from wheelmend.binary.formats import format_of
from wheelmend.binary.native import Format
from wheelmend.decoding import Texts
from wheelmend.errors import FixError
from wheelmend.fixes.base import (
    Attachment,
    Fix,
    Outcome,
    already_fixed,
    nothing_to_remove,
    would_fix,
)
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
from wheelmend.spelling import words
from wheelmend.wheel.edits import Put, Remove
from wheelmend.wheel.wheel import Wheel


class AddFile(Fix):
    """Adds a file. A library or program must suit the wheel's platform tag."""

    path: str
    """Its name inside the wheel, which may start with `*.dist-info/`."""
    source: Attachment
    """The file to add, by its path from the recipe's folder."""
    executable: bool | None = None
    """By default, true for ELF, Mach-O and `#!` files; a replaced file keeps its mode."""
    overwrite: bool = False
    """Whether to replace a file of that name that has other content."""
    external: Texts = Texts()
    """Libraries that it needs and that another package supplies, such as `libcuda.so.1`."""

    def __post_init__(self) -> None:
        path = clean_path(self.path)
        if path.endswith("/") or is_pattern(path.removeprefix(DIST_INFO)):
            raise ValueError(f'"path" is {self.path!r}, but must be the name of one file')

    def plan(self, wheel: Wheel) -> Outcome:
        path = resolved_path(wheel, self.path)
        require_installable(wheel, path)
        data = self.source.data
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
        self._require_suitable(wheel, path)
        executable = self.executable
        if executable is None and not present:
            executable = data.startswith(b"#!") or format_of(data) in (Format.ELF, Format.MACH_O)
        mode = None if executable is None else 0o755 if executable else 0o644
        outcome = would_fix(
            [Put(path, data, mode)],
            f"{'replace' if present else 'add'} {path} (from {self.source.path})",
        )
        if same or not present or self.overwrite:
            return outcome
        # The file may differ only because a later fix of this recipe edited it on an earlier run.
        clash = FixError(
            f"{wheel.name} already holds {path}, with other content than {self.source.path}.",
            "To replace it, set overwrite = true.",
        )
        return replace(outcome, protects=(path, clash))

    def _require_suitable(self, wheel: Wheel, path: str) -> None:
        supplied = {other.rpartition("/")[2] for other in wheel.entries}
        supplied.update(words(self.external))
        source = self.source
        problems = objections(source.data, source.path, wheel.name.platform, supplied, path)
        if problems:
            raise FixError(
                f"{self.source.path} does not suit {wheel.name}: {'; '.join(problems)}.",
                "Take the file from the image that the wheel was built in. Add the libraries "
                "that it needs in an earlier fix, or list them under `external`.",
            )


class RemoveFile(Fix):
    """Removes files."""

    path: str
    """A file, a folder, or a pattern."""

    def __post_init__(self) -> None:
        clean_path(self.path)

    def plan(self, wheel: Wheel) -> Outcome:
        paths = matching(wheel, self.path)
        if not paths:
            return nothing_to_remove(no_such(wheel, self.path))
        for path in paths:
            require_ordinary(wheel, path)
        changes = listed([f"remove {path}" for path in paths], f"remove {clean_path(self.path)}")
        return would_fix(map(Remove, paths), *changes)
