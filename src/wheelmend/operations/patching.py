"""Saves a run's recipes, and applies the saved ones for the transaction."""

import hashlib
from collections.abc import Sequence
from functools import cache

import tomli_w
from msgspec.structs import replace

from wheelmend.decoding import parse_toml
from wheelmend.errors import LimitError
from wheelmend.fixes.apply import apply_recipes
from wheelmend.fixes.attachment import Attachment
from wheelmend.fixes.recipe import Recipe, parse_recipe
from wheelmend.index.provenance import MAX_RECORD, public_name
from wheelmend.site.site import Site
from wheelmend.transaction.building import Patcher
from wheelmend.transaction.changes import Change, External, Patched
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import Run, SavedRecipe
from wheelmend.wheel.wheel import Wheel


def saved(recipe: Recipe) -> SavedRecipe:
    """The recipe as a run's record keeps it: its text, and the hashes of its files."""
    files = {file.path: hashlib.sha256(file.data).hexdigest() for file in recipe.attachments}
    return SavedRecipe(recipe.text, files, _public_text(recipe, files))


def _public_text(recipe: Recipe, hashes: dict[str, str]) -> str:
    document = parse_toml(recipe.text, recipe.info.name)
    for table, fix in zip(document.get("fix", ()), recipe.fixes, strict=True):
        if isinstance(file := getattr(fix, "source", None), Attachment) and file.path:
            table["source"] = public_name(file.path, hashes[file.path])
    return tomli_w.dumps(document)


def with_records(site: Site, recipes: Sequence[Recipe], changes: list[Change]) -> list[Change]:
    """Notes which changes get a provenance record, and what that makes public."""
    files = [file for each in recipes for file in each.attachments]
    names = [f"the recipe {each.info.name}" for each in recipes]
    names += [f"{file.path}/{name}".rstrip("/") for file in files for name in file.files or [""]]
    size = sum(len(each.text) for each in recipes) + sum(len(file.data) for file in files)

    def with_record(change: Change) -> Change:
        if not (change.location.is_wheel and (change.needs_staging or change.before.records)):
            return change
        change, channel = (
            replace(change, may_have_record=True),
            site.channels.get(change.location.channel),
        )
        is_patched = isinstance(change.content, Patched | External) and not change.is_verbatim
        if not (is_patched and change.writes_primary and channel and channel.settings.provenance):
            return change
        if size > MAX_RECORD // 2:
            raise LimitError(
                f"The recipes and their files have {size:,} bytes, and a provenance record takes "
                f"at most {MAX_RECORD // 2:,} of them.",
                f'Take "provenance" out of the {channel.name} channel for this fix.',
            )
        return replace(
            change, notes=(*change.notes, f"make public in its record: {', '.join(names)}")
        )

    return list(map(with_record, changes)) if site.has_provenance else changes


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
