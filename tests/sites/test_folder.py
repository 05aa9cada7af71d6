"""What is particular to a store in a folder."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from tests.support.folders import files_in
from tests.support.programs import start_wheelmend, wheelmend
from tests.support.sites import (
    MINIMAL,
    NAME,
    PAGE,
    RECIPE,
    StaticSite,
    demo_wheel,
    link_to,
    page_of,
    publish,
)

KEY = f"files/{NAME}"


def test_modes_are_kept_whatever_the_umask(site):
    publish(site, NAME)
    (site.root / KEY).chmod(0o604)
    (site.root / PAGE).chmod(0o664)
    before, umask = site.files(), os.umask(0o077)
    try:
        reissue = site.fix("--build-tag", "1").json
        assert site.files()[reissue["wheels"][0]["key"]][1] == 0o604
        site.run("rollback", reissue["run"])
        site.fix()
    finally:
        os.umask(umask)
    assert {k: mode for k, (_, mode) in site.files().items()} == {
        k: v[1] for k, v in before.items()
    }
    assert site.installed("uv") == "fixed"


@pytest.mark.parametrize("public_path", ["", "/pypi"])
def test_records_backups_and_staged_files_lie_outside_what_is_served(tmp_path, public_path):
    text = f'public-url = "http://127.0.0.1:9{public_path}"\n' + MINIMAL.replace("web", "www/pypi")
    with StaticSite(tmp_path, text) as site:
        publish(site, NAME)
        served = site.root.parent if public_path else site.root
        before = files_in(served)
        site.fix(command="stage")
        assert files_in(served) == before
        assert [path.read_bytes() for path in tmp_path.rglob("*.bak")] == [demo_wheel()]


def test_backups_inside_the_store_are_refused(site):
    site.config.write_text(MINIMAL.replace('"web"', '"web"\nbackups = "web/old"'))
    assert "would be served" in site.fix(expect=2).stderr


@pytest.mark.parametrize("linked", [KEY, "files", PAGE])
def test_a_symbolic_link_that_leaves_the_root_is_never_written_to(site, linked):
    publish(site, NAME)
    (outside := site.folder / "outside").mkdir()
    (site.root / linked).rename(outside / "moved")
    (site.root / linked).symlink_to(outside / "moved")
    before = files_in(outside), site.files()
    assert "leads out of" in site.fix(expect=8).stderr
    assert (files_in(outside), site.files()) == before


@pytest.mark.parametrize("climb", ["../../../outside/", "/%2e%2e/outside/"])
def test_an_index_link_that_leaves_the_root_is_never_followed(site, climb):
    publish(site, NAME)
    (site.root / "files").rename(site.folder / "outside")
    site.put(PAGE, site.get(PAGE).replace(b"../../files/", climb.encode()))
    assert "lead off the site" in site.fix(expect=3).stderr
    assert (site.folder / "outside" / NAME).read_bytes() == demo_wheel()


def test_a_page_under_two_names_stays_one_page(site):
    publish(site, NAME)
    (site.root / PAGE).rename(real := (site.root / PAGE).with_name("index.v1_html"))
    (site.root / PAGE).symlink_to(real.name)
    [wheel] = site.fix().json["wheels"]
    assert (site.root / PAGE).is_symlink()
    assert wheel["sha256"] in real.read_text()


def test_a_wheel_that_differs_from_its_link_is_refused(site):
    publish(site, NAME)
    site.put(KEY, demo_wheel(state="broken too"))
    before = site.files()
    assert "Hash mismatch" in site.fix(expect=6).stderr
    assert site.files() == before


def test_a_vault_on_another_file_system(site, monkeypatch):
    def replace(source, target, rename=Path.replace):
        if source.is_relative_to(site.root) != target.is_relative_to(site.root):
            crossings.append(target)
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return rename(source, target)

    publish(site, NAME)
    before, crossings = site.files(), []
    monkeypatch.setattr(Path, "replace", replace)
    run = site.fix().json["run"]
    assert (site.installed("uv"), site.files().keys()) == ("fixed", before.keys())
    site.run("rollback", run)
    assert (site.files(), len(crossings)) == (before, 4)


def test_a_site_that_is_moved_with_its_vault_can_be_rolled_back(site, tmp_path_factory):
    publish(site, NAME)
    before, run = site.files(), site.fix().json["run"]
    moved = shutil.copytree(site.folder, tmp_path_factory.mktemp("moved") / "site")
    wheelmend("rollback", run, "--config", moved / "site.toml")
    assert files_in(moved / "web") == before != site.files()


def test_an_edited_site_file_cannot_redirect_a_rollback(site):
    publish(site, NAME)
    before, run = site.files(), site.fix().json["run"]
    other = shutil.copytree(site.root, site.folder / "other")
    site.config.write_text(MINIMAL.replace('"web"', '"other"\nbackups = ".web.wheelmend"'))
    assert "does not reach" in site.run("rollback", run, expect=2).stderr
    site.config.write_text(MINIMAL.replace("stable", "renamed").replace("simple/", "moved/"))
    site.run("rollback", run)
    assert site.files() == before != files_in(other)


def test_of_two_fixes_at_once_one_wins_whole(site):
    publish(site, NAME)
    (other := site.folder / "other.toml").write_text(RECIPE.replace("fixed", "other"))
    runs = [site.fix(command="stage").json["run"]]
    site.recipe = other
    runs.append(site.fix(command="stage").json["run"])
    commits = [start_wheelmend("commit", "--config", site.config, "--run", run) for run in runs]
    logs = [each.communicate() for each in commits]
    statuses = [each.returncode for each in commits]
    assert sorted(statuses) == [0, 5], logs
    assert site.installed("uv") == ["fixed", "other"][statuses.index(0)]


def test_any_number_of_mirrors_of_either_kind(site, release, monkeypatch):
    publish(site, NAME)
    shutil.copytree(site.root, copy := site.folder / "copy")
    (empty := site.folder / "empty").mkdir()
    mirrors = {"copy": '"copy"', "empty": '"empty"'}
    mirrors["far"] = f'"s3://{release.buckets["r2"]}/pypi"\nkind = "r2"\ncredentials = "R2"'
    tables = (f'[[stores]]\nname = "{name}"\nurl = {url}\n' for name, url in mirrors.items())
    site.config.write_text(MINIMAL + "".join(tables))

    def assert_mirrored():
        assert files_in(copy) == files_in(empty) == site.files()
        for key, (data, _) in site.files().items():
            assert release.get(f"pypi/{key}", "r2") == data

    before = site.files()
    with monkeypatch.context() as without:
        for name in ("R2_ENDPOINT_URL", "R2_ACCESS_KEY_ID", "R2_SECRET_ACCESS_KEY"):
            without.delenv(name)
        assert "no FAR credentials" in site.fix(expect=2).stderr
    report = site.fix().json
    assert report["wheels"][0]["stores"] == dict.fromkeys(["main", *mirrors], "live")
    assert_mirrored()
    site.run("rollback", report["run"])
    assert_mirrored()
    assert site.files() == before


def test_a_wheel_that_another_channel_reaches_by_a_symbolic_link_is_not_overwritten(site):
    site.config.write_text(f'{MINIMAL}[channels.latest]\npages = "latest.html"\n')
    publish(site, NAME)
    (site.root / "latest").symlink_to("files")
    site.put("latest.html", site.get(PAGE).replace(b"../../files/", b"latest/"))
    before = site.files()
    assert "through a symbolic link" in site.fix("--channel", "stable", expect=2).stderr
    assert site.files() == before
    site.fix("--channel", "stable", "--build-tag", "1")


def test_a_relabel_moves_a_wheel_where_labels_name_the_variants(site):
    site.config.write_text(MINIMAL.replace("simple", "{variant}") + 'wheels = "{variant}"\n')
    name = NAME.replace("1.0", "1.0+cu1")
    site.put(f"cu1/{name}", wheel := demo_wheel(name))
    site.put("cu1/demo-pkg/index.html", page_of(link_to(name, wheel, folder="../")))
    site.recipe.write_text('name = "x"\n[[fix]]\nkind = "relabel"\nlocal = "cu2"\n')
    site.fix()
    site.index = ["--index-url", f"{site.url}/cu2/"]
    assert site.installed("uv", "demo-pkg==1.0+cu2") == "broken"


def test_a_mistyped_page_pattern_is_refused_with_its_own_remedy(site):
    publish(site, NAME)
    site.config.write_text(MINIMAL.replace("simple/", "simpel/") + 'wheels = "files"\n')
    assert 'Correct "pages"' in site.fix(expect=2).stderr
    site.config.write_text(MINIMAL)
    site.fix()
    assert site.installed("uv") == "fixed"


def test_last_says_that_there_is_no_run_yet(site):
    assert "There is no run yet" in site.run("rollback", "last", expect=3).stderr
