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
from wheelmend.index.outside import is_url
from wheelmend.index.provenance import MAX_RECIPES, MAX_RECORD, public_name
from wheelmend.site.site import Site
from wheelmend.transaction.building import Patcher
from wheelmend.transaction.changes import Change, External, Patched
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.recording import public_url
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

    def with_record(change: Change) -> Change:
        if not (change.location.is_wheel and (change.needs_staging or change.before.records)):
            return change
        change, content = replace(change, may_have_record=True), change.content
        if not isinstance(content, Patched | External) or change.is_verbatim:
            return change
        channel = site.channels.get(change.location.channel)
        if not (change.writes_primary and channel and channel.settings.provenance):
            return change
        wheel = content.source.name, (change.made_from or change.location).variant
        others = tuple(n for n, each in enumerate(recipes) if each.info.applies_to.excludes(*wheel))
        public = _made_public([each for n, each in enumerate(recipes) if n not in others])
        if url := public_url(site, content):  # Its folder, which a release's wheels may share.
            public.append(f"the source's URL in {url.rpartition('/')[0]}/")
        elif isinstance(content, External) and is_url(content.path_or_url):
            site.reporter.warn(
                "The records leave out the source's URL, which may hold a secret or need a login. "
                "So `wheelmend reproduce` will need --original."
            )
        notes = [f"make public in its record: {', '.join(public)}"] * bool(public)
        return replace(change, notes=(*change.notes, *notes), unrecorded=others)

    return list(map(with_record, changes)) if site.has_provenance else changes


def _made_public(recipes: Sequence[Recipe]) -> list[str]:
    """Their names, and those of their files. Raises LimitError if no record can hold them."""
    files = [file for each in recipes for file in each.attachments]
    size = sum(len(each.text) for each in recipes) + sum(len(file.data) for file in files)
    if size > MAX_RECORD // 2 or len(recipes) > MAX_RECIPES:
        raise LimitError(
            f"A provenance record takes at most {MAX_RECIPES} recipes and {MAX_RECORD // 2:,} "
            f"bytes of them and their files, but one wheel has {len(recipes):,} and {size:,}.",
            "Join small recipes into one, and ship large files in a wheel of their own.",
        )
    names = [f"the recipe {each.info.name}" for each in recipes]
    return names + [f"{f.path}/{name}".rstrip("/") for f in files for name in f.files or [""]]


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
