"""Walks a small release from a broken test wheel to a withdrawal. Run it with `make demo`."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.programs import install, isolate_environment, run_python
from tests.support.release import Release
from tests.support.s3 import s3_server
from tests.support.wheels import File, torch_name, wheel_bytes

LAST, NEW = "2.12.0", "2.13.0"
# Each step: its title, its command and exit status, a channel, and what pip then gets from that.
WALK = [
    ("audit finds the fault", "audit --python {here}", 4, "whl/test", (NEW, False)),
    ("repackage fixes it in place", "repackage", 0, "whl/test", (NEW, True)),
    (
        "promote releases it",
        f"promote --from test --to release --package torch=={NEW}",
        *(0, "whl", (NEW, True)),
    ),
    ("check goes through the whole channel", "check --channel release", 0, "whl", (NEW, True)),
    (
        "withdraw takes it away",
        f"withdraw --channel release --package torch=={NEW} --reason 'A regression' "
        "--remove --overwrite-release",
        *(0, "whl", (LAST, True)),
    ),
    ("rollback brings it back", "rollback last", 0, "whl", (NEW, True)),
]


def say(text):
    print(f"\n== {text}", flush=True)


def pip_gets(release, channel, scratch):
    """The version that pip installs, and whether it can be imported."""
    index, target = f"{release.public_url}/{channel}/rocm7.2/", tempfile.mkdtemp(dir=scratch)
    print(f"$ pip install --index-url {index} torch")
    installed = install("pip", target, "--index-url", index, "torch")
    print(installed.stdout.strip().splitlines()[-1])
    print("$ python -c 'import torch'")
    imported = run_python(target)
    print(f"{imported.stderr}exit status {imported.returncode}", flush=True)
    [info] = Path(target).glob("torch-*.dist-info")
    return info.stem.removeprefix("torch-").partition("+")[0], imported.returncode == 0


def publish_last_release(release):
    name = torch_name(version=LAST)
    release.channel = "whl"
    release.put_wheel(f"whl/rocm7.2/{name}", wheel_bytes(name, {"torch/__init__.py": ""}))
    release.write_index()
    release.channel = "whl/test"


def wheelmend(release, *args):
    command = ["wheelmend", *args, "--public-url", release.public_url]
    print(f"$ {shlex.join(command)}", flush=True)
    environment = os.environ | release.environment()
    return subprocess.run([sys.executable, "-m", *command], env=environment).returncode


def main():
    isolate_environment()
    here = sys.version_info.minor
    minors = [here, *(minor for minor in (12, 13, 14) if minor != here)][:3]
    abi = {here: f"cp3{here}{sys.abiflags}"}
    pythons = [f"cp3{minor}-{abi.get(minor, f'cp3{minor}')}" for minor in minors]
    with (
        s3_server() as server,
        Release(server, ("pytorch", "pytorch-downloads")) as release,
        tempfile.TemporaryDirectory() as scratch,
    ):
        kind = "MinIO" if server.is_minio else "moto"
        say(f"Publishing torch {LAST}, and six broken test wheels of {NEW}, on {kind}")
        publish_last_release(release)
        filler = {"torch/lib/kernels.dat": File(os.urandom(9 << 20), stored=True)}
        print("\n".join(release.publish_broken(("rocm7.1", "rocm7.2"), pythons, filler)))

        say("First, doctor rehearses on the stores")
        doctor = wheelmend(release, "doctor", "--channel", "test")
        if not server.is_minio:
            print("Those failures are real: moto ignores conditions and MD5s. MinIO does not.")
        is_as_expected = doctor == (0 if server.is_minio else 8)

        for title, command, status, channel, expected in WALK:
            say(title)
            words = shlex.split(command.format(here=f"3.{here}"))
            outcome = wheelmend(release, *words), pip_gets(release, channel, scratch)
            if outcome != (status, expected):
                say(f"That went wrong: {outcome} is not {(status, expected)}")
                return 1
    return 0 if is_as_expected else 1


if __name__ == "__main__":
    raise SystemExit(main())
