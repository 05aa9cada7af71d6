"""The committed workflows, run by act against MinIO."""

import json
import os
import re
import shutil
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from tests.support.github_act import Act, example
from tests.support.github_step import ROOT
from tests.support.programs import INSTALLERS, install, run_python
from tests.support.proxy import error
from tests.support.wheels import contents, sha256, wheel_bytes

pytestmark = [pytest.mark.minio, pytest.mark.confined]

HERE = "cp{0}{1}-cp{0}{1}".format(*sys.version_info)
VARIANTS, PYTHONS = ("rocm7.1", "rocm7.2"), (HERE, "cp314-cp314t")
ROLE = "arn:aws:iam::000000000000:role/dummy"
RECIPE = """\
name = "add-notice"
[[fix]]
kind = "add-file"
path = "torch/NOTICE"
source = "NOTICE"
"""
SITE_FILE = """\
public-url = "{public_url}"

[defaults]
package = "demo"
version = "1.0"
recipes = "notice.toml"

[[stores]]
name = "main"
url = "s3://{bucket}"

[channels.stable]
pages = ["whl/simple/{{project}}/index.html"]
"""
# Asks the test to spoil the index, then fails.
FAILING_INDEXER = """\
import os, sys, urllib.request
path = f"/manage_v2/{sys.argv[1]}/{os.environ['R2_BUCKET_NAME']}"
urllib.request.urlopen(os.environ["GITHUB_API_URL"] + path)
sys.exit(1)
"""


@pytest.fixture
def act(release, github, tmp_path):
    return Act(tmp_path, {"R2_ACCOUNT_ID": "loopback"})


@pytest.fixture
def for_real(release, site):
    return site | {"r2-bucket": release.buckets["r2"], "aws-role": ROLE, "dry-run": False}


def assert_imports(release, target):
    install("pip", target, "--index-url", f"{release.public_url}/whl/test/rocm7.2/", "torch")
    assert run_python(target).returncode == 0


def test_a_failed_matrix_job_keeps_all_back_and_a_rerun_finishes(
    act, release, wire, github, for_real, tmp_path
):
    old = release.publish_broken(VARIANTS, PYTHONS)
    before = release.snapshot()
    (act.caller / "notice.toml").write_text(RECIPE)
    (act.caller / "NOTICE").write_text("from the caller")
    inputs = for_real | {
        "recipe": "rocm-bare-names, notice.toml",
        "rocm": "7.1\n7.2",
        "comment-on": "#7",
        "approval-environment": "sign-off",
        "max-parallel": 2,
    }
    wire.once(
        lambda request: (request.operation, request.key) == ("CreateMultipartUpload", min(old)),
        lambda *_: error(403, "AccessDenied"),
    )

    failed = act.call("repackage.yml", inputs, succeeds=False)

    assert sorted(each["status"] for each in failed.of("stage")) == [0, 0, 0, 8]
    assert "Approved." not in failed.log
    assert not failed.steps("publish")
    [comment] = github.comments["caller/releases#7"]
    assert "A Stage job failed" in comment["body"]
    assert re.search(r"For rocm7.1 [\d.]+<br>stores: to replace", comment["body"])
    assert release.snapshot() == before

    run = act.call("repackage.yml", inputs, outputs=["run", "wheels"])

    assert run.printed("run") == failed.of("stage")[0]["inputs"]["run"]
    assert "Stage rocm7.2, Python 3.14t" in run.log
    assert sorted(each["inputs"]["wheel"] for each in run.of("stage")) == sorted(old)
    assert (
        run.log.rindex("Back up the wheel") < run.log.index("Approved.") < run.log.index("Commit")
    )
    release.assert_agreement()
    assert_imports(release, tmp_path / "site")
    assert contents(release.get(min(old)))["torch/NOTICE"] == b"from the caller"
    hashes = {key: (sha256(data), sha256(release.get(key))) for key, data in old.items()}
    wheels = json.loads(run.printed("wheels"))
    assert {each["key"]: (each["old_sha256"], each["sha256"]) for each in wheels} == hashes

    [comment] = github.comments["caller/releases#7"]
    assert comment["body"].startswith("<!-- wheelmend:torch-2.13.0-test -->")
    for page in (run.of("verify")[0]["summary"], comment["body"]):
        assert all(each in page for pair in hashes.values() for each in pair)
        # What all four wheels share stands once, above their grid.
        assert re.findall(r"stores: (.*)", page) == ["live (S3, R2)"]
        assert page.count("| fixed<br>") == 4
        assert "Index check passed" in page
        assert "is skipped: it always writes to the bucket pytorch" in page
        assert f"wheelmend rollback {run.printed('run')} --bucket {release.buckets['s3']}" in page


def test_the_default_is_a_dry_run_with_no_role_no_approval_and_no_write(
    act, release, wire, mend, for_real
):
    release.publish_broken(VARIANTS, PYTHONS)
    del for_real["dry-run"]
    # Only the file that `config` names may say where credentials go.
    unnamed = SITE_FILE.format(public_url=release.public_url, bucket="elsewhere")
    (act.caller / "wheelmend.toml").write_text(unnamed)

    run = act.call("repackage.yml", for_real | {"approval-environment": "sign-off"}, ["wheels"])

    assert not wire.requests
    assert "Approved." not in run.log
    assert run.steps("dry-run") == ["checkout", "checkout", "repackage"]
    assert {each["job"] for each in run.journal} == {"dry-run"}
    promised = [each["sha256"] for each in json.loads(run.printed("wheels"))]
    assert promised == [each["sha256"] for each in mend("repackage").json["wheels"]]
    assert all(each in run.of("repackage")[0]["summary"] for each in promised)


def test_with_nothing_to_fix_the_run_is_green_and_mends_the_index(act, release, mend, for_real):
    release.publish_broken()
    stale = release.pages()
    mend("repackage")
    release.write_index(stale)

    (act.caller / "it.toml").write_text('[[select]]\npackage = "torch==2.13.0"\nvariants = "7.2"\n')
    inputs = for_real | {"selection": "it.toml"}

    run = act.dispatch((ROOT / ".github/workflows/repackage.yml").read_text(), inputs)

    assert run.of("plan")[0]["inputs"]["selection"] == "it.toml"
    assert not run.steps("stage")
    assert "1 already-fixed" in run.of("verify")[0]["summary"]
    release.assert_agreement()


def test_a_version_without_a_wheel_fails_the_plan(act, release, for_real):
    release.publish_broken()
    run = act.call("repackage.yml", for_real | {"rocm": "7.2, 7.3"}, succeeds=False)
    assert {each["job"] for each in run.journal} == {"plan"}
    assert re.search("No wheel matches .*rocm7.3", run.of("plan")[0]["summary"])


def test_the_example_callers_outlast_both_indexers_then_roll_back(pytorch, github, tmp_path):
    [key] = pytorch.publish_broken()
    before, stale = pytorch.snapshot(), pytorch.pages()
    act = Act(tmp_path, pytorch.environment() | {"R2_ACCOUNT_ID": "loopback", "PIP_NO_INDEX": "1"})
    scripts = act.test_infra / "s3_management"
    scripts.mkdir(parents=True)
    (scripts / "requirements.txt").touch()
    (scripts / "manage_v2.py").write_text(FAILING_INDEXER)
    hourly = github.add_indexer_run(datetime.now(UTC) - timedelta(minutes=5))
    seen_by_manage_v2 = []

    def interfere(method, path):
        if path.startswith("/manage_v2/"):
            seen_by_manage_v2.append((path, f"{key}.metadata" in pytorch.keys("s3")))
            pytorch.write_index(stale)
            return 200, {}, {}
        if len(github.requests) == 3:  # The second time that wheelmend looks.
            pytorch.write_index(stale)
            pytorch.delete(f"{key}.metadata", ["s3"])
            hourly["status"] = "completed"
        return None

    github.intercept = interfere
    inputs = {"dry-run": False, "rocm": "7.2"}

    run = act.dispatch(example("repackage-wheels.yml"), inputs, succeeds=False)

    assert run.steps("publish") == [
        *("checkout", "checkout", "setup_python", "assume_role", "commit", "wait-for-indexer"),
        *("assume_role", "refresh", "assume_role", "refresh", "verify"),
    ]
    assert seen_by_manage_v2 == [("/manage_v2/whl/test/pytorch-downloads", True)]
    assert re.search(
        r"Index check passed.*manage_v2.*: failure", run.of("verify")[0]["summary"], re.S
    )
    pytorch.assert_agreement()

    fixed = pytorch.snapshot()
    undo = {"command": "rollback", "run": run.of("commit")[0]["inputs"]["run"]}
    act.dispatch(example("manage-wheel-runs.yml"), undo)
    assert pytorch.snapshot() == fixed != before
    undone = act.dispatch(example("manage-wheel-runs.yml"), undo | {"dry-run": False})
    assert undone.steps("manage")[2:] == [
        *("rollback", "wait-for-indexer", "assume_role", "refresh", "verify")
    ]
    assert pytorch.snapshot() == before


def test_runs_abort_and_prune_by_dispatch(act, release, mend, for_real):
    release.publish_broken()
    staged = mend("stage").json["run"]
    workflow = (ROOT / ".github/workflows/runs.yml").read_text()

    listed = act.dispatch(workflow, for_real | {"command": "runs", "dry-run": True})
    act.dispatch(workflow, for_real | {"command": "abort", "run": staged})
    act.dispatch(workflow, for_real | {"command": "prune", "older-than": 0})

    assert f"{staged} | planned" in listed.of("runs")[0]["summary"]
    assert not release.open_uploads()
    assert not release.keys(prefix="wheelmend/backups/")


def test_a_site_file_gives_every_job_the_stores_and_the_defaults(act, release, github, tmp_path):
    name = "demo-1.0-py3-none-any.whl"
    old = wheel_bytes(name, {"demo.py": ""})
    release.put_wheel(f"whl/files/{name}", old, ["s3"], sidecar=False)
    link = f'<a href="../../files/{name}#sha256={sha256(old)}">{name}</a>\n'
    release.put("whl/simple/demo/index.html", link.encode(), ["s3"], ContentType="text/html")
    before = release.snapshot()
    folder = act.caller / "release"
    folder.mkdir()
    (folder / "notice.toml").write_text(RECIPE.replace("torch/", ""))
    (folder / "NOTICE").write_text("from the site's recipe")
    text = SITE_FILE.format(public_url=release.public_url, bucket=release.buckets["s3"])
    (folder / "site.toml").write_text(text)
    inputs = {"config": "release/site.toml", "aws-role": ROLE, "dry-run": False}

    run = act.call("repackage.yml", inputs | {"comment-on": "#7"}, outputs=["run"])

    for installer in INSTALLERS:
        index = f"{release.public_url}/whl/simple/"
        install(installer, tmp_path / installer, "--index-url", index, "demo")
        assert (tmp_path / installer / "NOTICE").read_text() == "from the site's recipe"
    assert not release.keys("r2")
    [comment] = github.comments["caller/releases#7"]
    assert comment["body"].startswith("<!-- wheelmend:release/site.toml-")
    assert "--config release/site.toml" in comment["body"]  # In the command that undoes the run.

    act.call("runs.yml", inputs | {"command": "rollback", "run": run.printed("run")})
    assert release.snapshot() == before


def test_doctor_tells_of_a_secret_that_is_not_passed(act, release, site):
    release.publish_broken()
    caller = yaml.safe_load(example("wheel-doctor.yml"))
    job, caller["on"] = caller["jobs"]["doctor"], caller.pop(True)
    job["with"] |= site | {"r2-bucket": release.buckets["r2"]}
    del job["secrets"]["R2_SECRET_ACCESS_KEY"]
    run = act.dispatch(yaml.safe_dump(caller), {"channel": "test"}, succeeds=False)
    assert re.search(r"secrets \| failed .*KEY` not set.* by name", run.of("doctor")[0]["summary"])


def test_the_self_test_of_ci(act):
    job = yaml.safe_load((ROOT / ".github/workflows/ci.yml").read_text())["jobs"]["self-test"]
    shutil.copytree(ROOT / "tests", act.caller / "tests")
    shutil.copy(act.wheelmend / "action.yml", act.caller)
    act.variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    act.variables["STAND_IN_STARTS_PYTHON"] = "1"  # The other tests fork the entry point.

    run = act.dispatch(yaml.safe_dump({"on": "workflow_dispatch", "jobs": {"it": job}}), {})

    assert [each["status"] for each in run.of("audit") + run.of("repackage")] == [4, 0]
