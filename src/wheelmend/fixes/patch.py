"""The `patch` fix."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from wheelmend.errors import FixError
from wheelmend.fixes.attachment import Attachment
from wheelmend.fixes.base import Fix, Outcome, already_fixed, lacking, would_fix
from wheelmend.fixes.diff_file import FileDiff, parse_diff
from wheelmend.fixes.hunks import MisfitError, patched
from wheelmend.fixes.members import (
    as_text,
    clean_folder,
    listed,
    require_identity_kept,
    require_installable,
    require_ordinary,
)
from wheelmend.wheel.edits import Edit, Put, Remove, Rename, SetMode
from wheelmend.wheel.limits import MAX_LINES_PATCHED, require_within
from wheelmend.wheel.wheel import Wheel

_REMAKE = (
    "Make the diff against the source of this release, with three lines of context, or narrow "
    "the recipe with applies-to."
)


class Patch(Fix):
    """Applies a unified diff, such as that of a pull request."""

    source: Attachment
    """The diff, by its path from the recipe's folder."""
    strip: str | None = None
    """The folder to drop from the diff's paths, such as `src`. By default it is worked out."""
    dir: str = ""
    """The folder in the wheel at which the remaining paths start; by default its root."""

    def __post_init__(self) -> None:
        clean_folder(self.dir, "dir")
        if self.source.files is not None:
            raise ValueError(f'"source" is {self.source.path!r}, a folder and not a diff')
        try:
            parse_diff(self.source.data)
        except ValueError as error:
            raise ValueError(f"{self.source.path} {error}") from None

    def plan(self, wheel: Wheel) -> Outcome:
        files = parse_diff(self.source.data)
        tops = {path.partition("/")[0] for path in wheel.entries if "/" in path}
        names = [name for file in files for name in (file.old, file.new) if name]
        prefix = self._prefix(names, wheel.__contains__)
        if prefix is None:
            others = [file.other_name for file in files if file.other_name]
            prefix = self._prefix(others, wheel.__contains__)
            if prefix is not None:
                files = [_under_other_name(file) for file in files]
        if prefix is None:  # The diff has no file in common with the wheel, but may add some.
            one_sided = [str(file.old or file.new) for file in files if not (file.old and file.new)]
            prefix = self._prefix(one_sided, lambda path: path.partition("/")[0] in tops)
        edits: list[Edit] = []
        changes, skipped = [], []
        for file in files:
            old, new = (self._member(name, prefix) for name in (file.old, file.new))
            # A pull request also adds and deletes tests and docs, which lie in no package.
            in_package = (old or new).partition("/")[0] in tops and not (file.old and file.new)
            if old in wheel or new in wheel or in_package:
                for edit, change in self._edits(wheel, file, old, new):
                    edits.append(edit)
                    changes.append(change)
            else:
                skipped.append(str(file.new or file.old))
        if len(skipped) == len(files):
            return lacking(
                f"the wheel has none of the files of {self.source.path}, such as {skipped[0]}"
            )
        notes = listed(
            [f"skip patch: the wheel has no {name}" for name in skipped],
            f"skip patch: the wheel lacks files of {self.source.path}",
        )
        outcome = already_fixed("; ".join([f"{self.source.path} is applied", *notes]))
        if edits:
            changes = listed(changes, f"apply {self.source.path}")
            outcome = replace(would_fix(edits, *changes, *notes), patches_text=True)
        return replace(outcome, skipped=self._lacks(skipped), lacks_files=bool(skipped))

    def _lacks(self, names: list[str]) -> str:
        more = f" and {len(names) - 3:,} more" if names[3:] else ""
        return (
            f"the wheel lacks {', '.join(names[:3])}{more} of {self.source.path}" if names else ""
        )

    def _member(self, name: str | None, prefix: str | None) -> str:
        """Where a path of the diff lies in the wheel; "" if it lies outside."""
        if name is None or prefix is None or not name.startswith(prefix):
            return ""
        return clean_folder(self.dir, "dir") + name.removeprefix(prefix)

    def _prefix(self, names: list[str], fits: Callable[[str], bool]) -> str | None:
        """The one folder whose removal leads paths of the diff into the wheel."""
        shortest = {
            next((each for each in self._prefixes(name) if fits(self._member(name, each))), None)
            for name in names
        }
        found = sorted(prefix for prefix in shortest if prefix is not None)
        if len(found) > 1:
            raise FixError(
                f"The paths of {self.source.path} lead into the wheel from several folders: "
                f"{', '.join(repr(each.rstrip('/')) for each in found[:5])}.",
                "Name the one that the wheel was built from in the fix's `strip` key.",
            )
        return found[0] if found else None

    def _prefixes(self, name: str) -> list[str]:
        """Shortest first."""
        prefixes = ["", *(name[: end + 1] for end, each in enumerate(name) if each == "/")]
        if self.strip is None:
            return prefixes
        wanted = self.strip.strip().replace("\\", "/").removeprefix("./").strip("/")
        spellings = {f"{side}/{wanted}".strip("/") for side in ("", "a", "b")}
        return [prefix for prefix in prefixes if prefix.strip("/") in spellings]

    def _edits(
        self, wheel: Wheel, file: FileDiff, old: str, new: str
    ) -> Iterator[tuple[Edit, str]]:
        path = old if old in wheel else new or old
        where = f"{path} in {wheel.name}"
        for each in (old, new):
            require_ordinary(wheel, each, allowed=("METADATA", "WHEEL") if old == new else ())
        if path not in wheel and not new:
            return
        if not new:
            yield Remove(path), f"remove {path}"
        elif new != path:
            require_installable(wheel, new)
            yield Rename(path, new), f"move {path} to {new}"
        if file.obstacle:
            raise FixError(
                f"{where} can't be patched: {self.source.path} {file.obstacle}.",
                "Take that file out of the diff, and use add-file or remove-file for it.",
            )
        before = wheel.read(path) if path in wheel else b""
        after = self._patched(before, file, where) if any(file.commits) else before
        if not new:
            return
        if path not in wheel:
            require_installable(wheel, new)
            yield Put(new, after, 0o755 if file.executable else 0o644), f"add {new}"
            return
        if after != before:
            require_identity_kept(wheel, path, before, after)
            yield Put(new, after), f"patch {new} (from {self.source.path})"
        if file.executable not in (None, wheel.is_executable(path)):
            goal = "executable" if file.executable else "not executable"
            yield SetMode(new, bool(file.executable)), f"make {new} {goal}"

    def _patched(self, data: bytes, file: FileDiff, where: str) -> bytes:
        require_within(MAX_LINES_PATCHED, data.count(b"\n"), f"The line count of {where}")
        try:
            text = patched(as_text(data, where), file.commits)
            if patched(text, file.commits) != text:
                raise MisfitError("it would fit again once applied, and change the file further")
        except MisfitError as error:
            raise FixError(
                f"{self.source.path} can't be applied to {where}: {error}.", _REMAKE
            ) from None
        return text.encode(errors="surrogateescape")


def _under_other_name(file: FileDiff) -> FileDiff:
    return replace(file, old=file.other_name, new=file.other_name) if file.other_name else file
