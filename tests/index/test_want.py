"""What a page should be, and how it differs: the pure functions, by tables."""

from dataclasses import replace

import pytest
from packaging.version import Version

from wheelmend.index.compare import differences
from wheelmend.index.encodings import read_list, read_page
from wheelmend.index.entry import Entry, is_narrower
from wheelmend.index.goal import (
    Add,
    AsFound,
    Correct,
    Drop,
    FileState,
    Form,
    Goal,
    PageSet,
    PageState,
    Restore,
    Wrote,
    Yank,
)
from wheelmend.index.links import Hosts
from wheelmend.index.name_list import Mention
from wheelmend.index.state import Copy, Snapshot, StoredPage
from wheelmend.site.channel import Location
from wheelmend.site.file_name import file_name
from wheelmend.store.base import Revision

NAME = "demo-1.0-py3-none-any.whl"
KEY, PAGE, TWIN = f"cpu/{NAME}", "cpu/demo/index.html", "cpu/demo/index.v1_html"
OTHER, FOREIGN, LIST = "cu130/demo/index.html", "stable/demo/index.html", "cpu/index.html"
OLD, NEW, NOW = "a" * 64, "b" * 64, "2027-01-01T00:00:00Z"
ORIGIN = ' data-provenance="https://example.org/p" data-upload-time="2020" data-gpg-sig="true"'
YANK = ' data-yanked="bad"'
FIXED = Wrote(NEW, is_new=True)


def link(more="", sha256=NEW, name=NAME):
    fragment = f"#sha256={sha256}" if sha256 else ""
    return f'<a href="../../cpu/{name}{fragment}"{more}>{name}</a><br/>\n'


NEIGHBOUR = link(name="demo-0.9-py3-none-any.whl")


def python(text):
    return f' data-requires-python="{text}"'


def state_of(pages, is_there=True):
    def held(key):
        if key not in pages:
            return {}
        page = (read_list if key == LIST else read_page)(key, pages[key].encode(), "main", Hosts())
        return {"main": StoredPage(page, Revision(key, 1, "etag"))}

    file = Copy(Revision(KEY, 9, "etag", NEW), None, NEW, b"Requires-Python: >=3.8\n")
    held_pages = {key: held(key) for key in (PAGE, TWIN, OTHER, FOREIGN, LIST)}
    copies = {KEY: {"main": file if is_there else Copy()}}
    return Snapshot(("main",), held_pages, copies, Hosts(), time=NOW)


def was(text):
    page = read_page(PAGE, text.encode(), "main", Hosts())
    links = tuple(map(page.written, page.links_to(KEY)))
    return FileState(True, "old", OLD, {PAGE: {"main": PageState(links)}})


def goal_of(links, **more):
    pages = PageSet(
        (PAGE,), (TWIN, OTHER), (FOREIGN,), more.pop("above", ()), more.pop("form", Form())
    )
    return Goal(Location("test", "cpu", KEY), pages, links, **more)


def outcome(pages, goal, is_there=True):
    """The checks that fail, and the new text of each page that their cures change."""
    found = differences(state_of(pages, is_there), [goal])
    cures = [each.cure for each in found if each.cure]
    texts = {
        key: page.render([cure.edit for cure in cures if cure.page.key == key]).decode()
        for key, page in {cure.page.key: cure.page for cure in cures}.items()
    }
    return sorted({each.check for each in found}), texts


# Each row: the goal, the pages, the checks that fail, and the pages that change.
CASES = {
    "a sound link": (goal_of(AsFound()), {PAGE: link(ORIGIN)}, [], {}),
    "every page that links": (
        goal_of(Correct()),
        dict.fromkeys((PAGE, OTHER, FOREIGN), link(sha256=OLD)),
        ["link-hash-wrong"],
        dict.fromkeys((PAGE, OTHER, FOREIGN), link()),
    ),
    "a wrong hash alone keeps the origin": (
        goal_of(Correct()),
        {PAGE: link(ORIGIN, OLD)},
        ["link-hash-wrong"],
        {PAGE: link(ORIGIN)},
    ),
    "new bytes lose the old origin": (
        goal_of(Correct(), wrote=FIXED),
        {PAGE: link(ORIGIN, OLD)},
        ["link-hash-wrong"],
        {PAGE: link(f' data-upload-time="{NOW}"')},
    ),
    "also where no hash tells": (
        goal_of(Correct(), wrote=FIXED, before=was(link(ORIGIN, None))),
        {PAGE: link(ORIGIN, None)},
        ["link-origin-wrong"],
        {PAGE: link(f' data-upload-time="{NOW}"', None)},
    ),
    "an indexer's new time stays": (
        goal_of(Correct(), wrote=FIXED, before=was(link(ORIGIN, OLD))),
        {PAGE: link(' data-upload-time="2026"')},
        [],
        {},
    ),
    "the old bytes get their origin back": (
        goal_of(Restore(was(link(ORIGIN))), wrote=FIXED),
        {PAGE: link(f' data-upload-time="{NOW}"', OLD)},
        ["link-hash-wrong"],
        {PAGE: link(ORIGIN)},
    ),
    "a hash among hashes": (
        goal_of(Correct()),
        {PAGE: NEIGHBOUR + link(sha256=None)},
        ["link-hash-missing"],
        {PAGE: NEIGHBOUR + link()},
    ),
    "a channel's form is not another's": (
        goal_of(Correct(), form=Form(hashes=True)),
        {PAGE: link(), FOREIGN: link(sha256=None)},
        [],
        {},
    ),
    "a narrower python stays": (
        goal_of(AsFound()),
        {PAGE: link(python(">=3.10"))},
        ["link-python-narrower"],
        {},
    ),
    "a wider one is wrong": (
        goal_of(AsFound()),
        {PAGE: link(python(">=3.6"))},
        ["link-python-wrong"],
        {PAGE: link(python(">=3.8"))},
    ),
    "a fix of that field widens it": (
        goal_of(Correct(), wrote=replace(FIXED, python_changed=True)),
        {PAGE: link(python(">=3.10"))},
        ["link-python-wrong"],
        {PAGE: link(python(">=3.8"))},
    ),
    "a yank is copied within the channel": (
        goal_of(AsFound()),
        {PAGE: link(), OTHER: link(YANK), FOREIGN: link()},
        ["link-yank-wrong"],
        {PAGE: link(YANK)},
    ),
    "but not from another": (goal_of(AsFound()), {PAGE: link(), FOREIGN: link(YANK)}, [], {}),
    "and not by a fix": (goal_of(Correct()), {PAGE: link(), OTHER: link(YANK)}, [], {}),
    "a yank is on every link": (
        goal_of(Yank("bad")),
        {PAGE: link(), FOREIGN: link()},
        ["link-yank-wrong"],
        {PAGE: link(YANK), FOREIGN: link(YANK)},
    ),
    "its rollback keeps a later hash": (
        goal_of(Restore(was(link(sha256=OLD)), yanks=True)),
        {PAGE: link(YANK)},
        ["link-yank-wrong"],
        {PAGE: link()},
    ),
    "that of a fix keeps a later yank": (
        goal_of(Restore(was(link())), wrote=FIXED),
        {PAGE: link(YANK, OLD)},
        ["link-hash-wrong"],
        {PAGE: link(YANK)},
    ),
    "a link is copied to the other encoding": (
        goal_of(AsFound()),
        {PAGE: link(YANK), TWIN: NEIGHBOUR, OTHER: NEIGHBOUR},
        ["link-missing"],
        {TWIN: NEIGHBOUR + link(YANK)},
    ),
    "a promotion carries what the source says": (
        goal_of(Add(source=Entry("", "", requires_python="==3.12", upload_time="2020"))),
        {PAGE: NEIGHBOUR},
        ["link-missing"],
        {PAGE: NEIGHBOUR + link(python("==3.12") + ' data-upload-time="2020"')},
    ),
    "a new page would hide its twin": (goal_of(Add()), {TWIN: NEIGHBOUR}, [], {}),
    "a link returns to its place": (
        goal_of(Restore(was(link() + "<hr>\n" + NEIGHBOUR), relists=True), wrote=FIXED),
        {PAGE: "<hr>\n" + NEIGHBOUR},
        ["link-missing"],
        {PAGE: link() + "<hr>\n" + NEIGHBOUR},
    ),
    "a link that a run added goes": (
        goal_of(Restore(was(NEIGHBOUR), relists=True)),
        {PAGE: NEIGHBOUR + link(), FOREIGN: link()},
        ["link-dead"],
        {PAGE: NEIGHBOUR},
    ),
    "a removal that fails lists the file again": (
        goal_of(Drop(), removed=True, before=was(NEIGHBOUR + link(YANK))),
        {PAGE: NEIGHBOUR},
        ["link-missing", "not-removed"],
        {PAGE: NEIGHBOUR + link(YANK)},
    ),
    "one name for two files": (
        goal_of(AsFound()),
        {PAGE: link() + link(sha256=OLD).replace("/cpu/", "/old/")},
        ["link-repeated"],
        {},
    ),
    "a list gains a name in its most common form": (
        goal_of(Correct(), above=(Mention(LIST, "demo", PAGE),)),
        {PAGE: link(), LIST: '<a href="a/">a</a>\n<a href="https://example.org/z">z</a>\n'},
        ["list-wrong"],
        {
            LIST: '<a href="a/">a</a>\n<a href="demo/">demo</a>\n<a href="https://example.org/z">z</a>\n'
        },
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_what_differs_is_cured_in_one_step(case):
    goal, pages, checks, changed = CASES[case]
    assert outcome(pages, goal) == (checks, changed)
    assert outcome(pages | changed, goal)[1] == {}


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        (goal_of(Correct()), (["link-dead", "wheel-missing"], {})),
        (goal_of(Drop(), removed=True), (["link-dead"], {PAGE: NEIGHBOUR})),
    ],
)
def test_only_a_run_that_means_to_drops_a_dead_link(goal, expected):
    assert outcome({PAGE: NEIGHBOUR + link()}, goal, is_there=False) == expected


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        *((each, True) for each in (">=3.10", ">=3.8,<3.12", ">=3.8.1")),
        *((each, False) for each in (">= 3.8.0", ">=3.7", ">=3.7,<3.12", ">=4", "three")),
    ],
)
def test_which_requires_python_is_narrower(stated, expected):
    assert is_narrower(stated, ">=3.8") == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Demo_Pkg-1.0-py3-none-any-cu130.whl", ("demo-pkg", "1.0", "wheel")),
        ("demo-pkg-1.0rc1+cpu.tar.gz", ("demo-pkg", "1.0rc1+cpu", "sdist")),
        ("demo.pkg-1.0.zip", ("demo-pkg", "1.0", "sdist")),
        ("demo_pkg-1.0-variants.json", ("demo-pkg", "1.0", "variants")),
        ("demo_pkg-1.0.tar.gz.asc", ("demo-pkg", "1.0", "signature")),
        *((each, None) for each in ("demo.tar.gz", "demo-1.0.egg", "demo-1.x.zip", "demo-1.whl")),
        pytest.param(f"demo-{'1' * 5000}.tar.gz", None, id="5,000 digits"),
    ],
)
def test_what_a_file_name_tells(name, expected):
    found = file_name(f"cpu/{name}")
    assert (found and (found.project, str(found.version), found.kind)) == expected


@pytest.mark.parametrize(
    "spellings",
    [
        ("1.0", "1", "1.0.0", "01.00", "v1.0", "0%211.0", "1.0%2Bcpu"),
        ("2024.1.5", "2024.01.05"),
        ("1.0rc1", "1.0RC1", "1.0.c1", "1.0_pre_01", "1rc1"),
        ("1.0.dev0", "1.0.dev", "1.0dev0"),
        ("1.0.post2", "1.0.r2", "1.0post2"),
        ("1!2.0", "1%212"),
    ],
)
def test_a_long_page_is_searched_for_every_spelling_of_a_version(spellings):
    names = [f"demo-{each}{end}" for each in spellings for end in ("-py3-none-any.whl", ".tar.gz")]
    others = [f"demo-{each}-py3-none-any.whl" for each in ("11.0", "1.1", "3.0.dev1")]
    text = "".join(link(name=name) for name in (*others, *names))
    page = read_page(PAGE, text.encode(), "main", Hosts())
    found = page.links(Version(spellings[0]))
    assert [each.entry.url.rpartition("/")[2] for each in found] == names
