"""Two files of one name, of which the page lists the one outside the channel's folder."""

import pytest

from tests.support.checking import NAME, demo
from tests.support.two_channels import SITE, TwoChannels
from tests.support.wheels import sha256

STRAY, LISTED, PAGE = f"test/cpu/{NAME}", f"test/cpu/old/{NAME}", "test/cpu/demo/index.html"
WITHDRAW = ("withdraw", "--channel", "test", "--reason", "broken")
PROMOTE = ("promote", "--from", "test", "--to", "stable")
BY_VERSION = ("--package", "demo==1.0", "--variant", "cpu")
SELECTIONS = [BY_VERSION, ("--wheel", NAME, "--variant", "cpu")]


def link(url, data):
    return f'<a href="{url}#sha256={sha256(data)}">{NAME}</a>\n'.encode()


@pytest.fixture
def site(tmp_path):
    with TwoChannels(tmp_path) as made:
        made.put(STRAY, demo(text="print('stray')"))
        made.put(LISTED, demo())
        made.put(PAGE, link(f"../old/{NAME}", demo()))
        yield made


@pytest.fixture
def one_folder(site):
    """Where variants share a folder, every wheel that the page lists is the channel's."""
    text = SITE.format(url=site.url, more="").replace('"test/{variant}"', '"test/cpu"')
    (site.root / "site.toml").write_text(text.replace("test/{variant}/", "test/cpu/"))


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize("command", [WITHDRAW, (*WITHDRAW, "--remove"), PROMOTE])
def test_a_file_that_installers_do_not_take_is_refused(site, command, selection):
    before = site.files()
    assert f"to {LISTED}, and not to {STRAY}" in site(*command, *selection, expect=2).stderr
    assert site.files() == before


def test_a_copy_with_the_tested_bytes_is_promoted(site):
    site.put(STRAY, demo())
    site(*PROMOTE, *BY_VERSION)
    assert site.get(f"stable/cpu/{NAME}") == demo()


def test_a_promotion_is_refused_where_the_target_links_that_name_to_other_bytes(site):
    site.put(STRAY, demo())
    page, url = PAGE.replace("test", "stable"), f"../old/{NAME}"
    site.put(page, link(url, b"other"))
    assert "may take other bytes" in site(*PROMOTE, *BY_VERSION, expect=2).stderr
    site.put(page, f'<a href="{url}">{NAME}</a>'.encode())
    assert "links to another" in site(*PROMOTE, *BY_VERSION, "--dry-run").stderr
    site.put(page, link(url, demo()))
    assert "links to another" not in site(*PROMOTE, *BY_VERSION).stderr


@pytest.mark.parametrize("selection", SELECTIONS)
def test_the_listed_file_is_the_one_that_is_selected(site, one_folder, selection):
    done = site(*WITHDRAW, "--remove", *selection[:2])
    assert f"Passing over {STRAY}" in done.stderr
    assert set(site.files()) == {f"main/{STRAY}", f"mirror/{STRAY}"}


def test_two_listed_files_are_both_named(site, one_folder):
    site.put(PAGE, site.get(PAGE) + link(f"../{NAME}", site.get(STRAY)))
    assert f"{STRAY} and {LISTED}" in site(*WITHDRAW, *BY_VERSION[:2], expect=5).stderr


def test_check_mends_the_listed_file_first_and_the_other_next(site):
    for key in (STRAY, LISTED):
        (site.root / "mirror" / key).unlink()
    assert "left for the next" in site("check", "--channel", "test", "--fix").stderr
    assert site.get(LISTED, "mirror") == demo()
    site("check", "--channel", "test", "--fix")
    assert site.get(STRAY, "mirror") == site.get(STRAY)
