"""Inputs, outputs, the log and signals."""

import json
import os
import re
import signal
import subprocess
import sys
import threading

import pytest

from tests.github.broken_wheel import broken_wheel
from tests.support.github_step import finished_step, run_step, step_environment
from tests.support.libraries import broken_torch_files
from tests.support.release import Release
from tests.support.wheels import PLATFORM, build_wheel, sha256, torch_name, wheel_bytes
from wheelmend.cli.view import Output
from wheelmend.github import matrix, outputs

PYTHONS = ("cp312-cp312", "cp314-cp314", "cp314-cp314t")
RUN = "20260707T120000.000Z-00000000"


def job_names(plan):
    return [job["name"] for job in json.loads(plan.outputs["matrix"])["include"]]


@pytest.mark.parametrize("apart", [",", ", ", " ", "\n", "\r\n", " ,\r\n"])
def test_lists_may_be_typed_in_any_way(release, step, site, apart):
    release.publish_broken(("rocm7.1", "rocm7.2", "rocm7.3"), PYTHONS)
    lists = {"rocm": ["7.1", "ROCm7.3"], "python": ["3.12", "3.14T"]}
    lists |= {"recipe": ["rocm-bare-names"] * 2, "accept-sha256": ["a" * 64, "B" * 64]}
    typed = {name: apart.join(values) + apart for name, values in lists.items()}

    plan = step(" Plan\r\n", **site | typed)

    assert plan.outputs["matrix-size"] == "4"
    assert job_names(plan) == [
        f"{variant}, Python {python}"
        for variant in ("rocm7.1", "rocm7.3")
        for python in ("3.12", "3.14t")
    ]


def test_jobs_that_differ_only_in_platform_say_so(release, step, site):
    [key] = release.publish_broken(pythons=PYTHONS[:1])
    other = key.replace(PLATFORM, "linux_riscv64")
    release.put_wheel(other, wheel_bytes(other.rpartition("/")[2], broken_torch_files()))
    platforms = [name.rpartition(" ")[2] for name in job_names(step("plan", **site))]
    assert sorted(platforms) == ["linux_riscv64", PLATFORM]


def test_a_fix_of_more_wheels_than_jobs_is_split_by_bytes(release, step, site, monkeypatch):
    monkeypatch.setattr(matrix, "MOST_JOBS", 2)
    monkeypatch.setattr(matrix, "BYTES_A_JOB", 1)
    release.publish_broken(pythons=PYTHONS[:2])
    [big] = release.publish_broken(pythons=PYTHONS[2:], more={"big": os.urandom(1 << 20)})
    plan = step("plan", save="true", **site)
    jobs = json.loads(plan.outputs["matrix"])["include"]
    assert jobs[0] == {
        "name": "part 1 of 2: 1 wheel, 1 MB",
        "wheel": big,
        "variant": "rocm7.2",
        "python": "3.14t",
    }
    assert (jobs[1]["python"], plan.outputs["matrix-size"]) == ("3.12, 3.14", "2")
    for job in jobs:
        step("stage", run=plan.outputs["run"], wheel=job["wheel"], **site)
    assert step("commit", run=plan.outputs["run"], **site).outputs["state"] == "committed"


def test_a_matrix_that_github_would_refuse_is_an_error(release, step, site, monkeypatch):
    monkeypatch.setattr(outputs, "LONGEST_LIST", 300)
    release.publish_broken(pythons=PYTHONS)
    assert "3 wheels need staging" in step("plan", expect=2, **site).summary


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({}, "command is missing"),
        ({"command": "repakage"}, 'Did you mean "repackage"'),
        ({"command": "repackage", "dry-run": "yes"}, "dry-run is 'yes'"),
        ({"command": "runs", "dry-run": "0"}, "dry-run is '0'"),
        ({"command": "repackage", "summary": "off"}, "summary is 'off'"),
        ({"command": "repackage", "dry_run": "true"}, 'input dry_run. Did you mean "dry-run"'),
        ({"command": "stage", "dry-run": "true"}, "has no dry run"),
        ({"command": "commit", "dry-run": "TRUE"}, "has no dry run"),
        ({"command": "refresh", "dry-run": "true"}, "has no dry run"),
        ({"command": "plan", "save": "true", "dry-run": "true"}, "has no dry run"),
        ({"command": "stage", "output-dir": "out"}, "does not take the input output-dir"),
        ({"command": "commit", "run": RUN, "python": "3.12"}, "python has no effect beside --run"),
        ({"command": "commit", "run": RUN, "wheel": "a.whl"}, "wheel has no effect beside --run"),
        ({"command": "rollback"}, "needs the input run"),
        ({"command": "prune"}, "needs the input older-than"),
        ({"command": "repackage", "version": "--help"}, "'--help' is not a version"),
        ({"command": "repackage", "comment-on": "soon"}, "names no issue"),
        ({"command": "wait-for-indexer", "committed-at": "noon"}, "is not a time"),
    ],
)
def test_a_bad_input_stops_the_step_before_any_request(release, wire, tmp_path, inputs, cause):
    step = run_step(tmp_path, inputs, expect=2)
    [error] = step.commands("error")
    assert cause in error
    assert step.outputs["exit-status"] == "2"
    assert step.summary.startswith("## wheelmend: Failed")
    assert not wire.requests


def test_dry_runs_write_nothing(release, wire, mend, step, site):
    release.publish_broken(("rocm7.1", "rocm7.2"))
    live = mend("repackage", "--rocm", "7.1").json["run"]
    staged = mend("stage", "--rocm", "7.2").json["run"]
    wire.requests.clear()
    for command, inputs in {
        "repackage": {},
        "plan": {"save": "false"},
        "runs": {"smoke": "False"},
        "rollback": {"run": live},
        "abort": {"run": staged},
        "prune": {"older-than": "0"},
    }.items():
        assert "committed-at" not in step(command, dry_run=" True ", **site | inputs).outputs
        assert not wire.writes(), command
    assert "nothing to abort" in step("abort", 5, dry_run="true", run=live, **site).summary


def test_the_word_none_means_no_public_url(release, step, site):
    release.publish_broken()
    done = step("repackage", **site | {"public-url": "None"})
    assert len(done.result["verification"]["checked"]) == 2
    assert done.outputs["undo"].endswith("--public-url ''")


@pytest.mark.parametrize(
    ("channel", "prefix"), [("test", "whl/test"), ("Nightly", "whl/nightly"), ("release", "whl")]
)
def test_the_indexer_gets_the_channels_prefix(server, step, monkeypatch, channel, prefix):
    with Release(server, ("pytorch", "pytorch-downloads"), prefix) as release:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        release.publish_broken()
        plan = step("plan", channel=channel, bucket="s3://pytorch/")
    for bucket in release.buckets.values():
        server.client.delete_bucket(Bucket=bucket)
    assert plan.outputs["indexer-prefix"] == prefix
    assert "indexer-skip-reason" not in plan.outputs


def test_audit_diff_and_status_report_in_summary_and_annotations(step, tmp_path):
    old = broken_wheel(tmp_path / "with space")
    step("repackage", wheel=old, output_dir="out")
    new = f"out/{old.name}"

    audit = step("audit", expect=4, wheel=f"{old}\n{new}", result_file="reports/audit.json")
    assert any("libnuma.so" in line for line in audit.commands("error"))
    assert 'kind = "alias"' in audit.summary
    assert json.loads((tmp_path / "reports/audit.json").read_text()) == audit.result
    step("audit", wheel=old, waive=", ".join(each["check"] for each in audit.result["findings"]))

    assert "| added | torch/lib/libnuma.so |" in step("diff", old=old, new=new).summary

    status = step("status", wheel=old)
    assert "| still-needed |" in status.summary
    assert "rocm-bare-names is still needed" in status.commands("warning")[0]
    assert not step("status", wheel=new).commands("warning")


def test_a_result_too_large_for_an_output_is_left_out(step, tmp_path):
    old = build_wheel(tmp_path / "old", torch_name(), {})
    files = {f"torch/{'x' * 900}{number}.py": "" for number in range(1200)}
    diff = step("diff", old=old, new=build_wheel(tmp_path, torch_name(), files))
    assert diff.outputs["result"] == ""
    assert "result-file" in diff.outputs["warnings"]
    assert len(diff.summary.encode()) < 1 << 20
    assert "1,200 added" in diff.summary


def test_no_text_becomes_a_workflow_command(step, tmp_path):
    text = "a\n::stop-commands::x\r::stop-commands::x\n \t::stop-commands::x ##[stop-commands]x\n"
    old = build_wheel(tmp_path / "old", torch_name(), {"torch/a.py": text})
    new = build_wheel(tmp_path, torch_name(), {"torch/a.py": text + "b", "::stop-commands::": ""})
    for done in (step("diff", old=old, new=new), step("status", expect=3, wheel=f"./{text}")):
        assert "stop-commands" in done.log
        assert not done.commands("stop-commands")
        assert done.commands("group")
        assert done.commands("endgroup")


def test_nor_does_what_a_library_prints(step, monkeypatch):
    def noisy(args, reporter):
        print("::stop-commands::x", file=sys.stderr)
        return Output("Runs", [], {})

    monkeypatch.setattr("wheelmend.cli.runs.run", noisy)
    done = step("runs")
    assert "stop-commands" in done.log
    assert not done.commands("stop-commands")


@pytest.mark.parametrize("on_runner", ["true", ""])
def test_secrets_are_masked_and_reach_no_report(github, tmp_path, on_runner):
    secret = "dummy_r2_secret"
    inputs = {"command": "audit", "wheel": f"./{secret}", "comment-on": "7", "note": secret}
    done = run_step(tmp_path, inputs, 3, R2_SECRET_ACCESS_KEY=secret, GITHUB_ACTIONS=on_runner)
    assert (f"::add-mask::{secret}" in done.commands()) == bool(on_runner)
    [comment] = github.comments["caller/releases#7"]
    log = re.sub("::add-mask::.*", "", done.log)
    assert secret not in f"{log}{done.summary}{done.outputs}{comment}"


def test_a_quiet_step_writes_a_summary_only_on_failure(step, tmp_path):
    wheel = broken_wheel(tmp_path)
    assert step("status", wheel=wheel, summary="false").summary == ""
    assert "(failed)" in step("audit", expect=4, wheel=wheel, summary="false").summary


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_step_cleanly(release, wire, step, site, tmp_path, number):
    [(key, old)] = release.publish_broken().items()
    arrived, signalled = threading.Event(), threading.Event()

    def hold(request, send):
        arrived.set()
        signalled.wait()

    wire.once(lambda request: request.operation == "UploadPart", hold)
    environment = os.environ | step_environment(tmp_path, {"command": "repackage"} | site)
    command = [sys.executable, "-m", "wheelmend.github"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        assert arrived.wait(120)
        process.send_signal(number)
        signalled.set()
        log = process.communicate()[0]

    stopped = finished_step(tmp_path, process.returncode, log)
    assert (stopped.status, stopped.outputs["exit-status"]) == (130, "130")
    assert "Traceback" not in log
    assert "Interrupted." in stopped.summary
    assert sha256(release.get(key)) == sha256(old)
    step("repackage", **site)
    release.assert_agreement()
