"""The main job, on both stores."""

import os
from urllib.parse import quote

import pytest
import requests

from tests.support.libraries import broken_torch_files
from tests.support.programs import INSTALLERS, install, repackage, run_python, wheelmend
from tests.support.publishing import (
    KEY,
    NAME,
    PAGE,
    PYTHONS,
    VARIANTS,
    statuses,
)
from tests.support.release import Release
from tests.support.s3 import s3_server
from tests.support.strict import assert_sound
from tests.support.wheels import File, build_wheel, contents, sha256, wheel_bytes


@pytest.mark.any_store
def test_one_command_fixes_a_release_and_a_second_changes_nothing(release, mend, wire, tmp_path):
    old = release.publish_broken(VARIANTS, PYTHONS)
    index = ("--index-url", f"{release.public_url}/whl/test/rocm7.2/", "torch==2.13.0")
    install("pip", tmp_path / "before", *index)
    assert run_python(tmp_path / "before").returncode == 1

    result = mend("repackage")

    assert statuses(result) == ["fixed"] * 6
    release.assert_agreement()
    for wheel in result.json["wheels"]:
        assert wheel["old_sha256"] == sha256(old[wheel["key"]])
        assert wheel["sha256"] == sha256(release.get(wheel["key"]))
    for installer in INSTALLERS:
        install(installer, tmp_path / installer, *index)
        assert run_python(tmp_path / installer).returncode == 0
    for store in ("s3", "r2"):
        backups = release.keys(store, "wheelmend/backups/")
        assert sorted(release.get(key, store) for key in backups) == sorted(old.values())
        assert release.wheel_keys(store) == sorted(old)
        assert not release.open_uploads(store)

    wire.requests.clear()
    assert statuses(mend("repackage")) == ["already-fixed"] * 6
    assert not wire.writes()


@pytest.mark.parametrize("record_at", [0, None])
def test_unchanged_parts_are_copied_on_the_server(release, mend, wire, tmp_path, record_at):
    files = broken_torch_files() | {"torch/big": File(os.urandom(33 << 20), stored=True)}
    wheel = build_wheel(tmp_path, NAME, files, record_at=record_at)
    release.put_wheel(KEY, wheel.read_bytes())
    release.write_index()

    mend("repackage", "--rehash")

    assert sha256(release.get(KEY)) == repackage(wheel, tmp_path / "out")["sha256"]
    release.assert_agreement()
    assert_sound(tmp_path / "out" / NAME)
    for store in ("s3", "r2"):
        parts = [r for r in wire.requests if (r.store, r.key) == (store, KEY) and r.method == "PUT"]
        assert sorted(r.operation for r in parts) == ["UploadPart"] + ["UploadPartCopy"] * 4


@pytest.mark.any_store
def test_steps_run_singly_and_nothing_shows_before_commit(release, mend, wire):
    release.publish_broken(VARIANTS)
    before = release.snapshot()
    assert statuses(mend("plan")) == ["would-fix"] * 2
    assert not wire.writes()
    assert "wheelmend stage" in mend("commit", expect=1).stderr

    plan = mend("plan", "--save").json
    first, second = (wheel["filename"] for wheel in plan["wheels"])
    mend("stage", "--run", plan["run"], "--wheel", quote(first))
    assert second in mend("commit", "--run", plan["run"], expect=1).stderr
    staged = mend("stage").json
    assert staged["run"] == plan["run"]
    assert release.snapshot() == before

    assert statuses(mend("commit")) == ["fixed"] * 2
    release.assert_agreement()
    verified = mend("verify", "--run", plan["run"]).json
    assert [w["sha256"] for w in verified["wheels"]] == [w["sha256"] for w in staged["wheels"]]
    assert statuses(mend("commit")) == ["already-fixed"] * 2


@pytest.mark.any_store
def test_a_dry_run_writes_nothing_and_has_the_real_hash(release, mend, wire):
    release.publish_broken()
    [dry] = mend("repackage", "--dry-run").json["wheels"]
    assert (dry["status"], wire.writes()) == ("would-fix", [])
    assert dry["sha256"] == mend("repackage").json["wheels"][0]["sha256"]


def test_a_fix_reads_each_page_that_it_leaves_alone_once_and_no_other_projects(release, mend, wire):
    release.publish_broken(more={"torch/big": File(os.urandom(9 << 20), stored=True)})
    alone = [f"whl/{each}/torch/index.html" for each in ("cpu", "nightly/cu130", "test/xpu")]
    release.write_index(dict.fromkeys([*alone, "whl/test/rocm7.2/numpy/index.html"], b"<html>"))
    for command in ("plan", "repackage"):
        wire.requests.clear()
        mend(command, "--rocm", "rocm7.2")
        read = [(r.store, r.key) for r in wire.requests if r.operation == "GetObject"]
        assert [read.count((store, key)) for store in ("s3", "r2") for key in alone] == [1] * 6
        assert not [key for _, key in read if "numpy" in key]
        assert command != "plan" or sum(request.received for request in wire.requests) < 1 << 20


def test_reading_works_without_credentials(release, mend, wire, monkeypatch, tmp_path):
    release.publish_broken(VARIANTS)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert statuses(mend("plan")) == ["would-fix"] * 2
    dry = mend("repackage", "--dry-run", "--wheel", NAME).json["wheels"][0]
    mend("repackage", "--output-dir", tmp_path)
    assert sha256(tmp_path / NAME) == dry["sha256"]
    assert "2.13.0+rocm7.1" in mend("plan", "--version", "2.12", expect=3).stderr
    assert not wire.requests


@pytest.mark.parametrize(
    "typed",
    [
        ["--rocm", "ROCm7.2,", "7.1", "--python", "3.10, cp314t"],
        ["--variant", "rocm7.1\r\nrocm7.2/", "--python", "310", "--python", "3.14T"],
        [
            "--package",
            " Torch",
            "--version",
            "v2.13",
            "--channel",
            "TEST",
            "--python",
            "3.10 3.14t",
        ],
    ],
)
def test_selections_as_people_type_them(release, mend, typed):
    release.publish_broken(VARIANTS, PYTHONS)
    release.put_wheel(KEY.replace("2.13.0", "2.13.0rc1"), wheel_bytes(NAME, {}))
    found = {(wheel["variant"], wheel["python"]) for wheel in mend("plan", *typed).json["wheels"]}
    assert found == {(variant, python) for variant in VARIANTS for python in ("3.10", "3.14t")}


@pytest.fixture(scope="module")
def moto():
    with s3_server(minio=False) as running:
        yield running


@pytest.mark.parametrize("rolled_back", [False, True])
def test_headers_metadata_tags_and_acl_are_kept(moto, monkeypatch, rolled_back):
    """On moto, which has real ACLs."""
    with Release(moto) as release:
        for name, value in release.environment().items():
            monkeypatch.setenv(name, value)
        headers = {"ContentType": "application/zip", "CacheControl": "max-age=9"}
        release.publish_broken(Metadata={"builder": "ci"}, Tagging="team=rocm%2Bhip", **headers)
        where = {"Bucket": release.buckets["s3"]}

        def is_public(key):
            return requests.get(f"{moto.url}/{where['Bucket']}/{quote(key)}", timeout=60).ok

        release.delete(f"{KEY}.metadata")
        run = wheelmend("repackage", *release.flags, "--json").json["run"]
        if rolled_back:
            wheelmend("rollback", run, *release.flags)
            assert is_public(KEY)
            wheelmend("refresh", *release.flags)  # For the sidecar that the rollback removed.

        release.assert_agreement()
        for store in ("s3", "r2"):
            head = release.head(KEY, store)
            assert {name: head[name] for name in headers} == headers
            assert head["Metadata"]["builder"] == "ci"
            assert release.head(PAGE, store)["ContentType"] == "text/html"
        tags = release.client.get_object_tagging(**where, Key=KEY)["TagSet"]
        assert tags == [{"Key": "team", "Value": "rocm+hip"}]
        assert all(map(is_public, (KEY, f"{KEY}.metadata", PAGE)))
        assert "ChecksumSHA256" in release.head(f"{KEY}.metadata")


def test_backups_can_live_elsewhere(release, mend):
    release.publish_broken()
    with Release(release.server) as vaults:
        elsewhere = ["--backup-bucket", vaults.buckets["s3"], "--backup-prefix", "/safe"]
        elsewhere += ["--r2-backup-bucket", vaults.buckets["r2"]]
        before = release.snapshot()
        undo = mend("repackage", *elsewhere).json["undo"]
        assert all(key.startswith("whl/") for key in release.keys("s3") + release.keys("r2"))
        assert vaults.keys("s3", "safe/backups/")
        wheelmend(*undo.split()[1:])
        assert release.snapshot() == before


@pytest.mark.any_store
def test_nightly_links_stay_without_a_fragment(release, mend):
    release.channel = "whl/nightly"
    release.publish_broken()
    assert statuses(mend("repackage", "--channel", "nightly")) == ["fixed"]
    release.assert_agreement()


def test_the_release_channel_needs_consent_and_r2(release, mend, wire, monkeypatch):
    release.channel = "whl"
    release.publish_broken()
    command = ("repackage", "--channel", "release")
    assert "--build-tag" in mend(*command, expect=2).stderr
    assert "A real run would refuse" in mend(*command, "--dry-run").stderr
    with monkeypatch.context() as without_r2:
        for name in ("R2_ENDPOINT_URL", "R2_ACCESS_KEY_ID", "R2_SECRET_ACCESS_KEY"):
            without_r2.setenv(name, "")
        assert "--no-r2" in mend(*command, "--overwrite-release", expect=2).stderr
    assert not wire.writes()
    mend(*command, "--overwrite-release")
    release.assert_agreement()


@pytest.mark.any_store
def test_a_promoted_copy_is_left_with_a_warning(release, mend):
    promoted = KEY.replace("test/", "")
    release.put_wheel(promoted, release.publish_broken()[KEY])
    assert f"release channel's 1 copy, {promoted}. Fix" in mend("repackage").stderr
    assert release.get(promoted) != release.get(KEY)


def test_without_r2_it_warns_and_a_rerun_brings_r2_in_line(release, mend, monkeypatch):
    old = release.publish_broken()[KEY]
    with monkeypatch.context() as without_r2:
        for name in ("R2_ENDPOINT_URL", "R2_ACCESS_KEY_ID", "R2_SECRET_ACCESS_KEY"):
            without_r2.delenv(name)
        assert "R2 is skipped" in mend("repackage").stderr
    assert release.get(KEY, "r2") == old
    assert f"r2://{release.buckets['r2']}/{KEY}" in mend("verify", expect=6).stderr
    [wheel] = mend("repackage").json["wheels"]
    assert wheel["stores"] == {"s3": "unchanged", "r2": "live"}
    release.assert_agreement()


@pytest.mark.parametrize("form", ["path", "url", "name"])
@pytest.mark.any_store
def test_one_wheel_is_published_under_its_variant(release, mend, tmp_path, form):
    old = release.publish_broken(VARIANTS)
    (tmp_path / NAME).write_bytes(old[KEY])
    given = {"path": tmp_path / NAME, "url": f"{release.public_url}/{quote(KEY)}", "name": NAME}
    assert statuses(mend("repackage", "--wheel", given[form])) == ["fixed"]
    release.assert_agreement()
    assert [key for key in old if release.get(key) != old[key]] == [KEY]
    assert statuses(mend("repackage", "--wheel", given[form])) == ["already-fixed"]


@pytest.mark.any_store
def test_a_local_wheel_that_is_not_the_published_one_needs_its_hash_accepted(
    release, mend, tmp_path
):
    release.publish_broken()
    before = release.snapshot()
    other = build_wheel(tmp_path, NAME, broken_torch_files() | {"torch/extra.py": ""})
    assert "Hash mismatch" in mend("repackage", "--wheel", other, expect=6).stderr
    assert release.snapshot() == before
    run = mend("repackage", "--wheel", other, "--accept-sha256", sha256(other).upper()).json["run"]
    assert "torch/extra.py" in contents(release.get(KEY))
    release.assert_agreement()
    mend("rollback", run)
    assert release.snapshot() == before


@pytest.mark.any_store
def test_a_new_wheel_gains_its_links_and_loses_them_on_rollback(release, mend, tmp_path):
    release.publish_broken(["rocm7.1"])
    before = release.snapshot()
    run = mend("repackage", "--wheel", build_wheel(tmp_path, NAME, broken_torch_files())).json[
        "run"
    ]
    assert KEY in release.wheel_keys()
    release.assert_agreement()
    fixed = release.snapshot()
    undo = mend("rollback", run).json["run"]
    assert release.snapshot() == before
    mend("rollback", undo)
    assert release.snapshot() == fixed
