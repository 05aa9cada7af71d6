"""Stores with rules: a KMS key, Object Lock, archives, and a server that lacks a feature."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support import checking
from tests.support.programs import INSTALLERS, install, run_python
from tests.support.proxy import Answer, error
from tests.support.publishing import KEY
from tests.support.s3 import KMS_KEY

pytestmark = pytest.mark.minio
LOCK = ("ObjectLockLegalHoldStatus", "ObjectLockMode", "ObjectLockRetainUntilDate")


def assert_imports(release, folder):
    for installer in INSTALLERS:
        index = f"{release.public_url}/whl/test/rocm7.2/"
        install(installer, folder / installer, "--index-url", index, "torch")
        assert run_python(folder / installer).returncode == 0


def test_backups_and_records_are_encrypted_as_the_wheel_is(release, mend, tmp_path):
    [old] = release.publish_broken().values()
    release.put_wheel(KEY, old, ["s3"], ServerSideEncryption="aws:kms", SSEKMSKeyId=KMS_KEY)
    mend("repackage")
    assert_imports(release, tmp_path)
    mend("rollback", "last")
    kept = [*release.keys("s3", "wheelmend/runs/"), *release.keys("s3", "wheelmend/backups/")]
    assert len(kept) == 6
    assert all(release.head(key)["SSEKMSKeyId"].endswith(KMS_KEY) for key in (KEY, *kept))
    assert release.get(KEY) == old


@pytest.fixture
def locking(release):
    """Gives the primary Object Lock. Returns what names the bucket."""
    bucket = {"Bucket": release.buckets["s3"]}
    release.client.delete_bucket(**bucket)
    release.client.create_bucket(**bucket, ObjectLockEnabledForBucket=True)
    return bucket


def test_a_lock_stays_on_its_key_and_goes_to_no_copy(release, mend, locking, tmp_path):
    def lock_of(key):
        return [release.head(key).get(each) for each in LOCK]

    [old] = release.publish_broken().values()
    lock = ["ON", "GOVERNANCE", datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)]
    release.put_wheel(
        KEY, old, ["s3"], ChecksumAlgorithm="CRC32", **dict(zip(LOCK, lock, strict=True))
    )
    mend("repackage")
    assert_imports(release, tmp_path)
    assert lock_of(KEY) == lock
    mend("promote", "--from=test", "--to=release", "--package=torch==2.13.0")
    assert not any(lock_of(KEY.replace("test/", "")))
    mend("withdraw", "--package=torch==2.13.0", "--remove", "--reason=x")
    mend("rollback", "last")
    assert lock_of(KEY) == lock


def test_doctor_writes_nothing_that_a_default_retention_would_keep(release, mend, locking):
    release.publish_broken()
    rule = {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}
    settings = {"ObjectLockEnabled": "Enabled", "Rule": rule}
    release.client.put_object_lock_configuration(**locking, ObjectLockConfiguration=settings)

    def versions():
        listed = release.client.list_object_versions(**locking)
        return listed["Versions"], listed.get("DeleteMarkers")

    before, probes = versions(), mend("doctor", "--channel=test", "--no-r2").json["probes"]
    assert [each["status"] for each in probes if each["name"] == "object-lock"] == ["warning"]
    assert versions() == before


def archive(wire, key):
    """Plays S3, which answers a HEAD and a listing for such a file, but no GET."""

    def intercept(request, send):
        if request.store != "s3" or not (request.key == key or request.operation == "ListObjects"):
            return None
        if request.operation == "GetObject":
            return error(403, "InvalidObjectState")
        answer, name = send(), key.rpartition("+")[2].encode() + b"</Key>"
        before, found, after = answer.body.partition(name)
        body = before + found + after.replace(b"STANDARD", b"GLACIER", 1)
        return Answer(answer.status, body, answer.headers | {"x-amz-storage-class": "GLACIER"})

    wire.intercept = intercept


def test_an_archived_wheel_is_named_and_check_goes_on(release, mend, wire):
    checking.publish(release)
    mend("check")
    archive(wire, checking.KEY)
    release.put(f"whl/test/cpu/{checking.TWIN}.metadata", b"Name: x\n", ["r2"])
    assert {"file-archived:error", "sidecar-wrong:error"} <= {
        *checking.found(mend("check", expect=4))
    }
    refusal = mend("plan", "--package=demo==1.0", "--variant=cpu", expect=8).stderr
    assert "is archived" in refusal
    assert "restore-object" in refusal


def test_a_store_without_conditional_writes_is_named_as_such(release, mend, wire):
    release.publish_broken()
    wire.once(lambda each: "if-none-match" in each.headers, lambda *_: error(501, "NotImplemented"))
    refusal = mend("repackage", expect=8).stderr
    assert "does not implement PutObject" in refusal
    assert "same command again" not in refusal


def test_a_check_that_outlasts_its_credentials_goes_on_the_next_time(release, mend, wire):
    checking.publish(release)
    wire.intercept = lambda each, _: each.key == checking.KEY and error(400, "ExpiredToken")
    assert "credentials expired" in mend("check", expect=8).stderr
    wire.intercept, wire.requests = None, []
    mend("check")
    assert {each.key for each in wire.requests if each.key.endswith(".whl")} == {checking.KEY}
