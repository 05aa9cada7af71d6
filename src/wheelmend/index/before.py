"""Notes what pages say of a run's files before it changes them, for its rollback."""

from collections.abc import Sequence
from itertools import product

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from wheelmend.errors import StoreError
from wheelmend.index.goal import NO_PAGE, Blank, FileState, Goal, PageState
from wheelmend.index.name_list import NameList
from wheelmend.index.page import Edit, Link, Page
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.state import Pages, StoredPage, twins_of
from wheelmend.index.want_form import new_form
from wheelmend.threads import in_parallel


def states_before(reader: StoreReader, goals: Sequence[Goal]) -> dict[str, FileState]:
    """By key: each goal's `before`, with its pages. One with faults has only those it names."""
    try:
        pages = reader.pages_of(goals, reader.stores, anew=False)
    except StoreError:  # A mirror's page must not hold up a fix. A rollback gives it the primary's.
        if any(each.before.has_faults for each in goals):
            raise
        pages = reader.pages_of(goals, reader.stores[:1], anew=False)
    relisting = [each for each in goals if each.relists or each.before.has_faults]
    keys = {goal.location.key for goal in relisting}
    names = {(m.page, canonicalize_name(m.name)) for goal in relisting for m in goal.pages.above}
    may_empty = {key for goal in relisting for key in (*goal.pages.keys, *goal.pages.lists)}

    def has_others(page: Page) -> bool:
        if isinstance(page, NameList):
            return any((page.key, name) not in names for name in page.named)
        return any(link.file_key not in keys for link in page.each_link())

    def blank(held: StoredPage) -> Blank | None:
        (page, revision), store = held, held.page.store
        if has_others(page):
            return None
        revision = reader.store(store).with_access_and_tags(revision, reader.site.reporter)
        return Blank(page.render(Edit(link, None) for link in page.each_link()), revision.traits)

    emptiable = [held for key in may_empty for held in pages.get(key, {}).values()]
    blanks = dict(in_parallel(lambda held: (held.page, blank(held)), emptiable))

    wholes = _pages_that_change_form(reader, goals, pages)

    def state_on(goal: Goal, key: str, store: str) -> PageState:
        whole = wholes.get((goal.location.key, key, store))
        if not (held := pages[key].get(store)):
            return PageState(whole=whole)
        page = held.page
        return PageState(tuple(map(page.written, _links(goal, page))), blanks.get(page), whole)

    def before(goal: Goal) -> FileState:
        old = goal.before
        stores_by_page = dict.fromkeys(goal.pages.keys, reader.stores)
        if old.has_faults:
            stores_by_page = {key: tuple(stores) for key, stores in old.pages.items()}
        stores_by_page |= dict.fromkeys(goal.pages.lists, reader.stores)
        states = {
            key: {store: state_on(goal, key, store) for store in stores}
            for key, stores in stores_by_page.items()
            if key in pages
        }
        if not old.has_faults:
            states = {key: _without_repeats(each) for key, each in states.items()}
        return replace(old, pages=states)

    return {goal.location.key: before(goal) for goal in goals}


def _pages_that_change_form(
    reader: StoreReader, goals: Sequence[Goal], pages: Pages
) -> dict[tuple[str, str, str], Blank]:
    """By file, page and store. A page's bytes are kept once, with the first of its files."""
    wholes, kept = dict[tuple[str, str, str], Blank](), set[tuple[str, str]]()
    for goal in (each for each in goals if each.before.has_faults):
        for key, store in product((*goal.before.pages, *goal.pages.lists), reader.stores):
            if (key, store) in kept or key not in pages:
                continue
            if (held := pages[key].get(store)) and new_form(goal, held.page):
                wholes[goal.location.key, key, store] = Blank(held.page.data, held.revision.traits)
                kept.add((key, store))
            below = (each.below for each in goal.pages.above if each.page == key)
            was_lacking = any(map(pages.get, (*twins_of(key, goal.pages.keys), *below)))
            if goal.takes_over(key) and was_lacking and not held:
                wholes[goal.location.key, key, store] = NO_PAGE
    return wholes


def _links(goal: Goal, page: Page) -> list[Link]:
    if not isinstance(page, NameList):
        return page.links_to(goal.location.key)
    names = (each.name for each in goal.pages.above if each.page == page.key)
    return [link for name in dict.fromkeys(names) for link in page.links_named(name)]


def _without_repeats(by_store: dict[str, PageState]) -> dict[str, PageState]:
    (primary, first), *mirrors = by_store.items()
    return {primary: first} | {s: each for s, each in mirrors if each != first or each.blank}
