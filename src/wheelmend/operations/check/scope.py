"""Which part of a channel is checked."""

import posixpath
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from wheelmend.index.selection import ALL_VARIANTS, Selection, Selections
from wheelmend.site.channel import Channel, Location
from wheelmend.site.file_name import project_of
from wheelmend.site.site import Site
from wheelmend.wheel.variant import variant_as_typed


def _filename(selection: Selection) -> str:
    return posixpath.basename(unquote(urlsplit(selection.wheel).path))


def _variants(selection: Selection) -> set[str]:
    typed = {each for word in selection.variants for each in (word.lower(), variant_as_typed(word))}
    return set() if ALL_VARIANTS in typed else typed


@dataclass(frozen=True)
class Scope:
    """What `check` looks at. An empty project or version in a selection stands for all."""

    site: Site
    channel: Channel
    selections: Selections
    generates: bool = False
    """Whether it is for `index`, which lists every file and takes every page over."""

    @property
    def projects(self) -> set[str] | None:
        """The selected projects. None means all."""
        named = {project_of(_filename(s)) if s.wheel else s.package for s in self.selections}
        return None if "" in named else named

    @property
    def named_variants(self) -> list[str]:
        """The variants that the selections name, in lower case."""
        return sorted(
            {variant_as_typed(w) for s in self.selections if _variants(s) for w in s.variants}
        )

    @property
    def versions(self) -> list[str]:
        return [each.version for each in self.selections if each.version]

    @property
    def has_all_variants(self) -> bool:
        return not self.named_variants

    def has_variant(self, variant: str) -> bool:
        return any(variant.lower() in (_variants(s) or [variant.lower()]) for s in self.selections)

    def selecting(self, at: Location, variant: str) -> list[Selection]:
        """The selections that have this file. One with Pythons or platforms has only wheels."""

        def has(each: Selection) -> bool:
            if each.wheel:
                return _filename(each).lower() == at.filename.lower()
            if not at.is_wheel and (each.pythons or each.platforms):
                return False
            is_project = each.package in ("", at.file.project)
            return is_project and (not each.version or each.has_version(at.file.version))

        return [
            each
            for each in self.selections
            if has(each) and variant.lower() in (_variants(each) or [variant.lower()])
            if each.has_python(at) and each.has_platform(at) and not each.leaves_out(at)
        ]

    @property
    def has_whole_releases(self) -> bool:
        """Whether a wheel that is not selected is one that was not published."""
        return not any(each.wheel or each.excludes for each in self.selections)
