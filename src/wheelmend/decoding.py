"""Reads the TOML files that users write into typed tables, with errors that name the key."""

import ast
import inspect
import re
import tomllib
import types
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, TypeVar, Union, cast, dataclass_transform, get_args, get_origin

import msgspec

from wheelmend.errors import UsageError
from wheelmend.spelling import suggest, words

Schema = dict[str, Any]
FromText = Mapping[type, Callable[[str], object]]

# What word processors and web pages put in place of the characters that TOML needs.
_LOOKALIKES = [
    ("\u201c\u201d\u201e\u201f", '"', "a smart quote", 'a straight quote (")'),
    ("\u2018\u2019\u201a\u201b", "'", "a smart quote", "a straight quote (')"),
    ("\u00a0\u2007\u2009\u202f\u3000", " ", "a no-break space or its like", "a plain space"),
    ("\u200b\u2060\ufeff", "", "an invisible character", "nothing"),
    ("\u2010\u2011\u2013\u2014", "-", "a typographic dash", "a hyphen (-)"),
]


# Subclasses inherit `frozen`, which type checkers have to be told.
@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Table(msgspec.Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """A TOML table, whose keys are the fields with hyphens for underscores.

    The docstrings of a subclass and of its fields become descriptions in its schema.
    `__post_init__` may raise ValueError, with a sentence that has no full stop.
    """


class Texts(tuple[str, ...]):
    """The value of a key that takes one string or a list of strings."""

    __slots__ = ()


class SomeOrAll(tuple[str, ...]):
    """The value of a key that takes a list of names, or true for all."""

    __slots__ = ()

    def has(self, name: str) -> bool:
        """Case, and the kind of punctuation, do not count, as in a project's name."""
        return any(re.sub(r"[-_.]+", "-", each.lower()) in ("*", name) for each in self)


T = TypeVar("T", bound=Table)

_EXPECTED = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    dict: "a table",
    tuple: "a list of tables, each under a heading with two pairs of brackets",
    Texts: "a string, or a list of strings",
    SomeOrAll: "true, false, or a list of names",
}


def read_toml_file(path: Path, origin: str, limit: int) -> str:
    """The text of a UTF-8 file of at most `limit` bytes. Errors call the file `origin`."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(
            f"{origin} can't be read: {error.strerror}.", "Check the path and its permissions."
        ) from None
    if len(data) > limit:
        raise UsageError(
            f"{origin} is past the limit of {limit / 2**20:.3g} MiB.",
            "Check that this is the file you meant.",
        )
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{origin} is not UTF-8 text.", "Save it as UTF-8.") from None


def parse_toml(text: str, origin: str) -> dict[str, Any]:
    """The top-level table. Raises UsageError, which names a look-alike character at fault."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        problem = str(error)
    if re.search(r"\r(?!\n)|^```", text):
        raise UsageError(
            f"{origin} is not valid TOML: {problem}.",
            "Leave out any ``` around it, and end its lines in LF or CRLF, not in CR alone.",
        )
    lines = text.split("\n")
    position = re.search(r"at line (\d+), column", problem)
    suspects = [int(position[1]) - 1] if position else range(len(lines) - 1, -1, -1)
    for characters, plain, name, plain_name in _LOOKALIKES:
        pattern = re.compile(f"[{characters}]")
        index = next((index for index in suspects if pattern.search(lines[index])), None)
        if index is None:
            continue
        # Inside a string these are harmless: one is the cause only if the error goes with it.
        retyped = [*lines[:index], pattern.sub(plain, lines[index]), *lines[index + 1 :]]
        if _toml_problem("\n".join(retyped)) != problem:
            code = ord(pattern.findall(lines[index])[0])
            raise UsageError(
                f"{origin} is not valid TOML: line {index + 1} has {name} (U+{code:04X}), as "
                "text that is copied from a document or a web page often does.",
                f"Replace each one with {plain_name}.",
            )
    raise UsageError(f"{origin} is not valid TOML: {problem}.", "Correct that line.")


def _toml_problem(text: str) -> str | None:
    try:
        tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        return str(error)
    return None


def decode_table(
    cls: type[T], table: object, where: str, manual: str, from_text: FromText | None = None
) -> T:
    """Builds `cls` from a parsed table, or raises UsageError.

    An error starts with `where`, and may point to the page `manual`. `from_text` says how to make
    each further type of field, which the file gives as a string.
    """

    def custom(hint: type, value: object) -> object:
        if hint is Texts:
            return Texts(msgspec.convert([value] if isinstance(value, str) else value, list[str]))
        if hint is SomeOrAll:
            names = ["*"] * value if isinstance(value, bool) else custom(Texts, value)
            return SomeOrAll(words(cast(Texts, names)))
        return (from_text or {})[hint](msgspec.convert(value, str))

    def refusal(hint: Any, value: Any, where: str, error: Exception) -> UsageError:
        # msgspec's own message has neither the key of a dict nor the valid words.
        hint = _without_none(hint)
        for part_hint, part, label in _parts(hint, value, where):
            try:
                msgspec.convert(part, part_hint, dec_hook=custom)
            except msgspec.ValidationError as inner:
                return refusal(part_hint, part, where + label, inner)
        if _is_table(hint) and isinstance(value, dict):
            return UsageError(f"{where}: {error}.", f"Correct it; see {manual}.")
        if get_origin(hint) is Literal:
            choices = map(str, get_args(hint))
            return UsageError(f"{where} can't be {value!r}.", suggest(str(value), choices))
        expected = _EXPECTED.get(dict if _is_table(hint) else get_origin(hint) or hint, "a string")
        return UsageError(f"{where} is {value!r}.", f"It must be {expected}.")

    try:
        return msgspec.convert(table, cls, dec_hook=custom)
    except msgspec.ValidationError as error:
        raise refusal(cls, table, where, error) from None


def _parts(hint: Any, value: Any, where: str) -> list[tuple[Any, object, str]]:
    """The type, value and label of each part. Raises UsageError for a wrong or missing key."""
    if get_origin(hint) is tuple and isinstance(value, list):
        return [(get_args(hint)[0], each, f", entry {n}") for n, each in enumerate(value, 1)]
    if not isinstance(value, dict):
        return []
    if get_origin(hint) is dict:
        return [(get_args(hint)[1], each, f': "{key}"') for key, each in value.items()]
    if not _is_table(hint):
        return []
    fields = {field.encode_name: field for field in msgspec.structs.fields(hint)}
    for key in value:
        if key not in fields:
            advice = suggest(key, fields) if fields else "This table takes no further key."
            raise UsageError(f'{where}: unknown key "{key}".', advice)
    for key, field in fields.items():
        if field.required and key not in value:
            raise UsageError(f'{where}: the key "{key}" is missing.', "Add it.")
    return [(fields[key].type, each, f': "{key}"') for key, each in value.items()]


def _is_table(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, Table)


def _without_none(hint: Any) -> Any:
    """TOML has no null, so `X | None` only means that the key may be left out."""
    return get_args(hint)[0] if get_origin(hint) in (Union, types.UnionType) else hint


def schema_of(cls: type[Table], title: str) -> Schema:
    """A JSON Schema without references, described by the docstrings of the classes and fields."""
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": title} | _schema(cls)


def _schema(hint: Any) -> Schema:
    hint = _without_none(hint)
    if get_origin(hint) is tuple:
        return {"type": "array", "items": _schema(get_args(hint)[0])}
    if get_origin(hint) is dict:
        return {"type": "object", "additionalProperties": _schema(get_args(hint)[1])}
    if not _is_table(hint):
        return msgspec.json.schema(hint, schema_hook=_custom_schema)
    fields, docstrings = msgspec.structs.fields(hint), _field_docstrings(hint)
    properties = {}
    for field in fields:
        properties[field.encode_name] = schema = _schema(field.type)
        if field.name in docstrings:
            schema["description"] = docstrings[field.name]
        if isinstance(field.default, str | int):
            schema["default"] = field.default
    return {
        "description": inspect.getdoc(hint),
        "type": "object",
        "properties": properties,
        "required": [field.encode_name for field in fields if field.required],
        "additionalProperties": False,
    }


def _custom_schema(hint: type) -> Schema:
    text = {"type": "string"}
    if hint is SomeOrAll:
        return {"type": ["boolean", "string", "array"], "items": text}
    return {"type": ["string", "array"], "items": text} if hint is Texts else text


def _field_docstrings(cls: type) -> dict[str, str]:
    """Python keeps no docstring of a field, so these come from the source."""
    found = {}
    for owner in filter(_is_table, reversed(cls.__mro__)):
        [definition] = ast.parse(inspect.getsource(owner)).body
        assert isinstance(definition, ast.ClassDef)
        for statements in pairwise(definition.body):
            match statements:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = inspect.cleandoc(text)
    return found
