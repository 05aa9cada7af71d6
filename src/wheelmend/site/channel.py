"""Where a channel's pages and wheels lie."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from msgspec import Struct
from packaging.version import InvalidVersion, Version

from wheelmend.site.file_name import FileName, file_name
from wheelmend.site.patterns import KeyPattern, is_plain_key
from wheelmend.site.tables import ChannelTable
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import TOP_LEVEL


def is_url_key(key: str) -> bool:
    """Whether it stands for a file on another host."""
    return key.startswith(("http://", "https://"))


class Location(Struct, frozen=True):
    """Where a file is published, or would be."""

    channel: str
    variant: str
    key: str
    """Its path in every store or, for a file on another host, its URL."""

    def __post_init__(self) -> None:
        if not is_plain_key(self.key.partition("://")[2] if self.is_elsewhere else self.key):
            raise ValueError(f"{self.key!r} is not a key")

    @property
    def is_elsewhere(self) -> bool:
        """Whether it lies on another host, so that only its links are ours."""
        return is_url_key(self.key)

    @property
    def folder(self) -> str:
        """The folder part of the key: empty, or ending in a slash."""
        return self.key[: self.key.rfind("/") + 1]

    @property
    def filename(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def file(self) -> FileName:
        """Raises ValueError for a name that tells no project and version."""
        if not (parsed := file_name(self.key)):
            raise ValueError(f"{self.filename!r} is not the name of a wheel or an sdist")
        return parsed

    @property
    def is_wheel(self) -> bool:
        return self.key.endswith(".whl")

    @property
    def name(self) -> WheelName:
        """Only a wheel has one."""
        return WheelName.parse(self.filename)

    @property
    def python(self) -> str:
        """The interpreter that a wheel is for. Any other file has its kind in that place."""
        return self.name.interpreter if self.is_wheel else self.file.kind

    @property
    def placeholders(self) -> dict[str, str]:
        """The values that it gives to the patterns of pages."""
        return placeholders(self.file) | {"folder": self.folder.rstrip("/")}

    @property
    def sidecar_key(self) -> str:
        """The key of the wheel's METADATA, which installers may fetch in place of the wheel."""
        return f"{self.key}.metadata"

    @property
    def record_key(self) -> str:
        """The key of the wheel's provenance record."""
        return f"{self.key}.wheelmend"


@dataclass(frozen=True)
class Channel:
    """One index on a site."""

    name: str
    settings: ChannelTable
    pages: tuple[KeyPattern, ...]
    wheels: KeyPattern | None
    variant_pattern: re.Pattern[str] | None

    @property
    def patterns(self) -> tuple[KeyPattern, ...]:
        return (*self.pages, *filter(None, [self.wheels]))

    @property
    def has_variants(self) -> bool:
        return any(pattern.has("variant") for pattern in self.patterns)

    @property
    def has_variant_folders(self) -> bool:
        """Whether each variant keeps its files in a folder of its own."""
        return self.wheels is not None and self.wheels.has("variant")

    @property
    def has_variant_pages(self) -> bool:
        return any(pattern.has("variant") for pattern in self.pages)

    @property
    def roots(self) -> set[str]:
        """The folders that hold all its pages and wheels."""
        return {pattern.root for pattern in self.patterns}

    def may_be_variant(self, word: str) -> bool:
        fits = not self.variant_pattern or self.variant_pattern.match(word)
        return bool(fits) and word.isprintable()

    def variant_named_by(self, name: WheelName) -> str | None:
        """The variant that a wheel's local label names. None for a label such as `git9844da95`."""
        label = name.parsed_version.local
        if label is None or not self.has_variants:
            return TOP_LEVEL
        found = self.variant_pattern and self.variant_pattern.match(label)
        return found[0] if found else None

    def own_pages(self, variant: str, **values: str) -> list[str]:
        """The pages that a variant's users install from."""
        own = [pattern for pattern in self.pages if pattern.has("variant")]
        return _filled(own if own and variant != TOP_LEVEL else self.pages, variant, values)

    def pages_in_variant_folder(self, name: str) -> list[str]:
        """The top level's pages for a project that would lie in a variant of the same name."""
        around = filter(None, (each.around("variant") for each in self.pages))
        folders = tuple(f"{before}{name}/" for before, _ in around)
        return [k for k in self.own_pages(TOP_LEVEL, project=name) if k.startswith(folders)]

    def all_pages(self, variant: str, **values: str) -> list[str]:
        """Its own pages, and those that all variants share."""
        return _filled(self.pages, variant, values)

    def folder_for(self, variant: str, name: WheelName | FileName) -> str | None:
        """Where a new wheel goes. None if the site file does not say."""
        return self.wheels.fill(variant=variant, **placeholders(name)) if self.wheels else None

    def variant_at(self, key: str) -> str | None:
        """The variant whose folder of wheels holds this key. None if there is none."""
        values = self.wheels and self.wheels.match(key[: key.rfind("/") + 1])
        variant = values["variant"] if values else None
        return variant if variant in (None, TOP_LEVEL) or self.may_be_variant(variant) else None

    def is_flat(self, key: str) -> bool:
        """Whether this page is for all projects, as one for --find-links is."""
        return any(
            each.match(key) and not each.has("project")
            for each in self.pages
            if not each.has("folder")
        )

    def page_at(self, key: str) -> dict[str, str] | None:
        """The values with which this key is one of its pages, if there are any."""
        for values in filter(None, (each.match(key) for each in self.pages)):
            if values["variant"] == TOP_LEVEL or self.may_be_variant(values["variant"]):
                with suppress(InvalidVersion):
                    Version(values.get("version", "0"))
                    return values
        return None


def placeholders(name: WheelName | FileName) -> dict[str, str]:
    """The values that a file's name gives to a pattern."""
    version = name.parsed_version if isinstance(name, WheelName) else name.version
    return {"project": name.project, "version": version.public}


def _filled(patterns: Iterable[KeyPattern], variant: str, values: dict[str, str]) -> list[str]:
    keys = (pattern.fill(variant=variant, **values) for pattern in patterns)
    return list(dict.fromkeys(filter(None, keys)))
