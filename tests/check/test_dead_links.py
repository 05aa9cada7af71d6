"""`check --fix` drops a link whose file is gone, and none that may work."""

import pytest

from tests.support.checking import demo, found
from tests.support.programs import install
from tests.support.sites import MINIMAL, PAGE, StaticSite, link_to, page_of
from tests.support.web import QuietHandler, serve_folder, serving

NAMES = [f"demo_pkg-{version}-py3-none-any.whl" for version in (1, 2, 3)]


def list_wheels(site, names, folder):
    site.put(PAGE, page_of(*(link_to(name, demo(name), folder=folder) for name in names)))


def assert_spared(site, *flags):
    before = site.files()
    for command in (["check"], ["check", "--fix", "--dry-run"], ["check", "--fix"]):
        report = site.run(*command, *flags, expect=4).json
        dead = [each for each in report["findings"] if each["check"] == "link-dead"]
        assert {(f["fixable"], '"public-url"' in f["remedy"]) for f in dead} == {(False, True)}
        assert not report.get("wheels")
    assert site.files() == before
    return dead[0]["message"]


@pytest.mark.parametrize("setting", ["", 'wheels = "packages"'])
@pytest.mark.parametrize(("count", "flags"), [(1, []), (3, []), (3, ["--wheel", NAMES[0]])])
def test_a_folder_that_is_served_below_a_path_keeps_its_pages(tmp_path, setting, count, flags):
    text = MINIMAL.replace('"web"', '"www/pypi"') + setting
    with StaticSite(tmp_path, text) as site, serve_folder(tmp_path / "www") as url:
        for name in NAMES[:count]:
            site.put(f"packages/{name}", demo(name))
        list_wheels(site, NAMES[:count], "/pypi/packages/")

        assert f"the store holds packages/{NAMES[0]}" in assert_spared(site, *flags)

        install("uv", tmp_path / "target", "--index-url", f"{url}/pypi/simple/", "demo-pkg")
        assert found(site.run("check", "--public-url", f"{url}/pypi")) == []


def test_a_link_stays_while_its_wheel_lies_in_another_folder(tmp_path):
    with StaticSite(tmp_path, MINIMAL) as site:
        for name, folder in zip(NAMES, ("moved", "files", "files"), strict=True):
            site.put(f"{folder}/{name}", demo(name))
        list_wheels(site, NAMES, "../../files/")
        assert f"the store holds moved/{NAMES[0]}" in assert_spared(site)


def test_where_most_links_look_dead_only_a_named_one_is_dropped(tmp_path):
    with StaticSite(tmp_path, MINIMAL) as site:
        site.put(f"files/{NAMES[2]}", demo(NAMES[2]))
        list_wheels(site, NAMES, "../../files/")
        assert "2 of the 3 wheels" in assert_spared(site)
        assert "2 of the 3 wheels" in assert_spared(site, "--package", "demo-pkg==1")

        assert (
            "`wheelmend check --fix --channel stable --wheel NAME`"
            in site.run("check", expect=4).stdout
        )
        site.run("check", "--fix", "--channel", "stable", "--wheel", NAMES[0])
        assert [name for name in NAMES if name.encode() in site.get(PAGE)] == NAMES[1:]


def test_the_copy_of_another_channel_does_not_keep_a_dead_link(tmp_path):
    other = '[channels.rc]\npages = "rc/{project}/index.html"\nwheels = "files/rc"\n'
    with StaticSite(tmp_path, f'{MINIMAL}wheels = "files"\n{other}') as site:
        for name, folder in zip(NAMES, ("files/rc", "files", "files"), strict=True):
            site.put(f"{folder}/{name}", demo(name))
        list_wheels(site, NAMES, "../../files/")
        site.run("check", "--fix", "--channel", "stable", "--package", "demo-pkg==1")
        assert [name for name in NAMES if name.encode() in site.get(PAGE)] == NAMES[1:]


def test_a_public_url_that_fails_is_asked_for_one_page_and_one_dead_link(tmp_path):
    names = [*NAMES, "demo_pkg-4-py3-none-any.whl"]
    asked = []

    class Handler(QuietHandler):
        def do_GET(self):
            asked.append(self.path)
            self.answer(400)

        do_HEAD = do_GET

    with StaticSite(tmp_path, MINIMAL) as site, serving(Handler) as url:
        for name in names[2:]:
            site.put(f"files/{name}", demo(name))
        list_wheels(site, names, "../../files/")
        result = site.run("check", "--public-url", url, expect=4)
    assert [each["fixable"] for each in result.json["findings"]] == [True, True]
    assert ("judged by the store alone" in result.stderr, len(set(asked))) == (True, 2)


@pytest.mark.parametrize(("fault", "status"), [("a dead link", 0), ("a wrong hash", 3)])
def test_an_empty_selection_passes_only_if_the_same_command_emptied_it(tmp_path, fault, status):
    with StaticSite(tmp_path, MINIMAL) as site:
        list_wheels(site, NAMES[:1], "../../files/")
        if fault == "a wrong hash":
            site.put(f"files/{NAMES[0]}", demo(NAMES[0], "rebuilt = True"))
        assert site.run("check", "--fix").json["run"]
        for key in site.files():
            (site.root / key).unlink()
        site.run("check", "--fix", expect=status)
