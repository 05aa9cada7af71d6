"""The `path` key: members of a wheel, by name or by pattern."""

import difflib
import re
from itertools import zip_longest

from wheelmend.errors import FixError
from wheelmend.wheel.directory import is_safe_name
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.wheel import Wheel

DIST_INFO = "*.dist-info/"
_DATA_FOLDERS = ("purelib", "platlib", "headers", "scripts", "data")
_LISTED_ONE_BY_ONE = 20
_STARS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*?"}
_MOST_DOUBLE_STARS = 4
_OWN_FIX = {
    "RECORD": "wheelmend writes RECORD itself; to rebuild it, use a repair fix.",
    "METADATA": "Use edit-metadata, add-requirement, remove-requirement or relabel.",
    "WHEEL": "Use retag or patch-text.",
}


def clean_path(text: str, key: str = "path") -> str:
    """Normalizes a typed path. Raises ValueError, which names `key`, if it leaves the wheel."""
    path = text.strip().replace("\\", "/").removeprefix("./")
    if not is_safe_name(path) or {"", "."} & set(path.removesuffix("/").split("/")):
        raise ValueError(f'"{key}" is {text!r}, not a path inside the wheel such as "torch/lib"')
    if path.count("**") > _MOST_DOUBLE_STARS:
        raise ValueError(f'"{key}" has ** more than {_MOST_DOUBLE_STARS} times')
    return path


def clean_folder(text: str, key: str) -> str:
    """A clean path with a slash at its end, or "" for the wheel's root."""
    folder = text.strip().strip("/")
    return "" if folder in ("", ".") else clean_path(folder, key).rstrip("/") + "/"


def resolved_path(wheel: Wheel, text: str) -> str:
    """A clean path, with the wheel's own folder in place of `*.dist-info/`."""
    return clean_path(text).replace(DIST_INFO, f"{wheel.dist_info}/")


def listed(changes: list[str], summary: str) -> list[str]:
    """The changes one by one, or only the summary where they are many."""
    if len(changes) > _LISTED_ONE_BY_ONE:
        return [f"{summary} ({len(changes):,} members)"]
    return changes


def matching(wheel: Wheel, pattern: str) -> list[str]:
    """The members that a name, folder or pattern stands for, folder entries included."""
    first, *rest = re.split(r"(\*\*/|\*\*|\*)", clean_path(pattern).removesuffix("/"))
    expression = _between_stars(first)
    for star, text, following in zip_longest(rest[::2], rest[1::2], rest[2::2]):
        # Where the next star can take up the slack, trying a later match would only cost time.
        is_settled = star == "*" and following in ("*", "**")
        part = _STARS[star] + _between_stars(text)
        expression += f"(?>{part})" if is_settled else part
    below = "(?:/.*)?" if not is_pattern(pattern) or pattern.rstrip().endswith("/") else ""
    return sorted(filter(re.compile(expression + below).fullmatch, wheel.entries))


def _between_stars(text: str) -> str:
    return "[^/]".join(map(re.escape, text.split("?")))


def matching_files(wheel: Wheel, pattern: str) -> list[str]:
    """The members that a name, folder or pattern stands for, less folder entries."""
    return [path for path in matching(wheel, pattern) if not path.endswith("/")]


def is_pattern(path: str) -> bool:
    """Whether the path holds a wildcard."""
    return "*" in path or "?" in path


def no_such(wheel: Wheel, pattern: str) -> str:
    """Says that the wheel lacks a path, and names the nearest one, in case it is a typo."""
    path = clean_path(pattern)
    name = path.rpartition("/")[2].lower()
    folder = path.rpartition("/")[0].lower()
    candidates = {
        other.lower(): other
        for other in wheel.entries
        if other.lower().rpartition("/")[0] == folder or other.lower().endswith(f"/{name}")
    }
    nearest = difflib.get_close_matches(path.lower(), list(candidates)[:2000], n=1, cutoff=0.9)
    return f"the wheel has no {path}" + (f" (nearest: {candidates[nearest[0]]})" if nearest else "")


def require_installable(wheel: Wheel, path: str) -> None:
    """Raises FixError for a new name that installers would refuse."""
    top = path.partition("/")[0]
    if top.endswith(".data") and not re.match(rf"[^/]+/({'|'.join(_DATA_FOLDERS)})/", path):
        raise FixError(
            f"Installers would not know where to put {path}.",
            f"Inside {top}, use one of the folders {', '.join(_DATA_FOLDERS)}.",
        )
    if top.endswith(".dist-info") and top != wheel.dist_info:
        raise FixError(
            f"{path} would give {wheel.name} a second .dist-info folder.",
            f"Start the path with {DIST_INFO}, which stands for the wheel's own.",
        )


def as_text(data: bytes, where: str) -> str:
    """Bytes that are not UTF-8 survive as surrogates. Raises FixError for a binary file."""
    if b"\0" in data:
        raise FixError(
            f"{where} is not UTF-8 text.", "Replace the whole file with add-file instead."
        )
    return data.decode(errors="surrogateescape")


def require_identity_kept(wheel: Wheel, path: str, old: bytes | None, new: bytes) -> None:
    """Raises FixError if a new Name or Version in METADATA is not that of the file name."""
    if path != f"{wheel.dist_info}/METADATA":
        return
    for field, agrees in (("Name", wheel.name.has_project), ("Version", wheel.name.has_version)):
        values = MetadataFields.parse(new).values(field)
        unchanged = old is not None and values == MetadataFields.parse(old).values(field)
        if not unchanged and list(map(agrees, values)) != [True]:
            raise FixError(
                f"The fix would change {field} in {path} to {', '.join(values) or 'nothing'}, "
                "which is not what the wheel's file name says.",
                "Use relabel for a new version. Otherwise keep that line as the file name has it.",
            )


def require_ordinary(wheel: Wheel, path: str, *, allowed: tuple[str, ...] = ()) -> None:
    """Raises FixError for RECORD, METADATA and WHEEL, which have fixes of their own."""
    folder, _, name = path.rpartition("/")
    if folder == wheel.dist_info and name in _OWN_FIX and name not in allowed:
        raise FixError(f"This kind of fix can't touch {path}.", _OWN_FIX[name])
