"""Recipes: loading them from TOML."""

import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from wheelmend.disk import user_path
from wheelmend.errors import RecipeError
from wheelmend.fixes.base import Attachment, Fix
from wheelmend.fixes.kinds import KINDS, fix_class
from wheelmend.fixes.tables import TableReader, key_of
from wheelmend.spelling import suggest, words
from wheelmend.wheel.limits import MAX_MEMBER_IN_MEMORY, MIB
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import variant_as_typed

DEFAULT_RECIPE = "rocm-bare-names"
FORMAT = 1
MAX_RECIPE = MIB
_BUILTIN = Path(__file__).with_name("builtin")


@dataclass(frozen=True)
class AppliesTo:
    """Which wheels the recipe is for; it leaves all others alone."""

    package: str = "*"
    """Project names, apart by commas; `*` matches any text."""
    version: str = ""
    """A version specifier, such as `==2.1.0` or `>=2.13,<2.14`."""
    variant: str = "*"
    """Index folders, apart by commas, such as `cu130` or `rocm*`; `none` is the top level."""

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

        exact = "==" if specifier[0].isdigit() else ""
        return SpecifierSet(exact + specifier).contains(version, prereleases=True)

    def without_label(self) -> str:
        return re.sub(r"\+[\w.]+", "", unquote(self.version))

    def excludes(self, name: WheelName, variant: str) -> str | None:
        if not _any_matches(name.project, canonicalize_name(self.package)):
            return f"the recipe is for the package {self.package}"
        if not self._allows(name.version):
            return f"the recipe is for version {self.version}"
        if not _any_matches(variant, " ".join(map(variant_as_typed, words([self.variant])))):
            return f"the recipe is for the variant {self.variant}"
        return None


def _any_matches(word: str, patterns: str) -> bool:
    return any(fnmatchcase(word, each) for each in words([patterns]) or ["*"])


@dataclass(frozen=True)
class RecipeInfo:
    """The keys of a recipe other than its fixes."""

    name: str
    """What reports call the recipe."""
    summary: str = ""
    """One line on what it cures."""
    format: int = FORMAT
    """The version of the recipe format."""
    upstream: str | None = None
    """The pull request that fixes the build itself, as `owner/repo#123`."""
    applies_to: AppliesTo = AppliesTo()
    """Which wheels the recipe is for."""
    smoke: tuple[str, ...] = ()
    """Libraries that `--smoke` loads from the fixed wheel."""
    waive: tuple[str, ...] = ()
    """Findings that `audit --recipe` accepts, each as `CHECK` or `CHECK:GLOB`."""

    def __post_init__(self) -> None:
        if self.format != FORMAT:
            raise ValueError(f'"format" is {self.format}, but this wheelmend reads {FORMAT}')
        if self.upstream and not re.fullmatch(r"[\w.-]+/[\w.-]+#\d+", self.upstream):
            raise ValueError(f'"upstream" is {self.upstream!r}, not owner/repo#number')


@dataclass(frozen=True)
class Recipe:
    info: RecipeInfo
    fixes: tuple[Fix, ...]
    text: str
    attachments: tuple[Attachment, ...]


def builtin_names() -> list[str]:
    return sorted(path.stem for path in _BUILTIN.glob("*.toml"))


def load_recipe(name_or_path: str) -> Recipe:
    wanted = name_or_path.strip()
    path = user_path(wanted)
    if wanted.lower() in builtin_names():
        path = _BUILTIN / f"{wanted.lower()}.toml"
    elif not path.is_file():
        raise RecipeError(
            f"The recipe {wanted!r} is neither built in nor a file.",
            f"{suggest(wanted, builtin_names())} Or give the path of a TOML file.",
        )
    try:
        text = _read(path, MAX_RECIPE, wanted).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise RecipeError(f"{wanted} is not UTF-8 text.", "Save it as UTF-8.") from None
    return parse_recipe(
        text, wanted, lambda relative: _read(path.parent / relative, MAX_MEMBER_IN_MEMORY, wanted)
    )


def _read(path: Path, limit: int, origin: str) -> bytes:
    if not path.is_file():
        raise RecipeError(
            f"{origin}: there is no file {path}.", "Paths start at the recipe's own folder."
        )
    if path.stat().st_size > limit:
        raise RecipeError(
            f"{origin}: {path} is past the limit of {limit // MIB} MiB.",
            "Check that this is the file you meant.",
        )
    return path.read_bytes()


def parse_recipe(text: str, origin: str, read_file: Callable[[str], bytes]) -> Recipe:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise RecipeError(f"{origin} is not valid TOML: {error}.", "Correct that line.") from None
    attachments: list[Attachment] = []

    def attach(path: str) -> Attachment:
        attachments.append(Attachment(path, read_file(path)))
        return attachments[-1]

    reader = TableReader(attach)
    tables = document.pop("fix", [])
    if not isinstance(tables, list) or not (tables or "waive" in document):
        raise RecipeError(f"{origin} has no [[fix]] table.", "Add one, with two pairs of brackets.")
    info = reader.build(RecipeInfo, document, origin)
    fixes = tuple(
        _parse_fix(reader, table, f"{origin}, fix {number}")
        for number, table in enumerate(tables, 1)
    )
    return Recipe(info, fixes, text, tuple(attachments))


def _parse_fix(reader: TableReader, table: object, where: str) -> Fix:
    if not isinstance(table, dict) or "kind" not in table:
        raise RecipeError(f'{where}: the key "kind" is missing.', suggest("", KINDS))
    kind = str(table.pop("kind"))
    if kind not in KINDS:
        raise RecipeError(f'{where}: unknown "kind" {kind!r}.', suggest(kind, KINDS))
    if misplaced := sorted(table.keys() & set(map(key_of, fields(RecipeInfo)))):
        raise RecipeError(
            f'{where} ({kind}): unknown key "{misplaced[0]}".', "Move it above the first [[fix]]."
        )
    return reader.build(fix_class(kind), table, f"{where} ({kind})")
