"""A file comes to pages that link to other hosts. It takes the place of a link to its bytes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from wheelmend.index import page_sets
from wheelmend.index.entry import Entry
from wheelmend.index.goal import Add, Drop, FileState, Form, PageSet
from wheelmend.index.read import Reader
from wheelmend.index.state import Linked
from wheelmend.site.channel import Location
from wheelmend.transaction.changes import Change
from wheelmend.transaction.records import Staged
from wheelmend.wheel.status import Status


def _links_to_its_bytes(reader: Reader, copy: Change, sha256: Callable[[], str | None]) -> Linked:
    pages = reader.pages(copy.pages.own if copy.pages else ())
    theirs = ((page, link) for page in pages for link in page.namesakes_elsewhere(copy.location))
    return [(page, k) for page, k in theirs if k.entry.sha256 and k.entry.sha256 == sha256()]


def in_place_of_links(reader: Reader, copy: Change, sha256: Callable[[], str]) -> list[Change]:
    """The copy, with any yank of those links; and then the changes that take them away."""
    at, links = copy.location, _links_to_its_bytes(reader, copy, sha256)
    if not (links and isinstance(copy.links, Add)):
        return [copy]
    told, by_key = copy.links.source or Entry("", ""), defaultdict[str, list[str]](list)
    for page, link in links:
        by_key[link.file_key or ""].append(page.key)
        if told.yanked is None and link.entry.yanked is not None:
            reader.site.reporter.warn(f"{link.file_key} is yanked, so {at.key} will be too.")
            told = replace(told, yanked=link.entry.yanked)
    form, notes = Form.of(reader.site.channel(at.channel)), ("unlist it, for the copy",)

    def unlisting(there: Location, keys: list[str]) -> Change:
        pages = page_sets.pages_for(reader, there, PageSet(tuple(dict.fromkeys(keys)), form=form))
        before = FileState(True, sha256=sha256())
        return Change(there, Status.WOULD_FIX, before, None, Drop(), pages, notes)

    unlistings = (unlisting(replace(at, key=key), keys) for key, keys in by_key.items())
    return [replace(copy, links=replace(copy.links, source=told)), *unlistings]


def news_for_copies(reader: Reader, staged: Sequence[Staged]) -> Iterator[str]:
    """Since the plan, such a link may have come, or been yanked."""
    planned = {change.key for change, _ in staged}
    for copy, receipt in staged:
        if not (receipt and isinstance(copy.links, Add)) or copy.before.exists:
            continue
        if not reader.links_in_place_of(copy.location):
            continue
        is_yanked = copy.links.source and copy.links.source.yanked is not None
        for page, link in _links_to_its_bytes(reader, copy, lambda: receipt.sha256):  # noqa: B023
            if link.file_key not in planned:
                yield f"{page.key} has come to link to {link.file_key}"
            elif link.entry.yanked is not None and not is_yanked:
                yield f"{link.file_key} was yanked"


def warn_of_higher_links(reader: Reader, changes: Iterable[Change]) -> None:
    """Installers take the highest version, whoever has published it."""
    added = (c.location for c in changes if isinstance(c.links, Add) and c.pages)
    by_version = sorted((at for at in added if not at.is_elsewhere), key=lambda at: at.file.version)
    for at in {(each.variant, each.file.project): each for each in by_version}.values():
        linked = reader.elsewhere(reader.site.channel(at.channel), at.variant, at.file.project)
        if higher := [each for each in linked if each.file.version > at.file.version]:
            reader.site.reporter.warn(
                f"The page of {at.file.project} also links to {higher[-1].key}, which installers "
                f"may prefer to {at.filename}. `wheelmend withdraw --remove` takes such links away."
            )
