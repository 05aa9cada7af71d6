"""Summaries and comments, judged by a CommonMark parser."""

import re
from html import unescape

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from wheelmend.cli.view import Code, Table, printable
from wheelmend.github.markdown import render

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"`*_~|\\[]()<>&#!$:-+=.@1a \n\t\r", "```", "<b>", "&amp;", "www.a.b", "http://a", "GH-1"]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join).filter(str.strip)


def visible(html):
    return "".join(unescape(re.sub("<[^>]*>", "", html)).split())


@given(texts)
@example("1. a")
@example("@team #12 owner/repo#3 :tada: $a$")
@example("a \\| b `c|d` ``")
def test_any_text_stays_text(text):
    html = PARSER.render(render(text, [text, Table([text], [[text]]), Code(text, text)], 10_000))

    words = "".join(printable(text).split())
    assert visible(html) == f"{words * 5}:{words}"
    tags = [tag for tag in re.findall(r"<(\w+)", html) if tag not in ("code", "br")]
    assert tags == ["h2", "p", "table", "thead", "tr", "th", "tbody", "tr", "td", "p", "pre"]
    # GitHub turns these into links, notifications, emoji and formulas, except within code.
    prose = re.sub(r"(?s)<code>.*?</code>", " ", html)
    assert not re.search(r"@|#|\$|://|www\.|GH-\d|:\w+:", prose)


def test_the_arrow_between_two_hashes_is_not_set_as_code():
    assert "sha256: ab → cd" in render("title", ["sha256: ab → cd"], 1000)


@pytest.mark.parametrize(
    "bulk",
    [
        [Table(["a"], [["é" * 100]] * 5000)],
        [Table(["a"], [["|" * 100_000]])],
        [Code("a", "line\n" * 100_000)],
        [Code("a", "`" * 100_000)],
        [Code("a", "b" * 300)] * 5000,
    ],
)
def test_a_long_report_keeps_its_first_and_last_words(bulk):
    page = render("title", ["The cause.", *bulk, Code("To undo", "wheelmend rollback 1")], 20_000)
    assert len(page.encode()) <= 20_000
    html = PARSER.render(page)
    assert "<p>The cause.</p>" in html
    assert "<em>Cut to fit." in html
    assert html.endswith("<pre><code>wheelmend rollback 1\n</code></pre>\n")
