"""The files and folders that a recipe brings along."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from wheelmend.errors import RecipeError
from wheelmend.wheel.limits import MAX_MEMBER_IN_MEMORY, MIB

MAX_FILES = 20_000
# A folder travels as one blob, so that a run's record keeps it as it keeps a file.
_FOLDER_MARK = b"\0wheelmend folder 1\0"


class Attachment:
    """A file or a folder, named by its path from the recipe's folder."""

    # Not a dataclass, which msgspec would read from a table: the recipe gives a string.
    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        self.data = data

    @cached_property
    def files(self) -> dict[str, bytes] | None:
        """A folder's files by their paths in it; None for a file. Raises ValueError if damaged."""
        if not self.data.startswith(_FOLDER_MARK):
            return None
        packed = memoryview(self.data)[len(_FOLDER_MARK) :]
        try:
            return msgspec.msgpack.decode(packed, type=dict[str, bytes])
        except msgspec.DecodeError:
            raise ValueError(f"the folder {self.path} is damaged") from None


def read_attachment(path: Path, origin: str) -> bytes:
    """The bytes of a file, or of a folder in packed form. Errors start with `origin`."""
    try:
        if path.is_dir():
            files = _files_in(path, origin)
            _require_small(path, sum(file.stat().st_size for file in files.values()), origin)
            contents = {name: files[name].read_bytes() for name in sorted(files)}
            return _FOLDER_MARK + msgspec.msgpack.encode(contents)
        if path.is_file():
            _require_small(path, path.stat().st_size, origin)
            return path.read_bytes()
    except OSError as error:
        raise RecipeError(
            f"{origin}: {error.filename or path} can't be read: {error.strerror}.",
            "Check the path and its permissions.",
        ) from None
    raise RecipeError(
        f"{origin}: there is no file {path}.", "Paths start at the recipe's own folder."
    )


def _require_small(path: Path, size: int, origin: str) -> None:
    if size > MAX_MEMBER_IN_MEMORY:
        raise RecipeError(
            f"{origin}: {path} is past the limit of {MAX_MEMBER_IN_MEMORY // MIB} MiB.",
            "Check that this is the file you meant.",
        )


def _files_in(folder: Path, origin: str) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in _walk(folder):
        if problem := _unfit(path):
            raise RecipeError(
                f"{origin}: {os.fsencode(path).decode(errors='backslashreplace')} {problem}, "
                "and would be published with its folder.",
                "Take it out of the folder. If the wheel needs it, name it in a fix of its own.",
            )
        if path.is_file():
            files[path.relative_to(folder).as_posix()] = path
        if len(files) > MAX_FILES:
            raise RecipeError(
                f"{origin}: {folder} is past the limit of {MAX_FILES:,} files.",
                "Check that this is the folder you meant.",
            )
    if not files:
        raise RecipeError(f"{origin}: the folder {folder} holds no file.", "Check the path.")
    return files


def _walk(folder: Path) -> Iterator[Path]:
    """Unlike `rglob`, this does not pass over a folder that can't be read."""
    waiting = [folder]
    while waiting:
        for path in sorted(waiting.pop().iterdir()):
            yield path
            if path.is_dir():
                waiting.append(path)


def _unfit(path: Path) -> str | None:
    if path.is_symlink():
        return "is a symbolic link"
    if path.name.startswith("."):
        return "is a dotfile"
    if path.name == "__pycache__":
        return "is Python's cache"
    if not path.name.isprintable() or "\\" in path.name:
        return "has a backslash or an unprintable character in its name"
    return None if path.is_file() or path.is_dir() else "is no regular file"
