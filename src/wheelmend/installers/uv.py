"""One call of uv's resolver. It runs no package's code, and gets none of our environment."""

import platform
import re
import subprocess
import sys
from typing import NamedTuple

from wheelmend.installers.machines import THIS_PYTHON, Machine

SECONDS_A_CALL = 120.0
_PLATFORMS = {
    "manylinux_x86_64": "x86_64-manylinux_2_40",
    "manylinux_aarch64": "aarch64-manylinux_2_40",
    "manylinux_riscv64": "riscv64-unknown-linux",
    "musllinux_x86_64": "x86_64-unknown-linux-musl",
    "musllinux_aarch64": "aarch64-unknown-linux-musl",
    "macosx_arm64": "aarch64-apple-darwin",
    "macosx_x86_64": "x86_64-apple-darwin",
    "win_amd64": "x86_64-pc-windows-msvc",
    "win_arm64": "aarch64-pc-windows-msvc",
    "win32": "i686-pc-windows-msvc",
}
_NO_SOLUTION = re.compile(
    r"No solution found when resolving dependencies\W*(?:cause:)?\s*(.*)", re.S
)


class NoAnswerError(Exception):
    """uv could not tell. That says nothing of the index."""


class Answer(NamedTuple):
    """What uv would install, or why it can't."""

    versions: dict[str, str]
    """By normalized name. Empty after a failure."""
    failure: str = ""


def can_stand_in_for(machine: Machine) -> bool:
    """It knows CPython from 3.7 on, but not its free-threaded builds."""
    return machine.platform in _PLATFORMS and bool(re.fullmatch(r"3\.([7-9]|\d\d)", machine.python))


def within_its_platforms(filename: str) -> str:
    """A wheel's name, with any C library that is newer than uv can stand in for as its newest."""
    filename = re.sub(r"manylinux_2_(4[1-9]|[5-9]\d)_", "manylinux_2_40_", filename)
    return re.sub(r"musllinux_1_[3-9]_", "musllinux_1_2_", filename)


def full_version(machine: Machine) -> str:
    """This Python's own, or else a patch release later than any that a project excludes."""
    return platform.python_version() if machine.python == THIS_PYTHON else f"{machine.python}.99"


def resolve(
    requirement: str, index_url: str, machine: Machine, folder: str, *, pre: bool, seconds: float
) -> Answer:
    """`folder` is an empty one of ours, for its cache. Raises NoAnswerError."""
    import uv

    flags = {
        "index-url": index_url,
        "only-binary": ":all:",
        "python": sys.executable,
        "python-version": full_version(machine),
        "python-platform": _PLATFORMS[machine.platform],
        "cache-dir": f"{folder}/cache",
        "color": "never",
    } | ({"prerelease": "allow"} if pre else {})
    switches = ("config", "python-downloads", "header", "annotate", "progress")
    try:
        done = subprocess.run(
            [
                *(uv.find_uv_bin(), "pip", "compile", "-"),
                *(f"--no-{each}" for each in switches),
                *(f"--{name}={value}" for name, value in flags.items()),
            ],
            input=requirement,
            env={"HOME": folder, "MACOSX_DEPLOYMENT_TARGET": "99.0", "UV_NO_WRAP": "1"},
            cwd=folder,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=min(seconds, SECONDS_A_CALL),
        )
    except subprocess.TimeoutExpired:
        raise NoAnswerError("uv ran out of time") from None
    except OSError as error:
        raise NoAnswerError(f"uv could not be started ({error.strerror or 'not found'})") from None
    if not done.returncode:
        return Answer(dict(re.findall(r"(?m)^(\S+?)==(\S+)", done.stdout)))
    if found := _NO_SOLUTION.search(done.stderr):
        return Answer({}, " ".join(found[1].partition("hint:")[0].split()))
    said = " ".join(done.stderr.replace(index_url, "").split())[:300]
    raise NoAnswerError(f"uv failed with status {done.returncode}: {said}")
