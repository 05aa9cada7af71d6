"""PyTorch's own indexer agrees with what commit wrote."""

import re
import shlex

import pytest

from tests.support.indexer import TEST_INFRA, run_manage_v2
from tests.support.programs import install, run_python, wheelmend
from tests.support.publishing import PYTHONS, VARIANTS
from tests.support.release import STORES, Release
from tests.support.s3 import s3_server
from tests.support.wheels import wheel_bytes

pytestmark = pytest.mark.skipif(not TEST_INFRA, reason="set WHEELMEND_TEST_INFRA to a checkout")


def torch_pages(release):
    """Without the times, which the indexer renews."""
    times = rb' data-upload-time="[^"]*"|<!--TIMESTAMP \d+-->'
    keys = [key for key in release.keys("s3") if key.endswith("/torch/index.html")]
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
