"""Wheels that are named by a path or a URL."""

import glob
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from wheelmend.disk import user_path
from wheelmend.errors import NoMatchError, UsageError
from wheelmend.index.links import Hosts
from wheelmend.index.read import FoundFile
from wheelmend.index.selection import ALL_VARIANTS, Selection
from wheelmend.site.channel import Location
from wheelmend.site.patterns import is_plain_key
from wheelmend.site.site import Site, StoreSettings
from wheelmend.store.address import BucketAddress
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.source import LocalFile, Source
from wheelmend.wheel.variant import TOP_LEVEL, variant_as_typed

if TYPE_CHECKING:
    from wheelmend.store.base import Store


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def is_in_a_bucket(text: str) -> bool:
    return text.lower().startswith("s3://")


def open_outside(site: Site, path_or_url: str) -> Source:
    """Opens a file that lies on no channel."""
    if is_in_a_bucket(path_or_url):
        bucket, key = bucket_at(site, path_or_url)
        if not (found := bucket.head(key)):
            raise NoMatchError(f"There is no file {path_or_url}.", "Check its bucket and key.")
        return bucket.open(found)
    if not is_url(path_or_url):
        return LocalFile(Path(path_or_url))
    from wheelmend.store.http import open_url

    full = site.full_urls.get(path_or_url)
    return open_url(full or path_or_url, site.work_dir, is_foreign=full is not None)


def bucket_and_key(url: str, what: str) -> tuple[str, str]:
    """Raises UsageError unless it is `s3://BUCKET/KEY`. The key may be empty."""
    found = re.fullmatch(r"(?i)s3://([\w.-]+)(/.*)?", url.strip())
    key = (found[2] or "").strip("/") if found else ""
    if not found or (key and not is_plain_key(key)):
        raise UsageError(  # It does not repeat the URL, which may hold a password.
            f"{what} is a URL, but not of the form s3://BUCKET/PREFIX.",
            "Give such a URL, or the path of a folder. The address of an S3 server goes in "
            "AWS_ENDPOINT_URL.",
        )
    return found[1], key


def bucket_at(site: Site, url: str) -> tuple["Store", str]:
    """The whole bucket of an `s3://` URL, and the key in it. One of the site's keeps its server."""
    name, key = bucket_and_key(url, "A path")
    known = (each.address for each in site.settings if isinstance(each.address, BucketAddress))
    address = next(
        (e for e in known if e.bucket == name), BucketAddress("s3", name, "", "the path")
    )
    whole = replace(address, name="s3", prefix="")
    return site.once(whole, lambda: StoreSettings(whole, whole).connect(is_mirror=False)), key


def files_matching(text: str) -> list[str]:
    """Expands a pattern such as `dist/*.whl`, since the action has no shell to do it."""
    if is_url(text) or "*" not in text:
        return []
    return sorted(glob.glob(str(user_path(text))))  # noqa: PTH207 - it may be absolute


def wheels_as_typed(texts: Iterable[str]) -> list[str]:
    """Each path, URL or file name once. A pattern that matches several files stands for them."""
    given: list[str] = []
    for text in map(str.strip, texts):
        # A list in one argument, as from a workflow; a path may hold spaces and commas itself.
        parts = re.split(r"(?<=\.whl)[\s,]+|(?<=[0-9a-fA-F]{64})[\s,]+|\s*\n\s*", text)
        is_one_path = len(parts) > 1 and os.path.isfile(user_path(text))  # noqa: PTH113 - a list is too long a name for Path
        is_list = not is_one_path and re.search(r"\.whl|\*", text)
        for part in filter(None, parts if is_list else [text]):
            files = files_matching(part)
            given += files if len(files) > 1 else [part]
    for name in (each for each in given if re.fullmatch(r"[^/*~]+", each)):
        WheelName.parse(name)  # A slip is refused before any store is asked.
    return list(dict.fromkeys(given))


def outside_wheel(site: Site, selection: Selection) -> FoundFile | None:
    """The wheel that a selection names by path or URL, if it does. No store is asked."""
    given = selection.wheel
    if not given:
        return None
    if is_url(given):
        try:
            parts = urlsplit(given)
        except ValueError:
            raise UsageError("The wheel's URL is malformed.", "Check its host.") from None
        sha256 = re.fullmatch(r"sha256=([0-9a-f]{64})", parts.fragment.lower())
        url = parts._replace(fragment="").geturl()
        location = _likely_location(site, selection, parts.path.rpartition("/")[2], url)
        opener = partial(open_outside, site, url)
        return FoundFile(location, opener, sha256 and sha256[1], outside=url)
    if is_in_a_bucket(given):
        location = _likely_location(site, selection, given.rpartition("/")[2])
        return FoundFile(location, partial(open_outside, site, given), outside=given)

    matches = files_matching(given) or [given]
    if len(matches) > 1:
        raise UsageError(f"{given} matches {len(matches)} files.", "Name one wheel.")
    path = user_path(matches[0])
    if path.is_file():
        location = _likely_location(site, selection, path.name)
        return FoundFile(location, partial(LocalFile, path), outside=str(path.resolve()))
    if path.name != given or path.exists():
        raise NoMatchError(
            f"There is no file {given}.",
            "Give the path of a wheel, an http(s) URL, or a bare file name on the channel.",
        )
    return None


def location_of_url(site: Site, url: str) -> Location | None:
    """Where on the site a URL points, if it does. A path that is a channel's counts on any host."""
    destination = Hosts.of(site).follow(site.settings[0].name, "", "", url)
    key = destination.key if destination else unquote(urlsplit(url).path).lstrip("/")
    channel = site.channel_at(key)
    if channel is None or not (destination or (channel.wheels and channel.wheels.root)):
        return None
    try:
        return Location(channel.name, channel.variant_at(key) or TOP_LEVEL, key)
    except ValueError:
        return None


def one_variant(selection: Selection) -> str | None:
    """The variant that was named for a single wheel, as typed."""
    named = [each for each in selection.variants if each.lower() != ALL_VARIANTS]
    return named[0] if len(named) == 1 else None


def _likely_location(site: Site, selection: Selection, filename: str, url: str = "") -> Location:
    """The variant is the flag's, the URL's or the label's. `placing` has the last word."""
    name = WheelName.parse(filename)
    channel = site.channel(selection.channel or next(iter(site.channels)))
    if typed := one_variant(selection):
        variant = variant_as_typed(typed)
    elif url and (on_site := location_of_url(site, url)) and on_site.variant != TOP_LEVEL:
        variant = on_site.variant
    elif (variant := channel.variant_named_by(name) or TOP_LEVEL) == TOP_LEVEL and url:
        # A name such as triton's does not say where it belongs, but its folder may.
        folder = urlsplit(url).path.split("/")[-2]
        is_variant = channel.variant_pattern and re.fullmatch(r"[\w.-]+", folder)
        variant = folder if is_variant and channel.may_be_variant(folder) else TOP_LEVEL
    return Location(channel.name, variant, f"{channel.folder_for(variant, name) or ''}{name}")
