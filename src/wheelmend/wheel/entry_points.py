"""entry_points.txt, as pip and uv read it."""

import re
from importlib.metadata import EntryPoint
from typing import NamedTuple

from wheelmend.wheel import limits

MAX_FILE = limits.MIB // 4
_SCRIPT_GROUPS = ("console_scripts", "gui_scripts")


class Declaration(NamedTuple):
    """One line of entry_points.txt."""

    group: str
    name: str
    value: str

    @property
    def is_script(self) -> bool:
        """Whether installers make a program of it."""
        return self.group in _SCRIPT_GROUPS

    @property
    def target(self) -> re.Match[str] | None:
        """The value parsed into the groups `module` and `attr`; None if it is malformed."""
        return EntryPoint.pattern.match(" ".join(self.value.split()))

    def described(self, fault: str) -> str:
        """Describes the line and its fault, in words that follow the file's name."""
        return f"has {self.name} = {self.value} in [{self.group}], {fault}"

    def malformed(self) -> str | None:
        """What is wrong with the line itself. For a script, an installer then refuses the wheel."""
        target = self.target
        if not target:
            return "which is not of the form module:object"
        if not self.is_script:
            return None
        if not target["attr"]:
            return "which names no :callable, so installers refuse the wheel"
        if re.search(r"\s:|:\s", self.value):
            return "which has a space beside its colon, so pip refuses the wheel"
        if re.search(r"(^|[/\\])\.\.[/\\]|^[/\\]", self.name):
            return "whose name leads out of the scripts folder"
        return None


def parse_entry_points(data: bytes) -> list[Declaration]:
    """Parses entry_points.txt. Raises ValueError if an installer could not read it either."""
    limits.require_within(MAX_FILE, len(data), "The size of entry_points.txt")
    # configparser would take an indented line for a continuation, and quadratic time over faults.
    declarations, group = [], None
    seen: set[tuple[str | None, str]] = set()
    for number, line in enumerate(map(str.strip, data.decode().splitlines()), 1):
        name, equals, value = map(str.strip, line.partition("="))
        if line.startswith("[") and line.endswith("]"):
            group, name = line[1:-1], ""
        elif not line or line.startswith(("#", ";")):
            continue
        elif group and name and equals:
            declarations.append(Declaration(group, name, value))
        else:
            raise ValueError(f"line {number} is not `name = value` under a [group]")
        if (group, name) in seen:
            raise ValueError(f"line {number} repeats {name or line}, so uv refuses the wheel")
        seen.add((group, name))
    return declarations
