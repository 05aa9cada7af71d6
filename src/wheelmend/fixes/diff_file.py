"""Reads a unified diff, as git, GitHub or `diff -u` writes it, into one history for each file."""

import codecs
import re
from functools import lru_cache

from msgspec import Struct, field
from unidiff import errors, patch

from wheelmend.fixes.hunks import Hunk
from wheelmend.wheel.limits import MIB

MAX_DIFF = 4 * MIB
_LONGEST_HEADING = 1_000
_ORDINARY_MODES = (None, "100644", "100755")


class FileDiff(Struct):
    """All that a diff does to one file, in one commit or in several."""

    old: str | None
    """Its path before, or None if the diff creates it."""
    new: str | None
    """Its path after, or None if the diff deletes it."""
    other_name: str | None = None
    """The first of the two names that `diff -u ONE OTHER` gives one file."""
    commits: list[list[Hunk]] = field(default_factory=list)
    executable: bool | None = None
    obstacle: str = ""
    """Why the change can't be applied, if it can't."""


@lru_cache(maxsize=8)
def parse_diff(data: bytes) -> list[FileDiff]:
    """Parses a unified diff. Raises ValueError, with words that follow the diff's name."""
    if len(data) > MAX_DIFF:
        raise ValueError(f"is past the limit of {MAX_DIFF // MIB} MiB")
    if b"\0" in data:
        raise ValueError("is not UTF-8 text; `git diff --output=FILE` writes a diff that is")
    text = data.decode("utf-8-sig", errors="surrogateescape")
    # unidiff's patterns take quadratic time over such a line.
    if re.search(rf"(?m)^(diff --git|Binary file).{{{_LONGEST_HEADING}}}", text):
        raise ValueError(f"has a heading of over {_LONGEST_HEADING:,} characters")
    try:
        parts = patch.PatchSet(re.sub(r"\r\r?\n", "\n", text).removesuffix("\n") + "\n")
    except errors.UnidiffParseError as error:
        raise ValueError(
            f"is not a whole unified diff ({str(error).strip()[:200]!r}); save it again, without "
            "editing or copying it"
        ) from None
    _require_all_read(parts, text)
    files: list[FileDiff] = []
    by_name: dict[str | None, FileDiff] = {}
    for part in parts:
        step = _file_diff(part)
        earlier = by_name.pop(step.old or step.new, None)
        if earlier:
            earlier.new = step.new
            earlier.commits += step.commits
            earlier.obstacle = earlier.obstacle or step.obstacle
            if step.executable is not None:
                earlier.executable = step.executable
        else:
            files.append(step)
        by_name[step.new or step.old] = earlier or step
    files = [file for file in files if file.old or file.new]
    if not files:
        raise ValueError(
            "holds no unified diff; for a pull request, save its address with .diff added"
        )
    return files


def _require_all_read(parts: patch.PatchSet, text: str) -> None:
    """unidiff passes over lines that a hunk's heading does not count, as after an edit by hand."""
    lines = text.split("\n")
    for part in parts:
        for hunk in part:
            last = max((line.diff_line_no or 0 for line in hunk), default=0)
            following = "\n".join(lines[last : last + 2])
            if re.match(r"\+|-(?!-- |- ?\r?(\n|$))| .*\n[-+ ]", following):
                raise ValueError(
                    f"has more lines than the @@ heading before line {last + 1} counts; make the "
                    "diff again with git diff"
                )


def _file_diff(part: patch.PatchedFile) -> FileDiff:
    old, new = _path(part.source_file), _path(part.target_file)
    # git marks the two sides with folders of one letter, as a/ and b/.
    sides = [name[:2] for name in (old, new) if name]
    if len(set(sides)) == len(sides) and all(re.fullmatch("[abciow]/", side) for side in sides):
        old, new = old and old[2:], new and new[2:]
    # `diff -N` gives an absent file a name, and the first second of 1970 in some time zone.
    if part.is_added_file and _is_epoch(part.source_timestamp):
        old = None
    if part.is_removed_file and _is_epoch(part.target_timestamp):
        old, new = new, None
    header = "".join(part.patch_info or ())
    file = FileDiff(old, new, commits=[[_hunk(each) for each in part]])
    if old and new and "\nrename from " not in header:
        file.old, file.other_name = new, old
    if part.target_mode and part.target_mode != part.source_mode:
        file.executable = part.target_mode == "100755"
    if part.is_binary_file:
        file.obstacle = "changes it as a binary file"
    elif part.target_mode not in _ORDINARY_MODES or part.source_mode not in _ORDINARY_MODES:
        file.obstacle = "has it as a symlink or a submodule"
    elif "\ncopy from " in header:
        file.old, file.obstacle = None, "makes it as a copy of another file"
    elif any(hunk.old == hunk.new for hunk in file.commits[0]):
        file.obstacle = "changes only line endings in it"
    elif file.old == file.new and not part and file.executable is None:
        raise ValueError(
            f"has a heading for {str(old)[:100]!r} but no change: it is cut off, or its lines "
            "do not end in LF or CRLF"
        )
    return file


def _is_epoch(timestamp: str | None) -> bool:
    return (timestamp or "").startswith(("1970-01-01", "1969-12-31"))


def _path(name: str) -> str | None:
    name = name.strip()
    if len(name) > _LONGEST_HEADING or name.rstrip('"').endswith("/"):
        raise ValueError(f"names {name[:100]!r}, which is a folder or too long for a file's path")
    if name.startswith('"'):  # git quotes unusual names, with octal escapes.
        raw = name.strip('"').encode(errors="surrogateescape")
        name = codecs.decode(raw, "unicode_escape").encode("latin-1").decode(errors="replace")
    return None if name == "/dev/null" else name.replace("\\", "/").removeprefix("./")


def _hunk(hunk: patch.Hunk) -> Hunk:
    lines: list[tuple[str, str]] = []
    for line in hunk:
        if line.line_type == "\\" and lines:
            lines[-1] = (lines[-1][0], lines[-1][1].removesuffix("\n"))
        elif line.line_type in ("+", "-", " "):
            lines.append((line.line_type, line.value))
    # An empty side is numbered by the line before it.
    old_start = hunk.source_start - bool(hunk.source_length)
    return Hunk(old_start, hunk.target_start - bool(hunk.target_length), tuple(lines))
