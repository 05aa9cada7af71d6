"""Which wheels a command is about."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from wheelmend.errors import UsageError
from wheelmend.spelling import words
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import variant_as_typed

DEFAULT_PACKAGE = "torch"
DEFAULT_VERSION = "2.13.0"
DEFAULT_CHANNEL = "test"
DEFAULT_VARIANTS = ("rocm7.1", "rocm7.2")


def _variant(word: str) -> str:
    variant = variant_as_typed(word)
    if not re.fullmatch(r"[a-z0-9][\w.-]*", variant, re.ASCII):
        raise UsageError(
            f"{word!r} is not a variant.", "Name an index folder: rocm7.2, cu130, cpu."
        )
    return variant


def _python(word: str) -> str:
    match = re.fullmatch(r"(?:cp|py|python)?(3)\.?(\d{1,2})(t?)", word.lower())
    if not match:
        raise UsageError(f"{word!r} is not a Python version.", "Write it as 3.12, or 3.14t.")
    return f"{match[1]}.{match[2]}{match[3]}"


def runs_on(name: WheelName, python: str) -> bool:
    if name.abi not in ("abi3", "none"):
        return name.interpreter == python
    if name.abi == "abi3" and python.endswith("t"):
        return False
    minor = int(python.removeprefix("3.").removesuffix("t"))
    floors = re.findall(r"(cp|py)3(\d*)", name.python)
    return any(
        int(floor or 0) == minor if (kind, name.abi) == ("cp", "none") else int(floor or 0) <= minor
        for kind, floor in floors
    )


@dataclass(frozen=True)
class Selection:
    package: str = DEFAULT_PACKAGE
    version: str = DEFAULT_VERSION
    variants: tuple[str, ...] = ()
    """Empty for the default ones, of which any may be missing."""
    pythons: tuple[str, ...] = ()
    channel: str = DEFAULT_CHANNEL
    wheel: str = ""

    @classmethod
    def as_typed(
        cls,
        package: str,
        version: str,
        variants: Iterable[str],
        pythons: Iterable[str],
        channel: str,
        wheel: str = "",
    ) -> "Selection":
        try:
            normal_version = str(Version(re.sub("(?i)%2b", "+", version)))
        except InvalidVersion:
            raise UsageError(f"{version!r} is not a version.", "Write it as 2.13.0.") from None
        return cls(
            canonicalize_name(package.strip()),
            normal_version,
            tuple(sorted(set(map(_variant, words(variants))))),
            tuple(sorted(set(map(_python, words(pythons))))),
            channel,
            wheel.strip(),
        )

    def has_version(self, name: WheelName) -> bool:
        wanted, actual = Version(self.version), name.parsed_version
        return wanted == (actual if wanted.local else Version(actual.public))

    def has_python(self, name: WheelName) -> bool:
        return not self.pythons or any(runs_on(name, python) for python in self.pythons)
