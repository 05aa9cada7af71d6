"""What a released wheelmend left in the buckets still opens. Never regenerate these files."""

import base64
import json
from pathlib import Path

import pytest

from tests.support.programs import wheelmend
from tests.support.release import STORES, Release
from tests.support.stored_runs import restore
from tests.support.wheels import contents, sha256

# Each "half" run was killed when its first wheel was live on S3 alone, under the old pages.
# half-committed has two wheels, every selection flag, and a recipe that adds a file.
OPEN = ["staged", "half-committed", "half-reissued", "half-rolled-back"]
ALL = [*OPEN, "reissued", "rolled-back"]


def test_a_run_of_format_1_is_listed_verified_and_rolled_back(server, monkeypatch):
    stored = json.loads(Path(__file__).with_name("format-1.json").read_text())
    with Release(server, ("format-1", "format-1-r2")) as release:
        for name, value in release.environment().items():
            monkeypatch.setenv(name, value)
        for store, objects in stored.items():
            for key, saved in objects.items():
                text = json.dumps(saved.get("json")).encode()
                data = text if "json" in saved else base64.b64decode(saved["base64"])
                release.put(key, data, [store], ChecksumAlgorithm="SHA256", **saved["headers"])
        [key] = release.wheel_keys()

        [run] = wheelmend("runs", *release.flags, "--json").json["runs"]
        assert (run["state"], run["wheels"]) == ("committed", [key])
        wheelmend("verify", *release.flags, "--run", run["id"], "--rehash")
        assert "torch/lib/libnuma.so" in contents(release.get(key))
        fixed = release.snapshot()
        wheelmend("commit", "--run", run["id"], *release.flags)
        wheelmend("repackage", *release.flags)
        assert release.snapshot() == fixed
        assert wheelmend("runs", *release.flags, "--json").json["runs"] == [run]
        wheelmend("rollback", run["id"], *release.flags)

        assert "torch/lib/libnuma.so" not in contents(release.get(key))
        assert release.head(key)["ContentType"] == "application/zip"
        release.assert_agreement()

        wheelmend("prune", "--older-than", "0", *release.flags)
        assert not backups(release)


@pytest.fixture
def stored(release, wire, tmp_path, monkeypatch):
    """Restores format-1-NAME.json, in a working directory that holds the run's recipes."""
    wire.r2_rules.seconds_between_writes = 0
    monkeypatch.chdir(tmp_path)
    return lambda name, **options: restore(
        Path(__file__).with_name(f"format-1-{name}.json"), release, tmp_path, **options
    )


def backups(release):
    return [(store, key) for store in STORES for key in release.keys(store, "wheelmend/backups/")]


def states(mend):
    return {run["id"]: run["state"] for run in mend("runs").json["runs"]}


def assert_live(release, run, hashes):
    """Both stores hold just these wheels, with their sidecars and links, and no open upload."""
    assert {key: sha256(release.get(key)) for key in release.wheel_keys()} == hashes
    release.assert_agreement()
    for store in STORES:
        sidecars = [key for key in release.keys(store, "whl/") if key.endswith(".metadata")]
        assert sidecars == [f"{key}.metadata" for key in sorted(hashes)]
        assert {release.head(key, store)["ContentType"] for key in hashes} == {"application/zip"}
        assert not release.open_uploads(store, also=run.upload_keys)


def assert_finished(release, mend, run):
    assert_live(release, run, run.after)
    undone = {each["id"]: "rolled-back" for each in run.runs[1:]}
    assert states(mend) == {run.id: "committed"} | undone


@pytest.mark.parametrize("name", ALL)
def test_a_stored_run_is_listed_finished_by_id_and_rolled_back(release, mend, wire, stored, name):
    run = stored(name)
    listed = mend("runs").json["runs"]
    assert [{field: each[field] for field in run.runs[0]} for each in listed] == run.runs

    assert mend("commit", "--run", run.id).json["run"] == run.id
    assert_finished(release, mend, run)
    assert not [each for each in wire.requests if each.operation == "CreateMultipartUpload"]
    mend("verify", "--run", run.id, "--rehash")

    mend("rollback", run.id)
    assert_live(release, run, run.before)
    assert states(mend)[run.id] == "rolled-back"


@pytest.mark.parametrize("name", ALL)
def test_the_same_command_finishes_a_stored_run_which_is_then_pruned(release, mend, stored, name):
    run = stored(name)
    if name in OPEN:
        needed = backups(release)
        mend("prune", "--older-than", "0")
        assert backups(release) == needed
        assert mend(*run.command).json["run"] == run.id
    else:
        mend(*run.command)
    assert_finished(release, mend, run)

    replaced = "reissued" not in name
    assert bool(backups(release)) == replaced
    mend("prune", "--older-than", "0")
    assert not backups(release)
    assert {each["pruned"] for each in mend("runs").json["runs"]} == {replaced}
    assert_live(release, run, run.after)
    mend("rollback", run.id, expect=8 if replaced else 0)  # A reissue needs no backup.
    assert_live(release, run, run.after if replaced else run.before)


@pytest.mark.parametrize("name", OPEN)
def test_a_stored_run_whose_uploads_expired_is_staged_again(release, mend, stored, name, tmp_path):
    run = stored(name, uploads_expired=True)
    for recipe_file in tmp_path.iterdir():  # The record must be enough.
        recipe_file.unlink()
    mend("commit", "--run", run.id)
    assert_finished(release, mend, run)


@pytest.mark.parametrize("name", OPEN)
def test_a_stored_run_is_rolled_back_unfinished(release, mend, stored, name):
    run = stored(name)
    mend("rollback", run.id)
    assert_live(release, run, run.before)
    assert states(mend)[run.id] == ("aborted" if name == "staged" else "rolled-back")
