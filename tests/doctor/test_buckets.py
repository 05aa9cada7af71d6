"""Each probe passes on a sound bucket, and fails where the proxy spoils what it is about."""

import re

import pytest

from tests.doctor.clinic import MIRROR, PAGE, PRIMARY, WHEEL, Findings
from tests.support.github_step import run_step
from tests.support.programs import wheelmend
from tests.support.proxy import Answer, error
from tests.support.web import QuietHandler, serving

pytestmark = pytest.mark.minio

# MinIO ignores a deletion's condition, and the tests' CDN serves private files too.
USUAL_WARNINGS = {("conditional-delete", "s3"), ("private-backups", "s3")}
DENIED = error(403, "AccessDenied")


def answering(answer, operation, key=""):
    return lambda r, _: answer if r.operation == operation and re.search(key, r.key) else None


def without(header, operation, key=""):
    """The store acts as if the header had not been sent."""

    def intercept(request, _):
        if request.operation == operation and header in request.headers and key in request.key:
            return request.forward(x_amz_meta_ignored=header)
        return None

    return intercept


def rewriting(operation, change):
    def intercept(request, send):
        if request.operation != operation:
            return None
        change(answer := send())
        return answer

    return intercept


def dropping(header):
    def change(answer):
        answer.headers = {n: v for n, v in answer.headers.items() if n.lower() != header}

    return rewriting("HeadObject", change)


def in_body(operation, pattern, replacement):
    def change(answer):
        answer.body = re.sub(pattern, replacement, answer.body)

    return rewriting(operation, change)


def etags_that_are_no_md5():
    real = {}

    def intercept(request, send):
        if "parts" in request.key and request.operation == "UploadPartCopy":
            answer = send()
            real["etag"] = re.search(rb"[0-9a-f]{32}", answer.body)[0]
            return Answer(200, answer.body.replace(real["etag"], b"f" * 32), answer.headers)
        if "parts" in request.key and request.operation == "CompleteMultipartUpload":
            request.body = request.body.replace(b"f" * 32, real["etag"])
            return request.forward(if_none_match="*")
        return None

    return intercept


def test_a_sound_site_passes_and_is_left_as_it_was(clinic, release, wire):
    for name in ("vault", "second"):
        release.client.create_bucket(Bucket=f"{name}-{release.buckets['s3']}")
    second = '[[stores]]\nname = "second"\nurl = "s3://second-{s3}/under"\n'
    clinic.describe(PRIMARY + 'backups = "s3://vault-{s3}/kept"\n' + MIRROR + second)
    wire.r2_rules.seconds_between_writes = 1
    release.cdn_caches = True
    before = clinic.contents()

    found = clinic.doctor()

    assert found.keys() - found.having("ok") == {
        ("conditional-delete", s) for s in ("s3", "second")
    }
    assert {tuple(each) for each in found.values()} == {("name", "store", "status", "message")}
    assert {store for name, store in found if name == "conditional-complete"} == {
        "s3",
        "r2",
        "second",
    }
    assert clinic.contents() == before
    assert not release.edge, "a cache has taken the wheel in"
    assert sum(each.sent + each.received for each in wire.requests) < 3 * 6e6
    folders = {
        (each.bucket.partition("-")[0], each.key.rpartition("/")[0]) for each in wire.writes()
    }
    assert folders == {
        *(("s3", "whl/test"), ("vault", "kept"), ("r2", "whl/test"), ("r2", "wheelmend")),
        *(("second", "under/whl/test"), ("second", "under/wheelmend")),
    }
    assert all(re.search(r"/\.wheelmend-doctor-[^/]+\.probe$", r.key) for r in wire.writes())


FAULTS = {
    "list": (answering(DENIED, "ListObjects"), "failed", "Access denied: ListObjects"),
    "read": (answering(DENIED, "GetObject", r"\.whl$"), "failed", "Access denied: GetObject"),
    "upload": (answering(DENIED, "ListParts"), "failed", "Access denied: ListParts"),
    "conditional-write": (
        without("if-none-match", "PutObject", ".write."),
        "failed",
        "its If-None-Match",
    ),
    "conditional-complete": (without("if-match", "CompleteMultipartUpload"), "failed", "If-Match"),
    "part-checksum": (without("content-md5", "UploadPart"), "failed", "wrong Content-MD5"),
    "copied-part-etag": (etags_that_are_no_md5(), "warning", "upload each wheel whole"),
    "plus-in-key": (in_body("ListObjects", rb"1%2B1", b"1+1"), "failed", "another name"),
    "checksum": (dropping("x-amz-checksum-sha256"), "failed", "indexer crashes"),
    "access": (answering(DENIED, "GetObjectAcl"), "failed", "Grant s3:GetObjectAcl"),
    "tags": (dropping("x-amz-tagging-count"), "warning", "would lose its tags"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_shows_in_its_own_probe(clinic, wire, name):
    before = clinic.contents()
    wire.intercept, status, words = FAULTS[name]

    found = clinic.doctor()

    assert found[name, "s3"]["status"] == status
    assert words in found.message(name)
    # Finding a page takes a listing, and reading a wheel's tags takes reading its ACL.
    also = {"list": {"pages", "public-url", "cache-lifetime"}, "access": {"tags"}}.get(name, set())
    assert {each for each, _ in found.keys() - found.having("ok") - USUAL_WARNINGS} == {name} | also
    assert clinic.contents() == before


@pytest.mark.parametrize(
    ("name", "operation", "closed", "open_"),
    [
        ("write", "PutObject", "whl/test/", "wheelmend/"),
        ("write", "PutObject", "wheelmend/", "whl/test/"),
        ("delete", "DeleteObject", "whl/test/", "wheelmend/"),
        ("abort", "AbortMultipartUpload", "wheelmend/", "whl/test/"),
    ],
)
def test_a_permission_may_be_missing_in_one_place(clinic, wire, name, operation, closed, open_):
    before = clinic.contents()
    wire.intercept = answering(DENIED, operation, f"^{closed}")

    found = clinic.doctor()

    assert found.having("failed") == {(name, "s3")}
    assert re.search(f"Access denied: {operation} on s3://[^/]+/{closed}\\.", found.message(name))
    assert open_ not in found.message(name)
    assert re.fullmatch(
        f"A pending file with a wrong condition does not go live. Not tried in \\S+/{closed}, .*",
        found.message("conditional-complete"),
    )
    assert ("public-url", "s3") in found.having("ok")
    assert clinic.contents() == before


def test_a_bucket_that_blocks_public_acls_fails_before_anything_is_public(clinic, wire):
    clinic.describe(PRIMARY + "public-read = true\n")
    wire.intercept = lambda request, _: DENIED if "x-amz-acl" in request.headers else None
    assert clinic.doctor().having("failed") == {("access", "s3")}
    assert {r.operation for r in wire.requests if "x-amz-acl" in r.headers} == {
        "CreateMultipartUpload"
    }


def test_it_names_the_secrets_that_have_not_arrived(clinic, wire, monkeypatch):
    clinic.describe(PRIMARY + MIRROR + "optional = true\n")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "R2_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "")
    found = clinic.doctor()
    assert found.having("failed") == {("secrets", "s3"), ("secrets", "r2")}
    assert "not arrived: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY." in found.message("secrets")
    assert "incomplete: R2_SECRET_ACCESS_KEY not set" in found.message("secrets", "r2")

    for name in ("R2_ACCESS_KEY_ID", "R2_ENDPOINT_URL"):
        monkeypatch.setenv(name, "")
    assert "not arrived: R2_ACCOUNT_ID, R2_ACCESS_KEY_ID" in clinic.doctor().message(
        "secrets", "r2"
    )
    assert ("connection", "r2") in clinic.doctor("--no-r2").having("warning")
    assert not wire.requests


def test_a_primary_that_rejects_the_key_does_not_hide_its_mirror(clinic, monkeypatch, tmp_path):
    clinic.describe(PRIMARY + MIRROR)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the-wrong-secret")

    step = run_step(tmp_path, {"command": "doctor", "config": clinic.site_file}, expect=8)

    statuses = {(each["name"], each["store"]): each["status"] for each in step.result["probes"]}
    assert statuses["connection", "s3"] == "failed"
    assert statuses["conditional-complete", "r2"] == "ok"
    assert "rejects the credentials" in step.summary
    assert any("connection on s3" in line for line in step.commands("error"))


def test_a_mirror_that_reads_through_may_expose_the_backups(clinic, release, wire):
    clinic.describe(PRIMARY + MIRROR)
    sippy, before = wire.reads_through(release), clinic.contents()
    found = clinic.doctor()
    assert not found.having("failed")
    assert found["reads-through", "r2"]["status"] == "warning"
    assert "--backup-bucket" in found.message("reads-through", "r2")

    release.client.create_bucket(Bucket=(vault := f"vault-{release.buckets['s3']}"))
    found = clinic.doctor("--backup-bucket", vault)
    assert found["reads-through", "r2"]["status"] == "ok"
    assert "reads through to the primary, but not" in found.message("reads-through", "r2")
    assert not sippy.copied
    assert clinic.contents() == before


def test_by_default_every_channel_of_the_built_in_site_is_probed(clinic, release, wire):
    wire.intercept = answering(DENIED, "PutObject", "^whl/(?!test/)")
    command = ("doctor", *release.flags, "--no-r2", "--json")
    refusal = Findings(wheelmend(*command, expect=8)).message("write")
    assert re.findall(r"s3://[^/]+/([\w/]+)", refusal) == [
        *("whl/", "whl/nightly/", "whl/preview/forge/", "whl/variant/")
    ]
    wheelmend(*command, "--channel", " Test,")
    assert 'Did you mean "test"' in wheelmend(*command, "--channel=tset", expect=2).stderr


def test_a_page_that_is_stale_or_leads_nowhere(clinic, release):
    release.cached[PAGE] = b"older"
    assert "is not the page that the store has" in clinic.doctor().message("public-url")
    release.cached.clear()
    release.delete(WHEEL)
    found = clinic.doctor()
    assert found.having("failed") == {("public-url", "s3")}
    assert "demo-1.0%2Bcpu-py3-none-any.whl answered HTTP 403" in found.message("public-url")


def test_a_cache_needs_a_purge_and_the_purge_a_token(clinic, release, monkeypatch):
    class Edge(QuietHandler):
        def do_GET(self):
            is_page = self.path.endswith("/")
            lifetime = {"Cache-Control": f"max-age={600 if is_page else 86400}"}
            self.answer(404 if "doctor" in self.path else 200, release.get(PAGE), lifetime)

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            is_right = self.headers["Authorization"] == "Bearer right"
            self.answer(200 if is_right else 403, b'{"success": true}' if is_right else b"{}")

        do_HEAD = do_GET

    with serving(Edge) as url:
        site = PRIMARY.replace("{public_url}", url)
        clinic.describe(site)
        found = clinic.doctor()
        assert found.having("warning") == {("cache-lifetime", "s3"), ("conditional-delete", "s3")}
        assert "a page for 600 s, and a wheel for 86400 s" in found.message("cache-lifetime")

        clinic.describe(f'{site}[[cdns]]\nkind = "cloudflare"\nid = "a1"\nendpoint = "{url}"\n')
        for token, words in (("", "CLOUDFLARE_API_TOKEN is not set"), ("wrong", "HTTP 403")):
            monkeypatch.setenv("CLOUDFLARE_API_TOKEN", token)
            found = clinic.doctor()
            assert found.having("failed") == {("purge", "s3")}
            assert words in found.message("purge")
        monkeypatch.setenv("CLOUDFLARE_API_TOKEN", "right")
        assert clinic.doctor().having("ok") >= {("purge", "s3"), ("cache-lifetime", "s3")}
