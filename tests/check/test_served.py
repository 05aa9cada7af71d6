"""What is served, as installers meet it; and the cache of sound files."""

import json
import os
import re
import time
from pathlib import Path
from urllib.parse import unquote_plus

import pytest

from tests.support.checking import KEY, PAGE, demo, edit_page, found, publish
from tests.support.programs import install
from tests.support.two_channels import TwoChannels
from tests.support.web import QuietHandler, serving

LABELLED = "test/cpu/app-1.0+cpu-py3-none-any.whl"
APP = "test/cpu/app/index.html"


class Site(TwoChannels):
    """Its host reads a raw plus as a space, as S3 does, and can be told to refuse or mislabel."""

    def __init__(self, root):
        super().__init__(root)
        self.statuses, self.page_type, site = {}, "text/html", self
        self.forbids_head = False

        class Handler(QuietHandler):
            def do_GET(self):
                key = unquote_plus(self.path)[1:]
                path = root / "main" / (key + "index.html" * key.endswith("/"))
                if status := site.statuses.get(key, 403 * (not path.is_file() and " " in key)):
                    return self.answer(status)
                if not path.is_file():
                    return self.answer(404)
                kind = site.page_type if path.suffix == ".html" else "binary/octet-stream"
                return self.answer(200, path.read_bytes(), {"Content-Type": kind})

            def do_HEAD(self):
                return self.answer(403) if site.forbids_head else self.do_GET()

        self.url = self.enter_context(serving(Handler))
        self.configure()

    def check(self, *flags, expect=0):
        return found(self("check", "--channel", "test", *flags, expect=expect))

    def uv_installs(self, requirement, *flags):
        flags = ("--index-url", f"{self.url}/test/cpu", *flags, requirement)
        return not install(
            "uv", self.root / "target", *flags, "--reinstall", check=False
        ).returncode

    def assert_mended(self, requirement, *flags):
        """`--fix` makes it install, and its rollback brings the fault back byte for byte."""
        before = self.files()
        assert not self.uv_installs(requirement, *flags)
        run = self("check", "--channel", "test", "--fix").json["run"]
        assert self.uv_installs(requirement, *flags)
        assert not [each for each in self.check() if not each.endswith("note")]
        self("rollback", run, "--cdn-wait", "0")
        assert self.files() == before


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as made:
        yield made


def test_a_raw_plus_is_escaped_where_the_host_needs_that(site):
    site.publish(LABELLED)
    assert not site.check()
    site.put(APP, site.get(APP).replace(b"%2B", b"+"))
    assert site.check(expect=4) == ["link-unescaped:error"]
    assert not site.check("--public-url", "none")
    site.assert_mended("app")


def test_a_raw_plus_of_an_older_release_is_escaped_too(site):
    site.publish(LABELLED)
    site.publish("test/cpu/app-2.0-py3-none-any.whl")
    site.put(APP, site.get(APP).replace(b"%2B", b"+"))
    site.assert_mended("app==1.0")


def test_a_dependency_that_is_not_the_newest_must_be_served_too(site):
    site.publish(old := "test/cpu/lib-1.0-py3-none-any.whl")
    site.publish("test/cpu/lib-2.0-py3-none-any.whl")
    site.publish(LABELLED, metadata="Requires-Dist: lib==1.0\n")
    assert not site.check()
    site.statuses[old] = 403
    assert site.check(expect=4) == ["requirement-unsatisfied:error"]


def test_a_host_may_forbid_only_the_head(site):
    site.publish(LABELLED)
    site.forbids_head = True
    assert site.uv_installs("app")
    assert not site.check()


def test_an_html_page_that_is_served_as_json(site):
    site.publish(LABELLED)
    site.page_type = "application/vnd.pypi.simple.v1+json"
    assert not site.uv_installs("app")
    assert site.check(expect=4) == ["page-type-wrong:error"]


def test_a_page_under_another_spelling_is_written_under_the_normalized_one(site):
    site.publish("test/cpu/dogpile.cache-1.0-py3-none-any.whl")
    assert site.check(expect=4) == ["page-misplaced:error"]
    site.assert_mended("dogpile.cache")


def test_a_later_upload_to_that_page_is_listed_on_the_normalized_one_too(site):
    site.publish("test/cpu/dogpile.cache-1.0-py3-none-any.whl")
    site("check", "--channel", "test", "--fix")
    site.publish("test/cpu/dogpile.cache-2.0-py3-none-any.whl")
    assert site.check(expect=4) == ["page-misplaced:error"]
    site.assert_mended("dogpile.cache==2.0")


def test_a_link_with_no_upload_time_gets_the_stores(site):
    site.publish(
        LABELLED.replace("1.0", "0.9"), attributes=' data-upload-time="2020-01-01T00:00:00Z"'
    )
    site.publish(LABELLED)
    os.utime(site.root / "main" / LABELLED, (1_600_000_000, 1_600_000_000))
    assert site.check() == ["link-time-missing:warning"]
    site.assert_mended("app==1.0", "--exclude-newer", "2021-01-01")


@pytest.mark.parametrize(
    ("key", "status", "check", "says"),
    [
        (LABELLED, 403, "file-forbidden", "is forbidden"),
        (LABELLED, 404, "file-not-served", "is missing"),
        ("test/cpu/app/", 403, "page-not-served", "is forbidden"),
        ("test/cpu/app/", 404, "page-not-served", "is missing"),
    ],
)
def test_forbidden_and_missing_are_told_apart_and_need_no_purge(site, key, status, check, says):
    site.publish(LABELLED)
    assert not site.check()
    site.statuses[key] = status
    assert not site.uv_installs("app")
    assert site.check(expect=4) == [f"{check}:error"]
    selection = ("--channel", "test", "--package", "app==1.0", "--variant", "cpu", "--cdn-wait=0")
    verified = site("verify", *selection, expect=6)
    assert says in verified.json["error"]["cause"]
    assert not verified.json["verification"]["purge"]
    assert "purge" not in verified.stderr


def test_a_web_server_that_gives_pages_the_wrong_type(site):
    site.publish(LABELLED)
    site.page_type = "application/json"
    assert not site.uv_installs("app")
    assert site.check("--fix", expect=4) == ["page-type-wrong:error"]


def test_a_page_that_is_stored_with_the_wrong_type(release, mend, tmp_path):
    publish(release)
    release.put(PAGE, release.get(PAGE), ContentType="binary/octet-stream")
    flags = ("--index-url", f"{release.public_url}/whl/test/cpu", "demo")
    assert install("uv", tmp_path, *flags, check=False).returncode
    assert found(mend("check", expect=4)) == ["page-type-wrong:error"]
    verify = ("verify", "--package", "demo==1.0", "--variant", "cpu", "--cdn-wait=0")
    assert "binary/octet-stream" in mend(*verify, expect=6).stderr
    mend("check", "--fix")
    install("uv", tmp_path, *flags)
    assert release.head(PAGE, "r2")["ContentType"] == "text/html"


def test_metadata_that_disagrees_with_the_name_of_its_file(site):
    site.publish(LABELLED, {"app-1.0+cpu.dist-info/METADATA": "Name: app\nVersion: 1.0\n"})
    assert site.check(expect=4) == ["metadata-differs:error"]
    flags = ("--index-url", f"{site.url}/test/cpu", "app")
    assert install("pip", site.root / "target", *flags, check=False).returncode


def file_requests(wire):
    return [r for r in wire.requests if re.search(r"\.(whl|metadata)$", r.key)]


@pytest.fixture
def check(release, mend, wire, tmp_path):
    """Runs `check` with a cache of its own. Returns what it found, and its requests for files."""

    def run(*flags, expect=0):
        wire.requests.clear()
        result = mend("check", "--cache-dir", tmp_path / "cache", *flags, expect=expect)
        return found(result), len(file_requests(wire))

    publish(release)
    return run


def test_a_second_check_reads_only_what_has_changed(release, check, tmp_path):
    (_, first), (findings, second) = check(), check()
    assert (findings, first, second) == ([], 4, 0)
    assert check("--rehash")[1] > first
    assert check("--fix")[1] > first

    for file in (tmp_path / "cache").rglob("*"):
        if file.is_file():
            file.write_bytes(file.read_bytes()[:-1] + b"?")
    assert check() == ([], first)
    assert check() == ([], second)


CHANGES = {
    "link-hash-wrong": lambda release: release.put_wheel(KEY, demo(text="rebuilt")),
    "sidecar-wrong": lambda release: release.put(f"{KEY}.metadata", b"Name: x\n", ["r2"]),
    "wheel-missing": lambda release: release.delete(KEY, ["r2"]),
    "link-metadata-wrong": lambda release: edit_page(
        release, lambda text: re.sub(r'(metadata="sha256=).', r"\1x", text)
    ),
}


@pytest.mark.parametrize("finding", CHANGES)
def test_the_cache_hides_no_change(release, check, mend, finding):
    check()
    CHANGES[finding](release)
    assert check(expect=4)[0] == found(mend("check", "--no-cache", expect=4))
    assert finding in str(check(expect=4)[0])


def test_the_cache_hides_no_list_that_a_mirror_has_lost(release, check):
    release.put("whl/test/cpu/index.html", b'<a href="demo/">demo</a>', ContentType="text/html")
    assert (check()[0], check()) == ([], ([], 0))
    release.delete("whl/test/cpu/index.html", ["r2"])
    assert check()[0] == ["list-wrong:warning"]


def test_the_cache_lies_in_the_users_folder_and_may_be_unwritable(site, monkeypatch):
    site.publish(LABELLED)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder := site.root / "xdg"))
    site.check("--no-cache")
    assert not folder.exists()
    site.check()
    assert list(Path(folder, "wheelmend/check").iterdir())
    blocked = site("check", "--channel", "test", "--cache-dir", site.root / "site.toml")
    assert "can't be written" in blocked.stderr
    assert json.loads(blocked.stdout)["checked"]["wheels"] == 1


@pytest.mark.parametrize(("hours_later", "asked"), [(2, 1), (0.5, 2)])
def test_a_sidecar_that_manage_v2_has_read_is_not_asked_for_its_checksum(
    release, check, wire, hours_later, asked
):
    stamp = f"<!--TIMESTAMP {time.time() + 3600 * hours_later:.0f}-->"
    edit_page(release, lambda text: re.sub("<!--TIMESTAMP.*", "", text) + stamp)
    assert check()[0] == []
    assert len([r for r in file_requests(wire) if r.key.endswith(".metadata")]) == asked
