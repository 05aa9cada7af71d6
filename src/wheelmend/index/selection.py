"""Which files a command is about, as flags or a selection file say."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import unquote

from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmend.errors import UsageError
from wheelmend.installers.choice import runs_on
from wheelmend.site.channel import Location
from wheelmend.site.file_name import project_of
from wheelmend.site.site import Site
from wheelmend.site.tables import Defaults
from wheelmend.spelling import words
from wheelmend.wheel.name import WheelName, public_of
from wheelmend.wheel.variant import variant_as_typed

ALL_VARIANTS = "all"


def _variant(word: str) -> str:
    if not re.fullmatch(r"[a-z0-9][\w.+-]*", word.strip("/"), re.ASCII | re.IGNORECASE):
        raise UsageError(
            f"{word!r} is not a variant.", "Name one of the channel's folders, such as cpu."
        )
    return word.strip("/")


def version_as_typed(text: str) -> str:
    """Normalized. Raises UsageError if it is not a version."""
    try:
        return str(Version(re.sub("(?i)%2b", "+", text)))
    except ValueError:  # Also for more digits than Python converts.
        raise UsageError(f"{text[:80]!r} is not a version.", "Write it as 1.4.0.") from None


def _python(word: str) -> str:
    match = re.fullmatch(r"(?:cp|py|python)?(3)\.?(\d{1,2})(t?)", word.lower())
    if not match:
        raise UsageError(f"{word!r} is not a Python version.", "Write it as 3.12, or 3.14t.")
    return f"{match[1]}.{match[2]}{match[3]}"


def _exclude(word: str) -> str:
    pattern = unquote(word).lower()
    if "/" in pattern or not re.search(r"(\.whl|\.tar\.gz|\.zip|\.json|[*?\]])$", pattern):
        name = pattern.rpartition("/")[2].strip("*")
        raise UsageError(
            f"The pattern {word!r} would exclude nothing, as it must match a whole file name.",
            f"Write it as '{name if name.endswith('.whl') else f'*{name}*'}'.",
        )
    return pattern


def pinned_packages(texts: Iterable[str]) -> list[tuple[str, str]]:
    """Each project of a list such as `torch==2.13.0, triton`, with its version if it has one."""
    pins = []
    for word in words([re.sub(r"\s*==\s*", "==", " ".join(" ".join(texts).split()))]):
        if not (found := re.fullmatch(r"([\w.-]+)(?:==([^=].*))?", word)):
            raise UsageError(
                f"{word!r} is neither a project nor a project with its exact version.",
                "Write it as NAME, or as NAME==1.4.0.",
            )
        pins.append((found[1], found[2] or ""))
    return pins


def on_platform(name: WheelName, pattern: str) -> bool:
    """Whether a glob in lower case matches one of the wheel's platform tags, or all as a whole."""
    tags = name.platform.lower()
    return any(fnmatchcase(tag, pattern) for tag in (tags, *tags.split(".")))


def is_named(filename: str, pattern: str) -> bool:
    """Whether a glob in lower case matches the file name."""
    return fnmatchcase(filename.lower(), pattern)


@dataclass(frozen=True)
class Selection:
    """One version of one project on one channel, or one wheel. A command takes several."""

    channel: str
    package: str = ""
    version: str = ""
    variants: tuple[str, ...] = ()
    """As typed. Empty for the site's default ones, of which any may be missing."""
    pythons: tuple[str, ...] = ()
    wheel: str = ""
    """A path, a URL or a file name, in place of package, version and pythons."""
    channel_is_default: bool = False
    platforms: tuple[str, ...] = ()
    """Globs in lower case, of which a platform tag must match one."""
    excludes: tuple[str, ...] = ()
    """Globs in lower case, of which the file name must match none."""
    sdists: bool = False
    """Whether the version's sdists are selected too. Pythons and platforms don't narrow them."""
    elsewhere: bool = False
    """Whether the files on other hosts are selected too. Not every command can work on those."""
    names_shown: bool = False
    """Whether to warn of the top level's wheels that a variant shows, and that are not selected."""
    as_shown: bool = False
    """Whether a variant that has no wheel of its own stands for the top level's that it shows."""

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
        platforms: Iterable[str] = (),
        excludes: Iterable[str] = (),
        may_be_open: bool = False,
        sdists: bool = False,
    ) -> "Selection":
        """Builds a selection from typed values.

        What is left out comes from the site's defaults, unless it may stay open.
        """
        defaults = (
            Defaults(channel=site.file.defaults.channel) if may_be_open else site.file.defaults
        )
        package, version = package or defaults.package, version or defaults.version
        chosen = (channel or defaults.channel).strip().lower()
        if not chosen and len(site.channels) == 1:
            [chosen] = site.channels
        selection = cls(
            chosen and site.channel(chosen).name,
            canonicalize_name(package.strip()),
            version and version_as_typed(version),
            tuple(sorted(set(map(_variant, words(variants))))),
            tuple(sorted(set(map(_python, words(pythons))))),
            wheel.strip(),
            not channel,
            tuple(sorted(set(map(str.lower, words(platforms))))),
            tuple(sorted(set(map(_exclude, words(excludes))))),
            sdists,
        )
        if not (selection.wheel or (package and version) or may_be_open):
            missing = "version" if package else "package"
            raise UsageError(
                f"No {missing} is named, and {site.origin} has no default one.",
                "Pass --package and --version, or --wheel.",
            )
        return selection

    def spelled(self) -> dict[str, object]:
        """The selection as a run's record keeps it, without a URL's query and password."""
        wheel = re.sub(r"(?<=://)[^/]*@|\?[^#]*", "", self.wheel)
        variants = sorted(set(map(variant_as_typed, self.variants)))
        where: dict[str, object] = {"channel": self.channel, "variants": variants}
        filters = {"platforms": self.platforms, "excludes": self.excludes}
        where |= {name: [*globs] for name, globs in filters.items() if globs}
        where |= {"sdists": True} if self.sdists else {}
        if wheel:
            return where | {"wheel": wheel}
        return where | {
            "package": self.package,
            "version": self.version,
            "pythons": [*self.pythons],
        }

    def require_channel(self, site: Site) -> str:
        """Raises UsageError if no channel is known.

        A wheel from a path or a URL needs one only to be published.
        """
        if not self.channel:
            raise UsageError(
                f"{site.origin} has several channels, and no default one.",
                f"Pass --channel with one of {', '.join(site.channels)}.",
            )
        return self.channel

    def has_version(self, actual: Version) -> bool:
        wanted = Version(self.version)
        return wanted == (actual if wanted.local else public_of(actual))

    def has_python(self, at: Location) -> bool:
        return not (self.pythons and at.is_wheel) or any(runs_on(at.name, p) for p in self.pythons)

    def has_platform(self, at: Location) -> bool:
        patterns = self.platforms if at.is_wheel else ()
        return not patterns or any(on_platform(at.name, each) for each in patterns)

    def leaves_out(self, at: Location) -> bool:
        return any(is_named(at.filename, pattern) for pattern in self.excludes)


Selections = Sequence[Selection]
"""All that one command is about. A wheel that several of them have counts once."""


def spelled(selections: Selections) -> list[dict[str, object]]:
    """The selections as a run's record keeps them, sorted so that typing order does not count."""
    return sorted((each.spelled() for each in selections), key=json.dumps)


def projects_in(selections: Selections) -> set[str]:
    """The normalized names of the projects that are selected."""
    wheels = (unquote(each.wheel.partition("#")[0].partition("?")[0]) for each in selections)
    named = (canonicalize_name(each.package) for each in selections)
    return {*named, *map(project_of, wheels)} - {""}
