"""Where things lie on a channel."""

import re
from dataclasses import dataclass
from typing import Self

from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import TOP_LEVEL as TOP_LEVEL

CHANNELS = {"test": "whl/test", "nightly": "whl/nightly", "release": "whl"}
MIRROR_HOST = "download-r2.pytorch.org"
_ACCELERATOR = re.compile(r"rocm\d+(\.\d+)+|cu\d+|cpu|xpu")


def variant_named_by(name: WheelName) -> str | None:
    """None for a local label that names no folder, such as `git9844da95`."""
    label = name.parsed_version.local
    if label is None:
        return TOP_LEVEL
    accelerator = _ACCELERATOR.match(label)
    return accelerator[0] if accelerator else None


def looks_like_variant(folder_name: str) -> bool:
    return _ACCELERATOR.match(folder_name) is not None


def folder_of(channel: str, variant: str) -> str:
    return CHANNELS[channel] if variant == TOP_LEVEL else f"{CHANNELS[channel]}/{variant}"


def page_key(channel: str, variant: str, project: str) -> str:
    return f"{folder_of(channel, variant)}/{project}/index.html"


def page_cache_control(channel: str) -> str:
    if channel == "release":
        return "max-age=600, public, must-revalidate"
    return "no-cache,no-store,must-revalidate"


@dataclass(frozen=True)
class Place:
    """A wheel's place on a channel."""

    channel: str
    variant: str
    filename: str

    @property
    def name(self) -> WheelName:
        return WheelName.parse(self.filename)

    @property
    def key(self) -> str:
        return f"{folder_of(self.channel, self.variant)}/{self.filename}"

    @property
    def sidecar_key(self) -> str:
        return f"{self.key}.metadata"

    @property
    def home_page(self) -> str:
        return page_key(self.channel, self.variant, self.name.project)

    def renamed(self, name: WheelName) -> Self:
        relabelled = name.parsed_version.local != self.name.parsed_version.local
        variant = (variant_named_by(name) if relabelled else None) or self.variant
        return type(self)(self.channel, variant, str(name))
