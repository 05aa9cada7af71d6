"""Doctor leaves nothing behind, however it ends; or else it says what is left."""

import signal
import subprocess
import sys
import threading
import time

import pytest

from tests.doctor.clinic import MIRROR, PRIMARY
from tests.support.programs import fork_wheelmend
from tests.support.proxy import HANG_UP, error
from wheelmend.operations.doctor import run

pytestmark = pytest.mark.minio


def signalled_with_an_upload_open(clinic, number):
    def send_signal(_, send):
        answer = send()
        process.send_signal(number)
        time.sleep(0.2)
        return answer

    clinic.wire.once(
        lambda r: r.operation == "CreateMultipartUpload" and "complete" in r.key, send_signal
    )
    process = fork_wheelmend(*clinic.command)
    _, stderr = process.communicate(timeout=60)
    clinic.wire.wait_until_idle()
    return process.returncode, stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_with_nothing_left(clinic, number):
    clinic.describe(PRIMARY + MIRROR)
    clinic.keep_versions()
    before = clinic.contents()
    status, stderr = signalled_with_an_upload_open(clinic, number)
    assert status == 130, stderr
    assert clinic.contents() == before


def test_the_next_doctor_sweeps_what_a_killed_one_left(clinic):
    clinic.keep_versions()
    before = clinic.contents()
    assert signalled_with_an_upload_open(clinic, signal.SIGKILL)[0] == -signal.SIGKILL
    assert "upload" in {each[2] for each in clinic.contents() - before}

    assert "an earlier doctor were removed" in clinic.doctor().message("clean-up")
    assert clinic.contents() == before


def test_a_doctor_on_another_machine_keeps_its_files_while_it_may_be_alive(clinic, release):
    old, young = (
        f"whl/test/.wheelmend-doctor-{int(time.time()) - age}-elsewhere-1-ab.first.probe"
        for age in (600, 5)
    )
    foreign = "whl/test/.wheelmend-doctor-notes.txt"
    for key in (old, young, foreign):
        release.put(key, b"", ["s3"])
    assert "Another doctor is at work" in clinic.doctor().message("clean-up")
    assert release.keys(prefix="whl/test/.wheelmend") == [young, foreign]


def test_an_upload_whose_id_never_arrived_is_dropped(clinic, wire):
    before = clinic.contents()
    wire.once(lambda r: r.operation == "CreateMultipartUpload", lambda _, send: send() and HANG_UP)
    assert not clinic.doctor().having("failed")
    assert clinic.contents() == before


def test_it_says_which_versions_it_could_not_delete(clinic, wire):
    clinic.keep_versions()
    before = clinic.contents()
    wire.intercept = lambda r, _: error(403, "AccessDenied") if "versionId" in r.query else None

    found = clinic.doctor()

    assert found.having("warning") >= {("versioning", "s3"), ("clean-up", "s3")}
    for words in ("/whl/test/.wheelmend-doctor-", "/wheelmend/.wheelmend-", "DeleteObjectVersion"):
        assert words in found.message("clean-up")
    assert clinic.contents() > before


def test_it_names_a_file_that_it_could_not_delete(clinic, release, wire):
    def refuse(request, _):
        is_that = request.operation == "DeleteObject" and request.key.endswith(".large.probe")
        return error(403, "AccessDenied") if is_that else None

    wire.intercept = refuse
    found = clinic.doctor()
    [left] = release.keys(prefix="wheelmend/")
    assert found.having("failed") == {("clean-up", "s3")}
    assert f"Left behind: s3://{release.buckets['s3']}/{left}." in found.message("clean-up")


def test_the_process_ends_although_a_copy_is_never_answered(clinic, wire):
    before, ended = clinic.contents(), threading.Event()
    wire.once(lambda r: r.operation == "UploadPartCopy", lambda *_: ended.wait(90) and HANG_UP)
    impatient = (
        "import sys, wheelmend.cli.main as cli, wheelmend.operations.doctor.run as run\n"
        "run.SECONDS_TO_PROBE = 3; sys.exit(cli.main())"
    )
    try:
        done = subprocess.run([sys.executable, "-c", impatient, *clinic.command], timeout=60)
    finally:
        ended.set()
    assert done.returncode == 8
    assert clinic.contents() == before


def test_a_store_that_stalls_is_given_up_and_still_cleaned(clinic, wire, monkeypatch):
    monkeypatch.setattr(run, "SECONDS_TO_PROBE", 3)
    before, ended = clinic.contents(), threading.Event()
    wire.once(
        lambda r: r.operation == "PutObject" and r.key.startswith("whl/"),
        lambda *_: ended.wait(60) and error(403, "AccessDenied"),
    )
    found = clinic.doctor()
    ended.set()
    assert found.having("failed") == {("time", "s3")}
    assert "may be left at" in found.message("clean-up")
    assert clinic.contents() == before
