"""Works out, before anything is staged, whether users would get what a plan changes."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from wheelmend.errors import StoreError, UsageError
from wheelmend.index.catalog import Catalog, StoreCatalog
from wheelmend.index.entry import Entry
from wheelmend.index.page import Page, PageError
from wheelmend.installers.choice import miss_of
from wheelmend.site.channel import Channel, Location
from wheelmend.threads import in_parallel
from wheelmend.transaction.changes import Change


def require_reach(catalog: Catalog, changes: Sequence[Change]) -> None:
    """Raises UsageError if a change that must reach users would reach no one. Else it may warn."""
    site, meant = catalog.site, [each for each in changes if each.reach and each.pages]
    as_good = {change.location.filename for change in meant}
    by_page: dict[str, list[Change]] = {}
    for change in meant:
        for key in change.pages.own if change.pages else ():
            by_page.setdefault(key, []).append(change)
    for page in catalog.pages(list(by_page)):
        planned = [_entry_after(page, change) for change in by_page[page.key]]
        for change, entry in zip(by_page[page.key], planned, strict=True):
            listed = [link.entry for link in page.links(change.location.name.parsed_version)]
            if not (miss := miss_of(entry, [*planned, *listed], as_good)):
                continue
            cause = f"On {page.key}, {miss.problem}"
            if miss.is_total and change.reach == "required":
                raise UsageError(f"{cause}, so this change would reach no one.", miss.remedy)
            site.reporter.warn(f"{cause}. {miss.remedy}")
    for change in meant:
        if change.reach == "required" and not (change.owns_links or site.file.indexer):
            pages = catalog.pages(list(change.pages.keys)) if change.pages else []
            if not any(page.links_to(change.key) for page in pages):
                raise UsageError(
                    f"No page lists {change.key}, so this change would reach no one.",
                    "List it first, with the site's generator or with `wheelmend check --fix`; "
                    'or correct "pages" in the site file.',
                )


def _entry_after(page: Page, change: Change) -> Entry:
    """Its requires-python is left out, since the change may be what corrects it."""
    for link in page.links_to(change.key):
        return replace(link.entry, requires_python=None)
    source = change.made_from
    is_reissue = source and source.name.parsed_version == change.location.name.parsed_version
    originals = page.links_to(source.key) if source and is_reissue else []
    return Entry(
        change.location.filename, "", yanked=originals[0].entry.yanked if originals else None
    )


def warn_of_other_copies(catalog: Catalog, changes: Sequence[Change], *, everywhere: bool) -> None:
    """Warns of copies on other channels that these changes leave as they are.

    Without `everywhere`, it looks only at the channels before and after this one in a promotion.
    """
    site = catalog.site

    in_store = isinstance(catalog, StoreCatalog)
    overwritten = {each.key for each in changes if in_store and each.replaces}

    def look(location: Location, other: Channel) -> None:
        comes_before = other.promotes_to == location.channel
        comes_after = site.channel(location.channel).promotes_to == other.name
        if not (everywhere or comes_before or comes_after):
            return
        if not (key := _namesake(catalog, location, other)):
            return
        if location.key in overwritten and site.primary.is_alias(key, location.key):
            raise UsageError(
                f"The {other.name} channel reaches {location.key} through a symbolic link, as "
                f"{key}, so its pages would keep the old hash.",
                "Reissue the wheel with --build-tag, or have those pages link to the file itself.",
            )
        if comes_after:
            problem = "was already promoted, and stays as it is"
        elif comes_before:
            problem = "stays as it is, and promoting it again would put the old wheel back"
        else:
            problem = "is a copy on another channel, and stays as it is"
        site.reporter.warn(f"{key} {problem}. Fix it too with --channel {other.name}.")

    fixed = [each.made_from or each.location for each in changes if each.writes_primary]
    wanted = [
        (at, other) for at in fixed for other in site.channels.values() if other.name != at.channel
    ]
    in_parallel(lambda each: look(*each), wanted)


def _namesake(catalog: Catalog, location: Location, other: Channel) -> str | None:
    name, variant = location.name, location.variant
    with suppress(StoreError, PageError):  # A role for one channel need not see the others.
        if (folder := other.folder_for(variant, name)) is not None:
            copies = [Location(other.name, variant, folder + location.filename)]
        else:
            copies = catalog.wheels(other, variant, name.project, name.parsed_version)
        for copy in copies:
            if copy.name == name and copy.key != location.key and catalog.lookup(copy):
                return copy.key
    return None
