"""Promotion and withdrawal on PyTorch's layout: the order of writes, the traffic, and R2."""

import copy
import random
import shlex
from importlib.resources import files
from itertools import pairwise

import pytest

from tests.support.programs import wheelmend
from tests.support.proxy import error
from tests.support.release import STORES
from tests.support.two_channels import installed
from tests.support.web import serving
from tests.support.wheels import File, sha256, wheel_bytes

pytestmark = pytest.mark.minio

TORCH = "cpu/torch-2.13.0+cpu-py3-none-any.whl"
VISION = "cpu/torchvision-0.28.0+cpu-py3-none-any.whl"
TRITON = "triton-3.7.0-py3-none-any.whl"
OLD = "cpu/torch-2.12.0+cpu-py3-none-any.whl"
NEEDS = {VISION: "torch==2.13.0", TORCH: "triton==3.7.0", TRITON: ""}
RELEASE = {"torchvision-0.28.0+cpu", "torch-2.13.0+cpu", "triton-3.7.0"}
PROMOTE = ("promote", "--from", "test", "--to", "release", "--package")
PROMOTE += ("torchvision==0.28.0", "torch==2.13.0", "triton==3.7.0")
REMOVE = ("withdraw", "--channel", "release", "--package", "torch==2.12.0", "--reason", "broken")
REMOVE += ("--remove", "--overwrite-release")


def put(release, key, needs="", size=0, **options):
    filler = {f"{sha256(key.encode())}.dat": File(random.Random(key).randbytes(size), stored=True)}
    lines = f"Requires-Dist: {needs}\n" * bool(needs)
    data = wheel_bytes(key.rpartition("/")[2], filler, metadata=lines)
    release.put_wheel(key, data, **options)
    return data


@pytest.fixture
def site(release, tmp_path):
    """The release channel's links lead to a host that serves R2. Test wheels are on S3 alone."""
    r2 = copy.copy(release)
    r2.buckets = {"s3": release.buckets["r2"]}
    release.r2_url = release.enter_context(serving(r2._cdn()))
    text = files("wheelmend.site").joinpath("pytorch.toml").read_text()
    config = tmp_path / "site.toml"
    config.write_text(text.replace("download-r2.pytorch.org", release.r2_url))

    release.channel, release.link_host = "whl", release.r2_url
    put(release, f"whl/{OLD}")
    release.write_index()
    release.write_index({"whl/cpu/index.html": b'<a href="torch/">torch</a><br/>\n'})
    release.channel, release.link_host = "whl/test", ""
    for key, needs in NEEDS.items():
        put(release, f"whl/test/{key}", needs, stores=["s3"])
    release.write_index()

    def run(*args, expect=0):
        flags = ("--config", config, "--r2-bucket", release.buckets["r2"], *release.flags)
        return wheelmend(*args, *flags, "--json", expect=expect)

    run.installed = lambda *wanted: installed(f"{release.public_url}/whl/cpu/", tmp_path, *wanted)
    return run


def live_writes(wire):
    kinds = ("PutObject", "CompleteMultipartUpload", "DeleteObject")
    return [r for r in wire.requests if r.operation in kinds and r.key.startswith("whl/")]


def assert_in_order(requests, *endings):
    steps = [[each for each in requests if each.key.endswith(ending)] for ending in endings]
    for earlier, later in pairwise(steps):
        assert max(each.answered for each in earlier) <= min(each.arrived for each in later)


@pytest.mark.parametrize("reads_through", [False, True])
def test_promotion_and_rollback(site, release, wire, reads_through):
    if reads_through:
        wire.reads_through(release)
    before = release.snapshot()
    done = site(*PROMOTE)
    writes = live_writes(wire)
    pages = ("triton/index.html", "torch/index.html", "torchvision/index.html", "cpu/index.html")
    assert_in_order(writes, ".whl", ".metadata", *pages)
    assert {each.headers.get("if-none-match") for each in writes if ".whl" in each.key} == {"*"}
    for key in NEEDS:
        data = release.get(f"whl/test/{key}")
        for store in STORES:
            assert release.get(f"whl/{key}", store) == data
            assert release.head(f"whl/{key}", store)["Metadata"]["checksum-sha256"] == sha256(data)
    assert (
        f'"{release.r2_url}/whl/cpu/torch-2.13.0'
        in release.get("whl/cpu/torch/index.html").decode()
    )
    assert b'href="/whl/cpu/torchvision' in release.get("whl/torchvision/index.html", "r2")
    assert site.installed("torchvision") == RELEASE

    wire.requests.clear()
    wheelmend(*shlex.split(done.json["undo"])[1:])
    assert_in_order(live_writes(wire), *pages[2::-1], ".whl")
    assert release.snapshot() == before


@pytest.mark.parametrize("stores", [["s3"], STORES])
def test_a_wheel_is_read_once_and_uploaded_only_where_no_copy_can_be_made(
    site, release, wire, stores
):
    data = put(release, f"whl/test/{TORCH}", size=20 << 20, stores=stores)
    release.write_index()
    site(*PROMOTE)
    assert release.get(f"whl/{TORCH}", "r2") == data
    assert 1 <= sum(each.received for each in wire.requests) / len(data) < 1.1
    uploaded = sum(each.sent for each in wire.requests) / len(data)
    assert uploaded - (len(stores) == 1) == pytest.approx(0, abs=0.01)


def test_bytes_that_were_streamed_under_a_wrong_checksum_never_go_live(site, release):
    put(release, f"whl/test/{TORCH}", stores=["s3"], checksum="0" * 64)
    release.write_index()
    before = release.snapshot()
    assert "Hash mismatch" in site(*PROMOTE, expect=6).stderr
    assert release.snapshot() == before
    assert not release.open_uploads("r2", also=[f"whl/{TORCH}"])


def test_a_key_with_no_checksum_is_hashed_to_tell(site, release):
    release.put(f"whl/{TORCH}", release.get(f"whl/test/{TORCH}"), ["s3"])
    release.put(f"whl/{VISION}", b"other bytes", ["r2"])
    assert f"whl/{VISION} exists already" in site(*PROMOTE, expect=5).stderr
    release.delete(f"whl/{VISION}")
    etag = release.head(f"whl/{TORCH}")["ETag"]
    site(*PROMOTE)
    assert release.head(f"whl/{TORCH}")["ETag"] == etag
    assert site.installed("torchvision") == RELEASE


@pytest.mark.parametrize("key", [VISION, "cpu/triton/index.html"])
def test_no_link_goes_ahead_of_what_it_needs(site, release, wire, key):
    def refuse(request, _):
        is_swap = request.operation in ("CompleteMultipartUpload", "PutObject")
        if is_swap and (request.store, request.key) == ("r2", f"whl/{key}"):
            return error(403, "AccessDenied")
        return None

    wire.intercept = refuse
    site(*PROMOTE, expect=8)
    assert b"2.13.0" not in release.get("whl/cpu/torch/index.html")
    assert "whl/cpu/torchvision/index.html" not in release.keys()  # noqa: SIM118
    wire.intercept = None
    site(*PROMOTE)
    assert site.installed("torchvision") == RELEASE


@pytest.mark.parametrize("reads_through", [False, True])
def test_removal_and_rollback(site, release, wire, reads_through):
    if reads_through:
        wire.reads_through(release)
    site(*PROMOTE)
    before = release.snapshot()
    wire.requests.clear()
    done = site(*REMOVE)
    assert_in_order(live_writes(wire), "torch/index.html", ".whl")
    assert not [key for _, key in release.snapshot() if "2.12.0" in key]
    assert site.installed("torch==2.12.0") is None

    site("rollback", done.json["run"])
    assert release.snapshot() == before
    assert site.installed("torch==2.12.0") == {"torch-2.12.0+cpu"}


def test_a_removal_that_fails_gives_the_links_back(site, release, wire):
    def is_removal(request):
        return (request.operation, request.key) == ("DeleteObject", f"whl/{OLD}")

    wire.once(is_removal, lambda *_: error(403, "AccessDenied"))
    site(*REMOVE, expect=8)
    assert (
        f"{release.r2_url}/whl/cpu/torch-2.12.0" in release.get("whl/cpu/torch/index.html").decode()
    )
    site(*REMOVE)
    assert not [key for _, key in release.snapshot() if "2.12.0" in key]


def test_dry_runs_need_no_credentials(site, release, wire, monkeypatch):
    site(*PROMOTE[:-4], "--wheel", TORCH.partition("/")[2])
    put(release, f"whl/{VISION}", "torch==2.13.0")
    release.channel = "whl"
    release.write_index({key: page for key, page in release.pages().items() if "/torch" in key})
    release.write_index({"whl/cpu/index.html": b'<a href="torchvision/">torchvision</a>'})
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    wire.requests.clear()

    planned = site(*PROMOTE[:-3], "torch==2.13.0", "triton==3.7.0", "--dry-run").json["wheels"]
    assert [each["status"] for each in planned] == ["already-fixed", "would-fix"]
    withdrawal = site(*REMOVE[:4], "torch==2.13.0", *REMOVE[5:-1], "--dry-run")
    assert "A real run would refuse" in withdrawal.stderr
    assert [each["version"] for each in withdrawal.json["fallbacks"]] == ["2.12.0+cpu"]
    assert [each["requirement"] for each in withdrawal.json["dependents"]] == ["torch==2.13.0"]
    assert not wire.requests
