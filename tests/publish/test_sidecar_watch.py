"""Sidecars that the bucket's lambda deletes while a command runs, or soon after."""

import threading

import pytest

from tests.support.cdns import MirrorHost, PurgeApis
from tests.support.programs import install, run_python, wheelmend
from tests.support.publishing import KEY, assert_fixed, rebuilt
from tests.support.release import metadata_of
from tests.support.sidecar_lambda import SidecarLambda
from tests.support.wheels import wheel_bytes

SIDECAR = f"{KEY}.metadata"


@pytest.fixture(autouse=True)
def published(release, wire):
    wire.r2_rules.seconds_between_writes = 0
    release.publish_broken()


def delete_when_the_public_check_begins(release, monkeypatch):
    """After the command has looked at the stores, and before it fetches the sidecar."""
    done = threading.Event()

    class Edge(dict):
        def get(self, path):
            if path.endswith("/torch/") and not done.is_set():
                release.delete(SIDECAR, ["s3"])
                done.set()

    monkeypatch.setattr(release, "edge", Edge())
    return done


@pytest.mark.parametrize("command", [["repackage"], ["verify", "--refresh"]], ids=" ".join)
def test_one_deleted_during_the_public_check_is_put_back(release, mend, monkeypatch, command):
    deleted = delete_when_the_public_check_begins(release, monkeypatch)
    report = mend(*command, "--cdn-wait=0").json
    assert deleted.is_set()
    assert release.url(SIDECAR) in report["refreshed"]
    assert report["verification"]["mismatches"] == []
    release.assert_agreement()


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_plain_verify_blames_no_cache_for_it(release, wire, mend, monkeypatch, when):
    if when == "before":
        release.delete(SIDECAR, ["s3"])
    else:
        delete_when_the_public_check_begins(release, monkeypatch)
    failed = mend("verify", "--cdn-wait=0", expect=6)
    assert failed.json["verification"]["mismatches"][0]["where"] == release.url(SIDECAR)
    assert failed.json["verification"]["purge"] == []
    assert "purge" not in failed.stderr
    assert not wire.writes()


def test_one_deleted_during_the_purge_is_put_back_before_that_ends_and_is_purged(release, tmp_path):
    present = []

    def look():
        present.append(SIDECAR in release.keys("s3"))
        if len(present) == 1:
            release.delete(SIDECAR, ["s3"])
        elif present[-1]:
            apis.finish()

    with MirrorHost(release) as host, PurgeApis(release, host) as apis:
        apis.looks_until_done, apis.on_look = 8, look
        config = apis.site_file(tmp_path / "site.toml", ["cloudfront"])
        wheelmend("stage", "--config", config)
        wheelmend("commit", "--config", config)

    assert present[0]
    assert True in present[1:8]
    assert f"/{SIDECAR}" in apis.batches["cloudfront"][-1]
    assert_fixed(release)


def test_the_watch_outlasts_a_lambda_that_never_writes(release, wire, mend, tmp_path):
    before = release.snapshot()
    with SidecarLambda(release, wire, (0, 0.8, 0.8), 0, rewrites=False) as deleter:
        run = mend("stage").json["run"]
        mend("commit", "--run", run, "--sidecar-watch=3")
        assert len(deleter.deleted) == 3
        assert_fixed(release)
        install("pip", tmp_path, "--index-url", f"{release.public_url}/whl/test/rocm7.2/", "torch")
        assert run_python(tmp_path).returncode == 0

        assert "put it back" in mend("rollback", run, "--sidecar-watch=3").stderr
        assert len(deleter.deleted) == 6
    assert release.snapshot() == before


def test_the_watch_follows_a_wheel_that_someone_replaces(release, wire, mend):
    name = KEY.rpartition("/")[2]
    later = wheel_bytes(name, {}, metadata="Requires-Dist: later\n")
    assert metadata_of(later) != metadata_of(rebuilt())

    def replace_it(*_):
        release.put_wheel(KEY, later, sidecar=False)
        release.delete(SIDECAR, ["s3"])

    wire.once(lambda each: each.query.get("prefix", "").endswith("+rocm7.2"), replace_it)
    mend("refresh", "--sidecar-watch=1")
    assert release.get(SIDECAR) == metadata_of(later)
    release.assert_agreement()
