"""Links are changed one by one, and no other byte of a page moves."""

from html.parser import HTMLParser
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from wheelmend.index.encodings import empty_page, read_page
from wheelmend.index.entry import Entry
from wheelmend.index.links import Hosts
from wheelmend.index.page import Edit, PageError
from wheelmend.site.load import load_site

PAGE = "whl/rocm7.2/torch/index.html"
NAME = "torch-2.0+rocm7.2-py3-none-any.whl"
KEY = f"whl/rocm7.2/{NAME}"
OLD, NEW, META = "a" * 64, "b" * 64, "c" * 64
HOSTS = Hosts.of(load_site(None))


def page_of(text):
    return read_page(PAGE, text.encode("latin-1"), "s3", HOSTS)


def rehashed(link, metadata=META):
    hashes = (f"sha256={metadata}",) if metadata else ()
    return Edit(link, replace(link.entry, hashes={"sha256": NEW}, metadata_hashes=hashes))


def updated(text, metadata=META):
    page = page_of(text)
    [link] = page.links_to(KEY)
    return page.render([rehashed(link, metadata)]).decode("latin-1")


@pytest.mark.parametrize(
    "url",
    [
        "/whl/rocm7.2/torch-2.0%2Brocm7.2-py3-none-any.whl",
        "/whl/rocm7.2/torch-2.0%2brocm7.2-py3-none-any.whl",
        "/whl/rocm7.2/torch-2.0+rocm7.2-py3-none-any.whl",
        "../torch-2.0&#43;rocm7.2-py3-none-any.whl",
        "https://download-r2.pytorch.org/whl/rocm7.2/torch-2.0%2Brocm7.2-py3-none-any.whl",
        "//Download.PyTorch.org:443/whl/rocm7.2/torch-2.0%2Brocm7.2-py3-none-any.whl?x=1",
    ],
)
@pytest.mark.parametrize("tag", ['<a href="{}" {}="{}">', "<A\r\n HREF = '{}' x=\">\" {}='{}'>"])
def test_each_spelling_of_a_link_is_found_and_kept(url, tag):
    def page(sha256, metadata):
        link = tag.format(f"{url}#sha256={sha256}", "data-core-metadata", f"sha256={metadata}")
        return f'\xff<a href="/other.whl#sha256={OLD}">\r\n{link}{OLD}</a><!--TIMESTAMP 1-->'

    assert updated(page(OLD, OLD)) == page(NEW, META)


@pytest.mark.parametrize(
    "url",
    [
        "/whl/rocm7.2/torch-2.0%252Brocm7.2-py3-none-any.whl",
        f"https://elsewhere.example/{KEY}",
        f"../../../../{KEY}",
        f"/whl/rocm7.2/%2e%2e/%2e%2e/%2e%2e/{KEY}",
    ],
)
def test_a_link_that_leads_elsewhere_is_not_taken_for_ours(url):
    [link] = page_of(f'<a href="{url}">').links()
    assert link.key is None or "%2B" in link.key


def test_a_bare_link_gains_its_hashes_where_manage_v2_puts_them():
    bare = f'<a href="/{KEY}" data-upload-time="t">'
    full = (
        f'<a href="/{KEY}#sha256={NEW}" data-dist-info-metadata="sha256={META}" '
        f'data-core-metadata="sha256={META}" data-upload-time="t">'
    )
    assert updated(bare) == full
    assert updated(full, None) == f'<a href="/{KEY}#sha256={NEW}" data-upload-time="t">'


def test_names_and_reasons_stay_text_in_a_new_link():
    name, reason = '"><script>.whl', 'it\'s "<b>" & café'
    entry = Entry(name, f"/whl/{quote(name)}", {"sha256": NEW}, ">=3.9,<4", yanked=reason)
    rendered = empty_page(PAGE, "torch", "s3", HOSTS).render([Edit(None, entry)]).decode("ascii")
    assert "<script>" not in rendered
    assert "<b>" not in rendered
    assert [link.entry for link in page_of(rendered).links()] == [entry]


@pytest.mark.parametrize(
    "item",
    [
        '    <a href="{0}">{1}</a><br/>\n',
        '\t<a class=x href="{0}">{1}</a><br>\r\n',
        '<li>\n  <a\n href="{0}"\n >{1}</a>\n</li>\n',
        '<a href="{0}">{1}</a>',
    ],
)
@pytest.mark.parametrize("version", ["1.0", "2.5", "4.0"])
def test_a_new_link_takes_the_form_and_order_of_the_page_and_leaves_no_trace(item, version):
    def text(*versions):
        names = (f"torch-{each}-py3-none-any.whl" for each in sorted(versions))
        return f"<body>\n{''.join(item.format(f'../{name}', name) for name in names)}</body>"

    name, page = f"torch-{version}-py3-none-any.whl", page_of(text("2.0", "3.0"))
    added = page.render([Edit(None, Entry(name, f"../{name}"), page.links()[0])]).decode()
    assert added == text("2.0", "3.0", version)
    page = page_of(added)
    [link] = page.links_to(f"whl/rocm7.2/{name}")
    assert page.render([Edit(link, None)]).decode() == text("2.0", "3.0")


def test_links_start_at_the_base():
    page = page_of(f'<!-- <base href="/x/"> --><BASE href="/whl/"><a href="rocm7.2/{NAME}">')
    assert [link.key for link in page.links()] == [KEY]


class AsPipReads(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.hrefs = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        if tag == "a":
            self.hrefs.append(dict(attributes)["href"])


PIECES = [
    *(f'<a href="/{KEY}">', "<A HREF=/b.whl>b</A>", "text", "<br/>", "<abbr title='x'>"),
    *('<!-- <a href="/c.whl"> -->', "<!--\n<a href=/d.whl>\n<script>\n-->"),
    *('<script>"<a href=/e.whl><!--"</script>', "<STYLE><a href=/f.whl></STYLE>"),
    '<a href="/g.whl" data-yanked="see <!-- and <a href=/h.whl> <script>">',
]


@given(st.lists(st.sampled_from(PIECES)))
def test_links_are_those_that_pip_sees(pieces):
    text = "".join(pieces)
    assert [link.entry.url for link in page_of(text).links()] == AsPipReads(text).hrefs
    assert len(page_of(text).links_to(KEY)) == pieces.count(PIECES[0])


FRAGMENTS = ["<a ", "href=", '"', "'", ">", "</a>", "\n", f"/{KEY}", "#sha256=", "//[", "%", "\xff"]


@given(st.lists(st.sampled_from([*FRAGMENTS, " data-core-metadata=", f'<a href="/{KEY}">'])))
def test_any_page_can_be_read_and_edited(fragments):
    page = page_of("".join(fragments))
    assert page.render([]) == page.data
    links = page.links_to(KEY)
    assert page.render(map(rehashed, links)).count(NEW.encode()) == len(links)


@pytest.mark.parametrize("attribute", ["href", "href=/a.whl data-core-metadata"])
def test_a_link_that_cannot_be_unescaped_is_left_alone(attribute):
    page = page_of(f'<a {attribute}=&#{"1" * 5000};><a href="/{KEY}">')
    assert ([link.key for link in page.links()], page.render([])) == ([KEY], page.data)


@pytest.mark.parametrize("data", [b"\x1f\x8b\x08\0\0", "<a>".encode("utf-16"), b'{"releases": {}}'])
def test_a_page_in_another_form_is_refused(data):
    with pytest.raises(PageError, match=PAGE):
        read_page(PAGE, data, "s3", HOSTS)
