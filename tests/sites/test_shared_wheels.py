"""One wheel that the pages of several variants list."""

import pytest

from tests.support.week import KEY, NAME, Week, module

PIN = ("--package", "demo==1.0")
TO_STABLE = ("--from", "test", "--to", "stable")


@pytest.fixture
def site(tmp_path):
    with Week(tmp_path) as week:
        page = week.get("test/cpu/demo/index.html")
        week.put("test/12.1/demo/index.html", page.replace(b'"../', b'"../../cpu/'))
        yield week


def lists(site, folder):
    page = site.root / "main" / folder / "index.html"
    return page.read_text().count("</a>") if page.exists() else 0


@pytest.mark.parametrize("flags", [("--overwrite-release",), ("--build-tag", "1")])
def test_a_wheel_is_fixed_while_any_variant_still_takes_it(site, flags):
    site.promote()
    site.reissue("a", "stable")
    site("promote", *PIN, *TO_STABLE, "--variant", "12.1")
    assert site.gets("stable", variant="12.1") == module()
    site("repackage", *PIN, "--channel", "stable", "--recipe", site.recipe("a"), *flags)
    assert site.gets("stable", variant="12.1") == site.gets("stable") == module(a=1)
    site("check", "--channel", "stable")


def test_a_saved_reissue_is_listed_wherever_its_original_has_come_to_be(site):
    site.promote()
    run = site.run("stage", *site.fixing("a", "stable")[1:], "--build-tag", "1")
    site("promote", *PIN, *TO_STABLE, "--variant", "12.1")
    site("commit", "--run", run)
    assert site.gets("stable", variant="12.1") == module(a=1)


def test_each_project_of_a_selection_goes_to_its_own_variants(site):
    site.publish("test/12.1/other-1.0-py3-none-any.whl")
    tables = (("demo", "cpu"), ("other", "12.1"))
    text = "".join(f'[[select]]\npackage="{p}"\nversion="1.0"\nvariants="{v}"\n' for p, v in tables)
    (selection := site.root / "selection.toml").write_text(text)
    site("promote", "--selection", selection, *TO_STABLE)
    assert [lists(site, f"stable/{each}/demo") for each in ("cpu", "12.1")] == [1, 0]


def test_verify_with_a_refresh_passes_nothing_that_verify_fails(site):
    page = "test/12.1/demo/index.html"
    site.put(page, site.get(page).replace(f">{NAME}".encode(), f' data-yanked="">{NAME}'.encode()))
    for flags in ((), ("--refresh",)):
        failed = site("verify", *PIN, "--channel", "test", "--cdn-wait=0", *flags, expect=6)
        assert f"{KEY.rpartition('/')[2]} lacks the yank" in failed.stderr
