"""Runs wheelmend, pip, uv and Python as a user would."""

import atexit
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import quote

import pytest
from uv import find_uv_bin

from tests.support import forks
from tests.support.web import serve_folder
from wheelmend.cli.main import main

INSTALLERS = ("pip", "uv")
_UV = find_uv_bin()
# Nothing listens on the discard port. With an endpoint set, there is no default public URL either.
LOOPBACK_ONLY = {
    "AWS_ACCESS_KEY_ID": "dummy-key",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "GITHUB_API_URL": "http://127.0.0.1:9",
    "PIP_CONFIG_FILE": os.devnull,
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "UV_NO_CONFIG": "1",
    "NO_PROXY": "*",
}
# The variables that would point wheelmend at a developer's own site.
_OURS = [f"WHEELMEND_{name}" for name in ("CONFIG", "BUCKET", "R2_", "NO_R2", "PUBLIC_", "BACKUP_")]


def isolate_environment():
    for name in list(os.environ):
        if name.startswith(("AWS_", "R2_", "PIP_", "UV_", "GITHUB_", "GH_", "INPUT_", *_OURS)):
            del os.environ[name]
    os.environ.update(LOOPBACK_ONLY)
    cache_folder = tempfile.TemporaryDirectory(prefix="cache-")
    atexit.register(cache_folder.cleanup)
    os.environ["XDG_CACHE_HOME"] = cache_folder.name
    # An installed program has its bytecode; without it, each child compiles boto3 anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def wheelmend(*args, expect=0):
    """In this process. `expect` is the exit status, or None for any."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        status = main([str(arg) for arg in args])
    result = Result(status, stdout.getvalue(), stderr.getvalue())
    assert expect in (None, status), f"exit {status}\n{result.stdout}\n{result.stderr}"
    return result


def start_wheelmend(*args, **options):
    command = [sys.executable, "-m", "wheelmend", *map(str, args)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, **pipes | options)


def fork_wheelmend(*args):
    """A process of its own, for a test that is not about Python's start, end or streams."""
    return forks.Fork("wheelmend", args)


def repackage(wheel, out, *args, expect=0):
    """The JSON of the one wheel, or the whole result when a failure is expected."""
    command = ("repackage", "--wheel", wheel, "--output-dir", out, "--json", *args)
    result = wheelmend(*command, expect=expect)
    return result if expect else result.json["wheels"][0]


@cache
def _uv_cache_without_packages():
    """It holds what uv has found out about this Python, which takes longer than an install."""
    folder = tempfile.TemporaryDirectory(prefix="uv-")
    atexit.register(folder.cleanup)
    command = [_UV, "python", "find", "--no-project", "--cache-dir", folder.name, sys.executable]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return folder.name


def _uv_install(*args):
    with tempfile.TemporaryDirectory(prefix="uv-") as fresh:
        shutil.copytree(_uv_cache_without_packages(), fresh, dirs_exist_ok=True)
        command = [_UV, "pip", "install", "--cache-dir", fresh, "--python", sys.executable, *args]
        return subprocess.run(command, capture_output=True, text=True)


def _pip_install(*args):
    flags = ("--no-cache-dir", "--no-compile", "--root-user-action=ignore")
    flags += ("--no-warn-conflicts",)  # Else it spends seconds on checking the tests' own packages.
    return forks.run("pip", "install", *flags, *args)


def install(installer, target, *args, check=True, deps=False):
    sources = [] if "--index-url" in args else ["--no-index"]
    flags = ["--target", target, *sources, *([] if deps else ["--no-deps"]), *args]
    done = {"pip": _pip_install, "uv": _uv_install}[installer](*map(str, flags))
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def find_pip(age):
    for venv in (Path(sys.prefix), Path(__file__).parents[2] / ".venv"):
        if (pip := venv / "pips" / age / "pip").is_dir():
            return pip
    return (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the pips of .ci/install")


def install_over_http(installer, target, wheel, check=True):
    """uv is more lenient with a local path than with a URL."""
    with serve_folder(Path(wheel).parent) as url:
        return install(installer, target, f"{url}/{quote(Path(wheel).name)}", check=check)


def run_python(target, code="import torch"):
    environment = os.environ | {"PYTHONPATH": str(target)}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=120
    )
