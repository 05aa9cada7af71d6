"""The image that WHEELMEND_IMAGE names, run as a runner would. `make image` builds it."""

import json
import os
import subprocess
from functools import partial

import pytest

from tests.github.broken_wheel import broken_wheel
from tests.support.github_step import finished_step, step_environment
from tests.support.programs import LOOPBACK_ONLY, install, run_python
from tests.support.wheels import sha256, wheel_bytes

IMAGE = os.environ.get("WHEELMEND_IMAGE")
pytestmark = pytest.mark.skipif(not IMAGE, reason="run `make image`")

RPATH_RECIPE = """\
name = "rpath"
[[fix]]
kind = "set-rpath"
path = "torch/lib/libtorch_rocshmem.so"
rpath = "$ORIGIN:$ORIGIN/.."
"""


def buildah(*args):
    return subprocess.check_output(["buildah", *args], text=True).strip()


@pytest.fixture(scope="module")
def container():
    name = buildah("from", "--pull-never", IMAGE)
    yield name
    buildah("rm", name)


def run_container(container, workspace, inputs, **job_variables):
    # `buildah run` leaves the entry point out.
    entrypoint = json.loads(buildah("inspect", container))["OCIv1"]["config"]["Entrypoint"]
    variables = LOOPBACK_ONLY | step_environment(workspace, inputs) | job_variables
    command = ["buildah", "run", "--isolation=chroot", f"--volume={workspace}:{workspace}"]
    command += [f"--workingdir={workspace}", *(f"--env={k}={v}" for k, v in variables.items())]
    done = subprocess.run([*command, container, "--", *entrypoint], capture_output=True, text=True)
    return finished_step(workspace, done.returncode, done.stdout + done.stderr)


def test_the_image_fixes_a_wheel_from_its_inputs(container, tmp_path):
    run, wheel = partial(run_container, container, tmp_path), broken_wheel(tmp_path)
    (tmp_path / "rpath.toml").write_text(RPATH_RECIPE)
    (tmp_path / "github.py").write_text("raise SystemExit('imported from the workspace')")
    inputs = {"command": "repackage", "wheel": wheel.name, "output-dir": "fixed", "smoke": "true"}
    inputs["recipe"] = "rocm-bare-names rpath.toml"

    dry = run(inputs | {"dry-run": "true"})
    assert dry.status == 0, dry.log
    assert not (tmp_path / "fixed").exists()
    step = run(inputs)

    assert step.status == 0, step.log
    fixed = tmp_path / "fixed" / wheel.name
    [reported] = json.loads(step.outputs["wheels"])
    assert (reported["old_sha256"], reported["sha256"]) == (sha256(wheel), sha256(fixed))
    assert all(text in step.summary for text in (sha256(fixed), "libnuma.so", "$ORIGIN/.."))
    install("pip", tmp_path / "site", fixed)
    assert run_python(tmp_path / "site").returncode == 0


def test_the_image_fails_on_a_finding(container, tmp_path):
    wheel = broken_wheel(tmp_path)
    step = run_container(container, tmp_path, {"command": "audit", "wheel": wheel.name})
    assert (step.status, step.outputs["exit-status"]) == (4, "4"), step.log
    assert any("libnuma.so" in line for line in step.commands("error"))


def test_the_image_publishes(container, release, site, tmp_path):
    release.publish_broken()
    inputs = {"command": "repackage"} | site
    step = run_container(container, tmp_path, inputs, **release.environment())
    assert step.outputs["state"] == "committed", step.log
    release.assert_agreement()


def test_the_image_asks_its_own_uv(container, release, site, tmp_path):
    for name, needs in (("demo-1.0", "Requires-Dist: base>=2\n"), ("base-1.0", "")):
        name += "-py3-none-any.whl"
        release.put_wheel(f"whl/test/{name}", wheel_bytes(name, {}, metadata=needs))
    release.write_index()
    step = run_container(container, tmp_path, {"command": "check"} | site, **release.environment())
    found = {each["check"] for each in json.loads(step.outputs["result"])["findings"]}
    assert "requirement-unsatisfied" in found, step.log
