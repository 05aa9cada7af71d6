"""What wheelmend stored in record format 2 still opens, in folders and in buckets.

Commit 6ae4e8a wrote the runs in format-2/, killed by SIGKILL where one is half done, and also the
outcomes of finishing each and of rolling it back. Never regenerate these files.
"""

import re

import pytest

from tests.support.stored_sites import FIXTURES, StoredBuckets, StoredFolders, load

# Each operation has a story in folders, with every state, and one in buckets, with one state.
# A test works on the newest run. In the states that begin with "roll", that is a rollback.
# Three more stories: "outside" publishes a file from a path, "given-up" was rolled back when half
# committed, and "partly" had its purge refused, one wheel of two rolled back, and was then pruned.
IN_FOLDERS = [
    (path.stem, state)
    for path in sorted(FIXTURES.glob("folders-*.json"))
    for state in load(path.stem)["states"]
]

# 6ae4e8a got these files wrong in these rollbacks. The outcome that is stored is the right one,
# which it reached another way: by finishing the run first, or by fixing the wheel anew.
WRONG_FILES = {
    ("folders-given-up-rolled-back", "undone"): (
        r".*/demo/index\.(html|json)|mirror/.*-py311-.*\.whl",
        "the fix comes back under the old requires-python, and without its mode in the mirror",
    ),
}


def in_folders(states=""):
    """Runs a test on each stored state whose name matches."""
    cases = [case for case in IN_FOLDERS if re.search(states, case[1])]
    return pytest.mark.parametrize("site", cases, ids="-".join, indirect=True)


@pytest.fixture
def site(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with StoredFolders(*request.param, tmp_path) as restored:
        restored.restore()
        yield restored


@pytest.fixture
def buckets(server, operation, state, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with StoredBuckets(f"buckets-{operation}", state, tmp_path) as restored:
        restored.restore(server)
        yield restored


def assert_says(listed, stored):
    """A later release may say more."""
    pairs = zip(listed, stored, strict=True)
    assert [{field: now[field] for field in then} for now, then in pairs] == stored


def assert_listed(site):
    assert_says(site.run("runs")["runs"], site.runs)
    assert_says(site.run("runs", site.id)["runs"][0]["details"], site.saved["details"])


def assert_outcome(site, name):
    outcome = site.saved["outcomes"][name]
    states = {run["id"]: run["state"] for run in site.run("runs")["runs"]}
    assert [states[run["id"]] for run in site.runs] == outcome["states"]
    assert not site.pending()

    served, expected = site.served(), site.served_after(outcome)
    if (site.name, name) == ("folders-check-staged", "finished"):
        # 6ae4e8a listed a wheel again without the upload time that its link in JSON has.
        for store in ("main", "mirror"):
            assert served[f"{store}/test/cpu/demo/index.html"][0][-1].pop("data-upload-time")
    if served != expected and (site.name, name) in WRONG_FILES:
        paths, fault = WRONG_FILES[site.name, name]
        assert served.keys() == expected.keys()
        assert all(served[path] == expected[path] or re.fullmatch(paths, path) for path in served)
        pytest.xfail(fault)
    assert served == expected


def prune(site):
    held = len(site.backups())
    assert len(site.run("prune", "--older-than", "0")["backups"]) == held
    assert not site.backups()


@in_folders()
def test_a_stored_run_is_listed_finished_by_id_and_rolled_back(site):
    assert_listed(site)
    assert site.run("commit", "--run", site.id)["run"] == site.id
    assert_outcome(site, "finished")

    is_pruned = site.runs[0]["pruned"]
    site.run("rollback", site.id, expect=8 if is_pruned else 0)
    assert_outcome(site, "finished" if is_pruned else "undone")


@in_folders("^(?!pruned)")
def test_the_same_command_finishes_a_stored_run_which_is_then_pruned(site):
    is_open = site.runs[0]["state"] in ("planned", "committing")
    if is_open:
        assert not site.run("prune", "--older-than", "0")["backups"]
    finished = site.run(*site.saved["command"])["run"]
    prune(site)
    assert_outcome(site, "finished")
    assert finished == site.id or not is_open


@in_folders("staged|half")
def test_a_stored_run_is_rolled_back_unfinished(site):
    site.run("rollback", site.id)
    assert_outcome(site, "undone-unfinished")


@in_folders("staged")
def test_a_stored_run_whose_pending_files_are_gone_is_staged_again(site):
    site.lose_pending()
    for name in ("cure.toml", "NOTICE"):  # The record must be enough.
        (site.folder / name).unlink(missing_ok=True)
    site.run("commit", "--run", site.id)
    assert_outcome(site, "finished")


@in_folders("unpurged")
def test_the_same_command_purges_what_a_stored_run_could_not(site):
    [run] = (saved["json"] for path, saved in site.files.items() if path.endswith("/run.json"))
    site.run(*site.saved["command"])
    assert site.purged >= set(run["unpurged"]) > set()


@pytest.mark.parametrize("site", [("folders-partly", "rolled-back")], ids="-".join, indirect=True)
def test_a_stored_run_that_was_partly_rolled_back_is_rolled_back_with_its_last_wheel(site):
    fix = site.runs[1]
    site.run("rollback", fix["id"], "--wheel", fix["wheels"][1])
    assert site.run("runs", fix["id"])["runs"][0]["state"] == "rolled-back"
    at_once = site.story["states"]["unpurged"]["outcomes"]["undone"]
    assert site.served() == site.served_after(at_once)


# A command costs several times as much in buckets, so there each run is finished in one way.
@pytest.mark.parametrize(
    ("operation", "state", "by"),
    [
        ("repackage", "staged", "command"),
        ("reissue", "rolled-back", "id"),
        ("promote", "half-committed", "command"),
        ("yank", "committed", "id"),
        ("remove", "half-committed", "id"),
        ("check", "staged", "id"),
        ("rollback", "half-committed", "command"),
    ],
)
def test_a_run_in_buckets_is_listed_finished_rolled_back_and_pruned(buckets, by):
    assert_listed(buckets)
    command = ["commit", "--run", buckets.id] if by == "id" else buckets.saved["command"]
    assert buckets.run(*command)["run"] == buckets.id
    assert_outcome(buckets, "finished")

    buckets.run("rollback", buckets.id)
    prune(buckets)
    assert_outcome(buckets, "undone")


@pytest.mark.parametrize(("operation", "state"), [("promote", "half-committed")])
def test_a_run_in_buckets_is_rolled_back_unfinished(buckets):
    buckets.run("rollback", buckets.id)
    assert_outcome(buckets, "undone-unfinished")


@pytest.mark.parametrize(("operation", "state"), [("repackage", "staged")])
def test_a_run_in_buckets_whose_uploads_expired_is_staged_again(buckets):
    buckets.lose_pending()
    buckets.run("commit", "--run", buckets.id)
    assert_outcome(buckets, "finished")
