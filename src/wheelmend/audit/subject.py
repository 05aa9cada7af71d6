"""A wheel under audit, with all that the checks know of it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from packaging.requirements import Requirement

from wheelmend.audit.declared import Declared
from wheelmend.audit.loader import Loader
from wheelmend.audit.modules import Modules
from wheelmend.audit.scan import Binary, Scanned
from wheelmend.audit.suppliers import stem_of
from wheelmend.binary.elf.dynamic import architecture_of
from wheelmend.binary.elf.host import Host, host_for
from wheelmend.binary.native import Native
from wheelmend.binary.platforms import Machine, machines_of
from wheelmend.errors import LimitError
from wheelmend.wheel import limits
from wheelmend.wheel.entry_points import MAX_FILE, Declaration, parse_entry_points
from wheelmend.wheel.wheel import Wheel


@dataclass
class Subject:
    """What each check is given."""

    wheel: Wheel
    declared: Declared
    members: dict[str, Scanned]

    @property
    def platform(self) -> str:
        """The wheel's platform tags, joined by dots."""
        return self.wheel.name.platform

    @property
    def machines(self) -> tuple[Machine, ...]:
        """The machines that those tags stand for."""
        return machines_of(self.platform)

    @cached_property
    def systems(self) -> set[str]:
        """The systems of those machines."""
        return {machine.system for machine in self.machines}

    @cached_property
    def requirements(self) -> list[Requirement]:
        """Each requirement once."""
        return [lines[0] for lines in self.declared.requirements.values()]

    @property
    def entry_points_path(self) -> str:
        """Where the wheel declares its scripts and plugins, if it has any."""
        return f"{self.wheel.dist_info}/entry_points.txt"

    def read_entry_points(self) -> list[Declaration]:
        """Raises ValueError where installers could not read the file either."""
        scanned = self.members.get(self.entry_points_path)
        if scanned is None or scanned.damage:
            return []
        limits.require_within(MAX_FILE, scanned.member.file_size, "The size of entry_points.txt")
        return parse_entry_points(self.wheel.read(self.entry_points_path, against_record=False))

    @cached_property
    def entry_points(self) -> list[Declaration]:
        """Empty where the file can't be read, which is a finding of its own."""
        with suppress(ValueError, LimitError):
            return self.read_entry_points()
        return []

    @cached_property
    def modules(self) -> Modules:
        """What Python could import from the installed wheel."""
        sources = {path: m.source for path, m in self.members.items() if m.source is not None}
        targets = (each.target for each in self.entry_points)
        return Modules(self.members, sources, (each["module"] for each in targets if each))

    @cached_property
    def named_in_python(self) -> set[str]:
        """The stems of the libraries that the wheel's Python code names."""
        return {stem_of(name) for each in self.members.values() for name in each.named_libraries}

    @cached_property
    def dll_search_words(self) -> set[str]:
        """The words of the Python code that adds folders to Windows' search for DLLs."""
        return {word for each in self.members.values() for word in each.dll_search_words}

    @cached_property
    def uses_path(self) -> bool:
        """Whether any Python code reads or sets the variable PATH."""
        return any(each.uses_path for each in self.members.values())

    @cached_property
    def natives(self) -> dict[str, Native]:
        """The programs and libraries of every format, by path."""
        return {path: each.native for path, each in self.members.items() if each.native}

    @cached_property
    def binaries(self) -> list[Binary]:
        """The ELF programs and libraries."""
        return [scanned.binary for scanned in self.members.values() if scanned.binary]

    @cached_property
    def architecture(self) -> str | None:
        """The processor of a Linux wheel."""
        return architecture_of(self.wheel.name.platform)

    @cached_property
    def loader(self) -> Loader:
        """Follows the imports of those ELF files that the wheel's platform can load."""
        if self.systems - {"Linux"}:
            return Loader([])
        return Loader(
            [
                binary
                for binary in self.binaries
                if binary.dynamic.is_dynamic and self.architecture in (None, binary.architecture)
            ]
        )

    def host(self, binary: Binary) -> Host:
        """The oldest Linux that the wheel promises to run this binary on."""
        return host_for(self.wheel.name.platform, binary.architecture)
