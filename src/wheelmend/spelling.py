"""Values as people type them, and the small pieces of wording that messages share."""

import difflib
from collections.abc import Iterable


def words(texts: Iterable[str]) -> list[str]:
    """Splits each text at commas, spaces and newlines, and returns all the words."""
    return [word for text in texts for word in text.replace(",", " ").split()]


def suggest(word: str, choices: Iterable[str]) -> str:
    """A remedy for a misspelt word: the nearest choice, if any, and all valid ones."""
    valid = sorted(set(choices))
    spellings = {choice.lower(): choice for choice in valid}
    nearest = difflib.get_close_matches(word.strip().lower(), spellings, n=1, cutoff=0.5)
    guess = f'Did you mean "{spellings[nearest[0]]}"? ' if nearest else ""
    return f"{guess}Valid here: {', '.join(valid)}."


def counted(number: int, noun: str, plural: str = "") -> str:
    """A number with its noun, such as `1 wheel`. Give `plural` where adding an s is wrong."""
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def some(values: Iterable[str], most: int = 5) -> str:
    """Lists the first few distinct values, and counts the rest."""
    distinct = list(dict.fromkeys(values))
    more = f" and {len(distinct) - most:,} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + more
