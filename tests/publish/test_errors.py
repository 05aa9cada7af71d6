"""Each failure names its cause and its remedy, and changes nothing."""

import json

import pytest

from tests.support.libraries import broken_torch_files
from tests.support.programs import wheelmend
from tests.support.proxy import error
from tests.support.publishing import KEY, NAME, PAGE
from tests.support.web import serve_folder
from tests.support.wheels import build_wheel, sha256


@pytest.fixture
def refused(release, mend):
    def run(status, *args):
        before = release.snapshot()
        result = mend(*args, expect=status)
        assert release.snapshot() == before
        assert result.json["error"]["exit_status"] == status
        return result.stderr

    return run


@pytest.mark.parametrize(
    ("flags", "holds"),
    [
        (["--version", "2.12.0", "--rocm", "rocm7.2"], "It holds torch 2.13.0+rocm7.2."),
        (["--python", "3.9", "--rocm", "rocm7.2"], "It holds that version for 3.12, 3.14t."),
        (["--rocm", "rocm7.2", "rocm6.4"], "the test channel has rocm7.2."),
        (["--package", "torchvision"], "It holds no torchvision wheel"),
        (["--wheel", NAME], "It holds that version for 3.12, 3.14t."),
        (["--wheel", f"dist/{NAME}"], "There is no file dist/"),
    ],
)
def test_no_match_says_what_the_channel_holds(release, refused, flags, holds):
    release.publish_broken(pythons=["cp312-cp312", "cp314-cp314t"])
    assert holds in refused(3, "repackage", *flags)


@pytest.mark.parametrize(
    ("unset", "message"),
    [
        (["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "There are no AWS credentials"),
        (["AWS_SECRET_ACCESS_KEY"], "missing: AWS_SECRET_ACCESS_KEY"),
        (["R2_SECRET_ACCESS_KEY"], "incomplete: R2_SECRET_ACCESS_KEY not set"),
        (["R2_ENDPOINT_URL"], "incomplete: R2_ACCOUNT_ID not set"),
    ],
)
def test_missing_or_partial_credentials(release, refused, monkeypatch, unset, message):
    release.publish_broken()
    for name in unset:
        monkeypatch.delenv(name)
    assert message in refused(8, "repackage")


@pytest.mark.minio
def test_a_wrong_secret_is_named_but_never_shown(release, refused, monkeypatch):
    release.publish_broken()
    monkeypatch.setenv("R2_SECRET_ACCESS_KEY", "hunter2hunter2")
    message = refused(8, "repackage")
    assert "R2 rejects the credentials" in message
    assert "hunter2" not in message


def test_access_denied_names_the_call_and_the_key(release, refused, wire):
    release.publish_broken()
    wire.intercept = lambda r, _: r.is_write and "/backups/" in r.key and error(403, "AccessDenied")
    message = refused(8, "repackage")
    assert "Access denied: CreateMultipartUpload on s3://" in message
    assert "wheelmend/backups/" in message


def test_a_role_that_cannot_read_acls_writes_public_read(release, mend, wire):
    release.publish_broken()
    wire.intercept = lambda r, _: r.operation == "GetObjectAcl" and error(403, "AccessDenied")
    assert "s3:GetObjectAcl" in mend("repackage").stderr
    writes = ("CreateMultipartUpload", "PutObject")
    public = {r.key for r in wire.requests if r.operation in writes and "x-amz-acl" in r.headers}
    assert public == {KEY, PAGE, "whl/test/torch/index.html"}


@pytest.mark.parametrize(
    "flag", ["--bucket", "--r2-bucket", "--backup-bucket", "--r2-backup-bucket"]
)
def test_a_missing_bucket(release, refused, flag):
    release.publish_broken()
    command = "repackage" if "backup" in flag else "plan"
    assert f"Check {flag}." in refused(8, command, flag, "no-such-bucket")


@pytest.mark.parametrize("form", ["{}?token=hunter2", "//me:hunter2@", "//:hunter2@"])
def test_a_url_with_a_secret_is_never_recorded(release, refused, tmp_path, form):
    build_wheel(tmp_path, NAME, broken_torch_files())
    with serve_folder(tmp_path) as root:
        url = f"{root}/{NAME}"
        url = form.format(url) if "{}" in form else url.replace("//", form)
        assert "hunter2" not in refused(2, "repackage", "--wheel", url)
    assert not release.keys("s3")


def test_a_bucket_without_acls_gets_its_new_pages_and_wheels(release, mend, wire, tmp_path):
    refusal = error(400, "AccessControlListNotSupported")
    wire.intercept = lambda request, _: "x-amz-acl" in request.headers and refusal
    mend("repackage", "--wheel", build_wheel(tmp_path, NAME, broken_torch_files()))
    assert KEY.replace("+", "%2B").encode() in release.get(PAGE)


@pytest.mark.any_store
def test_a_truncated_wheel_stops_the_whole_release(release, refused):
    old = release.publish_broken(["rocm7.1", "rocm7.2"])
    release.put_wheel(KEY, old[KEY][:-100], sidecar=False)
    assert f"{KEY} is truncated or corrupt" in refused(7, "repackage")


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_wrong_published_checksum_is_refused_until_accepted(release, refused, mend, flags):
    actual = sha256(release.publish_broken(checksum="1" * 64)[KEY])
    assert f"--accept-sha256 {actual}" in refused(6, "repackage", *flags)
    mend("repackage", "--accept-sha256", actual)
    release.assert_agreement()


@pytest.mark.parametrize(
    "flags",
    [
        ["--version", "latest"],
        ["--python", "three"],
        ["--rocm", "../x"],
        ["--channel", "prod"],
        ["--wheel", "torch.zip"],
        ["--build-tag", "b1"],
        ["--backup-prefix", "whl/backups"],
        ["--public-url", "download.example"],
        ["--recipe", "rocm-bare-name"],
        ["--recipe", "~nobody-here"],
        ["--public-url", "http://[::1"],
        ["--wheel", ""],
        ["--wheel", NAME, "--wheel", "torch.zip"],
        ["--rocm", ","],
        ["--python", " "],
        ["--no-such-flag"],
    ],
)
def test_wrong_usage_is_refused_before_any_request(flags):
    assert wheelmend("repackage", "--no-r2", *flags, expect=2).stderr.startswith("error: ")


def misplaced(run, **location):
    [change] = run["changes"]
    return run | {"changes": [change | {"location": change["location"] | location}]}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: run | {"format": 4}, "Upgrade wheelmend"),
        (lambda run: run | {"format": 1}, "not a readable record"),
        (lambda run: run | {"changes": "none"}, "not a readable record"),
        (lambda run: [], "not a readable record"),
        (lambda run: run | {"created": "x"}, "not a readable record"),
        (lambda run: run | {"created": "2026-01-01"}, "not a readable record"),
        (lambda run: run | {"stores": {}}, "not a readable record"),
        (lambda run: misplaced(run, key=f"../{NAME}"), "not a readable record"),
        (lambda run: misplaced(run, key="x"), "not a readable record"),
    ],
)
@pytest.mark.any_store
def test_a_record_that_cannot_be_read(release, refused, mend, damage, message):
    release.publish_broken()
    run = mend("stage").json["run"]
    key = f"wheelmend/runs/{run}/run.json"
    release.put(key, json.dumps(damage(json.loads(release.get(key)))).encode(), ["s3"])
    assert message in refused(8, "commit", "--run", run)
    assert message in mend("runs").stderr


@pytest.mark.parametrize("damage", [{"metadata": "A"}, {"swaps": {}}])
@pytest.mark.any_store
def test_a_receipt_that_cannot_be_read(release, refused, mend, damage):
    release.publish_broken()
    run = mend("repackage").json["run"]
    [key] = release.keys("s3", f"wheelmend/runs/{run}/receipts/")
    release.put(key, json.dumps(json.loads(release.get(key)) | damage).encode(), ["s3"])
    for command in (["verify", "--run"], ["rollback"]):
        assert "not a readable record" in refused(8, *command, run)


def test_a_run_needs_the_stores_it_began_with(release, refused, mend):
    release.publish_broken()
    run = mend("stage").json["run"]
    assert "does not reach" in refused(2, "commit", "--run", run, "--no-r2")
    assert "does not reach" in refused(2, "commit", "--r2-bucket", "another-mirror")
    assert "wheelmend runs" in refused(3, "commit", "--run", "../../whl")


@pytest.mark.parametrize(
    "flags", [["--wheel", NAME], ["--rocm", "7.1"], ["--channel", "test"], ["--run", " "]]
)
def test_a_run_is_never_committed_whole_when_less_was_asked_for(release, refused, mend, flags):
    release.publish_broken(["rocm7.1", "rocm7.2"])
    assert flags[0] in refused(2, "commit", "--run", mend("stage").json["run"], *flags)
