"""Promoting a release on MinIO, beside test-infra's s3_to_s3.sh."""

import os
import random
import shlex
import shutil
import sys
from contextlib import contextmanager
from itertools import accumulate, islice, product
from pathlib import Path

from benchmarks.measure import measure, median, wheelmend
from tests.support.indexer import PYTHON, TEST_INFRA, shim_environment
from tests.support.large import require_free_gigabytes
from tests.support.proxy import Wire
from tests.support.release import STORES, Release
from tests.support.s3 import s3_server
from tests.support.wheels import File, sha256, torch_name, wheel_bytes

PYTHONS = [f"cp3{minor}-cp3{minor}" for minor in range(10, 16)]
PROMOTE = wheelmend("promote", "--from", "test", "--to", "release", "--package", "torch==2.13.0")

# The script passes R2's own address to each call. This sends those calls to loopback.
AWS_WRAPPER = """#!/bin/sh
for word; do
    shift
    case $word in https://*.r2.cloudflarestorage.com) word=$LOOPBACK_R2_URL ;; esac
    set -- "$@" "$word"
done
exec {aws} "$@"
"""


class Candidate:
    """A release on the test channel, which each measurement promotes anew."""

    def __init__(self, release, wire, count, megabytes):
        self.release, self.wire, self.hashes, self.size = release, wire, {}, 0
        noise = random.Random(count).randbytes  # One call gives at most 256 MiB.
        filler = File(b"".join(noise(1_000_000) for _ in range(megabytes)), stored=True)
        variants = (f"cu{100 + number}" for number in range(count))
        for variant, python in islice(product(variants, PYTHONS), count):
            name = torch_name(variant, python)
            data = wheel_bytes(name, {"torch/__init__.py": name, "torch/lib/kernels.dat": filler})
            release.put_wheel(f"whl/test/{variant}/{name}", data, ["s3"])
            self.hashes[f"{variant}/{name}"] = sha256(data)
            self.size += len(data)
        release.write_index()

    def give_to_mirror(self):
        for key in self.hashes:
            self.release.put_wheel(f"whl/test/{key}", self.release.get(f"whl/test/{key}"), ["r2"])

    def promote(self, command=PROMOTE, more=None, *, proxied=False):
        """Checks the bytes of each copy, and leaves the stores as they were."""
        release = self.release
        self.wire.requests.clear()
        environment = release.environment(self.wire.urls if proxied else None)
        usage = measure(command, (more or {}) | environment)
        for store in STORES:
            for key, expected in self.hashes.items():
                assert sha256(release.get(f"whl/{key}", store)) == expected
                stated = release.head(f"whl/{key}", store)["Metadata"].get("checksum-sha256")
                # The script's checksum step passes over a version with a local label.
                assert stated == expected or (command is not PROMOTE and stated is None)
            for key in release.keys(store):
                if not key.startswith("whl/test/"):
                    release.delete(key, [store])
        return usage

    def traffic(self):
        """The shares of the release that were read and uploaded, in both stores together."""
        ways = ("received", "sent")
        return [sum(getattr(r, way) for r in self.wire.requests) / self.size for way in ways]

    def most_in_flight(self):
        """Wheels between their first upload's start and their last part."""
        spans = {}
        for each in self.wire.requests:
            if each.operation in ("CreateMultipartUpload", "UploadPart", "UploadPartCopy"):
                spans.setdefault(each.key, []).extend((each.arrived, each.answered))
        edges = [edge for times in spans.values() for edge in ((min(times), 1), (max(times), -1))]
        return max(accumulate(step for _, step in sorted(edges)))


@contextmanager
def candidate(count, megabytes):
    with (
        s3_server(minio=True) as server,
        Release(server, ("pytorch", "pytorch-downloads")) as release,
        Wire(server.url) as wire,
    ):
        yield Candidate(release, wire, count, megabytes)


def _script_seconds(wheels, scratch, aws):
    tools = scratch / "bin"
    tools.mkdir()
    for name, text in (
        ("aws", AWS_WRAPPER.format(aws=shlex.quote(aws))),
        ("python", f'#!/bin/sh\nexec {shlex.quote(PYTHON)} "$@"\n'),
    ):
        (tools / name).write_text(text)
        (tools / name).chmod(0o755)
    environment = shim_environment(wheels.release, scratch / "shim") | {
        "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
        "DRY_RUN": "disabled",
        "TEST_WITHOUT_GIT_TAG": "1",
        "TEST_PYTORCH_PROMOTE_VERSION": "2.13.0",
        "TMPDIR": str(scratch),
    }
    script = Path(TEST_INFRA, "release/promote/s3_to_s3.sh").resolve()
    return wheels.promote(["env", "-C", scratch, "bash", script], environment).seconds


def promote(results, inputs, scratch, options):
    aws, scale = shutil.which(os.environ.get("WHEELMEND_TEST_AWS", "aws")), options.promote_scale
    if options.slow_rounds and not (TEST_INFRA and aws):
        sys.exit("The rival needs WHEELMEND_TEST_INFRA and awscli. --slow-rounds 0 leaves it out.")
    require_free_gigabytes(scratch, 1 + 20 * scale)

    def scaled(count):
        return max(2, round(count * scale))

    what = f"promote {scaled(24)} wheels of 40 MB"
    with candidate(scaled(24), 40) as wheels:
        wheels.promote(proxied=True)
        read, sent = wheels.traffic()
        results.check(f"{what}: read", read, "× the wheels", at_most=1.05)
        results.check(f"{what}: uploaded", sent, "× the wheels", at_most=1.01)
        results.check(f"{what}: in flight", wheels.most_in_flight(), "wheels", at_least=2)
        ours = median([wheels.promote() for _ in range(options.stage_rounds)])
        results.note(f"{what}: seconds", f"{ours.seconds:.1f}")
        results.check(f"{what}: peak memory", ours.peak_mb, "MB", at_most=400)
        results.check(f"{what}: written to disk", ours.written_mb, "MB", at_most=1)
        if options.slow_rounds:
            theirs = _script_seconds(wheels, scratch, aws)
            results.note("s3_to_s3.sh: seconds", f"{theirs:.1f}")
            results.check(f"{what}: faster than that", theirs / ours.seconds, "×", at_least=3)
        wheels.give_to_mirror()
        wheels.promote(proxied=True)
        results.check(f"{what} that R2 has: uploaded", 100 * wheels.traffic()[1], "%", at_most=1)

    usages = []
    for count, megabytes in ((scaled(30), 10), (10 * scaled(30), 10), (scaled(6), 400)):
        what = f"promote {count} wheels of {megabytes} MB"
        with candidate(count, megabytes) as wheels:
            usages.append(usage := wheels.promote())
        results.note(f"{what}: seconds", f"{usage.seconds:.1f}, of CPU {usage.cpu_seconds:.1f}")
        results.check(f"{what}: peak memory", usage.peak_mb, "MB", at_most=400)
    growth = usages[1].seconds / usages[0].seconds
    results.check("promote ten times the wheels: time", growth, "×", at_most=12)
