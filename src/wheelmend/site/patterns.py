"""The keys of a site file that have placeholders, such as `simple/{project}/index.html`."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from wheelmend.wheel.variant import TOP_LEVEL

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_NO_NAMES = frozenset({"", ".", ".."})
_VARIANT_FOLDER = re.compile(r"(?<![^/])\{variant\}/")


def is_plain_key(key: str) -> bool:
    """Whether a key stays inside its store, and means the same in a bucket and in a folder."""
    return key.isprintable() and _NO_NAMES.isdisjoint(key.removesuffix("/").split("/"))


@dataclass(frozen=True)
class KeyPattern:
    """A key with placeholders, such as `simple/{project}/index.html`.

    Where `{variant}` is a whole folder, the top level is the same key without that folder.
    """

    text: str

    @classmethod
    def as_typed(cls, text: str, allowed: Collection[str]) -> "KeyPattern":
        """Parses a pattern. Raises ValueError if it can't be a key."""
        typed = text.strip().replace("\\", "/").removeprefix("./").lstrip("/")
        typed = _PLACEHOLDER.sub(lambda match: f"{{{match[1].strip().lower()}}}", typed)
        names = _PLACEHOLDER.findall(typed)
        if "://" in typed or (typed and not is_plain_key(typed)):
            raise ValueError(f"{text!r} is not a path inside the store")
        if set(names) - set(allowed) or re.search("[{}*]", _PLACEHOLDER.sub("", typed)):
            valid = ", ".join(f"{{{name}}}" for name in allowed)
            raise ValueError(f"{text!r} has a placeholder that is not one of {valid}")
        return cls(typed)

    def has(self, placeholder: str) -> bool:
        return f"{{{placeholder}}}" in self.text

    @cached_property
    def root(self) -> str:
        """The folder that all of its keys lie in: empty, or ending in a slash."""
        fixed = self.text.partition("{")[0]
        return fixed[: fixed.rfind("/") + 1]

    def fill(self, **values: str) -> str | None:
        """The key for these values. None if one is missing, or the pattern has no top level."""
        text = self.text
        if values.get("variant") == TOP_LEVEL:
            text = _VARIANT_FOLDER.sub("", text)
            del values["variant"]
        if set(_PLACEHOLDER.findall(text)) - values.keys():
            return None
        return _PLACEHOLDER.sub(lambda match: values[match[1]], text).lstrip("/")

    def match(self, key: str) -> dict[str, str] | None:
        """The values that give this key. Where the variant's folder is left out, it is `none`."""
        for names, expression in self._expressions:
            if found := expression.fullmatch(key):
                return {"variant": TOP_LEVEL} | dict(zip(names, found.groups(), strict=True))
        return None

    @cached_property
    def _expressions(self) -> list[tuple[list[str], re.Pattern[str]]]:
        texts = dict.fromkeys((self.text, _VARIANT_FOLDER.sub("", self.text)))
        return [
            (pieces[1::2], re.compile("([^/]+)".join(map(re.escape, pieces[::2]))))
            for pieces in map(_PLACEHOLDER.split, texts)
        ]

    def around(self, placeholder: str, **values: str) -> tuple[str, str] | None:
        """What a listing needs to find its values: the text before it, and up to the next slash."""
        before, found, after = self.text.partition(f"{{{placeholder}}}")
        prefix = KeyPattern(before).fill(**values)
        suffix = KeyPattern("-" + "".join(after.partition("/")[:2])).fill(**values)
        return (prefix, suffix[1:]) if found and prefix is not None and suffix else None
