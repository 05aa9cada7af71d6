"""Saves a run's recipes, and applies the saved ones for the transaction."""

import hashlib
from collections.abc import Sequence
from functools import cache

from wheelmend.fixes.apply import apply_recipes
from wheelmend.fixes.recipe import Recipe, parse_recipe
from wheelmend.transaction.building import Patcher
from wheelmend.transaction.changes import Change
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import Run, SavedRecipe
from wheelmend.wheel.wheel import Wheel


def saved(recipe: Recipe) -> SavedRecipe:
    """The recipe as a run's record keeps it: its text, and the hashes of its files."""
    files = {file.path: hashlib.sha256(file.data).hexdigest() for file in recipe.attachments}
    return SavedRecipe(recipe.text, files)


def spelled_out(recipe: Recipe) -> list[str]:
    """A recipe's text, followed by the hashes of its files."""
    return [recipe.text, *(hashlib.sha256(file.data).hexdigest() for file in recipe.attachments)]


def recipe_digests(recipes: Sequence[Recipe]) -> list[dict[str, str]]:
    """How a run's command names its recipes."""
    digests = (hashlib.sha256("\0".join(spelled_out(each)).encode()) for each in recipes)
    return [
        {"name": recipe.info.name, "sha256": digest.hexdigest()}
        for recipe, digest in zip(recipes, digests, strict=True)
    ]


def saved_recipes(ledger: Ledger, run: Run) -> list[Recipe]:
    """The run's recipes, from its record."""

    def parse(each: SavedRecipe) -> Recipe:
        return parse_recipe(
            each.text, run.id, lambda path: ledger.attachment(run, each.files[path])
        )

    return list(map(parse, run.recipes))


def patcher(ledger: Ledger, run: Run, smoke: bool = False) -> Patcher:
    """A function that applies the run's saved recipes, and with `smoke` the smoke test too."""
    recipes = cache(lambda: saved_recipes(ledger, run))

    def patch(wheel: Wheel, change: Change) -> Wheel:
        variant, is_renamed = (change.made_from or change.location).variant, bool(change.made_from)
        wheel = apply_recipes(wheel, recipes(), variant, run.build_tag, always=is_renamed).wheel
        if smoke:
            from wheelmend.smoke import smoke_test

            smoke_test(wheel, recipes(), ledger.site.reporter)
        return wheel

    return patch
