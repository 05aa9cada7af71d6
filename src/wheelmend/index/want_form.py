"""Which form a page should have: wheelmend's own, or that of the program which wrote it.

`index` takes a page over, and its rollback hands it back. Either way its entries stay.
"""

import re
from collections import defaultdict
from itertools import zip_longest
from urllib.parse import urljoin

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from wheelmend.index.encodings import read_list, read_page
from wheelmend.index.entry import Entry
from wheelmend.index.generated import empty_html, is_generated, json_list, json_page
from wheelmend.index.goal import Blank, Goal, Restore
from wheelmend.index.json_page import JsonPage
from wheelmend.index.name_list import NameList
from wheelmend.index.page import Edit, Link, Page

LIKE_A_FILE = re.compile(r"\.(?!html?$)\w+$")


def as_generated(goal: Goal, page: Page) -> Page:
    """A generated page with no entries, to stand in this one's place."""
    project = "" if page.key in goal.pages.flat else goal.location.file.project
    if isinstance(page, NameList):
        data = json_list([]) if isinstance(page, JsonPage) else empty_html("Simple index")
    elif isinstance(page, JsonPage):
        data = json_page(project, [])
    else:
        data = empty_html(f"Links for {project}" if project else "Links", page.base)
    return reread(page, data)


def reread(page: Page, data: bytes) -> Page:
    """These bytes in the page's place, whichever form they have."""
    read = read_list if isinstance(page, NameList) else read_page
    return read(page.key, data, page.store, page.hosts)


def new_form(goal: Goal, page: Page) -> Blank | None:
    """The page to put its entries on, or NO_PAGE if it is to go. None if it keeps its form."""
    if goal.takes_over(page.key) and not page.is_generated:
        return Blank(as_generated(goal, page).data, {"ContentType": page.content_type})
    if not (isinstance(goal.links, Restore) and goal.links.state.has_faults):
        return None
    whole = goal.links.state.on(page.key, page.store).whole
    return None if whole and whole.data and is_generated(whole.data) == page.is_generated else whole


def is_kept(page: Page, link: Link) -> bool:
    """Whether it is to a file or, on a list, to a page. Any other link is only decoration."""
    if isinstance(page, NameList):
        return bool(link.key and link.entry.filename)
    return bool(LIKE_A_FILE.search(link.entry.filename))


def in_form_of(model: bytes, page: Page) -> bytes:
    """The model, with the fewest edits that give it the page's entries."""
    old, is_list = reread(page, model), isinstance(page, NameList)

    def by_name(each: Page) -> dict[str, list[Link]]:
        found = defaultdict[str, list[Link]](list)
        for link in sorted(each.each_link(), key=lambda link: link.entry.url):
            name = link.entry.filename
            found[canonicalize_name(name) if is_list else name] += [link] * is_kept(each, link)
        return found

    had, wanted, edits = by_name(old), by_name(page), list[Edit]()
    for name in sorted(had.keys() | wanted.keys()):
        if isinstance(old, NameList) and wanted[name]:
            edits += (
                [] if had[name] else [Edit(None, *old.entry_for(wanted[name][0].entry.filename))]
            )
            continue
        for link, now in zip_longest(had[name], wanted[name]):
            if not (link and now and link.entry == now.entry):
                like = None if link else old.any_wheel_link
                edits.append(Edit(link, now.entry if now else None, like))
    return old.render(edits) if edits else model


def begun_from(twin: Page, empty: Page) -> Page:
    """A server may prefer the new page to its twin, so it starts with all that the twin lists."""

    def without_base(link: Link) -> Entry:
        if not twin.base:
            return link.entry
        on_site = link.key and twin.hosts.first_url(twin.key, link.key, from_root=False)
        return replace(link.entry, url=on_site or urljoin(twin.base, link.entry.url))

    if (place := (empty.store, empty.key)) not in twin.derived:
        links = (each for each in twin.each_link() if is_kept(twin, each))
        data = empty.render(Edit(None, without_base(each)) for each in links)
        twin.derived[place] = empty.with_data(data)
    return twin.derived[place]
