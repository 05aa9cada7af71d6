"""A release week through the example callers, under act. pip and uv judge each step."""

import os
import re
import shutil
import sys
from itertools import count, product
from pathlib import Path
from platform import libc_ver

import pytest

from tests.support.github_act import Act, example
from tests.support.github_step import ROOT
from tests.support.indexer import TEST_INFRA, shim_environment
from tests.support.libraries import broken_torch_files, compile_library
from tests.support.programs import INSTALLERS, install, run_python
from tests.support.release import STORES
from tests.support.wheels import File, wheel_bytes

pytestmark = [pytest.mark.minio, pytest.mark.confined]

WHEELHOUSE = os.environ.get("WHEELMEND_TEST_INFRA_WHEELS")
HAS_MANAGE_V2 = bool(TEST_INFRA and WHEELHOUSE)
PYTHON = "cp{0}{1}-cp{0}{1}".format(*sys.version_info)
LINUX = f"manylinux_2_28_{os.uname().machine}"
# The audit holds a library to its tag, and the ROCm wheel's are linked to this machine's glibc.
THIS_LINUX = LINUX.replace("2_28", libc_ver()[1].replace(".", "_"))
VERSIONS = "PYTORCH_VERSION=2.13.0\nTORCHVISION_VERSION=0.28.0\nTRITON_VERSION=3.8.0\n"
TRITONS = {"cu130": "triton", "rocm7.2": "triton_rocm"}


def wheel(release, files, *requires, platform=LINUX):
    name = f"{release}-{PYTHON}-{platform}.whl"
    metadata = "".join(f"Requires-Dist: {each}\n" for each in requires)
    return name, wheel_bytes(name, files, metadata=metadata)


def rocm_torch(build):
    files = broken_torch_files() | {"torch/version.py": f"build = {build}\n"}
    return wheel("torch-2.13.0+rocm7.2", files, "triton-rocm==3.8.0", platform=THIS_LINUX)


def candidate():
    """Each folder with a wheel. triton lies at the top level, which every variant shows."""
    libtorch = ("libtorch.so", compile_library("int f;", "libtorch.so"))
    shim = File(compile_library("int g;", "test_shim", needs=(libtorch,)), 0o100755)
    cuda = {"torch/__init__.py": "", "torch/bin/test_shim": shim}  # As in the real CPU wheel.
    yield "cu130/", wheel("torch-2.13.0+cu130", cuda, "triton==3.8.0")
    yield "cpu/", wheel("torch-2.13.0+cpu", {"torch/__init__.py": ""}, platform="win_amd64")
    yield "rocm7.2/", rocm_torch(1)
    for variant, triton in TRITONS.items():
        yield "", wheel(f"{triton}-3.8.0", {"triton/__init__.py": ""})
        files = {"torchvision/__init__.py": "import torch, triton\n"}
        yield f"{variant}/", wheel(f"torchvision-0.28.0+{variant}", files, "torch==2.13.0")


class Week:
    def __init__(self, site, folder):
        self.site, self.targets = site, (folder / f"installed-{n}" for n in count())
        variables = shim_environment(site, folder / "shim") | {"PIP_NO_INDEX": "1"}
        self.act = Act(folder, variables | {"PIP_FIND_LINKS": WHEELHOUSE or ""})
        scripts, release = self.act.test_infra / "s3_management", self.act.caller / "release"
        if HAS_MANAGE_V2:
            shutil.copytree(Path(TEST_INFRA, "s3_management"), scripts)
        else:  # Then the pages stay as wheelmend wrote them.
            scripts.mkdir(parents=True)
            (scripts / "requirements.txt").touch()
            (scripts / "manage_v2.py").touch()
        (release / "pypi").mkdir(parents=True)
        (release / "release_versions.sh").write_text(VERSIONS)
        for each in ("selections/for-pypi.toml", "recipes/prepare-for-pypi.toml"):
            shutil.copy(ROOT / "examples" / each, release / "pypi")

    def upload(self, *wheels, channel="whl/test"):
        for folder, (name, data) in wheels:
            self.site.put_wheel(f"{channel}/{folder}{name}", data)
        self.site.channel = channel
        self.site.write_index()

    def dispatch(self, caller, succeeds=True, **inputs):
        inputs = {name.replace("_", "-"): value for name, value in inputs.items()}
        return self.act.dispatch(example(caller), {"dry-run": False} | inputs, succeeds)

    def gets(self, folder, requirement="torchvision", code="import torchvision"):
        """What the code prints after an install. None if it fails, or nothing installs."""
        self.site.cached.clear()
        for key in (each for each in self.site.keys("s3", folder) if each.endswith("index.html")):
            # manage_v2.py links to R2's host.
            page = self.site.get(key).replace(b"https://download-r2.pytorch.org", b"")
            assert b'href="http' not in page
            self.site.cached[key] = page
        flags = ("--index-url", f"{self.site.public_url}/{folder}", requirement)
        return self.after_installing(flags, code)

    def after_installing(self, flags, code, *, deps=True):
        found = set()
        for installer, target in zip(INSTALLERS, self.targets, strict=False):
            done = install(installer, target, *flags, check=False, deps=deps)
            assert "hash" not in done.stderr.lower(), done.stderr
            done = done if done.returncode else run_python(target, code)
            found.add(None if done.returncode else done.stdout.strip())
        [agreed] = found
        return agreed


def test_a_release_week(pytorch, github, tmp_path):
    week, passed = Week(pytorch, tmp_path), r"(?s)Index check passed.*manage_v2.py.*: success"
    week.upload(("cu130/", wheel("torch-2.12.0+cu130", {"torch/__init__.py": ""})), channel="whl")
    week.upload(*candidate())
    on_test, on_release = "whl/test/rocm7.2/", "whl/rocm7.2/"
    which_build = "import torchvision, torch.version as it; print(it.build)"

    before = [pytorch.keys(store) for store in STORES]
    doctor = week.act.dispatch(example("wheel-doctor.yml"), {"channel": "test"}).of("doctor")
    assert "| r2 | conditional-complete | ok |" in doctor[0]["summary"]
    assert [pytorch.keys(store) for store in STORES] == before
    assert week.gets(on_test) is None

    fixed = week.dispatch("repackage-wheels.yml", rocm="7.2", comment_on=7)
    assert re.search(passed, fixed.of("verify")[0]["summary"])
    assert week.gets(on_test, code=which_build) == "1"
    for store in STORES if HAS_MANAGE_V2 else ():
        assert b"<!--TIMESTAMP" in pytorch.get(f"{on_test}torch/index.html", store)

    week.upload(("rocm7.2/", rocm_torch(2)))  # A rebuild, which has lost the fix.
    assert week.gets(on_test) is None
    before = pytorch.snapshot()
    refused = week.dispatch("promote-wheels.yml", False, package="torch torchvision triton")
    [plan] = refused.of("promote")
    assert plan["status"] == 4
    assert all(each in plan["summary"] for each in ("fix-lost", "triton-rocm"))
    assert pytorch.snapshot() == before

    week.dispatch("repackage-wheels.yml", rocm="7.2")
    everything = "torch, torchvision triton triton_rocm"
    promoted = week.dispatch("promote-wheels.yml", package=everything, comment_on=7)
    assert re.search(passed, promoted.of("verify")[0]["summary"])
    assert "7 promoted" in promoted.of("verify")[0]["summary"]
    assert "waiver" not in promoted.of("promote")[0]["summary"]
    assert week.gets(on_release, code=which_build) == "2"  # The release channel had no rocm7.2.
    assert week.gets("whl/cu130/") == ""
    for store, folder in product(STORES, ("", "rocm7.2/")):
        assert f"whl/{folder}triton-rocm/index.html" in pytorch.keys(store)

    pytorch.client.create_bucket(Bucket="pytorch-backup")
    shim = "missing-library:torch/bin/test_shim"
    staged = week.dispatch("stage-for-pypi.yml", package="torch", waive=shim)
    assert re.search("(?s)from cpu .*from cu130 ", staged.of("repackage")[0]["summary"])
    assert "2 wheels: 0 errors" in staged.of("audit")[0]["summary"]
    name = f"torch-2.13.0-{PYTHON}-{LINUX}.whl"
    pytorch.client.download_file(
        "pytorch-backup", f"torch-2.13.0-pypi-staging/{name}", tmp_path / name
    )
    version = "import torch, importlib.metadata as it; print(it.version('torch'))"
    assert week.after_installing([tmp_path / name], version, deps=False) == "2.13.0"

    gone = {"package": "torch==2.13.0", "channel": "release", "variant": "rocm7.2"}
    gone |= {"reason": "Wrong results", "overwrite_release": True, "comment_on": 7}
    withdrawn = week.dispatch("withdraw-wheels.yml", **gone)
    assert "torchvision" in withdrawn.of("withdraw")[0]["summary"]
    assert re.search(passed, withdrawn.of("verify")[0]["summary"])
    assert (week.gets(on_release), week.gets("whl/cu130/")) == (None, "")

    run = withdrawn.of("commit")[0]["inputs"]["run"]
    week.dispatch("manage-wheel-runs.yml", command="rollback", run=run)
    assert week.gets(on_release, code=which_build) == "2"
    assert len(github.comments["caller/releases#7"]) == 3
