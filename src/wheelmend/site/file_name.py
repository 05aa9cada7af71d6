"""What the name of a file on an index tells, whether or not it is a wheel's."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from wheelmend.errors import UsageError
from wheelmend.wheel.name import NAMES_KEPT, WheelName

Kind = Literal["wheel", "sdist", "variants", "signature"]
"""`variants` is NAME-VERSION-variants.json, which describes the wheels with a variant label."""
SIGNATURE = ".asc"
_NO_WHEEL = re.compile(
    r"([\w.-]+)-([vV]?\d[\w.+!]{0,200})(-variants\.json|\.tar\.(?:gz|bz2|xz)|\.tgz|\.zip)", re.ASCII
)


class FileName(NamedTuple):
    """Which release a file belongs to, and what it is."""

    project: str
    """Normalized."""
    version: Version
    kind: Kind

    @property
    def release(self) -> tuple[str, str]:
        """Its project, and its version without the local label, which all variants share."""
        return self.project, self.version.public


def wheel_name(key: str) -> WheelName | None:
    """Parses the file name at the end of a key. None if it is not a wheel's."""
    with suppress(UsageError):
        return WheelName.parse(key.rpartition("/")[2]) if key.endswith(".whl") else None
    return None


def project_of(key: str) -> str:
    """The normalized project of a file, if its name tells one. A wheel's is not wholly parsed."""
    if key.endswith(".whl"):
        return canonicalize_name(key.rpartition("/")[2].partition("-")[0])
    return name.project if (name := file_name(key)) else ""


@lru_cache(maxsize=NAMES_KEPT)
def file_name(key: str) -> FileName | None:
    """Parses the file name at the end of a key. None if it tells no project and version."""
    if wheel := wheel_name(key):
        return FileName(wheel.project, wheel.parsed_version, "wheel")
    name = key.rpartition("/")[2]
    if len(name) > 255:
        return None
    if name.endswith(SIGNATURE):
        signed = file_name(name.removesuffix(SIGNATURE))
        return signed and signed._replace(kind="signature")
    if found := _NO_WHEEL.fullmatch(name):
        kind: Kind = "variants" if found[3].endswith(".json") else "sdist"
        with suppress(InvalidVersion):
            return FileName(canonicalize_name(found[1]), Version(found[2]), kind)
    return None
