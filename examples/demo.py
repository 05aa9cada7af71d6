"""Publishes a broken release on a local S3 server, and fixes it. Run it with `make demo`."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.programs import install, isolate_environment, run_python
from tests.support.release import Release
from tests.support.s3 import s3_server
from tests.support.wheels import File


def say(text):
    print(f"\n== {text}", flush=True)


def import_works(release, target):
    index = f"{release.public_url}/whl/test/rocm7.2/"
    print(f"$ pip install --index-url {index} torch==2.13.0")
    installed = install("pip", target, "--index-url", index, "torch==2.13.0")
    print(installed.stdout.strip().splitlines()[-1])
    print("$ python -c 'import torch'")
    imported = run_python(target)
    print(f"{imported.stderr}exit status {imported.returncode}", flush=True)
    return imported.returncode == 0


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
        say(f"Publishing six broken wheels on {'MinIO' if server.is_minio else 'moto'}")
        filler = {"torch/lib/kernels.dat": File(os.urandom(20 << 20), stored=True)}
        print("\n".join(release.publish_broken(("rocm7.1", "rocm7.2"), pythons, filler)))

        say("First, doctor rehearses on the stores")
        doctor = wheelmend(release, "doctor", "--channel", "test")
        if not server.is_minio:
            print("Those failures are real: moto ignores conditions and MD5s. MinIO does not.")
        is_as_expected = doctor == (0 if server.is_minio else 8)

        say("Before: the import fails")
        worked_before = import_works(release, Path(scratch, "before"))

        say("The fix")
        fix = wheelmend(release, "repackage")

        say("After: the same commands")
        works_after = import_works(release, Path(scratch, "after"))
    return 0 if is_as_expected and fix == 0 and works_after and not worked_before else 1


if __name__ == "__main__":
    raise SystemExit(main())
