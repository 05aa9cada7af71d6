"""Recipes: loading them from TOML."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from msgspec import structs
from packaging.utils import canonicalize_name

from wheelmend.decoding import FromText, Table, Texts, decode_table, parse_toml, read_toml_file
from wheelmend.disk import user_path
from wheelmend.errors import RecipeError
from wheelmend.fixes.attachment import Attachment, read_attachment
from wheelmend.fixes.base import Fix
from wheelmend.fixes.kinds import KINDS, fix_class
from wheelmend.spelling import suggest, words
from wheelmend.wheel.limits import MIB
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import variant_as_typed

FORMAT = 1
MAX_RECIPE = MIB
_MANUAL = "docs/recipes.md"
_BUILTIN = Path(__file__).with_name("builtin")


class AppliesTo(Table):
    """Which wheels the recipe is for; it leaves all others alone."""

    package: str = "*"
    """Project names, apart by commas; `*` matches any text."""
    version: str = ""
    """A version specifier, such as `==2.1.0` or `>=2.13,<2.14`."""
    variant: str = "*"
    """Index folders, apart by commas, such as `cu130` or `rocm*`; `none` is the top level."""
    platform: str = "*"
    """Platform tags, apart by commas, such as `win_amd64` or `manylinux*_aarch64`."""
    label: str = "*"
    """Variant labels in the file name, apart by commas; `none` is a wheel without one."""

    def __post_init__(self) -> None:
        try:
            self._allows("0")
        except ValueError:
            raise ValueError(
                f'"version" is {self.version!r}, not a specifier such as "==2.1.0"'
            ) from None

    def _allows(self, version: str) -> bool:
        specifier = unquote(self.version).strip()
        if specifier in ("", "*"):
            return True
        from packaging.specifiers import SpecifierSet

        exact = "==" if re.match(r"[vV]?\d", specifier) else ""
        return SpecifierSet(exact + specifier).contains(version, prereleases=True)

    def without_label(self) -> str:
        """The version specifier, less any local label such as `+cu130`."""
        return re.sub(r"\+[\w.]+", "", unquote(self.version))

    def excludes(self, name: WheelName, variant: str) -> str | None:
        """Why the recipe is not for this wheel, or None if it is."""
        if not _any_matches(name.project, canonicalize_name(self.package)):
            return f"the recipe is for the package {self.package}"
        if not self._allows(name.version):
            return f"the recipe is for version {self.version}"
        if not _any_matches(variant, " ".join(map(variant_as_typed, words([self.variant])))):
            return f"the recipe is for the variant {self.variant}"
        if not any(
            _any_matches(tag, self.platform) for tag in (name.platform, *name.platform.split("."))
        ):
            return f"the recipe is for the platform {self.platform}"
        if not _any_matches(name.label or "none", self.label):
            return f"the recipe is for the variant label {self.label}"
        return None


def _any_matches(word: str, patterns: str) -> bool:
    return any(fnmatchcase(word.lower(), each) for each in words([patterns.lower()]) or ["*"])


class RecipeInfo(Table):
    """The keys of a recipe other than its fixes."""

    name: str
    """What reports call the recipe."""
    summary: str = ""
    """One line on what it cures."""
    format: int = FORMAT
    """The version of the recipe format."""
    upstream: str | None = None
    """The pull request that fixes the build itself, as `owner/repo#123` or by its address."""
    applies_to: AppliesTo = AppliesTo()
    """Which wheels the recipe is for."""
    smoke: Texts = Texts()
    """Libraries that `--smoke` loads from the fixed wheel."""
    waive: Texts = Texts()
    """Findings that `audit --recipe` accepts, each as `CHECK` or `CHECK:GLOB`."""
    required: bool = False
    """Whether it is an error if a fix, or a part of one, does not apply to one of its wheels."""

    def __post_init__(self) -> None:
        if self.format != FORMAT:
            raise ValueError(f'"format" is {self.format}, but this wheelmend reads {FORMAT}')
        if link := re.match(
            r"\s*https://github\.com/([^/]+/[^/]+)/pull/(\d+)", self.upstream or ""
        ):
            structs.force_setattr(self, "upstream", f"{link[1]}#{link[2]}")
        if self.upstream and not re.fullmatch(r"[\w.-]+/[\w.-]+#\d+", self.upstream):
            raise ValueError(f'"upstream" is {self.upstream!r}, not owner/repo#number')


@dataclass(frozen=True)
class Recipe:
    """A recipe as it was read, with its text and the files that it brings along."""

    info: RecipeInfo
    fixes: tuple[Fix, ...]
    text: str
    attachments: tuple[Attachment, ...]
    is_strict: bool = False
    """Whether the command requires all of it, whatever its own keys say."""

    def strictly(self) -> "Recipe":
        """The same recipe, as `--strict` has it."""
        return replace(self, is_strict=True)

    def requires(self, fix: Fix) -> bool:
        """Whether this fix of the recipe must apply in full."""
        return self.is_strict or (self.info.required if fix.required is None else fix.required)

    def may_have_made(self, name: WheelName, variant: str) -> bool:
        """A recipe that renames may give a wheel a name that its own `applies-to` leaves out."""
        parts = {part for fix in self.fixes for part in fix.relabelled_parts(name)}
        scope = self.info.applies_to
        if "public" in parts:
            scope = structs.replace(scope, version="")
        if "local" in parts:
            scope = structs.replace(scope, variant="*", version=scope.without_label())
        if "platform" in parts:
            scope = structs.replace(scope, platform="*")
        return bool(parts) and not scope.excludes(name, variant)

    def for_any_version(self) -> "Recipe":
        """The same recipe, without the limit that `applies-to` sets on the version."""
        scope = structs.replace(self.info.applies_to, version="")
        return replace(self, info=structs.replace(self.info, applies_to=scope))


def builtin_names() -> list[str]:
    """The recipes that ship with wheelmend."""
    return sorted(path.stem for path in _BUILTIN.glob("*.toml"))


def load_recipe(name_or_path: str) -> Recipe:
    """Reads a built-in recipe or a recipe file. Raises UsageError if it is wrong."""
    wanted = name_or_path.strip()
    path = user_path(wanted)
    if wanted.lower() in builtin_names():
        path = _BUILTIN / f"{wanted.lower()}.toml"
    elif not path.is_file():
        raise RecipeError(
            f"The recipe {wanted!r} is neither built in nor a file.",
            f"{suggest(wanted, builtin_names())} Or give the path of a TOML file.",
        )
    text = read_toml_file(path, wanted, MAX_RECIPE)
    return parse_recipe(text, wanted, lambda name: read_attachment(path.parent / name, wanted))


def parse_recipe(text: str, origin: str, read_file: Callable[[str], bytes]) -> Recipe:
    """Builds a recipe from its text. `read_file` gives the bytes of a file that it names."""
    document = parse_toml(text, origin)
    attachments: list[Attachment] = []

    def attach(typed: str) -> Attachment:
        path = typed.strip().replace("\\", "/")
        attachments.append(Attachment(path, read_file(path)))
        return attachments[-1]

    tables = document.pop("fix", [])
    if not isinstance(tables, list) or not (tables or "waive" in document):
        raise RecipeError(f"{origin} has no [[fix]] table.", "Add one, with two pairs of brackets.")
    info = decode_table(RecipeInfo, document, origin, _MANUAL)
    fixes = tuple(
        _parse_fix(table, f"{origin}, fix {number}", {Attachment: attach})
        for number, table in enumerate(tables, 1)
    )
    return Recipe(info, fixes, text, tuple(attachments))


def _parse_fix(table: object, where: str, from_text: FromText) -> Fix:
    if not isinstance(table, dict) or "kind" not in table:
        raise RecipeError(f'{where}: the key "kind" is missing.', suggest("", KINDS))
    kind = str(table.pop("kind"))
    if kind not in KINDS:
        raise RecipeError(f'{where}: unknown "kind" {kind!r}.', suggest(kind, KINDS))
    if misplaced := sorted(table.keys() & set(RecipeInfo.__struct_encode_fields__) - {"required"}):
        raise RecipeError(
            f'{where} ({kind}): unknown key "{misplaced[0]}".', "Move it above the first [[fix]]."
        )
    return decode_table(fix_class(kind), table, f"{where} ({kind})", _MANUAL, from_text)
