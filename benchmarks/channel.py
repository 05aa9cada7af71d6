"""`check` of a whole channel in two stores on MinIO, beside manage_v2."""

import os
import shutil
from collections import defaultdict
from contextlib import chdir, contextmanager
from itertools import cycle, product
from pathlib import Path
from unittest.mock import patch
from urllib.parse import quote

from benchmarks.measure import measure, wheelmend
from tests.support import indexer
from tests.support.programs import wheelmend as run_here
from tests.support.proxy import Wire
from tests.support.release import Release, metadata_of
from tests.support.s3 import s3_server
from tests.support.sites import page_of
from tests.support.wheels import sha256, wheel_bytes

PROJECTS = ("torch", "torch", "torch", "torchvision")
VARIANTS = ("cpu", "cu128", "cu130", "rocm7.2", "xpu")
PLATFORMS = ("manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "win_amd64", "win_arm64")
TAGS = [f"cp3{minor}-cp3{minor}-{each}" for minor, each in product(range(10, 15), PLATFORMS)]
# About the size of torch's METADATA, and as many requirements.
METADATA = "".join(f"Requires-Dist: dependency-{n}>=1\n" for n in range(25)) + "\n" + "text " * 6000


def _fill(release, wheels):
    """Uploads one wheel of each build. The other tags, and the mirror, are hard links on disk."""
    primary, mirror = (Path(release.server.folder, each) for each in release.buckets.values())
    links = defaultdict(list)
    releases = zip(range(wheels // len(VARIANTS) // len(TAGS)), cycle(PROJECTS))
    for (minor, project), variant in product(releases, VARIANTS):
        folder = f"{release.channel}/{variant}"
        names = [f"{project}-2.{minor}.0+{variant}-{tag}.whl" for tag in TAGS]
        wheel = wheel_bytes(names[0], {}, metadata=METADATA)
        release.put_wheel(f"{folder}/{names[0]}", wheel, ["s3"])
        for name, ending in product(names[1:], ("", ".metadata")):
            source, copy = (primary / folder / f"{each}{ending}" for each in (names[0], name))
            shutil.copytree(source, copy, copy_function=os.link)
        hashes = f'#sha256={sha256(wheel)}" data-core-metadata="sha256={sha256(metadata_of(wheel))}'
        for page, name in product((folder, release.channel), names):
            link = f'<a href="/{folder}/{quote(name)}{hashes}">{name}</a>'
            links[f"{page}/{project}/index.html"].append(link)
    shutil.copytree(primary / "whl", mirror / "whl", copy_function=os.link)
    release.write_index({key: page_of(*each) for key, each in links.items()})


@contextmanager
def _channel_of(wheels):
    with s3_server(minio=True) as server:
        # manage_v2 knows only these names. The buckets go with the server, so none is emptied.
        release = Release(server, ("pytorch", "pytorch-downloads"))
        _fill(release, wheels)
        yield release


def _requests_a_wheel(release, wheels):
    with Wire(release.server.url) as wire, patch.dict(os.environ, release.environment(wire.urls)):
        report = run_here("check", "--json").json
        assert report["checked"]["wheels"] == wheels, report["checked"]
        return len(wire.requests) / wheels


def check(results, inputs, scratch, options):
    seconds = []
    for wheels in (options.check_wheels, 10 * options.check_wheels):
        what = f"check of {wheels:,} wheels"
        with _channel_of(wheels) as release:
            if not seconds:  # The proxy that counts is slow.
                requests = _requests_a_wheel(release, wheels)
                results.check(f"{what}: requests", requests, "a wheel", at_most=5)
            ours = measure(wheelmend("check"), release.environment())
            seconds.append(ours.seconds)
            results.note(f"{what}: seconds", f"{ours.seconds:.1f}, CPU {ours.cpu_seconds:.1f}")
            results.check(f"{what}: peak memory", ours.peak_mb, "MB", at_most=400)
            # On the larger channel it takes far longer than check, so that needs a second round.
            if indexer.TEST_INFRA and options.slow_rounds >= len(seconds):
                command = indexer.manage_v2_command(release)
                with chdir(scratch):
                    theirs = measure(command, indexer.shim_environment(release, scratch))
                figure = f"{theirs.seconds:.1f} ({theirs.seconds / ours.seconds:.2f} × check's)"
                results.note(f"manage_v2 on {wheels:,} wheels: seconds", figure)
    results.check("check: ten times the wheels take", seconds[1] / seconds[0], "×", at_most=12)
