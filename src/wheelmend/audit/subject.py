"""A wheel under audit, with all that the checks know of it."""

from dataclasses import dataclass
from functools import cached_property

from wheelmend.audit.declared import Declared
from wheelmend.audit.loader import Loader
from wheelmend.audit.scan import Binary, Scanned
from wheelmend.binary.elf.dynamic import architecture_of
from wheelmend.binary.elf.host import Host, host_for
from wheelmend.wheel.wheel import Wheel


@dataclass
class Subject:
    wheel: Wheel
    declared: Declared
    members: dict[str, Scanned]

    @cached_property
    def binaries(self) -> list[Binary]:
        return [scanned.binary for scanned in self.members.values() if scanned.binary]

    @cached_property
    def architecture(self) -> str | None:
        return architecture_of(self.wheel.name.platform)

    @cached_property
    def loader(self) -> Loader:
        """Of the binaries that the wheel's platform can load."""
        return Loader(
            [
                binary
                for binary in self.binaries
                if binary.dynamic.is_dynamic and self.architecture in (None, binary.architecture)
            ]
        )

    def host(self, binary: Binary) -> Host:
        return host_for(self.wheel.name.platform, binary.architecture)
