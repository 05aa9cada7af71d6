"""Says which flags would select the wheels of a recipe that met none of its own."""

import re
import shlex
from collections.abc import Sequence
from urllib.parse import unquote

from wheelmend.errors import FixError
from wheelmend.fixes.recipe import AppliesTo, Recipe
from wheelmend.index.selection import ALL_VARIANTS
from wheelmend.progress import Reporter
from wheelmend.site.channel import Location
from wheelmend.spelling import words
from wheelmend.wheel.status import Status


def warn_of_idle_recipes(
    reporter: Reporter, recipes: Sequence[Recipe], wheels: Sequence[tuple[Location, Status | None]]
) -> None:
    """Warns of each recipe that applies to none of the selected wheels, or if strict refuses it.

    A status of None is not known yet.
    """
    fixed = [each for each, status in wheels if status != Status.NOT_APPLICABLE]
    for recipe in recipes if wheels else ():
        scope = recipe.info.applies_to
        if not all(scope.excludes(each.name, each.variant) for each, _ in wheels):
            continue
        if any(recipe.may_have_made(each.name, each.variant) for each in fixed):
            continue
        cause = f"The recipe {recipe.info.name} applies to none of the selected wheels."
        remedy = f"Select its wheels with {_flags_for(scope)}."
        if recipe.is_strict:
            raise FixError(cause, f"{remedy} Or widen its applies-to, or leave the recipe out.")
        reporter.warn(f"{cause} {remedy}")


def _flags_for(scope: AppliesTo) -> str:
    flags: list[str] = []
    free: list[str] = []
    packages, variants, platforms = (
        [] if "*" in words([text]) else words([text])
        for text in (scope.package, scope.variant, scope.platform)
    )
    if any(map(_is_glob, packages)):
        free.append(f"a --package that matches {scope.package}")
    elif packages:
        flags += ["--package", *packages]
    version = unquote(scope.version).strip()
    if exact := re.fullmatch(r"(?:==\s*)?[vV]?(\d[\w.+!]*)", version):
        flags += ["--version", exact[1]]
    elif version not in ("", "*"):
        free.append(f"a --version that is {version}")
    if variants:
        flags += ["--variant", *([ALL_VARIANTS] if any(map(_is_glob, variants)) else variants)]
    elif platforms:
        flags += ["--variant", ALL_VARIANTS]
    if platforms:
        flags += ["--platform", *platforms]
    return " and ".join([f"`{shlex.join(flags)}`"] * bool(flags) + free)


def _is_glob(word: str) -> bool:
    return bool(re.search(r"[*?\[]", word))
