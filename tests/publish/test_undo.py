"""`runs`, `rollback`, `abort` and `prune`."""

import pytest

from tests.support.programs import wheelmend
from tests.support.publishing import KEY, NAME, VARIANTS, statuses
from tests.support.release import Release
from tests.support.wheels import sha256, wheel_bytes


def states(mend):
    return [run["state"] for run in mend("runs").json["runs"]]


@pytest.mark.parametrize("sidecar", [True, False])
@pytest.mark.any_store
def test_rollback_restores_everything_and_can_be_rolled_back(release, mend, wire, sidecar):
    release.publish_broken(VARIANTS, sidecar=sidecar, CacheControl="max-age=9", Metadata={"a": "b"})
    before = release.snapshot()
    run = mend("repackage").json["run"]
    fixed = release.snapshot()

    assert statuses(mend("rollback", run, "--dry-run")) == ["would-fix"] * 2
    assert release.snapshot() == fixed
    undo = mend("rollback", f" {run.lower()} ").json["run"]
    assert release.snapshot() == before
    assert states(mend) == ["committed", "rolled-back"]

    wire.requests.clear()
    assert statuses(mend("rollback", run)) == ["already-fixed"] * 2
    assert not wire.writes()
    mend("rollback", undo)
    assert release.snapshot() == fixed


@pytest.mark.any_store
def test_rollback_gives_a_stale_mirror_the_primarys_original(release, mend):
    release.publish_broken()
    before = release.snapshot()
    release.put_wheel(KEY, wheel_bytes(NAME, {"torch/older.py": ""}), ["r2"], ContentType="a/b")
    mend("rollback", mend("repackage").json["run"])
    after = release.snapshot()
    assert after["r2", KEY] == after["s3", KEY] == before["s3", KEY]
    release.assert_agreement()


@pytest.mark.any_store
def test_rollback_of_a_run_in_which_one_wheel_only_needed_its_mirror(release, mend):
    old = release.publish_broken(VARIANTS)
    mend("repackage", "--wheel", NAME)
    fixed = release.get(KEY)
    release.delete(KEY, ["r2"])
    mend("rollback", mend("repackage").json["run"])
    assert {key: release.get(key) for key in old} == old | {KEY: fixed}
    release.assert_agreement()


@pytest.mark.parametrize("claims", ["truth", "nothing", "the hash that the run wrote"])
@pytest.mark.any_store
def test_rollback_refuses_to_overwrite_a_later_change(release, mend, claims):
    old = release.publish_broken(VARIANTS)
    run = mend("repackage").json["run"]
    checksum = {"truth": True, "nothing": False}.get(claims, sha256(release.get(KEY)))
    release.put_wheel(KEY, wheel_bytes(NAME, {"torch/later.py": ""}), checksum=checksum)
    later = release.snapshot()

    assert f"{KEY} was changed after run {run}" in mend("rollback", run, expect=5).stderr
    assert release.snapshot() == later
    assert "planned" not in states(mend)
    assert not release.open_uploads("s3") + release.open_uploads("r2")

    other = KEY.replace("7.2", "7.1")
    mend("rollback", run, "--wheel", other.rpartition("/")[2])
    assert (release.get(other), sha256(release.get(KEY))) == (old[other], later["s3", KEY][0])


@pytest.mark.parametrize("checksum", [True, False])
@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
@pytest.mark.any_store
def test_rollback_refuses_to_overwrite_a_later_change_on_the_mirror(release, mend, checksum, flags):
    release.publish_broken()
    run = mend("repackage").json["run"]
    release.put_wheel(KEY, wheel_bytes(NAME, {"torch/later.py": ""}), ["r2"], checksum=checksum)
    later = release.snapshot()
    refusal = mend("rollback", run, *flags, expect=5).stderr
    assert f"{release.url(KEY, 'r2')} was changed after run {run}" in refusal
    assert (release.snapshot(), states(mend)) == (later, ["committed"])


def test_rollback_takes_a_mirror_that_only_lost_its_checksum(release, mend):
    release.publish_broken()
    before = release.snapshot()
    run = mend("repackage").json["run"]
    release.put_wheel(KEY, release.get(KEY), ["r2"], checksum=False)
    mend("rollback", run)
    assert release.snapshot() == before


def test_buckets_that_share_a_backup_bucket_leave_each_others_runs_alone(release, mend):
    release.publish_broken()
    before = release.snapshot()
    with Release(release.server) as other:
        other.publish_broken()
        theirs = [*other.flags, "--r2-bucket", other.buckets["r2"]]
        theirs += ["--backup-bucket", release.buckets["s3"]]
        run = mend("stage").json["run"]
        assert "No staged run" in wheelmend("commit", *theirs, expect=1).stderr
        wheelmend("repackage", *theirs)
        assert (release.snapshot(), states(mend)) == (before, ["committed", "planned"])
        mend("commit")
        wheelmend("prune", "--older-than", "0", *theirs)
    mend("rollback", run)
    assert release.snapshot() == before


@pytest.mark.any_store
def test_rollback_refuses_a_damaged_backup(release, mend):
    release.publish_broken()
    run = mend("repackage").json["run"]
    fixed = release.snapshot()
    [backup] = release.keys("s3", "wheelmend/backups/")
    release.put(backup, wheel_bytes(NAME, {}), ["s3"])
    assert "not the original's" in mend("rollback", run, expect=5).stderr
    assert release.snapshot() == fixed


@pytest.mark.parametrize("command", ["abort", "rollback"])
@pytest.mark.any_store
def test_giving_up_a_staged_run_drops_its_uploads(release, mend, command):
    release.publish_broken()
    before = release.snapshot()
    run = mend("stage").json["run"]
    assert [len(release.open_uploads(store)) for store in ("s3", "r2")] == [1, 1]
    mend(command, run)
    assert release.open_uploads("s3") + release.open_uploads("r2") == []
    assert "is aborted" in mend("commit", "--run", run, expect=5).stderr
    assert release.snapshot() == before
    done = mend("repackage").json["run"]
    assert "nothing to abort" in mend("abort", done, expect=5).stderr
    assert states(mend) == ["committed", "aborted"]


@pytest.mark.any_store
def test_prune_deletes_only_old_backups_of_ended_runs(release, mend):
    release.publish_broken(VARIANTS)
    done = mend("repackage", "--rocm", "rocm7.1").json["run"]
    staged = mend("stage", "--rocm", "rocm7.2").json["run"]

    def backups():
        keys = release.keys("s3", "wheelmend/backups/") + release.keys("r2", "wheelmend/")
        return sorted(key.split("/")[2] for key in keys)

    assert mend("prune", "--older-than", "1").json["backups"] == []
    assert len(mend("prune", "--older-than", "0", "--dry-run").json["backups"]) == 2
    assert backups() == [done, done, staged, staged]
    mend("prune", "--older-than", "0")
    assert backups() == [staged, staged]
    assert "were pruned" in mend("rollback", done, expect=8).stderr
