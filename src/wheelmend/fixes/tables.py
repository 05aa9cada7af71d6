"""Builds dataclasses from a recipe's TOML tables, with errors that name the key."""

import dataclasses
import types
from collections.abc import Callable
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from wheelmend.errors import RecipeError
from wheelmend.fixes.base import Attachment
from wheelmend.spelling import suggest

T = TypeVar("T")

_TYPE_NAMES = {str: "a string", int: "a whole number", bool: "true or false", dict: "a table"}


def key_of(field: "dataclasses.Field[Any]") -> str:
    return field.name.replace("_", "-")


@dataclasses.dataclass(frozen=True)
class TableReader:
    attach: Callable[[str], Attachment]

    def build(self, cls: type[T], table: object, where: str) -> T:
        assert dataclasses.is_dataclass(cls)
        table = self.value(dict, table, where)
        assert isinstance(table, dict)
        fields = {key_of(field): field for field in dataclasses.fields(cls)}
        for key in table:
            if key not in fields:
                raise RecipeError(f'{where}: unknown key "{key}".', suggest(key, fields))
        hints = get_type_hints(cls)
        values = {}
        for key, field in fields.items():
            if key in table:
                values[field.name] = self.value(hints[field.name], table[key], f'{where}: "{key}"')
            elif field.default is dataclasses.MISSING:
                raise RecipeError(f'{where}: the key "{key}" is missing.', "Add it.")
        try:
            return cls(**values)
        except ValueError as error:
            raise RecipeError(f"{where}: {error}.", "Correct it; see docs/recipes.md.") from None

    def value(self, hint: Any, value: object, where: str) -> object:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is types.UnionType:  # Only `X | None`, and TOML has no null.
            return self.value(arguments[0], value, where)
        if origin is Literal:
            if value not in arguments:
                raise RecipeError(f"{where} can't be {value!r}.", suggest(str(value), arguments))
            return value
        if origin is tuple:
            items = value if isinstance(value, list) else [value]
            return tuple(self.value(arguments[0], item, where) for item in items)
        if hint is Attachment:
            return self.attach(str(self.value(str, value, where)).strip().replace("\\", "/"))
        if dataclasses.is_dataclass(hint) and isinstance(hint, type):
            return self.build(hint, value, where)
        expected = origin or hint
        if type(value) is not expected:
            raise RecipeError(f"{where} is {value!r}.", f"It must be {_TYPE_NAMES[expected]}.")
        return value
