"""A PEP 691 page keeps its form, and its other files, through an edit."""

import json

import pytest
from msgspec.structs import replace

from wheelmend.index.encodings import read_page
from wheelmend.index.entry import Entry
from wheelmend.index.links import Hosts
from wheelmend.index.page import Edit

NAME, OTHER = "demo-1.0-py3-none-any.whl", "demo-1.1-py3-none-any.whl"
FILE = {
    "filename": NAME,
    "hashes": {"sha256": "a" * 64},
    "requires-python": ">=3.9",
    "size": 10,
    "url": f"../../packages/{NAME}",
    "core-metadata": {"sha256": "c" * 64},
    "yanked": False,
    "_note": "café",
}
STYLES = [
    json.dumps,
    lambda document: json.dumps(document, separators=(",", ":"), ensure_ascii=False) + "\n",
    lambda document: json.dumps(document, indent=4),
    lambda document: "\ufeff" + json.dumps(document, indent="\t").replace("\n", "\r\n") + "\r\n",
]


def page_of(text):
    return read_page("simple/demo/index.v1_json", text.encode(), "main", Hosts())


def document(*files, versions=("1.0",)):
    return {"files": list(files), "meta": {"api-version": "1.1"}, "versions": list(versions)}


@pytest.mark.parametrize("style", STYLES)
def test_an_edit_changes_only_its_values(style):
    page = page_of(style(document(FILE)))
    [link] = page.links_to(f"packages/{NAME}")
    entry = replace(link.entry, hashes={"sha256": "b" * 64}, size=11, yanked="broken")
    changed = FILE | {"hashes": {"sha256": "b" * 64}, "size": 11, "yanked": "broken"}
    assert page.render([Edit(link, entry)]).decode() == style(document(changed))


def test_a_new_version_is_listed_and_goes_without_a_trace():
    page = page_of(json.dumps(document(FILE)))
    entry = Entry(OTHER, f"../../packages/{OTHER}", {"sha256": "b" * 64}, ">=3.9", size=12)
    added = page_of(page.render([Edit(None, entry, page.links()[0])]).decode())
    assert json.loads(added.data)["versions"] == ["1.0", "1.1"]
    [link] = added.links_to(f"packages/{OTHER}")
    assert link.entry == entry
    assert added.render([Edit(link, None)]) == page.data
