"""Wheels past 2 and 4 GiB. The tests that fill a disk run with `make test-large`."""

import os
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.large import Sparse, grow, require_free_gigabytes
from tests.support.libraries import broken_torch_files
from tests.support.programs import INSTALLERS, install, install_over_http, repackage, run_python
from tests.support.strict import assert_strict_zip
from tests.support.wheels import build_wheel, sha256, torch_name
from wheelmend.wheel.edits import Put
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.source import LocalFile
from wheelmend.wheel.splice import splice
from wheelmend.wheel.wheel import Wheel

NAME = torch_name()
KEY = f"whl/test/rocm7.2/{NAME}"
large = pytest.mark.skipif(not os.environ.get("WHEELMEND_LARGE"), reason="run `make test-large`")


@pytest.fixture
def scratch(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.fixture
def base(scratch):
    files = broken_torch_files() | {f"torch/nn/module{n}.py": "pass\n" * n for n in range(1000)}
    return build_wheel(scratch / "base", NAME, files)


class NoHash:
    def update(self, data):
        pass

    def copy(self):
        return self

    def digest(self):
        return bytes(32)

    def hexdigest(self):
        return self.digest().hex()


def test_members_on_both_sides_of_2_and_4_gib(base, scratch, monkeypatch):
    """This is about offsets and sizes. It reads no SHA-256, so the holes are not hashed."""
    for module in ("tests.support.large", "wheelmend.wheel.tape"):
        monkeypatch.setattr(f"{module}.hashlib", SimpleNamespace(sha256=NoHash))
    sizes = (1 << 31, 10, (1 << 32) + 1)
    grown = grow(base, scratch / "in" / NAME, sizes, faulty=True, sparse=True)
    with pytest.raises(AssertionError, match="leftover ZIP64"):
        assert_strict_zip(grown)
    wheel = Wheel(LocalFile(grown), WheelName.parse(NAME)).with_edits([Put("new.py", b"new")])
    with Path(scratch, NAME).open("wb") as output:
        splice(wheel, [Sparse(output).write])
    assert_strict_zip(scratch / NAME)
    with zipfile.ZipFile(scratch / NAME) as result:
        assert result.getinfo("torch/lib/kernels2.dat").file_size == sizes[2]
        assert result.read("torch/lib/kernels1.dat") == bytes(10)
        assert result.read("new.py") == b"new"


def assert_imports(site):
    assert run_python(site).returncode == 0
    assert (site / "torch/lib/kernels0.dat").stat().st_size == 1_500_000_000
    shutil.rmtree(site)


@large
def test_faulty_headers_are_mended_for_both_installers(base, scratch):
    require_free_gigabytes(scratch, 30)
    grown = grow(base, scratch / "in" / NAME, faulty=True)
    assert install_over_http("uv", scratch / "site", grown, check=False).returncode != 0
    assert repackage(grown, scratch / "out")["sha256"] == sha256(scratch / "out" / NAME)
    grown.unlink()
    for installer in INSTALLERS:
        install_over_http(installer, scratch / "site", scratch / "out" / NAME)
        assert_imports(scratch / "site")


@large
@pytest.mark.minio
@pytest.mark.parametrize("faulty", [False, True], ids=["sound", "faulty"])
def test_publish_and_rollback_past_the_copy_limit(base, scratch, release, mend, wire, faulty):
    require_free_gigabytes(scratch, 55)
    grown = grow(base, scratch / "in" / NAME, faulty=faulty)
    assert grown.stat().st_size > 5 << 30
    release.put_wheel(KEY, grown)
    grown.unlink()
    release.write_index()
    before = release.snapshot()

    def span(request):
        return [int(end) for end in request.headers.get("range", "bytes=0-0")[6:].split("-")]

    wire.once(
        lambda request: span(request)[0] <= 5e9 < span(request)[1],
        lambda request, send: replace(send(), cut_after=5_000_000_000 - span(request)[0]),
    )
    run = mend("repackage").json["run"]

    reads = [request for request in wire.requests if request.operation == "GetObject"]
    share_read = sum(request.received for request in reads) / release.head(KEY)["ContentLength"]
    assert share_read < (1.05 if faulty else 1.02)  # A part with a rebuilt header is read again.
    assert [span(read)[0] for read in reads].count(5_000_000_000) == 1
    for installer in INSTALLERS:
        index = f"{release.public_url}/whl/test/rocm7.2/"
        install(installer, scratch / "site", "--index-url", index, "torch")
        assert_imports(scratch / "site")
    mend("rollback", run)
    assert release.snapshot() == before

    # S3 copies at most 5 GiB a request, whatever MinIO allows.
    copies = [each.headers for each in wire.requests if "x-amz-copy-source" in each.headers]
    ranges = [headers["x-amz-copy-source-range"][6:].split("-") for headers in copies]
    assert max(int(last) - int(first) for first, last in ranges) < 5 << 30
