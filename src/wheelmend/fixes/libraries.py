"""The fixes that edit a library's headers."""

import re
import zlib
from functools import partial
from typing import TYPE_CHECKING

from wheelmend.binary.elf.dynamic import Dynamic, read_stream
from wheelmend.binary.elf.forwarder import MACHINES, forwarder
from wheelmend.binary.elf.patch import PatchedElf
from wheelmend.binary.native import Format, MalformedBinaryError
from wheelmend.decoding import Texts
from wheelmend.errors import FixError
from wheelmend.fixes.base import Fix, Outcome, already_fixed, lacking, not_applicable, would_fix
from wheelmend.fixes.binaries import format_of_member, put_binary
from wheelmend.fixes.members import clean_path, matching_files, no_such
from wheelmend.wheel.status import Status
from wheelmend.wheel.wheel import Wheel

if TYPE_CHECKING:
    from wheelmend.binary.macho_patch import PatchedMachO

_NOT_EDITED = {
    Format.MACH_O: "only set-rpath with a folder that starts with @, and replace-needed with a "
    "path as the replacement, edit a Mach-O file",
    Format.PE: "editing PE files is out of scope",
}
_ELF_FOLDER = re.compile(r"/|\$(ORIGIN|\{ORIGIN\})(/|$)")
_MACH_O_FOLDER = re.compile(r"/|@(loader_path|executable_path)(/|$)")


def _queued(wheel: Wheel, path: str) -> PatchedElf:
    """The member with the edits of earlier fixes, so that all share one extraction."""
    content = wheel.entries[path].content
    if isinstance(content, PatchedElf):
        return content
    fingerprint, label = wheel.size_and_crc(path), f"{path} in {wheel.name}"
    if fingerprint is None:
        raise _not_edited(label, Format.MACH_O)
    open_chunks, size = partial(wheel.chunks, path), fingerprint[0]
    try:
        found = read_stream(open_chunks, size, label)
    except MalformedBinaryError:
        if (other := format_of_member(wheel, path)) and other != Format.ELF:
            raise _not_edited(label, other) from None
        raise
    return PatchedElf(open_chunks, size, label, wheel.work_dir, found, found)


def _not_edited(label: str, file_format: Format) -> FixError:
    return FixError(
        f"{label} is a {file_format} file: {_NOT_EDITED[file_format]}.",
        "Edit it with that system's own tools and bring it in with add-file, or leave this "
        "wheel out with applies-to.platform.",
    )


def dynamic_of(wheel: Wheel, path: str) -> Dynamic:
    """A member's ELF headers, as the edits so far leave them. Nothing is extracted."""
    return _queued(wheel, path).after


def _is_forwarder(wheel: Wheel, path: str, found: Dynamic) -> bool:
    """One that `alias` made. It must go on searching its own folder for its one library."""
    if not (found.architecture in MACHINES and found.soname and len(found.needed) == 1):
        return False
    made = forwarder(found.architecture, found.soname, found.needed[0])
    return wheel.size_and_crc(path) == (len(made), zlib.crc32(made))


def _require_library_name(key: str, name: str) -> None:
    if len(name.split()) != 1 or "," in name or not name.strip().isprintable():
        raise ValueError(f'"{key}" is {name!r}, but must name one library, such as "libnuma.so.1"')


class _LibraryFix(Fix):
    path: str
    """A library or program, or a pattern; matches that the fix can't edit are passed over."""

    def __post_init__(self) -> None:
        clean_path(self.path)

    def _edit(self, library: PatchedElf) -> PatchedElf | None:
        """The library with this fix's edit. None if the fix has no bearing on it."""
        raise NotImplementedError

    def _goal(self) -> str:
        """What holds of a library afterwards, to follow its name."""
        raise NotImplementedError

    def plan(self, wheel: Wheel) -> Outcome:
        pattern = clean_path(self.path)
        paths = matching_files(wheel, pattern)
        if not paths:
            return lacking(no_such(wheel, pattern))
        return self._plan_for(wheel, paths, pattern)

    def _plan_for(self, wheel: Wheel, paths: list[str], pattern: str) -> Outcome:
        edits, applies, formats = [], False, set()
        for path in paths:
            named = path == pattern
            if not named:
                formats.add(found := format_of_member(wheel, path))
                if found != Format.ELF:
                    continue
            if not self._concerns(wheel, path):
                continue
            old = _queued(wheel, path)
            if not named and _is_forwarder(wheel, path, old.after):
                continue
            if named and not old.after.is_dynamic:
                raise FixError(
                    f"{path} in {wheel.name} is not dynamically linked.", "Check the recipe's path."
                )
            new = self._edit(old) if old.after.is_dynamic else None
            applies |= new is not None
            if new and new.after != old.after:
                edits.append(put_binary(wheel, path, new))
        if edits:
            return would_fix(edits, *(f"patch {edit.path}: {self._goal()}" for edit in edits))
        if applies:
            return already_fixed(f"{pattern} {self._goal()}")
        if Format.ELF not in formats and (why := [_NOT_EDITED[f] for f in formats if f]):
            return not_applicable(f"{pattern} matches no ELF file: {'; '.join(sorted(why))}")
        return not_applicable(self._no_bearing(pattern))

    def _concerns(self, wheel: Wheel, path: str) -> bool:
        return True

    def _no_bearing(self, pattern: str) -> str:
        return f"{pattern} matches no dynamic ELF file"


class SetRpath(_LibraryFix):
    """Sets a library's search path. A RUNPATH stays a RUNPATH; any other becomes an RPATH."""

    rpath: Texts
    """Folders, as a list or joined by colons, such as `$ORIGIN`; empty for none.

    With one that starts with `@`, such as `@loader_path`, the fix is for Mach-O files instead.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        start, named = _ELF_FOLDER, "$ORIGIN"
        if self._is_for_mach_o():
            start, named = _MACH_O_FOLDER, "@loader_path, @executable_path"
        for folder in self._folders():
            if not start.match(folder) or "," in folder or not folder.isprintable():
                raise ValueError(
                    f'"rpath" holds {folder!r}; each folder starts with {named} or a slash, and '
                    "colons keep them apart"
                )

    def _is_for_mach_o(self) -> bool:
        return any(folder.startswith("@") for folder in self._folders())

    def _plan_for(self, wheel: Wheel, paths: list[str], pattern: str) -> Outcome:
        if not self._is_for_mach_o():
            return super()._plan_for(wheel, paths, pattern)
        from wheelmend.fixes.macos import no_mach_o, plan_mach_o

        folders = list(dict.fromkeys(self._folders()))  # dyld refuses one that is named twice.
        goal = f"searches {':'.join(folders)}"
        outcome = plan_mach_o(wheel, paths, pattern, lambda f: f.with_search_path(folders), goal)
        return outcome or no_mach_o(wheel, pattern)

    def _folders(self) -> list[str]:
        # An empty entry would make the loader search the user's working directory.
        return [folder for each in ":".join(self.rpath).split(":") if (folder := each.strip())]

    def _edit(self, library: PatchedElf) -> PatchedElf:
        return library.with_search_path(":".join(self._folders()))

    def _goal(self) -> str:
        return f"searches {':'.join(self._folders()) or 'no folder of its own'}"


class AddNeeded(_LibraryFix):
    """Adds a NEEDED entry, ahead of the others."""

    library: str
    """The name that the loader is to look for."""
    symbol: str = ""
    """Limits the fix to libraries that name this symbol, so that it retires with the fault."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_library_name("library", self.library)

    def _edit(self, library: PatchedElf) -> PatchedElf:
        name = self.library.strip()
        # A pattern may match the needed library itself.
        return library if name == library.after.soname else library.with_needed(name)

    def _goal(self) -> str:
        return f"needs {self.library.strip()}"

    def _concerns(self, wheel: Wheel, path: str) -> bool:
        if not self.symbol.strip():
            return True
        content, name, tail = wheel.entries[path].content, f"{self.symbol.strip()}\0".encode(), b""
        # No edit changes the symbols, and the unpatched bytes cost no extraction.
        for chunk in (
            content.open_chunks() if isinstance(content, PatchedElf) else wheel.chunks(path)
        ):
            if name in tail + chunk:
                return True
            tail = (tail + chunk[-len(name) :])[-len(name) :]
        return False

    def _no_bearing(self, pattern: str) -> str:
        unused = f"{pattern} does not use {self.symbol.strip()}"
        return unused if self.symbol.strip() else super()._no_bearing(pattern)


class ReplaceNeeded(_LibraryFix):
    """Replaces a library that a file needs, and in ELF the symbol versions' reference to it."""

    library: str
    """The name that it needs now."""
    replacement: str
    """The name that it is to need. For a Mach-O file it starts with `@` or a slash."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if "/" not in self.library:  # A path on the build machine may hold spaces and commas.
            _require_library_name("library", self.library)
        is_path = self.replacement.strip().startswith(("@", "/"))
        if not (is_path and self.replacement.isprintable() and "," not in self.replacement):
            _require_library_name("replacement", self.replacement)

    def _plan_for(self, wheel: Wheel, paths: list[str], pattern: str) -> Outcome:
        if not self.replacement.strip().startswith(("@", "/")):
            return super()._plan_for(wheel, paths, pattern)
        formats = {format_of_member(wheel, path) for path in paths}
        if Format.MACH_O not in formats:
            return super()._plan_for(wheel, paths, pattern)
        from wheelmend.fixes.macos import plan_mach_o

        # A wheel may bundle libraries of both formats, and a path is one system's.
        elf = super()._plan_for(wheel, paths, pattern) if Format.ELF in formats else None
        if elf and elf.status != Status.NOT_APPLICABLE:
            return elf
        outcome = plan_mach_o(wheel, paths, pattern, self._edit_mach_o, self._goal())
        return outcome or elf or not_applicable(self._no_bearing(pattern))

    def _edit_mach_o(self, file: "PatchedMachO") -> "PatchedMachO | None":
        old, new = self.library.strip(), self.replacement.strip()
        return file.with_replaced(old, new) if file.loads(old) or file.loads(new) else None

    def _edit(self, library: PatchedElf) -> PatchedElf | None:
        old, new = self.library.strip(), self.replacement.strip()
        return library.with_replaced(old, new) if {old, new} & set(library.after.needed) else None

    def _goal(self) -> str:
        return f"needs {self.replacement.strip()} in place of {self.library.strip()}"

    def _no_bearing(self, pattern: str) -> str:
        return f"{pattern} needs neither {self.library.strip()} nor {self.replacement.strip()}"


class ClearExecstack(_LibraryFix):
    """Drops the request for an executable stack, which dlopen refuses since glibc 2.41."""

    def _edit(self, library: PatchedElf) -> PatchedElf:
        return library.without_executable_stack()

    def _goal(self) -> str:
        return "asks for no executable stack"
