"""`wheelmend recipes`."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from msgspec.structs import asdict

from wheelmend.cli.view import Block, Code, Output, Table
from wheelmend.decoding import Schema
from wheelmend.errors import UsageError
from wheelmend.fixes.kinds import KINDS, kind_of
from wheelmend.fixes.recipe import Recipe, builtin_names, load_recipe
from wheelmend.fixes.schema import kind_schema, recipe_schema
from wheelmend.progress import Reporter


def add_arguments(parser: ArgumentParser) -> None:
    """Declares the command's arguments."""
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="a built-in recipe or a TOML file to check and explain, or a kind of fix",
    )
    parser.add_argument("--schema", action="store_true", help="print the JSON Schema of a recipe")


def run(args: Namespace, reporter: Reporter) -> Output:
    """Lists, checks or explains recipes and kinds of fix."""
    if args.schema:
        if args.names:
            raise UsageError("--schema takes no NAME.", "Give one or the other.")
        schema = recipe_schema()
        return Output("Recipe schema", [json.dumps(schema, indent=2)], schema)
    kinds = [kind for name in args.names if (kind := name.strip().lower()) in KINDS]
    names = [name for name in args.names if name.strip().lower() not in KINDS]
    if not args.names:
        kinds, names = list(KINDS), builtin_names()
    recipes, schemas = list(map(load_recipe, names)), list(map(kind_schema, kinds))
    if args.names:
        parts = [*map(_explained_recipe, recipes), *map(_explained_kind, schemas)]
        blocks = [block for part in parts for block in part]
    else:
        blocks = _overview(recipes, schemas)
    return Output("Recipes", blocks, {"recipes": list(map(_json, recipes)), "kinds": schemas})


def _json(recipe: Recipe) -> dict[str, Any]:
    return asdict(recipe.info) | {
        "applies_to": asdict(recipe.info.applies_to),
        "fixes": list(map(kind_of, recipe.fixes)),
    }


def _overview(recipes: list[Recipe], kinds: list[Schema]) -> list[Block]:
    return [
        Table(["built-in recipe", "summary"], [[r.info.name, r.info.summary] for r in recipes]),
        Table(["kind of fix", "does"], [[kind["title"], kind["description"]] for kind in kinds]),
        "`wheelmend recipes NAME` explains one of these, or checks a recipe file.",
    ]


def _explained_recipe(recipe: Recipe) -> list[Block]:
    kinds = [kind_schema(kind_of(fix)) for fix in recipe.fixes]
    rows = [[str(n), kind["title"], kind["description"]] for n, kind in enumerate(kinds, 1)]
    return [Code(recipe.info.name, recipe.text), Table(["fix", "kind", "does"], rows)]


def _explained_kind(kind: Schema) -> list[Block]:
    rows = [
        [key, "yes" if key in kind["required"] else "no", value["description"]]
        for key, value in kind["properties"].items()
        if key != "kind"
    ]
    keys = [Table(["key", "required", "meaning"], rows)] if rows else []
    return [f"{kind['title']}: {kind['description']}", *keys]
