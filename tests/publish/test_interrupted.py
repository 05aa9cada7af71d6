"""A commit that stops part way: the index follows what is live, and both ways out are open."""

import signal

import pytest

from tests.support.libraries import broken_torch_files
from tests.support.programs import fork_wheelmend
from tests.support.proxy import error
from tests.support.publishing import KEY, NAME, PAGE, VARIANTS, assert_fixed, is_swap, rebuilt
from tests.support.wheels import build_wheel, sha256

DENIED = error(403, "AccessDenied")


def stop_before_the_mirror(mend, wire):
    wire.intercept = lambda request, _: is_swap(request, "r2") and DENIED
    assert "partly live" in mend("repackage", expect=8).stderr
    wire.intercept = None
    return mend("runs").json["runs"][0]["id"]


@pytest.mark.parametrize(
    ("refused", "stores"),
    [
        (lambda r: r.store == "r2" and r.key.endswith(".html"), ["s3"]),
        (lambda r: r.store == "r2" and r.is_write and r.key.endswith(".metadata"), ["s3", "r2"]),
    ],
)
def test_one_failure_in_the_refresh_does_not_stop_the_rest(release, mend, wire, refused, stores):
    old = release.publish_broken()[KEY]
    release.delete(f"{KEY}.metadata", ["r2"])
    wire.intercept = lambda request, _: refused(request) and DENIED
    mend("repackage", expect=8)
    assert release.get(KEY) != old
    for store in stores:
        assert release.get(PAGE, store) == release.pages(store)[PAGE]


def test_a_signal_during_the_refresh(release, wire):
    release.publish_broken()
    wire.once(
        lambda request: request.key == PAGE and request.is_write,
        lambda *_: process.send_signal(signal.SIGINT),
    )
    process = fork_wheelmend("repackage", *release.flags)
    process.communicate()
    assert process.returncode == 130
    assert_fixed(release)


def test_a_rerun_also_fixes_a_wheel_that_came_later(release, mend, wire):
    release.publish_broken()
    stop_before_the_mirror(mend, wire)
    release.publish_broken(["rocm7.1"])
    mend("repackage")
    assert len(release.wheel_keys()) == 2
    assert_fixed(release)


def test_it_can_be_rolled_back_without_the_mirror(release, mend, wire):
    release.publish_broken()
    before = release.snapshot()
    mend("rollback", stop_before_the_mirror(mend, wire), "--no-r2")
    assert release.snapshot() == before


def test_a_refused_rollback_leaves_the_run_open(release, mend, wire):
    release.publish_broken()
    run = stop_before_the_mirror(mend, wire)
    release.put_wheel(KEY, rebuilt(), ["s3"])
    mend("rollback", run, expect=5)
    assert mend("runs").json["runs"][0]["state"] == "committing"


@pytest.mark.minio
def test_after_a_conflict_rollback_undoes_the_other_wheels(release, mend, wire):
    old = release.publish_broken(VARIANTS)
    wire.once(is_swap, lambda *_: release.put_wheel(KEY, rebuilt()))
    mend("repackage", expect=5)
    assert "stays as it is" in mend("rollback", mend("runs").json["runs"][0]["id"]).stderr
    assert {key: release.get(key) for key in old} == old | {KEY: rebuilt()}
    release.assert_agreement()


@pytest.mark.minio
def test_after_a_conflict_on_the_mirror_rollback_undoes_the_other_wheels(release, mend, wire):
    old = release.publish_broken(VARIANTS)
    wire.once(lambda r: is_swap(r, "r2"), lambda *_: release.put_wheel(KEY, rebuilt(), ["r2"]))
    mend("repackage", expect=5)
    assert "stays as it is" in mend("rollback", mend("runs").json["runs"][0]["id"]).stderr
    assert {key: release.get(key, "r2") for key in old} == old | {KEY: rebuilt()}
    assert all(release.get(key) == old[key] for key in old.keys() - {KEY})


@pytest.mark.any_store
def test_an_original_that_was_no_sound_wheel_comes_back(release, mend, tmp_path):
    truncated = release.publish_broken()[KEY][:-50]
    release.put_wheel(KEY, truncated, sidecar=False)
    good = build_wheel(tmp_path, NAME, broken_torch_files())
    run = mend("repackage", "--wheel", good, "--accept-sha256", sha256(good)).json["run"]
    mend("rollback", run)
    assert release.get(KEY) == release.get(KEY, "r2") == truncated
