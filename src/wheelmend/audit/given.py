"""Picks the wheels out of the folders and files that an audit is given."""

import os
from collections.abc import Iterable
from pathlib import Path

from wheelmend.disk import user_path
from wheelmend.errors import UsageError
from wheelmend.index.outside import bucket_at, files_matching, is_in_a_bucket, is_url
from wheelmend.site.site import Site


def wheels_among(site: Site, texts: Iterable[str]) -> tuple[list[str], list[str]]:
    """Returns what may name a wheel, and the files that are none, such as a folder's sdist.

    A subfolder is among those, with a slash at its end.
    """
    wheels, others = [], []
    for text in (line.strip() for each in texts for line in each.splitlines() or [each]):
        found = _objects(site, text) if is_in_a_bucket(text) else _files(text)
        if found is None:
            wheels.append(text)
            continue
        wheels += [each for each in found if each.endswith(".whl")]
        others += [each for each in found if not each.endswith(".whl")]
        if not found:
            raise UsageError(f"The folder {text} is empty.", "Name a wheel, or a folder of them.")
    if others and not wheels:
        raise UsageError(
            f"{others[0]} is not a wheel" + (", nor is any other file." if others[1:] else "."),
            "Name a .whl file, or the folder that holds it; subfolders are not entered.",
        )
    return wheels, list(dict.fromkeys(others))


def _objects(site: Site, url: str) -> list[str] | None:
    """What a prefix holds. None for one wheel."""
    bucket, key = bucket_at(site, url)
    if key.endswith(".whl"):
        return None
    listing = bucket.listing(key and f"{key}/")
    return [bucket.url(each) for each in (*listing.files, *listing.groups) if each != f"{key}/"]


def _named(paths: Iterable[Path]) -> list[str]:
    return [f"{each}{'/' * (each.is_dir() and each.suffix != '.whl')}" for each in paths]


def _files(text: str) -> list[str] | None:
    """What a folder holds, a pattern matches or a path names. None if it is none of these."""
    if not text or is_url(text):
        return None
    if matches := files_matching(text):
        return _named(map(Path, matches))
    path = user_path(text)
    # Unlike Path's, these two take a name of any length.
    if os.path.isdir(path) and path.suffix != ".whl":  # noqa: PTH112
        return _named(sorted(path.iterdir()))
    is_other = os.path.isfile(path) and path.suffix != ".whl"  # noqa: PTH113
    return [str(path)] if is_other else None
