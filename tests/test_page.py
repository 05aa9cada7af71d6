"""Links are changed one by one, and no other byte of a page moves."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wheelmend.index.page import Page

PAGE = "whl/rocm7.2/torch/index.html"
KEY = "whl/rocm7.2/torch-2.0+rocm7.2-py3-none-any.whl"
OLD, NEW, META = "a" * 64, "b" * 64, "c" * 64


def updated(text, metadata=META):
    page = Page(PAGE, text.encode("latin-1"))
    [link] = page.links_to(KEY)
    page.update(link, NEW, metadata)
    return page.render().decode("latin-1")


@pytest.mark.parametrize(
    "url",
    [
        "/whl/rocm7.2/torch-2.0%2Brocm7.2-py3-none-any.whl",
        "/whl/rocm7.2/torch-2.0%2brocm7.2-py3-none-any.whl",
        "/whl/rocm7.2/torch-2.0+rocm7.2-py3-none-any.whl",
        "../torch-2.0&#43;rocm7.2-py3-none-any.whl",
        "https://download-r2.pytorch.org/whl/rocm7.2/torch-2.0%2Brocm7.2-py3-none-any.whl",
    ],
)
@pytest.mark.parametrize("tag", ['<a href="{}" {}="{}">', "<A\r\n HREF = '{}' x=\">\" {}='{}'>"])
def test_each_spelling_of_a_link_is_found_and_kept(url, tag):
    def page(sha256, metadata):
        link = tag.format(f"{url}#sha256={sha256}", "data-core-metadata", f"sha256={metadata}")
        return f'\xff<a href="/other.whl#sha256={OLD}">\r\n{link}{OLD}</a><!--TIMESTAMP 1-->'

    assert updated(page(OLD, OLD)) == page(NEW, META)


def test_percent_signs_are_decoded_once():
    page = Page(PAGE, b'<a href="/whl/rocm7.2/torch-2.0%252Brocm7.2-py3-none-any.whl">')
    assert page.links_to(KEY) == []


def test_a_bare_link_gains_its_hashes_where_manage_v2_puts_them():
    bare = f'<a href="/{KEY}" data-upload-time="t">'
    full = (
        f'<a href="/{KEY}#sha256={NEW}" data-dist-info-metadata="sha256={META}" '
        f'data-core-metadata="sha256={META}" data-upload-time="t">'
    )
    assert updated(bare) == full
    assert updated(full, None) == f'<a href="/{KEY}#sha256={NEW}" data-upload-time="t">'


def test_a_name_stays_text_in_a_new_link():
    page = Page.empty(PAGE, "torch")
    page.add('whl/"><script>.whl', NEW, None)
    assert b"<script>" not in page.render()


FRAGMENTS = ["<a ", "href=", '"', "'", ">", "</a>", "\n", f"/{KEY}", "#sha256=", "//[", "%", "\xff"]


@given(st.lists(st.sampled_from([*FRAGMENTS, " data-core-metadata=", f'<a href="/{KEY}">'])))
def test_any_page_can_be_read_and_edited(fragments):
    data = "".join(fragments).encode("latin-1")
    page = Page(PAGE, data)
    assert page.render() == data
    for link in page.links_to(KEY):
        page.update(link, NEW, META)
    assert page.render().count(NEW.encode()) == len(page.links_to(KEY))


@pytest.mark.parametrize("attribute", ["href", "href=/a.whl data-core-metadata"])
def test_a_link_that_cannot_be_unescaped_is_left_alone(attribute):
    data = f'<a {attribute}=&#{"1" * 5000};><a href="/{KEY}">'.encode()
    page = Page(PAGE, data)
    assert ([link.key for link in page.links], page.render()) == ([KEY], data)
