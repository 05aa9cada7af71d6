"""A wheel's file name."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from urllib.parse import unquote

from packaging.tags import Tag, parse_tag
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from wheelmend.errors import UsageError

NAMES_KEPT = 1 << 15
"""A check goes through a project's names several times, so the parsed ones must all fit."""
# What file systems allow. It also keeps out numbers that are too long for `int`.
_LONGEST = 255
_LABELLED = re.compile(
    r"([^-]+-[^-]+(?:-\d[^-]*)?"
    r"-[^-\d][^-]*-[^-]+"  # A build tag starts with a digit, and a Python tag never does.
    r"-(?!none-|abi\d|cp\d)[^-]+)"  # An ABI here means a bad build tag, as in `1.0-x-py3-none-any`.
    r"-([0-9a-z_.]+)\.whl"
)
_version, _tags = lru_cache(1024)(Version), lru_cache(1024)(parse_tag)


def public_of(version: Version) -> Version:
    """Without its local label. The cache goes by the spelling, since 2 and 2.0 are equal."""
    return _version(version.public)


@dataclass(frozen=True)
class WheelName:
    """The parts of a wheel's file name, spelled as they were, so that `str` gives it back."""

    distribution: str
    version: str
    build: str
    python: str
    abi: str
    platform: str
    label: str = ""
    """The variant label (PEP 825), which follows the platform."""

    @classmethod
    @lru_cache(maxsize=NAMES_KEPT)
    def parse(cls, filename: str) -> "WheelName":
        """Raises UsageError unless this is a wheel's file name."""
        # Browsers and curl save the link's %2B as it is.
        decoded = unquote(filename)
        if len(decoded) > _LONGEST:
            raise UsageError(
                f"{filename[:60]!r}... is too long for a wheel's file name.",
                f"A file name has at most {_LONGEST} characters, and this has {len(decoded)}.",
            )
        labelled = _LABELLED.fullmatch(decoded)
        plain, label = (f"{labelled[1]}.whl", labelled[2]) if labelled else (decoded, "")
        try:
            parse_wheel_filename(plain)
            if not re.fullmatch(r"[\w.+!-]+", decoded, re.ASCII):
                raise InvalidWheelFilename
        except ValueError:
            raise UsageError(
                f"{filename!r} is not a wheel's file name.",
                "Use the name it is published under: NAME-VERSION-PYTHON-ABI-PLATFORM.whl.",
            ) from None
        distribution, version, *build, python, abi, platform = plain[:-4].split("-")
        return cls(distribution, version, "".join(build), python, abi, platform, label)

    def __str__(self) -> str:
        fields = (self.distribution, self.version, self.build, self.python, self.abi, self.platform)
        return "-".join(filter(None, (*fields, self.label))) + ".whl"

    @cached_property
    def project(self) -> str:
        """The normalized project name."""
        return canonicalize_name(self.distribution)

    @cached_property
    def parsed_version(self) -> Version:
        """The version, for comparing."""
        return _version(self.version)

    def has_project(self, name: str) -> bool:
        """Whether `name` is a spelling of this wheel's project."""
        return canonicalize_name(name) == self.project

    def has_version(self, version: str) -> bool:
        """Whether installers take `version` as equal to this wheel's."""
        try:
            return Version(version) == self.parsed_version
        except InvalidVersion:
            return False

    @cached_property
    def tags(self) -> frozenset[Tag]:
        """Every tag that the name stands for."""
        return _tags(f"{self.python}-{self.abi}-{self.platform}")

    @property
    def build_order(self) -> tuple[int, str]:
        """A sort key for the build tag. Among otherwise equal wheels, the greatest wins."""
        match = re.fullmatch(r"(\d+)(.*)", self.build)
        return (int(match[1]), match[2]) if match else (-1, "")

    @property
    def interpreter(self) -> str:
        """`3.12`, `3.14t`, or the tag itself where it names no single CPython."""
        match = re.fullmatch(r"cp(\d)(\d+)(t?)[dmu]*", self.abi)
        return f"{match[1]}.{match[2]}{match[3]}" if match else f"{self.python}-{self.abi}"
