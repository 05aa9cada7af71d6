"""Which wheels a command is about."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from wheelmend.errors import UsageError
from wheelmend.site.site import Site
from wheelmend.spelling import words
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import variant_as_typed

ALL_VARIANTS = "all"


def _variant(word: str) -> str:
    if not re.fullmatch(r"[a-z0-9][\w.+-]*", word.strip("/"), re.ASCII | re.IGNORECASE):
        raise UsageError(
            f"{word!r} is not a variant.", "Name an index folder: rocm7.2, cu130, cpu."
        )
    return word.strip("/")


def _version(text: str) -> str:
    try:
        return str(Version(re.sub("(?i)%2b", "+", text)))
    except InvalidVersion:
        raise UsageError(f"{text!r} is not a version.", "Write it as 2.13.0.") from None


def _python(word: str) -> str:
    match = re.fullmatch(r"(?:cp|py|python)?(3)\.?(\d{1,2})(t?)", word.lower())
    if not match:
        raise UsageError(f"{word!r} is not a Python version.", "Write it as 3.12, or 3.14t.")
    return f"{match[1]}.{match[2]}{match[3]}"


def runs_on(name: WheelName, python: str) -> bool:
    """Whether the wheel's tags allow an interpreter such as `3.12` or `3.14t`."""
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
    """One version of one project on one channel, or one wheel."""

    channel: str
    package: str = ""
    version: str = ""
    variants: tuple[str, ...] = ()
    """As typed. Empty for the site's default ones, of which any may be missing."""
    pythons: tuple[str, ...] = ()
    wheel: str = ""
    """A path, a URL or a file name, in place of package, version and pythons."""
    channel_is_default: bool = False

    @classmethod
    def as_typed(
        cls,
        site: Site,
        package: str | None = None,
        version: str | None = None,
        variants: Iterable[str] = (),
        pythons: Iterable[str] = (),
        channel: str | None = None,
        wheel: str = "",
    ) -> "Selection":
        """What is left out comes from the site's defaults."""
        defaults = site.file.defaults
        package, version = package or defaults.package, version or defaults.version
        chosen = (channel or defaults.channel).strip().lower()
        if not chosen and len(site.channels) == 1:
            [chosen] = site.channels
        selection = cls(
            chosen and site.channel(chosen).name,
            canonicalize_name(package.strip()),
            version and _version(version),
            tuple(sorted(set(map(_variant, words(variants))))),
            tuple(sorted(set(map(_python, words(pythons))))),
            wheel.strip(),
            not channel,
        )
        if not (selection.wheel or (package and version)):
            missing = "version" if package else "package"
            raise UsageError(
                f"No {missing} is named, and {site.origin} has no default one.",
                "Pass --package and --version, or --wheel.",
            )
        if re.fullmatch(r"[^/*~]+", selection.wheel):
            WheelName.parse(selection.wheel)  # Refuses a wrong name before a store is asked.
        return selection

    def spelled(self) -> dict[str, object]:
        """For a run's record. A URL's query and password are not kept."""
        wheel = re.sub(r"(?<=://)[^/]*@|\?[^#]*", "", self.wheel)
        variants = sorted(set(map(variant_as_typed, self.variants)))
        where: dict[str, object] = {"channel": self.channel, "variants": variants}
        if wheel:
            return where | {"wheel": wheel}
        return where | {
            "package": self.package,
            "version": self.version,
            "pythons": [*self.pythons],
        }

    def require_channel(self, site: Site) -> str:
        """A wheel from a path or a URL needs no channel, unless it is to be published."""
        if not self.channel:
            raise UsageError(
                f"{site.origin} has several channels, and no default one.",
                f"Pass --channel with one of {', '.join(site.channels)}.",
            )
        return self.channel

    def has_version(self, name: WheelName) -> bool:
        wanted, actual = Version(self.version), name.parsed_version
        return wanted == (actual if wanted.local else Version(actual.public))

    def has_python(self, name: WheelName) -> bool:
        return not self.pythons or any(runs_on(name, python) for python in self.pythons)
