"""Indexes that people keep by hand: a fix reaches their users or is refused, and is undone."""

import hashlib
import json
import shutil

import pytest

from tests.support.sites import (
    MINIMAL,
    NAME,
    OLDER,
    PAGE,
    demo_wheel,
    link_to,
    page_of,
    publish,
)
from tests.support.wheels import build_wheel, sha256

JSON_PAGE = "simple/demo-pkg/index.v1_json"
BOTH = MINIMAL.replace('"simple/{project}/index.html"', '["simple/{project}/index.html", "simple/{project}/index.v1_json"]')  # noqa: E501  # fmt: skip
WHEELS = 'wheels = "files"\n'
NEWER = "demo_pkg-2.0-py3-none-any.whl"
WHEEL = demo_wheel()
MD5, SHA256 = hashlib.md5(WHEEL, usedforsecurity=False).hexdigest(), sha256(WHEEL)
URL = f"../../files/{NAME}"


def json_page(url=URL, **hashes):
    file = {"filename": NAME, "url": url, "hashes": hashes, "requires-python": ">=3.9"}
    return json.dumps({"meta": {"api-version": "1.0"}, "name": "demo-pkg", "files": [file]})


def add_wheel(site, expect=0):
    wheel = build_wheel(site.folder, NEWER, {"demo.py": "print('broken')"})
    return site.run("repackage", "--wheel", wheel, "--recipe", site.recipe, expect=expect)


@pytest.mark.parametrize(
    ("key", "page"),
    [
        (PAGE, f"<li><A HREF={URL}#md5={MD5}>{NAME}</A></li>\r\n"),
        (JSON_PAGE, json_page(f"{URL}#sha256={SHA256}")),
        (JSON_PAGE, json_page(f"{URL}#md5={MD5}", md5=MD5, sha256=SHA256)),
        (JSON_PAGE, json_page(sha256=SHA256).replace("/", r"\/").replace(">", r"\u003e")),
    ],
    ids=["unquoted", "fragment-only", "md5-fragment", "escaped"],
)
def test_a_hash_in_any_form_follows_the_fix_and_comes_back(site, key, page):
    site.config.write_text(BOTH)
    site.put(f"files/{NAME}", WHEEL)
    site.put(key, page.encode())
    report = site.fix().json
    assert report["wheels"][0]["sha256"].encode() in site.get(key)
    assert site.installed("pip") == "fixed"
    site.run("rollback", report["run"])
    assert site.get(key) == page.encode()


@pytest.mark.parametrize(
    ("key", "page"),
    [
        (PAGE, page_of()),
        (PAGE, b'<body><a href="demo_pkg-1.0.tar.gz">sdist</a></body>'),
        ("simple/index.html", page_of()),
        ("index.html", page_of()),
    ],
)
def test_the_first_wheel_is_installed_and_leaves_no_trace(site, key, page):
    site.config.write_text(MINIMAL + WHEELS)
    site.put(key, page)
    before = site.files()
    run = add_wheel(site).json["run"]
    assert site.installed("uv", "demo-pkg==2.0") == "fixed"
    site.run("rollback", run)
    assert site.files() == before


def test_no_json_page_is_made_that_would_hide_what_the_html_page_lists(site):
    site.config.write_text(BOTH)
    publish(site, OLDER, NAME)
    site.fix("--build-tag", "1")
    assert site.installed("uv") == "fixed"
    assert site.installed("uv", "demo-pkg==0.9") == "broken"


def test_a_page_that_is_no_text_is_not_written_to(site):
    site.config.write_text(MINIMAL + WHEELS)
    site.put(PAGE, bytes(range(255, 0, -1)))
    before = site.files()
    result = add_wheel(site, expect=None)
    assert result.status
    assert "is compressed" in result.stderr
    assert site.files() == before


@pytest.mark.parametrize("folder", ["http://elsewhere.invalid/", "../../elsewhere/"])
def test_a_new_wheel_is_refused_where_its_name_already_leads_elsewhere(site, folder):
    site.config.write_text(MINIMAL + WHEELS)
    site.put(PAGE, page_of(link_to(NEWER, WHEEL, folder=folder)))
    assert f"links {NEWER} to elsewhere" in add_wheel(site, expect=2).stderr
    assert list(site.files()) == [PAGE]


def test_a_fix_is_refused_where_one_of_its_pages_leads_off_the_site(site):
    site.config.write_text(BOTH)
    publish(site, NAME)
    site.put(JSON_PAGE, json_page(f"http://elsewhere.invalid/{NAME}").encode())
    assert f"{JSON_PAGE} links {NAME} to elsewhere.invalid" in site.fix(expect=2).stderr


@pytest.mark.parametrize(("start", "status"), [("/wheels", 0), ("http://elsewhere.invalid", 2)])
def test_a_mirrors_own_links_are_updated_or_refused(site, start, status):
    mirror = '[[stores]]\nname = "copy"\nurl = "copy"\nhosts = "cdn.invalid/wheels"\n'
    site.config.write_text(MINIMAL + mirror)
    publish(site, NAME)
    page = shutil.copytree(site.root, site.folder / "copy") / PAGE
    page.write_text(page.read_text().replace("../..", start))
    site.fix(expect=status)
    live = site.get(f"files/{NAME}")
    assert page.read_bytes() == page_of(link_to(NAME, live, folder=f"{start}/files/"))


def test_an_immutable_channels_wheel_is_not_overwritten_through_another_channel(site):
    release = '[channels.release]\npages = "release/{project}/index.html"\nimmutable = true\n'
    site.config.write_text(MINIMAL + release)
    publish(site, NAME)
    site.put("release/demo-pkg/index.html", site.get(PAGE))
    before = site.files()
    assert "--overwrite-release" in site.fix("--channel", "stable", expect=2).stderr
    assert site.files() == before
    site.fix("--channel", "stable", "--overwrite-release")
    assert site.get("release/demo-pkg/index.html") == site.get(PAGE)


@pytest.mark.parametrize("flags", [[], ["--build-tag", "1"]])
def test_a_page_made_to_be_slow_takes_a_fix(site, flags):
    """Each of its three parts once took minutes, or overflowed the stack."""
    site.put(f"files/{NAME}", WHEEL)
    link = link_to(NAME, WHEEL, " data-provenance" * 3000)
    comments = f"<a x{'y' * 1_000_000}>{'<!---->' * 10_000}"
    site.put(PAGE, f"{comments}<li>{link}x{' ' * 300_000}y</li>".encode())
    [wheel] = site.fix(*flags).json["wheels"]
    assert f'{wheel["filename"]}#sha256={wheel["sha256"]}"'.encode() in site.get(PAGE)
