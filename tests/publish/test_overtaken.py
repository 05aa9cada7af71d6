"""A run that fails, or that another command overtakes while it is under way."""

import threading
from urllib.parse import quote

import pytest

from tests.support.programs import fork_wheelmend
from tests.support.proxy import error
from tests.support.publishing import KEY, PAGE, VARIANTS, assert_fixed, rebuilt, statuses
from tests.support.wheels import sha256


def is_page_write(request):
    return request.is_write and request.key.endswith(".html")


def no_upload_is_open(release):
    notes = [key for key in release.keys("s3", "wheelmend/runs/") if "/uploads/" in key]
    return not (release.open_uploads("s3") or release.open_uploads("r2") or notes)


def meanwhile(wire, matches, command, other):
    """Holds every matching request of a process until `other` is done. Returns how it ended."""
    arrived, done = threading.Event(), threading.Event()

    def hold(request, _):
        if matches(request) and "other" not in request.headers["authorization"].split("/")[2]:
            arrived.set()
            done.wait(120)

    wire.intercept = hold
    process = fork_wheelmend(*command)
    try:
        assert arrived.wait(120)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AWS_DEFAULT_REGION", "other")  # It shows in each request's signature.
            other()
    finally:
        done.set()
    stderr = process.communicate()[1]
    return process.returncode, stderr


def test_a_url_with_its_hash_finishes_its_open_run(release, mend, wire):
    old = release.publish_broken()[KEY]
    flags = ("--wheel", f"{release.public_url}/{quote(KEY)}#sha256={sha256(old)}")
    wire.intercept = lambda request, _: is_page_write(request) and error(403, "AccessDenied")
    failed = mend("repackage", *flags, expect=8).json
    assert sha256(old).encode() in release.get(PAGE)
    wire.intercept = None

    finished = mend("repackage", *flags)
    assert (finished.json["run"], statuses(finished)) == (failed["run"], ["fixed"])
    assert_fixed(release)
    assert statuses(mend("repackage", *flags)) == ["already-fixed"]
    assert [run["id"] for run in mend("runs").json["runs"]] == [failed["run"]]


def test_the_json_of_a_failed_commit_names_the_run(release, mend, wire):
    release.publish_broken()
    run = mend("stage").json["run"]
    wire.intercept = lambda request, _: is_page_write(request) and error(403, "AccessDenied")
    failed = mend("commit", expect=8).json
    assert (failed["run"], failed["error"]["exit_status"]) == (run, 8)


@pytest.mark.minio
def test_a_rollback_overtakes_a_commit_whose_page_writes_are_slow(release, mend, wire, monkeypatch):
    monkeypatch.setattr("wheelmend.transaction.lease.SECONDS_TO_EXPIRE", 3)
    release.publish_broken()
    before, run = release.snapshot(), mend("stage").json["run"]
    status, stderr = meanwhile(
        wire,
        lambda request: is_page_write(request) and request.store == "s3",
        ("commit", "--run", run, *release.flags),
        lambda: mend("rollback", run),
    )
    assert release.snapshot() == before
    assert status == 5
    assert f"Run {run} is rolled-back" in stderr


@pytest.mark.parametrize(
    "operation", ["CreateMultipartUpload", pytest.param("UploadPart", marks=pytest.mark.minio)]
)
def test_an_abort_stops_a_stage(release, mend, wire, operation):
    release.publish_broken(VARIANTS)
    before, run = release.snapshot(), mend("plan", "--save").json["run"]
    status, stderr = meanwhile(
        wire,
        lambda r: (r.store, r.operation) == ("s3", operation) and r.key.startswith("whl/"),
        ("stage", "--run", run, *release.flags),
        lambda: mend("abort", run),
    )
    assert (status, f"Run {run} is aborted" in stderr) == (5, True)
    assert not [request for request in wire.writes() if "rocm7.2" in request.key]
    assert no_upload_is_open(release)
    assert release.snapshot() == before


def test_a_run_that_loses_a_race_while_staging_ends(release, mend, wire):
    release.publish_broken(VARIANTS)
    wire.once(lambda r: r.operation == "UploadPart", lambda *_: release.put_wheel(KEY, rebuilt()))
    mend("stage", expect=5)
    assert [run["state"] for run in mend("runs").json["runs"]] == ["conflicted"]
    assert no_upload_is_open(release)
    assert release.get(KEY) == rebuilt()
