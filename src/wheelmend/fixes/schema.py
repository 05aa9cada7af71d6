"""The recipe format as a JSON Schema, made from the dataclasses that read it."""

import ast
import dataclasses
import inspect
import types
from itertools import pairwise
from typing import Any, Literal, get_args, get_origin, get_type_hints

from wheelmend.fixes.base import Attachment
from wheelmend.fixes.kinds import KINDS, fix_class
from wheelmend.fixes.recipe import FORMAT, RecipeInfo
from wheelmend.fixes.tables import key_of

Schema = dict[str, Any]

_JSON_TYPES = {str: "string", Attachment: "string", int: "integer", bool: "boolean"}


def recipe_schema() -> Schema:
    fix = {
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"enum": list(KINDS)}},
        "oneOf": [kind_schema(kind) for kind in KINDS],
    }
    schema = _table(RecipeInfo)
    schema["properties"]["format"]["const"] = FORMAT
    schema["properties"]["fix"] = {
        "description": "The fixes, in the order in which they apply.",
        "type": "array",
        "minItems": 1,
        "items": fix,
    }
    schema["anyOf"] = [{"required": ["fix"]}, {"required": ["waive"]}]
    del schema["description"]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "wheelmend recipe",
    } | schema


def kind_schema(kind: str) -> Schema:
    schema = _table(fix_class(kind))
    name = {"const": kind, "description": schema["description"]}
    schema["properties"] = {"kind": name} | schema["properties"]
    schema["required"].insert(0, "kind")
    return {"title": kind} | schema


def _table(cls: Any) -> Schema:
    hints, descriptions = get_type_hints(cls), _field_docstrings(cls)
    properties, required = {}, []
    for field in dataclasses.fields(cls):
        value = _value(hints[field.name]) | {"description": descriptions[field.name]}
        if field.default is dataclasses.MISSING:
            required.append(key_of(field))
        elif isinstance(field.default, str | int):
            value["default"] = field.default
        properties[key_of(field)] = value
    return {
        "description": inspect.getdoc(cls),
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _value(hint: Any) -> Schema:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is types.UnionType:
        return _value(arguments[0])
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is tuple:
        item = _value(arguments[0])
        return {"type": [item["type"], "array"], "items": item}
    return {"type": _JSON_TYPES[hint]} if hint in _JSON_TYPES else _table(hint)


def _field_docstrings(cls: type) -> dict[str, str]:
    """Python keeps no docstring of a field, so these come from the source."""
    found = {}
    for owner in filter(dataclasses.is_dataclass, reversed(cls.__mro__)):
        [definition] = ast.parse(inspect.getsource(owner)).body
        assert isinstance(definition, ast.ClassDef)
        for statements in pairwise(definition.body):
            match statements:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = text
    return found
