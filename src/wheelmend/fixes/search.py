"""Finds a user's text or pattern in a file, within limits of time and count."""

import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import cast

from wheelmend.errors import FixError
from wheelmend.wheel.limits import MIB

MAX_MATCHES = 200_000
_SECONDS, _SECONDS_PER_MIB = 3, 0.25
_MAX_REPEATS = 100_000
_ESCAPE_OR_BRACE = re.compile(r"\\N\{[^}]*\}|\\.|\{(?:\d+|\d*,\d*)\}|(\{)", re.DOTALL)


def require_modest(pattern: str) -> None:
    """Raises ValueError for repeats that the `regex` library would unroll into gigabytes."""
    repeats = re.findall(r"(\)\s*)?(?<!\\)\{(\d+)[,}]", pattern)
    of_groups = math.prod(max(1, int(count)) for group, count in repeats if group)
    of_atoms = sum(int(count) for group, count in repeats if not group)
    if of_groups * max(1, of_atoms) > _MAX_REPEATS:
        raise ValueError(f'the counts in braces in "find" come to more than {_MAX_REPEATS:,}')


def find_all(find: str, is_pattern: bool, text: str, where: str) -> list[re.Match[str]]:
    """Every match. Raises FixError if they are too many, or take too long to find."""
    seconds = _SECONDS + _SECONDS_PER_MIB * len(text) / MIB
    found = _timed(find, text, seconds) if is_pattern else re.finditer(re.escape(find), text)
    try:
        matches = list(islice(found, MAX_MATCHES + 1))
    except (TimeoutError, MemoryError) as error:
        limit = f"{seconds:.0f} seconds" if isinstance(error, TimeoutError) else "the memory it has"
        raise FixError(
            f"The search for {find!r} in {where} took more than {limit}.",
            "Simplify the pattern: a repeat inside a repeat, such as (\\w+ ?)+, can take for ever.",
        ) from None
    if len(matches) > MAX_MATCHES:
        raise FixError(
            f"{where} has more than {MAX_MATCHES:,} matches of {find!r}.",
            "Put more of the surrounding text into `find`, or replace the file with add-file.",
        )
    return matches


def _timed(pattern: str, text: str, seconds: float) -> Iterator[re.Match[str]]:
    import regex

    # To `re`, whose syntax recipes use, {e} is plain text; to `regex` it asks for a fuzzy match.
    plain = _ESCAPE_OR_BRACE.sub(lambda match: r"\{" if match[1] else match[0], pattern)
    # `concurrent` lets the main thread take a signal while another thread searches.
    found = regex.finditer(plain, text, regex.MULTILINE, concurrent=True, timeout=seconds)
    return cast(Iterator[re.Match[str]], found)
