"""The history is a cache of the run records: it catches up, and survives any damage."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.proxy import error
from tests.support.publishing import KEY as TORCH
from tests.support.week import module
from wheelmend.transaction import history

RELEASED_MAIN = "6ae4e8a"


@pytest.fixture(scope="module")
def older_source(tmp_path_factory):
    archive = ["git", "-C", Path(__file__).parents[2], "archive", RELEASED_MAIN, "src"]
    if not shutil.which("git") or (done := subprocess.run(archive, capture_output=True)).returncode:
        pytest.skip(f"needs a clone that has the commit {RELEASED_MAIN}")
    folder = tmp_path_factory.mktemp("older")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as tar:
        tar.extractall(folder, filter="data")
    return folder / "src"


@pytest.fixture
def older(week, older_source):
    def run(*args):
        command = [sys.executable, "-m", "wheelmend", *map(str, (*args, *week.flags))]
        environment = os.environ | {"PYTHONPATH": str(older_source)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        run_id = json.loads(done.stdout)["run"]
        assert json.loads((week.vault / f"runs/{run_id}/run.json").read_bytes())["format"] == 2
        return run_id

    return run


def told(week):
    events = week("runs", "--package", "demo").json["history"]
    return [(each["action"], each["files"][0]["now"].partition(" by ")[0]) for each in events]


def test_it_catches_up_with_an_older_wheelmend_on_the_same_vault(week, older):
    promotion = week.promote()
    saved = older(*week.withdrawing(), "--save")
    reissue = older(*week.fixing("b", "stable"), "--build-tag", "1")
    before = week.vault_files()
    assert reissue in week.refused("rollback", promotion, "--dry-run")
    assert week.vault_files() == before
    assert told(week)[1:] == [("yanked", "not live yet"), ("reissued", "in force")]
    assert week.vault_files() != before

    older("commit", "--run", saved)
    older("rollback", reissue)
    assert told(week)[1:3] == [("yanked", "in force"), ("reissued", "rolled back")]
    before = week.vault_files()
    assert told(week)[3:] == [("removed", "in force")]
    assert week.vault_files() == before
    week("rollback", promotion)
    assert week.gets("stable") is None


DAMAGE = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:20]),
    "emptied": lambda path: path.write_text("[]"),
    "not text": lambda path: path.write_bytes(b"\xff\x00"),
    "of another shape": lambda path: path.write_text('[{"run": 1}]'),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("file", ["bookmark.json", "projects/demo.json"])
def test_a_yank_and_a_rollback_get_past_damage(week, file, damage):
    fix, _ = week.fix("a"), week.fix("b")
    for command in (week.withdrawing(), ("rollback", fix, "--cascade")):
        DAMAGE[damage](week.vault / "history/1" / file)
        assert re.search(f"{file} is .*. The history is worked out", week(*command).stderr)
    assert (week.gets(), week.gets(requirement="demo==1.0")) == (None, module())
    assert "damaged" not in week("runs", "--package", "demo").stderr


@pytest.mark.parametrize("lost", ["history", "history/1/projects"])
def test_a_lost_history_is_worked_out_again(week, lost):
    week("rollback", week.run("rollback", week.fix()))
    week.yank()
    before = told(week)
    shutil.rmtree(week.vault / lost)
    assert told(week) == before


def test_a_damaged_record_is_named_and_read_again_once_it_is_back(week):
    fix = week.fix()
    shutil.rmtree(week.vault / "history")
    text = (record := week.vault / f"runs/{fix}/run.json").read_bytes()
    record.write_bytes(b"{")
    assert f"The history lacks run {fix}" in week(*week.withdrawing()).stderr
    record.write_bytes(text)
    assert told(week) == [("fixed", "in force"), ("yanked", "in force")]


def test_runs_below_the_bookmark_are_not_forgotten(week, monkeypatch):
    monkeypatch.setattr(history, "_IDS_KEPT", 2)
    fix, saved = week.fix(), week.run(*week.promoting, "--save")
    for reason in "abc":
        week("rollback", week.yank(reason))
    assert week.promote() == saved
    week.rebuild()
    assert fix in week("check", "--channel", "test").stdout


def test_sites_that_share_a_vault_have_histories_of_their_own(week):
    week.fix()
    shutil.copytree(week.root / "main", week.root / "second")
    text = (week.root / "site.toml").read_text()
    second = text.replace('url = "main"', 'url = "second"\nbackups = ".main.wheelmend"')
    (week.root / "site.toml").write_text(second)
    assert week("runs").json["runs"]
    assert not told(week)


def test_a_role_that_may_not_touch_history_or_leases_still_works(release, mend, wire):
    old = release.publish_broken()[TORCH]
    closed = ("wheelmend/history/", "wheelmend/leases/")
    wire.intercept = lambda r, _: r.key.startswith(closed) and error(403, "AccessDenied")
    run = mend("repackage").json["run"]
    warnings = mend("rollback", run).stderr
    assert "The history is worked out from the runs' records" in warnings
    assert "Going on without the lease on torch" in warnings
    assert release.get(TORCH) == old
    release.assert_agreement()


def test_a_plan_costs_the_same_with_many_runs_of_other_projects(release, mend, wire):
    release.publish_broken()
    mend("rollback", run := mend("repackage").json["run"])

    def requests_of_a_plan():
        mend("plan")
        wire.requests.clear()
        mend("plan")
        assert not wire.writes()
        return len(wire.requests)

    alone = requests_of_a_plan()
    record = release.get(f"wheelmend/runs/{run}/run.json").decode()
    for number in range(30):
        other = f"20200101T0000{number:02}.000Z-00000000"
        text = record.replace(run, other).replace("torch-", f"other{number % 3}-")
        release.put(f"wheelmend/runs/{other}/run.json", text.encode(), ["s3"])
    assert requests_of_a_plan() == alone
    assert mend("runs", "--package", "other1").json["history"]
