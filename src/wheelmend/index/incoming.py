"""The files that `publish` is given: paths, folders, `s3://` prefixes, and those of an index."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from wheelmend.disk import user_path
from wheelmend.errors import NoMatchError, UsageError
from wheelmend.index.entry import Entry
from wheelmend.index.other_index import without_secrets
from wheelmend.index.outside import bucket_at, files_matching, is_url
from wheelmend.index.page import hashes_in
from wheelmend.site.file_name import SIGNATURE, file_name
from wheelmend.site.site import Site
from wheelmend.spelling import counted
from wheelmend.wheel.name import WheelName

MOST_FILES = 20_000
_LIST_OF_PATHS = re.compile(r"[\s,]+")


@dataclass(frozen=True)
class Incoming:
    """A file that lies on no channel."""

    filename: str
    origin: str
    """Its absolute path, or its URL with no password and no query."""
    entry: Entry | None = None
    """What another index says of it."""


def files_at(site: Site, paths: Iterable[str]) -> list[Incoming]:
    """Of a folder or a pattern, it takes only wheels, sdists and what belongs to them."""
    found = [file for path in _one_by_one(paths) for file in _at(site, path)]
    if len(found) > MOST_FILES:
        raise UsageError(
            f"These paths hold {len(found):,} files, and one run takes at most {MOST_FILES:,}.",
            "Publish them in parts; or copy them into the channel's folder, and run `wheelmend "
            "index`.",
        )
    files = list({each.origin: each for each in found}.values())
    names = {each.filename for each in files}
    signatures = (each for each in files if each.filename.endswith(SIGNATURE))
    strays = [each for each in signatures if each.filename.removesuffix(SIGNATURE) not in names]
    for each in strays:
        site.reporter.warn(
            f"Passing over {each.origin}, since the file that it signs is not given."
        )
    return [each for each in files if each not in strays]


def _one_by_one(paths: Iterable[str]) -> Iterable[str]:
    """A workflow gives a list as one text. A path may hold spaces and commas itself."""
    for line in (each.strip() for text in paths for each in text.splitlines()):
        is_one = os.path.lexists(user_path(line)) or files_matching(line)
        yield from filter(None, [line] if is_one else _LIST_OF_PATHS.split(line))


def _at(site: Site, path: str) -> Sequence[Incoming]:
    if is_url(path):
        return [_at_url(site, path)]
    if re.match(r"(?i)s3:|[a-z][a-z0-9+.-]*://", path):
        bucket, key = bucket_at(site, path)
        if file_name(key) and bucket.head(key):
            return [_named(bucket.url(key))]
        listing = bucket.listing(key and f"{key}/")
        files, folders = (list(map(bucket.url, each)) for each in (listing.files, listing.groups))
        return _among(site, bucket.url(key), files, folders)
    local = user_path(path).absolute()
    if local.is_file():
        return [_named(str(local))]
    if not (local.is_dir() or files_matching(path)):
        raise NoMatchError(
            f"There is no file or folder {path}.",
            "Give the path of a wheel, an sdist or their folder, or s3://BUCKET/PREFIX.",
        )
    entries = sorted(local.iterdir() if local.is_dir() else map(Path, files_matching(path)))
    files = [str(each.absolute()) for each in entries if each.is_file()]
    folders = [str(each) for each in entries if each.is_dir()]
    if not local.is_dir():  # As if the shell had expanded the pattern.
        inside = [file for each in folders for file in _at(site, each)]
        return [*(_among(site, path, files, []) if files or not inside else ()), *inside]
    return _among(site, path, files, folders)


def _at_url(site: Site, url: str) -> Incoming:
    try:
        parts = urlsplit(url)
        clean = without_secrets(site, parts._replace(fragment="").geturl())
    except ValueError:
        raise UsageError("A URL is malformed.", "Check its host.") from None
    filename = _named(unquote(clean)).filename
    return Incoming(filename, clean, Entry(filename, clean, hashes_in(parts.fragment)))


def _named(origin: str) -> Incoming:
    filename = origin.rpartition("/")[2]
    if filename.endswith(".whl"):
        WheelName.parse(filename)  # It says what is wrong with the name.
    if not (file_name(filename) and filename.isprintable()):
        raise UsageError(
            f"The name of {origin} is not that of a wheel or an sdist.",
            "Leave it out, or name its folder, from which only such files are taken.",
        )
    return Incoming(filename, origin)


def _among(site: Site, where: str, files: list[str], folders: list[str]) -> list[Incoming]:
    """A misnamed wheel is an error, since passing it over would publish half a release."""
    visible = [each for each in files if not each.rpartition("/")[2].startswith(".")]
    taken = [each for each in visible if file_name(each) or each.endswith(".whl")]
    others = sorted({*visible, *folders} - {*taken, *(f"{each}.metadata" for each in taken)})
    if not taken:
        below = f" Folders in it, such as {folders[0]}, are not searched." if folders else ""
        raise NoMatchError(
            f"{where} holds no wheel and no sdist.{below}", "Name the folder that the files are in."
        )
    if others:
        (site.reporter.warn if folders else site.reporter.note)(
            f"Passing over {counted(len(others), 'entry', 'entries')} of {where} that "
            f"{'is no wheel or sdist' if len(others) == 1 else 'are no wheels or sdists'}, such as "
            f"{(folders or others)[0]}."
        )
    return list(map(_named, taken))
