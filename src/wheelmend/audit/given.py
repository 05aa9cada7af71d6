"""Picks the wheels out of the folders and files that an audit is given."""

import os
from collections.abc import Iterable
from pathlib import Path

from wheelmend.disk import user_path
from wheelmend.errors import UsageError
from wheelmend.index.outside import files_matching, is_url


def wheels_among(texts: Iterable[str]) -> tuple[list[str], list[str]]:
    """Returns what may name a wheel, and the files that are none, such as a folder's sdist.

    A subfolder is among those, with a slash at its end.
    """
    wheels, others = [], []
    for text in (line.strip() for each in texts for line in each.splitlines() or [each]):
        found = _files(text)
        if found is None:
            wheels.append(text)
            continue
        wheels += [str(each) for each in found if each.suffix == ".whl"]
        others += [f"{each}{'/' * each.is_dir()}" for each in found if each.suffix != ".whl"]
        if not found:
            raise UsageError(f"The folder {text} is empty.", "Name a wheel, or a folder of them.")
    if others and not wheels:
        raise UsageError(
            f"{others[0]} is not a wheel" + (", nor is any other file." if others[1:] else "."),
            "Name a .whl file, or the folder that holds it; subfolders are not entered.",
        )
    return wheels, list(dict.fromkeys(others))


def _files(text: str) -> list[Path] | None:
    """What a folder holds, a pattern matches or a path names. None if it is none of these."""
    if not text or is_url(text):
        return None
    if matches := files_matching(text):
        return list(map(Path, matches))
    path = user_path(text)
    # Unlike Path's, these two take a name of any length.
    if os.path.isdir(path) and path.suffix != ".whl":  # noqa: PTH112
        return sorted(path.iterdir())
    return [path] if os.path.isfile(path) and path.suffix != ".whl" else None  # noqa: PTH113
