"""The `move-file` fix."""

from wheelmend.errors import FixError
from wheelmend.fixes.base import Fix, Outcome, already_fixed, lacking, would_fix
from wheelmend.fixes.members import (
    DIST_INFO,
    clean_path,
    is_pattern,
    listed,
    matching,
    no_such,
    require_installable,
    require_ordinary,
    resolved_path,
)
from wheelmend.wheel.edits import Edit, Remove, Rename
from wheelmend.wheel.wheel import Wheel


class MoveFile(Fix):
    """Moves or renames files, which keep their bytes and their modes."""

    path: str
    """A file, a folder, or a pattern."""
    to: str
    """The new name of the file or folder. With a slash at its end, the folder for the files."""
    overwrite: bool = False
    """Whether to replace a file of the new name that has other content."""

    def __post_init__(self) -> None:
        path, to = clean_path(self.path), clean_path(self.to, "to")
        if is_pattern(to.removeprefix(DIST_INFO)):
            raise ValueError(f'"to" is {self.to!r}, but must name one file or folder')
        if path.removesuffix("/") == to.removesuffix("/") and path.endswith("/") >= to.endswith(
            "/"
        ):
            raise ValueError('"path" and "to" are the same')

    def plan(self, wheel: Wheel) -> Outcome:
        moves = self._moves(wheel)
        if not moves:
            if matching(wheel, self.to):
                return already_fixed(f"{clean_path(self.to)} is there, and nothing is left to move")
            return lacking(no_such(wheel, self.path))
        edits: list[Edit] = []
        sources: dict[str, str] = {}
        for old, new in moves.items():
            require_ordinary(wheel, old)
            require_ordinary(wheel, new)
            if not new.endswith("/"):
                require_installable(wheel, new)
            if sources.setdefault(new, old) != old:
                raise FixError(
                    f"{sources[new]} and {old} in {wheel.name} would both become {new}.",
                    "Narrow `path`; to move several files into a folder, end `to` with a slash.",
                )
            if new in moves:
                raise self._unsettled(wheel, new)
            if new in wheel:
                if not (self.overwrite or wheel.has_same_content(old, wheel, new)):
                    raise FixError(
                        f"{wheel.name} already holds {new}, with other content than {old}.",
                        "To replace it, set overwrite = true.",
                    )
                edits.append(Remove(new))
            edits.append(Rename(old, new))
        if again := self._moves(wheel.with_edits(edits)):
            raise self._unsettled(wheel, next(iter(again)))
        changes = [f"move {old} to {new}" for old, new in moves.items()]
        summary = f"move {clean_path(self.path)} to {clean_path(self.to)}"
        return would_fix(edits, *listed(changes, summary))

    def _moves(self, wheel: Wheel) -> dict[str, str]:
        """The new name of each member that is not yet where it belongs."""
        path, to = resolved_path(wheel, self.path), resolved_path(wheel, self.to)
        found = [path] if path in wheel and not path.endswith("/") else matching(wheel, path)
        if found == [path.removesuffix("/")] or is_pattern(path):
            moves = {
                old: to + old.rpartition("/")[2] if to.endswith("/") else to
                for old in found
                if not old.endswith("/")
            }
            return {old: new for old, new in moves.items() if old != new}
        folder, target = (each.removesuffix("/") + "/" for each in (path, to))
        goes_deeper = target.startswith(folder)
        return {
            old: target + old.removeprefix(folder)
            for old in found
            if not (goes_deeper and (old == folder or old.startswith(target)))
        }

    def _unsettled(self, wheel: Wheel, path: str) -> FixError:
        return FixError(
            f"A second run would move {path} in {wheel.name} again, since `path` matches it.",
            "Choose a `path` that the new names do not match.",
        )
