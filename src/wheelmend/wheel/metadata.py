"""METADATA and WHEEL, edited field by field.

The email package reads these files, but refolds what it writes; here all other bytes stay.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from wheelmend.wheel import limits

_NEWLINE = re.compile(rb"\r\n|\r|\n")
# As for the email package, the first line that is neither a field nor its continuation is the end.
_FIELD = re.compile(rb"[!-9;-~]+:[^\r\n]*(?:(?:\r\n|\r|\n)[ \t][^\r\n]*)*+(?:\r\n|\r|\n|\Z)")


def _is_named(field: bytes, name: str) -> bool:
    return field.lower().startswith(f"{name.lower()}:".encode())


def _value(field: bytes) -> str:
    return _NEWLINE.sub(b"", field.partition(b":")[2]).decode(errors="replace").strip()


class MetadataFields(Struct, frozen=True):
    """The fields of METADATA or WHEEL as they are spelled, and the text after them."""

    fields: tuple[bytes, ...]
    """Each with its continuation lines and its line ending."""
    rest: bytes
    newline: bytes

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """Splits the file into its fields and the rest."""
        fields, position = [], 0
        while match := _FIELD.match(data, position):
            fields.append(match[0])
            position = match.end()
            limits.require_within(
                limits.MAX_METADATA_FIELDS, len(fields), "The metadata's field count"
            )
        newline = _NEWLINE.search(data)
        return cls(tuple(fields), data[position:], newline[0] if newline else b"\n")

    def __bytes__(self) -> bytes:
        return b"".join(self.fields) + self.rest

    def values(self, name: str) -> list[str]:
        """The value of each field of that name, in any letter case."""
        return [_value(field) for field in self.fields if _is_named(field, name)]

    def without(self, name: str, unwanted: Callable[[str], bool] = lambda _: True) -> Self:
        """Drops the fields of that name, or only those with an unwanted value."""
        kept = (f for f in self.fields if not (_is_named(f, name) and unwanted(_value(f))))
        return replace(self, fields=tuple(kept))

    def with_added(self, name: str, values: Iterable[str]) -> Self:
        """A copy with these values added after the last field of that name, or at the end."""
        places = self._places(name)
        return self._inserted(places[-1] + 1 if places else len(self.fields), name, values)

    def with_values(self, name: str, values: Iterable[str]) -> Self:
        """A copy in which these values replace all fields of that name."""
        values = list(values)
        if values == self.values(name):
            return self
        place = min(self._places(name), default=len(self.fields))
        return self.without(name)._inserted(place, name, values)

    def with_replaced(self, name: str, new_values: Mapping[str, str]) -> Self:
        """A copy in which each field of that name with one of the old values has the new one."""

        def replaced(field: bytes) -> bytes:
            if not (_is_named(field, name) and _value(field) in new_values):
                return field
            return f"{name}: {new_values[_value(field)]}".encode() + self.newline

        return replace(self, fields=tuple(map(replaced, self.fields)))

    def with_body(self, text: str) -> Self:
        """Replaces the text after the fields."""
        body = _NEWLINE.sub(self.newline, f"\n{text}".encode())
        return replace(self, fields=self._ended(self.fields), rest=body)

    def _places(self, name: str) -> list[int]:
        return [index for index, field in enumerate(self.fields) if _is_named(field, name)]

    def _ended(self, fields: tuple[bytes, ...]) -> tuple[bytes, ...]:
        return tuple(f if f.endswith((b"\n", b"\r")) else f + self.newline for f in fields)

    def _inserted(self, place: int, name: str, values: Iterable[str]) -> Self:
        lines = [f"{name}: {value}".encode() for value in values]
        if any(map(_NEWLINE.search, lines)):
            raise ValueError(f"a value of {name} holds a line break")
        if not lines:
            return self
        return replace(
            self, fields=self._ended((*self.fields[:place], *lines)) + self.fields[place:]
        )
