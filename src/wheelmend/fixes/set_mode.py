"""The `set-mode` fix."""

from wheelmend.fixes.base import Fix, Outcome, already_fixed, lacking, not_applicable, would_fix
from wheelmend.fixes.members import clean_path, listed, matching_files, no_such
from wheelmend.wheel.edits import SetMode
from wheelmend.wheel.wheel import Wheel


class SetModeFix(Fix):
    """Makes files executable, or not. Installers keep no other part of a mode."""

    path: str
    """A file, a folder, or a pattern. Symlink entries are passed over."""
    executable: bool = True
    """True gives the mode 0755, and false 0644."""

    def __post_init__(self) -> None:
        clean_path(self.path)

    def plan(self, wheel: Wheel) -> Outcome:
        pattern = clean_path(self.path)
        found = matching_files(wheel, pattern)
        if not found:
            return lacking(no_such(wheel, pattern))
        record = f"{wheel.dist_info}/RECORD"
        paths = [path for path in found if not wheel.is_symlink(path) and path != record]
        if not paths:
            return not_applicable(f"{pattern} matches only symlink entries or RECORD")
        goal = "executable" if self.executable else "not executable"
        wrong = [path for path in paths if wheel.is_executable(path) is not self.executable]
        if not wrong:
            return already_fixed(f"{pattern} is {goal}")
        changes = listed([f"make {path} {goal}" for path in wrong], f"make {pattern} {goal}")
        return would_fix((SetMode(path, self.executable) for path in wrong), *changes)
