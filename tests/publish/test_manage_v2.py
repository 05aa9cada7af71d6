"""PyTorch's own indexer agrees with what commit wrote."""

import re
import shlex

import pytest

from tests.support.indexer import TEST_INFRA, run_manage_v2
from tests.support.own_index import Upstream, file_of
from tests.support.programs import install, run_python, wheelmend
from tests.support.publishing import PYTHONS, VARIANTS
from tests.support.release import STORES, Release
from tests.support.s3 import s3_server
from tests.support.wheels import wheel_bytes

pytestmark = pytest.mark.skipif(not TEST_INFRA, reason="set WHEELMEND_TEST_INFRA to a checkout")


def torch_pages(release, ending="/torch/index.html"):
    """Without the times, which the indexer renews."""
    times = rb' data-upload-time="[^"]*"|<!--TIMESTAMP \d+-->'
    keys = [key for key in release.keys("s3") if key.endswith(ending)]
    return {(s, key): re.sub(times, b"", release.get(key, s)) for s in STORES for key in keys}


@pytest.mark.parametrize(
    ("channel", "prefix", "flags"),
    [
        ("test", "whl/test", []),
        ("nightly", "whl/nightly", ["--public-url", ""]),
        ("release", "whl", ["--public-url", "", "--overwrite-release"]),
        ("release", "whl", ["--public-url", "", "--build-tag", "1"]),
    ],
)
def test_manage_v2_writes_the_pages_that_commit_wrote(
    monkeypatch, tmp_path, channel, prefix, flags
):
    with (
        s3_server() as server,
        Release(server, ("pytorch", "pytorch-downloads"), prefix) as release,
    ):
        for name, value in release.environment().items():
            monkeypatch.setenv(name, value)
        top_level = "torch-1.0-py3-none-any.whl"
        release.put_wheel(f"{prefix}/{top_level}", wheel_bytes(top_level, {}))
        release.publish_broken(VARIANTS, PYTHONS)
        run_manage_v2(release, tmp_path)
        before = torch_pages(release)

        command = ("repackage", *release.flags, "--channel", channel, "--json", *flags)
        report = wheelmend(*command).json
        committed = torch_pages(release)
        for store, key in committed:
            release.delete(key, [store])
        run_manage_v2(release, tmp_path)

        assert torch_pages(release) == committed
        assert len(committed) == 6
        for wheel in report["wheels"] if channel != "nightly" else ():
            assert wheel["sha256"].encode() in committed["r2", f"{prefix}/torch/index.html"]
        if channel == "test":  # The other channels' links lead off this machine.
            wheelmend("verify", *release.flags, "--rehash")
            index = f"{release.public_url}/whl/test/rocm7.2/"
            install("pip", tmp_path / "site", "--index-url", index, "torch==2.13.0")
            assert run_python(tmp_path / "site").returncode == 0

        wheelmend(*shlex.split(report["undo"])[1:])
        assert torch_pages(release) == before


def test_manage_v2_changes_no_hash_after_a_promotion(monkeypatch, tmp_path):
    def links():
        """Without their hosts: a link on a page that the promotion began is relative."""
        pages = torch_pages(release, "index.html").items()
        found = {
            key: re.findall(rb"(?i)/whl/[^>]*\.whl#sha256=[^>]*>", page) for key, page in pages
        }
        return {key: sorted(each) for key, each in found.items() if each and "/test/" not in key[1]}

    with (
        s3_server() as server,
        Release(server, ("pytorch", "pytorch-downloads"), "whl") as release,
    ):
        for name, value in release.environment().items():
            monkeypatch.setenv(name, value)
        for key in ("torch-1.0-py3-none-any.whl", "rocm7.2/torch-1.0+rocm7.2-py3-none-any.whl"):
            release.put_wheel(f"whl/{key}", wheel_bytes(key.rpartition("/")[2], {}))
        run_manage_v2(release, tmp_path)
        release.channel = "whl/test"
        vision = "torchvision-0.28.0+rocm7.2-py3-none-any.whl"
        for key in ("triton-3.7.0-py3-none-any.whl", f"rocm7.2/{vision}"):
            release.put_wheel(f"whl/test/{key}", wheel_bytes(key.rpartition("/")[2], {}), ["s3"])
        release.publish_broken(VARIANTS, PYTHONS, stores=["s3"])
        run_manage_v2(release, tmp_path)

        packages = ("--package", "torch==2.13.0", "torchvision==0.28.0", "triton==3.7.0")
        channels = ("--from", "test", "--to", "release", "--public-url", "")
        report = wheelmend("promote", *release.flags, *channels, *packages, "--json").json
        promoted = links()
        assert b'href="torchvision/"' in release.get("whl/rocm7.2/index.html")
        assert b"download-r2.pytorch.org/whl/rocm7.2/torch-2.13" in release.get(
            "whl/rocm7.2/torch/index.html"
        )
        for store, key in promoted:
            release.delete(key, [store])
        release.channel = "whl"
        run_manage_v2(release, tmp_path)

        indexed = links()
        assert indexed.keys() == promoted.keys()
        for key, found in indexed.items():
            # The indexer also lists the old top-level wheel on the pages of the new variant.
            assert {k for k in found if b"torch-1.0-" not in k} <= {*promoted[key]} <= {*found}
        assert len(report["wheels"]) == 8
        for wheel in report["wheels"]:
            page = f"whl/{wheel['filename'].split('-')[0]}/index.html"
            assert all(wheel["sha256"].encode() in b"".join(indexed[s, page]) for s in STORES)


def test_manage_v2_leaves_links_standing_but_for_its_own_copies(monkeypatch, tmp_path):
    with (
        s3_server() as server,
        Release(server, ("pytorch", "pytorch-downloads")) as release,
        Upstream() as upstream,
    ):
        for name, value in release.environment().items():
            monkeypatch.setenv(name, value)
        release.publish_broken(["rocm7.2"])
        projects = ("sympy", "filelock", "unheard-of")
        upstream.add(*(file_of(f"{each.replace('-', '_')} 1.0") for each in projects))
        source = ("--from-index", upstream.index, "--links-only", "--package", *projects)
        wheelmend("publish", *release.flags, *source, "--variant", "rocm7.2")
        to_pypi = b'<a href="https://files.pythonhosted.org/filelock-2.0-py3-none-any.whl">2.0</a>'
        release.put("whl/test/filelock/index.html", to_pypi, ContentType="text/html")
        pages = {each: f"whl/test/rocm7.2/{each}/index.html" for each in projects}
        ours = {each: release.get(key) for each, key in pages.items()}
        run_manage_v2(release, tmp_path)
        for store in STORES:
            now = {each: release.get(key, store) for each, key in pages.items()}
            assert now == ours | {"filelock": to_pypi}
            assert b"unheard-of/" in release.get("whl/test/rocm7.2/index.html", store)
