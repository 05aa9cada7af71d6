"""`verify` names each mismatch, and `refresh` or a rerun mends it."""

from urllib.parse import quote

import pytest

from tests.support.publishing import (
    KEY,
    MIRRORS,
    PAGE,
    flip_a_bit,
    put_page,
    rebuilt,
)
from tests.support.release import metadata_of
from tests.support.web import QuietHandler, serving
from tests.support.wheels import sha256

SIDECAR = f"{KEY}.metadata"
TOP_PAGE = "whl/test/torch/index.html"


@pytest.fixture
def old(release, mend):
    """The wheel and its page from before a fix that has gone live."""
    wheel, page = release.publish_broken()[KEY], release.get(PAGE)
    mend("repackage")
    return {KEY: wheel, PAGE: page, TOP_PAGE: page}


def mismatches(mend, *flags):
    found = mend("verify", "--cdn-wait", "0", *flags, expect=6).json["verification"]["mismatches"]
    return {each["where"]: each["problem"] for each in found}


DRIFT = {
    "stale page": (PAGE, "has #sha256=", lambda r, old, s: put_page(r, PAGE, old[PAGE], s)),
    "stale top page": (TOP_PAGE, "#sha256=", lambda r, old, s: put_page(r, TOP_PAGE, old[PAGE], s)),
    "no page": (PAGE, "does not list", lambda r, old, s: r.delete(PAGE, [s])),
    "no sidecar": (SIDECAR, "is missing", lambda r, old, s: r.delete(SIDECAR, [s])),
    "wrong sidecar": (SIDECAR, "differs from", lambda r, old, s: r.put(SIDECAR, b"Name: x", [s])),
}


@pytest.mark.parametrize("store", ["s3", "r2"])
@pytest.mark.parametrize("drift", DRIFT)
@pytest.mark.any_store
def test_drift_in_sidecars_and_pages(release, mend, old, drift, store):
    key, problem, damage = DRIFT[drift]
    damage(release, old, store)
    where = release.url(key, store)
    assert problem in mismatches(mend)[where]
    assert mend("refresh" if store == "s3" else "repackage").json["refreshed"] == [where]
    release.assert_agreement()
    mend("verify")


def test_a_sidecar_without_a_native_checksum_is_written_again(release, mend, old):
    release.put(SIDECAR, metadata_of(old[KEY]), ["s3"])
    assert "crashes manage_v2" in str(mismatches(mend))
    mend("refresh")
    assert "ChecksumSHA256" in release.head(SIDECAR)


@pytest.mark.parametrize("state", MIRRORS)
@pytest.mark.any_store
def test_a_bad_mirror_beside_a_fixed_primary(release, mend, old, state):
    MIRRORS[state](release, old[KEY])
    flags = ["--rehash"] if state == "corrupt" else []
    assert release.url(KEY, "r2") in mismatches(mend, *flags)
    etag = release.head(KEY)["ETag"]
    mend("repackage", *flags)
    release.assert_agreement()
    assert release.head(KEY)["ETag"] == etag


def test_rehash_finds_a_primary_that_differs_from_its_checksum(release, mend, old):
    flip_a_bit(release, "s3")
    assert "hashes to" in mismatches(mend, "--rehash")[f"s3://{release.buckets['s3']}/{KEY}"]


@pytest.mark.parametrize("key", [KEY, PAGE, SIDECAR])
def test_a_cdn_that_serves_something_old_is_named(release, mend, old, key):
    release.cached[key] = old.get(key, b"Name: old")
    url = f"{release.public_url}/{quote(key.removesuffix('index.html'))}"
    assert mend("verify", "--cdn-wait", "0", expect=6).json["verification"]["purge"] == [url]


def test_verify_waits_for_a_cached_page_to_expire(release, mend, old):
    class ExpiresAfterOneHit(dict):
        __getitem__ = dict.pop

    release.cached = ExpiresAfterOneHit({PAGE: old[PAGE]})
    assert "is stale; waiting" in mend("verify").stderr


def test_links_that_lead_to_r2_carry_the_hash_of_what_r2_serves(release, mend):
    release.channel, release.link_host = "whl", "https://download-r2.pytorch.org"
    [(key, old)] = release.publish_broken().items()
    flags = ("--channel", "release", "--public-url", "")  # Nothing follows the links.
    mend("repackage", *flags, "--overwrite-release")
    release.assert_agreement()
    release.put_wheel(key, old, ["r2"])
    mend("refresh", *flags)
    assert sha256(old).encode() in release.get("whl/rocm7.2/torch/index.html", "s3")


def test_a_public_url_that_fails_still_leaves_the_report_of_the_publish(release, mend):
    class Down(QuietHandler):
        def do_GET(self):
            self.answer(400)

    release.publish_broken()
    with serving(Down) as url:
        report = mend("repackage", "--public-url", url, expect=6).json
    assert (report["state"], report["verification"]["purge"]) == ("committed", [])
    assert "HTTP 400" in report["verification"]["mismatches"][0]["problem"]


def test_links_that_lead_to_r2_stay_while_r2_does(release, mend):
    release.channel, release.link_host = "whl", "https://download-r2.pytorch.org"
    [key] = release.publish_broken()
    page = release.get("whl/rocm7.2/torch/index.html")
    release.put_wheel(key, rebuilt(), ["s3"])
    flags = ("--channel", "release", "--public-url", "", "--no-r2")
    assert "update R2 too" in mend("refresh", *flags).stderr
    assert release.get("whl/rocm7.2/torch/index.html") == page


def test_a_wrong_checksum_does_not_spoil_a_right_link(release, mend, old):
    page = release.get(PAGE)
    release.put_wheel(KEY, release.get(KEY), checksum="1" * 64)
    assert "Hash mismatch" in mend("repackage", expect=6).stderr
    assert release.get(PAGE) == release.get(PAGE, "r2") == page


def test_a_fixed_wheel_without_a_checksum_is_left_alone(release, mend, wire, old):
    release.put_wheel(KEY, release.get(KEY), ["s3"], checksum=False)
    wire.requests.clear()
    mend("repackage")
    assert not wire.writes()


def test_a_wheel_that_its_own_page_omits_gets_a_warning(release, mend, old):
    release.put(PAGE, b"<html></html>")
    assert f"{PAGE} does not list" in mend("verify").stderr


@pytest.mark.parametrize("channel", ["test", "nightly"])
def test_a_missing_checksum_is_a_warning_only_where_check_would_store_it(release, mend, channel):
    release.channel = f"whl/{channel}"
    [(key, wheel)] = release.publish_broken().items()
    release.put_wheel(key, wheel, checksum=False)
    warnings = mend("verify", "--channel", channel).stderr
    assert ("manage_v2 leaves the hash out" in warnings) == (channel == "test")
    assert ("check --fix" in warnings) == (channel == "test")
