"""Races and drift while a run is under way."""

import os
import signal
import threading
import time
from dataclasses import replace

import pytest

from tests.support.programs import fork_wheelmend
from tests.support.proxy import Answer, error
from tests.support.publishing import (
    KEY,
    MIRRORS,
    PAGE,
    VARIANTS,
    assert_fixed,
    is_swap,
    put_page,
    rebuilt,
    statuses,
)
from tests.support.wheels import File, contents, sha256

BIG = {"torch/big": File(os.urandom(17 << 20), stored=True)}


@pytest.mark.parametrize("step", ["plan --save", "stage"])
@pytest.mark.any_store
def test_a_wheel_replaced_before_commit_stops_all_of_them(release, mend, step):
    release.publish_broken(VARIANTS)
    run = mend(*step.split()).json["run"]
    release.put_wheel(KEY, rebuilt())
    release.write_index()
    before = release.snapshot()
    refused = mend("commit" if step == "stage" else "stage", "--run", run, expect=5)
    assert f"{KEY} was changed by someone else" in refused.stderr
    assert release.snapshot() == before

    mend("repackage")
    assert_fixed(release)
    assert "torch/rebuilt.py" in contents(release.get(KEY))
    assert not release.open_uploads()


@pytest.mark.minio
@pytest.mark.parametrize("store", ["s3", "r2"])
def test_a_wheel_replaced_at_the_last_moment_survives(release, mend, wire, store):
    release.publish_broken(VARIANTS)
    wire.once(lambda r: is_swap(r, store), lambda *_: release.put_wheel(KEY, rebuilt(), [store]))
    mend("repackage", expect=5)
    assert release.get(KEY, store) == rebuilt()
    for each in ("s3", "r2"):
        assert release.get(PAGE, each) == release.pages(each)[PAGE]
    assert mend("runs").json["runs"][0]["state"] == "conflicted"


def test_a_mirror_replaced_during_its_backup(release, mend, wire):
    release.publish_broken()
    wire.once(
        lambda r: (r.store, r.operation) == ("r2", "UploadPartCopy"),
        lambda _, send: (send(), release.put_wheel(KEY, rebuilt(), ["r2"]))[0],
    )
    mend("repackage", expect=5)
    assert not release.keys("r2", "wheelmend/")
    mend("repackage")
    assert_fixed(release)


@pytest.mark.minio
@pytest.mark.parametrize("second", ["same command", "same fix", "other fix"])
def test_two_runs_at_once(release, mend, wire, tmp_path, monkeypatch, second):
    release.publish_broken()
    recipe = tmp_path / "other.toml"
    recipe.write_text('name = "x"\n[[fix]]\nkind = "add-requirement"\nrequirement = "numpy"\n')
    flags = {"same fix": ["--rocm", "7.2"], "other fix": ["--recipe", recipe]}.get(second, [])
    both_ready, askers = threading.Event(), set()

    def hold_until_both_want_the_lease(request, _):
        if "/leases/" in request.key and not both_ready.is_set():
            askers.add(request.headers["authorization"].split("/")[2])
            if len(askers) == 2:
                both_ready.set()
            assert both_ready.wait(120)

    wire.intercept = hold_until_both_want_the_lease
    first = fork_wheelmend("repackage", *release.flags)
    while not wire.writes():
        assert first.poll() is None
        time.sleep(0.01)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "other")  # It shows in each request's signature.
    other = fork_wheelmend("repackage", *release.flags, *flags)
    logs = [process.communicate()[1] for process in (first, other)]

    exits = sorted([first.returncode, other.returncode])
    assert exits == ([0, 5] if second == "other fix" else [0, 0]), logs
    release.assert_agreement()
    assert not release.open_uploads("s3") + release.open_uploads("r2")


@pytest.mark.parametrize("store", ["s3", "r2"])
def test_an_expired_upload_is_staged_again_by_commit(release, mend, store):
    release.publish_broken()
    staged = mend("stage").json
    [upload] = release.open_uploads(store)
    release.client.abort_multipart_upload(Bucket=release.buckets[store], **upload)
    assert "staging it again" in mend("commit", "--run", staged["run"]).stderr
    assert sha256(release.get(KEY, store)) == staged["wheels"][0]["sha256"]
    release.assert_agreement()


@pytest.mark.parametrize("answer", [Answer(200, b"<Result/>"), error(409, "Conflict")])
def test_a_complete_that_does_not_go_live_is_done_again(release, mend, wire, answer):
    release.publish_broken()
    wire.once(is_swap, lambda request, _: request.forward("DELETE") and answer)
    mend("repackage")
    assert_fixed(release)


def copy_shifted(request, _):
    return request.forward(x_amz_copy_source_range=f"bytes=1-{8 << 20}")


@pytest.mark.parametrize("store", ["s3", "r2"])
def test_a_part_copied_from_the_wrong_range_never_goes_live(release, mend, wire, store):
    release.publish_broken(more=BIG)
    wanted = (store, "UploadPartCopy", KEY)
    wire.once(lambda r: (r.store, r.operation, r.key) == wanted, copy_shifted)
    mend("repackage")
    assert_fixed(release)


@pytest.mark.parametrize("checksum", [True, False])
def test_a_backup_copied_from_the_wrong_range_is_discarded(release, mend, wire, checksum):
    release.publish_broken(more=BIG, checksum=checksum)
    before = release.snapshot()
    wire.once(lambda r: (r.store, r.operation) == ("s3", "UploadPartCopy"), copy_shifted)
    assert "faulty backup" in mend("repackage", expect=6).stderr
    assert release.snapshot() == before
    mend("repackage")
    assert_fixed(release)


def test_a_store_whose_etags_prove_nothing_is_sent_every_part(release, mend, wire):
    release.publish_broken(more=BIG)
    opaque = Answer(200, b"<CopyPartResult><ETag>opaque</ETag></CopyPartResult>")
    wire.intercept = lambda r, _: (r.operation, r.key) == ("UploadPartCopy", KEY) and opaque
    mend("repackage")
    assert_fixed(release)
    assert len([r for r in wire.requests if r.operation == "UploadPart"]) == 6


@pytest.mark.parametrize("state", MIRRORS)
@pytest.mark.any_store
def test_a_bad_mirror_beside_a_broken_primary(release, mend, state):
    release.publish_broken(more=BIG)
    MIRRORS[state](release, rebuilt())
    mend("repackage")
    assert_fixed(release)


def test_a_page_rewritten_during_the_refresh_keeps_both_changes(release, mend, wire):
    release.publish_broken()
    newer = release.get(PAGE).replace(b"  </body>", b'<a href="/x.whl">x</a>\n  </body>')
    wire.once(
        lambda r: (r.store, r.operation, r.key) == ("s3", "PutObject", PAGE),
        lambda *_: put_page(release, PAGE, newer, "s3"),
    )
    [wheel] = mend("repackage").json["wheels"]
    assert release.get(PAGE) == newer.replace(
        wheel["old_sha256"].encode(), wheel["sha256"].encode()
    )


@pytest.mark.any_store
def test_a_sidecar_deleted_after_commit_comes_back(release, mend):
    release.publish_broken()
    run = mend("repackage").json["run"]
    release.delete(f"{KEY}.metadata", ["s3"])
    release.write_index()  # The indexer ran meanwhile, and dropped the metadata hashes.
    mend("verify", "--run", run, expect=6)
    mend("refresh", "--run", run)
    release.assert_agreement()


def test_an_absent_checksum_is_a_warning_and_is_then_published(release, mend):
    release.publish_broken(checksum=False)
    assert "no published checksum" in mend("repackage").stderr
    assert_fixed(release)


def test_a_fixed_wheel_with_a_wrong_checksum_can_be_corrected(release, mend):
    release.publish_broken()
    mend("repackage")
    fixed = release.get(KEY)
    release.put_wheel(KEY, fixed, checksum="1" * 64)
    mend("repackage", "--rehash", expect=6)
    assert statuses(mend("repackage", "--accept-sha256", sha256(fixed))) == ["fixed"]
    assert release.get(KEY) == fixed
    release.assert_agreement()


def test_credentials_that_expire_between_the_stores(release, mend, wire):
    release.publish_broken()
    expired = threading.Event()

    def expire(request, _):
        if is_swap(request, "r2"):
            expired.set()
        return expired.is_set() and request.store == "r2" and error(400, "ExpiredToken")

    wire.intercept = expire
    assert "R2 credentials expired" in mend("repackage", expect=8).stderr
    # The mirror can't be reached, but S3's wheel has changed, so S3's page must have too.
    assert release.get(PAGE) == release.pages()[PAGE]
    wire.intercept = None
    assert statuses(mend("repackage")) == ["fixed"]
    assert_fixed(release)
    assert len(mend("runs").json["runs"]) == 1


def test_a_read_that_breaks_resumes_where_it_broke(release, mend, wire):
    release.publish_broken(more=BIG)
    second = f"bytes={8 << 20}-{(16 << 20) - 1}"
    wire.once(
        lambda r: r.headers.get("range") == second,
        lambda _, send: replace(send(), cut_after=3 << 20),
    )
    mend("repackage")
    assert_fixed(release)
    ranges = [request.headers.get("range") for request in wire.requests]
    assert (ranges.count(second), ranges.count(f"bytes={11 << 20}-{(16 << 20) - 1}")) == (1, 1)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_commit_leaves_the_index_in_line(release, mend, wire, stop):
    release.publish_broken()
    wire.once(is_swap, lambda *_: process.send_signal(stop))
    process = fork_wheelmend("repackage", *release.flags)
    _, stderr = process.communicate()
    assert (process.returncode, "Traceback" in stderr) == (130, False)
    assert_fixed(release)


def test_a_signal_during_staging_stops_the_parts_that_have_not_begun(release, wire):
    parts = 20
    release.publish_broken(more={"torch/big": File(bytes(parts << 23), stored=True)})
    signalled, copies = threading.Event(), []

    def hold_copies(request, _):
        if (request.operation, request.key) == ("UploadPartCopy", KEY):
            copies.append(request.store)
            if copies.count("s3") == 16 and not signalled.is_set():
                process.send_signal(signal.SIGINT)
                threading.Timer(2, signalled.set).start()
            signalled.wait(60)

    wire.intercept = hold_copies
    process = fork_wheelmend("stage", *release.flags)
    process.communicate()
    assert (process.returncode, copies.count("s3")) == (130, 16)
