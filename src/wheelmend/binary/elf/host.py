"""What a wheel's platform tag promises of the host, by auditwheel's policies."""

import re
from dataclasses import dataclass
from functools import cache

from auditwheel.architecture import Architecture
from auditwheel.libc import Libc
from auditwheel.policy import Policy, WheelPolicies

from wheelmend.binary.elf.symbols import Version

_LEGACY = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_LOADER = re.compile(r"ld-linux.*|ld64\.so\.[12]|ld-musl-.*")


@dataclass(frozen=True)
class Host:
    """The oldest system on which installers accept the wheel."""

    tag: str
    """Empty where the wheel's tag makes no promise."""
    policy: Policy
    glibc: tuple[int, ...] | None = None

    def supplies(self, library: str) -> bool:
        is_musl = library == "libc.so" and self.tag.startswith("musl")
        return is_musl or library in self.policy.whitelist or bool(_LOADER.fullmatch(library))

    def lacks(self, version: Version) -> bool:
        """Whether such a host may lack this symbol version."""
        family, _, number = version.name.partition("_")
        known = self.policy.symbol_versions.get(family)
        if self.glibc is None or known is None or not self.supplies(version.library):
            return False
        if family == "GLIBC" and re.fullmatch(r"\d{1,4}(\.\d{1,4})+", number, re.ASCII):
            return tuple(map(int, number.split(".")[:2])) > self.glibc
        return number not in known


def _glibc_of(tag: str) -> tuple[int, int] | None:
    match = re.match(r"manylinux_(\d{1,4})_(\d{1,4})_", tag)
    return (int(match[1]), int(match[2])) if match else _LEGACY.get(tag.partition("_")[0])


@cache
def manylinux_hosts(architecture: str) -> list[Host]:
    """One for each policy, the oldest first."""
    policies = WheelPolicies(libc=Libc.GLIBC, arch=Architecture(architecture))
    hosts = [Host(each.name, each, glibc) for each in policies if (glibc := _glibc_of(each.name))]
    return hosts[::-1]


@cache
def host_for(platform: str, architecture: str) -> Host:
    """The oldest system that a platform tag promises, on this architecture."""
    tags = platform.split(".")
    known = manylinux_hosts(architecture)
    if promised := [(glibc, tag) for tag in tags if (glibc := _glibc_of(tag))]:
        glibc, tag = min(promised)
        # Between two policies, the later one: it forbids nothing that such a host may have.
        later = [host for host in known if host.glibc and host.glibc >= glibc]
        return Host(tag, later[0].policy, glibc) if later else Host(tag, known[-1].policy)
    if tags[0].startswith("musllinux") and architecture != "ppc64":
        arch = Architecture(architecture)
        musl = WheelPolicies(libc=Libc.MUSL, arch=arch, musl_policy="musllinux_1_2")
        return Host(tags[0], musl.highest)
    return Host("", known[-1].policy)
