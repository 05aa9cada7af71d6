"""The recipe format as a JSON Schema, made from the tables that read it."""

from wheelmend.decoding import Schema, schema_of
from wheelmend.fixes.kinds import KINDS, fix_class
from wheelmend.fixes.recipe import FORMAT, RecipeInfo


def recipe_schema() -> Schema:
    """The schema of a whole recipe file."""
    fix = {
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"enum": list(KINDS)}},
        "oneOf": [kind_schema(kind) for kind in KINDS],
    }
    schema = schema_of(RecipeInfo, "wheelmend recipe")
    schema["properties"]["format"]["const"] = FORMAT
    schema["properties"]["fix"] = {
        "description": "The fixes, in the order in which they apply.",
        "type": "array",
        "minItems": 1,
        "items": fix,
    }
    schema["anyOf"] = [{"required": ["fix"]}, {"required": ["waive"]}]
    del schema["description"]
    return schema


def kind_schema(kind: str) -> Schema:
    """The schema of one `[[fix]]` table of this kind."""
    schema = schema_of(fix_class(kind), kind)
    del schema["$schema"]
    name = {"const": kind, "description": schema["description"]}
    schema["properties"] = {"kind": name} | schema["properties"]
    schema["required"].insert(0, "kind")
    return schema
