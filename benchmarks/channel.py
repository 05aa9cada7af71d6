"""`check` of a whole channel in two stores on MinIO, beside manage_v2."""

import os
import shutil
import time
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
from tests.support.two_channels import TwoChannels
from tests.support.wheels import sha256, wheel_bytes
from wheelmend.installers import uv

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
    # As on a real channel, manage_v2 last ran hours after nearly all of the uploads.
    stamp = b"<!--TIMESTAMP %d-->" % (time.time() + 2 * 3600)
    release.write_index({key: page_of(*each) + stamp for key, each in links.items()})


@contextmanager
def channel_of(wheels):
    with s3_server(minio=True) as server:
        # manage_v2 knows only these names. The buckets go with the server, so none is emptied.
        release = Release(server, ("pytorch", "pytorch-downloads"))
        _fill(release, wheels)
        yield release


def _requests_a_wheel(release, wheels, flags):
    with Wire(release.server.url) as wire, patch.dict(os.environ, release.environment(wire.urls)):
        report = run_here(*flags, "--json").json
        assert report["checked"]["wheels"] == wheels, report["checked"]
        return len(wire.requests) / wheels


def put_a_build(release, version):
    """A new release of torch in one variant: 20 wheels. Returns their links."""
    folder, links = f"{release.channel}/cpu", []
    for name in (f"torch-{version}+cpu-{tag}.whl" for tag in TAGS):
        release.put_wheel(f"{folder}/{name}", wheel := wheel_bytes(name, {}, metadata=METADATA))
        hashes = f'#sha256={sha256(wheel)}" data-core-metadata="sha256={sha256(metadata_of(wheel))}'
        links.append(f'<a href="/{folder}/{quote(name)}{hashes}">{name}</a>\n')
    return links


def _add_a_build(release, version):
    links = put_a_build(release, version)
    keys = (f"{release.channel}/{each}torch/index.html" for each in ("cpu/", ""))
    added = "".join(links).encode() + b"</body>"
    release.write_index({key: release.get(key).replace(b"</body>", added) for key in keys})


def check(results, inputs, scratch, options):
    seconds = []
    for wheels in (options.check_wheels, 10 * options.check_wheels):
        what = f"check of {wheels:,} wheels"
        flags = ("check", "--no-resolve", "--cache-dir", scratch / f"cache-{wheels}")
        with channel_of(wheels) as release:
            if not seconds:  # The proxy that counts is slow.
                requests = _requests_a_wheel(release, wheels, (*flags[:2], "--no-cache"))
                results.check(f"{what}: requests", requests, "a wheel", at_most=5)
            first = measure(wheelmend(*flags), release.environment())
            _add_a_build(release, "3.0.0")
            second = measure(wheelmend(*flags), release.environment())
            _add_a_build(release, "3.1.0")
            requests = _requests_a_wheel(release, wheels + 2 * len(TAGS), flags)
            seconds.append(first.seconds)
            results.note(
                f"{what}: seconds", f"first {first.seconds:.1f}, second {second.seconds:.1f}"
            )
            results.check(f"second {what}: requests", requests, "a wheel", at_most=0.1)
            peak = max(first.peak_mb, second.peak_mb)
            results.check(f"{what}: peak memory", peak, "MB", at_most=400)
            # On the larger channel it takes minutes, so that needs a second round.
            if indexer.TEST_INFRA and options.slow_rounds >= len(seconds):
                command = indexer.manage_v2_command(release)
                with chdir(scratch):
                    theirs = measure(command, indexer.shim_environment(release, scratch)).seconds
                results.note(f"manage_v2 on {wheels:,} wheels: seconds", f"{theirs:.1f}")
                if seconds[1:]:
                    results.check(f"{what}, against that", seconds[1] / theirs, "×", at_most=1.25)
                    faster = theirs / second.seconds
                    results.check(f"second {what}, faster than that", faster, "×", at_least=5)
    results.check("check: ten times the wheels take", seconds[1] / seconds[0], "×", at_most=12)


def resolve(results, inputs, scratch, options):
    """A release of 600 wheels in 30 variants, each with 25 requirements, in folders."""
    with TwoChannels(scratch) as site:
        for variant in (f"cu{number}" for number in range(100, 130)):
            for number in range(25):
                site.publish(f"test/{variant}/dependency_{number}-1.0-py3-none-any.whl")
                for store in ("main", "mirror"):
                    page = scratch / store / "test" / variant / f"dependency_{number}"
                    page.rename(page.with_name(f"dependency-{number}"))
            for tag in TAGS:
                site.publish(f"test/{variant}/torch-2.0+{variant}-{tag}.whl", metadata=METADATA)
        flags = ("check", "--config", scratch / "site.toml", "--package", "torch", "--no-cache")
        flags += ("--channel", "test", "--public-url", "none")
        without, ours = (measure(wheelmend(*flags, *more)) for more in (["--no-resolve"], []))
        with patch.object(uv, "resolve", wraps=uv.resolve) as calls:
            report = run_here(*flags, "--json").json
    assert not report["findings"], report["findings"]
    assert "resolved" not in str(report["unseen"]), report["unseen"]
    figure = f"{ours.seconds - without.seconds:.1f}, on {ours.cpu_seconds / ours.seconds:.1f} cores"
    results.note("resolving 600 wheels: seconds", figure)
    results.check("resolving 600 wheels: calls of uv", calls.call_count, "", at_most=600)
