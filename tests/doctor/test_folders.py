"""Doctor on stores that are folders."""

import os
import subprocess
import sys

import pytest

from tests.doctor.clinic import Findings
from tests.support.programs import wheelmend
from tests.support.web import serve_folder

SITE = """\
[[stores]]
name = "main"
url = "www"
[[stores]]
name = "copy"
url = "copy"
[channels.stable]
pages = ["simple/{project}/index.html"]
"""
NAME = "demo-1.0-py3-none-any.whl"
DIES_AT_A_COPY = """\
import os, sys
from wheelmend.cli.main import main
from wheelmend.store.folder import Folder
Folder.fill_with_copy = lambda *_: os._exit(9)
main(sys.argv[1:])
"""


@pytest.fixture
def site(tmp_path):
    for folder in ("www/simple/demo", "www/packages/ab", "copy/simple"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "www/packages/ab" / NAME).write_bytes(b"a wheel")
    link = f'<a href="../../packages/ab/{NAME}">{NAME}</a>'
    (tmp_path / "www/simple/demo/index.html").write_text(link)
    (tmp_path / "site.toml").write_text(SITE)
    return tmp_path


def doctor(site, *args):
    return Findings(
        wheelmend("doctor", "--config", site / "site.toml", "--json", *args, expect=None)
    )


def tree(site):
    return {path: path.is_file() and path.read_bytes() for path in site.rglob("*")}


def test_sound_folders_pass_and_are_left_as_they_were(site):
    before = tree(site)
    with serve_folder(site / "www") as url:
        found = doctor(site, "--public-url", url)
    assert found.having("ok") == found.keys()
    assert found.keys() >= {("conditional-complete", "copy"), ("cache-lifetime", "main")}
    assert tree(site) == before


def test_the_folder_that_links_lead_to_is_probed_too(site):
    (site / "copy/packages").write_text("a file where a folder should be")
    before = tree(site)
    found = doctor(site)
    assert found.having("failed") == {("write", "copy")}
    assert "copy/packages" in found.message("write", "copy")
    assert tree(site) == before


def test_a_missing_folder_a_wrong_layout_and_a_wrong_url(site):
    (site / "site.toml").write_text(SITE.replace('url = "copy"', 'url = "gone"'))
    with serve_folder(site) as url:
        found = doctor(site, "--public-url", url)
    assert found.having("failed") == {("connection", "copy"), ("public-url", "main")}

    (site / "site.toml").write_text(SITE.replace("simple/", "pypi/"))
    assert doctor(site).having("warning") == {("pages", "main"), ("public-url", "main")}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give the wheel away")
def test_it_warns_if_a_fixed_wheel_would_change_its_owner(site, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "fchown", refuse)
    try:
        os.chown(site / "www/packages/ab" / NAME, 1, 1)
    except OSError:
        pytest.skip("this user namespace has no second user")
    assert ("access", "main") in doctor(site).having("warning")


def test_the_next_doctor_sweeps_what_a_killed_one_left(site):
    def files():
        return {path for path in site.rglob("*") if path.is_file()}

    before = files()
    command = [sys.executable, "-c", DIES_AT_A_COPY, "doctor", "--config", site / "site.toml"]
    assert subprocess.run(command).returncode == 9
    assert {path.suffix for path in files() - before} >= {".probe", ".traits"}
    for path in site.rglob("*.traits"):
        path.write_bytes(b"")  # As when it dies between opening the file and writing it.

    assert not doctor(site).having("failed")
    assert files() == before
